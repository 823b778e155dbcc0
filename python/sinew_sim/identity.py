"""Identifies a policy, so that episodes of different policies are never counted together."""

from __future__ import annotations

import hashlib
import statistics
import time
from typing import Any

import numpy as np

from .client import Client
from .conventions import request_for
from .interface import Array, Observation, PolicyError
from .plan import Plan

ABOUT = {"version": str, "model": str, "cameras": list, "state_dim": int, "action_dim": int, "horizon": int}
# An older server does not send these.
MORE = {"precision": str, "action_steps": int, "required_cameras": list, "state_groups": dict, "action_groups": dict}


def read_about(metadata: dict[Any, Any]) -> dict[str, Any] | None:
    """Returns the policy's description from a Sinew server's metadata, or None for other servers."""
    about = metadata.get("sinew")
    if about is None:
        return None
    is_valid = isinstance(about, dict) and all(isinstance(about.get(key), kind) for key, kind in ABOUT.items())
    is_valid = is_valid and all(isinstance(about[key], kind) for key, kind in MORE.items() if key in about)
    if not is_valid or not all(isinstance(camera, str) for camera in about["cameras"]):
        raise PolicyError('the metadata under "sinew" is not what Sinew sends')
    return dict(about)


def _infer_on_stripes(client: Client, plan: Plan, shift: int = 0) -> Array:
    suite = plan.suite
    shapes = [(camera.height, camera.width, 3) for camera in suite.cameras]
    images = [((np.arange(np.prod(shape)) + shift) % 251).astype(np.uint8).reshape(shape) for shape in shapes]
    state, environment = (np.linspace(0.1, 0.5, size) for size in (suite.state_dim, suite.environment_state_dim))
    return client.infer(request_for(plan, Observation(images, state, environment), suite.tasks[0]), seed=0)[0]


def describe_policy(client: Client, plan: Plan) -> dict[str, Any]:
    """The fingerprint hashes the policy's actions for a synthetic observation.

    It therefore reflects the weights, statistics, tokenizer and precision.
    """
    fingerprint = hashlib.sha256(_infer_on_stripes(client, plan).tobytes()).hexdigest()[:16]
    return {key: plan.about[key] for key in (*ABOUT, "precision") if key in plan.about} | {"fingerprint": fingerprint}


def measure_delay(client: Client, plan: Plan) -> float:
    """Returns the median round trip in milliseconds, before any simulator competes for the machine."""
    seconds = []
    for shift in range(1, 7):  # Each image differs, so that the policy can reuse nothing.
        started = time.perf_counter()
        _infer_on_stripes(client, plan, shift)
        seconds.append(time.perf_counter() - started)
    return round(1e3 * statistics.median(seconds[1:]), 1)
