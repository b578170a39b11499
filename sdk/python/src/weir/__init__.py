"""Stateful functions for Weir.

Mark a function with `handler`, and pass it to `serve`. `weir.testing` runs it with no engine.
"""

from weir._errors import Retry, StepMismatch
from weir._event import Clock, Event, Header, State, Timer
from weir._handler import Handler, handler
from weir._json import decimal
from weir._server import serve

__all__ = [
    "Clock",
    "Event",
    "Handler",
    "Header",
    "Retry",
    "State",
    "StepMismatch",
    "Timer",
    "decimal",
    "handler",
    "serve",
]
