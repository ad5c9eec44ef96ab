"""Commands that are timed, and servers on loopback that end with their measurement."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LISEP = ROOT / "target/release/lisep"


def timed(command: list[str], output: Path) -> tuple[float, float]:
    """Seconds, and the peak of memory in MB."""
    with output.open("wb") as sink, tempfile.NamedTemporaryFile("r") as peak:
        started = time.perf_counter()
        subprocess.run(["/usr/bin/time", "-f", "%M", "-o", peak.name, *command], stdout=sink, check=True)
        return time.perf_counter() - started, int(peak.read()) / 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_for(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what}")
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def listening(port: int, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(f"port {port}", lambda: is_listening(port))
            yield process
        finally:
            process.terminate()


def metrics(port: int) -> dict[str, float]:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    lines = connection.getresponse().read().decode().splitlines()
    connection.close()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("lisep_"): float(value) for name, value in pairs}
