"""These fail when aiokafka changes under streams/kafka/seams.py."""

import asyncio
import inspect
from importlib import metadata

import pytest
from aiokafka import errors
from aiokafka.consumer import fetcher
from aiokafka.producer import sender

from streams.kafka.client import on_cluster
from streams.kafka.records import Fetch
from streams.settings import Settings


def test_the_pinned_releases_are_installed():
    assert metadata.version("aiokafka") == "0.14.0"
    assert metadata.version("faust-streaming") == "0.15.3"


def test_the_names_that_we_replace_are_looked_up_when_used():
    fetching = inspect.getsource(fetcher.Fetcher._proc_fetch_request)
    assert " MemoryRecords(" in fetching
    assert " PartitionRecords(" in fetching
    assert " EndTxnHandler(" in inspect.getsource(sender.Sender._do_txn_commit)


def test_fetches_stay_whole_topics_have_ids_and_none_is_made_unasked(app):
    app.create(app.input, 1)
    app.produce([b"H", b"T"])

    async def look(cluster):
        (topic,) = (await cluster.topics(app.input)).values()
        async with cluster.consumer(auto_offset_reset="earliest") as consumer:
            consumer.assign(topic.all())
            ((fetch,),) = (await consumer.getmany(timeout_ms=60_000)).values()
        async with cluster.producer() as producer:
            await producer.client.add_topic(app.topic("unasked"))
        return topic, fetch, await cluster.topics(app.topic("unasked"))

    topic, fetch, unasked = on_cluster(Settings(broker=app.address), look)

    assert (type(fetch), fetch.next_offset, unasked) == (Fetch, 2, {})
    assert any(topic.id)


def test_a_commit_that_goes_unanswered_is_not_retried(app, monkeypatch):
    app.create(app.input, 1)

    async def commit(cluster):
        producer, attempts = cluster.shard_producer(0), []
        await producer.start()
        assert producer._message_accumulator._batch_ttl > cluster.settings.request_timeout
        await producer.begin_transaction()
        await producer.send_and_wait(app.input, b"H")

        async def lose(node, request, **_):
            attempts.append(type(request).__name__)
            raise errors.RequestTimedOutError

        monkeypatch.setattr(producer.client, "send", lose)
        with pytest.raises(errors.KafkaError):
            await asyncio.wait_for(producer.commit_transaction(), 60)
        await cluster.abandon(producer)
        return attempts

    assert on_cluster(Settings(broker=app.address, app_id=app.id), commit) == ["EndTxnRequest"]
