import pytest

from streams.core.errors import FlipstreamError
from streams.core.events import COUNTS, SEQUENCE
from streams.files import read_files
from streams.settings import Settings


class Files:
    """Writes a file and reads it back."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content, name="data.csv", skip_bad=False, sheet=None, **settings):
        """Each coin's flips as letters, with counts as (heads/flips)."""
        paths, coins = [self.write(content, name)], {}
        for batch in read_files(paths, Settings(**settings), skip_bad=skip_bad, sheet=sheet):
            for event in batch.events():
                coins.setdefault(event.coin.decode(), []).append(_spelled(*event.outcomes))
        return {coin: "".join(parts) for coin, parts in coins.items()}

    def refusal(self, content, name="data.csv", **options):
        with pytest.raises(FlipstreamError) as raised:
            self.read(content, name, **options)
        return str(raised.value).removeprefix(f"{self.folder}/")


def _spelled(kind, flips, heads, bits):
    if kind == COUNTS:
        return f"({heads}/{flips})" if flips else ""
    digits = "".join(f"{byte:08b}" for byte in bits)[:flips] if kind == SEQUENCE else str(kind)
    return digits.replace("1", "H").replace("0", "T")


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("files"))


@pytest.fixture(params=["csv", "arrow"])
def either_library(request, monkeypatch):
    monkeypatch.setattr("streams.files.rows.FEW_LINES", 10**9 if request.param == "csv" else 1)
