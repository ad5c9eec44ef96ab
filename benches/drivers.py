"""Building and running the programs that measure one engine on one workload."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PEERS = ROOT / "target" / "peers"
DRIVE = str(ROOT / "target" / "release" / "drive")
JAVA = ["java", "-XX:+UseParallelGC", "-Xms4g", "-Xmx4g", "-cp"]
DRIVERS = {
    "lisep": [DRIVE, "lisep"],
    "loop": [DRIVE, "loop"],
    "esper": [*JAVA, f"{PEERS}/esper/*:{PEERS}/esper", "Driver"],
    "flink": [*JAVA, f"{PEERS}/flink/*:{PEERS}/flink", "Driver"],
    "varpulis": [str(PEERS / "release" / "varpulis-driver")],
}
Figures = dict[str, Any]


def build(sections: list[str]) -> None:
    varpulis = ROOT / "benches/peers/varpulis"
    targets = ["--bin", "drive", "--bin", "scaling"]
    if {"budget", "file", "logs", "nexmark", "server", "kafka"} & set(sections):
        targets += ["--bin", "lisep", "--features", "lisep-cli/kafka"]
    commands = [(ROOT, ["cargo", "build", "--release", *targets])]
    for peer in ["esper", "flink"] if "row_patterns" in sections else ["esper"]:
        folder = ROOT / "benches/peers" / peer
        sources = [*map(str, folder.glob("*.java")), "../Trade.java"]
        commands += [
            (folder, ["mvn", "-q", "dependency:copy-dependencies", f"-DoutputDirectory={PEERS}/{peer}"]),
            (folder, ["javac", "-cp", f"{PEERS}/{peer}/*", "-d", f"{PEERS}/{peer}", *sources]),
        ]
    if "workloads" in sections:
        commands.append((varpulis, ["cargo", "build", "--release", "--target-dir", str(PEERS)]))
    if "python" in sections:
        commands.append((ROOT, [sys.executable, "-m", "pip", "install", "-q", "./python"]))
    for folder, command in commands:
        subprocess.run(command, cwd=folder, check=True)


def drive(engine: str, *args: object) -> Figures:
    done = subprocess.run([*DRIVERS[engine], *map(str, args)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{engine} failed on {args}:\n{done.stderr}")
    print(engine, *args, done.stdout.strip(), file=sys.stderr)
    figures: Figures = json.loads(done.stdout)
    return figures


def rate(figures: Figures) -> float:
    """In millions of events a second."""
    return float(figures["events"] / figures["seconds"] / 1e6)


def check_rows(engine: str, theirs: Figures, ours: Figures, name: str, extra: tuple[int, ...]) -> None:
    if theirs["events"] != ours["events"]:
        ours = drive("lisep", name, theirs["events"], *extra)
    # Varpulis has no batches of rows, so it also gives those of the last, unfinished one.
    rows = theirs["rows"] // 100 * 100 if (engine, name) == ("varpulis", "filter") else theirs["rows"]
    if rows != ours["rows"]:
        sys.exit(f"{name}: {engine} gave {rows} rows, and LiSEP {ours['rows']}")
