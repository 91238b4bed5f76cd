"""The API's description, with its schemas made from the types that it answers with."""

from importlib import metadata
from typing import Any

import msgspec
from aiohttp import web

from streams.core.query import SORTS
from streams.core.summary import VERDICTS, Summary
from streams.reports import Outcome, Page, Rejects, Replayed
from streams.web.answers import answer
from streams.web.coins import DEFAULT_PAGE, MAX_PAGE
from streams.web.overview import Overview
from streams.web.page import DEFAULT_ROWS, MAX_ROWS, Reading
from streams.web.portraits import Portrait, Trial
from streams.web.questions import QUESTIONS
from streams.wire.mapping import Mapping
from streams.wire.schema import FlipEvent


class Error(msgspec.Struct):
    error: str


class Obeyed(msgspec.Struct):
    id: str


class Operation(msgspec.Struct):
    method: str
    path: str
    summary: str
    answers: Any
    """A type for JSON, or else the name of a media type."""
    parameters: dict[str, str] = {}
    """By name, what each means. A name that ends in `!` is required."""
    takes: Any = None
    is_open: bool = False


_FILTERS = {
    "name": "Part of the name or, with * in it, a pattern for the whole name.",
    "verdict": f"Any of {', '.join(VERDICTS)}, joined by commas.",
    "silent": "true or false.",
}
_PAGING = {
    "sort": f"One of {', '.join(SORTS)}; after a minus sign for the reverse order.",
    "limit": f"From 1 to {MAX_PAGE}; {DEFAULT_PAGE} by default.",
    "after": "Set in the path that each page gives as next.",
}
_COMMAND = {"coin!": "The coin's name.", "id": "A retry with the same id does nothing more."}

# fmt: off
OPERATIONS = [
    Operation("post", "/flips", "Count one event, an array, or JSON lines. 200 means durable.",
              Outcome, takes=FlipEvent | list[FlipEvent]),
    Operation("get", "/coins", "A page of summaries.", Page, _FILTERS | _PAGING),
    Operation("get", "/coins/{coin}", "One summary.", Summary, {"coin!": "Percent-encoded."}),
    Operation("get", "/events", "Every summary, and then each that changes.", "text/event-stream",
              _FILTERS | {"coin": "Just this coin."}),
    *(Operation("get", q.path, q.summary, q.answers, q.parameters) for q in QUESTIONS),
    Operation("get", "/rejects", "Rejects that have not been replayed, by reason.", Rejects),
    Operation("post", "/rejects/replay", "Read the rejects again, with any reading options given.",
              Replayed, takes=Mapping),
    Operation("post", "/reset", "Start a coin afresh.", Obeyed, _COMMAND),
    Operation("post", "/retire", "Remove a coin.", Obeyed, _COMMAND),
    Operation("get", "/", "The live page.", "text/html", is_open=True),
    Operation("get", "/page/fleet", "For the live page: the fleet's totals, and a list of coins.",
              Reading[Overview],
              {"name": _FILTERS["name"], "show": "A verdict, or silent.", "sort": _PAGING["sort"],
               "limit": f"From 1 to {MAX_ROWS}; {DEFAULT_ROWS} by default."}),
    Operation("get", "/page/coin", "For the live page: one coin, with its curves.",
              Reading[Portrait], {"coin!": _COMMAND["coin!"]}),
    Operation("post", "/page/try", "For the live page: judge some flips, and store nothing.",
              Reading[Portrait], takes=Trial),
    Operation("get", "/metrics", "Prometheus metrics.", "text/plain", is_open=True),
    Operation("get", "/healthz", "200 while the process lives.", "text/plain", is_open=True),
    Operation("get", "/readyz", "200 while it is able to count.", "text/plain", is_open=True),
]
# fmt: on


def description() -> dict[str, Any]:
    kinds = [
        Error,
        *(k for o in OPERATIONS for k in (o.answers, o.takes) if k and type(k) is not str),
    ]
    found, components = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(kinds, found, strict=True))

    def content(kind: Any) -> dict[str, Any]:
        media = {kind: {}} if type(kind) is str else {"application/json": {"schema": schemas[kind]}}
        return {"content": media}

    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        paths.setdefault(operation.path, {})[operation.method] = {
            "summary": operation.summary,
            "parameters": [_parameter(operation.path, *p) for p in operation.parameters.items()],
            "responses": {
                "200": {"description": "Done."} | content(operation.answers),
                "default": {"description": "Why not."} | content(Error),
            },
            **({"requestBody": content(operation.takes)} if operation.takes else {}),
            **({"security": []} if operation.is_open else {}),
        }
    nothing_read = {"description": "No event could be read."} | content(Outcome)
    paths["/flips"]["post"]["responses"]["400"] = nothing_read
    return {
        "openapi": "3.1.0",
        "info": {"title": "flipstream", "version": metadata.version("flipstream")},
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _parameter(path: str, marked_name: str, meaning: str) -> dict[str, Any]:
    name = marked_name.removesuffix("!")
    return {
        "name": name,
        "in": "path" if f"{{{name}}}" in path else "query",
        "required": name != marked_name,
        "description": meaning,
        "schema": {"type": "string"},
    }


def routes() -> list[web.RouteDef]:
    async def describe(request: web.Request) -> web.Response:
        return answer(description())

    return [web.get("/openapi.json", describe)]
