//! What a sink publishes, and what a broker refuses.

use std::process::Command;

use serde_json::json;

use super::{PROTOCOLS, broker, configure};
use crate::Site;
use crate::support::{Process, free_port, wait_for};

const RULES: &str = "CREATE STATEMENT s AS SELECT place, keep, state FROM A";

fn sink(port: u16, more: &str) -> String {
    let columns = "topic_column = 'place'\nretain = 'keep'\nbody = 'state'";
    format!("[[mqtt_sink]]\nurl = 'mqtt://127.0.0.1:{port}'\nstatement = 's'\nclient_id = 'mine'\n{columns}\n{more}")
}

fn rows(all: &[(&str, bool, &str)]) -> String {
    all.iter().map(|(place, keep, state)| json!({"place": place, "keep": keep, "state": state}).to_string()).collect()
}

fn watch(port: u16, id: &str) -> Process {
    let args = ["-h", "127.0.0.1", "-p", &port.to_string(), "-q", "1", "-t", "#", "-v", "-i", id];
    Process::start(Command::new("mosquitto_sub").args(args))
}

#[test]
#[ignore = "needs Mosquitto"]
fn topic_retain_and_body_come_from_the_row() {
    for protocol in PROTOCOLS {
        let port = free_port();
        let site = Site::new(RULES, &sink(port, protocol));
        configure(&site, port, "max_keepalive 60");
        let (mosquitto, early, server) = (broker(&site), watch(port, "early"), site.serve(&[]));
        mosquitto.wait_to_say("SUBACK to early");
        let all = [
            ("a/1", true, "on"),
            ("a/#", false, "x"),
            ("$SYS/a", false, "x"),
            ("a/\n", false, "x"),
            ("a/2", false, "off"),
        ];
        server.expect(200, "POST /v1/events", &rows(&all));
        early.wait_to_say("a/2");
        assert_eq!(early.lines(), ["a/1 on", "a/2 off"]);
        assert!(mosquitto.wait_to_say(" as mine ").ends_with("k30)."));
        server.process.wait_to_say("has set row 4 aside");
        assert_eq!(server.expect(200, "GET /v1/sinks/mqtt:s/set-aside", "").column("seq"), json!([2, 3, 4]));

        let late = watch(port, "late");
        mosquitto.wait_to_say("SUBACK to late");
        server.expect(200, "POST /v1/events", &rows(&[("a/3", false, "end")]));
        late.wait_to_say("a/3");
        assert_eq!(late.lines(), ["a/1 on", "a/3 end"]);
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn skipping_a_row_repeats_none_that_went_along_with_it() {
    let port = free_port();
    let site = Site::new(RULES, &sink(port, ""));
    site.write("access", "topic readwrite open");
    configure(&site, port, "acl_file access");
    let (mosquitto, watcher, server) = (broker(&site), watch(port, "watcher"), site.serve(&[]));
    mosquitto.wait_to_say("SUBACK to watcher");
    let all = [("open", "1"), ("shut", "2"), ("open", "3"), ("shut", "4"), ("open", "5")];
    server.expect(200, "POST /v1/events", &rows(&all.map(|(place, state)| (place, false, state))));
    for row in [2, 4] {
        server.process.wait_to_say(&format!("is stuck at row {row}"));
        server.expect(204, &format!("POST /v1/sinks/mqtt:s/skip?seq={row}"), "");
    }
    server.expect(200, "POST /v1/events", &rows(&[("open", false, "6")]));
    watcher.wait_to_say("open 6");
    assert_eq!(watcher.lines(), ["open 1", "open 3", "open 5", "open 6"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_idle_sink_pings_as_often_as_the_broker_asks() {
    let port = free_port();
    let site = Site::new(RULES, &sink(port, ""));
    configure(&site, port, "max_keepalive 10");
    let (mosquitto, server) = (broker(&site), site.serve(&[]));
    server.expect(200, "POST /v1/events", &rows(&[("a", false, "on")]));
    mosquitto.wait_to_say("PINGREQ from mine");
}

#[test]
#[ignore = "needs Mosquitto"]
fn rows_that_the_broker_refuses_are_set_aside() {
    for limit in ["max_packet_size 1000", "message_size_limit 1000"] {
        let port = free_port();
        let site = Site::new(RULES, &sink(port, "on_refusal = 'set_aside'"));
        site.write("access", "topic readwrite open/#");
        configure(&site, port, &format!("acl_file access\n{limit}"));
        let (mosquitto, watcher, server) = (broker(&site), watch(port, "watcher"), site.serve(&[]));
        mosquitto.wait_to_say("SUBACK to watcher");
        let large = "x".repeat(2000);
        server.expect(
            200,
            "POST /v1/events",
            &rows(&[("shut", false, "on"), ("open/a", false, &large), ("open/b", false, "on")]),
        );
        watcher.wait_to_say("open/b on");
        let list = || server.expect(200, "GET /v1/sinks/mqtt:s/set-aside", "").column("answer");
        let answers = wait_for("the list", || Some(list()).filter(|own| !own[1].is_null()));
        assert_eq!(answers[0], "the broker answered NotAuthorized");
        assert!(answers[1].as_str().unwrap().starts_with("it is larger than"), "{answers}");
        assert!(!server.process.lines().concat().contains("is stuck"));
    }
}
