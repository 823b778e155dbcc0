"""The full-size set-ups that the benchmark runs, and Sinew's goals for them."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field

PROMPT = "pick up the black bowl between the plate and the ramekin and place it on the plate"
GROOT_PROMPT = "pick the pear from the counter and place it in the plate"

MAX_DIFFERENCE = 2e-4
MIN_THREAD_EFFICIENCY = 1.85 / 2
MAX_P99_OVER_MEDIAN = 1.1
MAX_INT8_RSS_MB = 3800
# Some goals depend on the CPU's matrix or dot-product instructions.
UNITS = {"amx": "amx", "avx512-bf16": "vnni", "avx512-vnni": "vnni", "avx-vnni": "vnni"}
HEADLINE = "pi05"

MIN_GPU_SPEEDUP = 8.3
MIN_GPU_BUSY = 0.94
MAX_GPU_MS = 15
MAX_PI05_CUDA_OPERATORS = 1500
MAX_SHARE_OF_OPERATORS = 0.25

# The keys are the number of masked camera slots.
MIN_TRAINING_SPEEDUP = {0: 1.4, 1: 1.8}
MIN_LOADER_SPEEDUP = 2
MIN_CACHED_SPEEDUP = 4  # This applies to SmolVLA, from its second epoch on.
MIN_ACT_TRAINING_SPEEDUP = 1.3

MAX_SERVER_MS = 1
MAX_GUARDS_MS = 0.2
MAX_MEMORY_GROWTH = 1.05

MIN_ANALYSIS_SPEEDUP = 50
MAX_ANALYSIS_MB = 1000
MAX_SLOWDOWN_PER_BYTE = 1.5  # This applies to a trace that is five times as large.
MAX_PROFILING_COST = 0.02

MIN_DIFF_SPEEDUP = 10
MAX_PORTING_MB = 300
MAX_DIFF_BASE_MB = 64  # This excludes the largest tensor of each dump.
MAX_SCAN_SECONDS = 5


@dataclass(frozen=True)
class Case:
    title: str
    _: KW_ONLY
    min_share_of_peak: float = 0.85
    min_share_of_roofline: float = 0.65  # This applies to int8.
    # These speed-ups are over the baseline's default settings, by units and precision. "any" stands for every CPU, and
    # "fastest" for the fastest precision that passes `sinew verify`.
    min_speedups: dict[tuple[str, str], float] = field(default_factory=dict)
    max_rss_mb: int = 6500
    max_load_ms: int = 15000
    fewest_runs: int = 1  # A short call needs many runs, or one slow spell would decide its median.


@dataclass(frozen=True)
class PiCase(Case):
    kind: str
    state_dim: int
    action_dim: int
    masked_slots: int


PI05_SPEEDUPS: dict[tuple[str, str], float] = {
    ("any", "f32"): 2,
    ("amx", "f32"): 4,
    ("amx", "bf16"): 12,
    ("amx", "int8"): 18,
    ("vnni", "int8"): 8,
}
PI_CASES = {
    "pi05": PiCase("π0.5", "pi05", 8, 7, 1, min_share_of_roofline=0.7, min_speedups=PI05_SPEEDUPS),
    "pi0": PiCase("π0", "pi0", 6, 6, 0),
}
# These have trained backbones, which come from the Hugging Face Hub.
PRETRAINED_CASES = {
    "smolvla": Case(
        "SmolVLA",
        min_share_of_peak=0.75,
        min_speedups={("amx", "int8"): 6, ("vnni", "int8"): 5},
        max_rss_mb=1500,
        max_load_ms=2000,
    ),
    "act": Case(
        "ACT",
        min_share_of_peak=0.75,
        min_speedups={("amx", "fastest"): 10, ("vnni", "fastest"): 4},
        max_rss_mb=400,
        max_load_ms=2000,
        fewest_runs=30,
    ),
}
CASES = {**PRETRAINED_CASES, **PI_CASES, "groot": Case("GR00T N1.6", min_share_of_peak=0.80, max_rss_mb=6000)}
