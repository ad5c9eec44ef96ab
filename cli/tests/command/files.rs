//! Files as people have them give the right result, or a message that names the cause and the flag.

use serde_json::json;

use crate::{lisep, run};

#[test]
fn every_form_of_one_table_gives_the_same_rows() {
    let expected = json!([
        ["2021-03-02T00:22:00Z", "007", 1.5, "Forlì"],
        ["2021-03-20T13:05:00Z", "06200004E4", null, "NA"],
        ["2021-03-21T08:00:00Z", "12", 1234.25, "a b"]
    ]);
    let files: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/same"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(files.len() > 25);
    for file in &files {
        for declaration in ["", "CREATE EVENT R (time TIMESTAMP, id TEXT, value FLOAT, name TEXT) TIME time;"] {
            let done = run(
                &format!("{declaration} SELECT time, id, value, name FROM R LAST 1 s"),
                &[file.to_str().unwrap()],
                "",
            );
            assert_eq!((done.status, done.rows()), (0, expected.clone()), "{}: {}", file.display(), done.stderr);
        }
    }
}

#[test]
fn odd_headers_ids_and_flags() {
    let odd = run("SELECT `case id`, `org:group`, v, v_2 FROM R", &["files/odd-headers.csv"], "").expect(0, &["`v_2`"]);
    assert_eq!(odd.rows(), json!([["NA", "a", 1, 2]]));
    assert_eq!(
        run("SELECT * FROM R", &["files/long-ids.csv"], "").rows(),
        json!([[9_007_199_254_740_993_123_i64, "90071992547409931234"]])
    );
    assert_eq!(run("SELECT * FROM R", &["files/flags.csv"], "").rows(), json!([[true, 0.0], [false, 1.0]]));
    assert_eq!(
        run("CREATE EVENT R (a BOOL, b BOOL); SELECT * FROM R", &["files/flags.csv"], "").rows(),
        json!([[true, false], [false, true]])
    );
}

#[test]
fn a_column_gets_its_type_from_its_first_values_however_late() {
    let table = format!("n,late,id\n{}1,2.5,12\n1,3,007\n", "1,,\n".repeat(5000));
    assert_eq!(run("SELECT late, id FROM R WHERE late > 1", &[], &table).rows(), json!([[2.5, "12"], [3, "007"]]));
    let misfit = run("SELECT n FROM R FILTER m = 2", &[], &format!("n,m\n{}x7,2\n", "1,1\n".repeat(2000)))
        .expect(0, &["<stdin>:2002", "kept as text"]);
    assert_eq!(misfit.rows(), json!([["x7"]]));
}

#[test]
fn daylight_saving_repeats_and_skips_an_hour() {
    let done = run(
        "SELECT n, SUBSTR(CAST(time AS TEXT), 12, 5) FROM R LAST 1 s",
        &["files/daylight-saving.csv", "--zone", "Europe/Rome"],
        "",
    );
    let expected =
        json!([[1, "01:30"], [2, "23:30"], [3, "00:00"], [4, "00:30"], [5, "01:00"], [6, "01:30"], [7, "02:00"]]);
    assert_eq!(done.expect(0, &["comes twice"]).rows(), expected);

    let hourly = ["03:00", "02:00", "02:00", "01:00"].map(|time| format!("2021-10-31 {time},1\n")).concat();
    let newest_first = run(
        "SELECT SUBSTR(CAST(time AS TEXT), 12, 2) FROM R",
        &["--zone", "Europe/Rome"],
        &format!("time,n\n{hourly}"),
    );
    assert_eq!(newest_first.rows(), json!([["02"], ["01"], ["00"], ["23"]]));
}

#[test]
fn what_is_ambiguous_names_the_flag() {
    let (timed, dates) = ("SELECT WINDOW_START() FROM R TUMBLE 365 d GROUP BY n LIMIT 1", "files/ambiguous-dates.csv");
    run(timed, &[dates], "").expect(2, &["02/03/2021", "--time-format"]);
    assert_eq!(
        run("SELECT time FROM R WHERE n = 1", &[dates, "--time-format", "%d/%m/%Y %H:%M"], "").rows(),
        json!([["2021-03-02T00:22:00Z"]])
    );
    assert_eq!(
        run("SELECT v FROM R", &["files/ambiguous-numbers.csv"], "").expect(0, &["--decimal"]).rows(),
        json!([["1,234"]])
    );
    assert_eq!(
        run("SELECT v FROM R", &["files/ambiguous-numbers.csv", "--decimal", "point"], "").rows(),
        json!([[1234]])
    );
    run(timed, &["files/flags.csv"], "").expect(2, &["--time", "--clock system"]);
    run("SELECT * FROM R", &["files/no-header.csv"], "").expect(2, &["header"]);
    run("SELECT * FROM A; SELECT * FROM B", &["files/flags.csv"], "")
        .expect(0, &["no statement reads", "`A`", "TYPE=FILE"]);
    run("SELECT PREV(id) FROM R LAST 2", &["files/same/newest-first.csv"], "")
        .expect(0, &["`time` runs backward", "--sort"]);
}

#[test]
fn a_bad_record_costs_only_itself() {
    assert_eq!(
        run("SELECT n FROM R", &["files/cut-off.jsonl"], "").expect(1, &["cut-off.jsonl:3", "cut off"]).rows(),
        json!([[1], [2]])
    );
    assert_eq!(
        run("SELECT n FROM R", &[], "[{\"n\": 1},\n 7, {\"n\": 2}")
            .expect(1, &["2 records rejected", "<stdin>:2"])
            .rows(),
        json!([[1], [2]])
    );
    let rejects = tempfile::NamedTempFile::new().unwrap();
    let done = run("SELECT * FROM R", &["files/stray-quote.csv", "--rejects", rejects.path().to_str().unwrap()], "");
    assert_eq!(done.expect(1, &["never closed"]).rows(), json!([[1, "two\nlines"], [3, "fine"]]));
    let listed: Vec<serde_json::Value> =
        std::fs::read_to_string(&rejects).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        listed.iter().map(|one| json!([one["line"], one["record"]])).collect::<Vec<_>>(),
        [json!([4, "2,\"never closed"]), json!([6, "4"])]
    );
}

#[test]
fn huge_and_deep_records_are_refused() {
    let long = format!("{{\"n\":\"{}\"}}\n", "x".repeat(100_000));
    let deep = format!("{{\"n\":{}{}}}\n", "[".repeat(100_000), "]".repeat(100_000));
    for (record, flags, reason) in [(long, &["--max-record", "64K"][..], "--max-record"), (deep, &[], "nested deeper")]
    {
        for input in [format!("{{\"n\":1}}\n{record}{{\"n\":2}}"), format!("[{{\"n\":1}},{record},{{\"n\":2}}]")] {
            assert_eq!(run("SELECT n FROM R", flags, &input).expect(1, &[reason]).rows(), json!([[1], [2]]));
        }
    }
    run("SELECT n FROM R", &[], &"<a>".repeat(100_000)).expect(2, &["nested deeper"]);
}

#[test]
fn tables_load_first_and_do_not_move_the_clock() {
    let rules = "CREATE TABLE Limits (k TEXT, top INT) KEY k; SELECT r.v FROM R r LAST 1 s JOIN Limits l ON r.k = l.k WHERE r.v > l.top";
    assert_eq!(
        run(rules, &["-", "files/Limits.csv"], r#"{"k": "a", "v": 2, "ts": 5}"#).expect(0, &[]).rows(),
        json!([[2]])
    );
}

#[test]
fn a_sort_that_spills_is_stable_and_leaves_no_file() {
    let (folder, input) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let mut rows: Vec<_> = (0..20_000).map(|n| (n * 7919 % 1000, n)).collect();
    std::fs::write(
        &input,
        rows.iter()
            .map(|(ts, n)| format!("{}\n", json!({"ts": ts, "n": n, "more": [{"a": 1.5}, null, true]})))
            .collect::<String>(),
    )
    .unwrap();
    let mut sort = crate::command(&[
        "run",
        "-e",
        "SELECT n FROM R WHERE 1.5 IN more.a",
        input.path().to_str().unwrap(),
        "--sort",
        "--sort-memory",
        "16K",
    ]);
    rows.sort_unstable();
    assert_eq!(
        crate::finish(sort.env("TMPDIR", folder.path()), "").expect(0, &[]).rows(),
        rows.iter().map(|(_, n)| json!([n])).collect::<serde_json::Value>()
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn schema_prints_a_declaration_that_reads_the_file() {
    let schema = lisep(&["schema", "R=files/same/semicolons-decimal-commas.csv"], "").expect(0, &[]).stdout;
    assert_eq!(schema, "CREATE EVENT R (time TIMESTAMP, id TEXT, value FLOAT, name TEXT) TIME time;\n");
    assert_eq!(
        lisep(&["schema", "files/odd-headers.csv"], "").stdout,
        "CREATE EVENT odd-headers (`Case ID` TEXT, `org:group` TEXT, v INT, v_2 INT);\n"
    );
}

#[test]
fn a_doubtful_reading_is_never_silent() {
    let doubtful = [
        ("a,b\n1,2,3\n4,5,6\n", 1, "the header has 2"),
        ("id,,\nann,1,2\nbob,3,4\n", 1, "the header has 1"),
        ("temp;version\n21,125;1.2\n", 0, "--decimal"),
        ("time,v\n20240101120000,1\n", 0, "--time-format"),
        ("name\tv\n\"big\t1\nmid\t2\nsize 5\"\t3\n", 0, "several lines"),
    ];
    doubtful
        .into_iter()
        .for_each(|(input, status, words)| drop(run("SELECT * FROM R", &[], input).expect(status, &[words])));
    let times = run("SELECT time FROM R LAST 1 s", &[], "time,v\nTue Oct 10 13:55:36 2023,1\n24-01-15 10:00,2\n");
    assert_eq!(times.expect(1, &["24-01-15", "--time-format"]).rows(), json!([["2023-10-10T13:55:36Z"]]));
    run("CREATE EVENT R (vv INT); SELECT * FROM R", &[], "v\n1\n").expect(0, &["field `vv`"]);
    run("CREATE EVENT Z (n INT); INSERT INTO Z SELECT v / 2 AS n FROM R", &[], "v\n1\n").expect(1, &["declared INT"]);
    run("SELECT v FROM R WHERE time > '2011/01/01 08:30:00:000 IST'", &[], "").expect(0, &["ambiguous"]);
}

#[test]
fn a_comment_above_a_json_document_costs_only_itself() {
    let read = |input: &str| run("SELECT a FROM R", &[], input);
    for document in ["[\n {\"a\": 1},\n {\"a\": 2}\n]", "[{\"a\": 1}, {\"a\": 2}]", "{\n \"a\": 1\n}\n{\n \"a\": 2\n}"]
    {
        let done =
            read(&format!("// exported today\r\n{document}\n")).expect(1, &["<stdin>:1: rejected", "not a JSON"]);
        assert_eq!(done.rows(), json!([[1], [2]]), "{document}");
    }
    assert_eq!(read("a,b\n1,\"\n[{}]\"\n").rows(), json!([[1]]));
}
