"""`lisep serve` with a data directory: at the most that it takes, at half of that, and at twice that."""

import asyncio
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from processes import LISEP, free_port, listening, metrics
from tables import short, table

RULE = "SELECT sensor, AVG(value) AS mean FROM Reading LAST 100 PER sensor HAVING AVG(value) > 60"
BATCH = 500
BODY = "".join(json.dumps({"sensor": n % 97, "value": n * 37 % 101}) + "\n" for n in range(BATCH))
REQUEST = f"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}".encode()


@dataclass
class Outcome:
    seconds: float
    # Of the requests that were accepted.
    latencies: list[float] = field(default_factory=list)
    refused: int = 0


async def client(port: int, due_times: Iterator[float], end: float, outcome: Outcome) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    # A paced request's latency counts from when it was due, so a stall cannot hide.
    while max(due := next(due_times), time.perf_counter()) < end:
        await asyncio.sleep(due - time.perf_counter())
        writer.write(REQUEST)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        await reader.readexactly(int(re.findall(r"content-length: (\d+)", head)[0]))
        if head.startswith("HTTP/1.1 200"):
            outcome.latencies.append(time.perf_counter() - due)
        elif head.startswith("HTTP/1.1 429"):
            outcome.refused += 1
        else:
            sys.exit(f"the server answered {head}")
    writer.close()


async def offer(port: int, clients: int, seconds: float, events_a_second: float | None) -> Outcome:
    start, outcome = time.perf_counter(), Outcome(seconds)
    due_times = count(start, BATCH / events_a_second) if events_a_second else iter(time.perf_counter, None)
    await asyncio.gather(*(client(port, due_times, start + seconds, outcome) for _ in range(clients)))
    return outcome


def server() -> str:
    port, rows, accepted = free_port(), [], 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rules.epl").write_text(RULE)
        command = [LISEP, "serve", f"{folder}/rules.epl", "--data", f"{folder}/data", "--listen", f"127.0.0.1:{port}"]
        with listening(port, *command) as process:

            def measure(name: str, clients: int, events_a_second: float | None, seconds: float = 15) -> float:
                nonlocal accepted
                outcome = asyncio.run(offer(port, clients, seconds, events_a_second))
                accepted += len(outcome.latencies) * BATCH
                rates = [requests * BATCH / outcome.seconds for requests in [len(outcome.latencies), outcome.refused]]
                percentiles = statistics.quantiles(outcome.latencies, n=100)
                memory = int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1024
                figures = [rates[0] / 1e3, rates[1] / 1e3, percentiles[49] * 1e3, percentiles[98] * 1e3, memory]
                rows.append([name, *map(short, figures)])
                return rates[0]

            most = measure("8 clients, as fast as it answers", 8, None)
            measure("half that rate", 200, most / 2)
            measure("twice that rate", 200, most * 2)
            measure("twice, for 90 s more", 200, most * 2, 90)
            if metrics(port)["events_total"] != accepted:
                sys.exit("server: the events that it counted are not those that it accepted")
    return table(["Thousand events a second", "Accepted", "Refused", "p50, ms", "p99, ms", "MB"], rows)
