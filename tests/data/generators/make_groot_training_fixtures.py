"""Has Isaac-GR00T fine-tune N1.6 and N1.7, and writes its curves and sketches of its first gradients."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from data.generators.families.cases import ISAAC_GROOT
from data.generators.make_lerobot_releases import ROOT, Release, run_under

RELEASES = {"groot-n1.6": Release("groot"), "groot-n1.7": ISAAC_GROOT}


def run_trainer(command: str, name: str, checkout: Path, *files: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        words: list[str | Path] = ["-m", "oracles.upstream.groot_trainer", command, name, checkout.resolve(), *files]
        run_under(RELEASES[name], words, Path(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs=2, type=Path, help="of the last N1.6, and of N1.7 from June 2026")
    for name, checkout in zip(RELEASES, parser.parse_args().checkouts, strict=True):
        run_trainer("train", name, checkout, ROOT / f"tests/data/datasets/curve-{name}.safetensors")


if __name__ == "__main__":
    main()
