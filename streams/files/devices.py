"""A serial device. It cannot be made to wait, so a thread listens while the reader is busy."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from streams.core.errors import FlipstreamError, SettingError, needs_extra

if TYPE_CHECKING:
    from serial import Serial

log = logging.getLogger(__name__)

MAX_BACKLOG_BYTES = 64 << 20
"""An hour and a half at 115,200 baud."""
_CHUNK_BYTES = 1 << 20
_POLL_SECONDS = 0.05


def is_serial(path: str, baud: int | None) -> bool:
    if not Path(path).is_char_device() or path == "/dev/stdin":
        return False
    if baud is not None:
        return True
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError:
        return False  # Opening it as a file will say why.
    try:
        return os.isatty(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def listen(path: str, baud: int | None) -> Iterator[Iterator[bytes]]:
    """Yield what the device says. That ends with SIGINT or SIGTERM, or else in an error."""
    if baud is None:
        raise SettingError(f"{path} is a serial device; use send, with its speed: --baud 115200")
    with needs_extra("serial"):
        import serial
    try:
        # Two readers would each get pieces of lines.
        port = serial.Serial(path, baud, timeout=_POLL_SECONDS, exclusive=True)
    except (OSError, ValueError) as error:
        raise FlipstreamError(f"cannot use {path} as a serial device: {error}") from None
    listener = _Listener(port)
    listener.start()
    try:
        with _on_first_signal(listener.stop):
            log.info("listening to %s at %d baud", path, baud)
            yield listener.chunks()
    finally:
        listener.stop()
        listener.join()
        port.close()


@contextmanager
def _on_first_signal(stop: Callable[[], None]) -> Iterator[None]:
    """So what has been heard is still delivered. A second signal does not wait for that."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()


class _Listener(threading.Thread):
    def __init__(self, port: "Serial") -> None:
        super().__init__(daemon=True)
        self._should_stop = self._has_ended = False
        self._port = port
        self._backlog = bytearray()
        self._failure: str | None = None
        self._changed = threading.Condition()

    def stop(self) -> None:
        self._should_stop = True

    def run(self) -> None:
        while not self._has_ended:
            heard, failure = b"", None
            try:
                heard = self._port.read(self._port.in_waiting or 1)
            except OSError:
                failure = "was disconnected"
            with self._changed:
                self._backlog += heard
                if len(self._backlog) > MAX_BACKLOG_BYTES:
                    failure = (
                        f"got over {MAX_BACKLOG_BYTES >> 20} MiB ahead of delivery, "
                        "and its later flips were not read"
                    )
                self._failure = failure
                self._has_ended = self._should_stop or failure is not None
                self._changed.notify()

    def chunks(self) -> Iterator[bytes]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog or self._has_ended)
                chunk = bytes(self._backlog[:_CHUNK_BYTES])
                del self._backlog[:_CHUNK_BYTES]
            if not chunk:
                break
            yield chunk
        if self._failure:
            raise FlipstreamError(f"{self._port.port} {self._failure}")
