"""The thread that hands an engine's rows and notices to Python, and how an engine ends."""

import atexit
import contextlib
import functools
import itertools
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native
from ._errors import ClosedError, Error
from ._reports import Notice

Outcome = TypeVar("Outcome")
log = logging.getLogger("lisep")
# Callbacks that answer every row with an event would keep `flush` waiting for ever.
_MOST_FLUSH_ROUNDS = 10_000
_LOGGED_A_MINUTE = 20
_PATIENCE_AT_EXIT, _PATIENCE_AFTER_CTRL_C = 5.0, 1.0
_running: set["Courier"] = set()


class Recipient:
    """Gets the rows of some statements, or an action's arguments."""

    def __init__(self, deliver: Callable[[Any], object], end: Callable[[], object] = lambda: None) -> None:
        self.deliver, self.end = deliver, end
        # It goes below zero if one ends before they have been counted.
        self.statements = 0


class Courier:
    """It has no reference to the `Engine`, which can therefore be collected."""

    native: _native.Engine

    def __init__(self) -> None:
        self.recipients: dict[int, Recipient] = {}
        self.numbers = itertools.count(1)
        self._thread = threading.Thread(target=self._work, name="lisep-courier", daemon=True)
        self._progress = threading.Condition()
        self._delivered, self._has_ended, self._is_cut_short = 0, False, False
        self._for_notices: dict[int, Callable[[Notice], object]] = {}
        self._minute, self._logged, self._unlogged = 0.0, 0, 0
        self.process = os.getpid()

    def start(self, native: _native.Engine) -> None:
        self.native = native
        _running.add(self)
        _close_at_end_of_worker(self.process)
        self._thread.start()

    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def subscribe(self, name: str | None, recipient: Recipient) -> int:
        number = next(self.numbers)
        self.recipients[number] = recipient
        try:
            count = self.native.listen(number, name)
        except BaseException:
            self.unsubscribe(number)
            raise
        self._count_statements(number, count)
        return number

    def subscribe_to_notices(self, callback: Callable[[Notice], object]) -> int:
        number = next(self.numbers)
        self._for_notices[number] = callback
        return number

    def unsubscribe(self, number: int) -> None:
        self._for_notices.pop(number, None)
        if (recipient := self.recipients.pop(number, None)) and self.process == os.getpid():
            recipient.end()
            with contextlib.suppress(Error):
                self.native.stop_listening(number)

    def _count_statements(self, number: int, change: int) -> None:
        with self._progress:
            if not (recipient := self.recipients.get(number)):
                return
            recipient.statements += change
        if recipient.statements == 0:
            self.unsubscribe(number)

    def _work(self) -> None:
        try:
            while not self._is_cut_short and (mail := self.native.take()) is not None:
                for number, contents in mail:
                    if self._is_cut_short:
                        return
                    if number == 0:
                        self._notify(Notice(*contents))
                    elif contents is None:
                        self._count_statements(number, -1)
                    elif recipient := self.recipients.get(number):
                        self._call(recipient.deliver, contents)
                    self._delivered += 1
                with self._progress:
                    self._progress.notify_all()
        finally:
            self._report_unlogged()
            for number in list(self.recipients):
                self.unsubscribe(number)
            with self._progress:
                self._has_ended = True
                self._progress.notify_all()
            _running.discard(self)

    def _call(self, callback: Callable[[Any], object], argument: object) -> None:
        try:
            callback(argument)
        except BaseException as error:  # noqa: BLE001 - even `SystemExit` must not end the deliveries
            self.report(logging.ERROR, "a callback raised an exception, and the engine goes on", error)

    def _notify(self, notice: Notice) -> None:
        callbacks = list(self._for_notices.values())
        for callback in callbacks:
            self._call(callback, notice)
        if not callbacks:
            self.report(logging.WARNING, str(notice))

    def report(self, level: int, message: str, error: BaseException | None = None) -> None:
        """Beyond a few a minute, they are only counted."""
        if time.monotonic() >= self._minute:
            self._report_unlogged()
            self._minute, self._logged = time.monotonic() + 60, 0
        if self._logged < _LOGGED_A_MINUTE:
            self._logged += 1
            log.log(level, "%s", message if message.isprintable() else ascii(message)[1:-1], exc_info=error)
        else:
            self._unlogged += 1

    def _report_unlogged(self) -> None:
        count, self._unlogged = self._unlogged, 0
        if count:
            log.warning("%d more notices and exceptions were not shown; `on_notice` gets every notice", count)

    def _wait_until(self, is_done: Callable[[], bool], patience: float) -> None:
        """It gives up on a callback that has taken `patience` seconds. One cannot wait for those after it."""
        delivered, since = self._delivered, time.monotonic()
        while not (is_done() or self._has_ended or self._is_cut_short or self.is_current()):
            with self._progress:
                self._progress.wait_for(lambda: is_done() or self._has_ended, 0.1)
            if delivered != self._delivered:
                delivered, since = self._delivered, time.monotonic()
            elif time.monotonic() - since > patience:
                self.cut_short()

    def flush(self, patience: float = math.inf) -> None:
        for _ in range(_MOST_FLUSH_ROUNDS):
            posted, echoes = self.native.flush()
            self._wait_until(functools.partial(self._has_delivered, posted), patience)
            if self.native.echoes() == echoes or self.is_current() or self._is_cut_short:
                return

    def _has_delivered(self, count: int) -> bool:
        return self._delivered >= count

    def stop(self, how: Callable[[], Outcome], patience: float = math.inf) -> Outcome:
        """Stops the engine in that way, and waits for its last rows."""
        try:
            with contextlib.suppress(ClosedError):
                self.flush(patience)
            outcome = how()
            self._wait_until(lambda: False, patience)
        except KeyboardInterrupt:
            self.cut_short()
            raise
        return outcome

    def cut_short(self) -> None:
        """Closes the engine without waiting for anything."""
        self._is_cut_short = True
        self.native.abandon()
        if (left := self.native.posted() - self._delivered) > 0:
            log.warning("the engine was cut short with %d rows and notices undelivered", left)
        for number in list(self.recipients):
            self.unsubscribe(number)

    def close_unwaited(self) -> None:
        if self.process == os.getpid() and not self._is_cut_short:
            try:
                self.native.close()
            except Error:
                # The collector may run in the middle of a function, which must not wait for an engine.
                self.native.close_soon()

    def stop_soon(self) -> None:
        """After Ctrl-C the last rows get a moment, and no more."""
        self.native.close_soon()
        try:
            self._thread.join(_PATIENCE_AFTER_CTRL_C)
        finally:
            if not self._has_ended:
                self.cut_short()

    def close_at_exit(self) -> None:
        """Waits for the callbacks as long as they keep returning."""
        if self._is_cut_short:
            return
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self.stop_soon()
            return
        try:
            self.stop(self.native.close, _PATIENCE_AT_EXIT)
        except Error as error:
            log.warning("the engine could not be closed: %s", error)
            self.cut_short()


def _after_fork() -> None:
    _native.note_fork()
    _running.clear()


def _close_all() -> None:
    _native.lose_patience(_PATIENCE_AT_EXIT)
    for courier in list(_running):
        courier.close_at_exit()


@functools.cache
def _close_at_end_of_worker(_process: int) -> None:
    """A child of `multiprocessing` may end without `atexit`."""
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, _close_all, exitpriority=0)


# The last one runs first.
atexit.register(_native.stop_calling_python)
atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
