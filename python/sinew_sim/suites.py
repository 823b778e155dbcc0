"""The environments and their protocols, by name. Describing one needs no package to be installed."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from .interface import Camera, GymSettings, RefusalError, Simulator, Suite

COLOURS = ("red", "green", "blue")
JOINTS = ("base", "shoulder", "elbow", "suction")

TABLETOP = Suite(
    name="tabletop",
    family="tabletop",
    protocol="tabletop",
    tasks=tuple(f"pick up the {colour} block" for colour in COLOURS),
    trials=10,
    seed=0,
    max_steps=60,
    replan=4,
    fps=10,
    cameras=(Camera(("observation.images.front", "front"), 64, 64),),
    rendered_size=64,
    state_dim=4,
    action_dim=4,
)
MOVING_TABLETOP = "tabletop_moving"

LIBERO_STEPS = {"libero_spatial": 280, "libero_object": 280, "libero_goal": 300, "libero_90": 400, "libero_10": 520}
LIBERO_CAMERAS = {
    "lerobot": ("observation.images.image", "observation.images.image2"),
    "openpi": ("observation/image", "observation/wrist_image"),
    "groot": ("image", "wrist_image"),
}
# Isaac-GR00T's LIBERO policies have these groups, in the state and in the actions.
GROOT_GROUPS = ("x", "y", "z", "roll", "pitch", "yaw", "gripper")

# An environment that sets no limit on its episodes gets this one.
MOST_GYM_STEPS = 10_000
GYM_FLAGS = ("env_args", "pixels_key", "state_key", "success_key", "prompt", "rate", "idle_action")
# `lerobot-eval` makes these environments with these arguments.
LEROBOTS_ARGUMENTS: dict[str, dict[str, Any]] = {
    "gym_aloha": {"obs_type": "pixels_agent_pos", "render_mode": "rgb_array", "max_episode_steps": 400},
    "gym_pusht": {"obs_type": "pixels_agent_pos", "render_mode": "rgb_array", "max_episode_steps": 300},
}
# The datasets of these environments have these instructions.
LEROBOTS_PROMPTS = {
    "gym_aloha/AlohaTransferCube-v0": "Pick up the cube with the right arm and transfer it to the left arm.",
    "gym_aloha/AlohaInsertion-v0": "Insert the peg into the socket.",
    "gym_pusht/PushT-v0": "Push the T-shaped block onto the T-shaped target.",
}
# With those arguments, they have these cameras, and this many values in their state and their actions.
KNOWN_ROBOTS = {"gym_aloha": ({"top": (480, 640)}, 14), "gym_pusht": ({"": (96, 96)}, 2)}


def family_of(name: str) -> str:
    if name in (TABLETOP.name, MOVING_TABLETOP):
        return "tabletop"
    return "libero" if name in (*LIBERO_STEPS, "libero_long") else "gymnasium"


def _libero(name: str, protocol: str) -> Suite:
    """Its tasks are left empty, because only the installed LIBERO knows them."""
    rendered, sent = {"lerobot": (360, 360), "openpi": (256, 224), "groot": (256, 256)}[protocol]
    scene, wrist = zip(LIBERO_CAMERAS[protocol], *LIBERO_CAMERAS.values(), strict=True)
    lerobot = Suite(
        name=name,
        family="libero",
        protocol=protocol,
        tasks=(),
        trials=10,
        max_trials=50,
        seed=1000,
        max_steps=LIBERO_STEPS[name],
        replan=10,
        fps=20,
        cameras=(Camera(scene, sent, sent), Camera((*wrist, "observation.images.wrist_image"), sent, sent)),
        rendered_size=rendered,
        state_dim=8,
        action_dim=7,
        idle_action="zero-but-gripper",
    )
    if protocol == "groot":
        return replace(lerobot, max_trials=None, seed=0, max_steps=720, replan=8)
    if protocol == "openpi":
        max_steps = 220 if name == "libero_spatial" else lerobot.max_steps
        return replace(lerobot, trials=50, seed=7, max_steps=max_steps, replan=5, state_key="observation/state")
    return lerobot


def gym_cameras(sizes: dict[str, tuple[int, int]]) -> tuple[Camera, ...]:
    """Names the cameras as LeRobot does. The only image of an environment has the empty name."""
    return tuple(
        Camera((f"observation.images.{name}", name) if name else ("observation.image", "image"), *size)
        for name, size in sizes.items()
    )


def _read_arguments(words: list[str]) -> dict[str, Any]:
    arguments = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key.isidentifier():
            raise RefusalError(f"--env-arg must be NAME=VALUE, but is {word!r}")
        try:
            arguments[key] = json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
        except (ValueError, RecursionError):
            arguments[key] = text
    return arguments


def _gymnasium(options: dict[str, Any], about: dict[str, Any] | None) -> Suite:
    """Its `action_dim` is 0 if only the running environment can describe its robot."""
    package = options["env"].partition("/")[0]
    settings = GymSettings(
        LEROBOTS_ARGUMENTS.get(package, {}) | _read_arguments(options["env_args"]),
        options["pixels_key"] or "pixels",
        options["state_key"] or "agent_pos",
        options["success_key"] or "is_success",
        LEROBOTS_PROMPTS.get(options["env"]) if options["prompt"] is None else options["prompt"],
    )
    is_usual = not (options["env_args"] or options["pixels_key"] or options["state_key"])
    sizes, dim = KNOWN_ROBOTS.get(package if is_usual else "", ({}, 0))
    return Suite(
        name=options["env"],
        family="gymnasium",
        protocol="gymnasium",
        tasks=("",),
        trials=50,
        seed=1000,
        max_steps=MOST_GYM_STEPS,
        replan=(about or {}).get("action_steps", 1),
        fps=options["rate"] or 0,
        cameras=gym_cameras(sizes),
        state_dim=dim,
        action_dim=dim,
        idle_action=options["idle_action"] or "repeat",
        gym=settings,
    )


def has_groot_groups(about: dict[str, Any] | None) -> bool:
    return set((about or {}).get("action_groups", ())) == set(GROOT_GROUPS)


def find_suite(options: dict[str, Any], about: dict[str, Any] | None) -> Suite:
    """`about` is Sinew's description of the policy, and is None for other servers."""
    name, protocol, family = options["env"], options["protocol"], family_of(options["env"])
    if protocol and family != "libero":
        raise RefusalError("--protocol applies only to LIBERO")
    if family != "gymnasium" and (given := [flag for flag in GYM_FLAGS if options[flag] not in (None, [])]):
        flag = "--" + given[0].removesuffix("s").replace("_", "-")
        raise RefusalError(f"{flag} applies only to Gymnasium environments")
    if family == "libero":
        usual = "openpi" if about is None or LIBERO_CAMERAS["openpi"][0] in about["cameras"] else "lerobot"
        suite = _libero(name.replace("long", "10"), protocol or ("groot" if has_groot_groups(about) else usual))
    else:
        suite = replace(TABLETOP, name=name) if family == "tabletop" else _gymnasium(options, about)
    # As in LeRobot, a policy with temporal ensembling runs on every step.
    suite = replace(suite, replan=1) if (about or {}).get("temporal_ensembling") else suite
    if about and options["on_delay"] in ("switch", "rtc"):
        # A robot can move on during a delay only if it asks while it still has actions, as `ActionQueue` does.
        suite = replace(suite, replan=min(suite.replan, max(1, about["horizon"] // 2)))
    return replace(suite, **{rule: options[rule] for rule in ("replan", "max_steps", "timeout") if options[rule]})


def start_simulator(suite: Suite) -> Simulator:
    """Call this only in a worker, because MuJoCo's renderer is fixed when MuJoCo is imported."""
    if suite.gym:
        from .gym_simulator import GymSimulator

        return GymSimulator(suite, suite.gym)
    if suite.family == "tabletop":
        from .tabletop import Tabletop

        return Tabletop(suite)
    from .libero_simulator import Libero

    return Libero(suite)
