"""Columns of tokens to a Batch, asking the rules about each distinct token once.

Nothing is rejected here. A record with any doubt about it is left out, for the caller to
read by itself and so learn the reason.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

import msgspec
import numpy as np

from streams.core.batch import Batch
from streams.core.events import COUNTS, MAX_NAME_BYTES, SEQUENCE, Flips
from streams.core.names import Names, distinct
from streams.core.native import Flags, Ints
from streams.core.spans import Spans
from streams.wire import syntax
from streams.wire.rules import NO_FLIPS, Rules, boot_number, coin_name
from streams.wire.tokens import NO_MATCH, are_plain_strings, naturals

Value = TypeVar("Value")

# So few digits that no rule on the size of a count or a seq can apply.
_COUNT_DIGITS, _SEQ_DIGITS = 14, 18
_REMEMBERED_TOKENS = 1 << 16


def judge_columns(
    rules: Rules, tokens: dict[str, Spans], keys: Spans, places: Ints
) -> tuple[Batch, Flags]:
    """Return the events of the records that are plainly good, and which those are.

    The records all have the same roles, in a combination that the rules have accepted.
    The role `bare` is a whole value that is no object.
    """
    good = np.ones(len(places), np.bool_)
    if "coin" in tokens:
        names, coin = _coins(tokens["coin"], good)
    else:
        found, coin = distinct(keys)
        names = Spans.of(_judge(found, rules.coin_from_key, b"", coin, good))
    batch = Batch(names, coin, np.empty(0, np.uint8), places)
    if "heads" in tokens:
        _set_counts(batch, tokens, good)
    elif "bare" in tokens:
        set_outcomes(batch, *distinct(tokens["bare"]), lambda v: rules.bare(syntax.unwrap(v)), good)
    else:
        (role,) = tokens.keys() & {"outcome", "flips", "bytes"}
        set_outcomes(batch, *distinct(tokens[role]), _of_json(partial(rules.flips, role)), good)
    if "boot" in tokens and "seq" in tokens:
        found, which = distinct(tokens["boot"])
        batch.boot = np.array(_judge(found, _boot, 0, which, good), np.int64)[which]
        batch.seq = _naturals(tokens["seq"], _SEQ_DIGITS, good)
    return (batch if good.all() else batch.take(good)), good


def set_outcomes(
    batch: Batch, found: Spans, which: Ints, rule: Callable[[bytes], Flips], good: Flags
) -> None:
    """Give each event the outcomes that the rule reads in `found[which]`."""
    kind, flips, heads, bits = zip(*_judge(found, rule, NO_FLIPS, which, good), strict=True)
    batch.kind = np.array(kind, np.uint8).take(which)
    if max(kind) >= SEQUENCE:
        batch.flips, batch.heads = np.array(flips)[which], np.array(heads)[which]
        batch.bits = Spans.of(bits).take(which).joined()


def _of_json(rule: Callable[[Any], Value]) -> Callable[[bytes], Value]:
    return lambda token: rule(msgspec.json.decode(token))


_coin = lru_cache(_REMEMBERED_TOKENS)(_of_json(coin_name))
_boot = lru_cache(_REMEMBERED_TOKENS)(_of_json(boot_number))


def _judge(
    found: Spans, rule: Callable[[bytes], Value], stand_in: Value, which: Ints, good: Flags
) -> list[Value]:
    """Apply a rule to distinct tokens. Clear `good` wherever `which` names one that fails."""
    values, failed = [], []
    for token in found.tolist():
        try:
            values.append(rule(token))
        except syntax.Unreadable:
            failed.append(len(values))
            values.append(stand_in)
    if failed:
        good &= ~np.isin(which, failed, kind="table")
    return values


def _coins(tokens: Spans, good: Flags) -> tuple[Spans, Ints]:
    found, which = distinct(tokens)
    unquoted = Spans(found.data, found.start + 1, found.stop - 1)
    sizes = unquoted.sizes()
    plain = are_plain_strings(found) & (sizes >= 1) & (sizes <= MAX_NAME_BYTES)
    if plain.all():
        return unquoted, which
    # One name can be spelled in several ways, such as 7, "7" and "\u0037".
    names, numbers = Names(), np.empty(found.size, np.int64)
    others, readable = np.flatnonzero(~plain), np.ones(found.size, np.bool_)
    judged = _judge(found.take(others), _coin, b"", np.cumsum(~plain) * ~plain - 1, readable)
    numbers[plain], numbers[others] = names.add(unquoted.take(plain)), names.add(Spans.of(judged))
    good &= readable[which]
    return names.spans, numbers[which]


def _set_counts(batch: Batch, tokens: dict[str, Spans], good: Flags) -> None:
    batch.kind = np.full(len(batch), COUNTS, np.uint8)
    batch.heads = _naturals(tokens["heads"], _COUNT_DIGITS, good)
    if "total" in tokens:
        batch.flips = _naturals(tokens["total"], _COUNT_DIGITS, good)
        good &= batch.heads <= batch.flips
    else:
        batch.flips = batch.heads + _naturals(tokens["tails"], _COUNT_DIGITS, good)


def _naturals(tokens: Spans, max_digits: int, good: Flags) -> Ints:
    values = naturals(tokens, max_digits)
    good &= values != NO_MATCH
    return values
