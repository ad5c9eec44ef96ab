"""The exceptions and the warning."""

import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent)


class Error(Exception):
    """What all of this package's exceptions have in common."""


class StatementError(Error, ValueError):
    """A mistake in the rules. It prints with the line, a caret and the likely fix, and nothing has been changed."""

    line: int
    column: int

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message, line, column)
        self.line, self.column = line, column

    def __str__(self) -> str:
        return str(self.args[0]).removeprefix("error: ")


class RejectedError(Error, ValueError):
    """The event does not fit its type, has no time, or holds something that the engine has no value for."""


class InputError(Error, ValueError):
    """An input cannot be used as a whole, as when a column in use has a type that cannot be read."""


class InvalidError(Error, ValueError):
    """A setting or an argument is wrong, or names nothing that the engine has."""


class ClosedError(Error, RuntimeError):
    """The engine has been closed, or belongs to the process that this one was forked from."""


class StorageError(Error, OSError):
    """The data directory cannot be used now, or it or a snapshot is damaged."""


class LisepWarning(UserWarning):
    """Records were rejected or late, or something may not be what was meant."""


def warn(message: str) -> None:
    """At the caller's line, and every time: a second run of a cell must not be silent about the same records."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    place = (frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__"))
    warnings.warn_explicit(message.removeprefix("warning: "), LisepWarning, *place)
