"""The conformance cases, on a file, on dicts and on Arrow tables."""

import json
import math
import re
import shlex
import warnings
from datetime import datetime, timezone
from pathlib import Path

import pyarrow as pa
import pytest

import lisep

FOLDER = Path(__file__).resolve().parents[2] / "cli/tests/cases"


def cases():
    for path in sorted(FOLDER.glob("*.cases")):
        for block in re.split(r"^=== ", path.read_text(), flags=re.MULTILINE)[1:]:
            name, body = block.split("\n", 1)
            rules, *sections = re.split(r"^--- (\w+)\n", body, flags=re.MULTILINE)
            yield pytest.param({"rules": rules, **dict(zip(sections[::2], sections[1::2]))}, id=f"{path.stem}: {name}")


def keywords(flags):
    words = [word for word in shlex.split(flags) if word != "--stats"]
    return {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}


def objects(text):
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def same(wanted, got):
    if isinstance(got, datetime):
        return datetime.fromisoformat(wanted.replace("Z", "+00:00")) == got.astimezone(timezone.utc)
    if isinstance(got, dict):
        return wanted.keys() == got.keys() and all(same(wanted[name], got[name]) for name in got)
    if isinstance(got, list):
        return len(wanted) == len(got) and all(map(same, wanted, got))
    if float in (type(wanted), type(got)):
        return math.isclose(wanted, got, rel_tol=1e-9, abs_tol=1e-12)
    return (type(wanted), wanted) == (type(got), got)


def forms(text, folder):
    """Not every input is JSON throughout, or has a table's regular shape."""
    (folder / "events.jsonl").write_text(text)
    yield folder / "events.jsonl"
    try:
        events = objects(text)
        if events and all(isinstance(event, dict) for event in events):
            yield events
            table = pa.Table.from_pylist(events)
            if json.dumps(table.to_pylist()) == json.dumps(events):
                yield table
    except (ValueError, TypeError, OverflowError):
        pass


@pytest.mark.parametrize("case", list(cases()))
def test_case(case, tmp_path):
    settings, status = keywords(case.get("flags", "")), int(case.get("status", 0))
    for form in forms(case.get("input", ""), tmp_path):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            if status == 2:
                with pytest.raises(lisep.Error):
                    lisep.run(case["rules"], form, **settings)
                continue
            result = lisep.run(case["rules"], form, **settings)
        is_flawed = bool(result.rejected or result.late or any(own.kind == "limit" for own in result.notices))
        assert is_flawed == (status == 1) and (heard or not is_flawed)
        wanted, got = (sorted(rows, key=lambda row: row["_type"]) for rows in (objects(case.get("expect", "")), result))
        assert len(wanted) == len(got), type(form)
        for one, other in zip(wanted, got):
            assert same(one, {name: value for name, value in other.items() if name != "_time" or name in one}), other
