"""The Python package on a Polars frame, beside the Rust library, Polars and DuckDB; and on dicts."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import duckdb
import numpy as np
import polars as pl
from drivers import drive
from polars.testing import assert_frame_equal
from tables import short, table

import lisep

ROWS, DICTS, CARDS, TURNS = 10_000_000, 1_000_000, 10_000, 5
Query = Callable[[pl.DataFrame], pl.DataFrame]


def payments(rows: int) -> pl.DataFrame:
    """One a millisecond. `drive` makes the same."""
    number = np.arange(rows, dtype=np.uint64)
    once = number * np.uint64(0x9E37_79B9_7F4A_7C15)
    scrambled = (once ^ once >> np.uint64(32)) * np.uint64(0xD6E8_FEB8_6659_FD93) >> np.uint64(24)
    return pl.DataFrame(
        {"number": number, "card": scrambled % CARDS, "amount": scrambled // CARDS % 100_000 / 100}
    ).select(
        ts=((pl.col("number") + 1_767_225_600_000) * 1000).cast(pl.Datetime("us", "UTC")),
        card=pl.format("card-{}", "card"),
        amount="amount",
    )


def probes(frame: pl.DataFrame) -> pl.DataFrame:
    small = frame.lazy().filter(pl.col("amount") < 5).select("card", since="ts", small="amount")
    pairs = frame.lazy().filter(pl.col("amount") > 900).join(small, on="card")
    is_soon = (pl.col("ts") - pl.col("since")).dt.total_milliseconds().is_between(0, 60_000, closed="none")
    return pairs.filter(is_soon).select("ts", "card", "small", large="amount").collect()


def mean_over(frame: str) -> tuple[str, str]:
    query = "SELECT ts, card, AVG(amount) OVER (PARTITION BY card {}) AS mean FROM Payment"
    return query.format(frame), query.format(f"ORDER BY ts {frame.replace('1 min', 'INTERVAL 1 MINUTE')}")


# The rules, DuckDB's query and Polars's.
JOBS: dict[str, tuple[str, str, Query]] = {
    "Filter": (
        "SELECT ts, card, amount FROM Payment FILTER amount > 990",
        "SELECT ts, card, amount FROM Payment WHERE amount > 990",
        lambda frame: frame.filter(pl.col("amount") > 990),
    ),
    "Mean of a card's last ten": (
        *mean_over("ROWS 9 PRECEDING"),
        lambda frame: frame.select("ts", "card", mean=pl.col("amount").rolling_mean(10, min_samples=1).over("card")),
    ),
    "Mean of a card's last minute": (
        *mean_over("RANGE 1 min PRECEDING"),
        lambda frame: frame.select(
            "ts", "card", mean=pl.col("amount").rolling_mean_by("ts", "1m", closed="both").over("card")
        ),
    ),
    "Sequence": (
        """EACH SEQ(Payment(amount < 5) s, Payment(amount > 900) l) WHERE [card] WITHIN 1 min
        DO SELECT l.ts, card, s.amount AS small, l.amount AS large""",
        """SELECT l.ts, card, s.amount AS small, l.amount AS large FROM Payment s JOIN Payment l USING (card)
        WHERE s.amount < 5 AND l.amount > 900 AND l.ts > s.ts AND l.ts < s.ts + INTERVAL 1 MINUTE""",
        probes,
    ),
}


def timed(work: Callable[..., Any], *arguments: object) -> tuple[float, Any]:
    started = time.perf_counter()
    outcome = work(*arguments)
    return time.perf_counter() - started, outcome


def by_lisep(rules: str, frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(lisep.run(rules, frame))


def by_duckdb(query: str, arrow: object) -> Any:
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection.register("Payment", arrow).sql(query).to_arrow_table()


def by_sending(rules: str, events: list[dict[str, Any]]) -> int:
    with lisep.Engine(rules, clock="event") as engine:
        rows = engine.rows()
        for event in events:
            engine.send("Payment", event)
    return len(rows.drain())


def check(name: str, ours: pl.DataFrame, *others: pl.DataFrame) -> None:
    order = [column for column in ("ts", "small") if column in ours]
    for theirs in others:
        assert_frame_equal(ours.drop("_type", "_time").sort(order), theirs.sort(order), rel_tol=1e-9, abs_tol=1e-6)
    print(name, "has equal results", file=sys.stderr)


def frames() -> str:
    frame, rows = payments(ROWS), []
    arrow, events = frame.to_arrow(), frame.head(DICTS).to_dicts()
    for name, (rules, sql, query) in JOBS.items():
        turns = []
        for turn in range(TURNS):
            library = drive("lisep", "frames", ROWS, rules)
            runs = [timed(by_lisep, rules, frame), timed(query, frame), timed(by_duckdb, sql, arrow)]
            dicts = [timed(lisep.run, rules, events), timed(by_sending, rules, events)]
            count = len(runs[0][1])
            if library["rows"] != count or len(dicts[0][1]) != dicts[1][1]:
                sys.exit(f"{name}: the numbers of rows differ")
            if turn == 0:
                check(name, runs[0][1], runs[1][1], pl.DataFrame(runs[2][1]))
            rates = [ROWS / runs[0][0], ROWS / library["seconds"], ROWS / runs[1][0], ROWS / runs[2][0]]
            turns.append([*rates, *(DICTS / seconds for seconds, _ in dicts)])
            del runs, dicts
        ours, *others = (statistics.median(own) / 1e6 for own in zip(*turns, strict=True))
        ratios = [f"**{ours / others[0]:.2f}**", f"{ours / max(others[1:3]):.2f}"]
        rows.append([name, f"{count:,}", *map(short, [ours, *others[:3]]), *ratios, *map(short, others[3:])])
    head = ["Million events a second", "Rows", "`lisep.run`", "Rust library", "Polars", "DuckDB"]
    return table([*head, "Times the library", "Times the faster peer", "`run` on dicts", "`send` of dicts"], rows)


if __name__ == "__main__":
    print(frames())
