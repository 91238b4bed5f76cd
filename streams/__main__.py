"""The `flipstream` command, which is also `python -m streams`."""

import sys

from streams.cli import main


def start() -> None:
    # Where scipy is installed, numba loads its BLAS, which no kernel uses: 0.2 s and 30 MB.
    sys.modules["scipy"] = None  # type: ignore[assignment]
    main(prog_name="flipstream")


if __name__ == "__main__":
    start()
