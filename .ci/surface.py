#!/usr/bin/env python3
"""Compares what is public with the record in .ci/surface/. `--record` adds what is new, and never removes a line.

It needs cargo-public-api on PATH, and the command built in target/debug.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LISEP = "target/debug/lisep"
TABLES = [
    "",
    "[server]",
    "[storage]",
    "[[table]]",
    "[[mqtt_source]]",
    "[[mqtt_sink]]",
    "[[webhook]]",
    "[[webhook]]\n[webhook.tls]",
]


def library(package: str, name: str) -> Iterator[str]:
    # Rustdoc's JSON is still unstable, and this lets the stable toolchain give it.
    options = ["--all-features", "--locked", "--", "-Zunstable-options", "--output-format=json"]
    environment = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
    subprocess.run(
        ["cargo", "rustdoc", "-q", "--target-dir", "target/surface", "-p", package, "--lib", *options],
        env=environment,
        check=True,
    )
    command = ["cargo-public-api", "--omit", "blanket-impls", "--rustdoc-json", f"target/surface/doc/{name}.json"]
    for line in subprocess.check_output(command, text=True).splitlines():
        # The other automatic traits come and go with the compiler and with private fields.
        if not re.search(
            r"^impl.* !|Freeze|UnwindSafe|Unpin|StructuralPartialEq|::(fmt|clone|eq|cmp|partial_cmp|hash)\b[(<]", line
        ):
            # Another crate's item is named by its private path, which may move.
            line = line if name == "lisep" else re.sub(r"\blisep::([a-z_]+::)*", "lisep::", line)
            yield re.sub(r"\b(core|alloc|std|serde_core)::([a-z_]+::)*", "", line)


def flags() -> Iterator[str]:
    for command in re.findall(r"^  ([a-z]+) ", subprocess.check_output([LISEP, "--help"], text=True), re.MULTILINE):
        yield f"lisep {command}"
        page = subprocess.check_output([LISEP, "help", command], text=True)
        for short, flag in re.findall(r"^ +(?:(-\w), )?(--[\w-]+(?: <)?)", page, re.MULTILINE):
            yield f"lisep {command} {flag.replace('<', 'VALUE')}"
            if short:
                yield f"lisep {command} {short}"


def settings() -> Iterator[str]:
    """The refusal of an unknown key lists the known ones."""
    for table in TABLES:
        with tempfile.NamedTemporaryFile("w") as file:
            print(f"{table}\nunknown = 1", file=file, flush=True)
            done = subprocess.run([LISEP, "serve", "--config", file.name], capture_output=True, text=True, check=False)
        keys = re.findall(r"`(\w+)`", done.stderr.split("expected")[1].splitlines()[0])
        yield from (" ".join(["setting", *table.splitlines()[-1:], key]) for key in keys)


def routes() -> Iterator[str]:
    with subprocess.Popen([LISEP, "serve", "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.findall(r"http://[\d.:]+", server.stderr.readline() if server.stderr else "")[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            description = json.load(direct.open(f"{address}/openapi.json"))
        finally:
            server.kill()
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}"
            queries = (own["name"] for own in operation["parameters"] if own["in"] == "query")
            yield from (f"route {method.upper()} {path}?{name}" for name in queries)


def metrics() -> Iterator[str]:
    for source in Path("cli/src").rglob("status.rs"):
        names = re.findall(r'out\.(?:one\(|by\(\s*"\w+",)\s*"(\w+)"', source.read_text())
        yield from (f"metric lisep_{name}" for name in names)


def main() -> None:
    os.chdir(ROOT)
    surfaces = {
        "lisep": set(library("lisep", "lisep")),
        "io": set(library("lisep-io", "lisep_io")),
        "seda": set(library("lisep-seda", "seda")),
        "epl": set(library("lisep-epl", "epl")),
        "command": {*flags(), *settings(), *routes(), *metrics()},
    }
    complaints = []
    for name, now in surfaces.items():
        path = Path(".ci/surface", f"{name}.txt")
        recorded = set(path.read_text().splitlines())
        complaints += [f"{path}: broken: {line}" for line in sorted(recorded - now)]
        if "--record" in sys.argv:
            path.write_text("".join(f"{line}\n" for line in sorted(recorded | now)))
        else:
            complaints += [f"{path}: new, and for good once recorded: {line}" for line in sorted(now - recorded)]
    sys.exit("\n".join(complaints) or None)


if __name__ == "__main__":
    main()
