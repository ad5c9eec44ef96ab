"""One caller who waits for each verdict: how long that takes, and how long while a statement is refilled."""

import json
import os
import re
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from processes import LISEP, free_port, listening
from tables import short, table

TYPE = "CREATE EVENT Pay (card INT, amount INT, ts TIMESTAMP) TIME ts;"
VERDICT = "SELECT card, SUM(amount) > 500 AS refused FROM Pay LAST 1 h PER card"
ASKED = 10_000
CARDS = 100_000


class Caller:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))

    def call(self, line: str, body: str) -> Any:
        self.socket.sendall(f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        head, rest = self.socket.recv(1 << 16).split(b"\r\n\r\n", 1)
        while len(rest) < int(re.findall(rb"content-length: (\d+)", head)[0]):
            rest += self.socket.recv(1 << 16)
        return json.loads(rest)

    def ask(self, number: int) -> None:
        answer = self.call("POST /v1/events?return=verdict", json.dumps(payment(number)))
        if [row["card"] for row in answer["rows"]] != [number % CARDS]:
            sys.exit(f"answers: the server answered {answer}")


def payment(number: int) -> dict[str, int]:
    """One a tenth of a second."""
    return {"card": number % CARDS, "amount": number % 97, "ts": 1_700_000_000_000 + number * 100}


@contextmanager
def serving(folder: str, *flags: str) -> Iterator[int]:
    port = free_port()
    Path(folder, "rules.epl").write_text(f"{TYPE} CREATE STATEMENT verdict AS {VERDICT}")
    with listening(port, LISEP, "serve", f"{folder}/rules.epl", "--listen", f"127.0.0.1:{port}", *flags):
        yield port


def milliseconds(work: Callable[[int], object], number: int) -> float:
    started = time.perf_counter()
    work(number)
    return (time.perf_counter() - started) * 1e3


def answers() -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(folder) as plain,
        serving(folder, "--data", f"{folder}/data") as durable,
        Path(folder, "probe").open("wb", 0) as probe,
    ):

        def sync(_: int) -> None:
            probe.write(bytes(300))
            os.fdatasync(probe.fileno())

        works = {
            "without a data directory": Caller(plain).ask,
            "with one": Caller(durable).ask,
            "one write and sync of the same disk": sync,
        }
        times: dict[str, list[float]] = {name: [] for name in works}
        for first in range(0, ASKED, 500):
            for name, work in works.items():
                times[name] += [milliseconds(work, number) for number in range(first, first + 500)]
    cuts = {name: statistics.quantiles(own, n=100) for name, own in times.items()}
    return table(
        ["A verdict", "p50, ms", "p99, ms"], [[name, f"{own[49]:.2f}", f"{own[98]:.2f}"] for name, own in cuts.items()]
    )


def refill_beside_a_caller(port: int, window: str, first: int) -> tuple[list[str], int]:
    """The figures, and the number of the next payment."""
    text, caller, waits = f"SELECT card, MAX(amount) AS most FROM Pay {window} PER card", Caller(port), [0.0]
    with ThreadPoolExecutor() as pool:
        started = time.perf_counter()
        put = pool.submit(Caller(port).call, "PUT /v1/statements/most?warm=true", text)
        while not put.done():
            waits.append(milliseconds(caller.ask, first + len(waits) - 1))
        seconds = time.perf_counter() - started
    events = int(re.findall(r"from (\d+) events", put.result()["note"])[0])
    return [short(events / 1e6), f"{seconds:.2f}", short(max(waits))], first + len(waits) - 1


def refills() -> str:
    rows = []
    for stored in [1_000_000, 10_000_000]:
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "past.csv").open("w") as past:
                past.write("card,amount,ts\n")
                past.writelines("{card},{amount},{ts}\n".format(**payment(number)) for number in range(stored))
            Path(folder, "lisep.toml").write_text("track_causes = false")
            flags = ["--data", f"{folder}/data", "--config", f"{folder}/lisep.toml", "--history", f"{folder}/past.csv"]
            with serving(folder, *flags) as port:
                Caller(port).ask(stored)
                number = stored + 1
                for window in ["LAST 1 h", "TUMBLE 30 d", "LAST 30 d"]:
                    figures, number = refill_beside_a_caller(port, window, number)
                    rows.append([f"{stored // 10**6} million stored, `{window}`", *figures])
    return table(["A warm change", "Million events replayed", "Seconds", "Longest verdict meanwhile, ms"], rows)
