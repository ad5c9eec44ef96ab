"""The rarer kinds of value, on their way into the engine and out. The native module does the usual ones itself."""

import dataclasses
import enum
import functools
import ipaddress
import math
import pathlib
import re
import uuid
import zoneinfo
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Context, Decimal
from typing import Any

_MICROSECOND = timedelta(microseconds=1)
MILLISECOND = timedelta(milliseconds=1)
pickled = datetime.__reduce__
_WIDEST_DECIMAL = Context(prec=76)
_AS_TEXT = (uuid.UUID, pathlib.PurePath, ipaddress.IPv4Address, ipaddress.IPv6Address, time)


@functools.lru_cache(maxsize=256)
def _fields_of(kind: type) -> tuple[str, ...] | None:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", None) if issubclass(kind, tuple) else None


def _record(value: Any) -> dict[Any, Any] | None:
    kind: type = type(value)
    if (names := _fields_of(kind)) is not None:
        return {name: getattr(value, name) for name in names}
    is_record = isinstance(value, Mapping) or (hasattr(value, "keys") and getattr(value, "ndim", 1) == 1)
    return dict(value) if is_record else None


def as_dict(event: object) -> dict[Any, Any]:
    if (fields := _record(event)) is None:
        raise TypeError(f"an event is a dict, a dataclass or a named tuple, and this is a `{type(event).__name__}`")
    return fields


def plain(value: Any) -> object:
    """One step nearer to None, bool, int, float, str, datetime, list or dict."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ == "numpy":
        return _of_numpy(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, date):
        return datetime.combine(value, time())
    if isinstance(value, timedelta):
        return value / MILLISECOND if value % MILLISECOND else value // MILLISECOND
    if isinstance(value, Decimal):
        return _of_decimal(value)
    if isinstance(value, _AS_TEXT):
        return str(value)
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if (fields := _record(value)) is not None:
        return fields
    if isinstance(value, list | tuple):
        return list(value)
    raise TypeError(f"the engine has no value for a `{type(value).__name__}`")


def _of_numpy(value: Any) -> object:
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind in ("M", "m"):
        value = value.astype(f"{kind}8[us]")
    elif kind == "f" and value.ndim > 0:
        return list(value)
    elif kind == "f":
        # By way of its shortest decimal, so that a float32's 0.1 equals a statement's.
        return float(str(value))
    return value.tolist()


def _of_decimal(number: Decimal) -> float:
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int):
        return math.nan
    if 0 <= exponent <= _WIDEST_DECIMAL.prec:
        return int(number)
    if Decimal(repr(float(number))) != number:
        raise ValueError(f"{number} has more digits than a float holds; round it, or make it a float or text")
    return float(number)


def offset_of(instant: datetime) -> tuple[int | None, bool]:
    """In microseconds, and whether its zone always has that one."""
    offset, zone = instant.utcoffset(), instant.tzinfo
    is_fixed = isinstance(zone, timezone | zoneinfo.ZoneInfo) and zone.utcoffset(None) is not None
    return None if offset is None else offset // _MICROSECOND, is_fixed


def decimal(text: str, scale: int) -> Decimal:
    return Decimal(text).quantize(Decimal(1).scaleb(-scale), context=_WIDEST_DECIMAL)


def duration(milliseconds: float) -> timedelta:
    return timedelta(milliseconds=milliseconds)


def time_of_day(text: str) -> time:
    whole, _, fraction = text.partition(".")
    return time.fromisoformat(f"{whole}.{fraction[:6]:0<6}")


@functools.lru_cache(maxsize=64)
def _zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)?", name):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size)
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError):
        # Not every system has the zones. It is the same instant in UTC.
        return timezone.utc


def in_zone(instant: datetime, zone: str) -> datetime:
    try:
        return instant.astimezone(_zone(zone))
    except OverflowError:
        return instant
