"""The HTTP server of a running processor: who may ask, and how errors are answered."""

import hmac
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streams.backend import Backend
from streams.core.errors import FlipstreamError, SettingError, Unavailable
from streams.metrics import Metrics, Observed
from streams.settings import Settings
from streams.web import openapi
from streams.web.answers import Refusal, answer, is_loopback, names_loopback
from streams.web.coins import Coins
from streams.web.flips import MAX_BODY_BYTES, Flips
from streams.web.operations import Operations
from streams.web.page import SHELL_PATHS, LivePage
from streams.web.questions import Questions

log = logging.getLogger(__name__)

_OPEN_PATHS = frozenset({"/metrics", "/healthz", "/readyz"})


class Processor(Observed, Protocol):
    settings: Settings
    metrics: Metrics


@asynccontextmanager
async def serve(
    processor: Processor, backend: Backend, listener: socket.socket
) -> AsyncIterator[None]:
    settings = processor.settings
    gate = Gate(settings.token, is_loopback(listener.getsockname()[0]))
    if not gate.is_private and not settings.token:
        log.warning("with no token, only %s are served here", ", ".join(sorted(_OPEN_PATHS)))
    app = web.Application(middlewares=[gate.middleware], client_max_size=MAX_BODY_BYTES)
    coins = Coins(backend)
    app.add_routes(
        [
            *_health_routes(processor),
            *LivePage(processor, backend, settings).routes(),
            *Flips(backend, settings).routes(),
            *coins.routes(),
            *Operations(backend, settings).routes(),
            *Questions(backend, settings).routes(),
            *openapi.routes(),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=5)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        yield
    finally:
        coins.end_streams()
        await runner.cleanup()


def _health_routes(processor: Processor) -> list[web.RouteDef]:
    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(processor.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def readyz(request: web.Request) -> web.Response:
        problem = processor.problem
        return web.Response(text=f"{problem or 'ready'}\n", status=503 if problem else 200)

    return [web.get(f"/{route.__name__}", route) for route in (metrics, healthz, readyz)]


class Gate:
    def __init__(self, token: str | None, is_private: bool) -> None:
        self._token = token
        self.is_private = is_private
        """Whether only this machine can connect."""

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            return await handler(request)
        except Refusal as refusal:
            return refusal.response()
        except web.HTTPClientError as error:
            return answer({"error": f"{error.reason}; see /openapi.json"}, error.status)
        except Unavailable as error:
            return answer({"error": str(error)}, 503, {"Retry-After": "1"})
        except FlipstreamError as error:
            return answer({"error": str(error)}, 400 if isinstance(error, SettingError) else 500)

    def _admit(self, request: web.Request) -> None:
        if self._token and (request.path in SHELL_PATHS or self._has_token(request, self._token)):
            return
        # Without a token, a browser must not be usable as a way in. A page elsewhere shows in
        # Origin, and one whose name has been pointed at this machine shows in Host.
        host = request.headers.get("Host", "localhost")
        if self.is_private and not names_loopback(host):
            raise Refusal(403, "address this server as localhost or 127.0.0.1, or use a token")
        if request.headers.get("Origin", f"//{host}").partition("//")[2] != host:
            raise Refusal(403, "requests from pages on other origins are not served")
        if (self.is_private and not self._token) or request.path in _OPEN_PATHS:
            return
        if not self._token:
            raise Refusal(403, "off loopback this needs a token; start with --token-file")
        raise Refusal(401, "this needs the bearer token", {"WWW-Authenticate": "Bearer"})

    @staticmethod
    def _has_token(request: web.Request, token: str) -> bool:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        same = hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
        return same and scheme.lower() == "bearer"
