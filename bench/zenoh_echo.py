"""Times Zenoh alone: a request to another process, which replies at once. No server on Zenoh can add less."""

from __future__ import annotations

import multiprocessing
import queue
import socket
import time
from multiprocessing.synchronize import Event

import numpy as np
import zenoh

from oracles.lerobot_client import open_zenoh, wait_for_match
from oracles.serving_clients import HOST, PATIENCE


def echo(port: int, is_ready: Event) -> None:
    session = open_zenoh({"listen": {"endpoints": [f"tcp/{HOST}:{port}"]}})
    reply = zenoh.handlers.Callback(lambda _: session.put("reply", bytes(1500), express=True), indirect=False)
    with session.declare_subscriber("request", reply):
        is_ready.set()
        time.sleep(PATIENCE)


def median_round_trip_ms(request_bytes: int, pause_seconds: float) -> float:
    """The pause stands for the policy's time, in which the threads fall asleep."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    processes = multiprocessing.get_context("spawn")
    server = processes.Process(target=echo, args=(port, is_ready := processes.Event()), daemon=True)
    server.start()
    is_ready.wait(PATIENCE)
    replies: queue.SimpleQueue[object] = queue.SimpleQueue()
    times = []
    with (
        open_zenoh({"connect": {"endpoints": [f"tcp/{HOST}:{port}"]}}) as session,
        session.declare_subscriber("reply", zenoh.handlers.Callback(replies.put, indirect=False)),
    ):
        wait_for_match(session.declare_publisher("request"))
        request = bytes(request_bytes)
        for _ in range(500):
            time.sleep(pause_seconds)
            start = time.perf_counter()
            session.put("request", request, congestion_control=zenoh.CongestionControl.BLOCK)
            replies.get(timeout=PATIENCE)
            times.append(time.perf_counter() - start)
    server.kill()
    return 1e3 * float(np.median(times))
