"""The JSON in a record: its wrapping, its limits, and the fields that it holds."""

import codecs
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import Any

import msgspec

from streams.core.errors import SettingError

MAX_DEPTH = 64
MAX_EVENTS = 500_000
"""In one record."""
_MAX_SPLIT_DEPTH = 256  # So that an element which is too deep can be rejected by itself.

STRING = rb'"(?:[^"\\]|\\.)*+"'
_NOT_BRACKETS = re.compile(STRING + rb'|"(?s:.*)|[^\[\]{}"]+')
_SPACE = b" \t\r\n"
_REGISTRY_PREFIX_BYTES = 5  # A zero, and the schema's id.


class Unreadable(ValueError):
    """Input that is not an event. `reason` is one of a few fixed words."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def shown(value: object) -> str:
    """A value as JSON, short enough for a message."""
    text = msgspec.json.encode(value[:61] if isinstance(value, str) else value).decode()
    return text if len(text) <= 60 else f"{text[:57]}..."


def unwrap(value: bytes) -> bytes:
    """The end of a record, after any schema-registry prefix, byte-order mark and space."""
    if not value.startswith(b"\0") or len(value) <= _REGISTRY_PREFIX_BYTES:
        return value.removeprefix(codecs.BOM_UTF8).lstrip(_SPACE)
    body = value[_REGISTRY_PREFIX_BYTES:]
    if not body.startswith((b"{", b"[")):
        name = "Protobuf" if body.startswith(b"\0") else "Avro"
        raise Unreadable(
            "avro_or_protobuf",
            f"it has a schema-registry prefix and looks like {name}; "
            "Avro and Protobuf are not read, so send JSON",
        )
    return body


def as_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError as error:
        raise Unreadable("invalid_utf8", f"byte {error.start} is not valid UTF-8") from None


def parse(decode: Callable[[bytes], Any], body: bytes, limit: int = MAX_DEPTH) -> Any:
    """Run one of msgspec's decoders within our limit of nesting."""
    if len(body) > limit and body.count(b"[") + body.count(b"{") > limit:
        steps = (1 if bracket in b"[{" else -1 for bracket in _NOT_BRACKETS.sub(b"", body))
        if any(depth > limit for depth in accumulate(steps)):
            raise Unreadable("too_deep", f"it is nested more than {MAX_DEPTH} deep")
    try:
        return decode(body)
    except msgspec.ValidationError as error:
        raise Unreadable("wrong_shape", f"it is JSON, but not an event: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable("invalid_json", f"it is not valid JSON: {error}") from None


def field_reader(paths: Sequence[str], leaf: Any = Any) -> Callable[[bytes], Any]:
    """A decoder that gives the values at these dotted paths, as `attrgetter` would."""
    routes: dict[str, str] = {}

    def struct(prefix: str, route: str) -> type[msgspec.Struct]:
        below = (path.removeprefix(prefix) for path in paths if path.startswith(prefix))
        keys = {f"f{n}": key for n, key in enumerate(dict.fromkeys(p.split(".")[0] for p in below))}
        fields: list[tuple[str, Any, Any]] = []
        for name, key in keys.items():
            if prefix + key in paths:
                routes[prefix + key] = route + name
                fields.append((name, leaf, None))
            else:
                inner = struct(f"{prefix}{key}.", f"{route}{name}.")
                fields.append((name, inner, inner()))
        return msgspec.defstruct("Object", fields, rename=keys, frozen=True, gc=False)

    try:
        decode = msgspec.json.Decoder(struct("", "")).decode
    except ValueError:
        raise SettingError(
            "a JSON field's name cannot hold \", \\ or a control character"
        ) from None
    values = attrgetter(*(routes[path] for path in paths))
    return lambda body: values(decode(body))


_read_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_skim = msgspec.json.Decoder(msgspec.Raw).decode


def splitter(events_field: str | None) -> Callable[[bytes], list[bytes] | None]:
    """A function that cuts a record of several events apart, and gives None for any other."""
    read_listed = field_reader([events_field], msgspec.Raw) if events_field else None

    def split(value: bytes) -> list[bytes] | None:
        body = unwrap(value)
        if body.startswith(b"["):
            _check_events(body.count(b",") - body.count(b":"))  # No more than its elements.
            _check_events(len(elements := parse(_read_array, body, _MAX_SPLIT_DEPTH)))
            return list(map(bytes, elements))
        if body.startswith(b"{"):
            first, _, rest = body.partition(b"\n")
            if rest.strip(_SPACE) and is_json(first):
                _check_events(rest.rstrip().count(b"\n") + 2)
                return [line for line in body.split(b"\n") if line.strip(_SPACE)]
            if read_listed and (listed := bytes(parse(read_listed, body) or b"")).startswith(b"["):
                return split(listed)
        return None

    return split


def _check_events(count: int) -> None:
    if count > MAX_EVENTS:
        raise Unreadable("too_many_events", f"it holds over {MAX_EVENTS:,} events; send several")


def is_json(text: bytes) -> bool:
    try:
        parse(_skim, text)
    except Unreadable:
        return False
    return True
