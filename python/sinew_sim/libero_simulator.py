"""Runs LIBERO in the same way as the evaluations of LeRobot, openpi and Isaac-GR00T."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import io
import os
import sys
import tempfile
import types
from typing import Any

import numpy as np
from PIL import Image

from . import libero_files
from .interface import Array, Episode, Observation, Suite

CAMERAS = ("agentview_image", "robot0_eye_in_hand_image")
SETTLING_STEPS, IDLE = 10, np.array([0, 0, 0, 0, 0, 0, -1.0])
PLACEMENT_ATTEMPTS = 100


def _import_libero() -> Any:
    """Imports LIBERO without its side effects.

    By default, LIBERO prompts for input and writes to the home folder, and robosuite logs to a file that all users
    share.
    """
    spec = importlib.util.spec_from_file_location(
        "robosuite.macros", libero_files.package_folder("robosuite") / "macros.py"
    )
    assert spec
    assert spec.loader
    macros = sys.modules["robosuite.macros"] = importlib.util.module_from_spec(spec)
    sys.modules["robosuite.macros_private"] = types.ModuleType("macros_private")
    spec.loader.exec_module(macros)
    vars(macros)["FILE_LOGGING_LEVEL"] = None
    with tempfile.TemporaryDirectory() as settings, contextlib.redirect_stdout(io.StringIO()):
        os.environ["LIBERO_CONFIG_PATH"] = settings
        sys.stdin = io.StringIO("n\n")
        vars(importlib.import_module("libero.libero"))["_assets_path_cache"] = str(libero_files.assets())
        return importlib.import_module("libero.libero.envs")


def axis_angle(quaternion: Array) -> Array:
    """Converts an (x, y, z, w) quaternion to axis-angle form, in the same precision.

    The sign is not normalised, so the angle ranges up to 2π, as in the training data.
    """
    w = np.clip(quaternion[3], -1, 1)
    sine = np.sqrt(1 - w * w)
    return quaternion[:3] / sine * (2 * np.arccos(w)) if sine > 0 else np.zeros(3)


class Libero:
    def __init__(self, suite: Suite) -> None:
        self.suite, self.envs = suite, _import_libero()
        self.size = suite.rendered_size or 0
        self.task: int | None = None
        self.env: Any = None

    def _load(self, task: int) -> None:
        if self.env:
            self.env.close()
        root, name = libero_files.root(), libero_files.task_names(self.suite.name)[task]
        self.states = libero_files.initial_states(root / f"init_files/{self.suite.name}/{name}.pruned_init")
        scene = str(root / f"bddl_files/{self.suite.name}/{name}.bddl")
        self.env = self.envs.OffScreenRenderEnv(
            bddl_file_name=scene, camera_heights=self.size, camera_widths=self.size, ignore_done=True
        )
        self.task = task

    def reset(self, episode: Episode) -> None:
        from robosuite.utils.errors import RandomizationError

        if episode.task != self.task:
            self._load(episode.task)
        # The initial state leaves out the furniture, which a reset places at random.
        self.env.seed((episode.seed + episode.trial) % 2**32)
        self.renders = True
        # LIBERO's own reset swallows every error, and then tries for ever.
        for _ in range(PLACEMENT_ATTEMPTS):
            with contextlib.suppress(RandomizationError):
                self.seen = self.env.env.reset()
                break
        else:
            raise RuntimeError("LIBERO could not place the objects")
        self.renders = False
        self._skip_unused_frames()
        if self.suite.protocol == "groot":  # Isaac-GR00T starts from the random scene, without letting it settle.
            return
        self.env.set_init_state(self.states[episode.trial])
        for left in reversed(range(SETTLING_STEPS)):
            self.step(IDLE, renders=left == 0)

    def _skip_unused_frames(self) -> None:
        """Renders only the frames that are used.

        Software rendering takes far longer than physics, and a policy sees only one step in five or ten.
        """
        render, unseen = self.env.sim.render, np.zeros((self.size, self.size, 3), np.uint8)
        self.env.sim.render = lambda **arguments: render(**arguments) if self.renders else unseen

    def observe(self) -> Observation:
        images = [np.ascontiguousarray(self.seen[camera][::-1, ::-1]) for camera in CAMERAS]
        if (size := self.suite.cameras[0].height) != self.size:
            images = [
                np.asarray(Image.fromarray(one).resize((size, size), Image.Resampling.BILINEAR)) for one in images
            ]
        precision = np.float32 if self.suite.protocol == "lerobot" else np.float64
        turn = axis_angle(self.seen["robot0_eef_quat"].astype(precision))
        state = np.concatenate([self.seen["robot0_eef_pos"], turn, self.seen["robot0_gripper_qpos"]])
        return Observation(images, state.astype(precision))

    def views(self) -> list[Array]:
        return []

    def step(self, action: Array, renders: bool) -> bool | None:
        self.renders = renders
        self.seen, _, has_succeeded, _ = self.env.step(action)
        return True if has_succeeded else None
