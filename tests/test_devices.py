"""Devices reboot, resend and have wrong clocks. Each story holds in both modes, across a kill."""

import json
import random

from tests.support.processes import eventually, flipstream, json_lines

STORIES = {
    "rebooting": [{"boot": "a", "seq": 0}, {"boot": "b", "seq": 0}, {"boot": "b", "seq": 1}],
    "wrapping": [{"seq": seq % 65536} for seq in range(70_000)],
    "identical": [{}] * 100,
    "bad clock": [{"ts": ts} for ts in (0, 4070908800000, "yesterday", None, -1.5)],
    "resending": [{"boot": 7, "seq": seq} for seq in range(30_000)] * 2,
}
EXPECTED = {
    "rebooting": (3, 0),
    "wrapping": (70_000, 0),
    "identical": (100, 0),
    "bad clock": (5, 0),
    "resending": (30_000, 30_000),
    "array": (20_000, 0),
}


def records():
    events = [{"coin": coin, "outcome": "H"} | e for coin, story in STORIES.items() for e in story]
    events.append([{"coin": "array", "outcome": 1}] * 20_000)
    random.Random(1).shuffle(events)
    return [json.dumps(event).encode() for event in events]


def flips_and_duplicates(summaries):
    return {summary["coin"]: (summary["flips"], summary["duplicates"]) for summary in summaries}


def test_embedded(processes):
    values = records()
    for half in (values[::2], values[1::2]):
        server = processes.embedded()
        assert server.post(b"\n".join(half)).json["rejected"] == 0
        found = server.get("/coins").json["coins"]
        server.kill()
    assert flips_and_duplicates(found) == EXPECTED


def test_on_kafka(app):
    app.create(app.input, 6)
    values = [(b"%d" % number, value) for number, value in enumerate(records())]
    app.produce(values[::2])
    worker = app.worker()
    eventually(app.read)
    worker.kill()
    app.produce(values[1::2])
    app.worker()

    app.reaches({coin: (flips, 0) for coin, (flips, _) in EXPECTED.items()})
    eventually(lambda: flips_and_duplicates(app.read().values()) == EXPECTED)


def test_the_same_events_give_the_same_summaries_in_every_mode(app, tmp_path):
    generator, lines = random.Random(2), []
    for number in range(6000):
        coin, bias = generator.choice(
            [("fair", 0.5), ("moves", 0.5 + 0.4 * (number > 3000)), (7, 0.1)]
        )
        flips = "".join(generator.choices("HT", [bias, 1 - bias], k=9))
        form = generator.choice(
            [
                {"outcome": flips[0]},
                {"flips": flips},
                {"heads": flips.count("H"), "tails": flips.count("T")},
            ]
        )
        lines += [json.dumps({"coin": coin, "boot": 1, "seq": number} | form)] * generator.choice(
            [1, 1, 2]
        )
    path = tmp_path / "events.jsonl"
    path.write_text("\n".join(lines))
    server = app.processes.embedded()
    app.worker()

    analyzed = json_lines(flipstream("analyze", path, "--json").stdout)
    flipstream("send", path, "--url", server.url)
    flipstream("send", path, *app.options)

    def timeless(summaries):
        return {s["coin"]: s | {"version": 0, "last_flip_at": 0} for s in summaries}

    assert timeless(analyzed)["moves"]["changes"] == 1
    assert timeless(server.get("/coins").json["coins"]) == timeless(analyzed)
    eventually(lambda: timeless(app.read().values()) == timeless(analyzed))


def test_the_embedded_life_cycle_and_replay(processes):
    server = processes.embedded()
    url = ("--url", server.url)
    server.post(
        [{"coin": coin, "outcome": word} for coin in "abc" for word in ("H", "pass", "edge")]
    )
    (group,) = json_lines(flipstream("rejects", "--json", *url).stdout)
    assert (group["reason"], group["count"], len(group["samples"])) == ("unknown_outcome", 6, 3)

    for _ in range(2):
        flipstream("rejects", "replay", "--heads", "pass", *url)
    flipstream("reset", "a", *url)
    flipstream("retire", "b", *url)
    server.kill()

    server = processes.embedded()
    assert flips_and_duplicates(server.get("/coins").json["coins"]) == {"a": (0, 0), "c": (2, 0)}
    assert "unknown_outcome: 3" in flipstream("rejects", "--url", server.url).stdout
    assert "no coin 'b'" in flipstream("reset", "b", "--url", server.url, status=1).stderr


def test_an_event_refused_by_a_full_coin_is_counted_by_a_replay_after_a_reset(processes):
    server = processes.embedded()
    server.post(
        [
            {"coin": "c", "heads": 10**15, "tails": 0},
            {"coin": "c", "outcome": 1, "boot": 1, "seq": 0},
        ]
    )
    server.post(b"", path="/reset?coin=c")
    server.post(b"", path="/rejects/replay")
    assert server.get("/coins/c").json["flips"] == 1


def test_send_cuts_a_long_sequence_to_fit_kafka(app):
    app.worker("--shards", 2)
    flipstream(
        "send", "-", *app.options, stdin=b'{"coin":"c","flips":"%bT"}\n' % (b"H" * 1_200_000)
    )
    app.reaches({"c": (1_200_000, 1)})


def test_a_flood_of_names_meets_the_limit_and_other_coins_keep_counting(processes):
    server = processes.embedded("--max-coins", 10)
    flood = [{"coin": f"c{number}", "outcome": "H"} for number in range(1000)]
    answer = server.post([*flood, {"coin": "c0", "outcome": "H"}]).json
    assert (answer["accepted"], answer["rejects"][0]["reason"]) == (11, "too_many_coins")
    assert server.get("/coins/c0").json["flips"] == 2
