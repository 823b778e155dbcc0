"""LeRobot's remote inference. tests/e2e/lerobot runs LeRobot's own client against it."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zenoh
from PIL import Image

from e2e.support.common import assert_refused, continued_case, edit_json, read_json, sinew
from oracles.lerobot_client import LeRobotClient
from oracles.serving_clients import read_observation

STATE = "observation.state"


@pytest.fixture
def robot(serve):
    """Makes a client of a server. It is closed before its server is."""
    clients = []

    def client_of(server, mode="chunk", **options):
        clients.append(client := LeRobotClient(server.port, **options))
        assert mode is None or client.open(mode)["mode"] == mode
        return client

    yield client_of
    for client in clients:
        client.close()


def deploy(serve, case, *flags):
    """Returns a server for the case's cameras, and the features and the task of its observation."""
    given = read_observation(case.observation)
    task = given.pop("prompt", "")
    images = {key.split("/")[-1].removeprefix("observation.images."): v for key, v in given.items() if v.ndim == 3}
    cameras = ",".join(f"{name}={image.shape[1]}x{image.shape[0]}" for name, image in images.items())
    embodiment = read_json(case.observation).get("embodiment")
    flags = [*flags, *(["--cameras", cameras] if images else []), *(["--embodiment", embodiment] if embodiment else [])]
    state = {key: value for key, value in given.items() if value.ndim == 1}
    if not all(key.startswith("observation.") for key in state):
        groups = case.info(*(["--embodiment", embodiment] if embodiment else []))["state_groups"]
        state = {STATE: np.concatenate([state[group["name"]] for group in groups])}
    features = state | {f"observation.images.{name}": image for name, image in images.items()}
    return serve(case, "--deployment", "arm", *flags), features, task


@pytest.mark.parametrize("name", ["act", "act-no-cameras"])
def test_act_gives_lerobots_actions(serve, robot, family, name):
    server, features, _ = deploy(serve, case := family(name), "--action-steps", len(case.expected))
    case.assert_expected(robot(server).infer(features)["canonical_actions"])


@pytest.mark.parametrize("name", ["pi05", "pi0", "groot", "smolvla", "groot-n1.7", "pytorch-pi05-aloha"])
def test_every_family_in_chunks_and_with_real_time_chunking(serve, robot, request, family, saved, name, tmp_path):
    """The protocol carries no noise, so the replies are compared with the command's for the server's own seeds."""
    fixtures = {"smolvla": family, "groot-n1.7": family, "pytorch-pi05-aloha": saved}
    case = fixtures[name](name) if name in fixtures else request.getfixturevalue(name)
    server, features, task = deploy(serve, case)
    steps, first = (
        case.info("--observation", case.observation, "--images", tmp_path)["action_steps"],
        case.actions("--seed", 0),
    )
    reply = robot(server).infer(features, task)
    np.testing.assert_array_equal(reply["canonical_actions"], first[:steps], strict=True)
    assert (reply["execution_steps"], reply["task"], reply["capture_time"]) == (steps, task, 2.0)

    reply = robot(server, "rtc_guided").infer(features, task, canonical_continuation=first[-2:], delay=1)
    # LeRobot repeats the last action up to its execution horizon of 10.
    padded = [first[-2].tolist(), *[first[-1].tolist()] * (min(10, len(first)) - 1)]
    (tmp_path / "rtc.json").write_text(json.dumps({"remaining": padded, "delay": 1}))
    expected = case.actions("--seed", 1, "--rtc", tmp_path / "rtc.json")
    np.testing.assert_array_equal(reply["canonical_actions"], expected)
    np.testing.assert_array_equal(reply["model_actions"], expected)


@pytest.mark.parametrize(("name", "expected"), [("smolvla", [0, 1, 1]), ("act", [0, 0, 0])])
def test_a_short_continuation_warns_once_if_it_guides_the_policy(serve, robot, family, name, expected):
    server, features, task = deploy(serve, case := family(name))
    client, chunk = robot(server, "rtc_guided"), case.actions("--seed", 0)
    warnings = []
    for left in (min(10, len(chunk)), 2, 1):
        assert "canonical_actions" in client.infer(features, task, canonical_continuation=chunk[:left], delay=1)
        warnings.append(server.log().count("holds back its motion"))
    assert warnings == expected


def test_the_trained_mode_needs_a_policy_that_was_trained_for_it(serve, robot, pi0, tmp_path):
    case, rtc = continued_case("trained", tmp_path / "trained")
    server, features, task = deploy(serve, case)
    remaining = np.float32(rtc["remaining"])
    reply = robot(server, "rtc_trained").infer(features, task, canonical_continuation=remaining, delay=rtc["delay"])
    (tmp_path / "rtc.json").write_text(json.dumps(rtc))
    np.testing.assert_array_equal(reply["canonical_actions"], case.actions("--seed", 0, "--rtc", tmp_path / "rtc.json"))
    refusal = robot(deploy(serve, pi0)[0], None).open("rtc_trained")
    assert (refusal["code"], "chunk, rtc_guided" in refusal["message"]) == ("unsupported", True)


def test_temporal_ensembling_follows_the_cursor(serve, robot, family):
    server, features, _ = deploy(serve, case := family("act-ensemble"))
    client, upstream = robot(server), read_json(case.folder / "upstream.json")
    for generation in (1, 2):
        client.control("reset", generation)
        for step, (state, expected) in enumerate(zip(upstream["states"], upstream["ensembled"], strict=True)):
            reply = client.infer(features | {STATE: np.float32(state)}, cursor=step, observation_cursor=step)
            np.testing.assert_allclose(reply["canonical_actions"][0], expected, rtol=0, atol=2e-4)
            assert (reply["cursor"], reply["observation_cursor"]) == (step, step)


def test_the_contract_comes_from_the_checkpoint_or_the_flags(serve, robot, family):
    case = family("act")
    server = serve(case, "--protocol", "lerobot", "--deployment", "arm")
    offered = robot(server, None).descriptor["capabilities"]
    assert [(feature["name"], feature["shape"]) for feature in offered["features"]] == [
        (STATE, [5]),
        ("observation.images.top", [64, 96, 3]),
        ("observation.images.side", [70, 45, 3]),
    ]
    assert offered["action_feature"]["names"] == ["joint_0", "joint_1", "joint_2", "joint_3"]
    assert offered["action_interval"] == 1 / 30
    assert "--fps" in server.log()
    assert "--joints" in server.log()

    (case.checkpoint / "train_config.json").write_text('{"env": {"fps": 50}}')
    with edit_json(case.checkpoint / "config.json") as config:
        config["action_feature_names"] = list("abcd")
    flags = ["--state-names", "a,b,c,d,e", "--semantics", "degrees v2", "--action-steps", 3]
    described = robot(serve(case, "--deployment", "arm", *flags), None).descriptor
    offered = described["capabilities"]
    assert (offered["action_feature"]["names"], offered["features"][0]["names"]) == (list("abcd"), list("abcde"))
    assert (offered["action_interval"], offered["execution_steps"], described["semantics"]) == (0.02, 3, "degrees v2")


def test_what_cannot_be_deployed_says_why(family, groot):
    def refused(case, flags, *phrases):
        assert_refused(sinew("serve", case.checkpoint, *case.flags, "--port", 0, *flags.split()), *phrases)

    act = family("act")
    refused(act, "--protocol lerobot", "--deployment")
    refused(act, "--protocol openpi --fps 10", "only for --protocol lerobot")
    refused(act, "--deployment a/b", "--deployment")
    refused(act, "--deployment a --cameras top", 'lacks "side"')
    refused(act, "--deployment a --cameras top,side,top", "twice")
    refused(act, "--deployment a --cameras front=64x64", "top, side")
    refused(act, "--deployment a --cameras top=64,side", "640x480")
    refused(act, "--deployment a --action-steps 8", "only 7")
    refused(act, "--deployment a --joints a,b", "needs 4")
    refused(groot, "--deployment a", "does not record the size", "--cameras")


def test_a_client_that_differs_is_not_admitted(serve, robot, family):
    server = deploy(serve, family("act"))[0]
    client = robot(server, None)
    offered = client.descriptor["capabilities"]
    swapped = offered["action_feature"] | {"names": offered["action_feature"]["names"][::-1]}
    for change, cause in [
        ({"semantics": "other"}, '"arm"'),
        ({"action_interval": 0.1}, "10 Hz"),
        ({"expected_artifact": "sha256:0"}, "another policy"),
        ({"action_feature": swapped}, "names"),
        ({"features": offered["features"][::-1]}, "name"),
        ({"features": []}, "3 features"),
        ({"required_capabilities": ["telepathy"]}, "capability"),
        ({"chunk_settings": {"chunk_merge": "zip"}}, "chunk_merge"),
    ]:
        assert cause in client.open(**change)["message"]
    assert client.query("open", {}, version=2)["body"]["code"] == "protocol"
    assert server.metrics()["sinew_connections"] == 0


def test_a_bad_request_gets_an_error_and_the_session_goes_on(serve, robot, family):
    server, features, _ = deploy(serve, case := family("act"), "--max-message", 1)
    client, top = robot(server), "observation.images.top"
    client.send(b"\xc1")
    for change, code, cause in [
        ({"features": features | {STATE: np.zeros(4, "f4")}}, "incompatible", "shape"),
        ({"features": features | {top: features[top][:9]}}, "incompatible", "shape"),
        ({"features": {STATE: features[STATE]}}, "malformed", top),
        ({"features": features | {STATE: np.full(5, np.nan, "f4")}}, "execution", "not finite"),
        ({"features": features, "sequence": 0}, "stale", "not newer"),
        ({"features": features, "artifact_identity": "other"}, "incompatible", "another"),
        ({"features": features, "padding": bytes(1 << 20)}, "malformed", "--max-message"),
    ]:
        reply = client.infer(**change)
        assert (reply["code"], cause in reply["message"]) == (code, True), reply
    client.control("invalidate", 3)
    assert client.control("reset", 2)["code"] == "stale"
    case.assert_expected(client.infer(features)["canonical_actions"])
    assert client.control("close", 3) == {"operation": "close", "applied_generation": 3}
    assert client.infer(features)["code"] == "stale"


def test_jpeg_images_and_records(serve, robot, family, tmp_path):
    server, features, _ = deploy(serve, family("act"), "--record", tmp_path / "records")
    client, decoded = robot(server), dict(features)
    for key in features.keys() - {STATE}:
        Image.fromarray(features[key]).save(file := io.BytesIO(), "JPEG", quality=90)
        decoded[key] = np.asarray(Image.open(file))
        record = {"__lerobot_type__": "rgb", "encoding": "jpeg", "dtype": "uint8", "channel_order": "RGB"}
        features[key] = record | {"shape": decoded[key].shape, "data": file.getvalue()}
    actions = client.infer(features)["canonical_actions"]
    np.testing.assert_array_equal(actions, client.infer(decoded)["canonical_actions"])
    server.stop()
    records = sorted((tmp_path / "records").iterdir())
    assert len(records) == 2
    np.testing.assert_array_equal(np.load(records[0] / "actions.npy"), actions)


def test_robots_are_batched_and_limited_and_one_that_is_gone_frees_its_place(serve, robot, family):
    server, features, _ = deploy(serve, family("act"), "--max-connections", 4)
    clients = [robot(server) for _ in range(4)]
    own = [features | {STATE: features[STATE] * number / 4} for number in range(4)]
    alone = [client.infer(given)["canonical_actions"] for client, given in zip(clients, own, strict=True)]

    def behave(number):
        for _ in range(50):
            np.testing.assert_array_equal(clients[number].infer(own[number])["canonical_actions"], alone[number])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(behave, range(4)))
    metrics = server.metrics()
    assert metrics["sinew_batch_size_sum"] > metrics["sinew_batch_size_count"]
    late = robot(server, None)
    assert late.open()["code"] == "busy"
    clients[0].close()
    server.wait_for("sinew_connections", lambda count: count == 3)
    assert late.open()["mode"] == "chunk"
    assert "its client is gone" in server.log()


def test_sigterm_loses_no_accepted_request(serve, robot, pi05):
    server, features, task = deploy(serve, pi05, "--steps", 100, "--threads", 1, "--max-batch", 1)
    clients = [robot(server) for _ in range(4)]
    for client in clients:
        client.send(client.pack_observation(features, task))
    server.wait_for('sinew_stage_seconds_count{stage="decode"}', lambda count: count == len(clients))
    server.stop()
    assert all("canonical_actions" in client.receive() for client in clients)


def test_the_key_is_zenohs_password(serve, robot, family):
    server, features, _ = deploy(serve, case := family("act"), "--api-key", "se:cret")
    for password in (None, "wrong"):
        with pytest.raises(zenoh.ZError):
            LeRobotClient(server.port, password=password)
    case.assert_expected(robot(server, password="se:cret").infer(features)["canonical_actions"])
    assert "its API key may be missing or wrong" in server.log()


def test_a_step_limit_says_what_it_cannot_do_between_chunks(serve, robot, family, tmp_path):
    (tmp_path / "limits.json").write_text(json.dumps({"version": 1, "max_step": 1, "from_state": False}))
    server, _, _ = deploy(serve, family("smolvla"), "--action-limits", tmp_path / "limits.json")
    robot(server, "rtc_guided")
    assert "max_relative_target" not in server.log()
    robot(server, "chunk")
    assert "max_relative_target" in server.log()
