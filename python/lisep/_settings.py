"""Keywords and rules, as the native module takes them."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta, tzinfo
from typing import Any

from . import _native
from ._errors import InvalidError, warn
from ._keywords import DURATIONS
from ._reports import Statement
from ._values import MILLISECOND

Rules = str | os.PathLike[str]
Functions = Mapping[str, Callable[..., object]]


@dataclass(frozen=True)
class Setup:
    """All that an engine starts with."""

    settings: dict[str, Any]
    functions: list[tuple[str, Callable[..., object]]]
    on_error: Callable[[str, BaseException], object]
    actions: list[tuple[str, int]] = field(default_factory=list)
    senders_time_field: str | None = None
    data: str | None = None
    snapshot: bytes | None = None

    @property
    def json(self) -> str:
        return json.dumps(self.settings, default=_written)

    def start(self, **more: object) -> _native.Engine:
        own = replace(self, settings=self.settings | more)
        return _native.Engine(own, own.settings.get("track_causes") is True)


def _written(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value / MILLISECOND:.3f} ms"
    if isinstance(value, tzinfo):
        return re.sub(r"^UTC(?=[+-])", "", str(value))
    raise TypeError(f"no setting takes a `{type(value).__name__}`")


def given(keywords: Mapping[str, object]) -> dict[str, Any]:
    """Those that are not None, with the command's names for two of them made the settings file's."""
    names = {"time": "time_field", "why": "track_causes"}
    settings = {names.get(name, name): value for name, value in keywords.items() if value is not None}
    if "tables" in settings or "table" in settings:
        raise TypeError('a table is an input like any other, as in {"Payment": payments, "Limits": limits}')
    for name in DURATIONS:
        if isinstance(settings.get(name), int | float):
            raise InvalidError(f'{name}: give a timedelta, or text with a unit, as in "{settings[name]} s"')
    return settings


def callables(what: str, named: Functions | None) -> list[tuple[str, Callable[..., object]]]:
    if named is not None and not (isinstance(named, Mapping) and all(map(callable, named.values()))):
        raise TypeError(f'`{what}` is a dict of names and functions, as in {{"score": score}}')
    return list((named or {}).items())


def text_of(rules: Rules) -> tuple[str, str]:
    """The text, and what messages call it."""
    if isinstance(rules, str) and not re.fullmatch(r"\S+\.epl", rules):
        return rules, "rules"
    os.stat(rules)
    text, doubts = _native.read_text(rules)
    for doubt in doubts:
        warn(doubt)
    return text, os.fspath(rules)


def statements_of(described: list[dict[str, Any]]) -> list[Statement]:
    """Gives their warnings too."""
    statements = [Statement(**fields) for fields in described]
    for statement in statements:
        for warning in statement.warnings:
            warn(warning)
    return statements
