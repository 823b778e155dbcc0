"""The part of `sinew train` that only Python offers: PyTorch's optimiser, recomputation, DDP and the process group.

The engine reads the data, builds the loss and keeps the run. It calls Learner's public methods by name.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from .._porting.snapshot import describe_machine
from .torch_shards import Shards

COLLECTIVES = {"cpu": "gloo", "cuda": "nccl", "npu": "hccl"}


class RefusalError(Exception):
    """An error that the user can fix."""


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


@contextlib.contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Gloo prints a message on standard output, which is reserved for the result."""
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(output, 1)
        os.close(output)


def _run_graph(handle: int, given: list[torch.Tensor], recomputes: bool = False) -> list[torch.Tensor]:
    """Runs one of the engine's graphs on the batch that the engine has staged for it."""

    def run(part: int, *taken: torch.Tensor) -> Any:
        return torch.ops.sinew.run(handle, part, taken)

    handed: list[torch.Tensor] = []
    for part in range(torch.ops.sinew.bind(handle, given)):
        if recomputes:
            handed = checkpoint(run, part, *handed, use_reentrant=False, preserve_rng_state=False)
        else:
            handed = run(part, *handed)
    return handed


def _engines_memory(address: int, like: torch.Tensor) -> torch.Tensor:
    dtype = torch.float32 if like.is_floating_point() else torch.int32
    return torch.frombuffer((ctypes.c_int32 * like.numel()).from_address(address), dtype=dtype).view(like.shape)


class Loss(torch.nn.Module):  # type: ignore[misc]
    """Returns the loss of each sample of the staged batch."""

    def __init__(self, handle: int, weights: list[torch.nn.Parameter], recomputes: bool, shards: Shards | None) -> None:
        super().__init__()
        self.shards = shards
        self.handle, self.weights, self.recomputes = handle, torch.nn.ParameterList(weights), recomputes

    def forward(self, noise: torch.Tensor, times: torch.Tensor, scale: float = 1) -> torch.Tensor:
        """`scale` makes up for the actions that the first term leaves out."""
        self.count = len(noise)
        if self.shards:
            first, *others = self.shards.run_graph(self.handle, [*self.weights], [noise, times])
        else:
            recomputes = self.recomputes and torch.is_grad_enabled()
            first, *others = _run_graph(self.handle, [*self.weights, noise, times], recomputes)
        return sum((term.float().mean((1, 2)) for term in others), first.mean((1, 2)) * scale)


class Learner:
    def join(self, device: str, threads: int, cores: int) -> dict[str, Any]:
        self.ranks = int(os.environ.get("WORLD_SIZE", 1))
        on_host = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if ":" in device and on_host > 1:
            raise RefusalError(f"each rank takes its own device, so give --device {device.split(':')[0]}")
        if device != "cpu" and ":" not in device:
            device += ":" + os.environ.get("LOCAL_RANK", "0")
        self.device = torch.device(device)
        self.accelerator = None if device == "cpu" else torch.get_device_module(self.device)
        if self.accelerator:
            self.accelerator.set_device(self.device)
        torch.set_num_threads(threads or max(1, cores // on_host))
        if self.ranks > 1:
            with _printing_to_stderr():
                # The other ranks wait while the first one writes a checkpoint.
                dist.init_process_group(COLLECTIVES[self.device.type], timeout=timedelta(hours=1))
        rank = dist.get_rank() if self.ranks > 1 else 0
        return {"rank": rank, "ranks": self.ranks, "ranks_on_host": on_host, "device": device}

    def start(
        self,
        handle: int,
        shapes: list[tuple[str, list[int], float, float]],
        noise_shape: list[int],
        time_distribution: tuple[float, float, float],
        recomputes: bool,
        is_sharded: bool,
        step: int,
        betas: tuple[float, float],
        epsilon: float,
        weight_decay: float,
        clip: float,
        ema: float,
    ) -> list[tuple[str, str]]:
        """Sets up the weights and the optimiser. Returns the kinds and names of the state that this rank keeps.

        `shapes` has each weight's name and shape, and its factors for the learning rate and the weight decay.
        """
        self.noise_shape, self.clip, self.ema = noise_shape, clip or math.inf, ema
        self.time_distribution = time_distribution
        self.shards = Shards([shape for _, shape, *_ in shapes]) if is_sharded and self.ranks > 1 else None
        self.uses_ddp = self.ranks > 1 and not self.shards
        self.weights = {
            name: torch.nn.Parameter(
                torch.empty(0 if self.shards and not self.shards.is_own(place) else shape, device=self.device)
            )
            for place, (name, shape, *_) in enumerate(shapes)
        }
        self.loss = self.shared_loss = Loss(handle, list(self.weights.values()), recomputes, self.shards)
        alike: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
        for name, _, rate, decay in shapes:
            alike.setdefault((rate, decay), []).extend([self.weights[name]] if self.weights[name].numel() else [])
        self.rate_factors = [rate for rate, _ in alike]
        groups = [{"params": own, "weight_decay": weight_decay * decay} for (_, decay), own in alike.items()]
        options = {"betas": tuple(betas), "eps": epsilon, "fused": True}
        if not self.uses_ddp:
            self.optimizer = local = torch.optim.AdamW(groups, **options)
        else:
            from torch.distributed.optim import ZeroRedundancyOptimizer  # This is slow to import.

            self.shared_loss = DistributedDataParallel(self.loss, gradient_as_bucket_view=True, init_sync=False)
            self.optimizer = ZeroRedundancyOptimizer(groups, torch.optim.AdamW, **options)
            local = self.optimizer.optim

        # Create the moments now, so that a resumed run can load them and a trial of batch sizes counts their memory.
        own = {id(weight) for group in local.param_groups for weight in group["params"]}
        self.state: dict[str, dict[str, torch.Tensor]] = {}
        for name, weight in self.weights.items():
            if id(weight) in own:
                moments = {kind: torch.zeros_like(weight) for kind in ("exp_avg", "exp_avg_sq")}
                local.state[weight] = moments | {"step": torch.full((), float(step), device=self.device)}
                self.state[name] = moments | {"weights": weight} | ({"ema": torch.empty_like(weight)} if ema else {})
        self.gradients: torch.Tensor | None = None
        return [(kind, name) for name, kinds in self.state.items() for kind in kinds]

    def _both_sides(self, kind: str, name: str, address: int) -> tuple[torch.Tensor, torch.Tensor]:
        weight = self.weights[name]
        own = (weight if kind == "weights" else weight.grad if kind == "gradient" else self.state[name][kind]).detach()
        return own, _engines_memory(address, own)

    def put(self, kind: str, name: str, address: int) -> None:
        own, engines = self._both_sides(kind, name, address)
        own.copy_(engines)

    def get(self, kind: str, name: str, address: int) -> None:
        own, engines = self._both_sides(kind, name, address)
        engines.copy_(own)

    def compute_frozen(self, handle: int, addresses: list[int]) -> None:
        with torch.no_grad():
            for result, address in zip(_run_graph(handle, []), addresses, strict=True):
                _engines_memory(address, result).copy_(result)

    def release_memory(self) -> None:
        """Frees what the allocator keeps for the next step's activations."""
        if self.accelerator:
            self.accelerator.empty_cache()
        torch.ops.sinew.release_freed_pages()

    def describe_setup(self) -> Any:
        return describe_machine()

    def greatest(self, value: float) -> float:
        if self.ranks == 1:
            return value
        tensor = torch.tensor([value], dtype=torch.float32).to(self.device)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return float(tensor)

    def draw(self, seed: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Draws noise and times. Beta(alpha, 1) has the distribution function t ** alpha, which is easy to invert."""
        alpha, scale, offset = self.time_distribution
        generator = torch.Generator(self.device).manual_seed(seed)
        noise = torch.randn(count, *self.noise_shape, generator=generator, device=self.device)
        uniform = torch.rand(count, 1, 1, generator=generator, device=self.device)
        return noise, uniform ** (1 / alpha) * scale + offset

    def begin(self, seed: int, total: int, scale: float) -> None:
        """Each rank draws for the whole step, so a sample's noise does not depend on who computes it."""
        self.scale = scale
        self.noise, self.times = self.draw(seed, total)
        self.losses = torch.zeros(total, device=self.device)

    def backward(self, first: int, count: int, reduces: bool) -> None:
        own = slice(first, first + count)
        with contextlib.nullcontext() if reduces or not self.uses_ddp else self.shared_loss.no_sync():
            losses = self.shared_loss(self.noise[own], self.times[own], self.scale)
            # DDP divides the gradients by the number of ranks.
            (losses.sum() * ((self.ranks if self.uses_ddp else 1) / len(self.losses))).backward()
        self.losses[own] = losses.detach()

    def forward(self, first: int, count: int) -> None:
        own = slice(first, first + count)
        with torch.no_grad():
            self.losses[own] = self.loss(self.noise[own], self.times[own], self.scale)

    def repeat_forward(self) -> None:
        """Runs the last batch again, so that a rank with no batch left still lends its weights."""
        with torch.no_grad():
            self.loss(*self.draw(0, self.loss.count))

    def mean_loss(self) -> float | None:
        if self.ranks > 1:
            dist.all_reduce(self.losses)
        return _finite(float(self.losses.mean()))

    def swap_average(self) -> None:
        """Exchanges the weights with their moving average, of which each rank holds only its own share."""
        for name, weight in self.weights.items() if self.ema else ():
            if name in self.state:
                before = weight.data.clone()
                weight.data.copy_(self.state[name]["ema"])
                self.state[name]["ema"].copy_(before)
            else:
                weight.data.zero_()
            if self.uses_ddp:
                dist.all_reduce(weight.data)

    def _clip_gradients(self) -> torch.Tensor:
        weights = [weight for weight in self.weights.values() if weight.grad is not None]
        foreach = self.device.type != "npu"
        norm = torch.nn.utils.get_total_norm([weight.grad for weight in weights], foreach=foreach).to(self.device)
        if self.shards:
            dist.all_reduce(squares := norm.square())
            norm = squares.sqrt()
        torch.nn.utils.clip_grads_with_norm_(weights, self.clip, norm, foreach=foreach)
        return norm

    def update(self, rate: float, must_stop: bool) -> dict[str, Any]:
        """Takes an optimiser step, but changes nothing if the loss or the gradient is not finite."""
        shared = torch.cat([self.losses, self.losses.new_full((1,), must_stop)])
        if self.ranks > 1:
            dist.all_reduce(shared)
        *losses, stops, norm = torch.cat([shared, self._clip_gradients()[None]]).tolist()
        loss = sum(losses) / len(losses)
        if math.isfinite(loss + norm):
            for group, factor in zip(self.optimizer.param_groups, self.rate_factors, strict=True):
                group["lr"] = rate * factor
            self.optimizer.step()
            for kinds in self.state.values() if self.ema else ():
                kinds["ema"].lerp_(kinds["weights"].detach(), 1 - self.ema)
        self.loss.zero_grad(set_to_none=not self.uses_ddp)  # With DDP, the gradients are views of its buckets.
        result = {"loss": _finite(loss), "gradient_norm": _finite(norm), "must_stop": stops > 0}
        if self.accelerator:
            result |= {
                "allocated": self.accelerator.max_memory_allocated(),
                "reserved": self.accelerator.memory_reserved(),
            }
        return result | {"not_finite": [place for place, own in enumerate(losses) if not math.isfinite(own)]}

    def measure(self, count: int) -> float | None:
        """Returns the seconds that the staged batch takes, or None if it leaves no memory for longer prompts."""
        seconds: list[float] = []
        try:
            while len(seconds) < 2 or (len(seconds) < 5 and sum(seconds) < 1):
                start = time.perf_counter()
                self.loss(*self.draw(0, count)).sum().backward()
                if self.accelerator:
                    self.accelerator.synchronize()
                seconds.append(time.perf_counter() - start)
        except torch.OutOfMemoryError:
            seconds = []
        self.loss.zero_grad()
        if self.accelerator:
            peak = self.accelerator.max_memory_allocated()
            self.accelerator.empty_cache()
            self.accelerator.reset_peak_memory_stats()
            if peak > 0.9 * self.accelerator.mem_get_info()[1]:
                return None
        return min(seconds, default=None)

    def compare_gradients(self) -> float | None:
        """Returns the relative difference between the staged sample's gradients and those of the previous call."""
        try:
            self.loss(*self.draw(0, 1)).sum().backward()
            own = [weight.grad for weight in self.weights.values() if weight.grad is not None]
            gradients = torch.cat([gradient.flatten()[:4096] for gradient in own]).cpu()
        finally:
            self.loss.zero_grad()
        before, self.gradients = self.gradients, gradients
        return None if before is None else _finite(float((gradients - before).norm() / before.norm()))

    def leave(self) -> None:
        if dist.is_available() and dist.is_initialized():
            dist.destroy_process_group()
