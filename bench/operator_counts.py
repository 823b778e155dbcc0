"""Counts the operators that launch device work in one call, for LeRobot and for each of Sinew's lowerings."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

import numpy as np

import sinew
from cases import HEADLINE, MAX_PI05_CUDA_OPERATORS, MAX_SHARE_OF_OPERATORS, PI_CASES
from compare import ROOT, WORK, python_of, run
from oracles.operator_log import OperatorLog
from oracles.serving_clients import read_observation

TORCH = ROOT / "build/torch"
# Each lowering has a module folder and a device.
LOWERINGS = {"CUDA": ("cuda-on-host", "cpu"), "Ascend": ("plain", "npu"), "plain ATen": ("plain", "cpu")}


def count_sinew_operators(folder: Path, module: str, device: str) -> int:
    os.environ["SINEW_TORCH"] = str(TORCH / module)
    policy = sinew.Policy(folder, backend="torch", device=device, precision="bf16")
    observation, noise = read_observation(folder / "observation.json"), np.load(folder / "noise.npy")
    policy.infer(observation, noise=noise)
    # Sinew's own kernels do not pass through PyTorch.
    launches = ctypes.CDLL(str(TORCH / "cuda-on-host/libsinew_torch_cpu.so")).cuda_on_host_launches
    before = launches()
    with OperatorLog() as log:
        policy.infer(observation, noise=noise)
    return int(log.count() + launches() - before)


def main() -> int:
    sys.path.append(str(ROOT / "tests/mocks/npu"))
    # TASK_QUEUE_ENABLE=2 disables graph capture, which would hide the operators.
    os.environ.update(NPU_DOUBLE_LIBRARY=str(TORCH / "doubles/lib/libtorch_npu.so"), TASK_QUEUE_ENABLE="2")
    worker = [python_of("lerobot"), ROOT / "bench/peer_worker.py"]
    rows, is_met = [], True
    for name, case in PI_CASES.items():
        folder = WORK / "thin" / name
        run(f"{name}: writing the checkpoint", *worker, "write", folder, "--thin")
        peer = int(run(f"{name}: counting LeRobot's operators", *worker, "count", folder, "bf16", "--thin"))
        counts = {title: count_sinew_operators(folder, *lowering) for title, lowering in LOWERINGS.items()}
        rows.append([case.title, f"{peer:,}", *(f"{count:,} ({count / peer:.1%})" for count in counts.values())])
        is_met &= max(counts["CUDA"], counts["Ascend"]) <= MAX_SHARE_OF_OPERATORS * peer
        is_met &= name != HEADLINE or counts["CUDA"] <= MAX_PI05_CUDA_OPERATORS
    for row in [["", "LeRobot", *LOWERINGS], ["---"] * 5, *rows]:
        print("|", " | ".join(row), "|")
    goals = f"{MAX_SHARE_OF_OPERATORS:.0%} on both devices, and {MAX_PI05_CUDA_OPERATORS:,} for π0.5 on CUDA"
    print(f"\nThe goals of {goals}, are {'met' if is_met else 'missed'}.")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
