"""Kafka's record batches, sound or not."""

import struct

from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

CONTROL = 0x30


def batch(offset, records, codec=0, producer=-1, stride=1):
    builder = DefaultRecordBatchBuilder(2, codec, producer > 0, producer, 0, 0, 1 << 30)
    for number, (key, value) in enumerate(records):
        builder.append(number * stride, 1, key, value, [("a header", b"x")] * (number % 2))
    return struct.pack(">q", offset) + bytes(builder.build())[8:]


def rebuilt(raw, flags, body=None, count=None):
    """A batch with other attributes, records or count, and a checksum to match."""
    counted = raw[57:61] if count is None else struct.pack(">i", count)
    checked = struct.pack(">h", flags) + raw[23:57] + counted + (raw[61:] if body is None else body)
    crc = struct.pack(">I", calc_crc32c(checked))
    return raw[:8] + struct.pack(">i", len(checked) + 9) + raw[12:17] + crc + checked
