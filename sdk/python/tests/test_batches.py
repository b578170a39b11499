"""What a handler's calls become in a reply."""

import random

import pytest

import weir
from weir._formats import read_column, write_column
from weir.function.v1 import function_pb2 as pb


def batch_of(records, **fields):
    keys = list(dict.fromkeys(key for key, _ in records))
    batch = pb.Batch(
        key_format=pb.FORMAT_STRING,
        value_format=pb.FORMAT_STRING,
        output_key_format=pb.FORMAT_STRING,
        output_value_format=pb.FORMAT_JSON,
        key_indexes=[keys.index(key) for key, _ in records],
        timestamps=range(len(records)),
        stores=[pb.Store(name="seen", format=pb.FORMAT_JSON)],
        **fields,
    )
    write_column(batch.keys, [key.encode() for key in keys])
    write_column(batch.values, [value.encode() for _, value in records])
    write_column(batch.stores[0].values, [None] * len(keys))
    return batch


@weir.handler
def remember(event):
    state = event.state("seen")
    seen = state.get([])
    seen.append(event.value)
    state.set(seen)
    event.emit(len(seen), key="other")
    if event.value.isdigit():
        event.set_timer(int(event.value))
    if event.value == "raise":
        event.cancel_timer(1)
        state.delete()
        raise ValueError("told to")
    if event.value == "retry":
        raise weir.Retry("not now")


@pytest.mark.parametrize("seed", range(20))
def test_an_event_sees_the_writes_of_earlier_ones_and_none_of_those_that_failed(seed):
    choose = random.Random(seed).choice
    records = [(choose("abc"), choose(["x", "y", "raise"])) for _ in range(50)]
    reply = remember._answer(batch_of(records, stream_time=-1), str)

    good = [index for index, (_, value) in enumerate(records) if value != "raise"]
    counts = [
        sum(records[other][0] == records[index][0] for other in good if other <= index) for index in good
    ]
    assert reply.handled == 50
    assert [failure.event for failure in reply.failures] == sorted(set(range(50)) - set(good))
    assert reply.output_events == reply.writes[0].events == good
    assert read_column(reply.output_values) == [str(count).encode() for count in counts]
    assert [override.output for override in reply.overrides] == list(range(len(good)))
    assert not reply.timers


def test_a_retry_ends_the_reply_before_its_event_and_fails_the_call_that_it_begins():
    reply = remember._answer(batch_of([("a", "x"), ("a", "retry"), ("a", "x")]), str)
    assert (reply.handled, reply.output_events, reply.writes[0].events) == (1, [0], [0])
    assert not reply.failures
    with pytest.raises(weir.Retry):
        remember._answer(batch_of([("a", "retry")]), str)


@pytest.mark.parametrize(("stream_time", "handled"), [(-1, 4), (3, 1)])
def test_a_reply_ends_where_a_timer_that_it_has_set_is_due(stream_time, handled):
    batch = batch_of([("a", "3")] + [("b", "x")] * 9, stream_time=stream_time)
    assert remember._answer(batch, str).handled == handled


def test_a_reply_ends_when_its_time_is_up_or_it_grows_large():
    batch = batch_of([("a", "x")] * 100)
    assert remember._answer(batch, str, seconds=-1).handled == 1
    assert weir.handler(lambda event: event.emit("x" * (1 << 20)))._answer(batch, str).handled == 16
