"""What is published about one coin."""

from typing import Literal, get_args

import msgspec

SCHEMA = 1

Verdict = Literal["undecided", "fair", "biased", "dependent"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
UNDECIDED, FAIR, BIASED, DEPENDENT = range(4)


class Summary(msgspec.Struct, gc=False):
    """A whole snapshot of one coin. docs/summaries.md defines the fields."""

    schema: int
    coin: str
    version: int
    flips: int
    heads: int
    tails: int
    prior: str
    alpha: float | None
    beta: float | None
    mean: float | None
    sd: float | None
    map: float | None
    level: float
    credible_low: float | None
    credible_high: float | None
    p_fair: float | None
    target: float | None
    tolerance: float | None
    safe_low: float
    safe_high: float
    verdict: Verdict
    changes: int
    recent_flips: int
    recent_heads: int
    recent_mean: float | None
    repeat_rate: float | None
    duplicates: int
    last_flip_at: int | None
