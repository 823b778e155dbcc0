"""Checks that a policy fits an environment. That needs no package to be installed."""

from __future__ import annotations

from typing import Any

from .interface import RefusalError, Suite

ENVIRONMENT_STATE = "observation.environment_state"


def _check_sizes(suite: Suite, about: dict[str, Any]) -> None:
    groups = about.get("state_groups", {})
    state_dim = suite.state_dim
    if ENVIRONMENT_STATE in groups:
        state_dim = suite.environment_state_dim + state_dim * (len(groups) > 1)
    if about["state_dim"] not in (0, state_dim) or about["action_dim"] != suite.action_dim:
        hint = f"; the policy's state includes {ENVIRONMENT_STATE}" * (ENVIRONMENT_STATE in groups)
        if suite.gym and not suite.state_dim:
            hint = f"; its observations have no {suite.gym.state_key!r}, so name their state with --state-key"
        raise RefusalError(
            f"the policy has {about['state_dim']} state dimensions and {about['action_dim']} action dimensions, "
            f"but {suite.name} has {state_dim} and {suite.action_dim}{hint}"
        )
    if about["horizon"] < suite.replan:
        raise RefusalError(f"the policy gives {about['horizon']} actions at a time, not {suite.replan}; lower --replan")


def _choose_cameras(given: list[str], suite: Suite, about: dict[str, Any] | None) -> tuple[str, ...]:
    """Matches cameras by name, never by order.

    A policy whose cameras are swapped still moves and only scores badly, so the mistake would go unnoticed.
    """
    candidates = [camera.names for camera in suite.cameras]
    if given:
        if len(given) != len(suite.cameras) or len(set(given)) != len(given):
            raise RefusalError(f"--cameras must name {len(suite.cameras)} for {suite.name}, with no camera repeated")
        candidates = [(name, f"observation.images.{name}") for name in given]
    if about is None:
        return tuple(names[0] for names in candidates)
    known = about["cameras"]
    chosen = [next((name for name in names if name in known), "") for names in candidates]
    if suite.gym and not candidates and known:
        raise RefusalError(
            f"the policy needs a camera, but the observations of {suite.name} have no {suite.gym.pixels_key!r}; "
            "name their images with --pixels-key"
        )
    # As in LeRobot, an environment may have more cameras than the policy reads.
    has_enough = suite.gym and not given and set(known) <= set(chosen)
    if not all(chosen) and not has_enough:
        raise RefusalError(
            f"the policy has no camera {candidates[chosen.index('')][0]}; use --cameras to name {len(candidates)} of "
            f"its cameras, in the order {', '.join(camera.names[0] for camera in suite.cameras)}. "
            f"It has: {', '.join(known) or 'none'}"
        )
    if absent := [name for name in about.get("required_cameras", ()) if name not in chosen]:
        raise RefusalError(f"the policy needs the camera {absent[0]}, but {suite.name} gives only {', '.join(chosen)}")
    return tuple(chosen)


def fit_policy(options: dict[str, Any], suite: Suite, about: dict[str, Any] | None) -> tuple[str, ...]:
    """Returns the policy's name for each of the suite's cameras, or "" for one that it does not read."""
    if options["on_delay"] == "rtc" and (about is None or about["model"] == "act"):
        raise RefusalError("--on-delay rtc needs a policy that Sinew runs, other than ACT; try --on-delay switch")
    if about:
        _check_sizes(suite, about)
    return _choose_cameras(options["cameras"], suite, about)
