"""What we remember of the session that the broker keeps for us."""

import os
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from streams.core.errors import FlipstreamError

FILE_NAME = "mqtt-session.json"


class Session(msgspec.Struct, frozen=True):
    client_id: str
    filters: frozenset[str] = frozenset()
    """All that it may be subscribed to. A broker cannot be asked, and forgets none by itself."""


Remember = Callable[[Session], Awaitable[None]]


def new_client_id(unique: bytes | None = None) -> str:
    """Every broker takes up to 23 letters and digits."""
    return f"flipstream{(unique or secrets.token_bytes())[:6].hex()}"


class SessionFile:
    """The embedded server's session belongs with its counts, so it is named in their folder."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME

    def recall(self, client_id: str | None) -> Session:
        if self._path.exists():
            try:
                known = msgspec.json.decode(self._path.read_bytes(), type=Session)
            except (OSError, msgspec.DecodeError) as error:
                raise FlipstreamError(
                    f"cannot read {self._path} ({error}); delete it to start a new MQTT session"
                ) from None
            if client_id in (None, known.client_id):
                return known
        return Session(client_id or new_client_id())

    async def remember(self, session: Session) -> None:
        draft = self._path.with_suffix(".new")
        try:
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(session))
                file.flush()
                os.fsync(file)
            draft.replace(self._path)
        except OSError as error:
            raise FlipstreamError(f"cannot write {self._path}: {error.strerror}") from None
