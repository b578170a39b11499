"""Finds card testing: a thief tries a card with tiny payments, and then makes a large one."""

from typing import TypedDict

import weir

TINY_CENTS = 100
LARGE_CENTS = 50_000
MANY_PROBES = 3
WATCH_MS = 60_000


class Watch(TypedDict):
    """A card is watched for a minute from its first tiny payment."""

    until: int
    probes: int


@weir.handler
def detect(event: weir.Event) -> None:
    cents = event.value["cents"]
    state: weir.State[Watch] = event.state("watches")
    watch = state.get()
    # A timer fires after the record that reaches its time, so this record may be that one.
    if watch and watch["until"] <= event.timestamp:
        event.cancel_timer(watch["until"])
        end_watch(event, watch)
        watch = None

    if cents <= TINY_CENTS:
        if not watch:
            watch = {"until": event.timestamp + WATCH_MS, "probes": 0}
            event.set_timer(watch["until"])
        watch["probes"] += 1
        state.set(watch)
    elif watch and cents >= LARGE_CENTS:
        event.emit({"alert": "large payment", "cents": cents, "probes": watch["probes"]})


@detect.on_timer
def expire(event: weir.Event, timer: weir.Timer) -> None:
    if watch := event.state("watches").get():
        end_watch(event, watch)


def end_watch(event: weir.Event, watch: Watch) -> None:
    event.state("watches").delete()
    if watch["probes"] >= MANY_PROBES:
        event.emit({"alert": "many probes", "probes": watch["probes"]}, timestamp=watch["until"])


if __name__ == "__main__":
    weir.serve(detect)
