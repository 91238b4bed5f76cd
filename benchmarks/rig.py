"""A broker on one core and the product on another."""

import os
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from streams.kafka.devbroker import DevBroker
from tests.support.kafka import App
from tests.support.processes import Processes

_CORES = sorted(os.sched_getaffinity(0))


@contextmanager
def on_the_products_core():
    """Processes inherit the core of whoever starts them."""
    os.sched_setaffinity(0, _CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, _CORES[:-1] or _CORES)


@contextmanager
def scratch():
    os.sched_setaffinity(0, _CORES[:-1] or _CORES)
    with tempfile.TemporaryDirectory(prefix="flipstream-bench-") as folder:
        yield Path(folder)


@contextmanager
def kafka():
    properties = {"log.segment.delete.delay.ms": 1000, "log.retention.check.interval.ms": 5000}
    with scratch() as folder, DevBroker(folder, properties=properties) as broker:
        yield broker


@contextmanager
def application(broker):
    with ExitStack() as held:
        processes = held.enter_context(Processes(held.enter_context(scratch())))
        yield (app := App(broker.address, f"b{uuid.uuid4().hex[:8]}", processes))
        held.close()
        for topic in app.admin.list_topics().topics:
            if topic.startswith(app.id):
                app.delete(topic)


def start_worker(app, *options):
    """With no per-coin metrics, so that our own frequent scrapes cost it nothing."""
    with on_the_products_core():
        return app.worker("--metrics-coins", 0, *options)


def family(process):
    root = psutil.Process(process.pid)
    return [root, *root.children()]


def cpu_seconds(*processes):
    return sum(sum(p.cpu_times()[:2]) for process in processes for p in family(process))


def megabytes(process):
    return sum(p.memory_info().rss for p in family(process)) / 1e6
