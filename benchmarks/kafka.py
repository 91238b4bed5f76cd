"""Load a topic, run the product on one core, check the counts, and print the rate."""

import json
import time

import click

from benchmarks import rig
from benchmarks.shapes import SHAPES, generate
from tests.support.processes import eventually


def fill(app, shape, load):
    """Return a function that makes the whole load visible at once.

    Until then an open transaction holds readers back, so that start-up is not timed.
    """
    app.create(app.input, shape.partitions, retention_ms="-1")
    gate = app.producer(transactional_id=app.topic("gate"), transaction_timeout_ms=900_000)
    gate.init_transactions()
    gate.begin_transaction()
    for partition in range(shape.partitions):
        gate.produce(app.input, b"", partition=partition)
    gate.flush()
    is_transactional = "transactional.id" in shape.producer
    plain = {} if is_transactional else {"enable_idempotence": False, "acks": 1}
    producer = app.producer(partitioner="murmur2", **plain, **shape.producer)
    if is_transactional:
        producer.init_transactions()
    for start in [*range(0, len(load.values), 50_000)] * load.times:
        if is_transactional:
            producer.begin_transaction()
        for number in range(start, min(start + 50_000, len(load.values))):
            producer.produce(app.input, load.values[number], load.keys[number])
        if is_transactional:
            producer.commit_transaction()
        while producer.poll(0) or len(producer) > 45_000:
            producer.poll(0.002)
    producer.flush()
    return gate.abort_transaction


def latest_counts(app):
    latest = {record.key(): record.value() for record in app.records(app.topic("summaries"))}
    return {s["coin"]: (s["heads"], s["tails"]) for s in map(json.loads, latest.values())}


def measure(broker, shape, records, worker_count):
    load = generate(shape, records)
    with rig.application(broker) as app:
        release = fill(app, shape, load)
        workers = [rig.start_worker(app, *shape.options) for _ in range(worker_count)]
        eventually(lambda: all(w.is_ready() and w.metric("shards_owned") for w in workers))
        eventually(lambda: sum(worker.metric("shards_owned") for worker in workers) == 12)
        popens, peak = [worker.popen for worker in workers], 0
        release()
        began, cpu, broker_cpu = (
            time.monotonic(),
            rig.cpu_seconds(*popens),
            rig.cpu_seconds(broker.process),
        )
        while _counted(workers) < load.flips + load.rejects:
            peak = max(peak, *map(rig.megabytes, popens))
            time.sleep(0.05)
        seconds, cpu = time.monotonic() - began, rig.cpu_seconds(*popens) - cpu
        broker_cpu = rig.cpu_seconds(broker.process) - broker_cpu
        if latest_counts(app) != load.truth or _counted(workers) != load.flips + load.rejects:
            raise click.ClickException("the counts are wrong")
    per = 1e9 * cpu
    return (
        f"{load.records:>11,}{load.records / seconds:>12,.0f}{per / load.records:>10.0f}"
        f"{per / load.bytes:>8.1f}{per / (load.flips or load.records):>8.0f}"
        f"{1e9 * broker_cpu / load.records:>10.0f}{peak:>8.0f}"
    )


def _counted(workers):
    lines = [line for w in workers for line in w.get("/metrics").body.decode().splitlines()]
    counters = ("flipstream_flips_total", "flipstream_rejects_total")
    return sum(float(line.split()[-1]) for line in lines if line.startswith(counters))


@click.command(help=f"{__doc__}\n\nSHAPES is fleet by default, all, or any of: {' '.join(SHAPES)}.")
@click.argument("shapes", nargs=-1, type=click.Choice([*SHAPES, "all"]), metavar="[SHAPES]...")
@click.option("--records", type=int, help="In place of each shape's own number.")
@click.option("--workers", default=1, help="All on the same core.")
def main(shapes, records, workers):
    with rig.kafka() as broker:
        print(f"{'':37}{'CPU ns for each':^26}")
        print(
            f"{'shape':14}{'records':>11}{'a second':>12}{'record':>10}{'byte':>8}{'flip':>8}{'broker ns':>10}{'MB':>8}"
        )
        for name in SHAPES if "all" in shapes else shapes or ["fleet"]:
            shape = SHAPES[name]
            print(
                f"{name:14}{measure(broker, shape, records or shape.records, workers)}", flush=True
            )


if __name__ == "__main__":
    main()
