"""Compiles or loads every kernel, by taking sample events from a fetch to a summary."""

from aiokafka.record.default_records import DefaultRecordBatchBuilder

from streams.core.ledger import Ledger
from streams.core.standards import Standards
from streams.kafka import chunks
from streams.kafka.records import Unpacker, read_fetch
from streams.wire.decoder import Decoder
from streams.wire.mapping import Mapping

_EVENT = b'{"coin":"c%d","outcome":"H","boot":1,"seq":1}'


def warm_up(standards: Standards) -> None:
    builder = DefaultRecordBatchBuilder(2, 0, 0, -1, -1, -1, 1 << 20)
    for number in range(100):
        builder.append(number, None, None, _EVENT % number, [])
    ((records, _),) = Unpacker().unpack([read_fetch(bytes(builder.build()), 0, [])])
    batch = Decoder(Mapping()).decode(records)
    ledger = Ledger(standards, len(batch))
    for chunk in chunks.split(batch, chunks.Envelope(b"", 1, 0, []))[0]:
        ledger.apply(chunks.decode(chunk)[0], now_ms=1)
    ledger.checkpoint(now_ms=1)
