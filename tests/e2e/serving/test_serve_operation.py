"""What a server logs, and what its clients and its machine cannot do to it."""

import contextlib
import io
import os
import resource
import socket
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgpack
import numpy as np
import pytest
import zenoh
import zmq
from openpi_client import msgpack_numpy
from PIL import Image

from e2e.support.common import BUILD, read_json, release_only
from oracles.lerobot_client import LeRobotClient
from oracles.serving_clients import (
    HOST,
    ZEROMQ_HELLO,
    GrootClient,
    as_groot_batch,
    frame,
    get_action,
    raw_websocket,
    read_frame,
)

FLAGS = {"openpi": [], "groot": ["--protocol", "groot"], "lerobot": ["--deployment", "arm", "--cameras", "a=8x8"]}


def wait_for_log(server, phrase):
    deadline = time.monotonic() + 60
    while phrase not in server.log():
        assert time.monotonic() < deadline, server.log()
        time.sleep(0.01)


def peak_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@pytest.mark.parametrize("protocol", FLAGS)
def test_a_client_of_another_protocol_is_named(serve, pi0, protocol):
    server = serve(pi0, *FLAGS[protocol])
    if protocol != "openpi":
        with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
            server.get("/", port=server.port)
        assert b"it needs --protocol openpi" in refusal.value.read()
    if protocol != "groot":
        with GrootClient(server.port).socket:
            wait_for_log(server, "it needs --protocol groot")
    if protocol != "lerobot":
        with pytest.raises(zenoh.ZError):
            LeRobotClient(server.port)
        wait_for_log(server, "it needs --protocol lerobot")
    with socket.create_connection((HOST, server.port)) as old_lerobot:
        old_lerobot.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        wait_for_log(server, "gRPC")


@pytest.mark.parametrize("protocol", FLAGS)
def test_connections_and_the_end_are_logged_and_systemd_is_told(serve, pi0, protocol, tmp_path, monkeypatch):
    name = f"sinew-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0" + name)
        systemd.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + name)
        server = serve(pi0, *FLAGS[protocol])
        assert systemd.recv(99) == b"READY=1"
        connect = {"openpi": raw_websocket, "groot": lambda port: GrootClient(port).socket, "lerobot": LeRobotClient}
        client = connect[protocol](server.port)
        wait_for_log(server, ": connected")
        client.close()
        wait_for_log(server, ": disconnected")
        server.stop()
        assert systemd.recv(99) == b"STOPPING=1"
    assert server.log().endswith("Shutting down after the requests that were accepted\nStopped\n")


@pytest.mark.parametrize("spelling", [lambda kind: kind.name, lambda kind: kind.char, lambda kind: kind.str[1:]])
def test_numpys_other_names_for_a_type(serve, pi0, spelling):
    def encode(array):
        return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": spelling(array.dtype), b"shape": array.shape}

    with raw_websocket(serve(pi0).port) as connection:
        connection.sendall(frame(msgpack.packb(pi0.request, default=encode)))
        pi0.assert_expected(msgpack_numpy.unpackb(read_frame(connection))["actions"])


@pytest.mark.parametrize("name", ["pi05", "groot", "smolvla", "act", "groot-n1.7"])
def test_overwritten_weights_change_nothing(serve, connect, request, family, name):
    case = request.getfixturevalue(name) if name in ("pi05", "groot") else family(name)
    client = connect(
        serve(
            case,
            "--protocol",
            "openpi",
            *(["--embodiment", read_json(case.observation)["embodiment"]] if name == "groot" else []),
        )
    )
    for change in (lambda size: b"\x3f" * size, lambda size: b""):
        for file in case.checkpoint.glob("*.safetensors"):
            file.write_bytes(change(file.stat().st_size))
        client.infer(case.request | {"prompt": "something else", "noise": None})
        case.assert_expected(client.infer(case.request)["actions"])


@release_only
def test_a_huge_image_delays_no_other_robot_and_its_record_takes_no_more_memory(serve, connect, pi0, tmp_path):
    server = serve(pi0, "--record", tmp_path / "records", "--guards", "off")
    Image.new("1", (6000, 6000)).save(png := io.BytesIO(), "PNG")
    huge = pi0.request | {"observation.images.a": png.getvalue()}
    small, large = connect(server), connect(server)
    black = small.infer(pi0.request | {"observation.images.a": np.zeros((6, 6, 3), "u1")})["actions"]
    with ThreadPoolExecutor(1) as pool:
        replies = pool.submit(lambda: [large.infer(huge)["actions"] for _ in range(4)])
        overtaken = 0
        while not replies.done():
            pi0.assert_expected(small.infer(pi0.request)["actions"])
            overtaken += 1
            time.sleep(0.02)
    np.testing.assert_allclose(replies.result(), [black] * 4, rtol=0, atol=2e-4)
    # If they waited in one line, the two robots would take turns.
    assert overtaken > 12
    assert peak_mib(server) < 400  # One decoded image takes 103 MiB.
    server.stop()
    assert len(list((tmp_path / "records").iterdir())) == 1 + 4 + overtaken


@release_only
def test_zeromq_holds_no_more_than_one_frame_of_a_message(serve, pi0):
    server = serve(pi0, "--protocol", "groot", "--api-key", "secret")
    before = peak_mib(server)
    with socket.create_connection((HOST, server.port)) as endless, pytest.raises(ConnectionError):  # noqa: PT012
        endless.sendall(ZEROMQ_HELLO)
        for _ in range(100):
            endless.sendall(b"\x03" + (20 << 20).to_bytes(8, "big") + bytes(20 << 20))
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            unfinished = stack.enter_context(socket.create_connection((HOST, server.port)))
            unfinished.sendall(ZEROMQ_HELLO + b"\x02" + (30 << 20).to_bytes(8, "big") + bytes(29 << 20))
        assert GrootClient(server.port).call({"endpoint": "ping", "api_token": "secret"})["status"] == "ok"
    assert peak_mib(server) < before + 250


def test_zeromq_answers_heartbeats_and_refuses_many_frames(serve, pi0):
    server = serve(pi0, "--protocol", "groot")
    client = GrootClient(server.port)
    client.socket.send_multipart([b"a"] * 100)
    assert client.receive() == {"error": "a request must be one frame"}
    client.socket.close()

    beating = zmq.Context.instance().socket(zmq.REQ)
    beating.linger, beating.heartbeat_ivl, beating.heartbeat_timeout = 0, 20, 1000
    beating.connect(f"tcp://{HOST}:{server.port}")
    client.socket = beating
    time.sleep(1.5)
    assert (
        "action" in client.call(get_action(as_groot_batch([{k: v for k, v in pi0.request.items() if k != "noise"}])))[0]
    )
    assert server.log().count(": connected") == 2


@pytest.mark.skipif(BUILD.name != "build", reason="the sanitizers need descriptors of their own")
@pytest.mark.parametrize("protocol", FLAGS)
def test_it_rests_while_it_is_out_of_descriptors(serve, pi0, protocol):
    server = serve(pi0, *FLAGS[protocol])
    process = Path(f"/proc/{server.process.pid}")
    most = len(list((process / "fd").iterdir())) + 5
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (most, most))

    def cpu_seconds():
        return sum(map(int, (process / "stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")

    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(socket.create_connection((HOST, server.port)))
        before = cpu_seconds()
        time.sleep(1)
        assert cpu_seconds() - before < 0.2
    assert server.get("/healthz") == "OK\n"
