"""A user's own environments. The simulator's Python imports this file."""

import json
import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Line(gymnasium.Env):
    """The state is the seed, the step and the last action's first two values. Even seeds succeed at their last step."""

    metadata = {"render_fps": 10}  # noqa: RUF012
    task_description = "walk the line"

    def __init__(
        self, cameras=("front",), size=4, joints=4, length=12, fault=None, keys=("pixels", "agent_pos", "is_success")
    ):
        self.cameras, self.size, self.length, self.fault, self.keys = cameras, size, length, fault, keys
        pixels = spaces.Dict({name: spaces.Box(0, 255, (48, 64, 3), np.uint8) for name in cameras})
        self.observation_space = spaces.Dict({keys[0]: pixels, keys[1]: spaces.Box(-9, 9, (size,))})
        self.action_space = spaces.Box(-9, 9, (joints,))

    def observe(self, action):
        state = np.resize(np.float64([self.seed_given, self.steps, *action[:2]]), self.size)
        images = {name: np.full((48, 64, 3), 10 * self.steps + i, np.uint8) for i, name in enumerate(self.cameras)}
        return {self.keys[0]: images, self.keys[1]: state}

    def reset(self, *, seed=None, options=None):
        self.seed_given, self.steps = seed, 0
        return self.observe([0, 0]), {}

    def step(self, action):
        self.steps += 1
        if log := os.environ.get("ACTION_LOG"):
            with Path(log).open("a") as file:
                print(json.dumps(action.tolist()), file=file)
        seen, is_last = self.observe(action), self.steps == self.length
        info = {self.keys[2]: is_last and self.seed_given % 2 == 0}
        if self.fault == "odd" and self.seed_given % 2 == 1:
            raise OSError("an odd seed")
        match self.fault if self.seed_given == 1 and self.steps == 2 else None:
            case "raises":
                raise OSError("the cable \x1b[2J broke")
            case "exits":
                raise SystemExit(0)
            case "dies":
                os._exit(7)
            case "hangs":
                time.sleep(600)
            case "image":
                seen["pixels"]["front"] = np.zeros((3, 48, 64), np.uint8)
            case "state":
                seen["agent_pos"] = np.zeros(3)
            case "nan":
                seen["agent_pos"][0] = np.nan
            case "old":
                return seen, 0.0, False, info
        return seen, 0.0, info[self.keys[2]], is_last, info


def broken():
    raise RuntimeError("no licence")


gymnasium.register("own_envs/Line-v0", Line, max_episode_steps=5)
