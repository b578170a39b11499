"""The benchmark's count in Quix Streams. weir_count.py has the same as a Weir function."""

import sys

from quixstreams import Application, State
from quixstreams.state.rocksdb import RocksDBOptions


def count(_order: bytes, state: State) -> bytes:
    total: int = state.get("count", 0) + 1
    state.set("count", total)
    return total.to_bytes(8, "big")


def run(broker: str, group: str, source: str, sink: str, state_dir: str, commit_ms: str) -> None:
    app = Application(
        broker_address=broker,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=int(commit_ms) / 1000,
        state_dir=state_dir,
        loglevel="WARNING",
        # It would check the brokers after every record.
        broker_availability_timeout=0,
        rocksdb_options=RocksDBOptions(use_fsync=False),
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 100, "batch.size": 1_000_000},
    )
    orders = app.dataframe(app.topic(source, value_deserializer="bytes"))
    orders.apply(count, stateful=True).to_topic(app.topic(sink, value_serializer="bytes"))
    app.run()


run(*sys.argv[1:])
