"""Loads PyTorch and the compiled module of the torch back end."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json
import os
import sys
import warnings
from pathlib import Path

REBUILD = "run `sinew build-torch` again"
NPU_REMEDY = "install the torch_npu for your PyTorch, and source CANN's set_env.sh"


class SetupError(Exception):
    """The message says what is wrong and how to fix it."""


def _import(name: str, remedy: str) -> object:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to initialize NumPy")  # The back end does not use NumPy.
            return importlib.import_module(name)
    except Exception as error:  # Without a driver, these packages raise many kinds of exception.
        cause = f"{error}: {error.__cause__}" if error.__cause__ else str(error)
        # `import torch` imports torch_npu, wherever that is installed.
        remedy = NPU_REMEDY if "torch_npu" in cause else remedy
        raise SetupError(f"{sys.executable} cannot import {name} ({cause}); {remedy}") from error


def _read_record(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / "built.json").read_bytes()))
    except FileNotFoundError:
        raise SetupError(f"{folder}: the torch back end is not built there; run `sinew build-torch`") from None
    except (OSError, TypeError, ValueError) as error:
        raise SetupError(f"{folder / 'built.json'}: cannot be read ({error}); {REBUILD}") from error


def load(folder: Path, device: str) -> None:
    """Loads the module in `folder` for a device, or for every device if `device` is "all"."""
    built = _read_record(folder)
    has_npu = device.startswith("npu") or (device == "all" and importlib.util.find_spec("torch_npu") is not None)
    # torch_npu refuses both variables at once.
    if has_npu and "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_NPU_ALLOC_CONF", "expandable_segments:True")
    version = getattr(_import("torch", "install PyTorch 2.10 or later"), "__version__", "")
    if version != built.get("torch"):
        raise SetupError(f"{folder}: was built for PyTorch {built.get('torch')}, but this is {version}; {REBUILD}")
    if has_npu:
        _import("torch_npu", NPU_REMEDY)
        # Older chips would otherwise compile each operator for each new shape, and could not capture it.
        sys.modules["torch"].npu.set_compile_mode(jit_compile=False)
    try:
        ctypes.CDLL(str(folder / "libsinew_torch.so"))
    except OSError as error:
        raise SetupError(f"{error}; {REBUILD}") from error
