"""Runs a handler in a unit test, with no engine, broker or socket."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, NoReturn

from weir._event import Clock, Header, Timer, read_headers, write_headers
from weir._formats import CODECS, key_codec, read_column, write_column
from weir._handler import Handler
from weir.function.v1 import function_pb2 as pb

__all__ = ["Format", "Harness", "Output"]

Format = Literal["string", "long", "int", "double", "bytes", "json"]

_MAX_HOPS = 100


class Output(NamedTuple):
    key: Any
    value: Any
    timestamp: int
    headers: tuple[Header, ...] = ()


class Harness:
    """One task of one step. Keys, values and state go through their formats, as they do in a pod.

    `stores`, `timers`, `key_format` and `value_format` are as in the step, and the `input_` formats
    are those of the records that reach it. An exception of the handler's reaches the test, and leaves
    no effect. The wall clock starts at 0, and stands still.
    """

    def __init__(
        self,
        handler: Handler,
        *,
        stores: Mapping[str, Format] | None = None,
        timers: bool = False,
        key_format: Format | None = None,
        value_format: Format = "json",
        input_key_format: Format = "string",
        input_value_format: Format = "json",
    ) -> None:
        self._handler = handler
        self._step = pb.Batch(
            handler=handler.name,
            task="0_0",
            stream_time=-1 if timers else None,
            key_format=_format(input_key_format),
            value_format=_format(input_value_format),
            output_key_format=key_format and _format(key_format),
            output_value_format=_format(value_format),
            stores=[pb.Store(name=name, format=_format(format)) for name, format in (stores or {}).items()],
        )
        self._states: dict[str, dict[bytes | None, bytes | None]] = {name: {} for name in stores or {}}
        # Each with the number of times that the chain of overdue timers before it has changed clocks.
        self._timers: dict[tuple[pb.Clock, int, bytes | None], int] = {}
        self._timestamp = 0

    def send(
        self, key: object, value: object, timestamp: int | None = None, headers: Iterable[Header] = ()
    ) -> list[Output]:
        """Gives the outputs of a record and of the timers that follow. Its time defaults to the last's."""
        step = self._step
        has_timers = step.HasField("stream_time")
        self._timestamp = self._timestamp if timestamp is None else timestamp
        if key is None and (step.stores or has_timers):
            return []
        batch = self._batch(self._key(key), CODECS[step.value_format].to_bytes(value), self._timestamp)
        batch.headers.add(event=0, headers=write_headers(headers))
        outputs = self._run(batch)
        if has_timers:
            step.stream_time = max(step.stream_time, self._timestamp)
        return outputs + self._fire_timers()

    def wait(self, milliseconds: int) -> list[Output]:
        """Moves the wall clock on, and gives the outputs of the timers that fire."""
        self._step.wall_clock += milliseconds
        return self._fire_timers()

    def state(self, store: str, key: object) -> Any:
        format = {own.name: own.format for own in self._step.stores}[store]
        return CODECS[format].from_bytes(self._states[store].get(self._key(key)))

    def timers(self, key: object) -> list[Timer]:
        """Those that the key has set, and that have not fired."""
        data = self._key(key)
        return [Timer(time, Clock(clock)) for clock, time, own in sorted(self._timers) if own == data]

    def _key(self, key: object) -> bytes | None:
        return key_codec(self._step.key_format).to_bytes(key)

    def _batch(self, key: bytes | None, value: bytes | None, timestamp: int) -> pb.Batch:
        batch = pb.Batch(key_indexes=[0], timestamps=[timestamp])
        batch.MergeFrom(self._step)
        write_column(batch.keys, [key])
        write_column(batch.values, [value])
        for store in batch.stores:
            write_column(store.values, [self._states[store.name].get(key)])
        return batch

    def _is_due(self, clock: pb.Clock, time: int) -> bool:
        return time <= (self._step.stream_time if clock == pb.CLOCK_EVENT_TIME else self._step.wall_clock)

    def _fire_timers(self) -> list[Output]:
        step, outputs = self._step, []
        while due := min((timer for timer in self._timers if self._is_due(*timer[:2])), default=None):
            hops = self._timers.pop(due)
            clock, time, key = due
            batch = self._batch(key, None, time if clock == pb.CLOCK_EVENT_TIME else step.stream_time)
            batch.timers.add(event=0, clock=clock, time=time)
            outputs += self._run(batch, hops)
        return outputs

    def _hops(self, batch: pb.Batch, change: pb.TimerChange, before: int) -> int:
        if not batch.timers or not self._is_due(change.clock, change.time):
            return 0
        return before + (batch.timers[0].clock != change.clock)

    def _run(self, batch: pb.Batch, hops: int = 0) -> list[Output]:
        reply = self._handler._answer(batch, _raise)
        key = read_column(batch.keys)[0]
        for change in (change for change in reply.timers if not change.cancel):
            if change.time < 0:
                raise ValueError(f"the timer at {change.time} is negative")
            if any(fired.clock == change.clock and change.time <= fired.time for fired in batch.timers):
                raise ValueError(f"a timer may set only later ones, not {change.time}")
            if self._hops(batch, change, hops) > _MAX_HOPS:
                raise ValueError(f"timers on the two clocks have set each other {_MAX_HOPS} times in a row")
        for change in reply.timers:
            if change.cancel:
                self._timers.pop((change.clock, change.time, key), None)
            else:
                self._timers[change.clock, change.time, key] = self._hops(batch, change, hops)
        for store, writes in zip(batch.stores, reply.writes, strict=True):
            for value in read_column(writes.values):
                self._states[store.name][key] = value
        return _outputs(batch, reply)


def _outputs(batch: pb.Batch, reply: pb.Reply) -> list[Output]:
    key = CODECS[batch.key_format].from_bytes(read_column(batch.keys)[0])
    headers = tuple(header for own in batch.headers for header in read_headers(own.headers))
    outputs = [
        Output(key, CODECS[batch.output_value_format].from_bytes(value), batch.timestamps[0], headers)
        for value in read_column(reply.output_values)
    ]
    for override in reply.overrides:
        changes: dict[str, Any] = {}
        if override.HasField("new_key"):
            data = override.key if override.HasField("key") else None
            changes["key"] = CODECS[batch.output_key_format].from_bytes(data)
        if override.HasField("timestamp"):
            changes["timestamp"] = override.timestamp
        if override.HasField("headers"):
            changes["headers"] = tuple(read_headers(override.headers))
        outputs[override.output] = outputs[override.output]._replace(**changes)
    return outputs


def _format(name: Format) -> pb.Format:
    formats = {codec.name: format for format, codec in CODECS.items()}
    if name not in formats:
        raise ValueError(f"{name!r} is no format; use one of {', '.join(formats)}")
    return formats[name]


def _raise(error: Exception) -> NoReturn:
    raise error
