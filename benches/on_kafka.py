"""`lisep kafka` against one broker: throughput by workers, and the cost of a commit as state grows."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from processes import LISEP, ROOT, free_port, listening, metrics, wait_for
from tables import short, table

EVENTS, PARTITIONS, SENSORS = 12_000_000, 12, 1200
SMALL_STATE = "SELECT sensor, AVG(value) AS mean FROM Reading LAST 10 s PER sensor HAVING AVG(value) > 90"
GROWING_STATE = SMALL_STATE.replace("10 s", "1 d").replace("90", "100")


def fill(brokers: str) -> None:
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic("readings", PARTITIONS, 1)])["readings"].result()
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "compression.type": "lz4"})
    for n in range(EVENTS):
        event = f'{{"sensor":{n % SENSORS},"value":{n * 37 % 101},"ts":{1_700_000_000_000 + n}}}'
        producer.produce("readings", event, partition=n % PARTITIONS)
        if n % 50_000 == 0:
            producer.flush()
    producer.flush()


@contextmanager
def worker(folder: str, brokers: str, group: str, rule: str, topic: str = "readings") -> Iterator[int]:
    """Gives the port of its metrics."""
    rules, port = Path(folder, f"{group}.epl"), free_port()
    rules.write_text(rule)
    job = ["--brokers", brokers, "--group", group, "--input", topic, "--output", group, "--key", "sensor"]
    with listening(port, LISEP, "kafka", rules, *job, "--listen", f"127.0.0.1:{port}", "-Xheartbeat.interval.ms=200"):
        yield port


def next_commit(port: int) -> tuple[float, dict[str, float]]:
    before = metrics(port)["kafka_commits_total"]
    wait_for("a commit", lambda: metrics(port)["kafka_commits_total"] > before)
    return time.perf_counter(), metrics(port)


def throughput(folder: str, brokers: str, workers: int) -> float:
    """Committed events a second, over a few commits once the partitions are shared out."""
    with ExitStack() as stack:
        ports = [stack.enter_context(worker(folder, brokers, f"by-{workers}", SMALL_STATE)) for _ in range(workers)]
        wait_for("the shares", lambda: all(metrics(own)["kafka_partitions"] == PARTITIONS / workers for own in ports))
        firsts = [next_commit(port) for port in ports]
        time.sleep(5)
        lasts = [next_commit(port) for port in ports]
    return sum(
        (last["kafka_events_total"] - first["kafka_events_total"]) / (end - start)
        for (start, first), (end, last) in zip(firsts, lasts, strict=True)
    )


def commit_costs(folder: str, brokers: str) -> list[list[str]]:
    rows, next_size = [], 0.0
    with worker(folder, brokers, "growing", GROWING_STATE) as port:
        while (now := next_commit(port)[1])["kafka_events_total"] < EVENTS:
            if (size := now["kafka_last_state_bytes"]) >= next_size:
                rows.append([f"all {SENSORS:,}", short(size / 1e6), short(now["kafka_last_commit_seconds"] * 1e3)])
                next_size = size * 2
    return rows


def few_changes(folder: str, brokers: str) -> list[list[str]]:
    """The last of some commits, before each of which a thousandth of a million keys changed."""
    admin = AdminClient({"bootstrap.servers": brokers})
    admin.create_topics([NewTopic("fleet", 1, 1)])["fleet"].result()
    producer, keys, sent = Producer({"bootstrap.servers": brokers, "enable.idempotence": True}), 1_000_000, 0
    with worker(folder, brokers, "few", GROWING_STATE, "fleet") as port:
        for sensors in [range(keys), *(range(first, keys, 1000) for first in range(3))]:
            for sensor in sensors:
                producer.produce("fleet", f'{{"sensor":{sensor},"value":1,"ts":{1_700_000_000_000 + sent}}}')
                sent += 1
                if sent % 50_000 == 0:
                    producer.flush()
            producer.flush()
            while (now := metrics(port))["kafka_events_total"] < sent:
                time.sleep(0.1)
    cost = [short(now["kafka_last_state_bytes"] / 1e6), short(now["kafka_last_commit_seconds"] * 1e3)]
    return [["a thousandth of a million", *cost]]


def kafka() -> str:
    port = free_port()
    brokers, script = f"127.0.0.1:{port}", ROOT / "cli/tests/kafka/broker"
    with tempfile.TemporaryDirectory() as folder, listening(port, script, f"{folder}/broker", port, free_port()):
        fill(brokers)
        rates = [[str(workers), short(throughput(folder, brokers, workers) / 1e3)] for workers in [1, 2]]
        costs = commit_costs(folder, brokers) + few_changes(folder, brokers)
    by_workers = table(["Workers", "Thousand events a second"], rates)
    return by_workers + "\n\n" + table(["Keys changed", "Written, MB", "Commit, ms"], costs)
