"""The everyday rules beside Esper and the loops, and what keys do."""

import itertools
import statistics
import subprocess
import tempfile

from drivers import DRIVE, check_rows, drive, rate
from tables import short, table

EVENTS = 2_000_000
WORKLOADS = [
    *["per-minute", "hopping", "sessions", "scanner", "outlier", "moved", "unanswered", "funnel", "stream-join"],
    *["enrich", "dedupe", "pipeline", "rule-book", "signatures", "thresholds"],
]
TURNS = 3
# The loops try every filter, so a tenth of the events takes them long enough.
SLOW_LOOPS = {"rule-book", "signatures"}


def everyday() -> str:
    rows, threaded, threadless = [], [], []
    with tempfile.NamedTemporaryFile() as events:
        subprocess.run([DRIVE, "lisep", "write-everyday", str(EVENTS)], stdout=events, check=True)
        for name in WORKLOADS:
            commands: list[tuple[str, *tuple[object, ...]]] = [
                ("lisep", name, EVENTS, 1, 1),
                ("lisep", name, EVENTS, 0, 1),
                ("esper", name, EVENTS, events.name),
                ("loop", name, EVENTS // 10 if name in SLOW_LOOPS else EVENTS, 0, 1),
            ]
            # The engines take turns, so that a noisy minute does not fall on one of them.
            turns = [[drive(*command) for command in commands] for _ in range(TURNS)]
            runs = [sorted(own, key=rate)[TURNS // 2] for own in zip(*turns, strict=True)]
            for command, figures in zip(commands, runs, strict=True):
                check_rows(command[0], figures, runs[0], name, (1, 1))
            rates = [rate(figures) for figures in runs]
            threaded.append(rates[0] / rates[2])
            threadless.append(rates[1] / rates[2])
            ratios = [f"**{short(threaded[-1])}**", short(threadless[-1])]
            rows.append([name, f"{runs[0]['rows']:,}", *map(short, rates), *ratios])
    means = [(statistics.geometric_mean(own), statistics.median(own), min(own)) for own in (threaded, threadless)]
    for label, ours, alone in zip(["geometric mean", "median", "worst"], *means, strict=True):
        rows.append([label, *[""] * 5, f"**{short(ours)}**", short(alone)])
    engines = ["LiSEP", "No threads", "Esper", "Loop"]
    return table(["Million events a second", "Rows", *engines, "Times Esper", "With no threads"], rows)


def velocity() -> str:
    rows = []
    with tempfile.NamedTemporaryFile() as events:
        subprocess.run([DRIVE, "lisep", "write-everyday", str(EVENTS)], stdout=events, check=True)
        for key, keys in [("page", "5,000 pages"), ("user", "200,000 users")]:
            name = f"velocity-{key}"
            commands: list[tuple[str, *tuple[object, ...]]] = [
                ("lisep", name, EVENTS, 1, 1),
                ("lisep", name, EVENTS, 0, 1),
                *(("esper", f"{name}-{way}", EVENTS, events.name) for way in ["chain", "table"]),
                ("lisep", f"{name}-long", EVENTS, 1, 1),
            ]
            turns = [[drive(*command) for command in commands] for _ in range(TURNS + 2)]
            runs = [sorted(own, key=rate)[len(turns) // 2] for own in zip(*turns, strict=True)]
            for figures in runs[1:4]:
                check_rows("a peer", figures, runs[0], name, (1, 1))
            ours, alone, *theirs, longer = map(rate, runs)
            rates = map(short, [ours, alone, *theirs])
            rows.append(
                [keys, f"{runs[0]['rows']:,}", *rates, f"**{short(ours / max(theirs))}**", f"{ours / longer:.2f}"]
            )
    engines = ["LiSEP", "No threads", "Esper, chained", "Esper, a table"]
    return table(
        ["Million events a second, over 1 s, 10 s and 1 min", "Rows", *engines, "Times Esper", "At ten times"], rows
    )


def memory() -> str:
    events, rows = 1_000_000, []
    for run in itertools.takewhile(bool, (drive("lisep", "memory", events, case) for case in itertools.count())):
        rows.append([f"`{run['rule']}`", f"{run['keys']:,}", short(run["bytes"] / events)])
    return table(["A million events", "Keys", "Bytes an event"], rows)
