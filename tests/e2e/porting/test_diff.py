"""`sinew.dump` and `sinew diff`, on PyTorch models with planted faults, and on msprobe's dumps."""

import copy
import csv
import importlib
import json
import math
import os
import pickle
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from e2e.support.browser import until
from e2e.support.common import BUILD, ROOT, assert_refused, diff, read_json, sinew
from e2e.support.profiles import PROFILES, needs_profiles
from e2e.support.torch_backend import needs_package
from oracles.long_dump import write_long_dump
from oracles.planted_faults import FAULTS, Model, take_step, tokens_of, with_fault

MSPROBE = ROOT / ".deps/msprobe/bin"


@pytest.fixture
def dump(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "site")
    torch.set_num_threads(1)

    def run(name, model, step=take_step, count=1, **options):
        with importlib.import_module("sinew").dump(model, tmp_path / name, **options) as dumping:
            for number in range(count):
                step(model, number)
                dumping.step()
        return tmp_path / name

    return run


@needs_package
@pytest.mark.parametrize("tensors", [True, False], ids=["tensors", "statistics"])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_found_in_its_layer(fault, tensors, dump):
    path, _, kind = FAULTS[fault]
    result = diff(dump("a", Model(), tensors=tensors), dump("b", with_fault(fault), tensors=tensors))
    assert (result["verdict"], result["operator"]) == ("diverge", path)
    assert result["first_divergence"].startswith(path + ".")
    assert f".{kind}." in result["first_divergence"]


@needs_package
@pytest.mark.parametrize(
    ("fault", "operator", "cause"),
    [
        ("a mask that is off by one", "blocks.1.attention.triu()", "its input.1 is 2, not 1"),
        ("a layer norm's epsilon", "blocks.0.norm2.layer_norm()", "is 0.001, not 1e-05"),
        ("a trip through bfloat16", "blocks.1.attention.q", "its inputs agree"),
    ],
)
def test_by_api_call(fault, operator, cause, dump):
    result = diff(dump("a", Model(), by="api"), dump("b", with_fault(fault), by="api"))
    assert result["operator"] == operator
    assert cause in result["cause"]


def in_autocast(model, number):
    with torch.autocast("cpu", torch.bfloat16):
        take_step(model, number)


@needs_package
@pytest.mark.parametrize("tensors", [True, False], ids=["tensors", "statistics"])
@pytest.mark.parametrize("by", ["module", "api"])
def test_no_alarm_for_equal_runs_or_for_another_precision(by, tensors, dump):
    options = {"by": by, "tensors": tensors, "count": 2}
    expected = dump("f32", Model(), **options)
    same = diff(expected, dump("again", Model(), **options))
    assert (same["verdict"], {row["error"] for row in same["tensors"]}) == ("agree", {0})
    for name, model, step in [
        ("bf16", Model().bfloat16(), take_step),
        ("mixed", Model(), in_autocast),
        ("f64", Model().double(), take_step),
    ]:
        result = diff(expected, dump(name, model, step, **options))
        assert (result["verdict"], result["first_divergence"]) == ("agree", None), (
            name,
            result["fault"],
            result["cause"],
        )
        assert max(row["error"] for row in result["tensors"]) > 0


@needs_package
def test_a_gross_fault_shows_through_bf16(dump):
    faulty = with_fault("a mask that is off by one").bfloat16()
    assert diff(dump("a", Model(), tensors=True), dump("b", faulty, tensors=True))["operator"] == "blocks.1.attention"


@needs_package
def test_slow_drift_is_told_from_a_fault(dump):
    def chain(name, bias):
        """Each layer doubles what is wrong."""
        layers = [torch.nn.Linear(8, 8) for _ in range(14)]
        for layer in layers:
            layer.weight.data, layer.bias.data = 2 * torch.eye(8), -torch.ones(8)
        return dump(name, torch.nn.Sequential(*layers), lambda model, _: model(torch.ones(8) + bias), tensors=True)

    result = diff(chain("a", 0), chain("b", 2**-20))
    assert (result["verdict"], result["first_divergence"]) == ("drift", None)
    assert result["drift_from"] == "10.forward.0.output.0"  # The first with 2 ** (n - 20) above 0.001.


@needs_package
def test_other_data_blames_no_operator(dump):
    result = diff(dump("a", Model()), dump("b", Model(), lambda model, _: take_step(model, 1)))
    assert (result["first_divergence"], result["operator"]) == ("embedding.forward.0.input.0", None)


@needs_package
@pytest.mark.parametrize("by", ["module", "api"])
def test_dumping_changes_nothing(by, dump):
    plain, watched = Model(), Model()
    take_step(plain)
    folder = dump("a", watched, by=by, tensors=True)
    for expected, actual in zip(plain.parameters(), watched.parameters(), strict=True):
        torch.testing.assert_close(actual.grad, expected.grad, rtol=1e-5, atol=1e-8)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in watched.modules())
    record = read_json(folder / "step0/rank0/dump.json")["data"]["head.2.parameters_grad.0"]["output"]["weight"]
    np.testing.assert_array_equal(
        np.load(folder / "step0/rank0/tensors" / record["data_name"]), watched.head[2].weight.grad
    )
    with pytest.raises(FileExistsError):
        dump("a", watched)


@needs_package
def test_steps_ranks_names_and_recomputation(dump, monkeypatch):
    model = Model()
    blocks = model.blocks.forward
    model.blocks.forward = lambda x: checkpoint(blocks, x, use_reentrant=False)
    folder = dump("a", model, count=4, steps=[1, 3], names=["blocks.?.norm1"])
    assert sorted(str(file.parent.relative_to(folder)) for file in folder.rglob("dump.json")) == [
        "step1/rank0",
        "step3/rank0",
    ]
    kinds = ("forward", "backward", "parameters_grad")
    assert read_json(folder / "step3/rank0/dump.json")["data"].keys() == {
        f"blocks.{i}.norm1.{kind}.0" for i in range(3) for kind in kinds
    }
    monkeypatch.setenv("RANK", "1")
    assert not dump("b", Model(), ranks=[0]).exists()


def as_msprobe(folder, tensors, name="Module.layer.Linear.forward.0"):
    """With PyTorch's own files."""
    (folder / "dump_tensor_data").mkdir(parents=True)
    records = []
    for i, tensor in enumerate(tensors):
        torch.save(tensor, folder / f"dump_tensor_data/{i}.pt")
        records.append(
            {"type": "torch.Tensor", "dtype": str(tensor.dtype), "shape": tensor.shape, "data_name": f"{i}.pt"}
        )
    (folder / "dump.json").write_text(
        json.dumps({"task": "tensor", "data": {name: {"input_args": [], "output": records}}})
    )
    return folder


def test_metrics_against_numpy_for_every_type_and_layout(tmp_path):
    generator = torch.Generator().manual_seed(0)
    base = (
        torch.randn(301, 501, generator=generator, dtype=torch.float64)
        .mul(30)
        .masked_fill(torch.eye(301, 501, dtype=bool), 0)
    )
    noisy = base * (1 + 0.004 * torch.randn(base.shape, generator=generator)) + 1e-9

    def variants(x):
        types = [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.int32, torch.int16]
        own = x.float()
        return [*map(x.to, types), x > 5, own.T, own[3:9, 1::7], own[7, 9], torch.nn.Parameter(own[:2]), x.bfloat16().T]

    result = diff(as_msprobe(tmp_path / "a", variants(base)), as_msprobe(tmp_path / "b", variants(noisy)))
    for row, *pair in zip(result["tensors"], variants(base), variants(noisy), strict=True):
        is_narrow = pair[0].is_floating_point() and pair[0].dtype != torch.float64
        want, got = (x.detach().to(torch.float32 if is_narrow else torch.float64).numpy().ravel() for x in pair)
        shift = (want == 0) * np.finfo(want.dtype).eps
        relative = np.abs(((got + shift) - (want + shift)) / (want + shift))
        a, b = np.float64([want, got])
        expected = [
            a @ b / math.sqrt((a @ a) * (b @ b)),
            np.abs(got - want).max(),
            relative.max(),
            np.mean(relative < 0.001),
            np.mean(relative < 0.005),
            np.linalg.norm(a - b),
        ]
        keys = [
            "cosine",
            "max_absolute_error",
            "max_relative_error",
            "within_0.1_percent",
            "within_0.5_percent",
            "distance",
        ]
        assert [row[key] for key in keys] == pytest.approx(expected, rel=1e-9), row["dtype"]


def test_nan_and_infinity_count_only_where_they_are_new(tmp_path):
    odd = torch.tensor([1, math.nan, -math.inf, 2])
    expected = as_msprobe(tmp_path / "a", [odd, odd, torch.zeros(0)])
    result = diff(expected, as_msprobe(tmp_path / "b", [odd, odd.abs(), torch.zeros(0)]))
    assert [(row["status"], row["nans"], row["infinities"]) for row in result["tensors"]] == [
        ("good", 1, 1),
        ("bad", 1, 1),
        ("good", 0, 0),
    ]


class Payload:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return os.mkdir, (str(self.file),)


def test_bad_tensor_files(tmp_path):
    good, bad = (as_msprobe(tmp_path / name, [torch.ones(4)]) for name in "ab")
    file = bad / "dump_tensor_data/0.pt"
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def rewrite(ending, content):
        with zipfile.ZipFile(file, "w") as archive:
            for name, own in members.items():
                archive.writestr(name, content if name.endswith(ending) else own)

    for change, cause in [
        (lambda: rewrite("data.pkl", pickle.dumps(Payload(tmp_path / "ran"), 2)), "nothing is ever unpickled"),
        (lambda: rewrite("data/0", bytes(12)), "reaches past its 3 stored values"),
        (lambda: torch.save({"a": torch.ones(4)}, file), "no single plain tensor"),
        (lambda: torch.save(torch.ones(5), file), "does not hold the 4 numbers"),
        (lambda: torch.save(torch.ones(4), file, _use_new_zipfile_serialization=False), "zip format"),
        (file.unlink, "No such file"),
    ]:
        change()
        assert_refused(sinew("diff", good, bad), "0.pt", cause)
    assert not (tmp_path / "ran").exists()


def test_bad_dumps(tmp_path):
    good = as_msprobe(tmp_path / "a", [torch.ones(4)])
    text = (good / "dump.json").read_text()
    (other := tmp_path / "b").mkdir()
    assert_refused(sinew("diff", good, other), "holds no dump.json")
    for content, cause in [
        (text[:-9], "ends early"),
        ("{}", 'no "data"'),
        ('{"sinew_dump": 2}', "newer version of Sinew"),
        (text.replace("layer", "other"), "no tensor names in common"),
        (text.replace("0.pt", "../../a/dump_tensor_data/0.pt"), "not a plain file name"),
        (text.replace("[4]", "[-4]"), "impossible shape"),
    ]:
        (other / "dump.json").write_text(content)
        assert_refused(sinew("diff", good, other), cause)


def test_the_page_and_the_table_keep_names_as_text(browser, tmp_path):
    name = "=1+1<script>window.hacked=1</script>.0.forward"
    pair = [
        as_msprobe(tmp_path / side, [torch.ones(4), torch.full([4], value)], name)
        for side, value in [("a", 1.0), ("b", 2.0)]
    ]
    assert sinew("diff", *pair, "-o", tmp_path).returncode == 1
    assert next(csv.DictReader((tmp_path / "diff-tensors.csv").open()))["name"] == f"'{name}.output.0"
    browser.open((tmp_path / "diff.html").as_uri())
    assert f"The first divergence is {name}.output.1" in browser.texts(".verdict")[0]
    assert browser.texts("tr.bad td:first-child") == [f"{name}.output.1"]
    assert browser.value("window.hacked") is None
    is_red = "(data => data.some((level, i) => i % 4 == 0 && level == 0xd4 && data[i + 1] == 0x3d))"
    assert until(
        lambda: browser.value(
            is_red + "(document.getElementById('errors').getContext('2d').getImageData(0, 0, 2000, 400).data)"
        )
    )


def test_a_long_table_is_whole_and_opens_at_the_divergence(browser, tmp_path):
    pair = write_long_dump(tmp_path / "a", 10_000), write_long_dump(tmp_path / "b", 10_000, wrong_layer=4321)
    result = sinew("diff", *pair, "-o", tmp_path, "--json")
    names = [
        f"model.language_model.layers.{i}.mlp.forward.0.{side}.0" for i in range(5000) for side in ("input", "output")
    ]
    saved, table = read_json(tmp_path / "diff.json"), csv.DictReader((tmp_path / "diff-tensors.csv").open())
    assert [[row["name"] for row in rows] for rows in (saved["tensors"], table)] == [names, names]
    assert (json.loads(result.stdout), saved["first_divergence"]) == (saved, names[8643])
    browser.open((tmp_path / "diff.html").as_uri())
    assert browser.texts("tr.focus td:first-child") == [names[8643]]
    boxes = "['tr.focus', '#tensors .scrolls'].map(one => document.querySelector(one).getBoundingClientRect())"
    assert until(lambda: browser.value(f"(([row, box]) => row.top > box.top && row.bottom < box.bottom)({boxes})"), 10)
    assert "NaNs" not in browser.texts("#tensors th")


@needs_profiles
def test_msprobes_real_dumps():
    steps = PROFILES / "msprobe_gpu_resnet_2steps"
    same = diff(steps, steps)
    text = "".join(file.read_text() for file in steps.rglob("dump.json"))
    assert (same["verdict"], len(same["tensors"])) == ("agree", text.count('"type": "torch.Tensor"'))
    other = diff(steps / "step0", steps / "step1")
    assert other["first_divergence"].startswith("Functional.conv2d.0.forward.")
    pair = PROFILES / "msprobe_cross_framework_pair"
    across = diff(pair / "pytorch_data", pair / "mindspore_data")
    assert (across["first_divergence"], across["fault"]) == (
        "Tensor.__add__.0.forward.input.0",
        "has the shape [5, 2], not []",
    )


@pytest.mark.skipif(not MSPROBE.is_dir(), reason="`make test-msprobe` installs msprobe")
def test_the_metrics_are_msprobes_own(tmp_path):
    peer = [MSPROBE / "python", ROOT / "tests/oracles/upstream/msprobe_peer.py", tmp_path]
    subprocess.run(peer, env=os.environ | {"PYTHONPATH": str(ROOT / "tests")}, check=True, capture_output=True)
    expected, actual = (next((tmp_path / side).rglob("dump.json")) for side in ("expected", "actual"))
    subprocess.run(
        [MSPROBE / "msprobe", "compare", "-gp", expected, "-tp", actual, "-o", tmp_path / "peer"],
        check=True,
        capture_output=True,
    )
    result = diff(tmp_path / "expected", tmp_path / "actual")
    assert result["first_divergence"].startswith("Functional.linear.10.forward.input.1")
    own = {row["name"].replace(".output.", ".", "parameters_grad" in row["name"]): row for row in result["tensors"]}
    columns = {
        "Cosine": "cosine",
        "EucDist": "distance",
        "MaxAbsErr": "max_absolute_error",
        "MaxRelativeErr": "max_relative_error",
    }
    columns |= {"One Thousandth Err Ratio": "within_0.1_percent", "Five Thousandths Err Ratio": "within_0.5_percent"}
    compared = 0
    for row in csv.DictReader(next((tmp_path / "peer").glob("*.csv")).open(encoding="utf-8-sig")):
        if row["Cosine"].strip()[:1].isdigit():
            compared += 1
            for column, key in columns.items():
                # It sums in float32, and prints 12 decimals, or 6 of a cosine.
                rough = {"rel": 2e-6, "abs": 1e-12} if key in ("cosine", "distance") else {"rel": 1e-7, "abs": 1e-12}
                assert own[row["NPU Name"]][key] == pytest.approx(float(row[column]), **rough), (
                    row["NPU Name"],
                    column,
                )
    assert compared > 500


def trained_by(rate):
    optimizers = {}

    def step(model, number):
        take_step(model, number)
        optimizers.setdefault(model, torch.optim.AdamW(model.parameters(), rate)).step()

    return step


@needs_package
def test_updates_spread_rounding_and_a_wrong_one_is_told_apart(dump):
    options = {"count": 4, "tensors": True}
    expected = dump("a", Model(), trained_by(1e-3), **options)
    assert diff(expected, dump("f64", Model().double(), trained_by(1e-3), **options))["verdict"] == "agree"
    for name, model in {"exact": Model(), "rounded": Model().double()}.items():
        result = diff(expected, dump(name, model, trained_by(1e-2), **options))
        assert (result["step"], result["operator"], "the optimiser" in result["cause"]) == (1, None, True)


@needs_package
def test_a_missing_gradient_is_a_fault(dump):
    frozen = Model()
    frozen.blocks[1].attention.q.bias.requires_grad_(False)
    pair = dump("a", Model()), dump("b", frozen)
    for order in (pair, pair[::-1]):
        assert diff(*order)["first_divergence"] == "blocks.1.attention.q.parameters_grad.0.output.bias"
    assert (
        diff(pair[0], dump("inference", Model(), torch.no_grad()(lambda m, _: m(tokens_of(0)[:, :-1]))))["verdict"]
        == "agree"
    )


@needs_package
@pytest.mark.filterwarnings("ignore")
def test_models_that_are_hard_to_hook(dump, tmp_path):
    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1).eval()
    padding = torch.tensor([[False, False, True]] * 2)
    dump("nested", encoder, torch.no_grad()(lambda m, _: m(torch.ones(2, 3, 8), src_key_padding_mask=padding)))

    def step(model, _):
        model(torch.ones(2, 3))
        torch.func.vmap(model)(torch.ones(2, 3))
        torch.save(model[0], tmp_path / "saved.pt")
        copy.deepcopy(model[0])(torch.ones(3))

    folder = dump("odd", torch.nn.Sequential(torch.nn.LazyLinear(2), torch.jit.script(torch.nn.Tanh())), step)
    assert read_json(folder / "step0/rank0/dump.json")["data"].keys() == {
        "forward.0",
        "forward.1",
        "0.forward.0",
        "0.forward.1",
    }
    with pytest.raises(ValueError, match="matches no module"):
        dump("none", Model(), names="nope*")
