"""Has LeRobot 0.7 write a dataset, or train a new policy on it. default_training.py starts this."""

from __future__ import annotations

import argparse
import contextlib
import json
import resource
import sys
import time
from pathlib import Path

import torch
from lerobot.policies import factory

from oracles.upstream.lerobot_datasets import open_dataset, write_dataset


def train(args: argparse.Namespace) -> float:
    """Takes the steps of `lerobot-train` with its defaults, but on batches that were loaded beforehand."""
    # torchvision's own download of ImageNet's weights is left out, since the weights do not change the speed.
    options = {"load_vlm_weights": True} if args.action == "smolvla" else {"pretrained_backbone_weights": None}
    config = factory.make_policy_config(args.action, device="cpu", **options)
    dataset = open_dataset(args.dataset, config.chunk_size, decoder="pyav")
    policy = factory.make_policy(config, ds_meta=dataset.meta).train()
    before = factory.make_pre_post_processors(config, dataset_stats=dataset.meta.stats)[0]
    preset = config.get_optimizer_preset()
    optimizer = preset.build(policy.get_optim_params())
    batches = list(torch.utils.data.DataLoader(dataset, batch_size=args.batch_size))
    ends = []
    for batch in batches:
        policy(before(batch))[0].backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter())
    return float((len(ends) - 1) * args.batch_size / (ends[-1] - ends[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "smolvla", "act"])
    parser.add_argument("dataset", type=Path)
    for name in ("--frames", "--batch-size", "--threads"):
        parser.add_argument(name, type=int, required=True)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    with contextlib.redirect_stdout(sys.stderr):
        if args.action == "write":
            cameras = {f"observation.images.{name}": ("video", 640, 480) for name in ("front", "wrist")}
            write_dataset(args.dataset, cameras, [args.frames], dims=(6, 6))
            return
        rate = train(args)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6
    print(json.dumps({"samples_per_second": rate, "peak_rss_mb": peak_mb}))


if __name__ == "__main__":
    main()
