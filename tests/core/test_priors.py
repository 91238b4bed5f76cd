import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams.core.errors import SettingError
from streams.core.priors import parse_prior


@pytest.mark.parametrize(
    ("text", "betas", "points"),
    [
        ("Uniform", [(1, 1, 1)], []),
        ("jeffreys", [(1, 0.5, 0.5)], []),
        ("real-coin", [(0.01, 1, 1), (0.99, 1000, 1000)], []),
        (" Beta( 2, 1e+3 ) ", [(1, 2, 1000)], []),
        ("beta(strength = 400, mean = 1/4)", [(1, 100, 300)], []),
        ("3 * point(0.5) + uniform", [(0.25, 1, 1)], [(0.75, 0.5)]),
        ("1e+0*uniform + uniform + 0*grid", [(1, 1, 1)], []),
        ("biases(0.75: 1, 0.25: 3)", [], [(0.75, 0.25), (0.25, 0.75)]),
        ("biases(0, 1)", [], [(0.5, 0), (0.5, 1)]),
        ("grid(2) + point(1)", [], [(0.25, 0), (0.75, 1)]),
    ],
)
def test_priors_are_read_as_written_and_again_from_their_names(text, betas, points):
    prior = parse_prior(text)

    assert (list(prior.betas), list(prior.points)) == (betas, points)
    assert {parse_prior(prior.name), parse_prior(prior)} == {prior}


def test_the_grid_holds_the_hundredths_as_people_type_them():
    biases = [bias for _, bias in parse_prior("grid").points]

    assert biases == [float(f"{i}e-2") for i in range(101)]


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("flat", "uniform, jeffreys, grid, real-coin"),
        ("", "uniform, jeffreys"),
        ({"alpha": 1}, "beta\\(A,B\\)"),
        (0.5, "uniform, jeffreys"),
        ("uniform+", "uniform, jeffreys"),
        ("beta(1 0,2)", "'1 0' is no number"),
        ("beta(nan,2)", "'nan' is no number"),
        ("beta(0,2)", "1e-6 to 1e12"),
        ("beta(mean=1.5,strength=3)", "mean between 0 and 1"),
        ("point(1.5)", "1.5 is no bias"),
        ("biases(0.2:0,0.4:0)", "sum is above 0"),
        ("-1*uniform+2*grid", "not negative"),
        ("biases(0.2:1,0.4)", "every bias or to none"),
        ("grid(1e9)", "2 to 1,001 values"),
        ("+".join(f"beta({n},1)" for n in range(1, 10)), "at most 8 Betas"),
        ("uniform+" * 300, "at most 2,000 characters"),
    ],
)
def test_a_bad_prior_is_told_what_is_allowed(text, allowed):
    with pytest.raises(SettingError, match=allowed):
        parse_prior(text)


numbers = st.sampled_from(["0", "1", "0.5", "2", "-1", "1e999", "1e-320", "1/0", "1e999/1e999", ""])
terms = st.builds(
    str.format,
    st.sampled_from(["{}*beta({},{})", "{}*point({})", "biases({}:{},1:{})", "grid({})"]),
    numbers, numbers, numbers,
)  # fmt: skip


@given(st.lists(terms, max_size=2).map("+".join) | st.text())
def test_any_text_is_a_distribution_or_a_usage_error(text):
    try:
        prior = parse_prior(text)
    except SettingError:
        return
    assert sum(part[0] for part in prior.betas + prior.points) == pytest.approx(1)
    assert parse_prior(prior.name) == prior


def test_help_needs_neither_numpy_nor_numba():
    code = "import sys, streams.cli; print({'numpy', 'numba'} & sys.modules.keys())"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
