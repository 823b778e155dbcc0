"""`sinew scan`."""

import ast
import json
import shutil
import subprocess
import sys
import textwrap

import pytest

from e2e.support.common import BUILD, ROOT, assert_refused, report, sinew
from e2e.support.profiles import Kineto

TORCH_NPU = next(ROOT.glob(".deps/ascend/lib/python3.??/site-packages/torch_npu"), None)
LEROBOT = next(ROOT.glob(".deps/lerobot/lib/python3.??/site-packages/lerobot"), None)


def scan(path, *flags):
    python = [] if "--python" in flags else ["--python", sys.executable]
    return report(sinew("scan", path, "--target", "ascend", "--json", *flags, *python))


def write(folder, **files):
    for name, text in files.items():
        (file := folder / f"{name.replace('_in_', '/')}.py").parent.mkdir(exist_ok=True)
        file.write_text(textwrap.dedent(text))
    return folder


# Each line ends with the kinds that it must give, and a line with no comment must give none.
MARKED = '''
    """Mentions torch.float64 and "cuda" in passing."""
    import numpy as np
    import torch as th
    import torch.nn.functional as F
    from torch import distributions as D, float64 as wide
    from torch.utils import cpp_extension
    from flash_attn import flash_attn_func  # library
    from .compat import linalg
    from torch.special import *  # unknown

    Beta = D.Beta
    a = th.zeros(3, dtype=wide)  # float64
    b = a.double()  # float64
    c = np.zeros(3, dtype=np.float64) if a.dtype in (th.float64, th.half) else F.gelu(a)
    d = Beta(1.5, 1).sample()  # fallback
    e = linalg.inv(a)  # fallback
    f = th.fractional_max_pool2d(a)  # fallback
    g = a.cuda() if th.cuda.is_available() else a.to("cuda:1")  # cuda-only cuda-only cuda-only
    th.cuda.nvtx.range_push("barracuda")  # cuda-only
    th.distributed.init_process_group("nccl")  # nccl
    cpp_extension.load("mine", ["mine.cu"])  # extension
    h = getattr(th, name)(a) + th.ops.mine.kernel(a)  # unknown unknown
    j = th.ones(3, dtype=float), th.ones(3, dtype=th.float64, device="cpu")  # float64
    i = a.lgamma()  # unknown


    def shadowed(th, F):
        return th.float64, F.huber_loss(a, b)  # unknown


    def layer(q, k, v, x):
        q = th.cat((-q[..., 4:], q[..., :4]), -1)  # fusion
        x = x * th.rsqrt(x.pow(2).mean(-1) + 1e-6)  # fusion
        x = F.silu(x) * x  # fusion
        return F.softmax(q @ k.T, -1) @ v  # fusion


    def classify(x, w):
        return th.cat((x, -x)), F.softmax(x @ w), th.rsqrt(x)
'''


def test_each_kind_is_found_through_aliases_and_nothing_else(tmp_path):
    write(tmp_path, own_in___init__="", own_in_compat="from torch import linalg", own_in_model=MARKED)
    (tmp_path / "mine.cu").write_text("")
    result = scan(tmp_path, "--torch-npu", TORCH_NPU)
    lines = enumerate(MARKED.splitlines(), 1)
    expected = [("own/model.py", number, kind) for number, line in lines for kind in line.partition("  # ")[2].split()]
    assert [(row["file"], row["line"], row["kind"]) for row in result["findings"]] == [
        ("mine.cu", 1, "extension"),
        *expected,
    ]
    assert all(row["remedy"] for row in result["findings"])


def test_the_users_own_list_decides(tmp_path):
    project = write(tmp_path, a="import torch\ntorch.lgamma(x)\ntorch.tanh(x)\n")
    assert [row["kind"] for row in scan(project)["findings"]] == ["fallback", "unknown"]
    (listing := tmp_path / "npu/csrc/aten").mkdir(parents=True)
    (listing / "npu_native_functions_by_codegen.yaml").write_text(
        "backend: NPU\nsupported:\n- func: lgamma(Tensor self) -> Tensor\n"
    )
    findings = scan(project, "--torch-npu", tmp_path / "npu")["findings"]
    assert [(row["line"], row["kind"]) for row in findings] == [(3, "fallback")]
    assert_refused(
        sinew("scan", project, "--target", "ascend", "--torch-npu", tmp_path), "npu_native_functions_by_codegen.yaml"
    )


def test_the_operators_that_ran(tmp_path):
    project = write(tmp_path, a="import torch\ntorch.distributions.Beta(a, b)\ntorch.poisson(x)\n")
    trace = Kineto()
    for i, name in enumerate(
        [
            "aten::_sample_dirichlet",
            "aten::_sample_dirichlet",
            "aten::addmm",
            "aten::digamma",
            "aten::cudnn_convolution",
            "mine::kernel",
        ]
    ):
        trace.operator(name, 10 * i, 5)
    findings = scan(project, "--profile", trace.save(tmp_path / "t.json"), "--torch-npu", TORCH_NPU)["findings"]
    assert [row["ran"] for row in findings if row["line"]] == [2, 0]
    assert [(row["what"].partition(",")[0], row["kind"]) for row in findings if not row["line"]] == [
        ("aten::_sample_dirichlet", "fallback"),
        ("aten::digamma", "fallback"),
        ("mine::kernel", "unknown"),
    ]


BEFORE = '''"""Ünï."""
import torch
é = "é"; d = torch.device(f"cuda:{n}" if torch.cuda.is_available() else 'cpu')
x = (torch.ones(1, dtype=torch.float64, device="cuda")
     .double().cuda().to("cuda:1"))
if torch.cuda.is_available():
    torch.cuda.manual_seed_all(1)
    d = torch.device("cuda")
graph = torch.cuda.CUDAGraph(); torch.distributed.init_process_group(backend="nccl")'''
AFTER = '''"""Ünï."""
import torch
try:
    import torch_npu  # noqa: F401
except ImportError:
    pass
é = "é"; d = torch.device(f"npu:{n}" if hasattr(torch, "npu") and torch.npu.is_available() else 'cpu')
x = (torch.ones(1, dtype=torch.float64, device="npu")
     .double().npu().to("npu:1"))
if hasattr(torch, "npu") and torch.npu.is_available():
    torch.npu.manual_seed_all(1)
    d = torch.device("npu")
graph = torch.npu.NPUGraph(); torch.distributed.init_process_group(backend="hccl")'''


@pytest.mark.parametrize(
    "code",
    [
        "times = torch.tensor(stamps, dtype=torch.float64).double()",
        "fast = x.is_cuda and HAS_TRITON",
        "if device.type == 'cuda':\n    torch.cuda.synchronize()",
        "if torch.cuda.is_available():\n    use_flash_attention()\n    x = x.cuda()",
        "state = torch.cuda.get_rng_state() if torch.cuda.is_available() else None",
        "def load(device='cuda'):\n    torch.cuda.empty_cache()",
        "try:\n    x = x.cuda()\nexcept RuntimeError:\n    pass",
        "import triton\nx = x.cuda()",
        "d = torch.device('cuda', torch.cuda.current_device()) if torch.cuda.is_available() else 'cpu'",
        "class Batch:\n    def cuda(self): ...\nBatch().cuda()",
        "with contextlib.suppress(AssertionError):\n    x = x.cuda()",
        "def f(device):\n    if device.type != 'cuda':\n        return\n    torch.cuda.current_device()",
        "with torch.cuda.stream(torch.cuda.Stream()):\n    pass",
        "d = 'cuda' if torch.cuda.is_available() else 'cpu'\nworkers = {'cuda': 4, 'cpu': 0}[d]",
        "decoder = Decoder(device='cuda')",
        "from torch.cuda.amp import autocast",
    ],
)
def test_what_is_not_certain_is_only_listed(code, tmp_path):
    result = scan(write(tmp_path, a=f"import torch\n{code}\n"))
    assert (result["patch"], {row["patched"] for row in result["findings"]}) == ("", {False})


def test_the_default_is_a_short_summary(tmp_path):
    write(tmp_path, a="import torch\n" + "x.cuda()\n" * 500)
    short, whole = (sinew("scan", tmp_path, "--target", "ascend", *flags).stdout for flags in ([], ["--all"]))
    assert ("a.py:2 and 499 more: .cuda" in short, short.count("\n") < 12) == (True, True)
    assert whole.count("(in the patch)") == 500


@pytest.mark.parametrize(
    ("start", "newline", "encoding"),
    [("", "\n", "utf-8"), ("", "\r\n", "utf-8-sig"), ("# coding: latin-1\n", "\n", "latin-1")],
)
def test_the_patch_applies_and_no_file_is_changed(start, newline, encoding, tmp_path):
    before, after = ((start + text).replace("\n", newline).encode(encoding) for text in (BEFORE, AFTER))
    (file := tmp_path / "my model.py").write_bytes(before)
    command = [BUILD / "bin/sinew", "scan", tmp_path, "--target", "ascend", "--patch"]
    patch = subprocess.run(command, capture_output=True, check=True).stdout
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch, cwd=tmp_path, check=True)
    assert file.read_bytes() == after
    ast.parse(after)
    assert scan(tmp_path)["patch"] == ""


def test_nothing_is_run_and_what_cannot_be_parsed_is_skipped(tmp_path):
    planted = f"open({str(tmp_path / 'ran')!r}, 'w')\nimport torch\ntorch.float64\n"
    write(
        tmp_path,
        broken="x = 1\ndef f(:\n",
        deep="(" * 999,
        json=planted,
        sitecustomize=planted,
        torch_npu_in___init__=planted,
    )
    (tmp_path / "null.py").write_bytes(b"\0\xff")
    result = sinew("scan", ".", "--target", "ascend", "--json", cwd=tmp_path)
    assert "warning: broken.py:2: skipped" in result.stderr
    assert [row["file"] for row in report(result)["skipped"]] == ["broken.py", "deep.py", "null.py"]
    assert len(report(result)["findings"]) == 3
    assert not (tmp_path / "ran").exists()
    assert_refused(sinew("scan", tmp_path / "absent", "--target", "ascend"), "absent: No such file")


@pytest.mark.skipif(not LEROBOT, reason="`make test-lerobot` installs LeRobot")
@pytest.mark.parametrize("flags", [[], ["--torch-npu", TORCH_NPU]], ids=["no list", "list"])
def test_lerobots_pi05_has_what_the_published_ports_changed(flags):
    file = LEROBOT / "policies/pi05/modeling_pi05.py"
    lines = file.read_text().splitlines()
    found = {(row["kind"], lines[row["line"] - 1].strip()) for row in scan(file, *flags)["findings"]}
    assert ("float64", "dtype = get_safe_dtype(torch.float64, device.type)") in found
    assert [line for kind, line in found if kind == "fallback"] == ["dist = torch.distributions.Beta(alpha_t, beta_t)"]


NEW_LEROBOT = next(ROOT.glob(".deps/lerobot-new/lib/python3.??/site-packages/lerobot"), None)
USE_LEROBOT = """
import hashlib, json, sys, torch, lerobot
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.factory import make_policy, make_pre_post_processors
from lerobot.utils.random_utils import serialize_rng_state, set_seed

def digest(tensors):
    return {key: [str(one.dtype), hashlib.sha256(one.numpy().tobytes()).hexdigest()]
            for key, one in tensors.items() if torch.is_tensor(one)}

set_seed(1)
dataset = LeRobotDataset("own/data", sys.argv[1], delta_timestamps={"action": [0, 0.1]}, video_backend="pyav")
config = ACTConfig(dim_model=32, dim_feedforward=32, pretrained_backbone_weights=None)
policy = make_policy(config, dataset.meta).eval()
before, after = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
seen = {key: value for key, value in dataset[3].items() if key.startswith("observation.")}
results = [*(dataset[i] for i in range(len(dataset))), serialize_rng_state()]
results.append({"action": after(policy.select_action(before(seen)))})
print(json.dumps([lerobot.__file__, [digest(one) for one in results]]))
"""


@pytest.mark.skipif(not NEW_LEROBOT, reason="`make test-lerobot` installs LeRobot")
def test_patched_lerobot_gives_the_same_samples_and_actions_on_a_cpu(tmp_path):
    python = NEW_LEROBOT.parents[3] / "bin/python"
    copy = shutil.copytree(NEW_LEROBOT, tmp_path / "lerobot")
    patch = scan(copy, "--python", python)["patch"]
    assert patch
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=copy, check=True)
    command = [python, "-c", USE_LEROBOT, ROOT / "tests/data/datasets/v3.0-av1"]
    runs = [subprocess.run(command, cwd=folder, capture_output=True, text=True) for folder in (ROOT / "docs", tmp_path)]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr + runs[1].stderr
    (_, expected), (file, patched) = (json.loads(run.stdout.splitlines()[-1]) for run in runs)
    assert (file.startswith(str(copy)), patched) == (True, expected)
