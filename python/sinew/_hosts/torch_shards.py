"""Fully sharded data parallelism: each rank keeps some of the weights, and lends them to the others layer by layer.

PyTorch's FSDP wraps the modules that own the weights, but the engine's graph has no modules. Here each weight belongs
whole to one rank, as its optimiser state does without sharding, so both ways save the same checkpoints.
"""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.distributed as dist
from torch.utils.checkpoint import checkpoint


class Shards:
    def __init__(self, shapes: list[list[int]]) -> None:
        self.shapes, self.owners = shapes, [0] * len(shapes)
        loads = [0] * dist.get_world_size()
        for place in sorted(range(len(shapes)), key=lambda place: -math.prod(shapes[place])):
            self.owners[place] = owner = loads.index(min(loads))
            loads[owner] += math.prod(shapes[place])

    def is_own(self, place: int) -> bool:
        return bool(self.owners[place] == dist.get_rank())

    def run_graph(self, handle: int, weights: list[torch.Tensor], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        """Runs the staged batch. Every rank must call this at the same time. Another rank's weight is empty."""

        def run(part: int, *taken: torch.Tensor) -> Any:
            places = [place for place in torch.ops.sinew.given_to(handle, part) if place < len(weights)]
            lent = _Lend.apply(self, places, *(weights[place] for place in places)) if places else ()
            whole = dict(zip(places, lent, strict=True))
            torch.ops.sinew.bind(handle, [*(whole.get(place, own) for place, own in enumerate(weights)), *inputs])
            try:
                return torch.ops.sinew.run(handle, part, taken)
            finally:
                torch.ops.sinew.bind(handle, [*weights, *inputs])

        handed: list[torch.Tensor] = []
        for part in range(torch.ops.sinew.bind(handle, [*weights, *inputs])):
            # Recomputing a layer is what lets its weights go between the two passes.
            handed = checkpoint(run, part, *handed, use_reentrant=False, preserve_rng_state=False)
        return handed


class _Lend(torch.autograd.Function):  # type: ignore[misc]
    """Broadcasts one layer's weights from their owners, and sums the gradients back to them."""

    @staticmethod
    def forward(context: Any, shards: Shards, places: list[int], *kept: torch.Tensor) -> tuple[torch.Tensor, ...]:
        context.shards, context.places = shards, places
        whole = [
            own.detach() if shards.is_own(place) else own.new_empty(shards.shapes[place])
            for place, own in zip(places, kept, strict=True)
        ]
        _exchange(dist.broadcast, shards, places, whole)
        return tuple(whole)

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        shards, places = context.shards, context.places
        # The reduction works in place, and autograd may use a gradient twice.
        sums = [gradient.clone(memory_format=torch.contiguous_format) for gradient in gradients]
        _exchange(dist.reduce, shards, places, sums)
        return None, None, *(own if shards.is_own(place) else None for place, own in zip(places, sums, strict=True))


def _exchange(collective: Any, shards: Shards, places: list[int], tensors: list[torch.Tensor]) -> None:
    pairs = zip(places, tensors, strict=True)
    for work in [collective(tensor, shards.owners[place], async_op=True) for place, tensor in pairs]:
        work.wait()
