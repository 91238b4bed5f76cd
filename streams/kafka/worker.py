"""One worker of a cluster: a router and an agent, behind HTTP."""

import asyncio
import logging

from streams.backend import Feeder
from streams.core.view import View
from streams.kafka import security, topics
from streams.kafka.agent import Agent
from streams.kafka.backend import KafkaBackend
from streams.kafka.cluster import Cluster, Unreachable
from streams.kafka.router import Router
from streams.kafka.warmup import warm_up
from streams.metrics import Metrics
from streams.settings import Settings
from streams.supervisor import Doubt, Life, end_all
from streams.web.server import serve

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, life: Life, feeders: list[Feeder]) -> None:
        self.settings = settings
        self.metrics = Metrics(self, settings.metrics_coins, life.restarts)
        self._life, self._feeders = life, feeders
        life.watch.explain = security.raise_if_denied
        self.shard_count = 0
        self._cluster = Cluster(settings)
        self.backend = KafkaBackend(self._cluster, life.watch.start)
        self._router: Router | None = None
        self._agent: Agent | None = None

    @property
    def problem(self) -> str | None:
        if not (self._router and self._agent):
            return "connecting to Kafka"
        if not (self._router.is_assigned and self._agent.is_ready):
            return "taking over shards"
        return None

    def views(self) -> dict[int, View]:
        return self._agent.views() if self._agent else {}

    def lag(self) -> int:
        return self._router.lag() + self._agent.lag() if self._router and self._agent else 0

    async def run(self) -> None:
        life = self._life
        async with serve(self, self.backend, life.listener):
            await life.back_off()
            try:
                async with self._cluster as cluster:
                    await life.watch.guard(self._work(cluster))
            except Unreachable as error:
                if life.restarts:
                    raise Doubt(str(error)) from None
                raise

    async def _work(self, cluster: Cluster) -> None:
        life, watch = self._life, self._life.watch
        found = await topics.prepare(cluster)
        self.shard_count = found.shards
        # Compiling later would keep the groups waiting past their session timeout.
        await asyncio.to_thread(warm_up, self.settings.standards)
        self._router = Router(cluster, found, self.metrics)
        self._agent = Agent(cluster, found, self.metrics, watch)
        routing = watch.start(self._router.run(life.stopping))
        loops = [watch.start(loop) for loop in self._agent.loops()]
        await self._agent.start()
        feeding = [watch.start(feeder(self.backend)) for feeder in self._feeders]
        life.announce()
        await life.stopping.wait()
        await end_all(feeding)
        await routing
        await end_all(loops)
        await self._agent.stop()
