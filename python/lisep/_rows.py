"""Rows as they come."""

import asyncio
import contextlib
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from . import _native
from ._courier import Courier, Recipient
from ._errors import ClosedError, Error

Row = dict[str, Any]
Own = TypeVar("Own")
_BETWEEN_LOOKS = 0.1


class Subscription:
    """A callback's place with an engine. It stays until it is closed, whether or not this is kept."""

    def __init__(self, courier: Courier, number: int) -> None:
        self._courier, self._number = courier, number

    def close(self) -> None:
        """Ends the calls. Rows that are still on their way are dropped, so `flush` first to have them."""
        self._courier.unsubscribe(self._number)


class Supply(Protocol):
    def take(self) -> Row | None: ...
    def wait(self, seconds: float) -> bool:
        """Returns False once there will be no more."""

    async def wait_async(self) -> bool: ...
    def catch_up(self) -> None: ...
    def close(self, is_done_with_last: bool) -> None: ...


class Queue:
    """The rows that the courier has brought."""

    def __init__(self, courier: Courier, name: str | None) -> None:
        self._rows: deque[Row] = deque()
        self._wakers: list[Callable[[], object]] = []
        self._courier, self._has_ended = courier, False
        self._number = courier.subscribe(name, Recipient(self._put, self._end))

    def _put(self, row: Row) -> None:
        self._rows.append(row)
        if self._wakers:
            self._wake()

    def _end(self) -> None:
        self._has_ended = True
        self._wake()

    def _wake(self) -> None:
        for wake in list(self._wakers):
            # Its event loop may have been closed.
            with contextlib.suppress(RuntimeError):
                wake()

    def take(self) -> Row | None:
        try:
            return self._rows.popleft()
        except IndexError:
            return None

    def _must_wait(self) -> bool:
        if self._rows or self._has_ended:
            return False
        if self._courier.process != os.getpid():
            raise ClosedError("these rows belong to the process that this one was forked from")
        if self._courier.is_current():
            raise Error("a callback cannot wait for rows, which come only when it has returned")
        return True

    def wait(self, seconds: float) -> bool:
        woken = threading.Event()
        self._wakers.append(woken.set)
        try:
            if seconds > 0 and self._must_wait():
                woken.wait(seconds)
        finally:
            self._wakers.remove(woken.set)
        return not self._has_ended or bool(self._rows)

    async def wait_async(self) -> bool:
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            if not woken.is_set():
                loop.call_soon_threadsafe(woken.set)

        self._wakers.append(wake)
        try:
            if self._must_wait():
                await woken.wait()
        finally:
            self._wakers.remove(wake)
        return not self._has_ended or bool(self._rows)

    def catch_up(self) -> None:
        self._courier.flush()

    def close(self, is_done_with_last: bool) -> None:
        self._courier.unsubscribe(self._number)


class Stored:
    """The rows in a data directory. Asking for one acknowledges the one before it."""

    def __init__(self, courier: Courier, cursor: _native.Cursor) -> None:
        self._native, self._cursor = courier.native, cursor
        self._given, self._is_closed, self._is_in_bulk = 0, False, False

    def _acknowledge(self) -> None:
        given, self._given = self._given, 0
        if given:
            with contextlib.suppress(ClosedError):
                self._cursor.acknowledge(given)

    def take(self) -> Row | None:
        if self._is_in_bulk:
            self._cursor.wait(0)
        taken = None if self._is_closed else self._cursor.take()
        if taken is None:
            self._is_in_bulk = False
            return None
        self._given, row = taken
        return row

    def wait(self, seconds: float) -> bool:
        self._acknowledge()
        return not self._is_closed and self._cursor.wait(seconds)

    async def wait_async(self) -> bool:
        return await asyncio.to_thread(self.wait, _BETWEEN_LOOKS)

    def catch_up(self) -> None:
        self._acknowledge()
        self._is_in_bulk = True
        self._native.flush()
        self._native.sync()

    def close(self, is_done_with_last: bool) -> None:
        if is_done_with_last:
            self._acknowledge()
        self._is_closed, self._given = True, 0


class Rows:
    """A statement's rows, for `for` and `async for`, which end when the statement or the engine has gone.

    Rows wait here, in any number, until they are taken. Closing or dropping it unsubscribes.
    """

    def __init__(self, supply: Supply, engine: object) -> None:
        # The engine lasts as long as its rows are wanted.
        self._supply, self._engine = supply, engine
        weakref.finalize(self, supply.close, False).atexit = False

    def get(self, timeout: float | None = None) -> Row | None:
        """The next row, or None if there is none within so many seconds, or will be no more."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while (row := self._supply.take()) is None:
            left = _BETWEEN_LOOKS if deadline is None else deadline - time.monotonic()
            if not self._supply.wait(max(0, min(left, _BETWEEN_LOOKS))) or left <= 0:
                return self._supply.take()
        return row

    def drain(self) -> list[Row]:
        """All the rows of the events sent so far that have not been taken."""
        with contextlib.suppress(ClosedError):
            self._supply.catch_up()
        return list(iter(self._supply.take, None))

    def close(self) -> None:
        """Unsubscribes."""
        self._supply.close(False)

    def __iter__(self) -> "Rows":
        return self

    def __next__(self) -> Row:
        if (row := self.get()) is None:
            raise StopIteration
        return row

    def __aiter__(self) -> "Rows":
        return self

    async def __anext__(self) -> Row:
        while (row := self._supply.take()) is None:
            if not await self._supply.wait_async():
                raise StopAsyncIteration
        return row

    def __enter__(self: Own) -> Own:  # noqa: PYI019 - `Self` needs Python 3.11
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._supply.close(kind is None)
