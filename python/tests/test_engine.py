import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import polars as pl
import pytest

import lisep

ECHO = "CREATE STATEMENT echo AS SELECT n FROM A"
PAIRS = "CREATE STATEMENT pairs AS SELECT SUM(n) AS n FROM A BATCH 2"


def numbers(rows):
    return [row["n"] for row in rows]


def send(engine, *all):
    for n in all:
        engine.send("A", {"n": n})


@pytest.mark.parametrize("threads", [None, 0, 3])
def test_callbacks_get_the_rows_in_order_and_closing_ends_the_windows(threads):
    seen = []
    with lisep.Engine(
        f"{ECHO}; CREATE STATEMENT day AS SELECT SUM(n) AS n FROM A SESSION 1 d", threads=threads
    ) as engine:
        subscription = engine.on("echo", seen.append)
        engine.on("day", seen.append)
        send(engine, *range(20_000))
        engine.flush()
        assert numbers(seen) == list(range(20_000))
        subscription.close()
        send(engine, 1)
    assert numbers(seen[20_000:]) == [sum(range(20_000)) + 1]
    engine.close()
    with pytest.raises(lisep.ClosedError):
        send(engine, 1)


def test_statements_are_added_replaced_and_removed():
    with lisep.Engine() as engine:
        with pytest.raises(lisep.InvalidError, match="no statement yet"):
            engine.rows()
        [added] = engine.add("SELECT n FROM A", name="own")
        rows = engine.rows("own")
        send(engine, 1)
        with pytest.raises(lisep.StatementError):
            engine.replace("own", "SELECT FROM")
        assert engine.replace("own", "SELECT n * 10 AS n FROM A").columns == added.columns == ["n"]
        send(engine, 2)
        engine.remove("own")
        send(engine, 3)
        assert numbers(rows) == [1, 20] and engine.statements() == []
        for call in (engine.remove, engine.rows, lambda name: engine.replace(name, ECHO)):
            with pytest.raises(lisep.InvalidError, match="no statement `own`"):
                call("own")
        with pytest.warns(lisep.LisepWarning, match="IS NULL"):
            engine.add("SELECT n FROM A FILTER n = NULL", name="slip")


def test_tables(tmp_path):
    (tmp_path / "a.csv").write_text("id;n\n007;1\n8;2\n")
    with lisep.Engine("CREATE TABLE T (id TEXT, n INT) KEY id") as engine:
        engine.send("T", {"id": "a", "n": 5})
        assert engine.table("T") == [{"id": "a", "n": 5}]
        engine.replace_table("T", tmp_path / "a.csv")
        engine.delete("T", {"id": "8"})
        assert engine.send_all({"T": pl.DataFrame({"id": ["b"], "n": [9]})}) == 1
        with pytest.raises(lisep.RejectedError, match="no row fits"):
            engine.replace_table("T", [{"n": 1}])
        assert engine.table("T") == [{"id": "007", "n": 1}, {"id": "b", "n": 9}]
        assert engine.query("SELECT SUM(n) AS n FROM T") == [{"n": 10}]


@pytest.mark.parametrize("settings", [{}, {"clock": "event"}])
def test_a_snapshot_goes_on_with_its_state_and_its_clock(settings):
    engine = lisep.Engine(PAIRS, **settings)
    send(engine, 1)
    for snapshot, rules in [(engine.snapshot(), None), (engine.suspend(), PAIRS)]:
        with lisep.Engine(rules, snapshot=snapshot) as copy:
            rows = copy.rows()
            send(copy, 2)
            assert numbers(rows.drain()) == [3]
    with pytest.raises(lisep.StorageError):
        lisep.Engine(snapshot=b"junk")


def test_a_data_directory_survives_a_kill_and_gives_each_row_until_it_is_dealt_with(script, tmp_path):
    code = f"""
        import os
        engine = lisep.Engine({PAIRS!r}, data={str(tmp_path)!r})
        for n in range(5):
            engine.send("A", {{"n": n}})
        rows = engine.resume("pager", "pairs")
        print(next(rows)["n"], next(rows)["n"], flush=True)
        engine.sync()
        os._exit(0)
    """
    assert script(code).stdout == "1 5\n"
    with lisep.Engine(PAIRS, data=tmp_path) as engine:
        with pytest.raises(lisep.StorageError):
            lisep.Engine(data=tmp_path)
        send(engine, 10)
        with engine.resume("pager", "pairs") as rows:
            assert numbers(rows.drain()) == [5, 14]
        assert "refilled" in engine.replace("pairs", "SELECT SUM(n) AS n FROM A LAST 3", warm=True).state
    with pytest.warns(lisep.LisepWarning, match="not in the rules.*pairs"):
        engine = lisep.Engine(ECHO, data=tmp_path)
    with engine:
        send(engine, 100)
        assert numbers(engine.resume("pager", "pairs").drain()) == [114]


def test_stats_causes_alarms_and_the_event_clock():
    rules = "CREATE EVENT R (at TIMESTAMP, k TEXT, v INT) TIME at; Hot = R(v > 9) FOR 1 min PER k"
    with lisep.Engine(rules, why=True) as engine:
        rows = engine.rows("Hot")
        engine.send("R", {"at": "2025-01-01 00:00", "k": "a", "v": 10})
        assert rows.drain() == [] and rows.get(timeout=0) is None
        assert engine.stats().next_deadline == datetime(2025, 1, 1, 0, 1, tzinfo=timezone.utc)
        engine.advance("2025-01-01T01:00:00Z")
        assert [cause["event"]["v"] for cause in next(rows)["_why"]] == [10]
        assert [row["k"] for row in engine.active("Hot")] == ["a"] and "Hot" in engine.explain()
        assert (engine.stats().events, engine.stats().statements["Hot"].rows) == (1, 1)


@pytest.mark.parametrize("threads", [None, 0])
def test_a_deadline_fires_with_no_further_call(threads):
    with lisep.Engine("EACH SEQ(A a, NOT B) WITHIN 10 ms DO SELECT a.n", threads=threads) as engine:
        rows = engine.rows()
        send(engine, 1)
        assert rows.get(timeout=60)["n"] == 1


@pytest.mark.parametrize("event", [{"TS": 1}, {"paid": "2025-03-03 09:00"}])
def test_times_that_the_system_clock_would_ignore_draw_a_warning(event):
    with lisep.Engine("SELECT COUNT(*) FROM A LAST 1 h") as engine:
        send(engine, 1)
        with pytest.warns(lisep.LisepWarning, match="clock"):
            engine.send("A", event)


def test_rejected_and_late_events_are_raised_logged_or_handed_over(caplog):
    with lisep.Engine("CREATE EVENT A (ts TIMESTAMP, n INT) TIME ts; SELECT SUM(n) FROM A LAST 1 h") as engine:
        for event, words in [({"ts": 1, "n": "x"}, "declared INT"), ({"n": object()}, "field `n`"), (5, "a dict")]:
            with pytest.raises(lisep.RejectedError, match=words):
                engine.send("A", event)
        for ts in [100, *[1] * 30]:
            engine.send("A", {"ts": ts, "n": 1})
        engine.flush()
        notices = []
        engine.on_notice(notices.append)
        engine.send_all([{"ts": 2, "n": 7}])
    assert [(own.kind, own.line, own.event["n"]) for own in notices] == [("late", 1, 7)]
    assert "an event of type `A`: late" in caplog.text and "11 more notices" in caplog.text


def test_exceptions_in_callbacks_and_functions_are_logged_and_cost_nothing_else(caplog):
    seen, called = [], []
    rules = "CREATE STATEMENT s AS SELECT inverse(n) AS n FROM A; EACH A a DO page(a.n)"
    with lisep.Engine(rules, functions={"inverse": lambda n: 1 / n}, actions={"page": called.append}) as engine:
        engine.on("s", lambda row: exit_with(row["n"]))
        engine.on("s", seen.append)
        send(engine, 0, 2)
    assert numbers(seen) == [None, 0.5] and called == [0, 2]
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError, SystemExit, SystemExit]


def exit_with(status):
    raise SystemExit(status)


def test_a_function_that_calls_its_engine_is_refused(caplog):
    with lisep.Engine("SELECT loop(n) FROM A", functions={"loop": lambda n: engine.flush()}) as engine:
        send(engine, 1)
    assert "must not call an engine" in caplog.text


def test_a_callback_may_send_flush_and_close_and_a_flush_waits_for_its_events():
    with lisep.Engine(f"{ECHO}; CREATE STATEMENT last AS SELECT n FROM B") as engine:

        def answer(row):
            for n in range(30_000 if row["n"] == 0 else 0):
                engine.send("B", {"n": n})
            if row["n"] > 0:
                engine.flush()
                send(engine, row["n"] - 1)
            elif row["n"] < 0:
                engine.close()

        rows = engine.rows("last")
        engine.on("echo", answer)
        send(engine, 5)
        assert len(rows.drain()) == 30_000
        send(engine, -1)
        assert list(rows) == []


def test_a_slow_callback_holds_up_senders_so_that_memory_is_bounded():
    release, seen = threading.Event(), []
    with lisep.Engine(ECHO) as engine, ThreadPoolExecutor() as pool:
        engine.on("echo", lambda row: release.wait(60) and seen.append(row))
        engine.send_all([{"n": 0}] * 5000)
        engine.send_all([{"n": 0}] * 3000)
        sending = pool.submit(send, engine, *range(100_000))
        while engine.stats().statements["echo"].rows < 8192:
            assert not sending.done()
        assert engine.stats().events < 60_000
        release.set()
    assert len(seen) == 108_000


@pytest.mark.parametrize("rules", [ECHO, "ON INPUT INSERT INTO B SELECT same(n) AS n FROM A; SELECT n FROM B"])
def test_threads_share_an_engine(rules):
    with lisep.Engine(rules, functions={"same": abs} if "same" in rules else None) as engine:
        rows = engine.rows()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda start: send(engine, *range(start, 8000, 4)), range(4)))
        assert sorted(numbers(rows.drain())) == list(range(8000))


@pytest.mark.parametrize("is_stored", [False, True])
def test_async_for_loses_nothing_to_a_cancelled_wait(is_stored, tmp_path):
    async def main():
        with lisep.Engine(ECHO, data=tmp_path if is_stored else None) as engine:
            rows = engine.resume("own", "echo") if is_stored else engine.rows("echo")
            waiting = asyncio.ensure_future(anext(rows))
            await asyncio.sleep(0)
            waiting.cancel()
            loop = asyncio.get_running_loop()
            loop.call_soon(send, engine, 1, 2)
            loop.call_soon(engine.remove, "echo")
            with pytest.raises(TypeError, match="async for"):
                engine.on("echo", main)
            return [row["n"] async for row in rows]

    assert asyncio.run(main()) == [1, 2]


def test_an_engine_that_is_dropped_lets_its_directory_go(tmp_path):
    lisep.Engine(PAIRS, data=tmp_path).send("A", {"n": 1})
    gc.collect()
    with lisep.Engine(data=tmp_path) as engine:
        rows = engine.rows()
        send(engine, 2)
        assert numbers(rows.drain()) == [3]


def test_a_frame_of_several_types_fills_a_table_that_nothing_reads_yet():
    with lisep.Engine(f"CREATE TABLE T (k TEXT, v INT) KEY k; {ECHO}") as engine:
        engine.send_all(pl.DataFrame({"_type": ["A", "T"], "n": [1, None], "k": [None, "a"], "v": [None, 5]}))
        assert engine.table("T") == [{"k": "a", "v": 5}]


def test_the_records_before_an_iterables_exception_are_sent():
    with lisep.Engine(ECHO) as engine:
        rows = engine.rows()
        with pytest.raises(ZeroDivisionError):
            engine.send_all({"n": 1 / n} for n in range(1500, -1, -1))
        assert len(rows.drain()) == 1500


def test_closing_stored_rows_does_not_acknowledge_the_one_at_hand(tmp_path):
    with lisep.Engine(ECHO, data=tmp_path) as engine:
        send(engine, 1, 2)
        rows = engine.resume("own", "echo")
        next(rows)
        rows.close()
        assert numbers(engine.resume("own", "echo").drain()) == [1, 2]
