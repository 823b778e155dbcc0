"""An arm with a suction cup, three blocks in random places, and a scripted expert that picks up the named one."""

from __future__ import annotations

import itertools
from pathlib import Path

import mujoco
import numpy as np

from .interface import Array, Episode, Observation, Suite
from .suites import COLOURS, MOVING_TABLETOP

VIEW_SIZE = 320
JOINT_SPEED = 1.4  # The speed is in radians per second.
TURNTABLE_SPEED = 0.25  # In the moving variant, the blocks circle the base at this many radians per second.
BLOCK_HEIGHT, BLOCK_SPACING = 0.04, 0.1
HOVER, LIFTED = 0.13, 0.09  # These are heights of the cup and of a lifted block's centre.
# These lengths must match tabletop.xml.
LINK, SHOULDER_HEIGHT, CUP_LENGTH = 0.22, 0.12, 0.07


def joints_for(x: float, y: float, z: float) -> Array:
    """Returns the three joint angles that put the suction cup at (x, y, z)."""
    out, up = np.hypot(x, y), z + CUP_LENGTH - SHOULDER_HEIGHT
    bend = np.arccos(min(1.0, np.hypot(out, up) / (2 * LINK)))
    return np.array([np.arctan2(y, x), np.arctan2(up, out) + bend, -2 * bend])


def _place(random: np.random.Generator, nearest: float, farthest: float) -> Array:
    angle = random.uniform(-0.75, 0.75)
    return np.array([np.cos(angle), np.sin(angle)]) * random.uniform(nearest, farthest)


class Camera:
    def __init__(self, model: mujoco.MjModel, name: str, size: int, shadows: bool) -> None:
        # The offscreen buffers match the image size, because clearing larger ones would dominate the rendering time.
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        self.name, self.renderer = name, mujoco.Renderer(model, size, size, max_geom=100)
        self.renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = shadows

    def render(self, data: mujoco.MjData) -> Array:
        self.renderer.update_scene(data, self.name)
        return np.ascontiguousarray(self.renderer.render())


class Tabletop:
    def __init__(self, suite: Suite) -> None:
        self.model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_suffix(".xml")))
        self.data = mujoco.MjData(self.model)
        self.substeps = round(1 / suite.fps / self.model.opt.timestep)
        self.camera = Camera(self.model, "front", suite.cameras[0].height, shadows=False)
        self.viewer: Camera | None = None
        self.speed = TURNTABLE_SPEED if suite.name == MOVING_TABLETOP else 0

    def reset(self, episode: Episode) -> None:
        self.random = np.random.default_rng([episode.seed, episode.task, episode.trial])
        self.wanted = COLOURS[episode.task]
        while True:
            places = [_place(self.random, 0.2, 0.36) for _ in COLOURS]
            if all(np.linalg.norm(a - b) > BLOCK_SPACING for a, b in itertools.combinations(places, 2)):
                break
        mujoco.mj_resetData(self.model, self.data)
        for colour, place in zip(COLOURS, places, strict=True):
            turn = self.random.uniform(0, np.pi / 4)
            self.data.joint(colour).qpos = [*place, BLOCK_HEIGHT / 2, np.cos(turn), 0, 0, np.sin(turn)]
        # The wanted block moves towards the middle of the table, so that it stays within reach.
        self.turn = -np.sign(places[episode.task][1]) * self.speed * self.model.opt.timestep
        x, y = _place(self.random, 0.13, 0.2)
        start = joints_for(x, y, self.random.uniform(0.14, 0.22))
        self.data.qpos[:4] = [*start, -start[1] - start[2]]
        self.data.ctrl[:3] = start
        mujoco.mj_forward(self.model, self.data)

    def holds(self) -> bool:
        """Returns the vacuum sensor's reading, which is true while the cup holds something."""
        pairs = self.data.contact.geom
        on_cup = pairs[(pairs == self.model.geom("cup").id).any(axis=1)]
        return bool(self.data.ctrl[3] and (on_cup != self.model.geom("table").id).all(axis=1).any())

    def observe(self) -> Observation:
        state = np.array([*self.data.qpos[:3], self.holds()], np.float32)
        return Observation([self.camera.render(self.data)], state)

    def views(self) -> list[Array]:
        self.viewer = self.viewer or Camera(self.model, "spectator", VIEW_SIZE, shadows=True)
        return [self.viewer.render(self.data)]

    def step(self, action: Array, renders: bool = True) -> bool | None:
        """Moves the joints towards the action's angles at top speed. The first block lifted decides the outcome."""
        goal = np.clip(action[:3], *self.model.jnt_range[:3].T)
        self.data.ctrl[3] = action[3] > 0.5
        start = self.data.ctrl[:3].copy()
        seconds = self.substeps * self.model.opt.timestep
        move = (goal - start) * min(1.0, JOINT_SPEED * seconds / max(np.abs(goal - start).max(), 1e-9))
        for done in range(1, self.substeps + 1):
            self.data.ctrl[:3] = start + move * done / self.substeps
            if self.speed and not self.holds():
                self._carry_blocks()
            mujoco.mj_step(self.model, self.data)
        if self.data.warning.number.any():
            raise FloatingPointError("MuJoCo's physics became unstable")
        lifted = [colour for colour in COLOURS if self.data.joint(colour).qpos[2] > LIFTED]
        return lifted == [self.wanted] if lifted else None

    def _carry_blocks(self) -> None:
        rotation = np.array([[np.cos(self.turn), -np.sin(self.turn)], [np.sin(self.turn), np.cos(self.turn)]])
        for colour in COLOURS:
            place = self.data.joint(colour).qpos
            place[:2] = rotation @ place[:2]

    def expert(self) -> Array:
        """Returns the expert's action: move over the block, press down, and lift.

        The expert has no memory, so a policy needs none.
        """
        x, y, _ = block = self.data.joint(self.wanted).qpos[:3]
        if self.holds():
            return np.array([*joints_for(x, y, HOVER + 0.03), 1])
        if np.linalg.norm((self.data.body("cup").xpos - block)[:2]) < 0.03:
            return np.array([*joints_for(x, y, BLOCK_HEIGHT - 0.015), 1])
        return np.array([*joints_for(x, y, HOVER), 0])

    def disturbance(self) -> Array:
        """Returns noise to add to the expert's actions, so that a dataset also shows recovery from near misses."""
        return np.array([*self.random.normal(0, 0.03, 3), 0])
