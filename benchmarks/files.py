"""`analyze` beside DuckDB merely counting heads per coin, both on one core.

Run as `python -m benchmarks.files`. Each time is of a whole process, start-up included,
and every result is checked against the generated counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

COINS = 1000
PART = 100_000
ANALYZE = [sys.executable, "-m", "streams", "analyze", "--json"]
DUCKDB = """
import duckdb, json, sys
duckdb.sql("set threads = 1; set enable_progress_bar = false")
query = f"select coin, count(*), count_if(outcome = 'H') from '{sys.argv[1]}' group by coin"
for coin, flips, heads in duckdb.sql(query).fetchall():
    print(json.dumps({"coin": coin, "flips": flips, "heads": heads}))
"""
ROWS = {
    "jsonl": ("", '{{"coin": "coin-{:04}", "outcome": "{}", "ts": {}}}\n'),
    "csv": ("coin,outcome,ts\n", "coin-{:04},{},{}\n"),
}

Counts = dict[str, tuple[int, int]]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def write_rows(path: Path, rows: int) -> Counts:
    import numpy as np

    header, form = ROWS[path.suffix[1:]]
    random, counts = np.random.default_rng(1), np.zeros((2, COINS), int)
    with path.open("w") as file:
        file.write(header)
        for first in range(0, rows, PART):
            size = min(PART, rows - first)
            coin, is_head = random.integers(COINS, size=size), random.random(size) < 0.5
            counts += [np.bincount(some, minlength=COINS) for some in (coin, coin[is_head])]
            times = range(1_798_900_000_000 + first, 1_798_900_000_000 + first + size)
            outcomes = np.where(is_head, "H", "T").tolist()
            file.write("".join(map(form.format, coin.tolist(), outcomes, times)))
    return {f"coin-{n:04}": (flips, heads) for n, (flips, heads) in enumerate(counts.T) if flips}


def write_packed(path: Path, flips: int) -> Counts:
    import numpy as np

    random, heads = np.random.default_rng(1), 0
    with path.open("wb") as file:
        for first in range(0, flips // 8, PART):
            part = random.bytes(min(PART, flips // 8 - first))
            heads += int.from_bytes(part).bit_count()
            file.write(part)
    return {path.stem: (flips // 8 * 8, heads)}


def run(command: list[str], expected: Counts) -> Run:
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    found = {s["coin"]: (s["flips"], s["heads"]) for s in map(json.loads, printed.splitlines())}
    if found != expected:
        sys.exit(f"wrong counts from {command}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6)


def report(label: str, flips: int, command: list[str], expected: Counts, repeats: int) -> Run:
    best = min(run(command, expected) for _ in range(repeats))
    print(
        f"{label:<16}{flips:>14,} flips {best.seconds:7.2f} s {best.cpu_seconds:7.2f} s of CPU"
        f"{flips / best.seconds / 1e6:8.1f} million/s{best.megabytes:7.0f} MB",
        flush=True,
    )
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--bits", type=int, default=800_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        for form in ROWS:
            path = Path(folder, f"flips.{form}")
            commands = {"analyze": [*ANALYZE, path], "DuckDB": [sys.executable, "-c", DUCKDB, path]}
            seconds = {name: [] for name in commands}
            for rows in (100, options.rows // 10, options.rows):
                counts = write_rows(path, rows)
                for name, command in commands.items():
                    best = report(f"{form}, {name}", rows, command, counts, options.repeats)
                    seconds[name].append(best.seconds)
            ours, peer = seconds.values()
            print(
                f"{form}: {peer[-1] / ours[-1]:.2f} times DuckDB's rate; "
                f"{(peer[-1] - peer[0]) / (ours[-1] - ours[0]):.2f} without each one's start-up\n"
            )
            path.unlink()
        path = Path(folder, "packed.bin")
        for flips in (options.bits // 10, options.bits):
            command = [*ANALYZE, "--format", "packed", path]
            report("packed, analyze", flips, command, write_packed(path, flips), options.repeats)


if __name__ == "__main__":
    main()
