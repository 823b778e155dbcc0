"""A robot and a simulator for LeRobot's commands, which always show a case's observation and log each action."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numpy as np
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.envs.configs import EnvConfig
from lerobot.robots import Robot, RobotConfig
from PIL import Image

CASE = Path(os.environ["REPLAY_CASE"])
GIVEN = json.loads((CASE / "observation.json").read_text())
STATE = np.float32(GIVEN["state"])
# The first camera has another name than in the checkpoint, so that --rename_map is needed.
IMAGES = {
    key.removeprefix("observation.images.").replace("top", "above"): np.array(Image.open(CASE / file))
    for key, file in GIVEN["images"].items()
}
ACTION_DIM = np.load(CASE / "actions.npy").shape[1]


def log(action):
    with Path(os.environ["REPLAY_LOG"]).open("a") as file:
        print(*map(float, action), file=file)


@RobotConfig.register_subclass("replay")
@dataclass
class ReplayRobotConfig(RobotConfig):
    pass


class ReplayRobot(Robot):
    config_class, name = ReplayRobotConfig, "replay"
    is_calibrated = is_connected = supports_position_hold = True
    cameras = IMAGES
    action_features = dict.fromkeys((f"j{i}.pos" for i in range(ACTION_DIM)), float)
    observation_features = dict.fromkeys((f"j{i}.pos" for i in range(len(STATE))), float) | {
        name: image.shape for name, image in IMAGES.items()
    }
    connect = disconnect = calibrate = configure = lambda *_, **__: None

    def get_observation(self):
        return {f"j{i}.pos": float(value) for i, value in enumerate(STATE)} | IMAGES

    def send_action(self, action):
        log(action[joint] for joint in self.action_features)
        return action


class ReplayEnvironment(gymnasium.Env):
    metadata = {"render_fps": 30, "render_modes": ["rgb_array"]}  # noqa: RUF012
    render_mode = "rgb_array"
    task = task_description = "replay"
    _max_episode_steps = 10
    action_space = gymnasium.spaces.Box(-99, 99, (ACTION_DIM,))
    observation_space = gymnasium.spaces.Dict(
        agent_pos=gymnasium.spaces.Box(-99, 99, STATE.shape),
        pixels=gymnasium.spaces.Dict({k: gymnasium.spaces.Box(0, 255, v.shape, np.uint8) for k, v in IMAGES.items()}),
    )

    def reset(self, *, seed=None, options=None):
        return {"agent_pos": STATE, "pixels": IMAGES}, {"is_success": False}

    def step(self, action):
        log(action)
        return self.reset()[0], 0.0, False, False, {"is_success": False}

    def render(self):
        return np.zeros((16, 16, 3), np.uint8)


gymnasium.register("gym_replay/Replay-v0", ReplayEnvironment, max_episode_steps=10)


@EnvConfig.register_subclass("replay")
@dataclass
class ReplayEnvironmentConfig(EnvConfig):
    task: str | None = "Replay-v0"
    features: dict[str, PolicyFeature] = field(
        default_factory=lambda: {"action": PolicyFeature(FeatureType.ACTION, (ACTION_DIM,))}
    )
    features_map: dict[str, str] = field(default_factory=lambda: {"action": "action"})

    @property
    def gym_kwargs(self):
        return {}
