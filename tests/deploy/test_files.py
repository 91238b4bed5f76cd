"""What can be checked about the deployment's files with no container engine and no Grafana."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.grafana import generate
from streams.cli import main
from streams.supervisor import STOP_SECONDS
from tests.support.processes import program

ROOT = Path(__file__).parents[2]


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_every_alert_says_what_to_do_and_is_shown_both_firing_and_quiet():
    promtool("check", "config", "deploy/prometheus/prometheus.yml")
    promtool("test", "rules", "deploy/prometheus/alerts.test.yml")

    rules = [r for group in read("deploy/prometheus/alerts.yml")["groups"] for r in group["rules"]]
    shown = {
        (re.search(r'alertname="(\w+)"', check["expr"])[1], "exp_samples" in check)
        for test in read("deploy/prometheus/alerts.test.yml")["tests"]
        for check in test.get("promql_expr_test", [])
    }
    assert shown == {(rule["alert"], fires) for rule in rules for fires in (True, False)}
    assert all(rule["annotations"]["action"] for rule in rules)


@pytest.mark.parametrize("name", ["fleet", "coin", "processor"])
def test_a_dashboard_is_as_generated_and_can_be_provisioned_anywhere(name):
    path = generate.FOLDER / f"{name}.json"
    assert path.read_text() == generate.files()[path], "run python -m deploy.grafana.generate"

    dashboard = json.loads(path.read_text())
    assert dashboard["uid"] == f"flipstream-{name}"
    assert dashboard["templating"]["list"][0]["type"] == "datasource"
    for panel in dashboard["panels"]:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        for user in (panel, *panel["targets"]):
            assert user["datasource"]["uid"] == "${datasource}"


def test_compose_binds_to_loopback_holds_no_secret_and_runs_real_commands():
    for service in read("docker-compose.yml")["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert not re.search("PASSWORD|TOKEN", " ".join(service.get("environment", {})))
        if command := service.get("command"):
            main.commands[command[0]].make_context(command[0], command[1:])


def test_a_worker_is_given_time_to_stop():
    pod = read("deploy/kubernetes/deployment.yaml")["spec"]["template"]["spec"]
    worker = read("docker-compose.yml")["services"]["worker"]

    assert pod["terminationGracePeriodSeconds"] > STOP_SECONDS
    assert int(worker["stop_grace_period"].removesuffix("s")) > STOP_SECONDS
