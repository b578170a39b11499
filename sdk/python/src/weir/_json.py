"""JSON whose numbers keep their digits.

A number is a plain `float` or `int` wherever Python would write it as it came. Any other is of a subclass
that remembers its text, and that acts and prints as the plain one.
"""

import json
import marshal
import re
from collections.abc import Callable
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

# Beyond what the engine's decimals hold, an exponent is shorter than the zeros that it stands for.
_MAX_PLAIN_EXPONENT = 38


class _Spelled(float):
    __slots__ = ("text",)
    text: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _read_float, (self.text,)


class _MinusZero(int):
    __slots__ = ()
    text = "-0"


def _read_float(text: str) -> float:
    # Up to 15 digits survive a float, and `repr` would cost more than all the rest.
    if len(text) <= 16 and text[-1] != "0" and "0.0000" not in text and "e" not in text and "E" not in text:
        return float(text)
    number = _Spelled(text)
    if (text[-1] == "0" and text[-2] != "." and "e" not in text) or repr(number) != text:
        number.text = text
        return number
    return float(text)


def _read_int(text: str) -> int:
    return _MinusZero() if text == "-0" else int(text)


_may_hold_minus_zero = re.compile(r"-0(?![0-9.eE])").search
_read = json.JSONDecoder(parse_float=_read_float).decode
_read_with_ints = json.JSONDecoder(parse_float=_read_float, parse_int=_read_int).decode
_write_plain = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode


def read(data: bytes) -> Any:
    text = data.decode()
    return _read_with_ints(text) if _may_hold_minus_zero(text) else _read(text)


def decimal(number: float | str | Decimal) -> Decimal:
    """The exact value of a number that was read from JSON, with its own digits, or of a number in text.

    `decimal.Decimal(number)` would give the binary fraction that is nearest to it.
    """
    if isinstance(number, _Spelled | _MinusZero):
        return Decimal(number.text)
    if isinstance(number, float):
        return Decimal(float.__repr__(number))
    if isinstance(number, bool) or not isinstance(number, int | str | Decimal):
        raise TypeError(f"expected a number or its text, not {type(number).__name__}")
    return Decimal(number)


def _write_decimal(number: Decimal) -> str:
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int):
        raise ValueError("JSON has no NaN and no infinity")
    return f"{number:f}" if abs(exponent) <= _MAX_PLAIN_EXPONENT else str(number)


def _write_name(name: object) -> str:
    return _write_plain({name: 0})[1:-3]


def _writer(keeps_digits: bool) -> Callable[[Any], bytes]:
    def write(value: Any) -> str:
        kind = type(value)
        if kind is str:
            return encode_basestring(value)
        if kind is int or (kind is float and value - value == 0):
            return repr(value)
        if keeps_digits and (kind is _Spelled or kind is _MinusZero):
            return value.text  # type: ignore[no-any-return]
        if isinstance(value, dict):
            fields = [
                f"{encode_basestring(name) if type(name) is str else _write_name(name)}:{write(item)}"
                for name, item in value.items()
            ]
            return f"{{{','.join(fields)}}}"
        if isinstance(value, list | tuple):
            return f"[{','.join(map(write, value))}]"
        if value is None or kind is bool:
            return "null" if value is None else "true" if value else "false"
        return _write_decimal(value) if isinstance(value, Decimal) else _write_plain(value)

    def encode(value: Any) -> bytes:
        # The encoder of `json` cannot be told how to write a number. Marshal takes no subclass and no
        # Decimal, and so tells at the speed of C whether that encoder will do.
        try:
            marshal.dumps(value, 2)
        except ValueError:
            return write(value).encode()
        return _write_plain(value).encode()

    return encode


write = _writer(keeps_digits=True)
# A key's bytes decide its partition and its state, so 1.10 and 1.1 must stay one key.
write_key = _writer(keeps_digits=False)
