"""Complex event processing: back-test rules on DataFrames and files with `run`, and run them live in an `Engine`.

>>> import lisep
>>> list(lisep.run("SELECT n FROM A FILTER n > 1", [{"n": 1}, {"n": 2}]))
[{'_type': 's1', 'n': 2}]
"""

from . import _native
from ._engine import Engine
from ._errors import (
    ClosedError,
    Error,
    InputError,
    InvalidError,
    LisepWarning,
    RejectedError,
    StatementError,
    StorageError,
)
from ._reports import Notice, OperandStats, StageStats, Statement, StatementStats, Stats
from ._result import Result
from ._rows import Rows, Subscription
from ._run import run

__version__: str = _native.VERSION
__all__ = [
    "ClosedError",
    "Engine",
    "Error",
    "InputError",
    "InvalidError",
    "LisepWarning",
    "Notice",
    "OperandStats",
    "RejectedError",
    "Result",
    "Rows",
    "StageStats",
    "Statement",
    "StatementError",
    "StatementStats",
    "Stats",
    "StorageError",
    "Subscription",
    "run",
]

# Tracebacks and `help` then show the names that users write.
for _name in __all__:
    globals()[_name].__module__ = __name__
