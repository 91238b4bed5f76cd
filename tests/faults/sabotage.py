"""`python -m tests.faults.sabotage fence|marks ARGUMENTS`: flipstream without a safeguard."""

import sys
import uuid

from streams.cli import main
from streams.kafka.cluster import Cluster
from streams.kafka.marks import Marks

if __name__ == "__main__":
    if sys.argv.pop(1) == "fence":
        Cluster.shard_producer = lambda self, _: self.producer(transactional_id=uuid.uuid4().hex)
    else:
        Marks.unseen = lambda self, batch, _: batch
    main()
