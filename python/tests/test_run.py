import json
import pickle
import random
import re
import sqlite3
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import lisep

ROOT = Path(__file__).resolve().parents[2]
START = datetime(2025, 1, 1, tzinfo=timezone.utc)
RULES = """
CREATE TABLE Limits (card TEXT, most FLOAT) KEY card;
CREATE STATEMENT over AS SELECT p.card, amount FROM Payment p JOIN Limits l ON p.card = l.card WHERE amount > most;
CREATE STATEMENT hourly AS SELECT card, SUM(amount) AS total FROM Payment TUMBLE 1 h GROUP BY card;
"""


def at(seconds):
    return START + timedelta(seconds=seconds)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_every_form_of_input_gives_the_rows_of_the_command(is_sorted, command, tmp_path):
    choice = random.Random(1)
    events = [{"paid": at(choice.randrange(9999)), "card": choice.choice("abc"), "amount": n / 4} for n in range(6000)]
    frame = pl.DataFrame(sorted(events, key=lambda own: own["paid"]) if is_sorted else events)
    rules, limits, csv, parquet = (tmp_path / name for name in ("r.epl", "Limits.csv", "p.csv", "p.parquet"))
    rules.write_text(RULES)
    limits.write_text("card;most\na;1400,5\n")
    frame.write_csv(csv)
    frame.write_parquet(parquet, row_group_size=1000)
    printed = [json.loads(line) for line in command("run", rules, csv, limits).stdout.splitlines()]
    expected = [row | {"_time": datetime.fromisoformat(row["_time"].replace("Z", "+00:00"))} for row in printed]
    assert len(expected) > 100
    table = frame.to_arrow()
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(700))
    forms = [frame, frame.to_pandas(), table, stream, table.to_struct_array().chunk(0), frame.iter_rows(named=True)]
    for form in [*forms, csv, str(parquet), [frame[:10], frame[10:]]]:
        assert list(lisep.run(rules, {"Payment": form, "Limits": limits})) == expected, type(form)
    assert list(lisep.run(str(rules), [parquet, limits], threads=3, chunk=7)) == expected


def test_a_result_is_read_whole_by_statement_and_by_place():
    result = lisep.run(
        "Big = EACH A(n > 1); CREATE STATEMENT small AS SELECT n, -n AS minus FROM A", [{"n": 1}, {"n": 2}]
    )
    assert (result.statements, len(result), len(result["SMALL"])) == (["Big", "small"], 3, 2)
    assert result[0] == {"_type": "small", "n": 1, "minus": -1} and result[-1] == list(result)[2]
    assert result[::-2] == list(result)[::-2] and result["big"][:5] == [{"_type": "Big", "n": 2}]
    assert pl.DataFrame(result).drop("_time").rows() == [("small", 1, -1), ("Big", 2, None), ("small", 2, -2)]
    assert result.stats.statements["small"].rows == 2
    with pytest.raises(KeyError, match="Big, small"):
        result["n"]
    with pytest.raises(IndexError):
        result[3]


def test_no_rows_still_have_their_columns():
    frame = pl.DataFrame({"card": ["a"], "amount": [1.5]})
    for columns in ("card, amount", "*"):
        empty = pl.DataFrame(lisep.run(f"SELECT {columns} FROM A FILTER amount > 5", frame))
        assert empty.drop("_type", "_time").schema == frame.schema and empty.is_empty()


def test_a_notebook_shows_text_as_text():
    result = lisep.run("SELECT * FROM A", [{"<i>": "<script>\x1b[2J"}] * 30)
    assert "<th>&lt;i&gt;</th>" in result._repr_html_() and "<td>&lt;script&gt;\\x1b[2J</td>" in result._repr_html_()
    assert "\x1b" not in repr(result) and repr(result).endswith("(30 rows, of which the first 20)")


def test_rejected_and_late_events_are_warned_of_each_time_and_listed(script):
    frame = pl.DataFrame({"ts": [at(10), None, at(20), at(1)], "n": [1, 2, 3, 4]})
    with pytest.warns(lisep.LisepWarning) as heard:
        result = lisep.run("SELECT SUM(n) AS n FROM A LAST 1 h", {"A": frame}, lateness=timedelta(seconds=1))
    assert [str(own.message).split(";")[0] for own in heard] == ["1 record rejected", "1 record skipped as late"]
    assert heard[0].filename == __file__ and "A:2: rejected: it has no time" in str(heard[0].message)
    assert [(own.input, own.line, own.event["n"]) for own in result.late] == [("A", 4, 4)]
    assert [own.line for own in result.rejected] == [2] and [row["n"] for row in result] == [1, 4]
    assert script("for _ in 'ab': lisep.run('SELECT n FROM A', [{'n': 1}, 5])").stderr.count("1 record rejected") == 2


def test_a_bad_statement_shows_the_caret():
    with pytest.raises(lisep.StatementError) as caught:
        lisep.run("SELECT n\nFROM A LSAT 5", [])
    assert re.search(r"FROM A LSAT 5\n.*\^", str(caught.value)) and caught.value.line == 2
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("given", "settings", "kind", "words"),
    [
        ([{"n": 1}], {}, lisep.InputError, 'with time= .*clock="system"'),
        ([], {"latenes": "1 s"}, TypeError, "no setting `latenes`"),
        ([], {"lateness": 5}, lisep.InvalidError, '"5 s"'),
        ([], {"zone": "Mars"}, lisep.InvalidError, "Mars"),
        ([], {"skip_lines": "x"}, TypeError, "skip_lines"),
        ([], {"show": "nope"}, lisep.InvalidError, "no statement `nope`"),
        ("absent.csv", {}, FileNotFoundError, "absent.csv"),
        (pl.LazyFrame({"n": [1]}), {}, TypeError, "collect"),
    ],
)
def test_a_bad_call_says_what_to_mend(given, settings, kind, words):
    with pytest.raises(kind, match=words):
        lisep.run("SELECT COUNT(*) FROM A LAST 1 s", given, **settings)


def test_until_and_why():
    rules = "EACH SEQ(Beat b, NOT Beat) WITHIN 5 s DO SELECT b.n"
    events = pl.DataFrame({"ts": [at(0)], "n": [1]})
    assert len(lisep.run(rules, events)) == 0
    [row] = lisep.run(rules, events, until=at(60), why=True)
    assert row["_time"] == at(5)
    assert row["_why"] == [{"file": "input", "line": 1, "type": "Beat", "event": {"ts": at(0), "n": 1}}]


def test_functions_are_called_and_their_exceptions_end_the_run():
    events = [{"n": n} for n in range(5000)]
    assert lisep.run("SELECT half(n) AS n FROM A", events, functions={"half": lambda n: n / 2})[3]["n"] == 1.5
    with pytest.raises(ZeroDivisionError):
        lisep.run("SELECT inverse(n) FROM A", events, functions={"inverse": lambda n: 1 / n})
    with pytest.raises(TypeError, match="no value for a `set`"):
        lisep.run("SELECT odd(n) FROM A", events, functions={"odd": lambda n: {n}})


def test_an_iterable_is_read_on_the_callers_thread_and_its_exception_ends_the_run():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    assert lisep.run("SELECT n FROM A", database.execute("SELECT 7 AS n"))[0]["n"] == 7
    database.close()
    with pytest.raises(ZeroDivisionError):
        lisep.run("SELECT n FROM A", ({"n": 1 / n} for n in range(3000, -1, -1)))


def test_other_threads_run_while_the_engine_works():
    reached, answered = threading.Event(), threading.Event()

    def batches():
        reached.set()
        assert answered.wait(60)
        yield pa.record_batch({"n": [1]})

    threading.Thread(target=lambda: reached.wait(60) and answered.set()).start()
    assert (
        len(lisep.run("SELECT n FROM A", pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())))
        == 1
    )


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_print_what_it_shows(page, script, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    monkeypatch.chdir(tmp_path)
    done = script("\n".join(blocks))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == re.findall(r"^# > (.*)", "\n".join(blocks), flags=re.MULTILINE) != []


def test_an_iterable_may_reuse_its_record():
    def events(event):
        for n in range(3):
            event["own"]["n"] = n
            yield event

    assert [row["n"] for row in lisep.run("SELECT own.n FROM A", events({"own": {}}))] == [0, 1, 2]


def test_a_column_that_the_rules_do_not_name_still_counts_in_the_search_for_the_time():
    frame = pl.DataFrame({"born": [START.date()], "paid": ["2025-03-03 09:00"], "n": [1]})
    with pytest.raises(lisep.InputError, match="time="):
        lisep.run("SELECT SUM(n) FROM A LAST 1 h", frame)


def test_frames_may_come_in_pieces_and_from_one_connection():
    frame = pl.DataFrame({"n": [1, 2, 3]})
    relations = [duckdb.sql(f"SELECT {n} AS n") for n in (1, 2, 3)]
    rows = (row for _, row in frame.to_pandas().iterrows())
    for pieces in (frame.iter_slices(2), (own.to_pandas() for own in frame.iter_slices(1)), relations, rows):
        assert [row["n"] for row in lisep.run("SELECT n FROM A", pieces)] == [1, 2, 3]
    with lisep.Engine("SELECT n FROM A") as engine, pytest.raises(lisep.RejectedError, match="DataFrame"):
        engine.send("A", frame.to_pandas())


def test_floats_that_become_text_draw_a_warning():
    rules = "CREATE EVENT P (card TEXT); SELECT card FROM P"
    with pytest.warns(lisep.LisepWarning, match="`card` has floats and is declared TEXT"):
        assert [row["card"] for row in lisep.run(rules, pl.DataFrame({"card": [7.0]}))] == ["7.0"]
    with pytest.raises(TypeError, match="a table is an input like any other"):
        lisep.run(rules, [], tables={})


def test_each_type_may_have_its_own_format(tmp_path):
    (a := tmp_path / "a").write_text("n=1\n")
    (b := tmp_path / "b").write_text("n=2\n")
    formats = {"A": "logfmt", "B": "lines"}
    rows = lisep.run("SELECT n FROM A; SELECT line AS n FROM B", {"A": a, "B": b}, input_format=formats)
    assert [[row["n"] for row in rows[name]] for name in ("s1", "s2")] == [[1], ["n=2"]]
