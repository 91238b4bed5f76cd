"""Is this die fair?

The evidence is a coin's, with Dirichlets for Betas. A Dirichlet-multinomial is a product of
beta-binomials, each face against the faces after it, so a coin's exact sums serve.
"""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streams.core import evidence
from streams.core.errors import SettingError
from streams.core.events import MAX_FLIPS
from streams.core.native import Floats
from streams.core.posterior import describe
from streams.core.priors import parse_prior
from streams.core.words import counted, interval, percent, probability
from streams.questions import inputs, wording

MAX_FACES = 1000
_TOLERANCE = 0.1  # As for a coin: a tenth of the way from the stated chance to 0 or 1.
# The strengths of the two Dirichlets, per face: one about the stated chances, which finds a
# slight bias, and one about equal chances, which finds a gross one.
_NEAR_ROLLS, _BROAD_ROLLS = 16.0, 2.0
_MAX_WEIGHT_RATIO = 1e12


class Face(msgspec.Struct):
    face: str
    count: int
    stated: float
    mean: float
    sd: float
    credible_low: float
    credible_high: float
    safe_low: float
    safe_high: float
    """The safe intervals hold for all the faces at once."""


class Die(msgspec.Struct):
    rolls: int
    level: float
    verdict: Literal["undecided", "fair", "biased"]
    log10_evidence: float
    """Against exactly the stated chances."""
    faces: list[Face]

    def lines(self) -> list[str]:
        level = percent(self.level)
        heading = "face", "rolls", "stated", "mean", f"{level} credible", f"{level} safe"
        rows = [
            (
                face.face, f"{face.count:,}", probability(face.stated), probability(face.mean),
                interval(face.credible_low, face.credible_high),
                interval(face.safe_low, face.safe_high),
            )
            for face in self.faces
        ]  # fmt: skip
        return [
            f"{counted(self.rolls, 'roll')} of a die with {len(self.faces)} faces",
            f"Verdict: {self.verdict_in_words()}",
            *wording.columns([heading, *rows]),
            f"The evidence against the stated chances is {wording.odds(self.log10_evidence)}; "
            f"it takes {1 / (1 - self.level):.4g} to reject them.",
        ]

    def verdict_in_words(self) -> str:
        if self.verdict == "biased":
            return "biased: its faces do not have the stated chances"
        if self.verdict == "undecided":
            return "undecided: neither shown to be biased, nor yet to be fair"
        is_off = self.log10_evidence >= -math.log10(1 - self.level)
        return "fair within a tenth of each stated chance" + ", but not exactly" * is_off


def die(
    counts: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    faces: Sequence[str] | None = None,
    level: float = 0.95,
) -> Die:
    """Judge a die by how often each face came up. `weights` state its chances, if unequal.

    >>> die([5, 8, 9, 8, 10, 40]).verdict
    'biased'
    """
    seen = inputs.counts(counts, "a face's count").ravel()
    inputs.whole(len(seen), "the number of faces", 2, MAX_FACES)
    rolls = inputs.whole(seen.sum().item(), "the number of rolls")
    stated, level = _stated(weights, len(seen)), inputs.real(level, "the level", ends=False)
    names = face_names(len(seen) if faces is None else faces)
    if len(names) != len(seen):
        raise SettingError(f"there are {len(names)} faces but {len(seen)} counts; give one each")
    mixture, against = log_evidence(seen, stated)
    limit = -math.log(1 - level) - mixture
    safe = np.array([evidence.likely_biases(n, rolls - n, limit) for n in seen.tolist()])
    # Under the uniform Dirichlet, a face is a coin whose tails are all the other faces.
    own = describe(parse_prior(f"beta(1,{len(seen) - 1})"), seen, rolls - seen, level, (0, 1))
    columns = [stated, own.mean, own.sd, own.credible_low, own.credible_high, *safe.T]
    rows = zip(names, seen.tolist(), np.transpose(columns).tolist(), strict=True)
    is_fair = (abs(safe.T - stated) <= _TOLERANCE * np.minimum(stated, 1 - stated)).all()
    return Die(
        rolls, level,
        "fair" if is_fair else "biased" if against >= -math.log(1 - level) else "undecided",
        against / math.log(10),
        [Face(name, int(count), *figures) for name, count, figures in rows],
    )  # fmt: skip


def face_names(faces: int | str | Sequence[str]) -> list[str]:
    """From their number, or from the names themselves."""
    if isinstance(faces, int | str):
        size = inputs.whole(faces, "the number of faces", 2, MAX_FACES)
        return [str(number) for number in range(1, size + 1)]
    names = [str(face).strip() for face in faces]
    if len({name.casefold() for name in names} - {""}) < len(names):
        raise SettingError(f"the faces are {','.join(names)!r}; give each a name of its own")
    return names


def _stated(weights: ArrayLike | None, faces: int) -> Floats:
    given = np.ones(faces) if weights is None else inputs.numbers(weights, "a weight", MAX_FLIPS)
    shown = ",".join(f"{weight:g}" for weight in given.flat)
    if given.shape != (faces,):
        raise SettingError(f"the weights are {shown}; give one for each of the {faces} faces")
    if not given.min() > given.max() / _MAX_WEIGHT_RATIO:
        raise SettingError(f"the weights are {shown}; give every face a weight above 0")
    shares: Floats = given / given.sum()
    return shares


def log_evidence(counts: Floats, stated: Floats) -> tuple[float, float]:
    """The mixture's log-likelihood less the maximised one, and the log evidence itself."""
    splits = _splits(counts)
    near, broad = (
        sum(map(evidence.log_marginal, *splits, *_splits(shapes)))
        for shapes in (_NEAR_ROLLS * len(stated) * stated, np.full(len(stated), _BROAD_ROLLS))
    )
    mixture = float(np.logaddexp(near, broad)) - math.log(2)
    own, later = np.array(_splits(stated))
    fit = sum(map(evidence.shortfall, *splits, own / (own + later), later / (own + later)))
    return mixture, mixture + float(fit)


def _splits(values: Floats) -> tuple[list[float], list[float]]:
    """Each value but the last, and the sum of those after it."""
    return values[:-1].tolist(), values[:0:-1].cumsum()[::-1].tolist()
