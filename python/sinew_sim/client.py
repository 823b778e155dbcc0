"""A client for openpi's protocol. It talks to the engine in the command's own process, or to any server."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Any

import msgpack
import numpy as np
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from .interface import Array, PolicyError

MAX_REPLY_BYTES, REPLY_TIMEOUT_SECONDS = 64 << 20, 900


@dataclass(frozen=True)
class Address:
    url: str
    api_key: str = field(repr=False)
    is_own: bool


def _pack_array(array: Array) -> dict[bytes, Any]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def _unpack_array(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:
        return np.frombuffer(fields[b"data"], fields[b"dtype"]).reshape(fields[b"shape"])
    return fields[b"data"] if b"__npgeneric__" in fields else fields


class Client:
    def __init__(self, address: Address) -> None:
        try:
            self.socket = connect(
                address.url,
                compression=None,
                max_size=MAX_REPLY_BYTES,
                # openpi's server does not answer pings while it computes.
                ping_interval=None,
                open_timeout=60,
                additional_headers={"Authorization": f"Api-Key {address.api_key}"} if address.api_key else None,
                proxy=None if address.is_own else True,
            )
        except (OSError, ValueError, WebSocketException) as error:
            raise PolicyError(f"cannot connect: {error}") from error
        self.metadata = self._receive()

    def _receive(self) -> dict[Any, Any]:
        try:
            reply = self.socket.recv(REPLY_TIMEOUT_SECONDS)
            if isinstance(reply, str):
                raise PolicyError(f"the policy refused: {(reply.strip().splitlines() or [''])[-1][:500]}")
            message = msgpack.unpackb(reply, object_hook=_unpack_array, strict_map_key=False)
        except (OSError, WebSocketException) as error:
            raise PolicyError(f"the policy gave no answer: {error}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise PolicyError(f"the policy's answer is not openpi's msgpack: {error!r}") from error
        if not isinstance(message, dict):
            raise PolicyError("the policy's answer is not a msgpack map")
        return message

    @property
    def ensembles(self) -> bool:
        """Whether the server averages each chunk with the earlier ones, as ACT's temporal ensembling does."""
        about = self.metadata.get("sinew")
        return isinstance(about, dict) and about.get("temporal_ensembling") is True

    def infer(
        self, observation: dict[str, Any], seed: int, elapsed_steps: int = 0, starts_episode: bool = True
    ) -> tuple[Array, float | None]:
        """Returns the actions, and the compute time in milliseconds that the policy reports.

        `elapsed_steps` counts the actions since the last call. Only Sinew's servers are sent that and the seed for the
        noise.
        """
        timeline = {"elapsed_steps": elapsed_steps, "reset": starts_episode}
        own = {"seed": seed} | (timeline if self.ensembles else {})
        request = observation | (own if "sinew" in self.metadata else {})
        with contextlib.suppress(OSError, WebSocketException):  # If sending fails, the reply gives a better error.
            self.socket.send(msgpack.packb(request, default=_pack_array))
        reply = self._receive()
        actions, timing = reply.get("actions"), reply.get("policy_timing")
        if not isinstance(actions, np.ndarray) or actions.dtype.kind != "f" or actions.ndim != 2:
            raise PolicyError('the policy\'s answer has no matrix of floats under "actions"')
        if not np.isfinite(actions).all():
            raise PolicyError("the policy's actions are not finite")
        computed = timing.get("infer_ms") if isinstance(timing, dict) else None
        return actions, computed if isinstance(computed, float) and np.isfinite(computed) else None

    def close(self) -> None:
        self.socket.close()
