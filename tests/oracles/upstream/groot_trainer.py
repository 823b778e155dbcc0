"""Fine-tunes with Isaac-GR00T's own loader, processor and model, or runs a fine-tuned policy in it.

groot_trainer.py train CASE CHECKOUT OUTPUT.safetensors
groot_trainer.py infer CASE CHECKOUT CHECKPOINT OBSERVATION.json NOISE.npy ACTIONS.npy

It writes into the working directory. Nothing here calls Sinew.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import av
import numpy as np
import torch
import transformers
from safetensors.numpy import save_file

from oracles import training_draws
from oracles.groot import training_cases
from oracles.groot.training_cases import BATCH, CASES, STEPS
from oracles.upstream import groot_peer, small_backbones

TAG = "new_embodiment"


def load_peer(name: str, checkout: Path, checkpoint: Path, embodiment: str) -> groot_peer.Peer:
    backbone = CASES[name].folder / "backbone"
    if name == "groot-n1.6":
        return groot_peer.Peer(checkout, checkpoint, embodiment, "float32", backbone)
    # When it is offline, transformers takes a relative folder for the model of that name.
    link = Path(small_backbones.COSMOS)
    if not link.exists():
        link.parent.mkdir()
        link.symlink_to(backbone)
    qwen = transformers.Qwen3VLForConditionalGeneration
    with mock.patch.object(qwen, "from_pretrained", return_value=qwen(transformers.AutoConfig.from_pretrained(link))):
        return groot_peer.PeerForN17(checkout, checkpoint, embodiment, "float32")


def decode(file: str, indices: Any, **_: object) -> np.ndarray:
    """Stands in for TorchCodec, which does not load with the CPU build of PyTorch."""
    with av.open(file) as video:
        frames: np.ndarray = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])[indices]
    return frames


def open_dataset(name: str, checkout: Path, processor: Any) -> tuple[Any, list[tuple[Any, int]]]:
    """Returns the dataset, and the episode and the step of each of its samples in order."""
    tag = groot_peer.import_from(checkout, "data.embodiment_tags").EmbodimentTag(TAG)
    config = groot_peer.import_from(checkout, "data.utils").parse_modality_configs({TAG: CASES[name].modalities})[TAG]
    groot_peer.import_from(checkout, "configs.data.embodiment_configs").register_modality_config(config, tag)
    folder, statistics = training_cases.write_dataset(Path("dataset")), groot_peer.import_from(checkout, "data.stats")
    statistics.generate_stats(folder)
    statistics.generate_rel_stats(folder, tag)
    datasets = groot_peer.import_from(checkout, "data.dataset.sharded_single_step_dataset")
    dataset = datasets.ShardedSingleStepDataset(folder, tag, config)
    processor.modality_configs[TAG] = processor.state_action_processor.modality_configs[TAG] = config
    processor.set_statistics({TAG: dataset.get_dataset_statistics()})
    processor.train()
    processor.train_image_transform = processor.eval_image_transform
    dataset.processor, loader = processor, dataset.episode_loader
    with mock.patch.object(sys.modules[type(loader).__module__], "get_frames_by_indices", decode):
        episodes = [loader[number] for number in range(len(loader))]
    steps = [(one, at) for i, one in enumerate(episodes) for at in range(dataset.get_effective_episode_length(i))]
    return dataset, steps


@contextlib.contextmanager
def given_draws(head: Any, position: int, noise: Any, time: Any) -> Iterator[None]:
    sites, (of_state, of_embedding) = itertools.count(), training_draws.state_dropout_draws(position)

    def drop(x: Any, p: float, training: bool, *_: object) -> Any:
        if not training or p == 0:
            return x
        return x * torch.from_numpy(training_draws.dropout_mask(position, next(sites), p, *x.shape))

    with (
        mock.patch("random.random", return_value=of_state),
        mock.patch("torch.rand", return_value=torch.tensor([of_embedding])),
        mock.patch("torch.randn", return_value=noise),
        mock.patch.object(head, "sample_time", return_value=time),
        mock.patch("torch.nn.functional.dropout", drop),
    ):
        yield


def train(name: str, checkout: Path, output: Path) -> None:
    peer = load_peer(name, checkout, training_cases.write_base(name, Path("base")), CASES[name].known_embodiment)
    model, processor = peer.policy.model.train(), peer.policy.processor
    defaults = groot_peer.import_from(checkout, "configs.finetune_config").FinetuneConfig
    model.action_head.state_dropout_prob = processor.state_dropout_prob = defaults.state_dropout_prob
    dataset, steps = open_dataset(name, checkout, processor)
    settings = {key: getattr(defaults, key) for key in ("learning_rate", "weight_decay", "warmup_ratio")}
    arguments = transformers.TrainingArguments("unused", lr_scheduler_type="cosine", report_to="none", **settings)
    trainer = transformers.Trainer(model, arguments)
    trainer.create_optimizer_and_scheduler(STEPS)

    def add_gradients(step: int, noise: Any, times: Any) -> float:
        """Takes each sample alone, because upstream's results depend on how a batch's prompts are padded."""
        total = 0.0
        for i in range(BATCH):
            position = step * BATCH + i
            with peer.attention, given_draws(model.action_head, position, noise[i : i + 1], times[i : i + 1]):
                sample = dataset.get_datapoint(*steps[position % len(steps)])
                loss = model(**processor.collator([sample]))["loss"] / BATCH
            loss.backward()
            total += loss.item()
        return total

    def sketch_gradients(prefix: str) -> dict[str, Any]:
        moved = {key: one.grad for key, one in model.named_parameters() if one.grad is not None and one.grad.any()}
        # Only the trained embodiment and the tokens in use have gradients.
        moved = {key: one[one.flatten(1).any(1)] if is_sparse(key) else one for key, one in moved.items()}
        return {prefix + key: training_draws.sketch(one) for key, one in moved.items()}

    def is_sparse(key: str) -> bool:
        return key.endswith((".W", ".b", "embed_tokens.weight"))

    random, curve = np.random.default_rng(0), []
    tensors: dict[str, Any] = {}
    for step in range(STEPS):
        shape = (BATCH, model.config.action_horizon, model.config.max_action_dim)
        drawn = (
            torch.from_numpy(random.standard_normal(shape, np.float32)),
            torch.from_numpy(random.random(BATCH, np.float32)),
        )
        if step == 0:
            frozen = [one.requires_grad_() for one in model.parameters() if not one.requires_grad]
            add_gradients(0, *drawn)
            tensors |= sketch_gradients("full.")
            model.zero_grad()
            for one in frozen:
                one.requires_grad_(False)
        loss = add_gradients(step, *drawn)
        if step == 0:
            tensors |= sketch_gradients("expert.")
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), arguments.max_grad_norm)
        curve.append((loss, norm.item(), trainer.optimizer.param_groups[0]["lr"]))
        trainer.optimizer.step()
        trainer.lr_scheduler.step()
        model.zero_grad()
    tensors |= dict(zip(("loss", "gradient_norm", "learning_rate"), np.array(curve, np.float32).T.copy(), strict=True))
    tensors["action_decoder"] = model.action_head.action_decoder.layer2.W.detach().numpy()
    save_file(tensors, output)


def infer(name: str, checkout: Path, checkpoint: Path, observation: Path, noise: Path, actions: Path) -> None:
    peer = load_peer(name, checkout, checkpoint, TAG)
    np.save(actions, peer.infer(peer.read_observation(observation), np.load(noise)))


if __name__ == "__main__":
    command: Any = {"train": train, "infer": infer}[sys.argv[1]]
    command(sys.argv[2], *map(Path, sys.argv[3:]))
