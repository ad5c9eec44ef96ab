#!/usr/bin/env python3
"""Compares what is public with the record in .ci/surface/. `--record` adds what is new, and never removes a line.

It needs cargo-public-api on PATH, the command built in target/debug, and the Python package importable.
"""

import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from lisep._keywords import FOR_READING

import lisep

ROOT = Path(__file__).resolve().parent.parent
LISEP = "target/debug/lisep"
UNPROMISED = ("__init__", "__reduce__", "__repr__")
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


def parameters(name: str, function: object) -> Iterator[str]:
    """A line each, so that one more with a default breaks none."""
    signature = inspect.signature(function) if callable(function) else inspect.Signature()
    for place, own in enumerate(own for own in signature.parameters.values() if own.name != "self"):
        where = f" at {place}" if own.kind == own.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({own.replace(annotation=own.empty)}{where})"


def package() -> Iterator[str]:
    yield from ("lisep.__version__", *(f"option {name}" for name in FOR_READING))
    for name in lisep.__all__:
        item = getattr(lisep, name)
        yield f"lisep.{name}"
        if dataclasses.is_dataclass(item):
            yield from (f"lisep.{name}.{field.name}" for field in dataclasses.fields(item))
        elif not isinstance(item, type):
            yield from parameters(f"lisep.{name}", item)
        elif issubclass(item, Exception):
            yield from (f"lisep.{name} is {base.__name__}" for base in item.__mro__[1:-2])
            yield from (f"lisep.{name}.{field}" for field in inspect.get_annotations(item))
        else:
            yield from parameters("lisep.Engine", item) if item is lisep.Engine else ()
            for member, value in vars(item).items():
                if not member.startswith("_"):
                    yield from (f"lisep.{name}.{member}", *parameters(f"lisep.{name}.{member}", value))
                elif member.endswith("_") and inspect.isfunction(value) and member not in UNPROMISED:
                    yield f"lisep.{name}.{member}"


def main() -> None:
    os.chdir(ROOT)
    surfaces = {
        "lisep": set(library("lisep", "lisep")),
        "io": set(library("lisep-io", "lisep_io")),
        "seda": set(library("lisep-seda", "seda")),
        "epl": set(library("lisep-epl", "epl")),
        "command": {*flags(), *settings(), *routes(), *metrics()},
        "python": set(package()),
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
