"""Everything that takes a policy takes SmolVLA, ACT and GR00T N1.7."""

import importlib

import numpy as np
import pytest

from e2e.support.common import ROOT, diff, edit_json, edit_tensors, read_json, report
from e2e.support.torch_backend import load, needs_package, use_lowering
from oracles.serving_clients import GrootClient, as_groot_batch, get_action

LEROBOT = ROOT / ".deps/lerobot-new/bin/python"
needs_lerobot = pytest.mark.skipif(not LEROBOT.is_file(), reason="`make test-lerobot` installs LeRobot 0.7")
one_of_each = pytest.mark.parametrize("name", ["smolvla", "act", "groot-n1.7"])


@one_of_each
def test_info_shows_what_the_model_sees(name, family, tmp_path):
    case = family(name)
    assert case.info()["model"] == name
    assert len(case.inputs(tmp_path / "seen")["views"]) == 2


@one_of_each
def test_bench_and_its_sessions(name, family):
    case = family(name)
    timed = report(case.run("--json", "--runs", 1, "--incremental", "--output", "timed.npy", command="bench"))
    case.assert_expected(np.load("timed.npy"))
    assert timed["gflop"] > 0
    assert [timed["incremental"][change]["reused_cameras"] for change in ("state", "one_image")] == [2, 1]


@needs_package
@one_of_each
def test_the_dumps_of_both_back_ends_agree(name, family, monkeypatch):
    case = family(name)
    use_lowering("plain", monkeypatch)
    for backend in ("cpu", "torch"):
        case.assert_matches("--dump", backend, "--dump-tensors", "--backend", backend)
    found = diff("cpu", "torch")
    assert found["verdict"] == "agree"
    assert len(found["tensors"]) > 20


@one_of_each
def test_openpis_protocol(name, family, serve, connect):
    case = family(name)
    case.assert_expected(connect(serve(case)).infer(case.request)["actions"])


@pytest.mark.parametrize("backend", ["cpu", pytest.param("torch", marks=needs_package)])
@one_of_each
def test_a_batch_over_groots_protocol(name, backend, family, serve, monkeypatch):
    case = family(name)
    use_lowering("plain", monkeypatch)
    client = GrootClient(serve(case, "--protocol", "groot", "--max-batch", 2, "--backend", backend).port)
    given = {"prompt": ""} | case.request
    noise = {"noise": np.stack([given.pop("noise")] * 2)} if "noise" in given else {}
    other = {key: "go on " * 9 if key == "prompt" else value[::-1] for key, value in given.items()}
    actions, _ = client.call(get_action(as_groot_batch([other, given]), **noise))
    case.assert_expected(actions["action"][1])
    assert np.abs(actions["action"][0] - case.expected).max() > 0.01


def assert_ensembles(case, first_action_for, reset):
    upstream = read_json(case.folder / "upstream.json")
    for _ in range(2):
        actions = [first_action_for(case.request | {"observation.state": np.float32(x)}) for x in upstream["states"]]
        np.testing.assert_allclose(actions, upstream["ensembled"], rtol=0, atol=case.tolerance)
        reset()


@needs_package
def test_temporal_ensembling_in_python(family, monkeypatch):
    case = family("act-ensemble")
    policy = load(case, use_lowering("plain", monkeypatch), backend="cpu")
    assert policy.info.action_steps == 1
    assert_ensembles(case, lambda request: policy.infer(request)["actions"][0], policy.reset)


@needs_package
@pytest.mark.parametrize("is_served", [False, True])
def test_a_queue_aligns_the_chunks_that_it_averages(is_served, family, serve, connect, monkeypatch):
    case = family("act-ensemble")
    policy = load(case, use_lowering("plain", monkeypatch), backend="cpu")
    inner, calls = connect(serve(case)) if is_served else policy, []

    class Recording:
        def infer(self, request):
            reply = inner.infer({key: value for key, value in request.items() if key != "tick"})
            calls.append((request["tick"], reply["actions"]))
            return reply

    queue = importlib.import_module("sinew").ActionQueue(Recording())
    for _ in range(2):
        calls.clear()
        for tick in range(9):
            queue.next(case.request | {"tick": tick})
            if queue._pending:
                queue._pending.result()
        queue.reset()
        assert len(calls) > 3
        for count, (tick, actions) in enumerate(calls, 1):
            for row, action in enumerate(actions):
                ages = [tick + row - start for start, _ in calls[:count] if tick + row - start < len(actions)]
                expected = np.average(case.expected[ages], axis=0, weights=np.exp(-0.3 * np.arange(len(ages))))
                np.testing.assert_allclose(action, expected, rtol=0, atol=case.tolerance)


def test_each_client_of_openpis_protocol_has_its_own_ensemble(family, serve, connect):
    case = family("act-ensemble")
    server, extra = serve(case), {}
    client, other = connect(server), connect(server)

    def first_action_for(request):
        other.infer(case.request)
        return client.infer(request | {"reset": extra.pop("reset", False)})["actions"][0]

    assert_ensembles(case, first_action_for, lambda: extra.update(reset=True))


def test_temporal_ensembling_over_groots_protocol(family, serve):
    case = family("act-ensemble")
    client = GrootClient(serve(case, "--protocol", "groot").port)

    def first_action_for(request):
        batch = as_groot_batch([{"prompt": ""} | one for one in (case.request, request)])
        return client.call(get_action(batch))[0]["action"][1, 0]

    assert_ensembles(case, first_action_for, lambda: client.call({"endpoint": "reset"}))


@needs_lerobot
@pytest.mark.parametrize(
    ("name", "stage"),
    [
        ("smolvla", "vlm_with_expert.lm_expert.layers.3.input_layernorm"),
        ("smolvla-special-tokens", "prefix_embeddings"),
        ("act", "encoder_img_feat_input_proj"),
        ("act-bottlenecks", "decoder.layers.1"),
        ("groot-n1.7", "backbone.model.model.visual.blocks.2"),
        ("groot-n1.7-local-base", "action_head.model.transformer_blocks.3"),
    ],
)
def test_lerobot_agrees_at_every_stage(name, stage, family):
    result = report(family(name).run("--against", "lerobot", "--python", LEROBOT, "--json", command="verify"))
    assert result["verdict"] == "agree"
    assert {stage, "normalized_actions", "actions"} <= {
        row["name"].partition(".forward")[0] for row in result["tensors"]
    }


@needs_lerobot
def test_lerobot_keeps_float32_weights_whatever_the_backbones_dtype(family):
    case = family("smolvla-special-tokens")
    with edit_json(case.folder / "backbone/config.json") as config:
        config["dtype"] = config["text_config"]["dtype"] = "bfloat16"
    with edit_tensors(case.checkpoint / "model.safetensors") as tensors:
        name = "model.vlm_with_expert.lm_expert.layers.0.input_layernorm.weight"
        tensors[name] = np.random.default_rng(0).uniform(0.5, 1.5, tensors[name].shape).astype(np.float32)
    result = report(case.run("--against", "lerobot", "--python", LEROBOT, "--json", command="verify"))
    assert result["verdict"] == "agree"
