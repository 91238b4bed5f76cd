"""How fast a backlog at Mosquitto is drained: by flipstream, and by paho doing nothing."""

import json
import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import click
import psutil
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, MQTTv311
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streams.kafka.devbroker import DevBroker
from streams.mqtt.connection import WINDOW
from tests.support.mosquitto import Mosquitto
from tests.support.processes import Processes, eventually

COINS = 100


def backlog(count):
    for number in range(count):
        event = {"outcome": "HT"[number % 3 == 0], "boot": "9f2c", "seq": number // COINS}
        yield f"coins/coin-{number % COINS}", json.dumps(event)


def paho(mosquitto, count, protocol):
    """Messages a second and CPU-seconds, from connecting to the last message."""
    if protocol == MQTTv5:
        wishes = Properties(PacketTypes.CONNECT)
        wishes.SessionExpiryInterval, wishes.ReceiveMaximum = 3600, WINDOW
        kept, how = {}, {"clean_start": False, "properties": wishes}
    else:
        kept, how = {"clean_session": False}, {}
    client = Client(CallbackAPIVersion.VERSION2, "idle", protocol=protocol, **kept)
    client.on_connect = lambda *_: client.subscribe("coins/+", 1)
    client.on_subscribe = lambda *_: client.disconnect()
    client.connect("127.0.0.1", mosquitto.port, **how)
    client.loop_forever()
    mosquitto.publish(backlog(count))
    left = count

    def on_message(*_):
        nonlocal left
        left -= 1
        if not left:
            client.disconnect()

    client.on_connect, client.on_message = None, on_message
    limit = threading.Timer(120, client.disconnect)
    limit.start()
    began, cpu = time.monotonic(), time.process_time()
    client.connect("127.0.0.1", mosquitto.port, **how)
    client.loop_forever()
    limit.cancel()
    assert not left, f"{left} messages never came"
    return count / (time.monotonic() - began), time.process_time() - cpu


def ours(mosquitto, count, broker):
    """The same, from subscribing until every flip is counted and stored."""
    options = ["--mqtt", mosquitto.url, "--mqtt-topic", "coins/+", "--coin-level", 2]
    if broker:
        name = mosquitto.folder.name
        options += ["--broker", broker.address, "--app-id", name, "--input-topic", name]

    with Processes(mosquitto.folder) as processes:

        def start():
            process = processes.start("run", "--http", "127.0.0.1:0", *options)
            eventually(lambda: "subscribed to" in process.log)
            return process

        def cpu_seconds():
            parent = psutil.Process(process.popen.pid)
            return sum(sum(one.cpu_times()[:2]) for one in (parent, *parent.children()))

        assert start().stop() == 0
        mosquitto.publish(backlog(count))
        process = start()
        # What was counted before we saw the subscription is not credited.
        early, began, cpu = process.metric("flips_total"), time.monotonic(), cpu_seconds()
        eventually(lambda: process.metric("flips_total") >= count)
        seconds, cpu = time.monotonic() - began, cpu_seconds() - cpu
        assert process.metric("flips_total") == count
        assert process.stop() == 0
        processes.all.clear()  # Their logs are of interest only after a failure.
    return (count - early) / seconds, cpu * count / (count - early)


@click.command(help=__doc__)
@click.option("--messages", default=200_000, show_default=True)
@click.option("--runs", default=3, show_default=True, help="The median is reported.")
@click.option("--kafka", is_flag=True, help="Measure a worker on Kafka, not the embedded server.")
def main(messages, runs, kafka):
    with ExitStack() as held:
        root = Path(held.enter_context(tempfile.TemporaryDirectory()))
        broker = held.enter_context(DevBroker(root / "kafka")) if kafka else None
        readers = {
            "paho, MQTT 3.1.1": (paho, MQTTv311),
            "paho, MQTT 5": (paho, MQTTv5),
            "flipstream": (ours, broker),
        }
        results = {name: [] for name in readers}
        for _ in range(runs):
            for name, (drain, how) in readers.items():
                with Mosquitto(Path(tempfile.mkdtemp(dir=root))) as mosquitto:
                    results[name].append(drain(mosquitto, messages, how))
    rates = {}
    for name, measured in results.items():
        rates[name], cpu = map(statistics.median, zip(*measured, strict=True))
        click.echo(
            f"{name:17}{rates[name]:9,.0f} messages/s{cpu / messages * 1e6:7.1f} CPU-µs each"
        )
    share = rates.pop("flipstream") / max(rates.values())
    click.echo(f"flipstream has {share:.0%} of the faster paho's rate")


if __name__ == "__main__":
    main()
