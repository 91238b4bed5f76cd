"""The HTTP server of a running processor."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streams.metrics import Metrics


class Processor(Protocol):
    metrics: Metrics

    @property
    def problem(self) -> str | None:
        """Why it cannot count at the moment."""


@asynccontextmanager
async def serve(processor: Processor, listener: socket.socket) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(processor.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="alive\n")

    async def readyz(request: web.Request) -> web.Response:
        problem = processor.problem
        return web.Response(text=f"{problem or 'ready'}\n", status=503 if problem else 200)

    app = web.Application()
    app.add_routes(web.get(f"/{route.__name__}", route) for route in (metrics, healthz, readyz))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        yield
    finally:
        await runner.cleanup()
