"""Writes a SmolVLA that can learn the tabletop on two cores: make_smolvla_base.py DATASET FOLDER

LeRobot joins the trained backbone to a new action expert. The vision encoder has never seen images of 64 pixels, so
it is fine-tuned here to locate the blocks. That takes far fewer samples than learning it through the expert.
"""

from __future__ import annotations

import sys
from pathlib import Path

import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.policies.smolvla.configuration_smolvla import SmolVLAConfig
from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy
from torch.nn import functional
from tqdm import trange

CAMERA, IMAGE, HORIZON, JOINTS, ACTION_DIM = "observation.images.front", 64, 4, 3, 4
STEPS, BATCH, ENCODER_RATE, HEAD_RATE = 1000, 32, 1.5e-5, 2e-4
# In later frames the arm already points at the block, so half of the samples are first frames.
FRAMES = torch.tensor([0, 0, 0, 0, 2, 4, 4, 6])


def new_policy() -> SmolVLAPolicy:
    config = SmolVLAConfig(
        input_features={
            CAMERA: PolicyFeature(FeatureType.VISUAL, (3, IMAGE, IMAGE)),
            "observation.state": PolicyFeature(FeatureType.STATE, (ACTION_DIM,)),
        },
        output_features={"action": PolicyFeature(FeatureType.ACTION, (ACTION_DIM,))},
        load_vlm_weights=True,
        resize_imgs_with_padding=(IMAGE, IMAGE),
        chunk_size=HORIZON,
        n_action_steps=HORIZON,
        # Padding dimensions and short periods only add noise, which the expert would have to learn to ignore.
        max_state_dim=ACTION_DIM,
        max_action_dim=ACTION_DIM,
        min_period=0.25,
        train_state_proj=False,  # The cache can then hold the whole backbone's result.
        device="cpu",
    )
    policy = SmolVLAPolicy(config).float()
    # At their usual size, the action embeddings are small next to the outputs of the expert's random layers.
    policy.model.action_time_mlp_in.weight.data *= 4
    policy.model.action_time_mlp_out.weight.data *= 4
    return policy


def draw_batch(dataset: LeRobotDataset) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns images, their tasks, and the first action of each episode, which holds the cup over the named block."""
    episodes = dataset.meta.episodes[torch.randint(dataset.num_episodes, (BATCH,)).tolist()]
    starts = torch.tensor(episodes["dataset_from_index"])
    offsets = FRAMES[torch.randint(len(FRAMES), (BATCH,))].minimum(torch.tensor(episodes["length"]) - 1)
    frames, firsts = dataset.hf_dataset[(starts + offsets).tolist()], dataset.hf_dataset[starts.tolist()]
    return torch.stack(frames[CAMERA]), torch.stack(frames["task_index"]), torch.stack(firsts["action"])[:, :JOINTS]


def teach_to_locate(policy: SmolVLAPolicy, dataset: LeRobotDataset) -> None:
    """Trains the vision encoder through a linear head for each task. The heads are then thrown away."""
    backbone = policy.model.vlm_with_expert
    vlm = backbone.get_vlm_model()
    encoder = torch.nn.ModuleList([vlm.vision_model, vlm.connector]).requires_grad_()
    heads = torch.nn.Linear(vlm.config.text_config.hidden_size, dataset.meta.total_tasks * JOINTS)
    for weight in heads.parameters():
        torch.nn.init.zeros_(weight)
    optimizer = torch.optim.Adam(
        [{"params": part.parameters()} for part in (encoder, heads)], betas=(0.9, 0.95), fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [ENCODER_RATE, HEAD_RATE], STEPS, pct_start=0.03, cycle_momentum=False
    )
    mean, deviation = (torch.tensor(dataset.meta.stats["action"][name][:JOINTS]).float() for name in ("mean", "std"))
    for _ in (progress := trange(STEPS, desc="Fine-tuning the vision encoder", mininterval=5)):
        images, tasks, actions = draw_batch(dataset)
        with torch.autocast("cpu", torch.bfloat16):
            tokens = backbone.embed_image(images * 2 - 1)[:, 0]
        predictions = heads(functional.rms_norm(tokens.float(), tokens.shape[-1:])).view(BATCH, -1, JOINTS)
        errors = predictions[torch.arange(BATCH), tasks] - (actions - mean) / deviation
        errors.square().mean().backward()
        torch.nn.utils.clip_grad_norm_([*encoder.parameters(), *heads.parameters()], 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        progress.set_postfix(radians=f"{(errors.detach() * deviation).abs().mean():.3f}", refresh=False)


def write_base(dataset: Path, folder: Path) -> None:
    torch.manual_seed(0)
    policy = new_policy()
    teach_to_locate(policy, LeRobotDataset("local/tabletop", root=dataset))
    unfinished = folder.with_suffix(".partial")
    policy.save_pretrained(unfinished)
    unfinished.rename(folder)


if __name__ == "__main__":
    write_base(Path(sys.argv[1]), Path(sys.argv[2]))
