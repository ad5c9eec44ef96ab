"""What survives the trip, and what is refused."""

import collections
import dataclasses
import enum
import io
import uuid
import warnings
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lisep

ROME = ZoneInfo("Europe/Rome")
NOON = datetime(2025, 7, 1, 12, 0, 0, 250_000)
ALL = "SELECT * FROM A"
KEPT = {
    "null": pa.array([None, None]),
    "bool": pa.array([True, None]),
    **{kind: pa.array([7, None], kind) for kind in ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")},
    "uint64": pa.array([2**64 - 1, 3], pa.uint64()),
    "float32": pa.array([0.5, None], pa.float32()),
    "float64": pa.array([0.1, -1e300]),
    "decimal": pa.array([Decimal("-12.30"), None], pa.decimal128(10, 2)),
    "fine decimal": pa.array([Decimal("12.34"), Decimal("1e-18")], pa.decimal128(38, 18)),
    "wide decimal": pa.array([Decimal(10**30), Decimal(1)], pa.decimal128(38, 0)),
    "text": pa.array(["é" * 20, None]),
    "large text": pa.array(["", "a"], pa.large_string()),
    "naive": pa.array([NOON, None], pa.timestamp("ms")),
    "zoned": pa.array([NOON.replace(tzinfo=ROME), None], pa.timestamp("ns", "Europe/Rome")),
    "offset": pa.array([NOON.replace(tzinfo=ROME), None], pa.timestamp("us", "-03:30")),
    "date": pa.array([date(1969, 12, 31), None]),
    "time of day": pa.array([time(23, 59, 1, 500), None]),
    "duration": pa.array([timedelta(days=2, microseconds=1), timedelta(seconds=-1)]),
    "list": pa.array([[1, None], None]),
    "empty list": pa.array([[], []], pa.large_list(pa.string())),
    "struct": pa.array([{"a": Decimal("1.5"), "b": [{"c": NOON}]}, None]),
}
ONLY_IN_MEMORY = {
    "dictionary": pa.array(["a", None]).dictionary_encode(),
    "view": pa.array(["a" * 30, None], pa.string_view()),
}


def value_of(event, **settings):
    return lisep.run("SELECT x FROM A", event, **settings)[0]["x"]


@pytest.mark.parametrize("name", [*KEPT, *ONLY_IN_MEMORY])
def test_a_column_comes_back_as_it_was(name):
    table = pa.table({"x": (KEPT | ONLY_IN_MEMORY)[name]})
    result = lisep.run("SELECT x, x AS other FROM A", table)
    assert pa.table(result)["x"].equals(table["x"]) and pa.table(result)["other"].equals(table["x"])
    assert [row["x"] for row in result] == table["x"].to_pylist()


@pytest.mark.parametrize("compression", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_the_command_reads_and_writes_what_pyarrow_does(compression, command, tmp_path):
    table = pa.table(KEPT)
    pq.write_table(table, tmp_path / "a", compression=compression, row_group_size=1)
    written = pq.read_table(io.BytesIO(command("run", "-e", ALL, tmp_path / "a", "--format", "parquet").stdout))
    assert written.drop_columns(["_type", "_time"]).equals(table)


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_the_command_reads_arrow_from_a_pipe(new, compression, command):
    table, sink = pa.table(KEPT | ONLY_IN_MEMORY), io.BytesIO()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=1)
    done = command("run", "-e", "SELECT int8, dictionary, list FROM A", "--format", "arrow", input=sink.getvalue())
    rows = pa.ipc.open_file(done.stdout).read_all().drop_columns(["_type", "_time"]).to_pylist()
    assert rows == [{"int8": 7, "dictionary": "a", "list": [1, None]}, dict.fromkeys(["int8", "dictionary", "list"])]


@pytest.mark.parametrize(
    ("array", "value"),
    [
        (pa.array([0.1], pa.float32()), 0.1),
        (pa.array([float("nan")]), None),
        (pa.array([b"text"]), "text"),
        (pa.array([uuid.UUID(int=255).bytes], pa.uuid()), str(uuid.UUID(int=255))),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), [1, 2]),
        (pa.array([[1, 2]], pa.list_view(pa.int8())), [1, 2]),
        (pa.array([[(1, "a")]], pa.map_(pa.int8(), pa.string())), {"1": "a"}),
        (pa.array([5]).dictionary_encode(), 5),
        (pa.RunEndEncodedArray.from_arrays([2, 3], ["a", "b"]).slice(2), "b"),
        (pa.array([Decimal("1.5")], pa.decimal256(60, 2)), 1.5),
        (pa.array([{"a": 1}, {"a": 2}]).slice(1), {"a": 2}),
    ],
)
def test_other_types_become_the_nearest(array, value):
    assert value_of(pa.table({"x": array})) == value


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (pa.array([b"\xff"]), "not text"),
        (pa.array([(1, 0, 0)], pa.month_day_nano_interval()), "interval"),
        (pa.array([[Decimal("0.123456789012345678")]]), "more digits"),
        (pa.array([2**62], pa.timestamp("us")), "years"),
    ],
)
def test_what_cannot_survive_is_refused_by_column_but_only_if_it_is_used(array, reason):
    table = pa.table({"odd": array, "n": [1]})
    with pytest.raises(lisep.InputError, match=f"column `odd`.*{reason}"):
        lisep.run(ALL, table)
    for rules in ["SELECT n FROM A", f"CREATE EVENT A (n INT); {ALL}"]:
        assert list(lisep.run(rules, table)) == [{"_type": "s1", "n": 1}]


@pytest.mark.parametrize(
    ("array", "loss"), [(pa.array([1], pa.timestamp("ns")), "nano"), (pa.array([np.inf]), "infin")]
)
def test_a_small_loss_draws_a_warning(array, loss):
    with pytest.warns(lisep.LisepWarning, match=f"column `x` .*{loss}"):
        value_of(pa.table({"x": array}))


def test_a_computed_column_does_not_take_the_type_of_its_namesake():
    table = pa.table({"x": pa.array([Decimal("1.00"), Decimal("2.00")])})
    result = pa.table(lisep.run("SELECT AVG(x) AS x, MAX(x) AS top FROM A BATCH 2", table))
    assert (result["x"].type, result["top"].type) == (pa.float64(), table["x"].type)


def test_a_late_value_widens_its_column_and_dicts_keep_each_as_it_was():
    events = [{"x": 1, "y": None, "z": 1}] * 9000 + [{"x": 0.5, "y": "a", "z": "n/a", "new": True}]
    result = lisep.run(ALL, events)
    assert [{"_type": "s1", **event} for event in events] == list(result)
    with pytest.warns(lisep.LisepWarning, match="column `z`"):
        frame = pl.DataFrame(result).drop("_type", "_time")
    assert frame[[0, -1]].rows() == [(1.0, None, "1", None), (0.5, "a", "n/a", True)]


def test_polars_pandas_and_duckdb_get_their_own_frames_back():
    frame = pl.DataFrame(
        {
            "ts": pl.Series([NOON, None]).dt.replace_time_zone("Europe/Rome"),
            "kind": pl.Series(["a", None], dtype=pl.Categorical),
            "price": [Decimal("1.50"), None],
            "tags": [["a"], None],
            "place": [{"city": "Rome"}, None],
        }
    )
    assert pl.DataFrame(lisep.run(ALL, frame)).drop("_type", "_time").equals(frame)
    theirs = frame.drop("tags", "place").to_pandas()
    pd.testing.assert_frame_equal(pa.table(lisep.run(ALL, theirs)).to_pandas().iloc[:, 2:], theirs)
    result = lisep.run(ALL, duckdb.sql("SELECT 1.25::DECIMAL(5, 2) AS d, MAP {'a': 1} AS m"))
    assert duckdb.from_arrow(result).select("d, m").fetchall() == [(Decimal("1.25"), {"a": 1})]


def test_the_types_that_polars_exports_in_its_own_way_are_read():
    frame = pl.DataFrame({"none": [None], "empty": [[]], "x": pl.Series([2**70], dtype=pl.Int128)})
    assert lisep.run(ALL, frame)[0] == {"_type": "s1", "none": None, "empty": [], "x": 2**70}


def test_a_pandas_index_is_a_column_only_if_it_has_a_name_or_times():
    frame = pd.DataFrame({"n": [1, 2, 3]}, index=pd.date_range("2025-01-01", periods=3, freq="h"))
    assert [row["n"] for row in lisep.run("SELECT SUM(n) AS n FROM A TUMBLE 2 h", frame)] == [3, 3]
    assert lisep.run(ALL, frame.set_axis([5, 3, 4])).columns == ["_type", "_time", "n"]


def test_naive_times_are_read_in_the_zone_as_those_in_a_file_are(tmp_path):
    times = [datetime(2025, 10, 26, 2, minute) for minute in (0, 30, 0, 30)]
    pl.DataFrame({"ts": times}).write_csv(tmp_path / "a.csv")
    with pytest.warns(lisep.LisepWarning, match="twice"):
        results = [lisep.run(ALL, own, zone=ROME) for own in (pl.DataFrame({"ts": times}), tmp_path / "a.csv")]
    dicts = [{"ts": own.replace(fold=at // 2)} for at, own in enumerate(times)]
    for result in [*results, lisep.run(ALL, dicts, zone=ROME)]:
        assert [f"{row['ts']:%H:%M%z}" for row in result] == ["02:00+0200", "02:30+0200", "02:00+0100", "02:30+0100"]


def test_aware_datetimes_keep_their_instants():
    start = datetime(2025, 10, 26, 0, 58, tzinfo=timezone.utc)
    instants = [start + timedelta(seconds=20 * step, microseconds=step) for step in range(12)]
    instants += [datetime(1, 1, 2, tzinfo=timezone.utc), datetime(1969, 12, 31, 23, 59, 59, 1, tzinfo=timezone.utc)]
    for zone in (ROME, timezone(timedelta(hours=5, minutes=45)), ZoneInfo("UTC")):
        assert [row["x"] for row in lisep.run(ALL, [{"x": own.astimezone(zone)} for own in instants])] == instants


@dataclasses.dataclass(slots=True)
class Point:
    x: object


@pytest.mark.parametrize(
    ("given", "value"),
    [
        (2**70, str(2**70)),
        (Decimal("12.30"), 12.3),
        (date(2025, 1, 1), datetime(2025, 1, 1, tzinfo=timezone.utc)),
        (timedelta(seconds=2), 2000),
        (pd.Timestamp("2025-01-01 01:00", tz="Europe/Rome"), datetime(2025, 1, 1, tzinfo=timezone.utc)),
        (np.datetime64("2025-01-01T00:00:00.000000000"), datetime(2025, 1, 1, tzinfo=timezone.utc)),
        ([pd.NA, pd.NaT, np.nan], [None] * 3),
        ((np.int8(1), np.float32(0.1), np.bool_(True), np.str_("a"), np.arange(2)), [1, 0.1, True, "a", [0, 1]]),
        (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
        (Point({1: Point(2)}), {"x": {"1": {"x": 2}}}),
    ],
)
def test_python_values_become_the_nearest(given, value):
    for event in ({"x": given}, Point(given), collections.namedtuple("Event", "x")(given)):
        assert value_of([event]) == value


def test_a_record_with_no_such_value_is_rejected_alone():
    circle = []
    circle.append(circle)
    events = [{"x": b"a"}, {"x": circle}, {"x": Decimal("0.123456789012345678")}, 5, {"x": "\ud800"}, {"x": 1}]
    with pytest.warns(lisep.LisepWarning, match="5 records rejected"):
        result = lisep.run(ALL, events)
    assert len(result) == 1 and [own.line for own in result.rejected] == [1, 2, 3, 4, 5]
    for notice, words in zip(
        result.rejected, ["`x`: the engine has no value for a `bytes`", "nested", "digits", "dict"]
    ):
        assert words in notice.message


def test_values_stay_as_they_came_when_a_much_later_one_does_not_fit_the_inputs_type():
    inputs = {"B": pa.table({"x": [{"a": 1, "b": 2}]}), "A": [{"x": {"a": 1}}] * 9000 + [{"x": {"c": 1}}]}
    result = lisep.run("SELECT x FROM A; SELECT x FROM B", inputs)["s1"]
    assert (result[0]["x"], pa.table(result)["x"][0].as_py()) == ({"a": 1}, {"a": 1, "c": None})


def test_far_times_in_sparks_files_are_kept_and_the_end_of_time_is_named(tmp_path):
    table = pa.table({"n": [1], "x": [datetime(3000, 1, 1)], "inner": [{"a": 1, "b": [datetime(1500, 1, 1)]}]})
    pq.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True, store_schema=False)
    assert list(lisep.run(ALL, tmp_path / "a")) == [{"_type": "s1", **table.to_pylist()[0]}]
    with pytest.warns(lisep.LisepWarning, match="end of 9999"):
        assert value_of(pa.table({"x": [date.max]})) == datetime(9999, 12, 30, 22, tzinfo=timezone.utc)


def test_periods_are_not_taken_for_numbers():
    with pytest.raises(lisep.InputError, match="column `x`.*to_timestamp"):
        value_of(pd.DataFrame({"x": pd.period_range("2025-01-01", periods=1)}))


def test_a_damaged_file_gives_an_error_and_prints_no_panic(tmp_path, capfd):
    for name, write in [("a.arrow", pl.DataFrame.write_ipc), ("a.parquet", pl.DataFrame.write_parquet)]:
        write(pl.DataFrame({"x": [1, 2, 3]}), path := tmp_path / name)
        whole, errors = path.read_bytes(), 0
        for damaged in [b"", whole[:4], *(whole[:at] + b"\xff" + whole[at + 1 :] for at in range(len(whole)))]:
            path.write_bytes(damaged)
            try:
                with warnings.catch_warnings(record=True):
                    warnings.simplefilter("always")
                    lisep.run(ALL, path)
                assert len(damaged) == len(whole)
            except lisep.InputError:
                errors += 1
        assert errors > 50 and capfd.readouterr().err == ""
