"""The live page and a scrape, with a million coins of which one is biased.

    python -m benchmarks.page [--kafka] [--coins N] [--rounds N]

It needs the development extras and Chromium. Everything runs on loopback, and ends by itself.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from streams.kafka.devbroker import DevBroker
from tests.support.processes import Processes, program

EVENTS_A_REQUEST = 100_000
ROUND_SECONDS = 8
BUSY = b"\n".join(
    b'{"coin":"coin-%d","heads":1,"tails":1}' % (n % 1000) for n in range(EVENTS_A_REQUEST)
)


def fill(server, coins):
    for start in range(1, coins, EVENTS_A_REQUEST):
        numbers = range(start - 1, min(start + EVENTS_A_REQUEST, coins) - 1)
        body = b"\n".join(b'{"coin":"coin-%d","heads":5,"tails":5}' % n for n in numbers)
        assert server.post(body).status == 200
    server.post({"coin": "the-bad-one", "heads": 900, "tails": 100})
    while server.metric("coins") < coins:
        time.sleep(1)


def seconds_taken(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def family(server):
    parent = psutil.Process(server.popen.pid)
    return [parent, *parent.children()]


def cpu_seconds(server):
    return sum(sum(one.cpu_times()[:2]) for one in family(server))


def print_memory(server, when):
    print(f"Memory {when}: {sum(one.memory_info().rss for one in family(server)) >> 20:,} MiB")


def show(page, server):
    page.goto(server.url)
    page.locator("tbody a").first.wait_for(timeout=300_000)
    assert page.locator("tbody a").first.inner_text() == "the-bad-one"


def scrape(server):
    seconds = [seconds_taken(lambda: server.get("/metrics")) for _ in range(20)]
    body = server.get("/metrics").body
    assert b'flipstream_coin_verdict{coin="the-bad-one"} 2.0' in body
    subprocess.run([program("promtool"), "check", "metrics"], input=body, check=True)
    print(
        f"Scrape of {len(body) / 1e6:.1f} MB, with the bad coin: "
        f"median {statistics.median(seconds):.3f} s, worst {max(seconds):.3f} s"
    )


def share_of_a_core(server):
    before = cpu_seconds(server)
    time.sleep(2 * ROUND_SECONDS)
    return (cpu_seconds(server) - before) / (2 * ROUND_SECONDS)


def rates(server):
    """Events a second, by the clock and by the server's CPU time, with 1,000 coins flipping."""
    cpu, began, events = cpu_seconds(server), time.perf_counter(), 0
    while time.perf_counter() - began < ROUND_SECONDS:
        events += server.post(BUSY).json["accepted"]
    return events / (time.perf_counter() - began), events / (cpu_seconds(server) - cpu)


def cost_of_a_page(page, server, rounds):
    def both(measure):
        page.goto("about:blank")
        closed = measure(server)
        show(page, server)
        return closed, measure(server)

    closed, opened = both(share_of_a_core)
    print(f"Idle: {closed:.1%} of a core, and {opened:.1%} with the page open")
    pairs = [both(rates) for _ in range(rounds)]
    for place, basis in enumerate(("a second", "a CPU-second")):
        rate = statistics.median(closed[place] for closed, _ in pairs)
        losses = sorted(1 - opened[place] / closed[place] for closed, opened in pairs)
        print(
            f"Busy: {rate:,.0f} events {basis}; the page costs {statistics.median(losses):.1%} "
            f"({losses[0]:.1%} to {losses[-1]:.1%})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kafka", action="store_true")
    parser.add_argument("--coins", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        command = ["run", "--http", "127.0.0.1:0"]
        if options.kafka:
            command += ["--broker", held.enter_context(DevBroker(folder / "kafka")).address]
        processes = Processes(folder)
        held.callback(lambda: [process.kill() for process in processes.all])
        chromium = held.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=program("chromium")).new_page()

        server = processes.start(*command).ready()
        fill(server, options.coins)
        print_memory(server, "once the coins are counted")
        server.stop()
        server = processes.start(*command).ready()
        print(f"First view after a restart: {seconds_taken(lambda: show(page, server)):.2f} s")
        page.goto("about:blank")
        time.sleep(ROUND_SECONDS)  # So that the server has forgotten its answer.
        print(f"A later visit: {seconds_taken(lambda: show(page, server)):.2f} s")
        page.goto("about:blank")
        print_memory(server, "after a restart and a visit")
        scrape(server)
        cost_of_a_page(page, server, options.rounds)


if __name__ == "__main__":
    main()
