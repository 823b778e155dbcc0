"""An installation outside the checkout, used with the system's compiler."""

import json
import os
import shutil
import subprocess
import sys

from PIL import Image

from e2e.support.common import BUILD, EXAMPLE, ROOT, release_only

TOOLS = ROOT / ".deps/build/bin"

# This program has its own C++ runtime and OpenSSL in use before Sinew's, as a ROS 2 node does.
HOST_PROGRAM = r"""
#include <dlfcn.h>
#include <sinew/action_queue.h>

#include <cstdlib>
#include <iostream>
#include <regex>

void* operator new(std::size_t size) { return static_cast<char*>(std::malloc(size + 16)) + 16; }
void operator delete(void* data) noexcept { if (data) std::free(static_cast<char*>(data) - 16); }
void operator delete(void* data, std::size_t) noexcept { operator delete(data); }

int main() {
  dlopen("libssl.so.3", RTLD_NOW | RTLD_GLOBAL);
  std::cout << std::regex_match("a", std::regex("a")) << ' ';
  sinew::Options options;
  options.on_warning = [](const std::string& text) { std::cout << text.substr(0, 19) << ' '; };
  sinew::Policy policy("demo", options);
  try {
    policy.infer({});
  } catch (const std::runtime_error& error) {
    std::cout << (dynamic_cast<const sinew::Error*>(&error) != nullptr) << ' ';
  }
  sinew::Observation seen{"", {0, 1.2F, -1.7F, 0}, {{"observation.images.front", {1, 1, {99, 99, 99}}}}};
  std::cout << sinew::ActionQueue(policy).next(seen)->size() << ' ' << std::uncaught_exceptions() << '\n';
}
"""


def run(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def run_without_the_checkout(program, *arguments):
    output = run(program, *arguments, LD_DEBUG="files", LD_DEBUG_OUTPUT=f"{program}-loaded")
    for log in program.parent.glob(f"{program.name}-loaded.*"):
        assert f"init: {ROOT}/" not in log.read_text()
    return output


@release_only
def test_programs_of_the_systems_compiler_and_the_command(tmp_path):
    gcc, gxx = (shutil.which(name, path=os.defpath) or TOOLS / name for name in ("gcc", "g++"))
    run(TOOLS / "cmake", "--install", BUILD, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    assert not (prefix / "share/sinew/tests").exists()
    assert (prefix / "share/sinew/examples/systemd/sinew.service").is_file()
    flags = run(
        ROOT / ".deps/test/bin/pkg-config", "--cflags", "--libs", "sinew", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig")
    ).split()

    run(gcc, "-std=c99", "-Wall", "-Wpedantic", "-Werror", ROOT / "examples/embed/main.c", "-o", tmp_path / "c", *flags)
    Image.new("RGB", (64, 64), (128,) * 3).save(tmp_path / "grey.png")
    seen = {"prompt": "pick up the red block", "state": [0, 1.2, -1.7, 0]}
    (tmp_path / "grey.json").write_text(json.dumps(seen | {"images": {"observation.images.front": "grey.png"}}))
    chunk = run_without_the_checkout(prefix / "bin/sinew", "infer", "demo", "--observation", tmp_path / "grey.json")
    assert run_without_the_checkout(tmp_path / "c").split() == chunk.splitlines()[0].split()

    (tmp_path / "host.cpp").write_text(HOST_PROGRAM)
    run(gxx, "-std=c++17", tmp_path / "host.cpp", "-o", tmp_path / "host", "-ldl", *flags)
    assert run_without_the_checkout(tmp_path / "host") == "1 1 the prompt is empty 4 0\n"

    settings = {"PREFIX_PATH": prefix, "CXX_COMPILER": gxx, "MAKE_PROGRAM": TOOLS / "ninja"}
    definitions = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    run(TOOLS / "cmake", "-S", ROOT / "examples/embed", "-B", tmp_path / "example", "-G", "Ninja", *definitions)
    run(TOOLS / "cmake", "--build", tmp_path / "example")
    first_action = run(tmp_path / "example/embed", EXAMPLE / "checkpoint", EXAMPLE / "observation.json")
    chunk = run(prefix / "bin/sinew", "infer", EXAMPLE / "checkpoint", "--observation", EXAMPLE / "observation.json")
    assert first_action.split() == chunk.splitlines()[0].split()

    assert run(prefix / "bin/sinew", "doctor").count("PASS") >= 3
    run(prefix / "bin/sinew", "snapshot", "save", tmp_path / "snapshot.json", "--python", sys.executable)
