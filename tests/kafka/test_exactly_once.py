"""Workers die, freeze, come and go. `App.read` checks all along that no version falls."""

import signal
import threading
from collections import Counter

import numpy as np
import pytest

from streams.core.spans import Spans
from streams.kafka.checksums import partitions_of
from streams.kafka.topics import DEFAULT_SHARDS
from tests.support.kafka import event
from tests.support.processes import eventually

COINS = [f"coin-{number}" for number in range(96)]


class Devices(threading.Thread):
    """Keeps sending every coin by murmur2, by CRC32 and with no key, and some bad records."""

    def __init__(self, app):
        super().__init__(daemon=True)
        self.app, self.sent, self.bad, self.done = app, Counter(), [], threading.Event()

    def run(self):
        generator = np.random.default_rng(1)
        java, c = (self.app.producer(partitioner=p) for p in ("murmur2", "consistent"))
        while not self.done.wait(0.05):
            for coin in COINS:
                for producer, key in ((java, coin), (c, coin), (c, None)):
                    side = "HT"[generator.integers(2)]
                    where = {} if key else {"partition": int(generator.integers(6))}
                    producer.produce(self.app.input, event(coin, outcome=side), key, **where)
                    self.sent[coin, side] += 1
            self.bad.append(b"bad %d" % len(self.bad))
            java.produce(self.app.input, self.bad[-1])
            assert java.flush() == c.flush() == 0

    def counting_goes_on(self):
        """Wait until every coin shows a flip that has not been sent yet."""
        sent = {coin: self.sent[coin, "H"] + self.sent[coin, "T"] for coin in COINS}

        def has_passed():
            counts = self.app.counts()
            return all(sum(counts.get(coin, ())) > sent[coin] for coin in COINS)

        eventually(has_passed)

    def check(self):
        self.done.set()
        self.join()
        self.app.reaches({coin: (self.sent[coin, "H"], self.sent[coin, "T"]) for coin in COINS})
        eventually(lambda: len(self.app.rejects()) >= len(self.bad))
        assert sorted(reject["value"] for reject in self.app.rejects()) == sorted(self.bad)


@pytest.fixture
def devices(app):
    app.create(app.input, 6)
    sending = Devices(app)
    sending.start()
    yield sending
    sending.done.set()


def share(*workers):
    def is_shared():
        owned = [worker.metric("shards_owned") for worker in workers]
        return all(owned) and sum(owned) == DEFAULT_SHARDS

    eventually(is_shared)


def test_the_coins_reach_every_shard():
    shards = partitions_of(Spans.of([coin.encode() for coin in COINS]), DEFAULT_SHARDS)
    assert set(shards.tolist()) == set(range(DEFAULT_SHARDS))


def test_a_killed_worker_loses_and_doubles_nothing(app, devices):
    for _ in range(2):
        worker = app.worker()
        devices.counting_goes_on()
        worker.kill()
    app.worker()
    devices.check()


def test_a_worker_frozen_past_its_session_does_no_harm_when_it_wakes(app, devices):
    sleeper, other = app.worker(), app.worker()
    share(sleeper, other)
    devices.counting_goes_on()

    sleeper.signal(signal.SIGSTOP)
    share(other)
    devices.counting_goes_on()
    sleeper.signal(signal.SIGCONT)

    devices.counting_goes_on()
    eventually(lambda: other.metric("shards_owned") < DEFAULT_SHARDS)
    devices.counting_goes_on()
    devices.check()


def test_scaling_from_one_worker_to_three_and_back(app, devices):
    first = app.worker()
    devices.counting_goes_on()

    workers = [first, app.worker(), app.worker()]
    share(*workers)
    devices.counting_goes_on()
    shown = [sample.labels["coin"] for w in workers for sample in w.samples("coin_flips")]
    assert sorted(shown) == sorted(COINS)

    assert [worker.stop() for worker in workers[:2]] == [0, 0]
    devices.counting_goes_on()
    devices.check()
    assert not [w.log for w in workers if "ERROR" in w.log]
    eventually(lambda: workers[2].metric("lag_records") == 0)
