import pytest

from tests.faults.cluster import Brokers
from tests.faults.runner import Runner, Violation

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with Brokers(tmp_path_factory.mktemp("brokers")) as running:
        yield running


def test_a_short_run_keeps_every_promise(brokers, tmp_path):
    with Runner(brokers, tmp_path, seed=1) as runner:
        for name in (
            "crash after ending",
            "lose a commit's answer",
            "freeze a worker",
            "kill a broker",
        ):
            runner.inject(name)
        flips, summaries = runner.finish()
    assert min(flips, summaries) > 1000


@pytest.mark.parametrize(
    ("safeguard", "fault"), [("fence", "freeze a worker"), ("marks", "crash after routing")]
)
def test_the_runner_catches_a_missing_safeguard(brokers, tmp_path, safeguard, fault):
    def run():
        with Runner(brokers, tmp_path, seed=1, sabotage=safeguard) as runner:
            for _ in range(8):
                runner.inject(fault)
            runner.finish()

    with pytest.raises(Violation, match=r"went back|more than was sent|final"):
        run()
