"""What the Python package does for a real robot: joints by name, the guards, and a queue whose policy fails."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.exceptions import ConnectionClosed

from e2e.support.common import BUILD, TOKENIZER
from oracles.serving_clients import HOST, Server

JOINTS = ["pan.pos", "lift.pos", "elbow.pos", "wrist.pos", "gripper.pos"]
SEEN = {"task": "pick up the red block", "front": np.full((64, 64, 3), 99, "u1")}
DEMO_JOINTS = {"base.pos": 0.0, "shoulder.pos": 1.2, "elbow.pos": -1.7, "suction.pos": 0.0}


def as_a_robot_gives_it(case):
    given = {key.removeprefix("observation.images."): value for key, value in case.request.items()}
    return dict(zip(JOINTS, given.pop("observation.state").tolist(), strict=True)) | given


def test_a_lerobot_robots_observation(sinew, family, caplog):
    case = family("act")
    seen = as_a_robot_gives_it(case)
    case.assert_expected(sinew.Policy(case.checkpoint).infer(seen)["actions"])
    assert "in the order of the observation's keys" in caplog.text

    named = sinew.Policy(case.checkpoint, state_names=JOINTS, joints=JOINTS[:4])
    actions = named.infer(dict(sorted(seen.items())))["actions"]
    case.assert_expected(actions)
    assert named.by_joint(actions[0]) == dict(zip(JOINTS, actions[0].tolist(), strict=False))
    with pytest.raises(sinew.Error, match=r'no value for "lift\.pos"'):
        named.infer(seen | {"lift.pos": None})
    with pytest.raises(sinew.Error, match="one action of 4"):
        named.by_joint(actions)
    with pytest.raises(sinew.Error, match="`joints`"):
        sinew.Policy(case.checkpoint).by_joint(actions[0])


def test_the_checkpoints_names_decide_the_order(sinew):
    policy = sinew.Policy("demo")
    expected = policy.infer(SEEN | {"state": list(DEMO_JOINTS.values())}, seed=0)["actions"]
    actions = policy.infer(SEEN | dict(sorted(DEMO_JOINTS.items())), seed=0)["actions"]
    np.testing.assert_array_equal(actions, expected)
    assert list(policy.by_joint(actions[0])) == list(DEMO_JOINTS)
    with pytest.raises(sinew.Error, match="must keep the checkpoint's order"):
        sinew.Policy("demo", joints=sorted(DEMO_JOINTS))


def test_the_guards(sinew, caplog):
    policy, in_degrees = sinew.Policy("demo"), SEEN | {key: 57 * value for key, value in DEMO_JOINTS.items()}
    for _ in range(2):
        policy.infer(in_degrees)
    assert (policy.alarms["state"], policy.alarms["prompt"], caplog.text.count("in degrees")) == (2, 0, 1)
    with pytest.raises(sinew.Error, match="in degrees"):
        sinew.Policy("demo", guards="refuse").infer(in_degrees)


FORKING = """
import os, signal, sys, threading, time
import numpy as np, sinew
seen = {"task": "go", "state": [0, 1.2, -1.7, 0], "front": np.full((64, 64, 3), 99, "u1")}
policy = sinew.Policy("demo", threads=2, steps=100)
def compute():
    while True:
        policy.infer(seen)
threading.Thread(target=compute, daemon=True).start()
for _ in range(3):
    time.sleep(0.1)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            policy.infer(seen)
        except sinew.Error as error:
            print(error, flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.usefixtures("sinew")
def test_a_child_forked_during_a_call_does_not_hang():
    variables = os.environ | {"PYTHONPATH": str(BUILD / "site")}
    result = subprocess.run([sys.executable, "-c", FORKING], env=variables, capture_output=True, text=True)
    assert (result.returncode, "was forked while" in result.stdout) == (0, True), result.stderr


class Stalling:
    """Each chunk holds the state of its observation. A call waits while the gate is shut."""

    def __init__(self):
        self.gate = threading.Event()
        self.gate.set()

    def infer(self, obs):
        self.gate.wait(60)
        return {"actions": np.full((4, 1), obs["state"])}


def test_a_stale_chunk_is_never_handed_out(sinew):
    queue = sinew.ActionQueue(policy := Stalling(), max_age=1)
    queue.next({"state": 0})
    policy.gate.clear()
    while queue.next({"state": 1}) is not None:
        pass
    time.sleep(1.1)
    policy.gate.set()
    while (action := queue.next({"state": 2})) is None:
        time.sleep(0.001)
    assert (action, queue.stale_chunks) == (2, 1)
    assert queue.empty_ticks >= 2


@pytest.mark.parametrize("error", [MemoryError("full"), ExceptionGroup("full", [ValueError()])])  # noqa: F821
def test_any_exception_is_a_policy_failure(sinew, error):
    class Failing:
        def infer(self, _):
            raise error

    with pytest.raises(sinew.PolicyFailure, match="full"):
        sinew.ActionQueue(Failing()).next({})


@pytest.mark.parametrize(("stop", "kind"), [(signal.SIGKILL, ConnectionClosed), (signal.SIGSTOP, ValueError)])
def test_a_dead_server_is_always_a_policy_failure(sinew, pi0, stop, kind):
    server = Server(BUILD / "bin/sinew", pi0.checkpoint, "--tokenizer", TOKENIZER)
    try:
        client = WebsocketClientPolicy(HOST, server.port)
        client.infer(pi0.request)
        queue = sinew.ActionQueue(client, timeout=1.5)
        queue.next(pi0.request)
        server.process.send_signal(stop)
        with pytest.raises(sinew.PolicyFailure) as failure:  # noqa: PT012
            while True:
                queue.next(pi0.request)
                time.sleep(0.01)
        assert isinstance(failure.value, kind)
        with pytest.raises(sinew.PolicyFailure):
            queue.next(pi0.request)
        if stop == signal.SIGSTOP:
            assert "timeout of 1.5 s" in str(failure.value)
            server.process.send_signal(signal.SIGCONT)
            pi0.assert_expected([queue.next(pi0.request), *pi0.expected[1:]])
    finally:
        server.process.kill()
        server.process.wait()


@pytest.mark.parametrize("limits", [{"timeout": 0}, {"max_age": -1}, {"timeout": float("nan")}])
def test_bad_limits_of_a_queue(sinew, limits):
    with pytest.raises(sinew.Error, match="above 0"):
        sinew.ActionQueue(Stalling(), **limits)
