"""What an engine tells of itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ._keywords import in_keywords


@dataclass(frozen=True)
class Notice:
    """Word of something that did not go as written.

    `event` has the fields of the event concerned, or the text of a record that could not be read. `line` is its line in
    the file `input`, or its row in a frame or an iterable, counted from 1.
    """

    kind: Literal["rejected", "late", "limit", "warning"]
    message: str
    statement: str | None
    event_type: str | None
    event: dict[str, Any] | str | None
    input: str | None
    line: int | None

    def __post_init__(self) -> None:
        if "--" in self.message:
            object.__setattr__(self, "message", in_keywords(self.message))

    def __str__(self) -> str:
        place = self.line and f"{self.input or 'line'}{':' if self.input else ' '}{self.line}"
        subject = place or (self.event_type and f"an event of type `{self.event_type}`")
        fate = self.kind in ("rejected", "late") and self.kind
        return ": ".join(part for part in (self.statement, subject, fate, self.message) if part)


@dataclass(frozen=True)
class Statement:
    """A statement. `columns` is None if they depend on the events, and `state` says what a change made of its state."""

    name: str
    text: str
    reads: list[str]
    produces: str | None
    columns: list[str] | None
    uses_time: bool
    state: str | None
    warnings: list[str]


@dataclass(frozen=True)
class OperandStats:
    """What became of the events that one operand of a rule has seen, which tells why the rule did not fire."""

    name: str
    seen: int
    held: int
    expired: int
    evicted: int


@dataclass(frozen=True)
class StatementStats:
    """A statement's work, and what it holds now. `pending` counts the absences whose deadline has not come."""

    name: str
    events: int
    rows: int
    held: int
    keys: int
    bytes: int
    forgotten: int
    pending: int
    dropped: int
    operands: list[OperandStats]


@dataclass(frozen=True)
class StageStats:
    """A stage's size and load. Its times are in seconds."""

    name: str
    threads: int
    depth: int
    messages: int
    wait: float
    service: float
    blocked: float


@dataclass(frozen=True)
class Stats:
    """A reading of an engine. Its counts run from the start, and its statements are listed by name."""

    events: int
    rejected: int
    late: int
    limits_hit: int
    waiting: int
    clock: datetime | None
    next_deadline: datetime | None
    statements: dict[str, StatementStats]
    stages: list[StageStats]


def stats_of(fields: dict[str, Any]) -> Stats:
    statements = {
        own["name"]: StatementStats(**own | {"operands": [OperandStats(**operand) for operand in own["operands"]]})
        for own in fields["statements"]
    }
    fields.update(statements=statements, stages=[StageStats(**own) for own in fields["stages"]])
    return Stats(**fields)
