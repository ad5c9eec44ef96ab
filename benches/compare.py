#!/usr/bin/env python3
"""Runs the workloads on LiSEP, its peers and the loops, and writes the tables and plots of docs/performance.md.

It needs Linux, Rust, Java 17, Maven, jq, and the packages in requirements.txt. Row counts must agree.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import plots
from answering import answers, refills
from drivers import DRIVE, ROOT, build, check_rows, drive, rate
from everyday import everyday, memory, velocity
from keyed import budget, checkpoint, cores
from logs import logs
from nexmark import nexmark
from on_kafka import kafka
from processes import timed
from row_patterns import row_patterns
from serving import server
from tables import short, table

PAGE = ROOT / "docs" / "performance.md"
# Name, events, further arguments, and whether Varpulis can express it.
WORKLOADS = [
    ("filter", 5_000_000, (), True),
    ("join", 2_000_000, (), False),
    ("sliding", 5_000_000, (), True),
    ("sequence", 3_000_000, (), False),
    ("shared-rules", 1_000_000, (), False),
    ("many-rules", 5_000_000, (1000,), True),
    ("many-rules", 5_000_000, (10_000,), True),
]


def workloads() -> str:
    rows, ratios = [], {}
    for name, events, extra, has_varpulis in WORKLOADS:
        # The engines take turns, so that a noisy minute does not fall on one of them.
        turns = [{own: drive(own, name, events, *extra) for own in ["esper", "lisep", "loop"]} for _ in range(3)]
        runs = {engine: sorted((turn[engine] for turn in turns), key=rate)[1] for engine in turns[0]}
        if has_varpulis:
            runs["varpulis"] = drive("varpulis", name, events, *extra)
        for engine, figures in runs.items():
            check_rows(engine, figures, runs["lisep"], name, extra)
        label = f"{name}, {extra[0]:,}" if extra else name
        ratios[label] = rate(runs["lisep"]) / rate(runs["esper"])
        rates = [
            short(rate(runs[engine])) if engine in runs else "" for engine in ["lisep", "esper", "varpulis", "loop"]
        ]
        rows.append([label, f"{runs['lisep']['rows']:,}", *rates, f"**{short(ratios[label])}**"])
        if name == "filter":
            sliced = drive("lisep", "filter-by-slice", events)
            check_rows("slices", sliced, runs["lisep"], name, extra)
            ratio = short(rate(sliced) / rate(runs["esper"]))
            rows.append(["filter, by slice", f"{sliced['rows']:,}", short(rate(sliced)), "", "", "", ratio])
    rows.append(
        ["geometric mean, one at a time", *[""] * 5, f"**{short(statistics.geometric_mean(ratios.values()))}**"]
    )

    created = [drive("lisep", "create", 10_000), runs["esper"]]
    creation = [
        ["seconds", *(short(figures["create_seconds"]) for figures in created)],
        ["MB added", *(short(figures["create_bytes"] / 1e6) for figures in created)],
    ]
    head = ["Million events a second", "Rows", "LiSEP", "Esper", "Varpulis", "Loop", "Times Esper"]
    return table(head, rows) + "\n\n" + table(["Creating 10,000 statements", "LiSEP", "Esper"], creation)


def file() -> str:
    with tempfile.TemporaryDirectory() as folder:
        orders, output = Path(folder, "orders.jsonl"), Path(folder, "out.jsonl")
        timed([DRIVE, "lisep", "write-orders", "2000000"], orders)
        query = "COPY (SELECT * FROM read_json(?) WHERE amount < 20) TO '/dev/stdout' (FORMAT json, USE_TMP_FILE false)"
        rule = "SELECT * FROM Order FILTER amount < 20"
        commands = {
            "`lisep run`": [str(ROOT / "target/release/lisep"), "run", "-q", "-e", rule, str(orders)],
            "DuckDB, from Python": [
                sys.executable,
                "-c",
                "import duckdb, sys; duckdb.execute(sys.argv[1], sys.argv[2:])",
                query,
                str(orders),
            ],
            "jq": ["jq", "-c", "select(.amount < 20)", str(orders)],
        }
        rows, counts = [], set()
        for name, command in commands.items():
            seconds, peak = sorted(timed(command, output) for _ in range(3))[1]
            counts.add(count := output.read_bytes().count(b"\n"))
            rows.append([name, f"{count:,}", f"{seconds:.2f}", f"{peak:.0f}"])
    if len(counts) > 1:
        sys.exit(f"file: the row counts differ: {rows}")
    return table(["Two million lines of JSON", "Rows", "Seconds", "Peak MB"], rows)


def latency() -> str:
    runs = {
        "LiSEP, default threads": drive("lisep", "latency", 300_000, 1),
        "LiSEP, no threads": drive("lisep", "latency", 300_000, 0),
        "Esper": drive("esper", "latency", 300_000),
    }
    rows = [
        [name, short(run["p50"]), short(run["p99"]), f"{run['cpu']:.0%}", f"{run['idle_cpu']:.1%}"]
        for name, run in runs.items()
    ]
    return table(["At 100,000 events a second", "p50, µs", "p99, µs", "Share of a core", "When idle"], rows)


def threads() -> str:
    counts = [1, 2, 4]
    series = {
        "filter, by senders": [drive("lisep", "senders", 4_000_000, 100, 20, count) for count in counts],
        "nested-loop join, by Join threads": [
            drive("lisep", "nested-loop", 200_000, 100, 50, count) for count in counts
        ],
    }
    rates = {name: [rate(run) for run in runs] for name, runs in series.items()}
    return table(
        ["Million events a second", *map(str, counts)], [[name, *map(short, own)] for name, own in rates.items()]
    )


def tuning() -> str:
    rates = drive("lisep", "shifting", 0)
    rows = [[f"`{name}`", *(f"{own / 1e6:.2f}" for own in phases)] for name, phases in rates.items()]
    auto = rates.pop("auto")
    shares = [f"**{auto[phase] / max(own[phase] for own in rates.values()):.0%}**" for phase in range(3)]
    return table(
        ["Million events a second", "Filtering", "Heavy join", "Slow listener"],
        [*rows, ["`auto`, of the best fixed", *shares]],
    )


def papers() -> str:
    batches, percents, sizes = [10, 25, 50, 100, 200], [20, 40, 60, 80], [100_000, 300_000, 500_000, 1_000_000]
    selects = {
        name: (
            [rate(drive("lisep", name, 1_200_000, batch, 40)) for batch in batches],
            [rate(drive("lisep", name, 1_200_000, 100, percent)) for percent in percents],
        )
        for name in ["filter", "join"]
    }
    plots.lisep_paper(batches, percents, selects)
    shared, unshared = [drive("lisep", "rte-cep", size, 1) for size in sizes], drive("lisep", "rte-cep", sizes[0], 0)
    check_rows("no sharing", unshared, shared[0], "rte-cep", ())
    plots.rte_cep_paper(sizes, [run["seconds"] for run in shared], [run["rows"] for run in shared])
    rows = [
        [f"{run['events']:,}{note}", f"{run['seconds']:.2f}", f"{run['rows']:,}", short(rate(run))]
        for run, note in [(unshared, ", sharing off"), *((run, "") for run in shared)]
    ]
    return table(["rte-cep: events", "Seconds", "Complex events", "Million events a second"], rows)


def durable() -> str:
    run = drive("lisep", "durable", 5_000_000)
    share = f"{run['durable'] / run['in_memory']:.0%}"
    rows = [
        ["in memory, million events a second", short(run["in_memory"] / 1e6)],
        ["with a data directory", f"{short(run['durable'] / 1e6)} ({share})"],
        *(
            [f"seconds to recover, with {size / 1e6:.0f} MB archived", f"{time:.2f}"]
            for time, size in run["recoveries"]
        ),
    ]
    return table(["sliding", ""], rows)


def scaling() -> str:
    return subprocess.check_output([ROOT / "target/release/scaling"], text=True).strip()


def python() -> str:
    """In a process of its own, since the package is installed only now."""
    return subprocess.check_output([sys.executable, ROOT / "benches/frames.py"], text=True).strip()


SECTIONS: dict[str, Callable[[], str]] = {
    section.__name__: section
    for section in [
        everyday,
        velocity,
        row_patterns,
        nexmark,
        memory,
        budget,
        workloads,
        file,
        logs,
        python,
        latency,
        cores,
        threads,
        tuning,
        papers,
        durable,
        checkpoint,
        server,
        answers,
        refills,
        kafka,
        scaling,
    ]
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(sorted(unknown))}")
    os.chdir(ROOT)
    build(chosen)
    for name in chosen:
        text = SECTIONS[name]()
        print(text, end="\n\n")
        before, _, after = re.split(f"<!-- /?{name} -->", PAGE.read_text())
        PAGE.write_text(f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}")


if __name__ == "__main__":
    main()
