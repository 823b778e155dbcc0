"""Robots for `lerobot-rollout` that note when each new action reaches them, and save that in a file."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.robots import Robot, RobotConfig
from PIL import Image

from sinew_sim.interface import Episode
from sinew_sim.suites import COLOURS, TABLETOP

UNSEEN_SEED = 2026


@RobotConfig.register_subclass("timed")
@dataclass
class TimedRobotConfig(RobotConfig):  # type: ignore[misc]
    record: str = "record.json"
    # The robot shows the photos and the state in this observation file. Without one, it is the simulated tabletop.
    observation: str = ""


class Photos:
    """Shows other images and another state on every tick, so that the policy cannot reuse its earlier results."""

    def __init__(self, file: Path) -> None:
        given = json.loads(file.read_text())
        photos = {key.split(".")[-1]: np.array(Image.open(one).convert("RGB")) for key, one in given["images"].items()}
        self._views = [{name: np.roll(photo, shift, 1) for name, photo in photos.items()} for shift in range(127)]
        self._state, self._ticks = np.array(given["state"]), 0
        self.outcomes: list[bool] = []

    def observe(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return self._state + np.sin(self._ticks / 20) / 10, self._views[self._ticks % len(self._views)]

    def step(self, action: np.ndarray) -> None:
        self._ticks += 1

    def close(self) -> None:
        """Photos need no cleaning up."""


class EndlessTabletop:
    """Lays out a new scene whenever a block is lifted or the time is up. The task is always to lift the red block."""

    def __init__(self) -> None:
        from sinew_sim import headless

        headless.choose_renderer()
        # MuJoCo reads the choice of renderer when it is imported.
        from sinew_sim.tabletop import Tabletop

        self._world = Tabletop(TABLETOP)
        self.outcomes: list[bool] = []
        self._lay_out()

    def _lay_out(self) -> None:
        self._world.reset(Episode(UNSEEN_SEED, COLOURS.index("red"), len(self.outcomes)))
        self._steps = 0

    def observe(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        seen = self._world.observe()
        return seen.state, {"front": seen.images[0]}

    def step(self, action: np.ndarray) -> None:
        outcome = self._world.step(action)
        self._steps += 1
        if outcome is not None or self._steps == TABLETOP.max_steps:
            self.outcomes.append(bool(outcome))
            self._lay_out()

    def close(self) -> None:
        self._world.camera.renderer.close()


class TimedRobot(Robot):  # type: ignore[misc]
    config_class = TimedRobotConfig
    name = "timed"
    supports_position_hold = is_calibrated = True
    is_connected = False

    def __init__(self, config: TimedRobotConfig) -> None:
        super().__init__(config)
        self.config = config
        self._world = Photos(Path(config.observation)) if config.observation else EndlessTabletop()
        state, self.cameras = self._world.observe()
        self._joints = [f"joint_{index}.pos" for index in range(len(state))]
        self._target = state
        self._times: list[float] = []
        self._last_tick = 0.0

    @property
    def action_features(self) -> dict[str, Any]:
        return dict.fromkeys(self._joints, float)

    @property
    def observation_features(self) -> dict[str, Any]:
        return self.action_features | {name: image.shape for name, image in self.cameras.items()}

    def connect(self, calibrate: bool = True) -> None:
        self.is_connected = True

    def get_observation(self) -> dict[str, Any]:
        self._last_tick = time.perf_counter()
        state, images = self._world.observe()
        return dict(zip(self._joints, state.tolist(), strict=True)) | images

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        target = np.array([float(action[joint]) for joint in self._joints])
        # While it has no action, LeRobot repeats the last one, or at the start the robot's own position.
        if not np.array_equal(target, self._target):
            self._times.append(time.perf_counter())
        self._target = target
        if self._times:
            self._world.step(target)
        return action

    def disconnect(self) -> None:
        record = {"times": self._times, "last_tick": self._last_tick, "outcomes": self._world.outcomes}
        Path(self.config.record).write_text(json.dumps(record))
        self._world.close()
        self.is_connected = False

    def calibrate(self) -> None:
        """A simulated arm needs no calibration."""

    def configure(self) -> None:
        """It has no motors to set up."""
