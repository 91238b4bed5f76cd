"""Events through a real Mosquitto, into the embedded server and into Kafka."""

import asyncio
import json
import subprocess
from collections import Counter
from itertools import product

import pytest
from paho.mqtt.client import topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streams.core.errors import SettingError, Unavailable
from streams.kafka.devbroker import free_port
from streams.mqtt.session import Session
from streams.mqtt.source import Source, overlap
from streams.mqtt.subscriber import Subscriber
from streams.reports import Receipt
from streams.settings import Settings
from streams.supervisor import Life
from tests.support.certificates import KEY_PASSWORD, Certificates
from tests.support.mosquitto import Mosquitto
from tests.support.processes import eventually, flipstream, json_lines, program

PASSWORD = "mqtt-secret-5e1d"


@pytest.fixture
def mosquitto(tmp_path, processes):
    with Mosquitto(tmp_path) as running:
        yield running


def options(url, topic="coins/+"):
    return ["--mqtt", url, "--mqtt-topic", topic, "--coin-level", 2]


def subscribed(process, times=1):
    eventually(lambda: process.log.count("subscribed to") >= times or process.popen.poll())
    return process.ready()


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.server)])
def start(request, processes):
    """Starts the one processor of a test, or starts it again."""
    if request.param == "embedded":
        return lambda *options: subscribed(processes.embedded(*options))
    app = request.getfixturevalue("app")
    return lambda *options: subscribed(app.worker("--shards", 2, *options))


def identified(first, stop):
    """Coin `a` always lands heads, and `b` tails."""
    for seq in range(first, stop):
        event = {"outcome": "HT"[seq % 2], "boot": "9f2c", "seq": seq // 2}
        yield f"coins/{'ab'[seq % 2]}", json.dumps(event)


def counts(process):
    coins = process.get("/coins").json.get("coins", [])
    return {summary["coin"]: (summary["heads"], summary["tails"]) for summary in coins}


def flips(process):
    return sum(map(sum, counts(process).values()))


def settled(process, mosquitto):
    """The counts, once everything published before this call is in them."""
    before = counts(process)
    mark = before.pop("end", (0, 0))[0]
    mosquitto.publish([("coins/end", json.dumps({"outcome": "H", "boot": 1, "seq": mark}))])
    eventually(lambda: counts(process).get("end") == (mark + 1, 0))
    eventually(lambda: not process.metric("lag_records"))
    return {coin: count for coin, count in counts(process).items() if coin != "end"}


def reaches(process, mosquitto, truth):
    eventually(lambda: flips(process) >= sum(map(sum, truth.values())))
    assert settled(process, mosquitto) == truth


def test_identified_events_count_once_across_a_kill_and_a_restart_of_mosquitto(start, mosquitto):
    first = start(*options(mosquitto.url))

    def killed_midway():
        yield from identified(0, 3000)
        first.kill()

    mosquitto.publish(killed_midway())
    mosquitto.stop()
    mosquitto.start()
    mosquitto.publish(identified(3000, 13_000))
    second = start(*options(mosquitto.url))

    reaches(second, mosquitto, {"a": (6500, 0), "b": (0, 6500)})
    assert "lost our session" not in second.log


def test_a_clean_stop_amid_a_backlog_repeats_nothing_even_without_identity(start, mosquitto):
    assert start(*options(mosquitto.url)).stop() == 0
    mosquitto.publish([("coins/a", "H")] * 20_000)

    assert start(*options(mosquitto.url)).stop() == 0

    reaches(start(*options(mosquitto.url)), mosquitto, {"a": (20_000, 0)})


def test_a_retained_message_counts_only_when_it_is_published(processes, mosquitto):
    mosquitto.publish([("coins/old", "H")], retain=True)
    first = subscribed(processes.embedded(*options(mosquitto.url)))
    mosquitto.publish([("coins/new", "T")], retain=True)
    reaches(first, mosquitto, {"new": (0, 1)})
    first.stop()

    second = subscribed(processes.embedded(*options(mosquitto.url)))

    assert settled(second, mosquitto) == {"new": (0, 1)}


def test_a_messages_properties_are_no_part_of_its_payload(processes, mosquitto):
    process = subscribed(processes.embedded(*options(mosquitto.url)))
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "T" * 300)

    mosquitto.publish([("coins/a", "H")], qos=2, properties=properties)

    reaches(process, mosquitto, {"a": (1, 0)})


def test_a_changed_filter_keeps_the_queue_and_brings_no_second_copies(start, mosquitto):
    start(*options(mosquitto.url, "coins/+")).stop()
    mosquitto.publish([("coins/a", "H")] * 5)
    mosquitto.publish([("coins/a", "H")] * 2, qos=0)

    second = start(*options(mosquitto.url, "coins/#"))
    mosquitto.publish([("coins/a", "T"), ("coins/b/deep", "T")])

    reaches(second, mosquitto, {"a": (7, 1), "b": (0, 1)})


def test_bad_messages_become_rejects_and_the_rest_count(start, mosquitto):
    process = start(*options(mosquitto.url, "coins/#"))
    mosquitto.publish(
        [
            ("coins/a", b"\xff"),
            ("coins", "H"),
            (f"coins/{'x' * 60_000}", "H"),
            ("coins/a", '[{"outcome": "H"}, {"outcome": "edge"}, {"coin": "b", "outcome": 0}]'),
            ("coins/é", "HHT"),
        ]
    )

    reaches(process, mosquitto, {"a": (1, 0), "b": (0, 1), "é": (2, 1)})
    eventually(lambda: process.metric("rejects_total") >= 4)
    groups = json_lines(flipstream("rejects", "--json", "--url", process.url).stdout)
    assert {group["reason"]: group["count"] for group in groups} == dict.fromkeys(
        ["invalid_utf8", "no_coin", "bad_coin", "unknown_outcome"], 1
    )


def test_it_waits_for_a_broker_and_reports_one_that_forgets(processes, tmp_path):
    mosquitto = Mosquitto(tmp_path, as_documented=False)
    process = processes.start("run", "--http", "127.0.0.1:0", *options(mosquitto.url))
    eventually(lambda: "no connection to the MQTT broker" in process.log)
    assert not process.is_ready()

    with mosquitto:
        process.ready()
        mosquitto.publish([("coins/a", "H")], qos=0)
        reaches(process, mosquitto, {"a": (1, 0)})
    with mosquitto:
        subscribed(process, times=2)
        mosquitto.publish([("coins/a", "T")])
        reaches(process, mosquitto, {"a": (1, 1)})

    assert "come at QoS 0" in process.log
    assert "has lost our session" in process.log


def test_two_embedded_servers_each_get_every_message(processes, mosquitto):
    servers = [
        processes.start("run", "--data", name, "--http", "127.0.0.1:0", *options(mosquitto.url))
        for name in ("one", "two")
    ]
    for server in servers:
        subscribed(server)
    mosquitto.publish([("coins/a", "H")] * 100)

    for server in servers:
        reaches(server, mosquitto, {"a": (100, 0)})


def test_workers_share_the_session_and_none_is_waited_for(app, mosquitto):
    def worker():
        return app.worker("--shards", 2, *options(mosquitto.url))

    def reader_among(*workers):
        def is_reading(worker):
            return worker.log.rfind("subscribed to") > worker.log.rfind("stands by")

        eventually(lambda: sum(map(is_reading, workers)) == 1)
        return next(filter(is_reading, workers))

    workers, sent = [subscribed(worker())], 0
    workers.append(worker())
    while not any("stands by" in worker.log for worker in workers):
        mosquitto.publish([("coins/plain", "H")] * 50)
        sent += 50
    app.reaches({"plain": (sent, 0)})

    reader_among(*workers).kill()
    mosquitto.publish(identified(0, 2000))

    app.reaches({"plain": (sent, 0), "a": (1000, 0), "b": (0, 1000)})


def test_a_second_session_needs_a_shared_filter(app, mosquitto):
    def worker(client_id, topic):
        named = ["--mqtt-client-id", client_id]
        return app.worker("--shards", 2, *named, *options(mosquitto.url, topic))

    sharing = [worker(name, "$share/flipstream/coins/+") for name in ("one", "two")]
    subscribed(worker("three", "other/+"))
    doubling = worker("four", "other/+")
    for process in sharing:
        subscribed(process)
    mosquitto.publish([("coins/a", "H"), ("coins/a", "T"), ("other/b", "T")] * 500)

    app.reaches({"a": (500, 500), "b": (0, 500)})
    assert doubling.wait() == 2
    assert "the workers share the MQTT session three" in doubling.log


class FailingBackend:
    """Stores nothing until it is told to."""

    def __init__(self):
        self.stored, self.refusals, self.works = Counter(), 0, False

    async def accept(self, values, keys, origin):
        if not self.works:
            self.refusals += 1
            raise Unavailable("the disk is full")
        self.stored.update(values)
        return Receipt(len(values), [])


@pytest.mark.parametrize("trouble", ["none", "mosquitto restarts", "we give up"])
def test_messages_outlast_a_backend_that_cannot_store(mosquitto, trouble, monkeypatch):
    monkeypatch.setattr("streams.mqtt.subscriber._STOP_SECONDS", 0.1)
    source = Source.of(Settings(mqtt=mosquitto.url, mqtt_topic=("coins/+",)))
    backend, sessions = FailingBackend(), [Session("tester")]

    async def remember(session):
        sessions.append(session)

    async def until(condition):
        await asyncio.to_thread(eventually, condition)

    async def recover():
        backend.works = True
        await asyncio.to_thread(mosquitto.publish, [("coins/a", "T")])
        await until(lambda: backend.stored[b"T"])

    async def story():
        life = Life(listener=None)
        life.awaited = "subscribing"
        async with Subscriber(source, backend, life).holding(sessions[-1], remember):
            await until(lambda: not life.awaited)
            await asyncio.to_thread(mosquitto.publish, [("coins/a", "H")] * 2500)
            await until(lambda: backend.refusals)
            if trouble == "mosquitto restarts":
                await asyncio.to_thread(mosquitto.stop)
                await asyncio.to_thread(mosquitto.start)
                refusals = backend.refusals
                await until(lambda: backend.refusals > refusals)
            if trouble != "we give up":
                return await recover()
        async with Subscriber(source, backend, life).holding(sessions[-1], remember):
            return await recover()

    asyncio.run(story())

    assert backend.stored == {b"H": 2500, b"T": 1}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A Mosquitto with a port for a password, one for a certificate, and one without QoS 1."""
    folder = tmp_path_factory.mktemp("mosquitto")
    files, users = Certificates(folder), folder / "users"
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", users, "counter", PASSWORD], check=True
    )
    tls = [f"cafile {files.authority}", f"certfile {files.server}", f"keyfile {files.server}"]
    listeners = {
        "password": [*tls, f"password_file {users}"],
        "mutual": [*tls, "require_certificate true", "use_identity_as_username true"],
        "careless": ["allow_anonymous true", "max_qos 0"],
    }
    ports = {name: free_port() for name in listeners}
    lines = [line for n in ports for line in (f"listener {ports[n]} 127.0.0.1", *listeners[n])]
    with Mosquitto(folder, *lines) as running:
        running.files = files
        running.urls = {name: f"mqtts://127.0.0.1:{port}" for name, port in ports.items()}
        yield running


@pytest.mark.parametrize("way", ["password", "mutual"])
def test_it_counts_over_tls_and_logs_no_secret(processes, guarded, way):
    files = guarded.files
    proof, env = {
        "password": (["--mqtt-username", "counter"], {"FLIPSTREAM_MQTT_PASSWORD": PASSWORD}),
        "mutual": (
            ["--mqtt-cert-file", files.client, "--mqtt-key-file", files.client_key],
            {"FLIPSTREAM_MQTT_KEY_PASSWORD": KEY_PASSWORD},
        ),
    }[way]
    common = ["--mqtt-ca-file", files.authority, "--log-level", "debug"]
    process = processes.embedded(*options(guarded.urls[way]), *common, *proof, env=env)
    subscribed(process)
    guarded.publish([*identified(0, 3000), ("coins/long", "H" * 100_000)])

    reaches(process, guarded, {"a": (1500, 0), "b": (0, 1500), "long": (100_000, 0)})
    assert "secret" not in process.log


@pytest.mark.server
@pytest.mark.parametrize(
    ("port", "host", "authority", "cause"),
    [
        ("password", "s://127.0.0.1", "authority", "check --mqtt-username and the password"),
        ("password", "s://127.0.0.1", "other_authority", "is not trusted"),
        ("password", "s://localhost", "authority", "Hostname mismatch"),
        ("mutual", "s://127.0.0.1", "authority", "wants a client certificate"),
        ("careless", "://127.0.0.1", None, "does not let us subscribe to 'coins/+' at QoS 1"),
    ],
)
def test_a_refusal_is_one_line_that_names_it(guarded, tmp_path, port, host, authority, cause):
    url = guarded.urls[port].replace("s://127.0.0.1", host)
    trust = ["--mqtt-ca-file", getattr(guarded.files, authority)] if authority else []
    arguments = [*options(url), *trust, "--mqtt-username", "counter", "--log-level", "warning"]
    env = {"FLIPSTREAM_MQTT_PASSWORD": "wrong-secret"}

    done = flipstream("run", "--http", "127.0.0.1:0", *arguments, env=env, status=1, cwd=tmp_path)

    (line,) = done.stderr.splitlines()
    assert cause in line
    assert "secret" not in line


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"mqtt": None}, "give both"),
        ({"mqtt_topic": ()}, "give both"),
        ({"mqtt": "mqtt://127.0.0.1:port"}, "use mqtt://HOST:PORT"),
        ({"mqtt": "mqtt://a..b"}, "use mqtt://HOST:PORT"),
        ({"mqtt_topic": ("coins/#/flips",)}, "# is the last"),
        ({"mqtt_topic": ("coin+",)}, "is a whole level"),
        ({"mqtt_topic": ("$share/group",)}, "use a filter such as"),
        ({"mqtt_topic": ("coins/+", "$share/group/+/a")}, "counted twice"),
        ({"coin_level": 3}, "no such level"),
        ({"mqtt_password": "x"}, "needs --mqtt-username"),
        ({"mqtt_ca_file": "ca.pem"}, "would ignore --mqtt-ca-file"),
        ({"mqtt": "mqtt://far.test", "mqtt_username": "u", "mqtt_password": "x"}, "in the clear"),
    ],
)
def test_settings_that_would_do_harm_are_refused(given, cause):
    with pytest.raises(SettingError, match=cause):
        Source.of(Settings(**{"mqtt": "mqtt://127.0.0.1", "mqtt_topic": ("coins/+",)} | given))


@pytest.mark.parametrize(
    ("url", "choice"),
    [("mqtt://localhost", "refuse"), ("mqtt://[::1]", "refuse"), ("mqtt://far.test", "allow")],
)
def test_a_password_goes_in_the_clear_only_to_loopback_or_when_allowed(url, choice):
    given = {"mqtt_username": "u", "mqtt_password": PASSWORD, "mqtt_clear_password": choice}

    source = Source.of(Settings(mqtt=url, mqtt_topic=("#",), **given))

    assert (source.password, source.address.port) == (PASSWORD, 1883)
    assert PASSWORD not in repr(source)


def test_filters_overlap_exactly_when_paho_matches_a_topic_to_both():
    topics = ["/".join(levels) for n in (1, 2, 3) for levels in product("ab", repeat=n)]
    filters = ["/".join(levels) for n in (1, 2) for levels in product("ab+", repeat=n)]
    filters += ["#", *(f"{one}/#" for one in filters)]

    for pair in product(filters, repeat=2):
        matched = any(all(topic_matches_sub(one, topic) for one in pair) for topic in topics)
        assert overlap(*pair) == matched, pair
