#!/usr/bin/env python3
"""Runs Nexmark's queries on a file of events, and checks every row against DuckDB's: nexmark.py BINARY EVENTS."""

import json
import random
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path

import duckdb
from drivers import ROOT
from tables import short, table

SUITE = tomllib.loads((ROOT / "benches" / "nexmark.toml").read_text())
DECLARATIONS = SUITE.pop("declarations")
# Twenty seconds before a midnight, so that even a short run has two days.
START = 1_767_225_580_000
CHANNELS = ["Apple", "Google", "Facebook", "Baidu"]


def events(count: int) -> Iterator[dict[str, object]]:
    """A millisecond apart. Of 50, one is a person and three are auctions, and half of the bids go to a hot auction."""
    dice = random.Random(1)
    yield from ({"_type": "Side", "id": number, "label": f"label {number}"} for number in range(10_000))

    def word(length: int) -> str:
        return "".join(dice.choices("abcdefghijklmnopqrstuvwxyz", k=length))

    def recent(newest: int, among: int) -> int:
        return newest - dice.randrange(min(newest + 1, among))

    for number in range(count):
        (person, turn), ts = divmod(number, 50), START + number
        auction = person * 3 + min(turn - 1, 2)
        if turn == 0:
            state = dice.choice(["AZ", "CA", "ID", "OR", "WA", "WY"])
            yield {"_type": "Person", "id": person, "name": word(12), "city": word(8), "state": state, "ts": ts}
        elif turn <= 3:
            lot = {"id": auction, "item": word(16), "seller": recent(person, 1000), "category": dice.randrange(10, 15)}
            yield {"_type": "Auction", **lot, "ts": ts, "expires": ts + dice.randrange(1000, 9000)}
        else:
            channel = dice.choice(CHANNELS) if dice.random() < 0.5 else f"channel-{dice.randrange(10_000)}"
            query = f"&channel_id={dice.randrange(10_000)}" if dice.random() < 0.9 else ""
            yield {
                "_type": "Bid",
                "auction": auction // 100 * 100 if dice.random() < 0.5 else recent(auction, 100),
                "bidder": recent(person, 1000),
                "price": round(10 ** (2 + 6 * dice.random())),
                "channel": channel,
                "url": f"https://example.com/{word(5)}/{word(5)}/{word(5)}/item.htm?query=1{query}",
                "ts": ts,
                "extra": word(60),
            }


def database(file: Path) -> duckdb.DuckDBPyConnection:
    """With a table for each type, whose columns are the declared ones."""
    own = duckdb.connect()
    own.execute("CREATE TABLE Event AS FROM read_json(?, sample_size = -1)", [str(file)])
    for declaration in DECLARATIONS.strip().splitlines():
        name, fields = declaration.split()[2], declaration[declaration.index("(") + 1 : declaration.index(")")]
        pairs = (field.split() for field in fields.split(", "))
        columns = [f"epoch_ms({column}) AS {column}" if kind == "TIMESTAMP" else column for column, kind in pairs]
        own.execute(f"CREATE TABLE {name} AS SELECT {', '.join(columns)} FROM Event WHERE _type = '{name}'")
    return own


def checked_rows(own: duckdb.DuckDBPyConnection, name: str, printed: Path) -> int:
    query = SUITE[name]
    reference = query.get("reference", query["statement"])
    if query.get("is_daily"):
        reference = reference.replace("WINDOW_START()", "DATE_TRUNC('day', ts)").replace(" TUMBLE 1 d", "")
    wanted = own.sql(reference)
    columns = {column: str(kind) for column, kind in zip(wanted.columns, wanted.types, strict=True)}
    got = own.read_json(str(printed), columns=columns, format="newline_delimited")
    # Floats need agree only in their first seven digits.
    rounded = ", ".join(f'"{column}"::{"FLOAT" if kind == "DOUBLE" else kind}' for column, kind in columns.items())
    wanted, got = wanted.project(rounded), got.project(rounded)
    missing, extra = wanted.except_(got).limit(3).fetchall(), got.except_(wanted).limit(3).fetchall()
    if missing or extra or len(got) != len(wanted) or len(got) == 0:
        sys.exit(f"{name}: DuckDB has {len(wanted)} rows, and LiSEP {len(got)}; missing {missing}, extra {extra}")
    return len(got)


def run(binary: Path, count: int, turns: int) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        file, printed = Path(folder, "events.jsonl"), Path(folder, "rows.jsonl")
        with file.open("w") as out:
            out.writelines(json.dumps(event) + "\n" for event in events(count))
        reference = database(file)
        for name, query in SUITE.items():
            if "out" in query:
                rows.append([f"{name}: {query['title']}", query["out"], ""])
                continue
            before, _, last = query["statement"].rpartition(";")
            rules = f"{DECLARATIONS}{before}; CREATE STATEMENT {name} AS {last}"
            seconds = []
            for _ in range(turns):
                with printed.open("wb") as sink:
                    started = time.perf_counter()
                    subprocess.run([binary, "run", "-q", "--show", name, "-e", rules, file], stdout=sink, check=True)
                    seconds.append(time.perf_counter() - started)
            found, speed = checked_rows(reference, name, printed), count / sorted(seconds)[turns // 2] / 1e6
            rows.append([f"{name}: {query['title']}", f"{found:,}", short(speed)])
    return table(["Query", "Rows", "Million events a second"], rows)


def nexmark() -> str:
    return run(ROOT / "target" / "release" / "lisep", 1_000_000, 3)


if __name__ == "__main__":
    print(run(Path(sys.argv[1]), int(sys.argv[2]), 1))
