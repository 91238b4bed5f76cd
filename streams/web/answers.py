"""Reading a request's parameters, and answering in JSON."""

import ipaddress
from functools import lru_cache
from typing import Any

import msgspec
from aiohttp import web

from streams.settings import Parse, parse_value

_HEADERS = {"Content-Type": "application/json", "X-Content-Type-Options": "nosniff"}


def answer(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    all_headers = _HEADERS | headers if headers else _HEADERS
    return web.Response(body=msgspec.json.encode(value), status=status, headers=all_headers)


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self._status, self._headers = status, headers

    def response(self) -> web.Response:
        return answer({"error": str(self)}, self._status, self._headers)


def parameters(request: web.Request, **parsers: Parse) -> dict[str, Any]:
    """Those that were given. A misspelt one is refused, rather than ignored."""
    for name in request.query:
        if name not in parsers:
            raise Refusal(400, f"the parameter {name!r} is unknown; use {', '.join(parsers)}")
    given = {name: ",".join(request.query.getall(name)) for name in request.query}
    return {name: parse_value(parsers[name], text, name) for name, text in given.items() if text}


def is_loopback(address: str | None) -> bool:
    try:
        return ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


@lru_cache(64)
def names_loopback(host_header: str) -> bool:
    has_port = ":" in host_header.rpartition("]")[2]
    name = (host_header.rpartition(":")[0] if has_port else host_header).strip("[]").lower()
    return name == "localhost" or is_loopback(name)
