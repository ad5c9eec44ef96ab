//! Parquet and Arrow files, in and out. The Python package's tests have those that other programs write.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value as Json, json};

use crate::{command, lisep, run, run_on_file};

const ALL: &str = "SELECT * FROM A";
const FORMATS: [&str; 2] = ["parquet", "arrow"];

fn lines(events: &[Json]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

fn through_a_pipe(args: &[&str], bytes: Vec<u8>) -> std::process::Output {
    let mut child = command(args).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    std::thread::spawn(move || pipe.write_all(&bytes));
    child.wait_with_output().unwrap()
}

fn written(rules: &str, format: &str, more: &[&str], input: &str) -> Vec<u8> {
    let done = through_a_pipe(&[&["run", "-e", rules, "--format", format], more].concat(), input.into());
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    done.stdout
}

#[test]
fn values_of_every_kind_come_back_from_a_file_a_pipe_and_a_gzip() {
    let events = [
        json!({"ts": "2025-01-01T00:00:00.000001Z", "n": 1, "x": 0.5, "s": "é", "b": true, "l": [1, null], "r": {"a": [{"b": 2}]}}),
        json!({"ts": null, "n": null, "x": null, "s": null, "b": null, "l": null, "r": null}),
        json!({"ts": "2025-01-02T00:00:00Z", "n": i64::MIN, "x": -1e300, "s": "", "b": false, "l": [], "r": {"a": null}}),
    ];
    let expected = run(ALL, &[], &lines(&events)).stdout;
    for format in FORMATS {
        let bytes = written(ALL, format, &[], &lines(&events));
        let mut zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        zipped.write_all(&bytes).unwrap();
        for bytes in [bytes, zipped.finish().unwrap()] {
            assert_eq!(run_on_file(ALL, &["--type-field", "kind"], &bytes).expect(0, &[]).stdout, expected);
            assert_eq!(through_a_pipe(&["run", "-e", ALL, "A=-"], bytes).stdout, expected.as_bytes());
        }
    }
}

#[test]
fn a_column_gets_the_type_of_all_its_values_however_late_they_come() {
    let mut events = vec![json!({"wide": 1, "late": null, "mixed": 1, "r": {"a": 1}}); 10_000];
    events.push(json!({"wide": 0.5, "late": "x", "mixed": "n/a", "r": {"b": 2}, "new": true}));
    for format in FORMATS {
        let done = through_a_pipe(&["run", "-e", ALL, "--format", format], lines(&events).into());
        let said = String::from_utf8(done.stderr).unwrap();
        assert!(said.matches("warning").count() == 1 && said.contains("`mixed`"), "{said}");
        let rows = run_on_file("SELECT wide, late, mixed, r, new FROM s1", &[], done.stdout).expect_no_warning().rows();
        assert_eq!(rows[0], json!([1.0, null, "1", {"a": 1, "b": null}, null]));
        assert_eq!(rows[10_000], json!([0.5, "x", "n/a", {"a": null, "b": 2}, true]));
    }
}

#[test]
fn several_statements_share_a_file_and_no_rows_make_one_too() {
    let rules = "CREATE STATEMENT low AS SELECT n FROM A FILTER n < 2; CREATE STATEMENT high AS SELECT n, n * 2 AS twice FROM A FILTER n > 1";
    for format in FORMATS {
        let bytes = written(rules, format, &["--why"], "{\"n\": 1}\n{\"n\": 2}\n");
        let rows = run_on_file("SELECT n, twice, _why[1].line FROM high", &[], bytes).expect(0, &[]).rows();
        assert_eq!(rows, json!([[2, 4, 2]]));
        run_on_file(ALL, &[], written(rules, format, &[], "")).expect(0, &["0 records in"]);
    }
}

#[test]
fn an_input_that_fails_leaves_no_file_that_could_pass_for_whole() {
    let done =
        run("SELECT COUNT(*) FROM A LAST 1 s", &["--format", "parquet"], "{\"n\": 1}\n").expect(2, &["no time field"]);
    assert_eq!(done.stdout, "");
}

#[test]
fn damage_and_other_formats_are_named() {
    for format in FORMATS {
        let bytes = written(ALL, format, &[], &lines(&[json!({"n": 1})]));
        run_on_file(ALL, &[], &bytes[..bytes.len() - 9]).expect(2, &["damaged or cut off"]);
        run_on_file(ALL, &["--input-format", format], "n\n1\n").expect(2, &["this is not a"]);
    }
}

#[test]
fn text_under_a_columnar_name_is_read_with_a_warning() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.parquet");
    let read = |text: &str| {
        std::fs::write(&file, text).unwrap();
        run(ALL, &[file.to_str().unwrap()], "")
    };
    assert_eq!(read("Price\n1\n").expect(0, &["read as text"]).rows(), json!([[1]]));
    for cut in ["", "PAR1"] {
        read(cut).expect(2, &["empty or cut off"]);
    }
}

#[test]
fn schema_reads_columns() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&written(ALL, "parquet", &[], &lines(&[json!({"ts": 5, "x": 0.5})]))).unwrap();
    let done = lisep(&["schema", file.path().to_str().unwrap()], "").expect(0, &[]);
    assert_eq!(done.stdout, "CREATE EVENT s1 (ts TIMESTAMP, x FLOAT);\n");
}

/// Some are in time order, with many ties, and some are not. Now and then one has no time.
fn events(random: &mut fastrand::Rng) -> Vec<Json> {
    let (disorder, gaps, mut time) = (random.choice([0, 0, 0, 30]).unwrap(), random.bool(), 1000);
    let count = random.choice([1, 40, 1500]).unwrap();
    let event = |n| {
        time += random.i64(0..3);
        let at = Some(time - random.i64(0..=disorder)).filter(|_| n == 0 || !gaps || random.u8(..50) > 0);
        json!({"at": at, "kind": random.choice(["A", "B", "B", "Other"]), "k": random.u8(..3), "n": n})
    };
    (0..count).map(event).collect()
}

#[test]
fn columns_give_the_rows_and_the_rejections_that_json_does() {
    const TWO: &str = "EACH SEQ(A a, B b) USE LAST WHERE [k] WITHIN 9 ms DO SELECT a.n AS a, b.n AS b, b.at";
    let declared = |kind| {
        format!(
            "CREATE EVENT A (at {kind}, k INT, n INT) TIME at; CREATE EVENT B (at {kind}, k INT, n INT) TIME at; {TWO}"
        )
    };
    let (by_timestamp, by_int) = (declared("TIMESTAMP"), declared("INT"));
    let timed_table = "CREATE TABLE B (at TIMESTAMP, k INT, n INT) KEY k TIME at; SELECT a.n AS a, b.n AS b FROM A a JOIN B b ON a.k = b.k";
    let adapted = "ON INPUT INSERT INTO C SELECT at AS ts, n FROM B; SELECT COUNT(*) AS n FROM C TUMBLE 50 ms; SELECT SUM(n) AS n FROM A LAST 5 ms";
    let jobs: [(&str, &[&str]); 10] = [
        (TWO, &["--time", "at"]),
        (TWO, &["--time", "at", "--why"]),
        (TWO, &["--time", "at", "--lateness", "5ms"]),
        (&by_timestamp, &[]),
        (&by_int, &[]),
        (timed_table, &["--time", "at"]),
        (adapted, &["--time", "at"]),
        ("SELECT at, SUM(n) AS n FROM A LAST 3; SELECT n FROM B", &["--time", "at"]),
        ("SELECT n FROM A; SELECT at, n FROM B", &["--time", "at", "--sort"]),
        ("SELECT n FROM A; SELECT at, n FROM B", &[]),
    ];
    let (folder, mut random, mut rows) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7), 0);
    let [as_json, as_columns] = ["json", "columns"].map(|name| folder.path().join(name));
    [&as_json, &as_columns].into_iter().for_each(|own| std::fs::create_dir(own).unwrap());
    for round in 0..8 {
        for name in ["one", "two"] {
            let text = lines(&events(&mut random));
            let bytes = written("SELECT at, kind, k, n FROM X", FORMATS[round % 2], &["--type-field", "none"], &text);
            std::fs::write(as_json.join(name), text)
                .and_then(|()| std::fs::write(as_columns.join(name), bytes))
                .unwrap();
        }
        let inputs: &[&str] = if round % 4 < 2 { &["A=one", "B=two"] } else { &["--type-field", "kind", "one", "two"] };
        for (rules, flags) in jobs {
            let outcome = |folder: &Path| {
                let args = [&["run", "-q", "--threads", "0", "-e", rules], flags, inputs].concat();
                let done = command(&args).current_dir(folder).stdin(Stdio::null()).output().unwrap();
                let said = String::from_utf8(done.stderr).unwrap();
                let summary = Vec::from_iter(
                    said.lines().filter(|line| line.contains("the first at") || line.contains("runs backward")),
                );
                (done.status.code(), String::from_utf8(done.stdout).unwrap(), summary.join("\n"))
            };
            let expected = outcome(&as_json);
            assert!(
                outcome(&as_columns) == expected && expected.0 < Some(2),
                "round {round}: {rules} {flags:?} {:?}",
                expected.0
            );
            rows += expected.1.lines().count();
        }
    }
    assert!(rows > 10_000, "{rows}");
}
