"""The SDK as a user meets it, through the harness."""

import math

import pytest

import weir
from weir.testing import Harness, Output


@weir.handler
def count(event):
    counts = event.state("counts")
    total = counts.get(0) + 1
    counts.set(total)
    event.emit(total)
    if event.value == "raise":
        raise KeyError("told to")


@weir.handler
def echo(event):
    event.emit(event.value)


@weir.handler
def remind(event):
    event.set_timer(event.wall_clock + event.value, weir.Clock.WALL)


@remind.on_timer
def ring(event, timer):
    event.emit([timer.time, event.value])
    if timer.time == 13:
        event.set_timer(13, timer.clock)


def test_each_key_has_its_own_state_and_an_exception_leaves_it_alone():
    task = Harness(count, stores={"counts": "long"}, value_format="long")
    assert [task.send(key, "x")[0].value for key in "aab"] == [1, 2, 1]
    with pytest.raises(KeyError):
        task.send("a", "raise")
    assert task.state("counts", "a") == 2
    assert task.send(None, "x") == []


@pytest.mark.parametrize(
    ("format", "value"),
    [
        ("string", "é\n"),
        ("string", ""),
        ("string", None),
        ("long", -(2**63)),
        ("int", 7),
        ("double", 0.1),
        ("bytes", b"\xff\x00"),
        ("json", {"id": 2**64 - 1, "list": [None, "é"]}),
    ],
)
def test_a_record_passes_unchanged(format, value):
    task = Harness(echo, input_key_format=format, input_value_format=format, value_format=format)
    headers = (("a", b"1"), ("a", None))
    assert task.send(value, value, 5, headers) == [Output(value, value, 5, headers)]


@pytest.mark.parametrize(
    ("format", "value"),
    [("string", 1), ("long", 1.5), ("int", 2**31), ("bytes", 3), ("json", math.nan), ("json", {1})],
)
def test_a_value_that_its_format_cannot_hold_fails_where_it_is_emitted(format, value):
    task = Harness(weir.handler(lambda event: event.emit(value)), value_format=format)
    with pytest.raises(TypeError, match=f"the format {format} cannot hold this"):
        task.send("k", 0)


def test_an_output_can_have_its_own_key_time_and_headers():
    def change(event):
        event.emit(1, key=None, headers=[])
        event.emit(2, key=7, timestamp=9, headers=[*event.headers, ("b", b"")])

    outputs = Harness(weir.handler(change), key_format="long").send("k", 0, 5, [("a", None)])
    assert outputs == [Output(None, 1, 5), Output(7, 2, 9, (("a", None), ("b", b"")))]


def test_a_wall_clock_timer_fires_once_when_the_test_has_waited():
    task = Harness(remind, timers=True)
    assert task.send("k", 100, timestamp=7) == task.send("k", 100) == task.wait(99) == []
    assert task.timers("k") == [weir.Timer(100, weir.Clock.WALL)]
    assert task.wait(1) == [Output("k", [100, None], 7)]
    assert task.wait(1000) == []


def test_timers_cannot_set_each_other_on_two_clocks_for_ever():
    @weir.handler
    def bounce(event):
        event.set_timer(0, weir.Clock.WALL)

    @bounce.on_timer
    def back(event, timer):
        event.set_timer(0, weir.Clock.EVENT_TIME if timer.clock is weir.Clock.WALL else weir.Clock.WALL)

    with pytest.raises(ValueError, match="each other 100 times"):
        Harness(bounce, timers=True).send("k", 1)


def test_a_timer_cannot_set_itself_again():
    task = Harness(remind, timers=True)
    task.send("k", 13)
    with pytest.raises(ValueError, match="only later ones"):
        task.wait(13)


@pytest.mark.parametrize(
    ("act", "timers", "remedy"),
    [
        (lambda event: event.state("typo"), False, "add it to its stores"),
        (lambda event: event.emit(1, key="new"), False, "keyFormat"),
        (lambda event: event.set_timer(1), False, "give it timers"),
        (lambda event: event.set_timer(0), True, "on_timer"),
    ],
)
def test_what_the_step_lacks_is_named_with_its_remedy(act, timers, remedy):
    with pytest.raises(weir.StepMismatch, match=remedy):
        Harness(weir.handler(act), timers=timers).send("k", 0)


def test_a_function_whose_body_would_never_run_is_refused():
    async def awaits(event): ...

    def yields(event):
        yield event.value

    for mark, function in [(weir.handler, awaits), (weir.handler, yields), (echo.on_timer, awaits)]:
        with pytest.raises(TypeError, match="plain function"):
            mark(function)
