"""The failures that a person is told about in one line."""

from collections.abc import Iterator
from contextlib import contextmanager


class FlipstreamError(Exception):
    """Something a person must put right. The message says what, and how."""


class SettingError(FlipstreamError, ValueError):
    """A value that is not allowed: a usage error."""


class Unavailable(FlipstreamError):
    """It cannot be done now. It may have been done in part, and may be tried again."""


class Unreached(Unavailable):
    """Nothing answered, so nothing was done."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Surrounds the imports of an optional feature."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise FlipstreamError(
            f"this needs {error.name}; in flipstream's source folder, run: pip install '.[{extra}]'"
        ) from None
