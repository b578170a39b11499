"""Handlers that do what a record's value says, while the working directory has a file named `broken`."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

import weir

BROKEN = Path("broken")


@weir.handler
def count(event: weir.Event) -> None:
    counts = event.state("counts")
    total = counts.get(0) + 1
    counts.set(total)
    event.emit(total)
    if event.value == "raise":
        raise ValueError("no such\ncustomer")
    if event.value == "retry" and BROKEN.exists():
        raise weir.Retry("the database is down")
    if event.value == "exit" and BROKEN.exists():
        os._exit(3)
    if event.value == "hang":
        print("hanging", flush=True)
        while BROKEN.exists():
            time.sleep(0.05)


@weir.handler
def echo(event: weir.Event) -> None:
    event.emit({**event.value, **event.key})


@weir.handler
def remind(event: weir.Event) -> None:
    event.set_timer(event.wall_clock + int(event.value), weir.Clock.WALL)


@remind.on_timer
def ring(event: weir.Event, timer: weir.Timer) -> None:
    event.emit(event.wall_clock - timer.time)


def serve_nonsense() -> None:
    methods = {"Process": grpc.unary_unary_rpc_method_handler(lambda *_: b"\xff\xff")}
    service = grpc.method_handlers_generic_handler("weir.function.v1.Function", methods)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    server.add_insecure_port(os.environ["WEIR_FUNCTION_ADDRESS"])
    server.start()
    print("serving nonsense", flush=True)
    server.wait_for_termination()


if sys.argv[1:] == ["nonsense"]:
    serve_nonsense()
else:
    weir.serve(count, remind, echo)
