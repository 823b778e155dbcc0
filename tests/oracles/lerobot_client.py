"""A plain client of LeRobot 0.7's remote inference, which needs only Zenoh, for the tests and the benchmark."""

from __future__ import annotations

import itertools
import json
import queue
import time
from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np
import zenoh

from .serving_clients import HOST, PATIENCE


def _to_record(array: np.ndarray) -> dict[str, Any]:
    common = {"shape": list(array.shape), "dtype": array.dtype.name, "data": array.tobytes()}
    if array.ndim == 3:
        return common | {"__lerobot_type__": "rgb", "encoding": "raw", "channel_order": "RGB"}
    return common | {"__lerobot_type__": "tensor", "endianness": "little"}


def _from_record(value: dict[str, Any]) -> Any:
    if "__lerobot_type__" not in value:
        return value
    return np.frombuffer(value["data"], value["dtype"]).reshape(value["shape"])


def pack(kind: str, body: Mapping[str, Any], **header: object) -> bytes:
    usual = {"version": 1, "instance_id": "", "session_id": "", "generation": 0, "request_id": "r"}
    return bytes(msgpack.packb(usual | header | {"message_type": kind, "body": body}, default=_to_record))


def unpack(payload: bytes) -> dict[str, Any]:
    return dict(msgpack.unpackb(payload, object_hook=_from_record))


def open_body(descriptor: Mapping[str, Any], mode: str) -> dict[str, Any]:
    offered = descriptor["capabilities"]
    agreed = {key: offered[key] for key in ("features", "action_feature", "action_interval")}
    return agreed | {"semantics": descriptor["semantics"], "mode": mode, "encoding": "raw"}


def observation_body(artifact: str, features: Mapping[str, Any], task: str, sequence: int) -> dict[str, Any]:
    identity = {"artifact_identity": artifact, "observation_id": "o", "capture_time": 2.0, "task_version": 0}
    return identity | {"task": task, "delay": 0, "cursor": 0, "features": dict(features), "sequence": sequence}


def open_zenoh(settings: dict[str, Any], password: str | None = None) -> Any:
    """As in LeRobot, the session looks for no other peer."""
    usual = {
        "mode": "peer",
        "listen": {"endpoints": []},
        "scouting": {"multicast": {"enabled": False}, "gossip": {"enabled": False}},
        "transport": {"shared_memory": {"enabled": False}}
        | ({"auth": {"usrpwd": {"user": "robot", "password": password}}} if password else {}),
    }
    return zenoh.open(zenoh.Config.from_json5(json.dumps(usual | settings)))


def wait_for_match(sender: Any) -> None:
    deadline = time.monotonic() + PATIENCE
    with sender:
        while not sender.matching_status.matching:
            if time.monotonic() > deadline:
                raise TimeoutError(f"nothing listens on {sender.key_expr}")
            time.sleep(0.002)


class LeRobotClient:
    def __init__(self, port: int, deployment: str = "arm", password: str | None = None) -> None:
        connection = {"endpoints": [f"tcp/{HOST}:{port}"], "timeout_ms": 0, "exit_on_failure": True}
        self.zenoh = open_zenoh({"connect": connection}, password)
        self.header: dict[str, Any] = {}
        self._sequence = itertools.count(1)
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.key = f"lerobot/inference/v1/deployments/{deployment}"
        self.descriptor = self.query("describe", {})["body"]
        self.header["instance_id"] = self.descriptor["instance_id"]
        self.key += f"/instances/{self.descriptor['instance_id']}"

    def query(self, kind: str, body: Mapping[str, Any], **header: object) -> dict[str, Any]:
        key = f"{self.key}/{kind}"
        wait_for_match(self.zenoh.declare_querier(key))
        (reply,) = self.zenoh.get(key, payload=pack(kind, body, **self.header | header), timeout=PATIENCE)
        return unpack(reply.ok.payload.to_bytes())

    def open(self, mode: str = "chunk", **changes: object) -> dict[str, Any]:
        """Returns the reply's body. If the server has admitted the client, it can then send observations."""
        reply = self.query("open", open_body(self.descriptor, mode) | changes)
        if reply["message_type"] == "accepted":
            self.header["session_id"] = reply["session_id"]
            self.key += f"/sessions/{reply['session_id']}"
            receive = zenoh.handlers.Callback(
                lambda sample: self._replies.put(sample.payload.to_bytes()), indirect=False
            )
            self._handles = [
                self.zenoh.declare_subscriber(f"{self.key}/act", receive),
                self.zenoh.liveliness().declare_token(f"{self.key}/alive"),
            ]
            self.control("reset", 0)
        return dict(reply["body"])

    def control(self, operation: str, generation: int) -> dict[str, Any]:
        reply = self.query("control", {"operation": operation}, generation=generation)
        if reply["message_type"] == "ack":
            self.header["generation"] = generation
        return dict(reply["body"])

    def pack_observation(self, features: Mapping[str, Any], task: str = "", **changes: object) -> bytes:
        body = observation_body(self.descriptor["artifact_identity"], features, task, next(self._sequence))
        return pack("observation", body | changes, **self.header)

    def send(self, payload: bytes) -> None:
        self.zenoh.put(f"{self.key}/obs", payload, congestion_control=zenoh.CongestionControl.BLOCK)

    def receive(self) -> dict[str, Any]:
        return dict(unpack(self._replies.get(timeout=PATIENCE))["body"])

    def infer(self, features: Mapping[str, Any], task: str = "", **changes: object) -> dict[str, Any]:
        self.send(self.pack_observation(features, task, **changes))
        return self.receive()

    def close(self) -> None:
        self.zenoh.close()
