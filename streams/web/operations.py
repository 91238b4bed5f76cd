"""Rejects, and the routes that change what has been counted."""

import asyncio
import uuid
from typing import Literal

import msgspec
from aiohttp import web

from streams.backend import Backend
from streams.core.events import Command
from streams.reports import Rejects
from streams.settings import Settings
from streams.web.answers import Refusal, answer, is_loopback, parameters
from streams.web.coins import summary_of
from streams.wire.mapping import Mapping

_MAX_ID_LENGTH = 64


class Operations:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend, self._mapping = backend, settings.mapping

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/rejects", self._rejects),
            web.post("/rejects/replay", self._replay),
            web.post("/reset", self._reset),
            web.post("/retire", self._retire),
        ]

    async def _rejects(self, request: web.Request) -> web.Response:
        return answer(Rejects(await self._backend.rejects()))

    async def _replay(self, request: web.Request) -> web.Response:
        _require_operator(request)
        try:
            changes = msgspec.json.decode(await request.read() or b"{}", type=Mapping)
        except msgspec.DecodeError as error:
            raise Refusal(400, f"the body is not a set of reading options: {error}") from None
        mapping = msgspec.convert(
            msgspec.to_builtins(self._mapping) | msgspec.to_builtins(changes), Mapping
        )
        mapping.check()
        return answer(await asyncio.shield(self._backend.replay(mapping)))

    async def _reset(self, request: web.Request) -> web.Response:
        return await self._obey(request, "reset")

    async def _retire(self, request: web.Request) -> web.Response:
        return await self._obey(request, "retire")

    async def _obey(self, request: web.Request, action: Literal["reset", "retire"]) -> web.Response:
        _require_operator(request)
        given = parameters(request, coin=str.encode, id=_id)
        if "coin" not in given:
            raise Refusal(400, f"name the coin, as in /{action}?coin=lab-7")
        await summary_of(self._backend, given["coin"])
        command = Command(given.get("id") or uuid.uuid4().hex, action, given["coin"])
        await asyncio.shield(self._backend.obey(command))
        return answer({"id": command.id})


def _id(text: str) -> str:
    if len(text) > _MAX_ID_LENGTH:
        raise ValueError(f"use at most {_MAX_ID_LENGTH} characters")
    return text


def _require_operator(request: web.Request) -> None:
    """Devices hold the token too, and a device must not be able to erase a coin."""
    is_relayed = any(name in request.headers for name in ("Forwarded", "X-Forwarded-For"))
    if is_relayed or not is_loopback(request.remote):
        raise Refusal(403, "this is served only on the server's own machine; or use --broker")
