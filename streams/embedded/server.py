"""`flipstream run` with no broker."""

from streams.backend import Feeder
from streams.embedded.processor import Processor
from streams.embedded.store import FILE_NAME, Store
from streams.settings import Settings
from streams.supervisor import Life, end_all
from streams.warmup import warm_up
from streams.web.server import serve


async def run_embedded(settings: Settings, life: Life, feeders: list[Feeder]) -> None:
    processor = Processor(settings, Store(settings.data / FILE_NAME), life)
    warm_up(settings.standards)
    await processor.start()
    life.watch.start(processor.run())
    async with serve(processor, processor, life.listener):
        feeding = [life.watch.start(feeder(processor)) for feeder in feeders]
        life.announce()
        await life.stopping.wait()
        await end_all(feeding)
    await processor.close()
