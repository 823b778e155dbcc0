"""Runs any Gymnasium environment, with the conventions of `lerobot-eval`."""

from __future__ import annotations

import hashlib
import importlib
import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .interface import Array, Episode, GymSettings, Observation, RefusalError, SimulatorError, Suite
from .suites import MOST_GYM_STEPS, gym_cameras
from .terminal import warn

ENVIRONMENT_KEY = "environment_state"


def _import(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        remedy = "run `make gym` in a checkout" if module in ("gym_aloha", "gym_pusht") else "put it on PYTHONPATH"
        raise RefusalError(f"{sys.executable} lacks {error.name}; {remedy}, install it, or give --python") from error


def _make(suite: Suite, settings: GymSettings) -> Any:
    module, colon, name = suite.name.rpartition(":")
    if colon and name.isidentifier():
        factory = getattr(_import(module), name, None)
        if not callable(factory):
            raise RefusalError(f"the module {module} has no function or class {name}")
        return factory(**settings.arguments)
    gymnasium = _import("gymnasium")
    # As in LeRobot, an id's namespace names the package that registers it.
    if colon or ("/" in name and name not in gymnasium.registry):
        _import(module or name.partition("/")[0])
    try:
        gymnasium.spec(name)
    except gymnasium.error.Error as error:
        raise RefusalError(
            f"--env {name} is neither one of Sinew's environments nor a Gymnasium id: {error}"
        ) from error
    limit = {} if suite.max_steps == MOST_GYM_STEPS else {"max_episode_steps": suite.max_steps}
    return gymnasium.make(name, **{"disable_env_checker": True} | settings.arguments | limit)


def _attribute(env: Any, name: str) -> Any:
    """Looks through the wrappers, each of which holds the next as `env`."""
    while env is not None and not hasattr(env, name):
        env = getattr(env, "env", None)
    return getattr(env, name, None)


def _images_in(observation: Any, keys: str) -> dict[str, Any]:
    """Takes an observation or its space. A key holds one image, or several by name."""
    if "," in keys:
        return {key: observation[key] for key in keys.split(",") if key in observation.keys()}  # noqa: SIM118
    pixels = observation.get(keys)
    return {} if pixels is None else dict(pixels.items()) if isinstance(pixels, Mapping) else {"": pixels}


def _states_in(observation: Any, keys: str) -> list[Any]:
    return [observation[key] for key in keys.split(",") if observation.get(key) is not None]


def _describe(value: Any) -> str:
    return f"{value.dtype} of shape {list(value.shape)}" if isinstance(value, np.ndarray) else type(value).__name__


class GymSimulator:
    def __init__(self, suite: Suite, settings: GymSettings) -> None:
        self.suite, self.settings = suite, settings
        self.env = _make(suite, settings)
        self.has_warned = False

    def describe(self) -> Suite:
        """Returns the suite, completed with the environment's robot, limit of steps and rate."""
        space = getattr(self.env, "observation_space", None)
        seen = space if isinstance(space, Mapping) else self._unpack(self.env.reset(seed=self.suite.seed), 2)[0]
        actions = getattr(getattr(self.env, "action_space", None), "shape", None)
        if not isinstance(seen, Mapping) or hasattr(self.env, "num_envs") or not actions or len(actions) != 1:
            raise RefusalError(
                f"{self.suite.name} must be a single environment, with a dict as its observation and a vector in its "
                "action_space; wrap it in a function of your own, and give that as --env module:function"
            )
        sizes = {}
        for name, image in _images_in(seen, self.settings.pixels_key).items():
            if len(shape := np.shape(image)) != 3 or shape[2] != 3:
                raise RefusalError(f"{self.suite.name} has images of shape {list(shape)}, and not [height, width, 3]")
            sizes[name] = (int(shape[0]), int(shape[1]))
        state_dim, environment_dim = (
            sum(math.prod(np.shape(part)) for part in _states_in(seen, keys))
            for keys in (self.settings.state_key, ENVIRONMENT_KEY)
        )
        max_steps, own_limit = self.suite.max_steps, int(_attribute(self.env, "_max_episode_steps") or 0)
        if own_limit and max_steps == MOST_GYM_STEPS:
            max_steps = own_limit
        elif 0 < own_limit < max_steps:
            warn(f"{self.suite.name} has a limit of {own_limit} steps of its own, which --max-steps may not raise")
        file = getattr(sys.modules.get(self.suite.name.rpartition(":")[0]), "__file__", None)
        return replace(
            self.suite,
            gym=replace(self.settings, source=hashlib.sha256(Path(file).read_bytes()).hexdigest()[:12] if file else ""),
            observation_keys=tuple(map(str, seen)),
            tasks=(self._instruction(),),
            max_steps=max_steps,
            fps=self.suite.fps or float((_attribute(self.env, "metadata") or {}).get("render_fps") or 0),
            cameras=gym_cameras(sizes),
            state_dim=int(state_dim),
            environment_state_dim=int(environment_dim),
            action_dim=int(actions[0]),
        )

    def _instruction(self) -> str:
        if self.settings.prompt is not None:
            return self.settings.prompt
        for name in ("task_description", "task"):
            value = _attribute(self.env, name)
            if isinstance(text := value() if callable(value) else value, str):
                return text
        return ""

    @staticmethod
    def _unpack(result: Any, count: int) -> tuple[Any, ...]:
        if not isinstance(result, tuple) or len(result) != count:
            method = "reset must return (observation, info)" if count == 2 else "step must return five values"
            raise SimulatorError(f"the environment's {method}, as in Gymnasium")
        return result

    def _take(self, seen: Any) -> None:
        """Checks every observation, so that a wrong one is noticed even if the policy would not see it."""
        if not isinstance(seen, Mapping):
            raise SimulatorError(f"the environment's observation is {_describe(seen)}, and not a dict")
        given = _images_in(seen, self.settings.pixels_key)
        images = []
        for camera in self.suite.cameras:
            name = camera.names[1] if camera.names[0] != "observation.image" else ""
            image, shape = given.get(name), (camera.height, camera.width, 3)
            if not isinstance(image, np.ndarray) or (image.dtype, image.shape) != (np.uint8, shape):
                raise SimulatorError(
                    f"the image {name or self.settings.pixels_key!r} is {_describe(image)}, "
                    f"but must be uint8 of shape {list(shape)}"
                )
            images.append(np.ascontiguousarray(image))
        state = self._vector(seen, self.settings.state_key, self.suite.state_dim)
        self.seen = Observation(images, state, self._vector(seen, ENVIRONMENT_KEY, self.suite.environment_state_dim))

    @staticmethod
    def _vector(seen: Any, keys: str, size: int) -> Array:
        parts = [np.asarray(part, np.float32) for part in _states_in(seen, keys)]
        values = np.concatenate([np.zeros(0, np.float32), *(part.ravel() for part in parts)])
        if len(values) != size:
            shapes = " and ".join(str(list(part.shape)) for part in parts)
            found = f"has the shape {shapes}" if parts else "is missing"
            raise SimulatorError(f"{keys!r} {found}, but must have {size} values")
        if not np.isfinite(values).all():
            raise SimulatorError(f"{keys!r} is not finite")
        return values

    def reset(self, episode: Episode) -> str:
        self._take(self._unpack(self.env.reset(seed=episode.seed + episode.trial), 2)[0])
        self.steps, self.reports_success = 0, False
        return self._instruction()

    def observe(self) -> Observation:
        return self.seen

    def views(self) -> list[Array]:
        if self.suite.cameras or _attribute(self.env, "render_mode") != "rgb_array":
            return []
        return [self.env.render()]

    def step(self, action: Array, renders: bool) -> bool | None:
        seen, _, terminated, truncated, info = self._unpack(self.env.step(action.astype(np.float32)), 5)
        self._take(seen)
        self.steps += 1
        self.reports_success |= self.settings.success_key in info
        if info.get(self.settings.success_key):
            return True
        if not (terminated or truncated or self.steps == self.suite.max_steps):
            return None
        if not self.reports_success and not self.has_warned:
            self.has_warned = True
            key = self.settings.success_key
            warn(
                f"the environment's info never had {key!r}, only {list(info)}, "
                "so no episode can succeed; see --success-key"
            )
        return False
