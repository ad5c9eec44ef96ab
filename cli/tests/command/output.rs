use serde_json::json;

use crate::run;

const HOSTILE: &str = r#"{"=name": "=1+1", "n": -2, "text": "\u001b[2J\nx"}"#;

#[test]
fn csv_cannot_start_a_formula() {
    assert_eq!(
        run("SELECT `=name`, n FROM R", &["--format", "csv"], HOSTILE).stdout,
        "_type,_time,'=name,n\ns1,,'=1+1,-2\n"
    );
}

#[test]
fn the_table_and_messages_carry_no_escapes() {
    assert_eq!(
        run("SELECT n, text FROM R", &["--format", "table"], HOSTILE).stdout,
        "── s1 ──\n n  text\n-2  \\u{1b}[2J\\nx\n"
    );
    assert!(
        !run("CREATE EVENT R (text INT); SELECT text FROM R", &[], HOSTILE)
            .expect(1, &["[2J"])
            .stderr
            .contains('\u{1b}')
    );
}

#[test]
fn one_runs_output_is_anothers_input() {
    let first = run("INSERT INTO Sum SELECT SUM(n) AS n FROM R TUMBLE 1 s", &[], "ts,n\n0,1\n500,2\n1000,4\n");
    assert_eq!(first.stdout.lines().next(), Some(r#"{"_type":"Sum","_time":"1970-01-01T00:00:01Z","n":3}"#));
    assert_eq!(run("SELECT SUM(n) FROM Sum TUMBLE 1 h; SELECT n FROM Other", &[], &first.stdout).rows(), json!([[7]]));
}

#[test]
fn why_names_the_files_and_lines() {
    let rules = "INSERT INTO Big SELECT id FROM R FILTER value > 1; EACH SEQ(Big a, Big b) WITHIN 30 d DO SELECT b.id";
    let rows = run(rules, &["files/same/newest-first.csv", "--why"], "").expect(0, &["not printed", "Big"]).rows();
    let places: Vec<_> = rows[0][1]
        .as_array()
        .unwrap()
        .iter()
        .map(|why| json!([why["file"], why["line"], why["event"]["id"]]))
        .collect();
    assert_eq!(
        places,
        [json!(["files/same/newest-first.csv", 2, "12"]), json!(["files/same/newest-first.csv", 4, "007"])]
    );
}
