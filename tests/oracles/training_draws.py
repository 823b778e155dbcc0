"""What is random in Sinew's training with the seed 0, so that upstream can be given the same draws."""

from __future__ import annotations

from typing import Any

import numpy as np

ALL_BITS = 2**64 - 1


def split_mix(seed: int, numbers: Any) -> Any:
    x = np.uint64(seed) + (np.atleast_1d(np.uint64(numbers)) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x if np.ndim(numbers) else int(x[0])


def pinned_actions(position: int, max_delay: int) -> int:
    return int(split_mix(split_mix(0, ALL_BITS - 1), position)) % (max_delay + 1)


def dropout_seed(position: int) -> int:
    return int(split_mix(split_mix(0, ALL_BITS - 2), position)) | 1


def state_dropout_draws(position: int) -> list[float]:
    """Returns the two uniform numbers that decide whether GR00T N1.7 drops the state, and its embedding."""
    return [(split_mix(ALL_BITS - dropout_seed(position), draw) >> 11) / 2**53 for draw in range(2)]


def dropout_mask(position: int, site: int, rate: float, heads: int, rows: int, columns: int) -> np.ndarray:
    """Returns the factors of a sample's `site`th dropout, with the shape [heads, rows, columns]."""
    down, across = (
        split_mix(split_mix(dropout_seed(position), 2 * site + axis), np.arange(count)).astype(np.uint32) | np.uint32(1)
        for axis, count in enumerate([rows * heads, columns])
    )
    is_kept = np.outer(down, across).view(np.int32) >= np.floor((rate - 0.5) * 2**32)
    factors: np.ndarray = is_kept.reshape(rows, heads, columns).swapaxes(0, 1) * np.float32(1 / (1 - rate))
    return factors


def sketch(gradient: Any) -> np.ndarray:
    """Sums the values into 32 buckets with random signs. That keeps relative differences, in a small fixture."""
    values = np.asarray(gradient, np.float64).ravel()
    bits = split_mix(1, np.arange(values.size))
    signs = np.where(bits >> np.uint64(63), -1, 1)
    return np.bincount((bits % np.uint64(32)).astype(int), values * signs, 32).astype(np.float32)
