"""JSON Schemas of what comes in and what goes out."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streams.core.events import MAX_FLIPS, MAX_NAME_BYTES, MAX_SEQ
from streams.core.summary import SCHEMA, Summary
from streams.wire.mapping import Mapping


def _any_case(word: str) -> str:
    return "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in word)


_WORDS = Mapping().words()
_LETTERS = "".join(f"{word}{word.upper()}" for word in _WORDS if len(word) == 1)
_Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_BYTES)] | int
_Count = Annotated[int, Meta(ge=0, le=MAX_FLIPS)]
_DIGIT = "[A-Za-z0-9+/]"
_Base64 = Annotated[
    str,
    Meta(
        pattern=f"^({_DIGIT}{{4}})*{_DIGIT}{{2}}({_DIGIT}{{2}}|{_DIGIT}=|==)$",
        extra_json_schema={"contentEncoding": "base64"},
    ),
]
_Word = Annotated[str, Meta(pattern=f"^({'|'.join(map(_any_case, _WORDS))})$")]


class FlipEvent(msgspec.Struct):
    """One of `outcome`, `flips`, `bytes`, or `heads` with `tails`. Other fields are ignored."""

    coin: _Name | UnsetType = UNSET
    outcome: _Word | Annotated[int, Meta(ge=0, le=1)] | bool | UnsetType = UNSET
    flips: Annotated[str, Meta(pattern=rf"^[{_LETTERS} \t\r\n]+$")] | UnsetType = UNSET
    bytes: _Base64 | UnsetType = UNSET
    heads: _Count | UnsetType = UNSET
    tails: _Count | UnsetType = UNSET
    ts: Any = UNSET
    boot: _Name | UnsetType = UNSET
    seq: Annotated[int, Meta(ge=0, le=MAX_SEQ)] | UnsetType = UNSET


def schemas() -> dict[str, dict[str, Any]]:
    forms = [["outcome"], ["flips"], ["bytes"], ["heads", "tails"]]
    event = _schema(FlipEvent) | {
        "oneOf": [{"required": form} for form in forms],
        "dependentRequired": {"heads": ["tails"], "tails": ["heads"]},
    }
    summary = _schema(Summary)
    summary["properties"]["schema"]["const"] = SCHEMA
    return {"event": event, "summary": summary}


def _schema(kind: type) -> dict[str, Any]:
    schema: dict[str, Any] = msgspec.json.schema(kind)["$defs"][kind.__name__]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
