"""`GET /check`, `/predict`, `/plan` and `/compare`."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from aiohttp import web

from streams.backend import Backend
from streams.core.errors import FlipstreamError, SettingError
from streams.core.summary import Summary
from streams.questions import inputs
from streams.questions.checking import Check, check
from streams.questions.comparison import Comparison, compare
from streams.questions.planning import Plan, plan
from streams.questions.prediction import DEFAULT_FLIPS, Prediction, predict
from streams.settings import OPTIONS, Settings
from streams.web.answers import Refusal, answer, parameters
from streams.web.coins import summary_of

_COIN = "A coin's name or, where none has that name, counts such as 7/10."
_SETTINGS = {name: OPTIONS[name].help for name in inputs.Statistical.__annotations__}


class Question(NamedTuple):
    ask: Callable[..., object]
    summary: str
    answers: type
    coins: tuple[str, ...]
    options: dict[str, str]

    @property
    def path(self) -> str:
        return f"/{self.ask.__name__}"

    @property
    def parameters(self) -> dict[str, str]:
        """As the OpenAPI description wants them."""
        return {f"{name}!": _COIN for name in self.coins} | self.options | _SETTINGS


# fmt: off
QUESTIONS = [
    Question(check, "Is this coin fair?", Check, ("coin",), {}),
    Question(predict, "Heads in future flips.", Prediction, ("coin",), {
        "flips": f"How many; {DEFAULT_FLIPS} by default.",
        "at_least": "Heads for the upper tail; over half by default.",
        "at_most": "Heads for the lower tail; under half by default."}),
    Question(plan, "Flips still needed for a precision.", Plan, ("coin",), {
        "half_width": "The coin's tolerance by default.",
        "bias": "To assume for future flips; the head rate so far by default."}),
    Question(compare, "Which coin has the higher bias?", Comparison, ("a", "b"), {}),
]
# fmt: on


class Questions:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend, self._standards = backend, settings.standards
        self._turn = asyncio.Lock()  # One thread at most competes with the counting.

    def routes(self) -> list[web.RouteDef]:
        return [self._route(question) for question in QUESTIONS]

    def _route(self, question: Question) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            return answer(await self._ask(question, request))

        return web.get(question.path, handle)

    async def _ask(self, question: Question, request: web.Request) -> object:
        names = *question.coins, *question.options, *_SETTINGS
        given: dict[str, Any] = parameters(request, **dict.fromkeys(names, str))
        if not given.keys() >= set(question.coins):
            example = "&".join(f"{name}=NAME" for name in question.coins)
            raise Refusal(400, f"a coin is missing; ask {question.path}?{example}")
        coins = [await self._find(given.pop(name)) for name in question.coins]
        try:
            async with self._turn:
                return await asyncio.to_thread(question.ask, *coins, **given)
        except FlipstreamError as error:
            raise Refusal(400 if isinstance(error, SettingError) else 422, str(error)) from None

    async def _find(self, coin: str) -> Summary:
        try:
            return await summary_of(self._backend, coin.encode(errors="replace"))
        except Refusal:
            if not inputs.looks_like_counts(coin):
                raise
        return inputs.summarise(coin, *inputs.counts_of(coin), self._standards.for_coin(coin))
