"""Keyed state: by From's threads, under a memory budget, and in checkpoints."""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from drivers import check_rows, drive, rate
from processes import LISEP
from tables import short, table

EVENTS, TURNS = 2_000_000, 5
WORKLOADS = ["per-minute", "hopping", "sessions", "scanner", "outlier", "moved"]
WORKLOADS += ["unanswered", "funnel", "stream-join", "enrich", "dedupe"]
KEYS_OFFERED = 10_000_000
GROWING_RULES = [
    "SELECT k FROM A LAST 1 d PER k HAVING AVG(v) > 7",
    "SELECT k, COUNT(*) FROM A TUMBLE 1 d GROUP BY k",
    "SELECT k, MAX(v) FROM A SESSION 1 d PER k",
    "EACH SEQ(A a, NOT A) WHERE [k] WITHIN 1 d DO SELECT a.v",
]


def cores() -> str:
    rows = []
    for name in WORKLOADS:
        commands = [(mode, count) for mode in ["cores-queued", "cores"] for count in [1, 2]]
        turns = [[drive("lisep", mode, EVENTS, count, name) for mode, count in commands] for _ in range(TURNS)]
        for run in turns[0]:
            check_rows("more threads", run, turns[0][0], name, ())
        alone = statistics.median(rate(turn[0]) for turn in turns)
        queued, sent = (statistics.median(rate(turn[at + 1]) / rate(turn[at]) for turn in turns) for at in (0, -2))
        # The first thread does what the second does, and the serial work.
        serial = statistics.median(
            max(0, 2 * run["first"] / (run["first"] + run["others"]) - 1) for _, run, *_ in turns
        )
        # What two threads fail to gain is taken to be serial too.
        unshared = min(1, max(serial, 2 / queued - 1))
        estimates = [short(1 / (unshared + (1 - unshared) / count)) for count in (8, 32)]
        rows.append([name, short(alone), f"**{queued:.2f}**", f"{sent:.2f}", f"{serial:.0%}", *estimates])
    measured = ["One thread, million a second", "Gain of two", "With a sender", "Serial"]
    return table(["Rule", *measured, "Estimate: 8 cores", "Estimate: 32"], rows)


def budget() -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder, "events.jsonl")
        with events.open("w") as out:
            out.writelines(f'{{"k":"device-{n:013}","v":{n % 7},"ts":{n}}}\n' for n in range(KEYS_OFFERED))
        for rule in GROWING_RULES:
            flags = ["--max-memory", "500M", "--lateness", "0s", "--time-unit", "ms", "--format", "jsonl"]
            command = ["/usr/bin/time", "-f", "%e %M", str(LISEP), "run", *flags, "-e", rule, str(events)]
            told = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
            if not (report := re.search(r"forgot (\d+) keys in all", told.stderr)):
                sys.exit(f"{rule} ended with no report:\n{told.stderr}")
            seconds, peak = map(float, told.stderr.split()[-2:])
            rows.append([f"`{rule}`", f"{int(report[1]):,}", short(peak / 1024), short(seconds)])
    return table(["Ten million keys, `--max-memory 500M`", "Keys forgotten", "Peak MB", "Seconds"], rows)


def checkpoint() -> str:
    runs = [drive("lisep", "checkpoint", keys) for keys in (1_000_000, 10_000_000)]
    rows = [
        ["state in memory, MB", *(short(run["state"] / 1e6) for run in runs)],
        ["a whole snapshot, MB", *(short(run["snapshot"] / 1e6) for run in runs)],
        ["written, of that", *(f"{run['written'] / run['snapshot']:.2%}" for run in runs)],
        ["longest pause, ms", *(short(run["pause"] * 1e3) for run in runs)],
        ["more memory", *(f"{run['more'] / run['state']:.1%}" for run in runs)],
        ["seconds to open", *(short(run["opening"]) for run in runs)],
    ]
    return table(["A thousandth of the keys changed", "A million keys", "Ten million"], rows)
