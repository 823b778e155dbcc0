"""Chooses how MuJoCo renders with no display."""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from .interface import RefusalError

PROBE = """
import signal
signal.alarm(120)
import mujoco
from OpenGL import GL
with mujoco.Renderer(mujoco.MjModel.from_xml_string('<mujoco/>'), 8, 8):
    print(GL.glGetString(GL.GL_RENDERER).decode())
"""


def has_gpu(devices: Path = Path("/dev")) -> bool:
    return any(os.access(device, os.W_OK) for name in ("nvidia[0-9]*", "dri/renderD*") for device in devices.glob(name))


def candidates(devices: Path = Path("/dev")) -> list[str]:
    """Returns the renderers to try, in order.

    Mesa's EGL can also render in software, so it is the fallback when OSMesa is missing.
    """
    if (requested := os.environ.get("MUJOCO_GL")) in ("egl", "osmesa"):
        return [requested]
    return ["egl", "osmesa"] if has_gpu(devices) else ["osmesa", "egl"]


def choose_renderer(is_needed: bool = True) -> str:
    """Selects the renderer for future worker processes, and returns its description.

    Each one is tried in a subprocess, because a driver may crash. A Gymnasium environment may need none.
    """
    # The workers already use all cores, so libraries should start no more threads.
    for threads, count in (("LP_NUM_THREADS", "0"), ("OPENBLAS_NUM_THREADS", "1"), ("OMP_NUM_THREADS", "1")):
        os.environ.setdefault(threads, count)
    failures = []
    for name in candidates() if importlib.util.find_spec("mujoco") else []:
        variables = {"MUJOCO_GL": name, "PYOPENGL_PLATFORM": name}
        probe = subprocess.run(
            [sys.executable, "-c", PROBE], env=os.environ | variables, capture_output=True, text=True
        )
        if probe.returncode == 0:
            os.environ.update(variables)
            return f"{name}: {probe.stdout.strip()}"
        failures.append(f"{name}: {(probe.stderr.strip().splitlines() or ['it crashed or hung'])[-1]}")
    if not is_needed:
        return "the environment's own"
    raise RefusalError(
        f"MuJoCo cannot render ({'; '.join(failures)}); install OSMesa: the package libosmesa6, "
        "or conda-forge's mesalib=25.0"
    )
