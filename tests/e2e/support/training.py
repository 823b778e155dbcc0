import json
import shutil
import socket
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import masked_crc32c

from e2e.support.common import BUILD, FIXTURES, ROOT, TOKENIZER, edit_json, read_tensors, report, sinew, write_tensors
from e2e.support.datasets import DATASETS
from e2e.support.torch_backend import use_lowering
from oracles.groot import training_cases

PI0, PI05 = (FIXTURES / name / "checkpoint" for name in ("pi0-relative-min-max", "pi05-relative-unnamed"))
SMOLVLA = ROOT / "tests/data/families/smolvla-0.5"


@dataclass
class Run:
    output: Path
    base: Path = PI05
    dataset: Path = DATASETS / "v3.0-av1"
    loading: tuple = ("--tokenizer", TOKENIZER)

    def words(self, steps, *flags):
        given = [self.base, *self.loading, "--dataset", self.dataset, "--output", self.output]
        return [str(word) for word in ["train", *given, "--train-steps", steps, "--threads", 1, "--json", *flags]]

    def command(self, steps, *flags):
        return [BUILD / "bin/sinew", *self.words(steps, *flags)]

    def attempt(self, steps, *flags):
        return sinew(*self.words(steps, *flags))

    def train(self, steps, *flags):
        return report(self.attempt(steps, *flags))

    def train_with_noise(self, source, steps, *flags):
        """Gives the result, and the last step's gradients."""
        gradients = self.output.with_suffix(".npz")
        command = [sys.executable, Path(__file__).with_name("given_noise.py"), str(source), gradients]
        result = subprocess.run([*command, *self.words(steps, *flags)], capture_output=True, text=True, timeout=120)
        return result, report(result) and dict(np.load(gradients))

    @property
    def last(self):
        return self.output / "checkpoints/last"

    def weights(self):
        return read_tensors(self.last / "pretrained_model/model.safetensors")

    def state(self):
        return {
            key: tensor
            for file in self.last.glob("training_state/rank-*.safetensors")
            for key, tensor in read_tensors(file).items()
        }

    def scalars(self):
        """By tag, then by step, as TensorBoard's own classes read them."""
        scalars = {}
        for file in sorted(self.output.glob("tensorboard/*tfevents*")):
            data = file.read_bytes()
            while data:
                (size,) = struct.unpack("<Q", data[:8])
                record, sums, data = data[12 : 12 + size], data[8:12] + data[12 + size : 16 + size], data[16 + size :]
                assert struct.unpack("<II", sums) == (masked_crc32c(struct.pack("<Q", size)), masked_crc32c(record))
                event = Event.FromString(record)
                for value in event.summary.value:
                    scalars.setdefault(value.tag, {})[event.step] = value.simple_value
        return scalars


def smolvla_run(output, **changes):
    return Run(output, SMOLVLA / "checkpoint", loading=("--backbone", SMOLVLA / "backbone"), **changes)


def act_run(output, case="act-0.5", **settings):
    base = output.with_name(f"{output.name}-base")
    shutil.copytree(ROOT / "tests/data/families" / case / "checkpoint", base)
    with edit_json(base / "config.json") as config:
        config |= settings
    return Run(output, base, loading=())


def bare_resnet(folder):
    """Returns the tiny ACT's ResNet as timm stores one."""
    folder.mkdir()
    prefix, stored = "model.backbone.", read_tensors(ROOT / "tests/data/families/act-0.5/checkpoint/model.safetensors")
    weights = {name.removeprefix(prefix): one for name, one in stored.items() if name.startswith(prefix)}
    write_tensors(folder / "model.safetensors", weights | {"fc.bias": np.zeros(3, np.float32)})
    (folder / "config.json").write_text('{"architecture": "resnet18"}')
    return folder


def groot_run(output, name="groot-n1.7"):
    """Returns the run that tests/oracles/upstream/groot_trainer.py makes with Isaac-GR00T."""
    inputs, case = output.with_name(f"{output.name}-inputs"), training_cases.CASES[name]
    base, dataset = training_cases.write_base(name, inputs / "base"), training_cases.write_dataset(inputs / "dataset")
    (inputs / "modalities.json").write_text(json.dumps(case.modalities))
    groups = ("--modality-config", inputs / "modalities.json")
    if name == "groot-n1.6":
        groups = ("--relative-actions", "--horizon", training_cases.HORIZON)
    return Run(output, base, dataset, ("--backbone", case.folder / "backbone", *groups))


def bare_smolvlm(folder):
    """Returns the tiny SmolVLA's backbone as a Hugging Face model of its own."""
    shutil.copytree(SMOLVLA / "backbone", folder)
    prefix, stored = "model.vlm_with_expert.vlm.", read_tensors(SMOLVLA / "checkpoint/model.safetensors")
    weights = {name.removeprefix(prefix): as_floats(one) for name, one in stored.items() if name.startswith(prefix)}
    write_tensors(folder / "model.safetensors", weights)
    with edit_json(folder / "config.json") as config:
        config["text_config"]["num_hidden_layers"] = 4
    return folder


def on_two_ranks(run, steps, *flags):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
        "--no-python",
    ]
    return ["env", "GLOO_SOCKET_IFNAME=lo", *launcher, *run.command(steps, *flags)]


def torchrun(run, steps, *flags):
    return report(subprocess.run(on_two_ranks(run, steps, *flags), capture_output=True, text=True, timeout=200))


@pytest.fixture(autouse=True)
def with_torch(monkeypatch):
    use_lowering("plain", monkeypatch)


def as_floats(tensor):
    return (tensor.astype("<u4") << 16).view("<f4") if tensor.dtype == np.uint16 else np.float32(tensor)


def relative_difference(tensors, expected):
    """Of all together."""
    assert tensors.keys() == expected.keys()
    given, wanted = (np.concatenate([as_floats(both[key]).ravel() for key in expected]) for both in (tensors, expected))
    return np.linalg.norm(given - wanted) / np.linalg.norm(wanted)
