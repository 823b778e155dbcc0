"""The guards and the limits on actions, in the command and in a server."""

import json

import numpy as np
import pytest

from e2e.support.common import (
    REFERENCE,
    Case,
    assert_refused,
    edit_json,
    groot_reference,
    needs_reference,
    read_tensors,
    report,
    write_tensors,
)
from oracles.serving_clients import GrootClient, as_groot_batch, get_action

FRONT = "observation.images.front"
DEMO = Case(None, "demo", [])
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
STATE = np.array([0, 1.2, -1.7, 0])
SEEN = {"prompt": "pick up the red block", "state": STATE, FRONT: PIXELS, "seed": 0}


def alarms_of(server):
    counts = {name.split('"')[1]: count for name, count in server.metrics().items() if name.startswith("sinew_alarms")}
    return {check: count for check, count in counts.items() if count}


@pytest.mark.parametrize(
    ("change", "check", "phrases"),
    [
        ({"state": np.degrees(STATE)}, "state", ['the state has -97.4 for "elbow"', "in degrees"]),
        ({"state": [0, 1.2, 9e5, 0]}, "state", ['"elbow"', "check its units"]),
        ({"rtc": {"remaining": [np.degrees(STATE)], "delay": 1}}, "remaining", ['"rtc.remaining"', "in degrees"]),
        ({FRONT: PIXELS // 32}, "black_camera", [FRONT, "black"]),
        ({"prompt": " "}, "prompt", ["empty"]),
        ({"prompt": b"pick up the red block\0\0"}, "prompt", ["NUL"]),
    ],
)
def test_an_alarm_warns_once_is_counted_and_changes_no_action(serve, connect, change, check, phrases):
    warning, unguarded, refusing = (serve(DEMO, "--guards", mode) for mode in ("warn", "off", "refuse"))
    client = connect(warning)
    client.infer(SEEN)
    assert "warning" not in warning.log()
    for _ in range(3):
        actions = client.infer(SEEN | change)["actions"]
    assert alarms_of(warning)[check] == warning.metrics()["sinew_warned_observations_total"] == 3
    assert [sum(all(phrase in line for phrase in phrases) for line in warning.log().splitlines())] == [1]

    np.testing.assert_array_equal(connect(unguarded).infer(SEEN | change)["actions"], actions)
    assert (alarms_of(unguarded), "warning" in unguarded.log()) == ({}, False)
    with pytest.raises(RuntimeError, match=phrases[-1]):
        connect(refusing).infer(SEEN | change)
    connect(refusing).infer(SEEN)


def test_a_camera_is_frozen_only_if_the_same_robot_moves(serve, connect):
    server = serve(DEMO)
    client = connect(server)
    for step in range(20):
        client.infer(SEEN | {"state": STATE + step % 2 * 1e-4})
        connect(server).infer(SEEN | {"state": STATE + step / 50})
    for step in range(20):
        client.infer(SEEN | {"state": STATE + step / 50, FRONT: PIXELS + (step + 3) // 4})
    assert alarms_of(server) == {}
    for step in range(6):
        client.infer(SEEN | {"state": STATE + step / 50})
    assert alarms_of(server) == {"frozen_camera": 1}
    assert f'"{FRONT}" has not changed' in server.log()


def test_one_image_for_two_cameras_in_isaac_groots_protocol(serve, pi0):
    server, given = serve(pi0, "--protocol", "groot", "--guards", "refuse"), pi0.request
    del given["noise"]
    twice = given | {"observation.images.b": given["observation.images.a"]}
    assert "have the same image" in GrootClient(server.port).call(get_action(as_groot_batch([twice])))["error"]
    assert alarms_of(server) == {"same_image": 1}


def test_actions_far_outside_the_statistics(pi05):
    assert "warning" not in pi05.run().stderr
    np.save(pi05.folder / "noise.npy", 100 * pi05.noise)
    assert "an action has" in pi05.run().stderr
    assert_refused(pi05.run("--guards", "refuse"), "an action has", "training data")
    assert_refused(pi05.run("--guards", "loud"), "warn, refuse or off")


def in_degrees(case, folder):
    """Returns the warnings for the case's state, and for 57 times that state."""
    ordinary = case.run().stderr
    observation = json.loads(case.observation.read_text())
    state = observation["state"]
    scaled = {k: np.degrees(v).tolist() for k, v in state.items()} if isinstance(state, dict) else [*np.degrees(state)]
    images = {key: str(case.folder / file) for key, file in observation["images"].items()}
    (folder / "observation.json").write_text(json.dumps(observation | {"state": scaled, "images": images}))
    return ordinary, Case(folder, case.checkpoint, case.flags).run().stderr


@pytest.mark.parametrize("name", ["act", "act-0.3", "smolvla", "groot-n1.7", "groot-n1.7-isaac-two-cameras"])
def test_every_family_checks_its_state(family, name, tmp_path):
    ordinary, scaled = in_degrees(family(name), tmp_path)
    assert ("the state has" in ordinary, "the state has" in scaled) == (False, True)


@needs_reference
@pytest.mark.parametrize("name", ["groot", "pi0", "pi05"])
def test_a_reference_case_in_degrees(name, tmp_path):
    pi = Case(REFERENCE / name / "cases/two-cameras", REFERENCE / name / "checkpoint")
    ordinary, scaled = in_degrees(groot_reference("cases/gr1_256") if name == "groot" else pi, tmp_path)
    assert ("the state has" in ordinary, "in degrees" in scaled) == (False, True)


def test_a_rare_value_within_the_datas_extremes_is_no_alarm(family):
    case = family("act")
    (file,) = case.checkpoint.glob("policy_preprocessor*.safetensors")
    tensors = read_tensors(file)
    with edit_json(case.observation) as observation:
        observation["state"][0] = rare = float(
            tensors["observation.state.mean"][0] + 40 * tensors["observation.state.std"][0]
        )
    assert "the state has" in case.run().stderr
    extremes = {"observation.state.min": np.full(5, -1, "f4"), "observation.state.max": np.full(5, rare, "f4")}
    write_tensors(file, tensors | extremes)
    assert "the state has" not in case.run().stderr


def limited(case, *flags, **limits):
    (case.folder / "limits.json").write_text(json.dumps({"version": 1} | limits))
    return case.run("--json", "--action-limits", case.folder / "limits.json", *flags)


def test_limits_clip_lerobots_actions(family):
    case = family("act")
    expected, middle = case.expected, float(np.median(case.expected[:, 1]))
    result = limited(case, "--joints", "a,b,c,d", min=[None, None, 9, None], max={"b": middle})
    clipped = np.clip(expected, [-np.inf, -np.inf, 9, -np.inf], [np.inf, middle, np.inf, np.inf])
    np.testing.assert_allclose(report(result)["actions"], clipped, rtol=0, atol=2e-4)
    assert "so it is clipped" in result.stderr
    assert "clipped" not in limited(case, min=-99, max=99, max_step=99, from_state=True).stderr
    result = limited(case, "--guards", "refuse", "--joints", "a,b,c,d", max={"b.pos": middle})
    assert (np.max(report(result)["actions"], axis=0)[1], '"max"' in result.stderr) == (pytest.approx(middle), True)

    previous, stepped = json.loads(case.observation.read_text())["state"][:4], []
    for action in expected:
        stepped.append(previous := previous + np.clip(action - previous, -0.01, 0.01))
    actions = report(limited(case, "--guards", "off", max_step=0.01, from_state=True))["actions"]
    np.testing.assert_allclose(actions, stepped, rtol=0, atol=2e-4)
    np.testing.assert_allclose(
        report(limited(case, max_step=0.01, from_state=False))["actions"][0], expected[0], atol=2e-4
    )


def test_the_step_is_limited_where_two_chunks_meet(pi0):
    remaining = (pi0.expected[0] + np.arange(3)[:, None] * 0.005 + 1).astype("f4")
    (pi0.folder / "rtc.json").write_text(json.dumps({"remaining": remaining.tolist(), "delay": 2}))
    actions = np.float32(
        report(limited(pi0, "--rtc", pi0.folder / "rtc.json", max_step=0.01, from_state=False))["actions"]
    )
    np.testing.assert_array_equal(actions[:2], remaining[:2])
    assert np.abs(np.diff(actions, axis=0)).max() == pytest.approx(0.01, abs=1e-6)

    # Remaining actions that are far from the arm, as when it is blocked, do not take the new chunk with them.
    state = json.loads(pi0.observation.read_text())["state"][: remaining.shape[1]]
    actions = report(limited(pi0, "--rtc", pi0.folder / "rtc.json", max_step=0.01, from_state=True))["actions"]
    assert np.abs(np.diff([state, *actions], axis=0)).max() == pytest.approx(0.01, abs=1e-6)


@pytest.mark.parametrize(
    ("limits", "phrase"),
    [
        ({}, "none of"),
        ({"version": 2, "min": 0}, "newer"),
        ({"maximum": 1}, "unknown"),
        ({"min": 1, "max": 0}, "above"),
        ({"min": [1, 2]}, "an action has 4"),
        ({"min": "1"}, "number"),
        ({"max": {"elbow": 1}}, "--joints"),
        ({"max_step": 1}, "from_state"),
        ({"max_step": 0, "from_state": False}, "above 0"),
    ],
)
def test_bad_limits(family, limits, phrase):
    assert_refused(limited(family("act"), **limits), "limits.json", phrase)
