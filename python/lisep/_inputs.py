"""What counts as input, and reading it into an engine."""

import dataclasses
import logging
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, Protocol

from . import _native
from ._errors import InputError, warn
from ._keywords import in_keywords

log = logging.getLogger("lisep")
_RECORDS_AT_ONCE = 1024


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, *args: Any, **kwargs: Any) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, *args: Any, **kwargs: Any) -> object: ...


OneInput = ArrowStream | ArrowArray | str | os.PathLike[str] | Iterable[Any]
Input = OneInput | Mapping[str, OneInput]


@dataclasses.dataclass(frozen=True)
class Source:
    name: str
    event_type: str | None
    path: str | None = None
    columns: object = None
    records: Iterator[object] | None = None
    must_be_drained: bool = False


def _has_columns(value: object) -> bool:
    is_of_arrow = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    return is_of_arrow and type(value).__name__ != "Series"


def _standard(frame: Any) -> object:
    """Polars exports its Null and 128-bit types in ways that are not Arrow's, which would spoil the whole frame."""
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(frame, polars.DataFrame):
        return frame

    def standard(kind: Any) -> Any:
        if isinstance(kind, polars.Struct):
            return polars.Struct({own.name: standard(own.dtype) for own in kind.fields})
        if isinstance(kind, polars.List | polars.Array):
            return kind if (inner := standard(kind.inner)) == kind.inner else polars.List(inner)
        wide = polars.Decimal(38, 0)
        return {"Null": polars.String, "Int128": wide, "UInt128": wide}.get(str(kind), kind)

    changed = [own.cast(kind) for own in frame.get_columns() if (kind := standard(own.dtype)) != own.dtype]
    return frame.with_columns(changed) if changed else frame


def is_whole(value: object) -> bool:
    """Whether it is an input, and cannot be a record."""
    return isinstance(value, str | os.PathLike) or _has_columns(value)


def sources_of(value: Any, event_type: str | None = None, suffix: str = "") -> list[Source]:
    name = (event_type or "input") + suffix
    if isinstance(value, str | os.PathLike):
        if os.path.isdir(value):
            raise InputError(f"cannot read {value}: it is a folder; give a list of its files")
        os.stat(value)
        return [Source(name, event_type, path=os.fspath(value))]
    if _has_columns(value):
        return [Source(name, event_type, columns=_standard(value))]
    if isinstance(value, Mapping) and event_type is None:
        return [source for own, inputs in value.items() for source in sources_of(inputs, own)]
    if type(value).__name__ == "Series" or isinstance(value, bytes | Mapping) or not isinstance(value, Iterable):
        ways = [f"call its `{way}()`" for way in ("collect", "to_frame") if hasattr(value, way)]
        advice = ways[0] if ways else "give a frame, a path, or a list of dicts"
        raise TypeError(f"{name}: a `{type(value).__name__}` is no input; {advice}")
    rest = iter(value)
    first = list(islice(rest, 1))
    if first and is_whole(first[0]):
        each = enumerate(chain(first, rest))
        return [source for at, own in each for source in sources_of(own, event_type, f"{suffix}[{at}]")]
    return [Source(name, event_type, records=chain(first, rest))]


class Reader:
    def __init__(self, value: Input) -> None:
        self._sources = sources_of(value)
        # A connection of DuckDB's has one open result at a time.
        for at in [at for at, own in enumerate(self._sources) if "duckdb" in type(own.columns).__module__][:-1]:
            self._sources[at] = dataclasses.replace(self._sources[at], must_be_drained=True)
        self.native = _native.Reading(self._sources)
        self.event_types = [source.event_type or "" for source in self._sources]

    def read(self, engine: _native.Engine, options: dict[str, Any], is_live: bool, check: Callable[[], object]) -> int:
        """Returns how many records there were. An exception from `check` ends the reading."""
        self.native.start(engine, options, is_live)
        kind, chunk = "", _native.Chunk(engine)
        failure: Exception | None = None
        try:
            while kind != "done":
                kind, number, message = self.native.next()
                check()
                if kind == "wanted":
                    records = () if failure else self._sources[number].records or ()
                    try:
                        # Each is taken as it comes, since the iterable may reuse it for the next.
                        deque(map(chunk.add, islice(records, _RECORDS_AT_ONCE)), maxlen=0)
                    except Exception as error:
                        if not is_live:
                            raise
                        # As in a loop of sends, those before it count.
                        failure = error
                    self.native.give(number, chunk)
                elif kind == "warning":
                    warn(in_keywords(message))
                elif kind == "note":
                    log.info("%s", in_keywords(message))
                elif kind == "failure":
                    raise InputError(in_keywords(message))
        finally:
            if kind not in ("done", "failure"):
                self.native.stop()
        if failure:
            raise failure
        return number
