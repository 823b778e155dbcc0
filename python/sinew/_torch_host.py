"""Loads PyTorch and the back end's module. As a script, it then runs the command, so it imports nothing of Sinew's."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import json
import os
import runpy
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

REBUILD = "run `sinew build-torch` again"
NPU_REMEDY = "install the torch_npu for your PyTorch, and source CANN's set_env.sh"


class SetupError(Exception):
    """Says what is wrong, and the way out."""


def _import(name: str, remedy: str) -> object:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Failed to initialize NumPy")  # The back end needs none.
            return importlib.import_module(name)
    except Exception as error:  # Each finds its own ways to fail without a driver.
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
    """`device` may be "all"."""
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
    try:
        ctypes.CDLL(str(folder / "libsinew_torch.so"))
    except OSError as error:
        raise SetupError(f"{error}; {REBUILD}") from error


class Answerer:
    """Serves the engine's requests to the Learner of _torch_train.py and the Profiler of _torch_profile.py."""

    def __init__(self) -> None:
        self.learner: Any = None
        self.profiler: Any = None
        self.refusal: type[Exception] = SetupError

    def make_learner(self) -> Any:
        module = runpy.run_path(str(Path(__file__).with_name("_torch_train.py")))
        self.refusal = module["RefusalError"]
        return module["Learner"]()

    def method(self, name: str) -> Any:
        """Each object is loaded when it is first asked."""
        if not name.startswith("profiler."):
            self.learner = self.learner or self.make_learner()
            return getattr(self.learner, name)
        self.profiler = (
            self.profiler or runpy.run_path(str(Path(__file__).with_name("_torch_profile.py")))["Profiler"]()
        )
        return getattr(self.profiler, name.removeprefix("profiler."))

    def __call__(self, request: bytes) -> int:
        try:
            arguments = json.loads(request)
            answer = {"result": self.method(arguments.pop("method"))(**arguments)}
        except self.refusal as error:
            answer = {"refusal": str(error)}
        except Exception as error:  # None may cross into C++.
            answer = {"failure": (str(error).strip() or type(error).__name__).splitlines()[0]}
        self.answer = ctypes.create_string_buffer(json.dumps(answer).encode())
        return ctypes.addressof(self.answer)


def run_command(library: str, folder: str, device: str, *words: str, answerer: Answerer | None = None) -> int:
    # First, since the first libstdc++ in a process serves all, and the command's is the newer as a rule.
    command = ctypes.CDLL(library).sinew_command
    if "train" in words[1:2]:
        # Its shapes vary, which would fragment the usual allocator's memory.
        if device.startswith("cuda") and "PYTORCH_CUDA_ALLOC_CONF" not in os.environ:
            os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
        # A CPU maps every large tensor anew, and huge pages spare most of those faults.
        if device == "cpu":
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        load(Path(folder), device)
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    arguments = (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words))
    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(answerer or Answerer())
    return int(command(len(words), arguments, callback))


if __name__ == "__main__":
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # There is no CPU fallback to be had unnoticed, in the releases of torch_npu that know this.
    os.environ.setdefault("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    sys.exit(run_command(*sys.argv[1:]))
