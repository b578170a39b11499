"""The gRPC server that the engine calls."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from weir._errors import Retry, StepMismatch
from weir._handler import Handler
from weir.function.v1 import function_pb2 as pb

_DEFAULT_ADDRESS = "127.0.0.1:50051"

# A slow handler answers in parts, so that its results are committed as it goes.
_CALL_SECONDS = 1.0
_STOP_SECONDS = 2.0
_MAX_MESSAGE_CHARACTERS = 400

_log = logging.getLogger("weir")


def serve(*handlers: Handler, address: str | None = None, threads: int = 8) -> None:
    """Answers the engine until SIGTERM or SIGINT, and then ends the process.

    `address` is `unix:PATH` or `HOST:PORT`. It defaults to WEIR_FUNCTION_ADDRESS, which is set in a pod,
    or else to 127.0.0.1:50051. Up to `threads` tasks are served at once; the events of one key never are.
    """
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # A signal handler runs on this thread, so it must take no lock that the thread may hold.
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    address = address or os.environ.get("WEIR_FUNCTION_ADDRESS") or _DEFAULT_ADDRESS
    server = start(handlers, address, threads)
    _log.info("serving %s at %s", ", ".join(handler.name for handler in handlers), address)
    # Python sees a signal that went to one of gRPC's threads only when this one wakes.
    while not signals:
        time.sleep(0.1)
    server.stop(_STOP_SECONDS).wait()
    # A normal exit waits for every thread, and so for ever if a handler hangs.
    watchdog = threading.Timer(_STOP_SECONDS, os._exit, [0])
    watchdog.daemon = True
    watchdog.start()
    sys.exit()


def start(handlers: Iterable[Handler], address: str, threads: int) -> grpc.Server:
    process: grpc.RpcMethodHandler[pb.Batch, pb.Reply] = grpc.unary_unary_rpc_method_handler(
        _Function(handlers).process, pb.Batch.FromString, pb.Reply.SerializeToString
    )
    service = grpc.method_handlers_generic_handler("weir.function.v1.Function", {"Process": process})
    # With reuseport, a second function on the port would silently get half of the calls.
    options = [("grpc.max_receive_message_length", -1), ("grpc.so_reuseport", 0)]
    server = grpc.server(ThreadPoolExecutor(threads), [service], options=options)
    server.add_insecure_port(address)
    if address.startswith("unix:"):
        # The engine may run as another user of the pod's group.
        with contextlib.suppress(OSError):
            os.chmod(address.removeprefix("unix:"), 0o660)
    server.start()
    return server


class _Function:
    def __init__(self, handlers: Iterable[Handler]) -> None:
        self._handlers: dict[str, Handler] = {}
        for handler in handlers:
            if not isinstance(handler, Handler):
                raise TypeError(f"{handler!r} is no handler; mark it with @weir.handler")
            if self._handlers.setdefault(handler.name, handler) is not handler:
                raise ValueError(f"two handlers are named {handler.name!r}")
        if not self._handlers:
            raise ValueError("give at least one handler")

    def process(self, batch: pb.Batch, context: grpc.ServicerContext) -> pb.Reply:
        handler = self._handlers.get(batch.handler)
        if handler is None:
            known = ", ".join(self._handlers)
            context.abort(grpc.StatusCode.NOT_FOUND, f"it has no handler {batch.handler!r}, only {known}")
        is_logged = False

        def describe(error: Exception) -> str:
            nonlocal is_logged
            if not is_logged:
                is_logged = True
                _log.error("an event of task %s failed in %s", batch.task, batch.handler, exc_info=error)
            return _describe(error)

        seconds = min(_CALL_SECONDS, (context.time_remaining() or _CALL_SECONDS) / 4)
        try:
            return handler._answer(batch, describe, seconds)
        except StepMismatch as error:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, _clip(str(error)))
        except (Retry, MemoryError) as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, _describe(error))


def _describe(error: BaseException) -> str:
    """The exception, and the last line outside this package that it came through."""
    own = Path(__file__).parent
    frames = [
        f" ({Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename).parent != own
    ]
    return _clip(f"{type(error).__name__}: {error}") + "".join(frames[-1:])


def _clip(message: str) -> str:
    return message[:_MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode()
