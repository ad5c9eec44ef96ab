"""An engine that runs while events arrive."""

import inspect
import logging
import os
import re
import weakref
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Any

from . import _native
from ._courier import Courier, Recipient
from ._errors import InvalidError, RejectedError, warn
from ._inputs import Input, OneInput, Reader, is_whole
from ._keywords import FOR_READING
from ._reports import Notice, Statement, Stats, stats_of
from ._rows import Own, Queue, Row, Rows, Stored, Subscription
from ._run import run
from ._settings import Functions, Rules, Setup, callables, given, statements_of, text_of
from ._values import as_dict

_NEED_THE_EVENT_CLOCK = ("lateness", "late", "max_skew", "max_ahead", "idle", "time_field")
_EVENTS_CHECKED = 1000
_ADVICE_ON_CLOCKS = (
    "this engine is on the system clock, so its rules go by when events arrive and not by their time fields, as `run` "
    'does; give it clock="event", or clock="system" if that is meant'
)


def _checked(callback: Callable[..., object]) -> Callable[..., object]:
    if not callable(callback):
        raise TypeError(f"a callback must be callable, and this is a `{type(callback).__name__}`")
    if inspect.iscoroutinefunction(callback):
        raise TypeError("a callback cannot be async; write `async for row in engine.rows(name)`")
    return callback


def _quoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def _is_a_time(value: object) -> bool:
    return isinstance(value, datetime) or (isinstance(value, str) and bool(re.match(r"\d{4}-\d\d-\d\d.\d\d:", value)))


def _spread(action: Callable[..., object]) -> Recipient:
    return Recipient(lambda arguments: action(*arguments))


class Engine:
    """Runs rules on events as they are sent. Any thread may call it. Close it, or use it in `with`.

    Calls take effect in the order they are made. Callbacks and actions run one at a time, in the order of the rows,
    on a thread of the engine's, and may call the engine. An exception in one is logged, to the logger `lisep`, and
    the engine goes on. So are notices, unless `on_notice` takes them.

    Args:
        rules: Their text, or the path of their file.
        data: A directory that keeps events, state and rows, so that a restart or a crash loses nothing. A statement
            whose text is as it was keeps its state.
        snapshot: Goes on from what `snapshot` or `suspend` gave, in the same way.
        functions: Python functions for statements to call, by name. One never gets None, and must give the same for
            the same arguments. An exception in one is logged, and gives NULL.
        actions: Python functions for `DO name(…)`, by name.
        why: Adds to each row `_why`, the input events behind it.
        **settings: The engine's, as in `clock="event"`, `lateness="5 s"` or `max_memory="1G"`. The clock is the
            system's unless the rules declare `TIME`, a setting needs the event clock, or stored state has that.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        data: str | os.PathLike[str] | None = None,
        snapshot: bytes | None = None,
        functions: Functions | None = None,
        actions: Functions | None = None,
        why: bool = False,
        **settings: Any,
    ) -> None:
        courier = self._courier = Courier()

        def on_error(name: str, error: BaseException) -> None:
            courier.report(logging.ERROR, f"the function `{name}` raised an exception, and gives NULL", error)

        settings = self._settings = given(settings) | ({"track_causes": True} if why else {})
        setup = Setup(settings, callables("functions", functions), on_error)
        for name, action in callables("actions", actions):
            setup.actions.append((name, next(courier.numbers)))
            courier.recipients[setup.actions[-1][1]] = _spread(_checked(action))
        # On an engine of its own first, so that a mistake in the rules changes nothing that is stored.
        text, origin = text_of(rules or "")
        trial = setup.start(threads=0, clock=settings.get("clock", "event"))
        statements = statements_of(trial.create(text, origin, None))
        wants_event_clock = trial.declares_time() or any(name in settings for name in _NEED_THE_EVENT_CLOCK)
        setup = replace(setup, data=None if data is None else os.fspath(data), snapshot=snapshot)
        self._native, clock = _start(setup, wants_event_clock)
        courier.start(self._native)
        weakref.finalize(self, courier.close_unwaited).atexit = False
        self._doubts_its_clock = clock == "system" and "clock" not in settings
        self._events_to_check = 0
        try:
            if data is None and snapshot is None:
                self._native.create(text, origin, None)
            elif statements and (others := self._native.update(text, origin, trial)):
                names = ", ".join(own["name"] for own in others[:20])
                warn(f"the stored state also has statements that are not in the rules, and they run on: {names}")
            self._note_statements()
        except BaseException:
            self.close()
            raise

    def _note_statements(self) -> None:
        may_ignore_times = self._doubts_its_clock and any(own.uses_time for own in self.statements())
        self._events_to_check = _EVENTS_CHECKED if may_ignore_times else 0

    def _warn_of_clock(self) -> None:
        self._doubts_its_clock, self._events_to_check = False, 0
        warn(_ADVICE_ON_CLOCKS)

    def add(self, rules: Rules, *, name: str | None = None) -> list[Statement]:
        """Creates all of these statements and declarations, or none. With a `name`, they are one statement."""
        statements = statements_of(self._native.create(*text_of(rules), name))
        self._note_statements()
        return statements

    def replace(self, name: str, rules: Rules, *, warm: bool = False) -> Statement:
        """Puts a statement in the place of another, between two events, and keeps its callbacks and iterators.

        It starts empty. If `warm`, it is refilled from the data directory, as if it had always run.
        """
        if not any(own.name.lower() == name.lower() for own in self.statements()):
            raise InvalidError(f"there is no statement `{name}`")
        [statement] = statements_of(self._native.put(name, *text_of(rules), warm))
        self._note_statements()
        return statement

    def remove(self, name: str) -> None:
        """Removes a statement and its state. Rows of the events sent before are still delivered."""
        self._native.remove(name)

    def statements(self) -> list[Statement]:
        """In the order of their creation."""
        return [Statement(**fields) for fields in self._native.statements()]

    def send(self, event_type: str, event: object) -> None:
        """Sends a dict or a dataclass as an event, or as a row of a table. It waits while the engine is behind.

        Raises:
            RejectedError: If the event does not fit its type.
        """
        self._native.send(event_type, event)
        if self._events_to_check > 0 and not self._native.is_table(event_type):
            self._events_to_check -= 1
            usual = self._native.time_fields()
            if any(str(name).lower() in usual or _is_a_time(value) for name, value in as_dict(event).items()):
                self._warn_of_clock()

    def send_all(self, input: Input, **options: Any) -> int:
        """Sends whatever `run` takes, with its options for reading, and in its order. Returns the number of records.

        Those that are rejected come as notices. The input must end, so for a live source, `send` each event. A frame's
        columns in use are chosen at the start, so a statement that is added meanwhile sees no others.
        """
        options = given(options)
        if unknown := options.keys() - {*FOR_READING}:
            raise TypeError(f"`{min(unknown)}` is no option for reading; give the engine's settings to `Engine`")
        reader = Reader(input)
        if self._events_to_check > 0 and not all(map(self._native.is_table, reader.event_types)):
            self._warn_of_clock()
        return reader.read(self._native, options, True, lambda: None)

    def advance(self, time: datetime | str | float) -> None:
        """Moves the event clock forward, which fires the deadlines up to that time and makes older events late."""
        self._native.advance(time)

    def on(self, name: str, callback: Callable[[Row], object]) -> Subscription:
        """Calls `callback` with each row, from now on, of the statement that has this name or makes this type."""
        return Subscription(self._courier, self._courier.subscribe(name, Recipient(_checked(callback))))

    def on_notice(self, callback: Callable[[Notice], object]) -> Subscription:
        """Calls `callback` for each rejected or late event, limit and warning, in place of logging it."""
        return Subscription(self._courier, self._courier.subscribe_to_notices(_checked(callback)))

    def rows(self, name: str | None = None) -> Rows:
        """The rows from now on of that statement, or with no name, of all that are there now and `run` would show."""
        return Rows(Queue(self._courier, name), self)

    def resume(self, subscription: str, statement: str) -> Rows:
        """A statement's rows in the data directory, from where the subscription of this name left off.

        A row counts as dealt with once the next is asked for, or a `with` on the rows ends with no exception. Until
        then it comes again after a restart.
        """
        return Rows(Stored(self._courier, self._native.resume(subscription, statement)), self)

    def table(self, name: str) -> list[Row]:
        """A table's rows after the input so far, in the order of their last update."""
        return self._native.table(name)

    def replace_table(self, name: str, rows: OneInput, **options: Any) -> None:
        """Gives a table these rows and no others, between two events. They may be any input that `run` takes.

        Raises:
            RejectedError: If none of them fits. The table then stays as it was.
        """
        records: list[object] = []
        if not isinstance(rows, list) or any(map(is_whole, rows[:1])):
            fields = ", ".join(f"{_quoted(field)} {kind}" for field, kind in self._native.fields_of(name))
            times: dict[str, Any] = {key: self._settings.get(key) for key in ("zone", "time_format", "time_unit")}
            own = _quoted(name)
            rules = f"CREATE EVENT {own} ({fields}); CREATE STATEMENT replace_table AS SELECT * FROM {own}"
            read = run(rules, {name: rows}, **times | options)
            if read.rejected and not read:
                raise RejectedError(f"no row fits `{name}`: {read.rejected[0]}")
            records.extend(read)
        else:
            records.extend(rows)
        if rejected := self._native.replace_rows(name, records):
            first = f"row {rejected[0][0] + 1}: {rejected[0][1]}"
            if len(rejected) == len(records):
                raise RejectedError(f"no row fits `{name}`: {first}")
            warn(f"`{name}` rejected {len(rejected):,} of the rows; the first is {first}")

    def delete(self, table: str, key: object) -> None:
        """Deletes the table's row that has the key fields of this dict, if there is one."""
        self._native.delete(table, key)

    def query(self, select: str, *, timeout: float = 10.0) -> list[Row]:
        """Runs a `SELECT` once over the tables, for at most so many seconds."""
        rows, warnings = self._native.query(select, timeout)
        for warning in warnings:
            warn(warning)
        return rows

    def active(self, name: str) -> list[Row]:
        """The keys that an alarm has active now, the oldest first."""
        return self._native.active(name)

    def stats(self) -> Stats:
        """A reading, which does not wait for queued events: `flush` first for exact figures."""
        return stats_of(self._native.stats())

    def explain(self) -> str:
        """For people to read: each statement's route through the stages, its indexes, and what it shares."""
        return self._native.explain()

    def flush(self) -> None:
        """Waits until the events sent so far have been processed, and their rows delivered. It ends no window."""
        self._courier.flush()

    def sync(self) -> None:
        """Waits until the events sent so far are in the data directory, so that a crash cannot lose them."""
        self._native.sync()

    def snapshot(self) -> bytes:
        """All state after the events sent so far, for `Engine(snapshot=…)`. Their rows have been delivered."""
        self.flush()
        return self._native.snapshot()

    def suspend(self) -> bytes:
        """Stops without ending the input, so that no partial window is released, and returns a snapshot."""
        return self._courier.stop(self._native.suspend)

    def close(self) -> None:
        """Ends the input: releases partial windows, delivers the last rows and stops. With `data` it only suspends."""
        if self._courier.process == os.getpid():
            self._courier.stop(self._native.close)

    def __enter__(self: Own) -> Own:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt and self._courier.process == os.getpid():
            self._courier.stop_soon()
        else:
            self.close()


def _start(setup: Setup, wants_event_clock: bool) -> tuple[_native.Engine, str]:
    stored = None if setup.data is None else _native.stored_clock(setup.data)
    clock = setup.settings.get("clock") or ("event" if (wants_event_clock if stored is None else stored) else "system")
    try:
        return setup.start(clock=clock), clock
    except InvalidError as error:
        # Only opening a snapshot tells which clock it has.
        if setup.snapshot is None or "clock" in setup.settings or "`clock`" not in str(error):
            raise
    clock = "system" if clock == "event" else "event"
    return setup.start(clock=clock), clock
