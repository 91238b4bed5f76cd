"""Data folders, each of which one process may use at a time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streams.core.errors import FlipstreamError


class FolderInUse(FlipstreamError):
    """Another process holds the folder."""


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create the folder and hold it. The lock goes with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        file = (folder / "lock").open("ab")
    except OSError as error:
        raise FlipstreamError(
            f"cannot use the folder {folder}: {error.strerror}; choose another with --data"
        ) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(
                f"another flipstream is already using {folder}; "
                "stop it, or choose another folder with --data"
            ) from None
        yield
