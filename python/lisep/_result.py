"""The rows of a run."""

import functools
import html
from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn, overload

from . import _native
from ._errors import warn
from ._reports import Notice, Stats

Row = dict[str, Any]
_ROWS_AT_ONCE = 1024
_ROWS_SHOWN, _COLUMNS_SHOWN, _CHARACTERS_SHOWN = 20, 40, 60


class Outcome:
    """What the results of one run share."""

    def __init__(self, gathering: _native.Gathering, notices: _native.Notices, stats: Stats) -> None:
        self._gathering, self.notices, self.stats = gathering, notices, stats
        self.names = gathering.names
        self.tables, self.order = gathering.finish()

    @functools.cached_property
    def whole(self) -> _native.Table:
        return self._gathering.whole(self.tables, self.order)


class Result:
    """The rows that `run` gave, each with `_type`, `_time` and its columns.

    It has Arrow's PyCapsule interface, so `polars.DataFrame(result)`, `pyarrow.table(result)` and DuckDB take it as it
    is. It iterates as dicts, and `result["name"]` has the rows of one statement.
    """

    def __init__(self, outcome: Outcome, only: int | None = None) -> None:
        self._outcome = outcome
        self._numbers = range(len(outcome.tables)) if only is None else range(only, only + 1)
        self._tables = [outcome.tables[number] for number in self._numbers]

    @property
    def statements(self) -> list[str]:
        """The names of the statements whose rows it has."""
        return [self._outcome.names[number][0] for number in self._numbers]

    @property
    def columns(self) -> list[str]:
        """The names of its columns, as a table."""
        return list(dict.fromkeys(name for table in self._tables for name in table.columns()))

    @functools.cached_property
    def rejected(self) -> list[Notice]:
        """The records that could not be read, or did not fit their type, in the order of the input."""
        return self._notices("rejected")

    @functools.cached_property
    def late(self) -> list[Notice]:
        """The events that statements skipped for being older than the clock."""
        return self._notices("late")

    @functools.cached_property
    def notices(self) -> list[Notice]:
        """The engine's warnings, and the times that a limit dropped state or rows."""
        return self._notices("warning") + self._notices("limit")

    @property
    def stats(self) -> Stats:
        """The engine's, after the end of the input."""
        return self._outcome.stats

    def _notices(self, kind: str) -> list[Notice]:
        notices = self._outcome.notices
        return [Notice(*fields) for fields in notices.first(kind, notices.count(kind))]

    def __len__(self) -> int:
        return sum(map(len, self._tables))

    def __iter__(self) -> Iterator[Row]:
        each = [_rows_of(table) for table in self._tables]
        return each[0] if len(each) == 1 else (next(each[at]) for at in memoryview(self._outcome.order).cast("I"))

    @overload
    def __getitem__(self, key: str) -> "Result": ...
    @overload
    def __getitem__(self, key: int) -> Row: ...
    @overload
    def __getitem__(self, key: slice) -> list[Row]: ...

    def __getitem__(self, key: str | int | slice) -> "Result | Row | list[Row]":
        """The rows of the statement that has this name or makes this type, or rows by their places."""
        if isinstance(key, str):
            return Result(self._outcome, self._number_of(key))
        try:
            places = range(len(self))[key]
        except IndexError:
            raise IndexError(f"there is no row {key}, of {len(self)}") from None
        if isinstance(places, int):
            return self._between(places, places + 1)[0]
        return self._between(min(places), max(places) + 1)[:: places.step] if places else []

    def _between(self, start: int, stop: int) -> list[Row]:
        return (self._tables[0] if len(self._tables) == 1 else self._outcome.whole).dicts(start, stop)

    def _number_of(self, name: str) -> int:
        for part in (0, 1):
            found = [own for own in self._numbers if (self._outcome.names[own][part] or "").lower() == name.lower()]
            if len(found) == 1:
                return found[0]
        advice = "; for a column, make a DataFrame of the result" if name in self.columns else ""
        raise KeyError(f"no one statement here is `{name}`: there are {', '.join(self.statements[:20])}{advice}")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows as Arrow's batches. Those of several statements have the columns of all."""
        table = self._tables[0] if len(self._tables) == 1 else self._outcome.whole
        for warning in table.warnings():
            warn(warning)
        return table.stream()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a result cannot be pickled; make a list or a DataFrame of it")

    def _shown(self) -> tuple[str, list[list[str]]]:
        """A caption, and the heading and cells of the first rows."""
        rows, names = list(islice(self, _ROWS_SHOWN)), self.columns
        names = [name for name in names if not rows or any(name in row for row in rows)][:_COLUMNS_SHOWN]
        caption = f"{len(self):,} row{'s' * (len(self) != 1)}" + f", of which the first {len(rows)}" * (
            len(rows) < len(self)
        )
        for kind in ("rejected", "late"):
            if count := self._outcome.notices.count(kind):
                caption += f"; {count:,} {kind}"
        return caption, [list(map(_cell, names)), *([_cell(row.get(name)) for name in names] for row in rows)]

    def __repr__(self) -> str:
        caption, lines = self._shown()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), f"({caption})"])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        caption, (heading, *rows) = self._shown()
        body = "".join(line("td", row) for row in rows)
        # Between two dollar signs, a notebook would typeset the text as mathematics.
        table = f"<table><thead>{line('th', heading)}</thead><tbody>{body}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{caption}</p></div>'


def _rows_of(table: _native.Table) -> Iterator[Row]:
    for start in range(0, len(table), _ROWS_AT_ONCE):
        yield from table.dicts(start, start + _ROWS_AT_ONCE)


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    text = text if len(text) <= _CHARACTERS_SHOWN else f"{text[: _CHARACTERS_SHOWN - 1]}…"
    return "".join(own if own.isprintable() else ascii(own)[1:-1] for own in text)
