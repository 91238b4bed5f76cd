import pytest

from streams.core.errors import FlipstreamError
from tests import fuzz

pytestmark = pytest.mark.kernels

FINDINGS = {
    "chunks": [143, 238, 2193, 14196],
    "rows": [11, 111, 1312, 4197],
    "backups": [15, 200, 868],
}


@pytest.mark.parametrize(
    ("target", "case"), [(t, c) for t, cases in FINDINGS.items() for c in cases]
)
def test_what_once_crashed_a_parser_is_refused_clearly(target, case):
    with pytest.raises(FlipstreamError):
        fuzz.TARGETS[target](fuzz.random.Random(case))


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_damaged_input_is_read_or_refused_and_some_of_it_is_read(target):
    assert sum(fuzz.is_read(target, case) for case in range(300)) > 0
