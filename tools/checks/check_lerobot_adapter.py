"""Runs LeRobot's own evaluation and robot loops with its policy and with Sinew's adapter, and compares the actions."""

from __future__ import annotations

import json
import math
from typing import Any, ClassVar
from unittest import mock

import gymnasium
import numpy as np
import torch
from lerobot.processor import PolicyProcessorPipeline
from lerobot.scripts.lerobot_eval import eval_policy
from lerobot.utils.control_utils import predict_action

import sinew
import sinew.lerobot
from data.generators.make_fixtures import DATA, ODD_SIZES
from oracles.upstream import lerobot_peer

CASE = DATA / "pi0-relative-min-max"
STEPS = 6


class Drift(gymnasium.Env):  # type: ignore[misc]
    """The state and the pictures follow the actions, so an error would grow."""

    metadata: ClassVar[dict[str, int]] = {"render_fps": 10}
    task = task_description = "put the bowl on the plate"
    _max_episode_steps = STEPS
    action_space = gymnasium.spaces.Box(-9, 9, (4,))
    observation_space = gymnasium.spaces.Dict(
        agent_pos=gymnasium.spaces.Box(-99, 99, (5,)),
        pixels=gymnasium.spaces.Dict({name: gymnasium.spaces.Box(0, 255, (30, 40, 3), np.uint8) for name in "ab"}),
    )

    def observe(self) -> dict[str, Any]:
        pixels = {name: self.np_random.integers(0, 256, (30, 40, 3), np.uint8) for name in "ab"}
        return {"agent_pos": self.position, "pixels": pixels}

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.5, 0.5, 5).astype(np.float32)
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self.position = self.position + np.append(action, 0).astype(np.float32) / 10
        return self.observe(), 0, False, False, {}


def with_noise(policy: Any, noise: torch.Tensor) -> Any:
    free = policy.predict_action_chunk

    def fixed(batch: dict[str, Any]) -> Any:
        return free(batch, noise=noise.expand(len(batch["observation.state"]), -1, -1))

    return mock.patch.object(policy, "predict_action_chunk", fixed)


def in_loops(policy: Any, before: Any, after: Any, noise: torch.Tensor) -> dict[str, torch.Tensor]:
    nothing = PolicyProcessorPipeline(steps=[])
    with with_noise(policy, noise), torch.no_grad():
        robots = gymnasium.vector.SyncVectorEnv([Drift, Drift])
        evaluated = eval_policy(
            robots, policy, nothing, nothing, before, after, 2, return_episode_data=True, start_seed=1
        )
        seen = Drift().reset(seed=3)[0]
        frame = {f"observation.images.{name}": image for name, image in seen["pixels"].items()}
        frame["observation.state"] = seen["agent_pos"]
        action = predict_action(frame, policy, torch.device("cpu"), before, after, False, Drift.task)
    return {"eval_policy": evaluated["episodes"]["action"], "predict_action": action}


def ensembled_in_a_batch() -> tuple[torch.Tensor, torch.Tensor]:
    """Returns LeRobot's actions for ACT with temporal ensembling, and those of the second of two robots in Sinew."""
    folder = DATA.parent / "families/act-ensemble"
    upstream = json.loads((folder / "upstream.json").read_text())
    policy = sinew.lerobot.adapt(sinew.Policy(folder / "checkpoint"))[0]
    photo = lerobot_peer.scale_images({"photo": lerobot_peer.read_image(folder / "image0.jpg")})["photo"]
    actions = []
    for _ in range(2):
        policy.reset()
        for state in torch.tensor(upstream["states"]):
            batch = {
                "observation.images.top": torch.stack([photo] * 2),
                "observation.state": torch.stack([-state, state]),
            }
            actions.append(policy.select_action(batch)[1])
    return torch.tensor(upstream["ensembled"] * 2), torch.stack(actions)


def ensembled_every_third_step() -> tuple[torch.Tensor, torch.Tensor]:
    """Returns the weighted mean of two overlapping chunks, and the action that the adapter gives for that step."""
    folder = DATA.parent / "families/act-ensemble"
    policy = sinew.lerobot.adapt(sinew.Policy(folder / "checkpoint"))[0]
    photo = lerobot_peer.scale_images({"photo": lerobot_peer.read_image(folder / "image0.jpg")})["photo"]
    states = torch.tensor(json.loads((folder / "upstream.json").read_text())["states"])
    frames = [{"observation.images.top": photo, "observation.state": state} for state in states[:2]]
    older, newer = (policy.predict_action_chunk(frame)[0] for frame in frames)
    weight = math.exp(-json.loads((folder / "checkpoint/config.json").read_text())["temporal_ensemble_coeff"])
    policy.reset()
    policy.config.n_action_steps = 3
    actions = [policy.select_action(frames[step // 3])[0] for step in range(4)]
    return (older[3] + weight * newer[0]) / (1 + weight), actions[3]


def main() -> None:
    noise = torch.from_numpy(np.load(CASE / "noise.npy"))
    peer = lerobot_peer.Peer(CASE / "checkpoint", ODD_SIZES["pi0"])
    expected = in_loops(peer.policy, peer.before, peer.after, noise)
    adapted = sinew.lerobot.adapt(sinew.Policy(CASE / "checkpoint", tokenizer=lerobot_peer.TOKENIZER))
    actual = in_loops(*adapted, noise)

    continued = DATA.parent / "rtc/relative-but-gripper"
    rtc = json.loads((continued / "rtc.json").read_text())
    frame = lerobot_peer.scale_images(lerobot_peer.read_observation(CASE / "observation.json"))
    overlap = {"prev_chunk_left_over": torch.tensor(rtc["remaining"] + [[0] * 4] * 3), "inference_delay": rtc["delay"]}
    expected["real-time chunking"] = torch.from_numpy(np.load(continued / "actions.npy"))[None]
    actual["real-time chunking"] = adapted[0].predict_action_chunk(
        frame, noise=noise, execution_horizon=rtc["execution_horizon"], **overlap
    )
    adapted[0].config.n_action_steps = 4
    expected["select_action"] = torch.from_numpy(np.load(CASE / "actions.npy"))[[0, 1, 2, 3, 0]]
    actual["select_action"] = torch.cat([adapted[0].select_action(frame, noise=noise) for _ in range(5)])
    expected["temporal ensembling"], actual["temporal ensembling"] = ensembled_in_a_batch()
    expected["ensembling at a stride"], actual["ensembling at a stride"] = ensembled_every_third_step()
    for name, actions in expected.items():
        torch.testing.assert_close(actual[name], actions, rtol=0, atol=2e-4)
        print(f"{name}: {list(actions.shape)}, within {(actual[name] - actions).abs().max():.1e} of LeRobot's")


if __name__ == "__main__":
    main()
