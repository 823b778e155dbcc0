"""Sinew's simulated tabletop as a LeRobot robot, for trying LeRobot's commands without an arm.

The simulation advances by one step for each action. The robot prints whether it has lifted the right block.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from lerobot.robots import Robot, RobotConfig

from sinew_sim import headless
from sinew_sim.interface import Episode
from sinew_sim.suites import COLOURS, TABLETOP

JOINTS = ("base.pos", "shoulder.pos", "elbow.pos", "suction.pos")


@RobotConfig.register_subclass("tabletop")
@dataclass
class TabletopRobotConfig(RobotConfig):  # type: ignore[misc]
    # The robot succeeds by lifting the block of this colour.
    colour: str = "red"
    # This decides where the blocks and the arm start.
    seed: int = 0


class TabletopRobot(Robot):  # type: ignore[misc]
    config_class = TabletopRobotConfig
    name = "tabletop"
    supports_position_hold = True
    is_calibrated = True
    is_connected = False
    action_features = dict.fromkeys(JOINTS, float)
    observation_features = action_features | {"front": (TABLETOP.cameras[0].height, TABLETOP.cameras[0].width, 3)}

    def __init__(self, config: TabletopRobotConfig) -> None:
        super().__init__(config)
        self.config = config
        self.cameras = {"front": None}
        self._outcome: bool | None = None

    def connect(self, calibrate: bool = True) -> None:
        headless.choose_renderer()
        # MuJoCo reads the choice of renderer when it is imported.
        from sinew_sim.tabletop import Tabletop

        self._world = Tabletop(TABLETOP)
        self._world.reset(Episode(self.config.seed, COLOURS.index(self.config.colour), 0))
        self._seen = self._world.observe()
        self.is_connected = True

    def get_observation(self) -> dict[str, Any]:
        return dict(zip(JOINTS, self._seen.state.tolist(), strict=True)) | {"front": self._seen.images[0]}

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        if self._outcome is None:
            self._outcome = self._world.step(np.array([float(action[joint]) for joint in JOINTS]))
            self._seen = self._world.observe()
            if self._outcome is not None:
                print(f"The robot lifted the {'right' if self._outcome else 'wrong'} block.", file=sys.stderr)
        return action

    def disconnect(self) -> None:
        if self.is_connected:
            self._world.camera.renderer.close()
        self.is_connected = False

    def calibrate(self) -> None:
        """A simulated arm needs no calibration."""

    def configure(self) -> None:
        """It has no motors to set up."""
