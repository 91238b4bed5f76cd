import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from streams.kafka.devbroker import DevBroker
from tests.support.kafka import App
from tests.support.processes import Processes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("FLIPSTREAM_")]:
    del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"broker", "processes"} & set(item.fixturenames):
            item.add_marker("server")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("FORBID_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    eager_compaction = {"log.cleaner.backoff.ms": 500}
    with DevBroker(tmp_path_factory.mktemp("kafka"), properties=eager_compaction) as running:
        yield running


@pytest.fixture
def processes(tmp_path):
    """Starts flipstream processes, and ends them after the test."""
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def app(broker, processes):
    """An application of its own on the shared broker."""
    return App(broker.address, f"t{uuid.uuid4().hex[:8]}", processes)
