//! Stopping and starting.

use serde_json::json;

use crate::Site;

const PAIRS: &str = "CREATE EVENT A (n INT, ts TIMESTAMP) TIME ts; SELECT SUM(n) AS total FROM A BATCH 2";

fn event(n: u64) -> String {
    json!({"n": n, "ts": n}).to_string()
}

#[test]
fn open_windows_outlive_a_stop_and_a_kill() {
    let site = Site::new(PAIRS, "");
    let mut server = site.serve(&["--data", "data"]);
    server.process.wait_to_say("on the event clock");
    server.expect(200, "POST /v1/events", &event(1));
    assert_eq!(site.launch(&["--data", "data"]).wait(), Some(2));
    assert_eq!(server.process.terminate(), Some(0));

    let server = site.serve(&["--data", "data"]);
    server.expect(200, "POST /v1/events", &(event(2) + &event(3)));
    drop(server);

    site.write("rules.epl", &format!("-- Only the layout differs.\n{}", PAIRS.replace(" FROM", "\nFROM")));
    let server = site.serve(&["--data", "data"]);
    server.expect(200, "POST /v1/events", &event(4));
    assert_eq!(server.expect(200, "GET /v1/statements/s1/rows", "").column("total"), json!([3, 7]));
    assert_eq!(server.expect(200, "GET /v1/statements", "").json().as_array().unwrap().len(), 1);
}

#[test]
fn without_a_directory_a_stop_ends_the_input() {
    let mut server = Site::new(PAIRS, "").serve(&[]);
    let rows = server.follow("/v1/statements/s1/rows", "");
    server.expect(200, "POST /v1/events", &event(5));
    assert_eq!(server.process.terminate(), Some(0));
    assert_eq!(rows.map(|row| row["total"].clone()).collect::<Vec<_>>(), [5]);
}

#[test]
fn a_start_can_leave_a_statement_out() {
    let site = Site::new("CREATE STATEMENT kept AS SELECT n FROM A; CREATE STATEMENT heavy AS SELECT n FROM A", "");
    site.serve(&["--data", "data"]).expect(200, "POST /v1/events", &event(1));
    let server = site.serve(&["--data", "data", "--without", "Heavy", "--without", "hevy"]);
    server.process.wait_to_say("`heavy` is left out");
    server.process.wait_to_say("no statement `hevy`");
    server.expect(404, "GET /v1/statements/heavy", "");
    server.expect(200, "POST /v1/events", &event(2));
    assert_eq!(server.expect(200, "GET /v1/statements/kept/rows", "").column("n"), json!([1, 2]));
}

#[test]
fn damage_before_the_checkpoint_is_answered_and_logged() {
    let site = Site::new("SELECT n, note FROM A", "");
    let mut server = site.serve(&["--data", "data"]);
    for n in 1..=20 {
        server.expect(200, "POST /v1/events", &json!({"n": n, "note": format!("{n:x>20000}")}).to_string());
    }
    assert_eq!(server.process.terminate(), Some(0));
    let journal = site.0.path().join("data/000000000001.journal");
    let mut bytes = std::fs::read(&journal).unwrap();
    let in_the_last_row_but_one = bytes.windows(4).rposition(|text| text == b"xx19").unwrap();
    bytes[in_the_last_row_but_one] ^= 1;
    std::fs::write(journal, bytes).unwrap();

    let server = site.serve(&["--data", "data"]);
    for (query, accept) in [("", "*/*"), ("?last=3", "*/*"), ("?after=18", "text/event-stream")] {
        let answer = server.call_with(&format!("GET /v1/statements/s1/rows{query}"), &[("Accept", accept)], "");
        assert_eq!(answer.status, 500);
        assert!(answer.text.contains("000000000001.journal is damaged at byte "), "{}", answer.text);
    }
    server.process.wait_to_say("000000000001.journal is damaged at byte ");
    assert_eq!(server.expect(200, "GET /v1/statements/s1/rows?after=15&limit=3", "").column("n"), json!([16, 17, 18]));
}
