import os
import shutil

import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from e2e.support.browser import Browser
from e2e.support.common import (
    BUILD,
    EXAMPLE,
    FAMILIES,
    FIXTURES,
    GROOT_TOLERANCE,
    OPENPI,
    RELEASES,
    ROOT,
    Case,
    copy_case,
    family_case,
)
from e2e.support.hub import Hub, url_of
from oracles.groot import oracle
from oracles.serving_clients import HOST, Server


@pytest.fixture(autouse=True)
def no_real_hub(monkeypatch, tmp_path):
    for name in list(os.environ):
        prefixes = ("HF_", "HUGGING", "SINEW_API", "SINEW_HUB", "SINEW_TORCH", "PYTORCH_")
        if name.startswith(prefixes) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("OPENPI_DATA_HOME", str(tmp_path / "openpi-cache"))


@pytest.fixture
def pi05(tmp_path):
    """A copy of the example, free to be changed."""
    return copy_case(EXAMPLE, tmp_path / "pi05")


@pytest.fixture
def pi0(tmp_path):
    """A copy of a π0 with relative actions and 44×44 images, free to be changed."""
    return copy_case(FIXTURES / "pi0-relative-min-max", tmp_path / "pi0")


@pytest.fixture
def saved(tmp_path):
    """Copies a case that openpi or an older LeRobot saved."""
    return lambda name: copy_case((OPENPI if (OPENPI / name).is_dir() else RELEASES) / name, tmp_path / name)


@pytest.fixture
def family(tmp_path, monkeypatch):
    """Copies a case of SmolVLA, ACT or GR00T N1.7, and enters its folder, where LeRobot's relative paths start."""

    def copy(name):
        monkeypatch.chdir(shutil.copytree(FAMILIES[name], tmp_path / name))
        return family_case(tmp_path / name)

    return copy


@pytest.fixture
def groot_case(tmp_path):
    """Writes one of the GR00T oracle's cases."""

    def write(name):
        folder = tmp_path / name
        oracle.write_case(name, folder)
        variant = [] if oracle.CASES[name].letterbox else ["--preprocessing", "groot-no-letterbox"]
        return Case(folder, folder / "checkpoint", ["--backbone", folder / "backbone", *variant], GROOT_TOLERANCE)

    return write


@pytest.fixture
def case(request, groot_case):
    """A case, or the name of one of the GR00T oracle's."""
    return groot_case(request.param) if isinstance(request.param, str) else request.param


@pytest.fixture
def groot(groot_case):
    """A GR00T with two cameras and min/max groups, free to be changed."""
    return groot_case("percentiles-unclipped")


@pytest.fixture
def sharded_groot(tmp_path):
    """A copy of the GR00T of `sinew doctor`, whose weights are in two shards."""
    folder = shutil.copytree(ROOT / "examples/self-test/groot", tmp_path / "groot")
    return Case(folder, folder / "checkpoint", ["--backbone", folder / "backbone"], GROOT_TOLERANCE)


@pytest.fixture
def hub(pi05, monkeypatch):
    """Serves the `pi05` case as robots/policy. Retries are off, since each takes a second or more."""
    hub = Hub(pi05.checkpoint)
    monkeypatch.setenv("HF_ENDPOINT", url_of(hub.front))
    monkeypatch.setenv("SINEW_HUB_RETRIES", "0")
    monkeypatch.delenv("HF_HUB_OFFLINE")
    pi05.checkpoint, pi05.flags = "robots/policy", []
    yield hub
    hub.stop()


@pytest.fixture
def serve():
    """Starts servers on loopback. Each must end well."""
    servers = []

    def start(case, *flags):
        servers.append(Server(BUILD / "bin/sinew", case.checkpoint, *case.flags, *flags))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def connect(serve):
    """openpi's own client. It is closed before its server is."""
    clients = []

    def client_of(server, **options):
        clients.append(WebsocketClientPolicy(HOST, server.port, **options))
        return clients[-1]

    yield client_of
    for client in clients:
        client._ws.close()


@pytest.fixture
def no_isaac_groot(monkeypatch):
    for name in ("PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    firefox = Browser(tmp_path_factory.mktemp("browser"))
    yield firefox
    firefox.close()
