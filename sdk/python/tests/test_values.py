"""What a handler does not compute comes out as it went in."""

import collections
import copy
import enum
import json
import pickle
import random
from decimal import Decimal

import pytest

import weir
from weir._formats import read_column, write_column
from weir.function.v1 import function_pb2 as pb
from weir.testing import Harness

ODD = ["1.10", "12345678901234567.89", "1e400", "-0", "-0.0", "1E2", "1e-07", "0.00001", "1e-400", "2.0"]


def answer(on_record, *values):
    """The reply to these values of one key, with JSON wherever it can be."""
    batch = pb.Batch(
        key_format=pb.FORMAT_STRING,
        value_format=pb.FORMAT_JSON,
        output_key_format=pb.FORMAT_JSON,
        output_value_format=pb.FORMAT_JSON,
        key_indexes=[0] * len(values),
        timestamps=[0] * len(values),
    )
    write_column(batch.keys, [b"k"])
    write_column(batch.values, [value.encode() for value in values])
    write_column(batch.stores.add(name="last", format=pb.FORMAT_JSON).values, [None])
    return weir.Handler("test", on_record)._answer(batch, str)


def outputs(on_record, *values):
    reply = answer(on_record, *values)
    assert not reply.failures
    return [data.decode() for data in read_column(reply.output_values)]


def random_number(rng):
    def digits(most):
        return "".join(rng.choices("0001234599", k=rng.randint(1, most)))

    whole = rng.choice(["", "-"]) + str(int(digits(rng.choice([1, 3, 20]))))
    fraction = rng.choice(["", "." + digits(3), "." + digits(18), ".0000" + digits(3)])
    return whole + fraction + rng.choice(["", "", "", rng.choice(["e", "E", "e+", "e-"]) + digits(3)])


def test_any_number_keeps_its_digits_through_a_handler_and_its_state():
    def remember(event):
        last = event.state("last")
        last.set({"kept": [event.value["n"]]})
        event.emit({**last.get(), "n": event.value["n"], "exact": str(weir.decimal(event.value["n"]))})

    rng = random.Random(1)
    numbers = ODD + [random_number(rng) for _ in range(20_000)]
    got = outputs(remember, *(f'{{"n": {number}}}' for number in numbers))
    assert got == [f'{{"kept":[{n}],"n":{n},"exact":"{Decimal(n)}"}}' for n in numbers]


@pytest.mark.parametrize("text", ODD)
def test_a_kept_number_acts_as_the_plain_one_and_its_copies_keep_the_digits(text):
    def use(event):
        number, plain = event.value, json.loads(text)
        assert isinstance(number, type(plain)) and number == plain and hash(number) == hash(plain)
        for show in (repr, str, json.dumps, "{}".format, "{:.2f}".format, lambda own: repr(own * 2 + 1)):
            assert show(number) == show(plain)
        event.emit([copy.copy(number), copy.deepcopy(number), pickle.loads(pickle.dumps(number))])

    assert outputs(use, text) == [f"[{text},{text},{text}]"]


def test_what_is_computed_is_written_anew_and_a_decimal_as_a_number():
    def add(event):
        exact = weir.decimal(event.value[0]) + weir.decimal(event.value[1])
        event.emit([event.value[0] + 0, exact, Decimal("1E+3"), Decimal("0E-8"), Decimal("1E+400")])

    assert outputs(add, '[1.10, "0.20"]') == ["[1.1,1.30,1000,0.00000000,1E+400]"]


@pytest.mark.parametrize("bad", [Decimal("NaN"), Decimal("-Infinity"), float("inf"), float("nan"), {1}])
def test_what_json_cannot_hold_fails_its_record(bad):
    [failure] = answer(lambda event: event.emit([event.value, bad]), "1.10").failures
    assert "the format json cannot hold" in failure.message


def test_all_else_beside_a_kept_number_is_written_as_json_writes_it():
    size, pair = enum.IntEnum("Size", "ONE"), collections.namedtuple("pair", "a b")
    rest = {'"é\n': (None, True, False), 1: size.ONE, None: pair(1e22, ""), 2.5: collections.Counter("aa")}
    [got] = outputs(lambda event: event.emit([event.value, rest]), "1.10")
    assert got == f"[1.10,{json.dumps(rest, separators=(',', ':'), ensure_ascii=False)}]"


def test_a_key_has_one_spelling_whatever_its_numbers_had():
    reply = answer(lambda event: event.emit(1, key={"é": event.value}), "[1.10, -0, 1E2]", "[1.1, 0, 100.0]")
    assert [override.key.decode() for override in reply.overrides] == ['{"é":[1.1,0,100.0]}'] * 2


def test_repeated_and_binary_headers_survive():
    headers = [("a", b"1"), ("\udcff", b"\xff\x00"), ("a", None), ("a", b""), ("a", b"1")]

    @weir.handler
    def tag(event):
        event.emit(1)
        event.emit(2, headers=[*event.headers, ("a", b"2")])

    got = [list(output.headers) for output in Harness(tag).send("k", 0, headers=headers)]
    assert got == [headers, [*headers, ("a", b"2")]]
