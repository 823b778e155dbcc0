"""scikit-build-core, with the compiler and libraries that `make` uses, so that `pip install` needs nothing installed.

With SINEW_SYSTEM_LIBRARIES=1 it takes those that CMake finds by itself.
"""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_wheel"]

ROOT = Path(__file__).resolve().parent.parent


def _has_own_toolchain() -> bool:
    return os.environ.get("SINEW_SYSTEM_LIBRARIES", "") in ("", "0")


def _use_own_toolchain() -> None:
    # pip's isolation would hide pip itself from the set-up.
    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(["bash", ROOT / "scripts/setup_env.sh", "build"], env=outside, check=True)
    prefix = ROOT / ".deps/build"
    for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CMAKE_ARGS"):
        os.environ.pop(name, None)
    os.environ.setdefault("CCACHE_DIR", str(ROOT / ".deps/ccache"))
    os.environ.setdefault("CMAKE_BUILD_PARALLEL_LEVEL", str(len(os.sched_getaffinity(0))))
    os.environ.update(
        PATH=f"{prefix}/bin:{os.environ['PATH']}",
        CC=f"{prefix}/bin/gcc",
        CXX=f"{prefix}/bin/g++",
        CMAKE_EXECUTABLE=f"{prefix}/bin/cmake",
        CMAKE_CXX_COMPILER_LAUNCHER=f"{prefix}/bin/ccache",
        CMAKE_PREFIX_PATH=str(prefix),
        # The same flags as `make`'s, so that ccache has most of the objects.
        SKBUILD_CMAKE_DEFINE="SINEW_WERROR=ON",
    )


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    return [] if _has_own_toolchain() else list(build.get_requires_for_build_wheel(config_settings))


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    if _has_own_toolchain():
        _use_own_toolchain()
    return str(build.build_wheel(wheel_directory, config_settings, metadata_directory))
