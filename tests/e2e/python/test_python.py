"""The Python package, as `make test` installs it."""

import logging
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from openpi_client.action_chunk_broker import ActionChunkBroker

from e2e.support.common import BUILD, TOKENIZER, changed, continued_case, read_json

pytestmark = pytest.mark.skipif(BUILD.name != "build", reason="the package is built only without sanitizers")
A, STATE = "observation.images.a", "observation.state"


@pytest.fixture
def policy(sinew, pi0):
    return sinew.Policy(pi0.checkpoint, tokenizer=TOKENIZER)


def test_it_fits_openpis_interface(policy, pi0):
    actions = policy.infer(pi0.request)["actions"]
    assert actions.dtype == np.float32
    pi0.assert_expected(actions)
    broker = ActionChunkBroker(policy, len(actions))
    broker.reset()
    pi0.assert_expected([broker.infer(pi0.request)["actions"] for _ in actions])
    assert (policy.info.model, policy.info.horizon, policy.info.cameras[0], policy.metadata) == ("pi0", 50, A, {})


def test_arrays_of_any_layout(policy, pi0):
    given = pi0.request
    upside_down_bgr = given[A][::-1, :, ::-1].copy()
    for image in [upside_down_bgr[::-1, :, ::-1], np.asfortranarray(given[A]), given[A].transpose(2, 0, 1) / 255]:
        pi0.assert_expected(policy.infer(given | {A: image, STATE: given[STATE].repeat(2)[::2]})["actions"])


def test_seeds(policy, pi0):
    given = pi0.request | {"noise": None}
    for seed, named in [(0, None), (7, 7), (1, None), (2**64 - 1, 2**64 - 1)]:
        np.testing.assert_array_equal(policy.infer(given, seed=named)["actions"], pi0.actions("--seed", seed))


def test_groot_and_metadata(sinew, groot, saved):
    embodiment = read_json(groot.observation)["embodiment"]
    policy = sinew.Policy(groot.checkpoint, backbone=groot.folder / "backbone", embodiment=embodiment, reuse=True)
    for _ in range(2):
        groot.assert_expected(policy.infer(groot.request)["actions"])
    assert sum(policy.info.action_groups.values()) == policy.info.action_dim
    aloha = sinew.Policy(saved("pytorch-pi05-aloha").checkpoint, tokenizer=TOKENIZER, robot="pi05_aloha")
    assert aloha.metadata == {"reset_pose": [0, -1.5, 1.5, 0, 0, 0]}


@pytest.mark.parametrize("name", ["relative-exp", "trained"])
def test_real_time_chunking(sinew, tmp_path, name):
    case, rtc = continued_case(name, tmp_path / "case")
    case.assert_expected(sinew.Policy(case.checkpoint, tokenizer=TOKENIZER).infer(case.request, rtc=rtc)["actions"])


def test_errors_and_warnings(sinew, policy, pi0, caplog):
    with pytest.raises(sinew.Error, match="absent"):
        sinew.Policy(pi0.folder / "absent\udcff")
    with pytest.raises(sinew.Error, match="threads"):
        sinew.Policy(pi0.checkpoint, threads=0)
    endless = []
    endless.append(endless)
    for change, cause in [
        ({STATE: [1]}, "expects 5"),
        ({A: object()}, A),
        ({"x": endless}, "nested"),
        ({1: 2}, "key"),
        ({"prompt": "\ud800"}, "Unicode"),
    ]:
        with pytest.raises(sinew.Error, match=cause):
            policy.infer(pi0.request | change)
    with caplog.at_level(logging.WARNING, "sinew"):
        for _ in range(2):
            policy.infer(changed(pi0.request, {A: None, "depth": 1}))
    assert len(caplog.messages) == 2


def test_other_threads_run_meanwhile(sinew, pi05):
    policy, request, ticks = sinew.Policy(pi05.checkpoint, steps=100, threads=1), pi05.request, 0
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So this thread gets its turn only if the call gives it up.
    try:
        (worker := threading.Thread(target=policy.infer, args=[request])).start()
        while worker.is_alive():
            time.sleep(0.0001)
            ticks += 1
    finally:
        sys.setswitchinterval(interval)
    assert ticks > 3


def test_python_may_end_while_a_daemon_thread_computes(pi0):
    program = """if True:
        import sys, threading, time, numpy, sinew
        policy = sinew.Policy(sys.argv[1], tokenizer=sys.argv[2])
        seen = {"task": "", "state": [0] * 5} | dict.fromkeys(policy.info.cameras, numpy.zeros((9, 9, 3)))
        policy.infer(seen)
        threading.Thread(target=lambda: any(not policy.infer(seen) for _ in iter(int, 1)), daemon=True).start()
        time.sleep(0.1)"""
    for _ in range(3):
        subprocess.run([sys.executable, "-c", program, pi0.checkpoint, TOKENIZER], cwd=BUILD / "site", check=True)


def test_the_command(pi05):
    command = [sys.executable, BUILD / "site/bin/sinew", "infer", pi05.checkpoint]
    assert (
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(BUILD / "site")}, capture_output=True).returncode
        == 2
    )


class Counting:
    """A policy whose actions count up from the state. It answers when it is let."""

    def __init__(self):
        self.requests, self.may_answer = [], threading.Semaphore(1)

    def infer(self, obs):
        self.may_answer.acquire(timeout=60)
        self.requests.append(obs)
        if obs.get("fails"):
            raise RuntimeError("no")
        return {"actions": np.c_[obs["position"][0] + np.arange(20), np.full(20, len(self.requests))]}


def drive(queue, policy, ticks, latency):
    """The robot moves only when it gets an action."""
    position, actions, waited = np.zeros(1, int), [], 0
    for _ in range(ticks):
        actions.append(queue.next({"position": position}))
        position += actions[-1] is not None
        waited += queue._pending is not None
        if waited == latency:
            policy.may_answer.release()
            queue._pending.exception()
            waited = 0
    policy.may_answer.release()
    return actions


def test_the_queue_gives_each_step_once_and_promises_what_it_measured(sinew):
    queue = sinew.ActionQueue(policy := Counting(), blend=2)
    steps, chunks = np.transpose(drive(queue, policy, 60, latency=3))
    assert list(steps) == list(range(60))
    assert [request["rtc"]["delay"] for request in policy.requests[1:4]] == [0, 3, 3]
    assert sorted(set(chunks))[:3] == [1, 3, 4], "the second came later than promised"
    assert all(request["rtc"]["remaining"][0, 0] == request["position"] for request in policy.requests[1:])


@pytest.mark.parametrize("latency", range(1, 10))
def test_up_to_half_a_chunk_of_latency_every_splice_was_promised(sinew, latency):
    queue = sinew.ActionQueue(policy := Counting())
    steps, chunks = np.transpose(drive(queue, policy, 80, latency))
    assert list(steps) == list(range(80))
    assert {policy.requests[chunk - 1]["rtc"]["delay"] for chunk in set(chunks) - {1}} == {latency}


def test_a_queue_that_runs_dry_skips_no_step(sinew):
    queue = sinew.ActionQueue(policy := Counting())
    actions = drive(queue, policy, 90, latency=15)
    steps = [action[0] for action in actions if action is not None]
    assert 40 < len(steps) < 90
    assert steps == list(range(len(steps)))


def test_the_queue_passes_errors_on_and_starts_afresh(sinew):
    queue = sinew.ActionQueue(policy := Counting(), blend=20)
    policy.may_answer.release(9)
    for _ in range(2):
        queue.next({"position": [0], "fails": bool(policy.requests)})
    queue._pending.exception()
    with pytest.raises(RuntimeError, match="no"):
        queue.next({"position": [0]})
    queue.reset()
    assert queue.next({"position": [70]})[0] == 70


def test_the_queue_drives_a_server(sinew, serve, connect, pi0):
    server = serve(pi0)
    queue = sinew.ActionQueue(connect(server))
    pi0.assert_expected([queue.next(pi0.request), *pi0.expected[1:]])
    while server.metrics()['sinew_requests_total{outcome="ok"}'] < 4:
        queue.next(pi0.request)
    queue.reset()
    assert "not used" not in server.log()
