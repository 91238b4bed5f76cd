"""How far a shard has got in each source, so that it can drop what a router repeats."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from aiokafka import TopicPartition

from streams.core.batch import Batch
from streams.kafka.chunks import Envelope, Run
from streams.kafka.cluster import Topic


class Mark(NamedTuple):
    """The first position in one input partition that a shard has not seen."""

    topic_id: bytes
    partition: int
    of_rejects: bool
    """Rejects travel in chunks of their own, so they have a mark of their own."""
    offset: int
    index_in_record: int


class Marks:
    def __init__(self, stored: list[Mark]) -> None:
        self._positions = {mark[:3]: mark[3:] for mark in stored}

    def stored(self) -> list[Mark]:
        return [Mark(*source, *position) for source, position in self._positions.items()]

    def reached(self, topic: Topic) -> dict[TopicPartition, int]:
        """For each partition of a source, the first offset of which nothing has been seen."""
        reached: dict[TopicPartition, int] = {}
        for mark in self.stored():
            if mark.topic_id == topic.id:
                tp, following = (
                    TopicPartition(topic.name, mark.partition),
                    bool(mark.index_in_record),
                )
                reached[tp] = max(reached.get(tp, 0), mark.offset + following)
        return reached

    def unseen(self, batch: Batch, envelope: Envelope) -> Batch:
        """The part of a chunk that is new. The marks move past it."""
        if envelope.seals:
            for run, of_rejects in product(envelope.runs, (False, True)):
                self._pass(run, of_rejects, run.first_place, -1)
        rejects = [
            reject
            for reject in batch.rejects
            if self._pass(envelope.run_at(reject.place), True, reject.place, reject.index)
        ]
        bounds = [
            *batch.place.searchsorted([r.first_place for r in envelope.runs]).tolist(),
            len(batch),
        ]
        is_new = None
        for run, (start, stop) in zip(envelope.runs, pairwise(bounds), strict=True):
            if start == stop:
                continue
            offset, index = self._positions.get((run.topic_id, run.partition, False), (0, 0))
            place = offset - run.offset_at(0)
            if _position(batch, start) < (place, index):
                is_new = np.ones(len(batch), np.bool_) if is_new is None else is_new
                places, indexes = batch.place[start:stop], batch.column("index")[start:stop]
                is_new[start:stop] = (places > place) | ((places == place) & (indexes >= index))
            self._pass(run, False, *_position(batch, stop - 1))
        if is_new is not None:
            batch = batch.take(is_new)
        batch.rejects = rejects
        return batch

    def _pass(self, run: Run, of_rejects: bool, place: int, index: int) -> bool:
        """Move a mark past this position, unless it is past already. Say whether it moved."""
        source, following = (
            (run.topic_id, run.partition, of_rejects),
            (run.offset_at(place), index + 1),
        )
        if following <= self._positions.get(source, (0, 0)):
            return False
        self._positions[source] = following
        return True


def _position(batch: Batch, event: int) -> tuple[int, int]:
    return int(batch.place[event]), int(batch.index[event]) if len(batch.index) else 0
