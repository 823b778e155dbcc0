"""A `sinew serve` on loopback, and plain clients of both protocols, for the tests and the benchmark."""

from __future__ import annotations

import io
import json
import os
import signal
import socket
import struct
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgpack
import msgpack_numpy
import numpy as np
import zmq
from PIL import Image

HOST = "127.0.0.1"
PATIENCE = 120
# These are the greeting and the READY command of a REQ socket.
ZEROMQ_HELLO = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL" + bytes(48) + b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03REQ"


class Server:
    def __init__(self, binary: Path, *arguments: object) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        port = [] if "--port" in arguments else ["--port", "0"]
        command = [str(binary), "serve", *map(str, arguments), *port, "--metrics-port", "0", "--json"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._log)
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline()
        if not line:
            raise RuntimeError(f"the server ended with status {self.process.wait()}: {self.log()}")
        self.announced = json.loads(line)
        self.port: int = self.announced["port"]

    def log(self) -> str:
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def get(self, path: str, headers: dict[str, str] | None = None, port: int | None = None) -> str:
        url = f"http://{HOST}:{port or self.announced['metrics_port']}{path}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(urllib.request.Request(url, headers=headers or {}), timeout=PATIENCE) as response:
            return str(response.read().decode())

    def metrics(self) -> dict[str, float]:
        lines = [line.rsplit(" ", 1) for line in self.get("/metrics").splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in lines}

    def wait_for(self, metric: str, holds: Callable[[float], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not holds(value := self.metrics()[metric]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"{metric} stays at {value}")
            time.sleep(0.005)

    def stop(self) -> None:
        """It must end well, which under a sanitizer means with no finding."""
        self.process.send_signal(signal.SIGTERM)
        self.join()

    def join(self) -> None:
        try:
            if (status := self.process.wait(PATIENCE)) != 0:
                raise RuntimeError(f"the server ended with status {status}: {self.log()[-6000:]}")
        finally:
            self.process.kill()


def read_observation(file: Path) -> dict[str, Any]:
    """As a client of openpi's would send it."""
    given = json.loads(file.read_bytes())
    state = given["state"] if isinstance(given["state"], dict) else {"observation.state": given["state"]}
    images = {key: np.asarray(Image.open(file.parent / path).convert("RGB")) for key, path in given["images"].items()}
    prompt = {"prompt": given["prompt"]} if "prompt" in given else {}
    return prompt | images | {key: np.array(values, np.float32) for key, values in state.items()}


def as_groot_batch(observations: list[dict[str, Any]], language_key: str = "task") -> dict[str, Any]:
    batch: dict[str, Any] = {
        "video": {},
        "state": {},
        "language": {language_key: [[o["prompt"]] for o in observations]},
    }
    for key in observations[0].keys() - {"prompt"}:
        values = np.stack([observation[key] for observation in observations])[:, None]
        name = key.removeprefix("observation.images.").removeprefix("observation.")
        batch["video" if values.ndim == 5 else "state"][name] = values
    return batch


def _to_npy(array: np.ndarray) -> dict[str, Any]:
    np.save(file := io.BytesIO(), array)
    return {"__ndarray_class__": True, "as_npy": file.getvalue()}


def _from_npy(value: dict[Any, Any]) -> Any:
    return np.load(io.BytesIO(value["as_npy"]), allow_pickle=False) if "__ndarray_class__" in value else value


GROOT_ENCODINGS = {"npy": (_to_npy, _from_npy), "msgpack-numpy": (msgpack_numpy.encode, msgpack_numpy.decode)}


class GrootClient:
    def __init__(self, port: int, encoding: str = "npy", kind: int = zmq.REQ) -> None:
        self._encode, self._decode = GROOT_ENCODINGS[encoding]
        self.socket = zmq.Context.instance().socket(kind)
        self.socket.linger, self.socket.rcvtimeo = 0, PATIENCE * 1000
        self.socket.connect(f"tcp://{HOST}:{port}")

    def pack(self, request: object) -> bytes:
        return bytes(msgpack.packb(request, default=self._encode))

    def send(self, request: object) -> None:
        self.socket.send(request if isinstance(request, bytes) else self.pack(request))

    def receive(self) -> Any:
        return msgpack.unpackb(self.socket.recv_multipart()[-1], object_hook=self._decode)

    def call(self, request: object) -> Any:
        self.send(request)
        return self.receive()


def get_action(observation: dict[str, Any], **options: object) -> dict[str, Any]:
    return {"endpoint": "get_action", "data": {"observation": observation, "options": options or None}}


def raw_websocket(port: int) -> socket.socket:
    """Past the handshake, and free to break every rule."""
    connection = socket.create_connection((HOST, port), PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(
        b"GET / HTTP/1.1\r\nHost: robot\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Key: c2luZXcgdGVzdHMgMTIzNA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
    )
    headers = b""
    while not headers.endswith(b"\r\n\r\n"):
        headers += _exactly(connection, 1)
    if not headers.startswith(b"HTTP/1.1 101"):
        connection.close()
        raise ConnectionError(headers.decode())
    read_frame(connection)
    return connection


def frame(payload: bytes, declared: int | None = None) -> bytes:
    """One binary frame, masked as a client's must be."""
    size, mask = declared or len(payload), b"\x51\x1e\x3c\x07"
    if size < 126:
        head = struct.pack(">BB", 0x82, 0x80 | size)
    else:
        head = struct.pack(">BBH", 0x82, 0xFE, size) if size < 65536 else struct.pack(">BBQ", 0x82, 0xFF, size)
    masks = np.frombuffer(mask * (len(payload) // 4 + 1), np.uint8, len(payload))
    return head + mask + bytes(np.frombuffer(payload, np.uint8) ^ masks)


def _exactly(connection: socket.socket, count: int) -> bytes:
    received = b""
    while len(received) < count:
        if not (more := connection.recv(count - len(received))):
            raise ConnectionError("the server hung up")
        received += more
    return received


def read_frame(connection: socket.socket) -> bytes:
    size = _exactly(connection, 2)[1]
    return _exactly(
        connection, size if size < 126 else int.from_bytes(_exactly(connection, 2 if size == 126 else 8), "big")
    )
