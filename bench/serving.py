"""Measures the overhead of `sinew serve`, and load-tests it with many clients, some of which misbehave."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import random
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import zenoh
import zmq
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from cases import MAX_GUARDS_MS, MAX_MEMORY_GROWTH, MAX_SERVER_MS
from oracles.lerobot_client import LeRobotClient
from oracles.serving_clients import (
    HOST,
    ZEROMQ_HELLO,
    GrootClient,
    Server,
    as_groot_batch,
    frame,
    get_action,
    raw_websocket,
    read_frame,
    read_observation,
)
from zenoh_echo import median_round_trip_ms

ROOT = Path(__file__).resolve().parent.parent
SINEW = ROOT / "build/bin/sinew"
EXAMPLE = ROOT / "examples/random"
TINY = ROOT / "tests/data/lerobot/pi0-relative-min-max"
# LeRobot's protocol carries no seed, so only a policy that takes no noise repeats its actions there.
NOISELESS = ROOT / "examples/self-test/act"
CAMERAS = ["observation.images.front", "observation.images.wrist"]
PROTOCOLS = ["openpi", "groot", "lerobot"]
KINDS_EACH = 4

Observation = dict[str, Any]


class Robot:
    """A client that packs its requests in advance, so that only the server and the connection are timed."""

    def __init__(self, server: Server, observations: list[Observation], first_seed: int = 0) -> None:
        seeded = list(enumerate(observations, first_seed))
        self.protocol = server.announced["protocol"]
        if self.protocol == "lerobot":
            self.session = LeRobotClient(server.port)
            self.session.open()
            # A request ends with the eight bytes of its sequence number, which must grow.
            self.sequence = itertools.count(1 << 40)
            packed = [
                self.session.pack_observation(one, one.get("prompt", ""), sequence=1 << 40) for one in observations
            ]
            self.requests = [request[:-8] for request in packed]
        elif self.protocol == "groot":
            self.client = GrootClient(server.port)
            self.requests = [self.client.pack(get_action(as_groot_batch([one]), seed=seed)) for seed, one in seeded]
        else:
            self.connection = raw_websocket(server.port)
            self.requests = [frame(msgpack_numpy.packb(one | {"seed": seed})) for seed, one in seeded]

    def ask(self, number: int) -> tuple[bytes, float]:
        """Returns the actions, and the policy's own compute time in milliseconds."""
        request = self.requests[number % len(self.requests)]
        if self.protocol == "lerobot":
            self.session.send(request + next(self.sequence).to_bytes(8, "big"))
            body = self.session.receive()
            return body["canonical_actions"].tobytes(), 1e3 * body["server_durations"]["policy"]
        if self.protocol == "groot":
            actions, info = self.client.call(request)
            return actions["action"].tobytes(), info["infer_ms"]
        self.connection.sendall(request)
        reply = msgpack_numpy.unpackb(read_frame(self.connection))
        return reply["actions"].tobytes(), reply["policy_timing"]["infer_ms"]

    def close(self) -> None:
        if self.protocol == "lerobot":
            self.session.close()


def start_server(protocol: str, *arguments: object) -> Server:
    deployment = ["--deployment", "arm"] if protocol == "lerobot" else []
    return Server(SINEW, *arguments, "--protocol", protocol, *deployment)


def random_observations(width: int, height: int) -> list[Observation]:
    pixels = np.random.default_rng(0).integers(0, 256, (8, 2, height, width, 3), np.uint8)
    return [read_observation(EXAMPLE / "observation.json") | dict(zip(CAMERAS, two, strict=True)) for two in pixels]


def median_added_ms(policy_ms: Callable[[int], float]) -> float:
    added = []
    for number in range(1000):
        start = time.perf_counter()
        own = policy_ms(number)
        added.append(1e3 * (time.perf_counter() - start) - own)
    return float(np.median(added))


def measure_overhead(protocol: str) -> list[str]:
    observations = random_observations(224, 224)
    sizes = ["--cameras", "front=224x224,wrist=224x224"] if protocol == "lerobot" else []
    server = start_server(protocol, EXAMPLE / "checkpoint", *sizes)
    try:
        robot = Robot(server, observations)
        added = median_added_ms(lambda number: robot.ask(number)[1])
        robot.close()
        print(f"{protocol}: the server and the connection add {added:.2f} ms to the policy's time")
        if protocol == "lerobot":
            alone = median_round_trip_ms(len(robot.requests[0]), pause_seconds=0.01)
            print(f"{protocol}: Zenoh alone takes {alone:.2f} ms for such a round trip")
        if protocol == "openpi":
            client = WebsocketClientPolicy(HOST, server.port)
            whole = median_added_ms(lambda number: client.infer(observations[number % 8])["policy_timing"]["infer_ms"])
            print(f"{protocol}: including openpi-client's own work, the overhead is {whole:.2f} ms")
    finally:
        server.stop()
    return (
        [f"{protocol} adds {added:.2f} ms, and the goal is under {MAX_SERVER_MS} ms"] if added >= MAX_SERVER_MS else []
    )


def measure_guards() -> list[str]:
    """Compares the stages in which the guards run, in two servers that take turns."""
    servers = [start_server("openpi", EXAMPLE / "checkpoint", "--guards", mode) for mode in ("warn", "off")]
    try:
        robots = [Robot(server, random_observations(640, 480)) for server in servers]
        totals = []
        for number in range(500):
            for robot in robots:
                robot.ask(number)
            stages = [server.metrics() for server in servers]
            totals.append(
                [
                    sum(one[f'sinew_stage_seconds_sum{{stage="{name}"}}'] for name in ("prepare", "finish"))
                    for one in stages
                ]
            )
    finally:
        for server in servers:
            server.process.kill()
    guarded, unguarded = 1e3 * np.median(np.diff(totals, axis=0), axis=0)
    print(f"guards: they add {guarded - unguarded:.3f} ms to {unguarded:.3f} ms, for two 640×480 images")
    return [f"the guards add {MAX_GUARDS_MS} ms or more"] if guarded - unguarded >= MAX_GUARDS_MS else []


def damaged(request: bytes, rng: random.Random) -> bytes:
    changed = bytearray(request[: rng.choice([len(request), rng.randrange(len(request))])])
    for _ in range(3):
        at = rng.randrange(min(200, len(changed) + 1))
        changed[at : at + 1] = rng.randbytes(1)
    return bytes(changed)


def misbehave(server: Server, observation: Observation, way: str, rng: random.Random, stalled: list[Any]) -> None:
    is_groot, huge = server.announced["protocol"] == "groot", bytes(rng.choice([2, 5]) << 20)
    if way == "garbage":
        with socket.create_connection((HOST, server.port)) as connection:
            connection.sendall(rng.randbytes(300))
    elif server.announced["protocol"] == "lerobot":
        session = LeRobotClient(server.port)
        session.open()
        request = session.pack_observation(observation)
        wrong = {"malformed": damaged(request, rng), "oversized": huge, "cut off": request[: len(request) // 2]}
        with contextlib.suppress(zenoh.ZError):
            session.send(wrong.get(way, request))
        stalled.append(session) if way == "stalled" else session.close()
    elif is_groot and way in ("cut off", "stalled"):
        connection = socket.create_connection((HOST, server.port))
        connection.sendall(ZEROMQ_HELLO + b"\x01\x00\x02" + (1 << 19).to_bytes(8, "big") + bytes(1000))
        stalled.append(connection) if way == "stalled" else connection.close()
    elif is_groot:
        client = GrootClient(server.port)
        request = client.pack(get_action(as_groot_batch([observation])))
        client.send({"gone": request, "malformed": damaged(request, rng), "oversized": huge}[way])
        client.socket.poll(5 if way == "gone" else 200)
        client.socket.close()
    else:
        connection, request = raw_websocket(server.port), msgpack_numpy.packb(observation)
        whole = frame({"malformed": damaged(request, rng), "oversized": huge}.get(way, request))
        connection.sendall(whole[: len(whole) // 2] if way in ("cut off", "stalled") else whole)
        if way in ("malformed", "oversized"):
            read_frame(connection)
        stalled.append(connection) if way == "stalled" else connection.close()


def send_bad_requests(server: Server, observation: Observation, is_over: threading.Event) -> Counter[str]:
    ways = itertools.cycle(["gone", "cut off", "stalled", "malformed", "oversized", "garbage"])
    rng, done = random.Random(0), Counter[str]()
    stalled: list[Any] = []
    while not is_over.wait(0.01):
        with contextlib.suppress(ConnectionError, zmq.ZMQError):
            misbehave(server, observation, way := next(ways), rng, stalled)
        done[way] += 1
        if len(stalled) > 8:
            stalled.pop(0).close()
    for connection in stalled:
        connection.close()
    return done


def resident_mb(server: Server) -> float:
    return int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def soak(protocol: str, clients: int, requests: int) -> list[str]:
    """Runs the load test.

    Every robot sends different states, so a reply that is sent to the wrong robot differs from the one that it got when
    it ran alone.
    """
    case, flags = (NOISELESS, []) if protocol == "lerobot" else (TINY, ["--tokenizer", ROOT / "tests/data/tokenizer"])
    server = start_server(protocol, case / "checkpoint", *flags, "--max-message", 1)
    observation = read_observation(case / "observation.json")
    right = [0] * clients

    def work(index: int) -> None:
        for number in range(index, requests, clients):
            kind = number // clients % KINDS_EACH
            right[index] += robots[index].ask(kind)[0] == alone[index][kind]

    try:
        robots = []
        for index in range(clients):
            states = [observation["observation.state"] * (index + kind / KINDS_EACH) / 32 for kind in range(KINDS_EACH)]
            own = [observation | {"prompt": "go " * index, "observation.state": state} for state in states]
            robots.append(Robot(server, own, index * KINDS_EACH))
        alone = [[robot.ask(kind)[0] for kind in range(KINDS_EACH)] for robot in robots]
        assert len({actions for own in alone for actions in own}) == clients * KINDS_EACH
        is_over, memory = threading.Event(), []
        with ThreadPoolExecutor(clients + 1) as pool:
            others = pool.submit(send_bad_requests, server, observation, is_over)
            workers = [pool.submit(work, index) for index in range(clients)]
            while wait(workers, 0.5).not_done:
                memory.append(resident_mb(server))
                if len(memory) % 20 == 0:
                    print(f"{protocol}: {sum(right)} of {requests}, {memory[-1]:.0f} MB", file=sys.stderr)
            is_over.set()
        for worker in workers:
            worker.result()
        metrics = server.metrics()
        for robot in robots:
            robot.close()
        robots.clear()
    finally:
        server.stop()

    _, early, _, late = (
        float(np.median(quarter)) for quarter in np.array_split(memory * (1 if len(memory) > 3 else 4), 4)
    )
    batch = metrics["sinew_batch_size_sum"] / metrics["sinew_batch_size_count"]
    print(
        f"{protocol}: {sum(right)} of {requests} replies to {clients} clients were correct; "
        f"the mean batch size was {batch:.1f}"
    )
    print(f"{protocol}: memory was {early:.0f} MB in the second quarter of the run and {late:.0f} MB in the last")
    print(f"{protocol}: bad requests sent during the run: {dict(others.result())}")
    missed = [f"{protocol} lost or swapped {requests - sum(right)} replies"] if sum(right) != requests else []
    return missed + ([f"{protocol}'s memory grew"] if late > early * MAX_MEMORY_GROWTH else [])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--protocol", action="append", choices=PROTOCOLS, help="default: all")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--requests", type=int, default=100_000, help="the total for all clients")
    args = parser.parse_args()
    missed = measure_guards()
    for protocol in args.protocol or PROTOCOLS:
        missed += measure_overhead(protocol) + soak(protocol, args.clients, args.requests)
    print("\n".join(f"Missed: {goal}" for goal in missed) or "All goals are met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
