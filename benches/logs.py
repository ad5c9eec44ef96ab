"""`lisep run` on an access log beside DuckDB, and on a large wrapped document."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

from processes import LISEP, timed
from tables import table

LINES, DOCUMENT_BYTES, TURNS = 2_000_000, 1_000_000_000, 3
START = 1_767_225_600
AGENTS = [
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:143.0) Gecko/20100101 Firefox/143.0",
    "curl/8.14.1",
]
BY_BATCH = "SELECT status, COUNT(*) AS n FROM Request BATCH 1000000000 GROUP BY status"
BY_TIME = "SELECT status, COUNT(*) AS n FROM Request TUMBLE 36500 d GROUP BY status"
BY_CENTURY = "1, century(strptime(column3, '[%d/%b/%Y:%H:%M:%S'))"
DUCKDB = """
import duckdb, json, sys
duckdb.execute("SET enable_progress_bar = false")
query = "SELECT column6, COUNT(*) FROM read_csv(?, delim=' ', header=false, quote='\\"') GROUP BY " + sys.argv[1]
for status, n in duckdb.execute(query, sys.argv[2:]).fetchall():
    print(json.dumps({"status": status, "n": n}))
"""


def write_log(path: Path, lines: int) -> None:
    """Twenty requests a second, each logged up to three seconds after its time."""
    choice = random.Random(1)
    with path.open("w") as out:
        for number in range(lines):
            when = time.strftime("%d/%b/%Y:%H:%M:%S", time.gmtime(START + 3 + number // 20 - choice.randrange(4)))
            client, page = f"10.{choice.randrange(8)}.{choice.randrange(256)}.7", f"/items/{choice.randrange(99999)}"
            answer = f"{choice.choice([200] * 12 + [301, 304, 404, 500])} {choice.randrange(50_000)}"
            browser = f'"https://shop.example/" "{choice.choice(AGENTS)}"'
            out.write(f'{client} - - [{when} +0000] "GET {page} HTTP/1.1" {answer} {browser}\n')


def write_document(path: Path) -> int:
    """One line, as CloudTrail writes it. Returns the number of records."""
    size, records = 0, 0
    with path.open("w") as out:
        while size < DOCUMENT_BYTES:
            record = {
                "eventTime": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + records // 20)),
                "eventName": f"Describe{records % 40}",
                "userIdentity": {"type": "AssumedRole", "arn": f"arn:aws:sts::{records % 500:012}:assumed-role/build"},
                "userAgent": AGENTS[records % 3],
                "requestParameters": {"filters": [{"name": "state", "values": ["running", "stopped"]}]},
            }
            size += out.write(("," if records else '{"Records":[') + json.dumps(record, separators=(",", ":")))
            records += 1
        out.write("]}")
    return records


def counts(output: Path, key: str) -> dict[object, int]:
    return {row[key]: row["n"] for row in map(json.loads, output.read_text().splitlines())}


def logs() -> str:
    run = [str(LISEP), "run", "-q"]
    commands = {
        "`lisep run`": [*run, "--input-format", "combined", "-e", BY_BATCH],
        "DuckDB, from Python": [sys.executable, "-c", DUCKDB, "1"],
        "`lisep run`, per period": [*run, "--input-format", "combined", "-e", BY_TIME],
        "DuckDB, per period": [sys.executable, "-c", DUCKDB, BY_CENTURY],
    }
    rows = {name: [name] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "input"), Path(folder, "output")
        for lines in [LINES, 10 * LINES]:
            write_log(source, lines)
            turns = [
                [(*timed([*command, str(source)], output), counts(output, "status")) for command in commands.values()]
                for _ in range(TURNS)
            ]
            if any(result != turns[0][-1][2] for turn in turns for *_, result in turn):
                sys.exit(f"logs: the counts differ: {turns}")
            for name, own in zip(commands, zip(*turns, strict=True), strict=True):
                seconds, peak = sorted(figures[:2] for figures in own)[TURNS // 2]
                rows[name] += [f"{seconds:.2f}", f"{peak:.0f}"]

        records, streamed = write_document(source), []
        for name, window in [("In turn", "BATCH 1000000000"), ("Sorted by time", "TUMBLE 36500 d")]:
            rule = f"SELECT eventName, COUNT(*) AS n FROM Call {window} GROUP BY eventName"
            seconds, peak = timed([*run, "--element", "Records", "-e", rule, str(source)], output)
            if sum(counts(output, "eventName").values()) != records:
                sys.exit("logs: records of the document are missing")
            streamed.append([name, f"{records:,}", f"{seconds:.1f}", f"{peak:.0f}"])
    head = ["Statuses in two million lines", "Seconds", "Peak MB", "Seconds at ten times", "Peak MB at ten times"]
    document = table(["Calls by name in a 1 GB document", "Records", "Seconds", "Peak MB"], streamed)
    return table(head, list(rows.values())) + "\n\n" + document
