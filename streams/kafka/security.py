"""How every client proves who it is, and checks who it is talking to."""

from typing import Any

from streams.core.errors import FlipstreamError
from streams.settings import Settings


def client_options(settings: Settings) -> dict[str, Any]:
    """For aiokafka's clients."""
    return {}


def faust_options(settings: Settings) -> dict[str, Any]:
    return {}


async def raise_if_turned_away(settings: Settings) -> None:
    """After a failure to connect, name its cause if trying again cannot help."""


def raise_if_denied(error: BaseException) -> None:
    """Trying again cannot help where Kafka has denied us a right."""
    if "AuthorizationFailed" in type(error).__name__:
        kind = type(error).__name__.partition("AuthorizationFailed")[0].lower()
        name = f" {', '.join(map(str, error.args))}" if error.args else ""
        raise FlipstreamError(
            f"Kafka denies us a right on the {kind}{name}; grant the ACLs in docs/security.md"
        ) from None
