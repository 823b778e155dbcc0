"""Checks that a policy fits an environment. That needs no package to be installed."""

from __future__ import annotations

from typing import Any

from .interface import RefusalError, Suite

ENVIRONMENT_STATE = "observation.environment_state"


def _keys_hint(suite: Suite) -> str:
    return f". They have: {', '.join(suite.observation_keys)}" * bool(suite.observation_keys)


def _check_sizes(suite: Suite, about: dict[str, Any]) -> None:
    groups = about.get("state_groups", {})
    state_dim = suite.state_dim
    if ENVIRONMENT_STATE in groups:
        state_dim = suite.environment_state_dim + state_dim * (len(groups) > 1)
    if about["state_dim"] not in (0, state_dim) or about["action_dim"] != suite.action_dim:
        hint = f"; the policy's state includes {ENVIRONMENT_STATE}" * (ENVIRONMENT_STATE in groups)
        if suite.gym and not suite.state_dim:
            hint = f"; its observations have no {suite.gym.state_key!r}, so name their state with --state-key"
            hint += _keys_hint(suite)
        raise RefusalError(
            f"the policy has {about['state_dim']} state dimensions and {about['action_dim']} action dimensions, "
            f"but {suite.name} has {state_dim} and {suite.action_dim}{hint}"
        )
    if about["horizon"] < suite.replan:
        raise RefusalError(f"the policy gives {about['horizon']} actions at a time, not {suite.replan}; lower --replan")


def _given_cameras(given: list[str], suite: Suite) -> list[str]:
    """Returns the name that --cameras gives to each of the suite's cameras, or "" for one that it leaves out."""
    own = [camera.names[1] for camera in suite.cameras]
    names = given
    if suite.gym and any("=" in word for word in given):
        pairs = {name: camera for name, _, camera in (word.partition("=") for word in given)}
        if len(pairs) != len(given) or not all(pairs.values()) or not pairs.keys() <= set(own):
            raise RefusalError(
                f"--cameras must be pairs of ENVIRONMENT=POLICY names, and {suite.name} has: {', '.join(own)}"
            )
        names = [pairs.get(name, "") for name in own]
    elif suite.gym and len(own) > 1:
        # Gymnasium sorts a dict's keys, so the order that a user expects may be another.
        raise RefusalError(
            f"{suite.name} has the cameras {', '.join(own)}, so give --cameras as pairs, such as {own[0]}={given[0]}"
        )
    if len(names) != len(own) or len({*names} - {""}) != len(given):
        raise RefusalError(f"--cameras must name {len(own)} for {suite.name}, with no camera repeated")
    return names


def _choose_cameras(given: list[str], suite: Suite, about: dict[str, Any] | None) -> tuple[str, ...]:
    """Matches cameras by name, never by order.

    A policy whose cameras are swapped still moves and only scores badly, so the mistake would go unnoticed.
    """
    candidates = [camera.names for camera in suite.cameras]
    if given:
        candidates = [(name, f"observation.images.{name}") for name in _given_cameras(given, suite)]
    if about is None:
        return tuple(names[0] for names in candidates)
    known = about["cameras"]
    chosen = [next((name for name in names if name in known), "") for names in candidates]
    if suite.gym and not candidates and known:
        raise RefusalError(
            f"the policy needs a camera, but the observations of {suite.name} have no {suite.gym.pixels_key!r}; "
            f"name their images with --pixels-key{_keys_hint(suite)}"
        )
    # As in LeRobot, an environment may have more cameras than the policy reads.
    has_enough = suite.gym and not given and set(known) <= set(chosen)
    unknown = [names[0] for names, name in zip(candidates, chosen, strict=True) if names[0] and not name]
    if unknown and not has_enough:
        own = ", ".join(camera.names[1 if suite.gym else 0] for camera in suite.cameras)
        how = (
            "with pairs of ENVIRONMENT=POLICY names"
            if suite.gym
            else "to give the policy's name for each, in that order"
        )
        raise RefusalError(
            f"the policy has no camera {unknown[0]}. It has: {', '.join(known) or 'none'}. "
            f"The environment has: {own}; use --cameras {how}"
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
