from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Format(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FORMAT_UNSPECIFIED: _ClassVar[Format]
    FORMAT_STRING: _ClassVar[Format]
    FORMAT_LONG: _ClassVar[Format]
    FORMAT_INT: _ClassVar[Format]
    FORMAT_DOUBLE: _ClassVar[Format]
    FORMAT_BYTES: _ClassVar[Format]
    FORMAT_JSON: _ClassVar[Format]

class Clock(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CLOCK_UNSPECIFIED: _ClassVar[Clock]
    CLOCK_EVENT_TIME: _ClassVar[Clock]
    CLOCK_WALL: _ClassVar[Clock]
FORMAT_UNSPECIFIED: Format
FORMAT_STRING: Format
FORMAT_LONG: Format
FORMAT_INT: Format
FORMAT_DOUBLE: Format
FORMAT_BYTES: Format
FORMAT_JSON: Format
CLOCK_UNSPECIFIED: Clock
CLOCK_EVENT_TIME: Clock
CLOCK_WALL: Clock

class Batch(_message.Message):
    __slots__ = ("handler", "task", "wall_clock", "stream_time", "key_format", "value_format", "output_key_format", "output_value_format", "keys", "stores", "key_indexes", "timestamps", "values", "headers", "timers")
    HANDLER_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    WALL_CLOCK_FIELD_NUMBER: _ClassVar[int]
    STREAM_TIME_FIELD_NUMBER: _ClassVar[int]
    KEY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_KEY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_VALUE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    STORES_FIELD_NUMBER: _ClassVar[int]
    KEY_INDEXES_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMPS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    handler: str
    task: str
    wall_clock: int
    stream_time: int
    key_format: Format
    value_format: Format
    output_key_format: Format
    output_value_format: Format
    keys: Column
    stores: _containers.RepeatedCompositeFieldContainer[Store]
    key_indexes: _containers.RepeatedScalarFieldContainer[int]
    timestamps: _containers.RepeatedScalarFieldContainer[int]
    values: Column
    headers: _containers.RepeatedCompositeFieldContainer[EventHeaders]
    timers: _containers.RepeatedCompositeFieldContainer[Timer]
    def __init__(self, handler: _Optional[str] = ..., task: _Optional[str] = ..., wall_clock: _Optional[int] = ..., stream_time: _Optional[int] = ..., key_format: _Optional[_Union[Format, str]] = ..., value_format: _Optional[_Union[Format, str]] = ..., output_key_format: _Optional[_Union[Format, str]] = ..., output_value_format: _Optional[_Union[Format, str]] = ..., keys: _Optional[_Union[Column, _Mapping]] = ..., stores: _Optional[_Iterable[_Union[Store, _Mapping]]] = ..., key_indexes: _Optional[_Iterable[int]] = ..., timestamps: _Optional[_Iterable[int]] = ..., values: _Optional[_Union[Column, _Mapping]] = ..., headers: _Optional[_Iterable[_Union[EventHeaders, _Mapping]]] = ..., timers: _Optional[_Iterable[_Union[Timer, _Mapping]]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ("handled", "output_events", "output_values", "overrides", "writes", "timers", "failures")
    HANDLED_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_EVENTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_VALUES_FIELD_NUMBER: _ClassVar[int]
    OVERRIDES_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    TIMERS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    handled: int
    output_events: _containers.RepeatedScalarFieldContainer[int]
    output_values: Column
    overrides: _containers.RepeatedCompositeFieldContainer[OutputOverride]
    writes: _containers.RepeatedCompositeFieldContainer[Writes]
    timers: _containers.RepeatedCompositeFieldContainer[TimerChange]
    failures: _containers.RepeatedCompositeFieldContainer[Failure]
    def __init__(self, handled: _Optional[int] = ..., output_events: _Optional[_Iterable[int]] = ..., output_values: _Optional[_Union[Column, _Mapping]] = ..., overrides: _Optional[_Iterable[_Union[OutputOverride, _Mapping]]] = ..., writes: _Optional[_Iterable[_Union[Writes, _Mapping]]] = ..., timers: _Optional[_Iterable[_Union[TimerChange, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[Failure, _Mapping]]] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("items", "nulls")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NULLS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedScalarFieldContainer[bytes]
    nulls: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, items: _Optional[_Iterable[bytes]] = ..., nulls: _Optional[_Iterable[int]] = ...) -> None: ...

class Store(_message.Message):
    __slots__ = ("name", "format", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    format: Format
    values: Column
    def __init__(self, name: _Optional[str] = ..., format: _Optional[_Union[Format, str]] = ..., values: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...

class Writes(_message.Message):
    __slots__ = ("events", "values")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedScalarFieldContainer[int]
    values: Column
    def __init__(self, events: _Optional[_Iterable[int]] = ..., values: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...

class Header(_message.Message):
    __slots__ = ("name", "value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    value: bytes
    def __init__(self, name: _Optional[bytes] = ..., value: _Optional[bytes] = ...) -> None: ...

class Headers(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Header]
    def __init__(self, items: _Optional[_Iterable[_Union[Header, _Mapping]]] = ...) -> None: ...

class EventHeaders(_message.Message):
    __slots__ = ("event", "headers")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    event: int
    headers: Headers
    def __init__(self, event: _Optional[int] = ..., headers: _Optional[_Union[Headers, _Mapping]] = ...) -> None: ...

class OutputOverride(_message.Message):
    __slots__ = ("output", "key", "null_key", "timestamp", "headers")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    NULL_KEY_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    output: int
    key: bytes
    null_key: bool
    timestamp: int
    headers: Headers
    def __init__(self, output: _Optional[int] = ..., key: _Optional[bytes] = ..., null_key: _Optional[bool] = ..., timestamp: _Optional[int] = ..., headers: _Optional[_Union[Headers, _Mapping]] = ...) -> None: ...

class Timer(_message.Message):
    __slots__ = ("event", "clock", "time")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    event: int
    clock: Clock
    time: int
    def __init__(self, event: _Optional[int] = ..., clock: _Optional[_Union[Clock, str]] = ..., time: _Optional[int] = ...) -> None: ...

class TimerChange(_message.Message):
    __slots__ = ("event", "clock", "time", "cancel")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    CLOCK_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    CANCEL_FIELD_NUMBER: _ClassVar[int]
    event: int
    clock: Clock
    time: int
    cancel: bool
    def __init__(self, event: _Optional[int] = ..., clock: _Optional[_Union[Clock, str]] = ..., time: _Optional[int] = ..., cancel: _Optional[bool] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("event", "message")
    EVENT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    event: int
    message: str
    def __init__(self, event: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...
