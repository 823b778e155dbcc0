"""Translates between a simulator's observations and actions, and those of the policy."""

from __future__ import annotations

from typing import Any

import numpy as np

from .fit import ENVIRONMENT_STATE
from .interface import Array, Observation
from .plan import Plan
from .suites import GROOT_GROUPS, has_groot_groups


def _follows_isaac_groot(plan: Plan) -> bool:
    """Which way a gripper goes is a matter of the policy's training data, whichever protocol is chosen."""
    is_groots = has_groot_groups(plan.about) if plan.about else plan.suite.protocol == "groot"
    return plan.suite.family == "libero" and is_groots


def request_for(plan: Plan, observation: Observation, prompt: str) -> dict[str, Any]:
    request: dict[str, Any] = {
        name: image for name, image in zip(plan.cameras, observation.images, strict=True) if name
    }
    groups = plan.about.get("state_groups", {})
    if plan.suite.family == "libero" and set(groups) == set(GROOT_GROUPS):
        parts = np.split(observation.state, range(1, len(GROOT_GROUPS)))
        request |= {f"state.{name}": part for name, part in zip(GROOT_GROUPS, parts, strict=True)}
    elif len(observation.state) and set(groups) != {ENVIRONMENT_STATE}:
        request[plan.suite.state_key] = observation.state
    if plan.suite.environment_state_dim and (ENVIRONMENT_STATE in groups or not plan.about):
        request[ENVIRONMENT_STATE] = observation.environment_state
    return request | {"prompt": prompt}


def for_simulator(plan: Plan, action: Array) -> Array:
    if not _follows_isaac_groot(plan):
        return action
    order = list(plan.about.get("action_groups", GROOT_GROUPS))
    *motion, opening = (action[order.index(name)] for name in GROOT_GROUPS)
    # GR00T's gripper goes from 0, which is closed, to 1. LIBERO's closes at 1 and opens at -1.
    return np.array([*motion, -np.sign(2 * opening - 1)])


def idle_action(plan: Plan, last: Array) -> Array:
    """Returns what keeps the robot still. Where actions are changes, repeating the last one would not."""
    if plan.suite.idle_action == "repeat":
        return last
    still = np.zeros_like(last)
    if plan.suite.idle_action == "zero-but-gripper":
        still[-1] = last[-1]
    return still
