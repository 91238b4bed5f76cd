import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import streams
from streams.api.files import read_rolls
from streams.cli import main
from streams.core.errors import FlipstreamError
from tests.support.processes import json_lines

RIGS = "coin,heads,tails\nold,500,500\nnew,700,300\n1/2,9,1\nline-1,10,990\n"
RULES = '[[coins]]\nmatch = "line-*"\nfair_range = [0, 0.03]\nprior = "grid"\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rigs.csv").write_text(RIGS)
    Path("rules.toml").write_text(RULES)


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def ask(command):
    return json.loads(run(f"{command} --json"))


def test_check_prints_one_summary_with_its_extra_figures():
    found = ask("check 7 3 --coin lab-7")

    assert found.keys() > set(streams.Summary.__struct_fields__)
    assert (found["coin"], found["bayes_factor"]) == ("lab-7", pytest.approx(1.2890625))


def test_coins_come_from_files_under_their_own_rules():
    line = ask("check line-1 rigs.csv --config rules.toml")

    assert (line["prior"], line["verdict"], line["map"]) == ("grid", "fair", 0.01)
    assert ask("compare old new rigs.csv")["winner"] == "new"
    assert ask("predict new rigs.csv --flips 1002")["mean"] == pytest.approx(701)
    assert ask("plan old rigs.csv")["safe_flips"] == 0
    assert [one["coin"] for one in ask("fleet rigs.csv --config rules.toml")["pull"]] == ["new"]


def test_a_coin_that_is_named_like_counts_wins_over_them():
    found = ask("compare 1/2 1/4 rigs.csv")

    assert (found["a"]["flips"], found["b"]["flips"]) == (10, 4)


def test_a_name_cannot_act_on_the_terminal():
    assert run("check 7 3 --coin '\x1b[2J\n[b]'").startswith("\\x1b[2J\\n[b]: 7 heads")


@pytest.mark.parametrize(
    ("content", "options", "counts"),
    [
        ("1 2 6\n6,6\n\n3", "", [1, 1, 1, 0, 0, 3]),
        ("roll,face\n1,2\n2,2.0\n3,4\n", "--faces 4", [0, 2, 0, 1]),
        ("Rock rock\npaper\n", "--faces rock,paper,scissors", [2, 1, 0]),
        ("face;seen\n1;10\n3;30\n", "--faces 3 --count-field seen", [10, 0, 30]),
    ],
)
def test_a_die_from_a_file_of_rolls(content, options, counts):
    Path("rolls.csv").write_text(content)

    assert [face["count"] for face in ask(f"die rolls.csv {options}")["faces"]] == counts


def test_forecasts_from_a_file():
    Path("f.csv").write_text("day;Forecast;rain\n1;0,2;no\n2;70%;yes\n3;0.5;?\n4;.9;yes\n")

    found = ask("forecasts f.csv --outcome-field rain --heads yes --tails no --void ? --plot f.png")

    assert (found["flips"], found["heads"], found["expected_heads"]) == (3, 2, pytest.approx(1.8))
    assert Path("f.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "content", "message"),
    [
        (
            "die",
            "1 2\n7\n",
            'line 2: the roll "7" is no face; use 1, 2, 3, 4, 5, 6, or give --faces',
        ),
        ("die", "face,count\n1,10\n2,20\n", "--count-field"),
        ("die", "", "holds no rolls"),
        (
            "forecasts",
            "p,outcome\n0.5,H\n65,T\n",
            "line 3: the forecast is '65'; use a number from 0",
        ),
        ("forecasts", "p,outcome\n0.5,HT\n", "give one for each row"),
        ("forecasts", "a,b\n0.5,H\n", "--forecast-field"),
        ("check nobody", RIGS, "no coin 'nobody'; the files hold 'old', 'new'"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(command, content, message):
    Path("data.csv").write_text(content)

    assert message in run(f"{command} data.csv", status=1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check -1 3", "heads is '-1'; use a whole number from 0"),
        ("check 7 2.5", "tails is '2.5'; use a whole number"),
        ("check 7 many", "tails is 'many'"),
        ("check 7", "give HEADS and TAILS"),
        ("check 7 3 4", "give HEADS and TAILS"),
        ("check 7 3 --priot grid", "--prior"),
        ("check 7 3 --prior flat", "--prior is 'flat'; use uniform, jeffreys, grid, real-coin"),
        ("check 7 3 --prior biases(0.5:0)", "'biases(0.5:0)'; use weights"),
        ("check 7 3 --fair-range 0.6 0.4", "'0.6 0.4'; use two numbers from 0 to 1"),
        ("check 7 3 --plot a.bmp", "end it in .png or .svg or .gif"),
        ("check 7 3 --plot a.gif", "needs the flips in order"),
        ("analyze rigs.csv --plot a.gif", "is of one coin"),
        ("predict -7/10", "heads in -7/10 is '-7'"),
        ("predict 7/10 --flips 1.5", "is '1.5'; use a whole number from 1"),
        ("predict 7/10 --flips 5 --at-least 6", "is '6'; use a whole number from 0 to 5"),
        ("predict lab-7", "'lab-7' is unknown; give counts such as 7/10"),
        ("plan --half-width 0", "half-width is '0'; use a number from"),
        ("plan --bias 2", "bias is '2'; use a number from 0 to 1"),
        ("compare old old rigs.csv", "give two different coins"),
        ("fleet", "give files, counts"),
        ("fleet 1/2 --fdr 1", "rate is '1'; use a number between 0 and 1"),
        ("die 3 -4", "count is '-4'"),
        ("die 3", "faces is 1; use a whole number from 2 to 1,000"),
        ("die 3 4 --weights 1,2,3", "one for each of the 2 faces"),
        ("forecasts 1.5:7/10", "forecast is '1.5'; use a number from 0 to 1"),
        ("simulate --until-width 0", "--until-width is '0'"),
    ],
)
def test_a_usage_error_names_the_value_and_what_is_allowed(command, message):
    assert message in run(command, status=2)


def test_a_bad_prior_in_the_configuration_is_found_with_its_key():
    Path("rules.toml").write_text(RULES.replace("grid", "point(2)"))

    assert "prior in rule 1 of rules.toml is 'point(2)'" in run("check 1 1 --config rules.toml", 2)


def test_a_picture_that_cannot_be_written_is_one_line():
    assert "cannot write no/a.svg" in run("analyze rigs.csv --plot no/a.svg", status=1)


@pytest.mark.kernels
def test_simulate_stops_each_coin_at_the_flip_that_makes_it_precise():
    events = json_lines(run("simulate --coins 3 --bias 0.3 --seed 1 --until-width 0.1"))

    def width(flips):
        summary = streams.check((flips.count("H"), flips.count("T")))
        return summary.safe_high - summary.safe_low

    for coin in ("coin-1", "coin-2", "coin-3"):
        flips = [event["outcome"] for event in events if event["coin"] == coin]
        assert width(flips) <= 0.1 < width(flips[:-1])
    assert len(json_lines(run("simulate --until-width 0.1 --flips 20"))) == 20


def test_a_table_of_counts_is_not_taken_for_rolls_nor_a_short_list_for_counts(tmp_path):
    (counted := tmp_path / "counted.csv").write_text("Who,Face,Count\na,1,2\na,6,90\nb,6,9\n")
    (rolled := tmp_path / "rolled.csv").write_text("Roll\n3\n4\n6\n")
    with pytest.raises(FlipstreamError, match="--count-field"):
        read_rolls([str(counted)], "123456")
    assert read_rolls([str(rolled)], "123456") == [0, 0, 1, 1, 0, 1]
