"""The full-size set-ups that the benchmark runs, and Sinew's goals for them."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

PROMPT = "pick up the black bowl between the plate and the ramekin and place it on the plate"
GROOT_PROMPT = "pick the pear from the counter and place it in the plate"

MAX_DIFFERENCE = 2e-4
MAX_LOAD_MS = 15000


@dataclass(frozen=True)
class Case:
    title: str
    _: KW_ONLY
    min_share_of_peak: float = 0
    min_speedup: float = 0
    max_rss_mb: int = 6500


@dataclass(frozen=True)
class PiCase(Case):
    kind: str
    state_dim: int
    action_dim: int
    masked_slots: int


PI_CASES = {
    "pi05": PiCase("π0.5, a masked third slot", "pi05", 8, 7, 1, min_share_of_peak=0.75, min_speedup=2),
    "pi05-unmasked": PiCase("π0.5, no masked slot", "pi05", 8, 7, 0),
    "pi0": PiCase("π0, no masked slot", "pi0", 6, 6, 0),
}
CASES = {**PI_CASES, "groot": Case("GR00T N1.6", min_share_of_peak=0.70, max_rss_mb=6000)}
