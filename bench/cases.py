"""The full-size set-ups that the benchmark runs, and Sinew's goals for them."""

from __future__ import annotations

from dataclasses import dataclass

PROMPT = "pick up the black bowl between the plate and the ramekin and place it on the plate"

MAX_DIFFERENCE = 2e-4
MAX_RSS_MB = 6500
MAX_LOAD_MS = 15000


@dataclass(frozen=True)
class Case:
    title: str
    kind: str
    state_dim: int
    action_dim: int
    masked_slots: int
    min_share_of_peak: float = 0
    min_speedup: float = 0


CASES = {
    "pi05": Case("π0.5, a masked third slot", "pi05", 8, 7, 1, min_share_of_peak=0.75, min_speedup=2),
    "pi05-unmasked": Case("π0.5, no masked slot", "pi05", 8, 7, 0),
    "pi0": Case("π0, no masked slot", "pi0", 6, 6, 0),
}
