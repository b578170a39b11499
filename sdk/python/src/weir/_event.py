"""What a handler sees.

Every line here runs for each record, so one `Event` moves along the batch, and nothing is decoded unasked.
"""

import enum
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, TypeVar, overload

from weir._errors import StepMismatch
from weir._formats import codec, key_codec, read_column, write_column
from weir.function.v1 import function_pb2 as pb

T = TypeVar("T")

Header = tuple[str, bytes | None]

_SAME: Any = object()
_NEVER = 1 << 63


class Clock(enum.Enum):
    EVENT_TIME = pb.CLOCK_EVENT_TIME
    """The largest timestamp that the step has seen in its task. It stands still while no record comes."""
    WALL = pb.CLOCK_WALL


class Timer(NamedTuple):
    time: int
    clock: Clock


class State(Generic[T]):
    """What one store holds for the event's key."""

    __slots__ = ("_codec", "_decode", "_encode", "_event", "_values", "_writes")

    def __init__(self, event: "Event", store: pb.Store) -> None:
        self._event = event
        self._codec = codec(store.format)
        _, self._decode, self._encode = self._codec
        self._values = read_column(store.values)
        # The event, the new value, and the one before it.
        self._writes: list[tuple[int, bytes | None, bytes | None]] = []

    @overload
    def get(self) -> T | None: ...

    @overload
    def get(self, default: T) -> T: ...

    def get(self, default: Any = None) -> Any:
        """Gives a copy: a change to it counts only once it is passed to `set`."""
        data = self._values[self._event._key_index]
        return default if data is None else self._decode(data)

    def set(self, value: T | None) -> None:
        """None deletes the state."""
        event = self._event
        data = None
        if value is not None:
            try:
                data = self._encode(value)
            except Exception as cause:
                raise self._codec.refusal(value, cause) from None
            event._reply_bytes += len(data)
        key = event._key_index
        self._writes.append((event._index, data, self._values[key]))
        self._values[key] = data

    def delete(self) -> None:
        self.set(None)


class Event:
    """A record, or a timer that fires. It is valid only until the handler returns.

    Times are in epoch milliseconds.
    """

    def __init__(self, batch: pb.Batch) -> None:
        self._batch = batch
        self._index = self._key_index = 0
        self._keys = read_column(batch.keys)
        self._timestamps = batch.timestamps[:]
        self._values: list[bytes | None] | None = None
        self._value: tuple[int, Any] = (-1, None)
        self._headers: dict[int, pb.Headers] | None = None
        self._key_codec, self._value_codec = codec(batch.key_format), codec(batch.value_format)
        self._output_codec = codec(batch.output_value_format)
        self._encode = self._output_codec.encode
        self._states: dict[str, State[Any]] = {store.name: State(self, store) for store in batch.stores}

        self._outputs: list[tuple[int, bytes | None]] = []
        self._overrides: list[pb.OutputOverride] = []
        self._timers: list[pb.TimerChange] = []
        self._reply_bytes = 0
        # The stream time at which the first timer that this batch has set is due.
        self._first_due = _NEVER

    @property
    def key(self) -> Any:
        return self._key_codec.from_bytes(self._keys[self._key_index])

    @property
    def value(self) -> Any:
        """None for a tombstone, and for a timer."""
        if self._value[0] != self._index:
            if self._values is None:
                self._values = read_column(self._batch.values)
            data = self._values[self._index]
            self._value = (self._index, None if data is None else self._value_codec.decode(data))
        return self._value[1]

    @property
    def timestamp(self) -> int:
        """An event-time timer has its own time, and a wall-clock timer the stream time."""
        return self._timestamps[self._index]

    @property
    def headers(self) -> list[Header]:
        if self._headers is None:
            self._headers = {own.event: own.headers for own in self._batch.headers}
        headers = self._headers.get(self._index)
        return [] if headers is None else read_headers(headers)

    @property
    def wall_clock(self) -> int:
        """The engine's clock when it sent the batch. A test can set it, unlike `time.time()`."""
        return self._batch.wall_clock

    def state(self, store: str) -> State[Any]:
        """The key's state in one of the step's stores."""
        try:
            return self._states[store]
        except KeyError:
            raise StepMismatch(f"the step has no store {store!r}; add it to its stores") from None

    def emit(
        self,
        value: object,
        *,
        key: object = _SAME,
        timestamp: int | None = None,
        headers: Iterable[Header] | None = None,
    ) -> None:
        """Sends a record to the next step. What is left out is as the event has it."""
        data = None
        if value is not None:
            try:
                data = self._encode(value)
            except Exception as cause:
                raise self._output_codec.refusal(value, cause) from None
            self._reply_bytes += len(data)
        if key is not _SAME or timestamp is not None or headers is not None:
            self._override(key, timestamp, headers)
        self._outputs.append((self._index, data))

    def set_timer(self, time: int, clock: Clock = Clock.EVENT_TIME) -> None:
        """Has `on_timer` called for this key once the clock reaches `time`. Setting it twice fires once."""
        self._change_timer(time, clock, cancel=False)
        if clock is Clock.EVENT_TIME:
            self._first_due = min(self._first_due, time)
        elif time <= self.wall_clock:
            self._first_due = -1

    def cancel_timer(self, time: int, clock: Clock = Clock.EVENT_TIME) -> None:
        """Does nothing if the key has no such timer."""
        self._change_timer(time, clock, cancel=True)

    def _change_timer(self, time: int, clock: Clock, cancel: bool) -> None:
        if not self._batch.HasField("stream_time"):
            raise StepMismatch("the step has no timers; give it timers: {store: NAME}")
        self._timers.append(pb.TimerChange(event=self._index, clock=clock.value, time=time, cancel=cancel))

    def _override(self, key: object, timestamp: int | None, headers: Iterable[Header] | None) -> None:
        override = pb.OutputOverride(output=len(self._outputs), timestamp=timestamp)
        if key is not _SAME:
            if self._batch.output_key_format == pb.FORMAT_UNSPECIFIED:
                raise StepMismatch("the handler emits a new key; give the step a keyFormat")
            data = key_codec(self._batch.output_key_format).to_bytes(key)
            if data is None:
                override.null_key = True
            else:
                override.key = data
        if headers is not None:
            override.headers.CopyFrom(write_headers(headers))
        self._reply_bytes += override.ByteSize()
        self._overrides.append(override)

    def _undo(self) -> None:
        """Takes back all that the current event has done."""
        while self._outputs and self._outputs[-1][0] == self._index:
            self._outputs.pop()
        while self._overrides and self._overrides[-1].output >= len(self._outputs):
            self._overrides.pop()
        while self._timers and self._timers[-1].event == self._index:
            self._timers.pop()
        for state in self._states.values():
            while state._writes and state._writes[-1][0] == self._index:
                state._values[self._key_index] = state._writes.pop()[2]

    def _fill(self, reply: pb.Reply) -> None:
        reply.output_events.extend([output[0] for output in self._outputs])
        write_column(reply.output_values, [output[1] for output in self._outputs])
        reply.overrides.extend(self._overrides)
        reply.timers.extend(self._timers)
        for state in self._states.values():
            writes = reply.writes.add(events=[write[0] for write in state._writes])
            write_column(writes.values, [write[1] for write in state._writes])
        # The states point back here, and would keep the batch until the next collection of cycles.
        self._states.clear()


def read_headers(headers: pb.Headers) -> list[Header]:
    return [
        (header.name.decode(errors="surrogateescape"), header.value if header.HasField("value") else None)
        for header in headers.items
    ]


def write_headers(headers: Iterable[Header]) -> pb.Headers:
    items = [pb.Header(name=name.encode(errors="surrogateescape"), value=value) for name, value in headers]
    return pb.Headers(items=items)
