"""Runs libFuzzer on each reader of requests and files. What it learns, and what it finds, stays in build/fuzz."""

from __future__ import annotations

import argparse
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import msgpack
import numpy as np
from openpi_client import msgpack_numpy
from PIL import Image

from oracles import lerobot_client
from oracles.groot import oracle
from oracles.serving_clients import GROOT_ENCODINGS, ZEROMQ_HELLO, as_groot_batch, get_action, read_observation

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build/fuzz"
DATA = ROOT / "tests/data"


@dataclass(frozen=True)
class Run:
    """`file` is the one of the case that the fuzzer replaces, and is a seed too."""

    target: str
    case: Path
    file: str = ""
    seeds: list[bytes] = field(default_factory=list)


def prepare_case(source: Path, folder: Path) -> Path:
    shutil.copytree(source, folder)
    shutil.copy(DATA / "tokenizer/tokenizer.json", folder / "checkpoint")
    observation = json.loads((folder / "observation.json").read_text())
    observation["images"] = dict.fromkeys(observation["images"], str(DATA / "lerobot/small.png"))
    (folder / "observation.json").write_text(json.dumps(observation))
    return folder


def picture(kind: str, **options: object) -> bytes:
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(DATA / "lerobot/small.png").resize((5, 4)).save(file := io.BytesIO(), kind, exif=exif, **options)
    return file.getvalue()


def requests_for(case: Path, width: int) -> tuple[list[bytes], list[bytes]]:
    given = {k: v[:2, :2] if np.ndim(v) == 3 else v for k, v in read_observation(case / "observation.json").items()}
    camera = next(key for key, value in given.items() if np.ndim(value) == 3)
    rtc = {"remaining": np.ones((2, width), "f2"), "delay": np.int8(1), "mode": "guided", "schedule": "exp"}
    changes: list[dict[str, object]] = [
        {"rtc": rtc, "seed": 1},
        {camera: picture("PNG")},
        {camera: given[camera].T / 255, "prompt": np.array("é")},
    ]
    batched = get_action(as_groot_batch([given] * 2), rtc=rtc | {"remaining": np.ones((2, 1, width)), "delay": 1})
    packed = [msgpack.packb(batched, default=encode) for encode, _ in GROOT_ENCODINGS.values()]
    return [msgpack_numpy.packb(given | change) for change in changes], [*packed, msgpack.packb({"endpoint": "ping"})]


def lerobot_requests() -> list[bytes]:
    def feature(name: str, shape: list[int]) -> dict[str, object]:
        kind: dict[str, object] = {"dtype": "uint8", "kind": "rgb", "names": []}
        if len(shape) == 1:
            kind = {"dtype": "float32", "kind": "tensor", "names": [f"joint_{i}" for i in range(shape[0])]}
        return {"name": name, "shape": shape, "semantics": "arm"} | kind

    state, camera = "observation.state", "observation.images.a"
    offered = {"features": [feature(state, [5]), feature(camera, [4, 5, 3])], "action_feature": feature("action", [4])}
    descriptor = {"semantics": "arm", "capabilities": offered | {"action_interval": 1 / 30}}
    seeds = [lerobot_client.pack("open", lerobot_client.open_body(descriptor, "chunk") | {"required_capabilities": []})]
    jpeg = {"__lerobot_type__": "rgb", "encoding": "jpeg", "dtype": "uint8", "channel_order": "RGB"}
    for image in (np.ones((4, 5, 3), "u1"), jpeg | {"data": picture("JPEG")}):
        body = lerobot_client.observation_body("artifact", {state: np.ones(5, "f4"), camera: image}, "go", 1)
        seeds.append(lerobot_client.pack("observation", body | {"canonical_continuation": np.ones((2, 4), "f4")}))
    return seeds


def all_runs(scratch: Path) -> dict[str, Run]:
    pi = prepare_case(DATA / "lerobot/pi0-relative-min-max", scratch / "pi")
    peft = prepare_case(DATA / "lerobot-releases/peft-pi0", scratch / "peft")
    aloha = prepare_case(DATA / "openpi/pytorch-pi05-aloha", scratch / "aloha")
    (aloha / "checkpoint/robot.json").write_text('{"version": 1, "preset": "pi05_aloha", "horizon": 5, "delta": null}')
    width = oracle.write_case("end-effectors", groot := scratch / "groot").actions.shape[1]
    store = DATA / "openpi/deep-store"
    zarray = {"zarr_format": 2, "shape": [3, 2], "chunks": [2, 2], "dtype": "<f4", "compressor": None, "order": "C"}
    limits = b'{"version": 1, "min": [0, null, 1, 2], "max": 3, "max_step": 1, "from_state": true}'
    sub_tasks = b'{"episode_index": 1, "length": 4, "sub_tasks": [{"start": 1, "end": 3, "text": "lift"}]}'
    np.save(noise := io.BytesIO(), np.ones((2, 3), ">f2", order="F"))

    def of_checkpoint(case: Path, pattern: str) -> Run:
        return Run("checkpoint", case, str(next(case.glob(pattern)).relative_to(case)))

    return {
        "openpi-request": Run("openpi-request", pi, seeds=requests_for(pi, 4)[0]),
        "groot-request": Run("groot-request", groot, seeds=requests_for(groot, width)[1]),
        "lerobot-request": Run("lerobot-request", pi, seeds=lerobot_requests()),
        "zmtp": Run(
            "zmtp", pi, seeds=[b"\x07" + ZEROMQ_HELLO + b"\x04\x07\x04PING\0\0\x01\x00\x02" + bytes(7) + b"\x02ab"]
        ),
        "action-limits": Run("action-limits", pi, "limits.json", [limits]),
        "json": Run("json", pi, "checkpoint/config.json", [b'[NaN, -Infinity, "a\\"NaN"]']),
        "npy": Run("npy", pi, "other.npy", [noise.getvalue()]),
        "image": Run("image", pi, seeds=[picture("PNG"), picture("JPEG"), picture("JPEG", progressive=True)]),
        "observation": Run("observation", pi, "observation.json"),
        "recipe": Run("recipe", pi, "recipe.json", [(DATA / "recipe.json").read_bytes()]),
        "safetensors": Run("safetensors", pi, of_checkpoint(pi, "*/policy_post*.safetensors").file),
        "profile": Run("profile", pi, "profile", [file.read_bytes() for file in (DATA / "profiles").iterdir()]),
        "pt": Run("pt", pi, seeds=[(DATA / "dump/tensor.pt").read_bytes()]),
        "dump": Run("dump", pi, "dump.json", [(DATA / "dump/dump.json").read_bytes()]),
        "ocdbt": Run("ocdbt", store, "manifest.ocdbt", [min((f.read_bytes() for f in store.glob("d/*")), key=len)]),
        "zarr": Run("zarr", pi, seeds=[json.dumps(zarray).encode() + bytes(17)]),
        "weight-cache": Run("weight-cache", pi, seeds=[bytes(128)]),
        "dataset-info": Run("dataset", DATA / "datasets/v3.0-av1", "meta/info.json"),
        "dataset-episodes": Run("dataset", DATA / "datasets/v2.1-av1", "meta/episodes.jsonl", [sub_tasks]),
        "lerobot-config": of_checkpoint(pi, "*/config.json"),
        "lerobot-pipeline": of_checkpoint(pi, "*/policy_preprocessor.json"),
        "peft-config": of_checkpoint(peft, "*/adapter_config.json"),
        "tokenizer": of_checkpoint(pi, "*/tokenizer.json"),
        "robot-file": of_checkpoint(aloha, "*/robot.json"),
        "openpi-statistics": of_checkpoint(aloha, "**/norm_stats.json"),
        "groot-config": of_checkpoint(groot, "checkpoint/config.json"),
        "groot-processor": of_checkpoint(groot, "*/processor_config.json"),
        "groot-vocabulary": of_checkpoint(groot, "*/vocab.json"),
        "groot-merges": of_checkpoint(groot, "*/merges.txt"),
    }


def fuzz(name: str, run: Run, seconds: int) -> bool:
    (corpus := WORK / "corpus" / name).mkdir(parents=True, exist_ok=True)
    own = [(run.case / run.file).read_bytes()] if (run.case / run.file).is_file() else []
    for number, seed in enumerate(run.seeds + own):
        (corpus / f"seed-{number}").write_bytes(seed)
    with tempfile.TemporaryDirectory() as scratch:
        case = shutil.copytree(run.case, Path(scratch) / "case")
        variables = {"SINEW_FUZZ_TARGET": run.target, "SINEW_FUZZ_CASE": str(case), "SINEW_FUZZ_FILE": run.file}
        variables["SINEW_DATA"] = str(ROOT / "build/lib/sinew-data")
        variables |= {"HF_HUB_OFFLINE": "1", "ASAN_SYMBOLIZER_PATH": str(ROOT / ".deps/fuzz/bin/llvm-symbolizer")}
        flags = [f"-max_total_time={seconds}", "-timeout=60", "-close_fd_mask=2", f"-artifact_prefix={WORK}/{name}-"]
        command = [str(WORK / "bin/sinew_fuzzer"), str(corpus), *flags]
        result = subprocess.run(
            command, cwd=case, env=os.environ | variables, capture_output=True, text=True, errors="replace"
        )
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr)
    is_clean = result.returncode == 0
    print(
        f"{name}: {done[1]} inputs, {done[2]} edges"
        if done and is_clean
        else f"{name} FAILED\n{result.stderr[-5000:]}",
        flush=True,
    )
    return is_clean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--seconds", type=int, default=30, help="for each")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        runs = all_runs(Path(scratch))
        if not runs.keys() >= set(args.names):
            parser.error(f"the names are {', '.join(runs)}")
        results = list(pool.map(lambda name: fuzz(name, runs[name], args.seconds), args.names or runs))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
