"""Questions about live coins, as routes and as commands."""

import json

import msgspec
import pytest

import streams
from tests.support.processes import eventually, flipstream

EVENTS = [
    {"coin": "lab/7", "heads": 7, "tails": 3},
    {"coin": "1/2", "heads": 900, "tails": 100},
    {"coin": "trick", "heads": 500, "tails": 500},
]
RULES = 'prior = "grid"\n[[coins]]\nmatch = "trick"\nprior = "biases(0,1)"\n'


@pytest.fixture
def server(processes, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    started = processes.embedded("--config", tmp_path / "rules.toml")
    assert started.post(EVENTS).status == 200
    return started


def test_routes_answer_as_the_python_api_does(server):
    coin, other = (
        msgspec.json.decode(server.get(f"/coins/{name}").body, type=streams.Summary)
        for name in ("lab%2F7", "1%2F2")
    )
    answers = {
        "/check?coin=lab/7": streams.check(coin),
        "/check?coin=lab/7&prior=jeffreys&fair_range=0,0.3": streams.check(
            coin, prior="jeffreys", fair_range=(0, 0.3)
        ),
        "/predict?coin=lab/7&flips=20&at_least=15": streams.predict(coin, 20, at_least=15),
        "/plan?coin=lab/7&half_width=0.01": streams.plan(coin, 0.01),
        "/compare?a=lab/7&b=1/2": streams.compare(coin, other),
        "/check?coin=3/4": streams.check("3/4", prior="grid"),
    }
    refusals = {
        "/check": (400, "?coin=NAME"),
        "/check?coin=nobody": (404, "'nobody'"),
        "/check?coin=lab/7&prior=flat": (400, "prior is 'flat'"),
        "/predict?coin=lab/7&flips=-1": (400, "'-1'"),
        "/predict?coin=lab/7&flip=1": (400, "'flip' is unknown"),
        "/predict?coin=trick": (422, "no bias in the prior"),
    }

    for path, expected in answers.items():
        assert server.get(path).json == msgspec.to_builtins(expected), path
    for path, (status, message) in refusals.items():
        found = server.get(path)
        assert (found.status, message in found.json["error"]) == (status, True), path
    assert {"/check", "/predict", "/plan", "/compare"} < server.get("/openapi.json").json[
        "paths"
    ].keys()


def test_commands_use_the_servers_settings_but_for_those_typed(server):
    def ask(*arguments):
        return json.loads(flipstream(*arguments, "--url", server.url, "--json").stdout)

    assert ask("predict", "lab/7")["mean"] == pytest.approx(66.6666703260021)
    assert ask("check", "lab/7", "--prior", "uniform")["alpha"] == 8
    assert ask("compare", "1/2", "5/100")["winner"] == "1/2"
    assert [one["coin"] for one in ask("fleet")["pull"]] == ["1/2"]
    assert "no coin 'nobody'" in flipstream("plan", "nobody", "--url", server.url, status=1).stderr


def test_a_changed_prior_takes_effect_on_restart(server, processes):
    assert [server.get("/coins/trick").json[key] for key in ("mean", "verdict")] == [None, "fair"]
    server.stop()

    summary = processes.embedded("--prior", "real-coin").get("/coins/trick").json

    assert (summary["prior"], summary["flips"]) == ("real-coin", 1000)
    assert summary["sd"] == streams.posterior(500, 500, "real-coin").sd


def test_questions_and_priors_work_through_kafka(app):
    worker = app.worker("--prior", "grid").ready()
    app.produce([json.dumps(event).encode() for event in EVENTS])
    eventually(lambda: len(worker.get("/coins").json.get("coins", ())) == len(EVENTS))

    found = json.loads(flipstream("compare", "1/2", "trick", *app.options, "--json").stdout)

    assert (found["winner"], found["a"]["prior"], found["a"]["map"]) == ("1/2", "grid", 0.9)
