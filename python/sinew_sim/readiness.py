"""Checks that the policy fits, and only then that the simulator is installed."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from .fit import fit_policy
from .interface import RefusalError, Suite
from .suites import family_of, find_suite

CLIENT_PACKAGES = ("numpy", "PIL", "av", "msgpack", "websockets")
SIMULATOR_PACKAGES = {"tabletop": ("mujoco",), "libero": ("mujoco", "libero", "robosuite"), "gymnasium": ()}


def require_packages(env: str, names: tuple[str, ...]) -> None:
    remedy = (
        "in a checkout run `make sim`, and else `pip install av gymnasium msgpack mujoco pillow pyarrow websockets`"
    )
    if family_of(env) == "libero":
        remedy = "run `make libero` in a checkout"
    if missing := [name for name in names if importlib.util.find_spec(name) is None]:
        raise RefusalError(f"{sys.executable} lacks {', '.join(missing)}; {remedy}, or give --python")


def check_ready(options: dict[str, Any], about: dict[str, Any] | None) -> Suite:
    suite = find_suite(options, about)
    if suite.action_dim:
        fit_policy(options, suite, about)
    require_packages(suite.name, (*SIMULATOR_PACKAGES[suite.family], *CLIENT_PACKAGES))
    if suite.family == "libero":
        from .libero_files import assets

        assets()
    return suite
