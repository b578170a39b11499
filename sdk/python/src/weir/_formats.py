"""Between Python's values and the bytes of the protocol."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from weir import _json
from weir._errors import StepMismatch
from weir.function.v1 import function_pb2 as pb


class Codec(NamedTuple):
    name: str
    decode: Callable[[bytes], Any]
    encode: Callable[[Any], bytes]

    def refusal(self, value: object, cause: Exception) -> TypeError:
        return TypeError(f"the format {self.name} cannot hold this {type(value).__name__}: {cause}")

    def to_bytes(self, value: object) -> bytes | None:
        try:
            return None if value is None else self.encode(value)
        except Exception as cause:
            raise self.refusal(value, cause) from None

    def from_bytes(self, data: bytes | None) -> Any:
        return None if data is None else self.decode(data)


def _number(name: str, layout: str) -> Codec:
    packer = struct.Struct(layout)
    unpack = packer.unpack
    return Codec(name, lambda data: unpack(data)[0], packer.pack)


CODECS: dict[pb.Format, Codec] = {
    pb.FORMAT_STRING: Codec("string", bytes.decode, str.encode),
    pb.FORMAT_LONG: _number("long", ">q"),
    pb.FORMAT_INT: _number("int", ">i"),
    pb.FORMAT_DOUBLE: _number("double", ">d"),
    pb.FORMAT_BYTES: Codec("bytes", bytes, lambda value: bytes(memoryview(value))),
    pb.FORMAT_JSON: Codec("json", _json.read, _json.write),
}
_JSON_KEY = Codec("json", _json.read, _json.write_key)


def codec(format: pb.Format) -> Codec:
    if format not in CODECS:
        raise StepMismatch(f"this SDK does not know the format {format}; upgrade it")
    return CODECS[format]


def key_codec(format: pb.Format) -> Codec:
    return _JSON_KEY if format == pb.FORMAT_JSON else codec(format)


def read_column(column: pb.Column) -> list[bytes | None]:
    items: list[bytes | None] = [*column.items[:]]
    for index in column.nulls[:]:
        items[index] = None
    return items


def write_column(column: pb.Column, items: Sequence[Any]) -> None:
    """Each item is bytes or None."""
    if None in items:
        column.nulls.extend([index for index, item in enumerate(items) if item is None])
        items = [item or b"" for item in items]
    column.items.extend(items)
