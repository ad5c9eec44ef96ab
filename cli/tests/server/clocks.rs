//! A clock that does not suit the events is not passed over in silence.

use crate::Site;

const COUNTS: &str = "CREATE STATEMENT n AS SELECT k, COUNT(*) AS n FROM A LAST 1 min PER k";
const OLD: &str = r#"{"k": 1, "ts": "2020-01-01T00:00:00Z"}"#;

#[test]
fn times_that_the_system_clock_ignores_draw_a_notice_unless_it_was_chosen() {
    for (rules, flags, is_told) in [
        (COUNTS, &[][..], true),
        (COUNTS, &["--clock", "system"], false),
        ("SELECT k FROM A; SELECT k FROM B LAST 1 s", &[], false),
        ("INSERT INTO B SELECT k FROM A; SELECT k FROM B LAST 1 s", &[], true),
    ] {
        let server = Site::new(rules, "").serve(flags);
        server.expect(200, "POST /v1/events?type=A", OLD);
        let notices = server.expect(200, "GET /v1/notices", "").text;
        assert_eq!(notices.contains("to go by `ts`, start with --clock event"), is_told, "{notices}");
    }
}

#[test]
fn a_deadline_that_waits_for_the_next_event_draws_a_notice() {
    let server = Site::new("Silent = A LAST 10 ms HAVING COUNT(*) = 0 PER k", "").serve(&["--clock", "event"]);
    server.expect(200, "POST /v1/events", OLD);
    server.process.wait_to_say("the clock stands at 2020-01-01T00:00:00Z, and a deadline waits; with --idle");
}

#[test]
fn sources_whose_backlogs_could_cross_draw_a_notice_and_overlapping_filters_a_refusal() {
    let (closed, site) = (crate::support::free_port(), Site::new(COUNTS, ""));
    let source = |topic: &str| format!("[[mqtt_source]]\nurl = 'mqtt://127.0.0.1:{closed}'\ntopic = {topic}\n");
    site.write("lisep.toml", &(source("'a'") + &source("'b'")));
    site.launch(&["--clock", "event"]).wait_to_say("give one source a list as its `topic`");
    site.write("lisep.toml", &source("['a/#', '+/b']"));
    site.launch(&[]).wait_to_say("`a/#` and `+/b` overlap");
}

#[test]
fn a_verdict_says_what_it_has_left_out() {
    let server = Site::new(COUNTS, "").serve(&["--clock", "event"]);
    let warning = |query: &str, headers: &[(&str, &str)], body: &str| {
        let answer = server.call_with(&format!("POST /v1/events?return=n{query}"), headers, body).json();
        answer["warning"].as_str().unwrap_or_default().to_owned()
    };
    assert_eq!(warning("&type=a", &[("Idempotency-Key", "1")], r#"{"_id": 1, "k": 1, "ts": 5}"#), "");
    assert!(warning("", &[], r#"{"k": 1, "ts": 4}"#).contains("--late now"));
    assert!(warning("&type=As", &[], r#"{"k": 1, "ts": 6}"#).contains("no statement reads the type `As`"));
    assert!(warning("", &[("Idempotency-Key", "2")], r#"{"k": 1, "ts": 7}"#).contains("`_id`"));
}

#[test]
fn a_new_table_file_says_that_it_overtakes_waiting_events() {
    let rules = "CREATE TABLE Limits (k INT) KEY k; SELECT a.k FROM A a LAST 1 s JOIN Limits l ON a.k = l.k";
    let site = Site::new(rules, "lateness = '1 h'\n[[table]]\nname = 'Limits'\nfile = 'limits.csv'");
    site.write("limits.csv", "k\n1\n");
    let server = site.serve(&[]);
    server.expect(200, "POST /v1/events", OLD);
    site.write("limits.csv", "k\n1\n2\n");
    server.process.wait_to_say("the events that wait for `lateness` will meet the new rows of table `Limits`");
}
