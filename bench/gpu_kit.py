"""Packs what gpu_check needs on a machine with no network: Sinew ready-built, skeletons of checkpoints, and LeRobot."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from compare import ROOT, WORK, python_of, run
from skeletons import strip

KIT = ROOT / "build/gpu-kit/kit.tar.xz"
BUNDLE = ROOT / ".build-bundle"
MAX_MB = 42

# LeRobot as in env/lerobot.txt, and what its π0.5 needs besides PyTorch, NumPy and Pillow.
PEER = (
    "lerobot==0.5.1 transformers==5.3.0 tokenizers==0.22.2 huggingface_hub==1.33.0 draccus==0.10.0 "
    "anyio certifi click einops h11 httpcore httpx idna mergedeep mypy_extensions packaging pyyaml "
    "pyyaml-include==1.4.1 regex safetensors toml tqdm typing_inspect"
)


def write_full_size(name: str) -> Path:
    """Returns the checkpoint that `make bench` uses, and writes it unless it is there."""
    folder = WORK / name
    writers: dict[str, list[object]] = {
        "pi05": [python_of("lerobot"), ROOT / "bench/peer_worker.py", "write"],
        "groot": [python_of("test"), ROOT / "bench/groot_worker.py", "write"],
    }
    if not (folder / "observation.json").is_file():
        writer = writers.get(name) or [python_of("lerobot-new"), ROOT / "bench/pretrained_writer.py"]
        run(f"{name}: writing the checkpoint", *writer, folder, downloads=True)
    return folder


def write_thin(name: str) -> Path:
    if name != "pi05":
        return ROOT / "examples/self-test" / name
    folder = WORK / "thin" / name
    run(
        f"{name}: writing the checkpoint",
        python_of("lerobot"),
        ROOT / "bench/peer_worker.py",
        "write",
        folder,
        "--thin",
    )
    return folder


def write_dataset(folder: Path) -> None:
    """Writes the description and the empty files of the dataset that made_up_data.cpp invents."""
    cameras = [f"observation.images.{name}" for name in ("front", "wrist")]
    features = {camera: {"dtype": "video", "shape": [240, 320, 3]} for camera in cameras}
    features |= {name: {"dtype": "float32", "shape": [6]} for name in ("observation.state", "action")}
    info = {"codebase_version": "v2.1", "fps": 30, "chunks_size": 1000, "features": features}
    info |= {"data_path": "{episode_index}.parquet", "video_path": "{video_key}-{episode_index}.mp4"}
    task = "put the bowl on the plate"
    files = {
        "meta/info.json": info,
        "meta/episodes.jsonl": {"episode_index": 0, "tasks": [task], "length": 64},
        "meta/tasks.jsonl": {"task_index": 0, "task": task},
        **dict.fromkeys(["0.parquet", *(f"{camera}-0.mp4" for camera in cameras)], ""),
    }
    (folder / "meta").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


def build_data_readers(folder: Path) -> None:
    (digest,) = set(re.findall(r"SINEW_DATA_DIGEST=\W+(\w{64})", (BUNDLE / "build.ninja").read_text()))
    folder.mkdir()
    flags = ["-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", f'-DSINEW_DATA_DIGEST="{digest}"']
    source = [f"-I{ROOT / 'src'}", ROOT / "bench/made_up_data.cpp"]
    run("Building the dataset's readers", "g++", *flags, *source, "-o", folder / "libsinew_data.so")


def is_needed(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    unused = r"^(peer/bin|sinew/(include|lib/libsinew\.so.*))(/|$)"
    return None if re.search(unused, entry.name) else entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thin", action="store_true", help="pack tiny models, to test gpu_check without a GPU")
    parser.add_argument("--output", type=Path, default=KIT)
    args = parser.parse_args()
    args.output.parent.mkdir(parents=True, exist_ok=True)
    partial = args.output.with_suffix(".partial")
    with tempfile.TemporaryDirectory() as temporary:
        kit = Path(temporary)
        shutil.copytree(BUNDLE / "sinew", kit / "sinew", symlinks=True)
        build_data_readers(kit / "sinew/lib/sinew-data")
        write_dataset(kit / "dataset")
        for name in ("pi05", "smolvla", "act", "groot"):
            strip((write_thin if args.thin else write_full_size)(name), kit / "models" / name)
        (kit / "kit.json").write_text(json.dumps({"thin": args.thin}))
        flags = "--quiet --root-user-action ignore --no-deps --no-compile --only-binary :all: --target"
        run("Fetching LeRobot", sys.executable, "-m", "pip", "install", *flags.split(), kit / "peer", *PEER.split())
        print("Packing, which takes a few minutes", file=sys.stderr)
        with tarfile.open(partial, "w:xz") as archive:
            for part in sorted(kit.iterdir()):
                archive.add(part, part.name, filter=is_needed)
    if (size := partial.stat().st_size / 1e6) > MAX_MB:
        sys.exit(f"error: {partial} has {size:.0f} MB, past the limit of {MAX_MB}")
    print(f"{partial.rename(args.output)}: {size:.0f} MB")


if __name__ == "__main__":
    main()
