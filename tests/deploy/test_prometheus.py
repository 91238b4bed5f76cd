"""The dashboards' queries and the alerts, on a real Prometheus that scrapes workers on Kafka."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.error import URLError
from urllib.parse import quote, urlencode
from urllib.request import ProxyHandler, build_opener

from deploy.grafana import generate
from streams.kafka.devbroker import free_port
from tests.support.kafka import event
from tests.support.processes import eventually, program

ALERTS = generate.FOLDER.parents[1] / "prometheus" / "alerts.yml"
AWKWARD = "<b>\\ 'two'\n\"} or vector(1) # $job"
COINS = [AWKWARD, *(f"coin-{number}" for number in range(40))]


@contextmanager
def prometheus(folder, workers):
    """Yields a function that asks its API."""
    targets = [{"targets": [f"127.0.0.1:{worker.port}" for worker in workers]}]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "flipstream", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    process = subprocess.Popen(
        [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
         f"--web.listen-address={address}", "--log.level=error"],
        cwd=folder,
    )  # fmt: skip

    def ask(route, **parameters):
        url = f"http://{address}/api/v1/{route}?{urlencode(parameters)}"
        with build_opener(ProxyHandler({})).open(url) as answer:
            return json.load(answer)["data"]

    def is_up():
        with suppress(URLError):
            return ask("query", query="1")

    try:
        eventually(is_up)
        yield ask
    finally:
        process.kill()
        process.wait()


def as_grafana_sends(query):
    variables = {
        "$job": ".+",
        "$instance": ".+",
        "$__rate_interval": "2m",
        "$__range": "30m",
        "${coin:percentencode}": quote(AWKWARD, safe=""),
    }
    return re.sub(r"\$\w+|\$\{.*?\}", lambda name: variables[name[0]], query)


def test_every_panel_has_data_and_each_coin_one_series_after_its_shard_moves(app, tmp_path):
    workers = [app.worker("--shards", 4, "--silent-after", 1) for _ in range(2)]
    boards = {path.stem: json.loads(path.read_text()) for path in generate.FOLDER.glob("*.json")}
    queries = {
        name: [as_grafana_sends(t["expr"]) for panel in board["panels"] for t in panel["targets"]]
        for name, board in boards.items()
    }

    with prometheus(tmp_path, workers) as ask:

        def series(query):
            return ask("query", query=query)["result"]

        def values(query):
            return [float(found["value"][1]) for found in series(query)]

        def has_data(query):
            return any(found["value"][1] != "NaN" for found in series(query))

        eventually(lambda: values("flipstream_shards_owned") == [2, 2])
        app.produce([*(event(coin, heads=90, tails=10) for coin in COINS), b"{"])
        eventually(lambda: values("sum(flipstream_coins_silent)") == [len(COINS)])
        assert all(values("sum by (instance) (flipstream_coins)"))
        eventually(lambda: values("sum(flipstream_rejects_total)") == [1])

        assert [q for own in queries.values() for q in own if not has_data(q)] == []
        for query in queries["coin"]:
            assert [found["metric"]["coin"] for found in series(query)] == [AWKWARD]
        for variable in boards["coin"]["templating"]["list"][1:]:
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            offered = ask(f"label/{label}/values", **{"match[]": as_grafana_sends(selector)})
            assert len(offered) == {"job": 1, "instance": 2, "coin": len(COINS)}[label]

        (owner,) = series(f'flipstream_coin_info{{key="{quote(AWKWARD, safe="")}"}}')
        next(w for w in workers if owner["metric"]["instance"].endswith(f":{w.port}")).stop()
        eventually(lambda: values("flipstream_shards_owned") == [4])

        assert values("count by (coin) (flipstream_coin_mean)") == [1] * len(COINS)
        assert values("sum(flipstream_coin_flips)") == [100 * len(COINS)]
        assert values(as_grafana_sends(generate.UNOWNED)) == [0]
        now = ask("query", query="time()")["result"][0]
        mean = as_grafana_sends(generate.the_coin("mean"))
        assert len(ask("query_range", query=mean, start=now - 600, end=now, step=1)["result"]) == 1
        eventually(lambda: values('count(ALERTS{alertname="CoinBiased"})') == [len(COINS)])
        assert {r["health"] for group in ask("rules")["groups"] for r in group["rules"]} == {"ok"}
