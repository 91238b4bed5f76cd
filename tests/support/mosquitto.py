"""A real Mosquitto on loopback, with the settings that the manual asks for."""

import getpass
import subprocess

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, MQTTv311

from streams.kafka.devbroker import free_port
from tests.support.manual import example
from tests.support.processes import eventually, program


class Mosquitto:
    """Devices use `port`, which is open to all. `lines` may add other listeners."""

    def __init__(self, folder, *lines, as_documented=True):
        self.folder, self.port = folder, free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._log_path = folder / "mosquitto.log"
        config = [
            "per_listener_settings true",
            example("mqtt.md", "Mosquitto's settings", "ini") if as_documented else "",
            f"persistence_location {folder}/",
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            *lines,
        ]
        (folder / "mosquitto.conf").write_text("\n".join(config) + "\n")

    def start(self):
        with self._log_path.open("wb") as log:
            command = [program("mosquitto"), "-c", self.folder / "mosquitto.conf"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: self.process.poll() is not None or " running" in self.log)
        assert self.process.poll() is None, self.log

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self._log_path.read_text()

    def publish(self, messages, qos=1, retain=False, properties=None):
        """Send pairs of topic and payload, and return once Mosquitto has them."""
        client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5 if properties else MQTTv311)
        client.max_inflight_messages = 0
        client.connect("127.0.0.1", self.port)
        while not client.is_connected():
            assert not client.loop()
        for number, (topic, payload) in enumerate(messages):
            sent = client.publish(topic, payload, qos, retain, properties)
            while number % 5000 == 0 and not sent.is_published():
                assert not client.loop()
        last = client.publish("nobody/reads/this", qos=1)
        while not last.is_published():
            assert not client.loop()
        client.disconnect()
