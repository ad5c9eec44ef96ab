//! JSON that wraps its records, and times under unusual names.

use serde_json::{Value as Json, json};

use crate::{lisep, run, run_on_file};

const N: &str = "SELECT n FROM R";

#[test]
fn the_list_is_found_however_the_document_is_laid_out() {
    let document = json!({"skip": [{"list": "]}\"{"}, 1.5], "Body": {"x": null, "list": [{"n": 1, "s": "}"}, {"n": 2}]}, "after": true});
    let (compact, pretty) = (document.to_string(), serde_json::to_string_pretty(&document).unwrap());
    let by_line = "{\"body\":{\"list\":[\n{\"n\":1},\n{\"n\":2}\n]}}".to_owned();
    let in_lists = r#"[{"body": [{"list": [{"n": 1}]}, 3, {"list": null}]}, {"body": {"list": {"n": 2}}}]"#.to_owned();
    for text in [
        compact.clone() + "\n",
        pretty.replace('\n', "\r\n"),
        by_line,
        in_lists,
        compact.replace("Body\":{", "body.list\":[],\"body\":{"),
    ] {
        assert_eq!(run(N, &["--element", "body.list"], &text).expect_no_warning().rows(), json!([[1], [2]]), "{text}");
    }
    for joined in [compact.repeat(2), format!("{pretty}\n{pretty}")] {
        assert_eq!(run(N, &["--element", "body.list"], &joined).rows(), json!([[1], [2], [1], [2]]));
    }
}

#[test]
fn only_each_element_must_fit_and_a_bad_one_costs_only_itself() {
    let elements = (0..20_000).map(|n| format!("{{\"n\":{n},\"é\":\"ü\"}}")).collect::<Vec<_>>().join(",\n");
    let text = format!(
        "{{\"pad\":\"{0}\",\"list\":[{elements},\n{{\"n\":}},\n7,\n{{\"s\":\"{0}\"}},\n{{\"n\":1}},",
        "x".repeat(200)
    );
    let done = run_on_file("SELECT SUM(n) FROM R BATCH 99999", &["--element", "list", "--max-record", "100"], text);
    let words = [
        ":20001: rejected: the JSON is invalid",
        ":20002: rejected: it is not a JSON object",
        ":20003: rejected: it is longer",
        "cut off",
    ];
    assert_eq!(done.expect(1, &words).rows(), json!([[199_990_001]]));
}

#[test]
fn what_has_no_such_list_is_left_alone_with_a_warning() {
    let lines = "{\"n\": 1, \"list\": [{\"n\": 5}]}\n{\"n\": 2, \"list\": []}\n";
    assert_eq!(
        run(N, &["--element", "list"], lines).expect(0, &["--element applies to none", "UNNEST"]).rows(),
        json!([[1], [2]])
    );
    let array = "[{\"n\": 1, \"items\": [{\"m\": 5}]},\n {\"n\": 2}]";
    assert_eq!(run(N, &["--element", "list"], array).expect(0, &["it has one at `items`"]).rows(), json!([[1], [2]]));
}

#[test]
fn an_object_that_is_one_long_list_draws_a_warning_unless_the_rules_open_it() {
    let document =
        |count| json!({"v": 1, "body": {"list": Json::from_iter((0..count).map(|n| json!({"n": n})))}}).to_string();
    for (rules, count) in [(N, 1), ("SELECT * FROM R", 9), (N, 50_000)] {
        let done = run_on_file(rules, &["--max-record", "100k"], document(count));
        assert!(done.stderr.contains("--element body.list"), "{}", done.stderr);
    }
    for rules in ["SELECT v FROM R", "SELECT e.n FROM R r, UNNEST(r.body.list) e"] {
        run_on_file(rules, &[], document(9)).expect_no_warning();
    }
}

#[test]
fn the_only_column_of_times_is_the_time() {
    let (rules, table) = (
        "SELECT n FROM R LAST 1 s",
        "n,id,seen at\n2,20250303,13/03/2025 09:00\n3,20250304,\n1,20250305,02/03/2025 09:00\n",
    );
    let done = run_on_file(rules, &[], table)
        .expect(1, &["the time is `seen at`", ":3: rejected: it has no time in `seen at`"]);
    assert_eq!(done.rows(), json!([[1], [2]]));
    assert!(lisep(&["schema", "-"], table).expect_no_warning().stdout.ends_with("TIMESTAMP) TIME `seen at`;\n"));
    assert_eq!(run("SELECT `seen at` FROM R", &[], table).expect_no_warning().rows()[0][0], "13/03/2025 09:00");
    for doubtful in [
        "n,text\n1,2025-03-03T09:00:01+01:00 ERROR disk full\n",
        "n,from,to\n1,2025-03-03 09:00,2025-03-03 10:00\n",
        "n,day,hour\n1,2025-03-03,09:00\n",
        "n,at\n1,1740988800\n",
    ] {
        run(rules, &[], doubtful).expect(2, &["--time"]);
    }
}

#[test]
fn an_adapter_makes_a_time_of_two_columns_with_no_warning() {
    let rules = "ON INPUT INSERT INTO R SELECT date || ' ' || time AS ts FROM M; SELECT ts FROM R LAST 1 s";
    let done = run_on_file(rules, &[], "date,time\n13/03/2025,10:00:00\n02/03/2025,11:00:00\n").expect_no_warning();
    assert_eq!(done.rows(), json!([["2025-03-02T11:00:00Z"], ["2025-03-13T10:00:00Z"]]));
}
