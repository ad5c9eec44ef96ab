"""Running rules over a finite input."""

import os
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from . import _native
from ._errors import InvalidError, warn
from ._inputs import Input, Reader
from ._keywords import FOR_READING
from ._reports import Notice, stats_of
from ._result import Outcome, Result
from ._settings import Functions, Rules, Setup, callables, given, statements_of, text_of

_DESCRIBED = 3


def run(
    rules: Rules,
    input: Input,
    *,
    show: str | Iterable[str] = (),
    until: datetime | str | None = None,
    why: bool = False,
    functions: Functions | None = None,
    **settings: Any,
) -> Result:
    """Runs rules over the input, in time order if they use time, and returns the rows that `lisep run` would print.

    Args:
        rules: Their text, or the path of their file.
        input: Anything with Arrow's PyCapsule interface, such as a Polars or pandas frame, a DuckDB relation or a
            PyArrow table; a path; an iterable of dicts or dataclasses; or a list of frames and paths. A dict gives
            each event type or table its own, as in `{"Payment": frame, "Limits": "limits.csv"}`.
        show: The statements whose rows are kept. By default, all but the unnamed ones that only feed others.
        until: Moves the clock here after the last event, so that absences fall due.
        why: Adds to each row `_why`, the input events behind it.
        functions: Python functions for the statements to call, by name. An exception in one ends the run.
        **settings: The command's flags and the engine's settings, as in `time="paid_at"`, `zone="Europe/Rome"`,
            `lateness="5 s"` or `delimiter=";"`.

    Raises:
        StatementError: For a mistake in the rules.
        InputError: If an input cannot be used. One bad record only draws a `LisepWarning`, and is listed in the result.
    """
    settings = {"clock": "event"} | given(settings) | ({"track_causes": True} if why else {})
    options = {name: settings.pop(name) for name in (*FOR_READING, "time_field") if name in settings}
    if settings["clock"] != "event" and (until is not None or options.get("sort")):
        raise InvalidError("`until` and `sort` need the event clock")
    if (os.cpu_count() or 1) > 1:
        # Gathering rows takes a good part of what making them does.
        settings.setdefault("threads", {"listeners": 1})
    if "lateness" in settings:
        options.setdefault("sort", False)
    failures: list[BaseException] = []

    def check() -> None:
        if failures:
            raise failures[0]

    def on_error(_: str, error: BaseException) -> None:
        if not failures:
            failures.append(error)

    setup = Setup(settings, callables("functions", functions), on_error, senders_time_field=options.get("time_field"))
    text, origin = text_of(rules)
    engine = setup.start()
    try:
        if not statements_of(engine.create(text, origin, None)):
            raise InvalidError("the rules have no SELECT, rule or definition")
        reader, names = Reader(input), [show] if isinstance(show, str) else list(show)
        gathering = _native.Gathering(engine, reader.native, names, settings.get("track_causes") is True)
        reader.read(engine, options, False, check)
        if until is not None:
            engine.advance(until)
        engine.close()
        check()
    except BaseException:
        engine.abandon()
        raise
    outcome = Outcome(gathering, gathering.notices(engine), stats_of(engine.stats()))
    _tell_of(outcome)
    return Result(outcome)


def _tell_of(outcome: Outcome) -> None:
    notices = outcome.notices
    for fields in notices.first("warning", notices.count("warning")):
        warn(str(Notice(*fields)))
    fates = {
        "rejected": ("record", "rejected; the result's `rejected` lists them"),
        "late": ("record", "skipped as late; the result's `late` lists them, and a larger `lateness` would take them"),
        "limit": ("time", "a limit dropped state or rows; the result's `notices` lists them"),
    }
    for kind, (noun, fate) in fates.items():
        if count := notices.count(kind):
            examples = "".join(f"\n  {Notice(*fields)}" for fields in notices.first(kind, _DESCRIBED))
            warn(f"{count:,} {noun}{'s' * (count > 1)} {fate}{examples}")
