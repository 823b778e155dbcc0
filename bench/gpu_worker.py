"""The steps of gpu_check that need PyTorch or NumPy. Each is a process of its own."""

from __future__ import annotations

import builtins
import sys
from pathlib import Path
from typing import Any
from unittest import mock

# LeRobot imports these for its datasets, robots and other policies. π0.5 never calls them, and they are too large.
MOCKED_PACKAGES = {
    "accelerate", "av", "cv2", "datasets", "deepdiff", "diffusers", "gymnasium", "imageio", "jsonlines", "pandas",
    "pyarrow", "scipy", "serial", "termcolor", "torchvision",
}  # fmt: skip


class _MockClass(type):
    """A mock for any name in a missing package. It is a class, because LeRobot subclasses some of them."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return _MockClass(name, (), {})

    def __call__(cls, *arguments: Any, **named: Any) -> type:
        return cls


def run_peer(*words: str) -> None:
    real_import = builtins.__import__

    def lenient_import(name: str, scope: Any = None, *rest: Any, **named: Any) -> Any:
        is_lerobots = scope and str(scope.get("__name__")).startswith("lerobot")
        if is_lerobots and name.split(".")[0] in MOCKED_PACKAGES:
            return _MockClass(name, (), {})
        return real_import(name, scope, *rest, **named)

    with mock.patch("builtins.__import__", lenient_import):
        import peer_worker

        import lerobot.policies.pi05.modeling_pi05  # isort: skip
        import lerobot.policies.pi05.processor_pi05  # noqa: F401
    sys.argv[1:] = words
    peer_worker.main()


def architecture() -> None:
    """Prints the GPU's architecture, so that the build compiles for no other. Without a GPU, it is an H100's."""
    import torch

    print(*(torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0)), sep="")


def inflate(folder: str) -> None:
    import skeletons

    skeletons.inflate(Path(folder))


def difference(expected: str, given: str) -> None:
    import numpy as np

    print(np.abs(np.load(expected) - np.load(given)).max())


if __name__ == "__main__":
    steps: dict[str, Any] = {
        "peer": run_peer,
        "architecture": architecture,
        "inflate": inflate,
        "difference": difference,
    }
    steps[sys.argv[1]](*sys.argv[2:])
