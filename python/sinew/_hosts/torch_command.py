"""Runs the `sinew` command inside this Python, with PyTorch loaded, and answers the engine's calls into Python."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from .shortage import status_of
from .torch_module import SetupError, load


class Answerer:
    """Serves the engine's requests to the Learner of torch_train.py and the Profiler of torch_profile.py."""

    def __init__(self) -> None:
        self.learner: Any = None
        self.profiler: Any = None
        self.refusal: type[Exception] = SetupError

    def make_learner(self) -> Any:
        from .torch_train import Learner, RefusalError

        self.refusal = RefusalError
        return Learner()

    def method(self, name: str) -> Any:
        """Creates each object on its first use, since its module imports PyTorch."""
        if not name.startswith("profiler."):
            self.learner = self.learner or self.make_learner()
            return getattr(self.learner, name)
        from .torch_profile import Profiler

        self.profiler = self.profiler or Profiler()
        return getattr(self.profiler, name.removeprefix("profiler."))

    def __call__(self, request: bytes) -> int:
        try:
            arguments = json.loads(request)
            answer = {"result": self.method(arguments.pop("method"))(**arguments)}
        except self.refusal as error:
            answer = {"refusal": str(error)}
        except Exception as error:  # No exception may propagate into C++.
            answer = {"failure": (str(error).strip() or type(error).__name__).splitlines()[0]}
        self.answer = ctypes.create_string_buffer(json.dumps(answer).encode())
        return ctypes.addressof(self.answer)


def run_command(library: str, folder: str, device: str, *words: str, answerer: Answerer | None = None) -> int:
    # Load this before PyTorch: a process uses the first libstdc++ that it loads, and the command's is usually newer.
    command = ctypes.CDLL(library).sinew_command
    if "train" in words[1:2]:
        # Tensor shapes vary in training, which would fragment the usual allocator's memory.
        if device.startswith("cuda") and "PYTORCH_CUDA_ALLOC_CONF" not in os.environ:
            os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
        # On a CPU, every large tensor is mapped anew, and huge pages avoid most of the page faults.
        if device == "cpu":
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        load(Path(folder), device)
    except SetupError as error:
        print(f"error: {error}", file=sys.stderr)
        return status_of(error)
    arguments = (ctypes.c_char_p * (len(words) + 1))(*map(os.fsencode, words))
    callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(answerer or Answerer())
    return int(command(len(words), arguments, callback))


def run(_request: object, library: str, folder: str, device: str, *words: str) -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores this signal.
    # This makes recent releases of torch_npu fail instead of silently falling back to the CPU.
    os.environ.setdefault("TORCH_NPU_FALLBACK_CPU_DISABLE", "1")
    status = run_command(library, folder, device, *words)
    if "train" in words[1:2] and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        # PyTorch's own modules keep a destroyed process group alive. If one of its threads frees a tensor while Python
        # shuts down, the process aborts. The command has closed its files and flushed its output by now.
        os._exit(status)
    return status
