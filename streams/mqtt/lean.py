"""paho's client without its cost for each message. Every use of its private names is here."""

import ssl
import sys
from collections.abc import Callable
from typing import NamedTuple

from paho.mqtt._packet import decode_publish
from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.properties import VariableByteIntegers


class Message(NamedTuple):
    topic: str
    payload: bytes
    number: int
    """The packet id, which is 0 at QoS 0."""
    is_resent: bool


class LeanClient(Client):
    """For MQTT 5 at up to QoS 1. It acknowledges nothing by itself."""

    def __init__(self, client_id: str, take: Callable[[Message], None]) -> None:
        super().__init__(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True)
        self._take = take
        self.last_error: BaseException | None = None

    def _handle_publish(self) -> MQTTErrorCode:
        """paho's own spends more on building a message's properties than on all the rest.

        Read as MQTT 3.1.1, they are the start of the payload, and can be stepped over.
        """
        packet = decode_publish(self._in_packet["command"], self._in_packet["packet"], MQTTv311)
        length, start = VariableByteIntegers.decode(packet.payload)  # type: ignore[no-untyped-call]
        topic, payload = packet.topic.decode(errors="replace"), packet.payload[start + length :]
        self._take(Message(topic, bytes(payload), packet.mid, packet.dup))
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _easy_log(self, level: int, fmt: str, *args: object) -> None:
        """paho only logs why a socket failed, and it does so while the error is being handled."""
        self.last_error = sys.exception() or self.last_error

    def _sock_send(self, buf: bytes | bytearray) -> int:
        try:
            return super()._sock_send(buf)
        except (ConnectionError, ssl.SSLEOFError):
            self._sock_recv(1)  # Raises the TLS alert that says why, if one came first.
            raise
