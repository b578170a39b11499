"""A user's code, and its way through one batch."""

import inspect
import math
import time
from collections.abc import Callable
from itertools import accumulate
from typing import TypeVar

from weir._errors import Retry, StepMismatch
from weir._event import Clock, Event, Timer
from weir.function.v1 import function_pb2 as pb

# A quarter of what the engine takes, which leaves room for the last event.
_FULL_REPLY_BYTES = 16 << 20

OnRecord = Callable[[Event], None]
OnTimer = Callable[[Event, Timer], None]
_Callback = TypeVar("_Callback", OnRecord, OnTimer)


def _plain(callback: _Callback) -> _Callback:
    """The body of such a function would never run, and every record would pass with no effect."""
    kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(is_kind(callback) for is_kind in kinds):
        raise TypeError("a handler cannot be async or yield; write a plain function that calls event.emit")
    return callback


class Handler:
    """What a step's `handler` names."""

    def __init__(self, name: str, on_record: OnRecord) -> None:
        self.name = name
        self._on_record = _plain(on_record)
        self._on_timer: OnTimer | None = None

    def on_timer(self, callback: OnTimer) -> OnTimer:
        """Marks the function that gets this handler's timers."""
        self._on_timer = _plain(callback)
        return callback

    def _fire(self, event: Event, timer: Timer) -> None:
        if self._on_timer is None:
            raise StepMismatch(f"a timer fires; mark a function with @{self.name}.on_timer")
        self._on_timer(event, timer)

    def _answer(
        self, batch: pb.Batch, describe: Callable[[Exception], str], seconds: float = math.inf
    ) -> pb.Reply:
        """Handles the batch's first events, for about `seconds` at most."""
        event, reply, on_record = Event(batch), pb.Reply(), self._on_record
        timers = {timer.event: Timer(timer.time, Clock(timer.clock)) for timer in batch.timers}
        stream_times = None
        if batch.HasField("stream_time"):
            stream_times = [*accumulate(event._timestamps, max, initial=batch.stream_time)]
        now = time.monotonic
        deadline, handled = now() + seconds, 0
        for event._key_index in batch.key_indexes[:]:
            event._index = handled
            try:
                if handled in timers:
                    self._fire(event, timers[handled])
                else:
                    on_record(event)
            except (Retry, StepMismatch, MemoryError):
                # The events before this one count. It comes again, and is then the first.
                if handled == 0:
                    raise
                event._undo()
                break
            except Exception as error:
                event._undo()
                reply.failures.add(event=handled, message=describe(error))
            handled += 1
            if now() > deadline or event._reply_bytes > _FULL_REPLY_BYTES:
                break
            # The timer fires before the next record, so the engine would drop all that followed.
            if stream_times and stream_times[handled] >= event._first_due:
                break
        reply.handled = handled
        event._fill(reply)
        return reply


def handler(on_record: OnRecord) -> Handler:
    """Makes a handler with the function's name. For another name, use `Handler(name, function)`."""
    return Handler(on_record.__name__, on_record)
