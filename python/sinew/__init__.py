"""Sinew runs robot policies: SmolVLA, ACT, π0, π0.5 and GR00T."""

from . import _native
from ._action_queue import ActionQueue, PolicyFailure
from ._dump import dump
from ._native import Error
from ._policy import Continuation, Policy, PolicyInfo
from ._porting.snapshot import snapshot
from ._reports import Report, analyze, compare, diff

__all__ = [
    "ActionQueue",
    "Continuation",
    "Error",
    "Policy",
    "PolicyFailure",
    "PolicyInfo",
    "Report",
    "analyze",
    "compare",
    "diff",
    "dump",
    "snapshot",
]
__version__ = _native.version
