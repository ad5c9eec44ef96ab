//! What may be a wrong or a missing result is said, at the right line.

use serde_json::json;

use crate::{lisep, run};

#[test]
fn runs_of_empty_lines_are_counted_whatever_ends_them() {
    for (first, bad) in [("{\"n\": 1}", "{oops"), ("n,m", "1,2,3")] {
        let empty = ["\n", "\r\n", "\r"].map(|ending| ending.repeat(50_000)).concat();
        let input = format!("{first}\n{}{empty}{bad}\n", if first == "n,m" { "1,2\n" } else { "\n" });
        run("SELECT n FROM A", &[], &input).expect(1, &["<stdin>:150003: rejected"]);
    }
}

#[test]
fn a_time_that_may_not_be_counted_from_1970_gets_a_warning() {
    let read = |time: &str, flags: &[&str]| run("SELECT n FROM A LAST 1 s", flags, &format!("time,n\n{time},1\n"));
    read("45719.333", &[]).expect(0, &["count of days"]);
    read("20240101", &[]).expect(0, &["--time-format"]);
    for done in [read("45719.333", &["--time-unit", "s"]), read("1700000000", &[]), read("1000", &[])] {
        assert!(!done.stderr.contains("warning"), "{}", done.stderr);
    }
}

#[test]
fn times_with_no_year_get_a_warning_at_new_year() {
    let read = |format: &str, first: &str, second: &str| {
        run("SELECT n FROM A LAST 1 s", &["--time-format", format], &format!("time,n\n{first},1\n{second},2\n"))
    };
    read("%b %e %H:%M", "Dec 31 23:59", "Jan  1 00:01").expect(1, &["<stdin>:3: times with no year"]);
    assert!(!read("%b %e %y", "Jan 1 00", "Dec 31 00").expect(0, &[]).stderr.contains("warning"));
}

#[test]
fn a_log_line_in_brackets_costs_only_itself() {
    let done = run("SELECT n FROM A", &[], "[INFO] start\n{\"n\": 1}\n{\"n\": 2}\n").expect(1, &["1 record rejected"]);
    assert_eq!(done.rows(), json!([[1], [2]]));
}

#[test]
fn a_key_of_text_and_numbers_gets_a_warning_in_its_own_rules() {
    let events = [("A", json!(1)), ("B", json!("1")), ("C", json!("x")), ("D", json!("x"))];
    let input = events.map(|(name, id)| format!("{}\n", json!({"_type": name, "id": id, "ts": 0}))).concat();
    let rules = "CREATE STATEMENT mixed AS EACH SEQ(A, B) WHERE [id] WITHIN 1 h;
        CREATE STATEMENT sound AS EACH SEQ(C, D) WHERE [id] WITHIN 1 h";
    let done = run(rules, &[], &input).expect(0, &["mixed", "key has had mismatched types"]);
    assert!(!done.stderr.contains("sound"), "{}", done.stderr);
    let in_context = "CREATE CONTEXT Open INITIATOR A TERMINATOR D KEY id; EACH SEQ(B, C) CONTEXT Open";
    run(in_context, &[], &input).expect(0, &["key has had mismatched types"]);
    let declared = "CREATE EVENT A (id INT); CREATE EVENT B (id TEXT); EACH SEQ(A, B) WHERE [id] WITHIN 1 h";
    lisep(&["check", "-e", declared], "").expect(2, &["declared INT in one type and TEXT in another"]);
}

#[test]
fn a_date_compared_as_text_gets_a_warning_unless_that_is_sound() {
    let read = |test: &str| run(&format!("SELECT id FROM A WHERE {test}"), &[], "id,due\n1,2025-01-01 10:00:00\n");
    read("due > '2025-01-01T09:00:00Z'").expect(0, &["compared as text"]);
    for sound in ["due > '2025-01-01 09:00'", "due >= '2025-01-01'", "CAST(due AS TIMESTAMP) > '2025-01-01T09:00:00Z'"]
    {
        let done = read(sound);
        assert!(done.rows() == json!([[1]]) && !done.stderr.contains("warning"), "{sound}: {}", done.stderr);
    }
}

#[test]
fn a_left_join_counts_the_rows_that_still_wait() {
    let rule = "SELECT o.id FROM O o LAST 1 h LEFT JOIN S s LAST 1 h ON o.id = s.id WHERE s.id IS NULL";
    let input = "_type,ts,id\nO,0,1\nO,1,2\nO,2,3\nS,3,2\n";
    run(rule, &[], input).expect(0, &["deadline of 2 absences"]);
    let done = run(rule, &["--until", "1970-01-02T00:00:00Z"], input);
    assert!(done.rows() == json!([[1], [3]]) && !done.stderr.contains("absence"), "{}", done.stderr);
}

#[test]
fn a_table_is_missed_only_if_it_is_empty() {
    let read = |fill: &str| {
        let rules = format!("CREATE TABLE L (n INT) KEY n; {fill} SELECT a.n FROM A a JOIN L ON a.n = L.n");
        run(&rules, &[], "{\"n\": 1}\n").stderr
    };
    assert!(read("").contains("no such event came"));
    assert!(!read("INSERT INTO L VALUES (1);").contains("warning"));
}

#[test]
fn a_time_field_that_a_flag_names_may_stand_in_order_by() {
    let rules = "SELECT COUNT(*) OVER (ORDER BY at RANGE 1 h PRECEDING) FROM R;
        SELECT n FROM R MATCH_RECOGNIZE (ORDER BY at MEASURES COUNT(*) AS n PATTERN (A B) WITHIN 1 h)";
    let input = r#"{"at": "2025-01-01T00:00:00Z", "ts": 1}"#;
    assert_eq!(lisep(&["run", "-e", rules, "--time", "at", "--quiet"], input).expect(0, &[]).stderr, "");
    assert_eq!(lisep(&["check", "-e", rules], "").stderr.matches("ORDER BY names something else").count(), 2);
}
