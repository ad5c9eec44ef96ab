//! MQTT against a real broker. These need `mosquitto`, its clients and `openssl`; `.ci/run` runs them.

mod sinks;
mod sources;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};

use crate::Site;
use crate::support::{Process, free_port, wait_for};

const RULES: &str = "CREATE STATEMENT total AS SELECT n, SUM(n) AS total, topic FROM A LAST 100000";

const PROTOCOLS: [&str; 2] = ["", "protocol = '3.1.1'"];

fn broker(site: &Site) -> Process {
    let broker = Process::start(site.command("mosquitto").args(["-c", "mosquitto.conf"]));
    broker.wait_to_say(" running");
    broker
}

fn configure(site: &Site, port: u16, more: &str) {
    let common =
        "user root\npersistence true\npersistence_location ./\nallow_anonymous true\nlog_type all\nlog_dest stderr";
    site.write("mosquitto.conf", &format!("{common}\nlistener {port} 127.0.0.1\n{more}"));
}

/// Returns once the broker has acknowledged them all.
fn publish(port: u16, messages: impl Iterator<Item = String>) {
    publish_with(port, "-q 1 -t in/a", messages);
}

fn publish_with(port: u16, args: &str, messages: impl Iterator<Item = String>) {
    let mut command = Command::new("mosquitto_pub");
    let mut client = command
        .args(["-h", "127.0.0.1", "-p", &port.to_string(), "-l"])
        .args(args.split(' '))
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    client.stdin.take().unwrap().write_all(messages.map(|line| line + "\n").collect::<String>().as_bytes()).unwrap();
    assert!(client.wait().unwrap().success());
}

fn subscribe(port: u16, broker: &Process) -> Process {
    let args = ["-h", "127.0.0.1", "-p", &port.to_string(), "-q", "1", "-t", "out", "-c", "-i", "watcher"];
    let subscriber = Process::start(Command::new("mosquitto_sub").args(args));
    broker.wait_to_say("SUBACK to watcher");
    subscriber
}

fn connectors(url: &str, more: &str) -> String {
    format!(
        "[[mqtt_source]]\nurl = '{url}'\ntopic = 'in/#'\ntopic_field = 'topic'\n{more}\n[[mqtt_sink]]\nurl = '{url}'\ntopic = 'out'\nstatement = 'total'\n{more}"
    )
}

/// By `_seq`. A row may come twice, and must then be the same.
fn received(subscriber: &Process) -> BTreeMap<u64, Json> {
    let mut rows = BTreeMap::new();
    for row in subscriber.lines().iter().filter_map(|line| serde_json::from_str::<Json>(line).ok()) {
        assert_eq!(*rows.entry(row["_seq"].as_u64().unwrap()).or_insert(row.clone()), row);
    }
    rows
}

#[test]
#[ignore = "needs Mosquitto"]
fn restarting_the_broker_or_killing_the_server_loses_no_event() {
    PROTOCOLS.into_iter().for_each(restart_and_kill);
}

fn restart_and_kill(protocol: &str) {
    const ROUND: u64 = 1500;
    let port = free_port();
    let site = Site::new(RULES, &connectors(&format!("mqtt://127.0.0.1:{port}"), protocol));
    configure(&site, port, "max_queued_messages 0");
    let mut mosquitto = broker(&site);
    let (subscriber, mut server) = (subscribe(port, &mosquitto), site.serve(&["--data", "data"]));
    mosquitto.wait_to_say("SUBACK to lisep");
    let mut interrupted = 0;
    for round in 0..6 {
        // Frozen, so that a backlog is sure to be flowing when the trouble comes.
        server.process.signal("STOP");
        publish(
            port,
            (round * ROUND..(round + 1) * ROUND)
                .map(|n| json!({"_id": n, "n": n}).to_string())
                .chain(["not JSON".to_owned()]),
        );
        server.process.signal("CONT");
        let taken = wait_for("events", || {
            server.expect(200, "GET /v1/stats", "").json()["events"].as_u64().filter(|taken| *taken > round * ROUND)
        });
        interrupted += u64::from(taken < (round + 1) * ROUND);
        if round % 2 == 0 {
            drop(server);
            server = site.serve(&["--data", "data"]);
        } else {
            mosquitto.terminate();
            mosquitto = broker(&site);
        }
    }
    let rows = wait_for("all rows", || Some(received(&subscriber)).filter(|rows| rows.len() as u64 >= 6 * ROUND));
    let mut numbers: Vec<u64> = rows.values().map(|row| row["n"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers.iter().copied().eq(0..6 * ROUND) && interrupted > 0);
    assert_eq!(
        [&rows[&(6 * ROUND)]["total"], &rows[&1]["topic"]],
        [&json!(numbers.iter().sum::<u64>()), &json!("in/a")]
    );
}

#[test]
#[ignore = "needs Mosquitto and openssl"]
fn tls_is_used_and_verified() {
    let (plain, secure) = (free_port(), free_port());
    let url = format!("mqtts://localhost:{secure}");
    let site = Site::new(RULES, &connectors(&url, ""));
    site.make_certificates();
    configure(
        &site,
        plain,
        &format!(
            "listener {secure} 127.0.0.1\ncafile ca.pem\ncertfile own.pem\nkeyfile own.key\nrequire_certificate true"
        ),
    );
    let mosquitto = broker(&site);
    site.serve(&[]).process.wait_to_say("UnknownIssuer");

    site.write("lisep.toml", &connectors(&url, "tls = { ca = 'ca.pem', cert = 'own.pem', key = 'own.key' }"));
    let (subscriber, _server) = (subscribe(plain, &mosquitto), site.serve(&[]));
    mosquitto.wait_to_say("SUBACK to lisep");
    publish(plain, [json!({"n": 7}).to_string()].into_iter());
    assert_eq!(wait_for("the row", || received(&subscriber).remove(&1))["total"], 7);
}

#[test]
#[ignore = "needs Mosquitto and openssl"]
fn a_certificate_of_version_1_is_named_as_the_cause() {
    let port = free_port();
    let url = format!("mqtts://localhost:{port}");
    let site = Site::new(RULES, &connectors(&url, "tls.ca = 'ca.pem'"));
    site.make_certificates();
    site.openssl("req -new -key own.key -subj /CN=localhost -out old.csr");
    // From 3.2 on, openssl makes version 1 only if it is asked to.
    let has_flag = site
        .command("openssl")
        .args(["req", "-help"])
        .output()
        .is_ok_and(|own| String::from_utf8_lossy(&[own.stdout, own.stderr].concat()).contains("-x509v1"));
    let command = if has_flag { "req -x509v1 -config /dev/null" } else { "x509 -req" };
    site.openssl(&format!("{command} -in old.csr -CA ca.pem -CAkey ca.key -days 1 -out old.pem"));
    configure(&site, port, "certfile old.pem\nkeyfile own.key");
    let _mosquitto = broker(&site);
    site.serve(&[]).process.wait_to_say("the server's certificate is of X.509 version 1");

    let webhook = |tls| format!("[[webhook]]\nurl = 'https://localhost:{port}'\nstatement = 'total'\n{tls}");
    site.write("lisep.toml", &webhook("tls.ca = 'ca.pem'"));
    let server = site.serve(&[]);
    server.expect(200, "POST /v1/events", "{}");
    server.process.wait_to_say("the server's certificate is of X.509 version 1");

    let own = "tls = { ca = 'ca.pem', cert = 'old.pem', key = 'own.key' }";
    for settings in [connectors(&url, own), webhook(own)] {
        site.write("lisep.toml", &settings);
        site.launch(&[]).wait_to_say("old.pem is of X.509 version 1, and only version 3 is accepted; issue it again");
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_source_reads_its_format_and_adapters_see_the_topic() {
    let (port, adapter) = (
        free_port(),
        "ON INPUT INSERT INTO A SELECT e.n, SPLIT_PART(topic, '/', 2) AS topic FROM M m, UNNEST(m.ns) e(n)",
    );
    let site = Site::new(
        &format!("{adapter}; {RULES}"),
        &connectors(&format!("mqtt://127.0.0.1:{port}"), "").replacen(
            "topic_field",
            "element = 'list'\ntopic_field",
            1,
        ),
    );
    configure(&site, port, "");
    let mosquitto = broker(&site);
    let (subscriber, _server) = (subscribe(port, &mosquitto), site.serve(&[]));
    mosquitto.wait_to_say("SUBACK to lisep");
    publish(port, [json!({"list": [{"ns": [1, 2]}, {"ns": [4]}]}).to_string()].into_iter());
    let last = wait_for("the rows", || received(&subscriber).remove(&3));
    assert_eq!((&last["total"], &last["topic"]), (&json!(7), &json!("a")));
}

#[test]
#[ignore = "needs Mosquitto"]
fn the_cold_chain_example_publishes_the_alarm_of_a_batch() {
    let port = free_port();
    let settings = include_str!("../../../../examples/cold_chain/lisep.toml");
    let settings = settings.replace("localhost:1883", &format!("127.0.0.1:{port}")).replace("\"alarms\"", "'out'");
    let site = Site::new(include_str!("../../../../examples/cold_chain/cold_chain.epl"), &settings);
    configure(&site, port, "");
    let mosquitto = broker(&site);
    let (watcher, _server) = (subscribe(port, &mosquitto), site.serve(&["--data", "data"]));
    mosquitto.wait_to_say("SUBACK to lisep:fridges");
    let readings = ["08:00", "08:30"].map(|time| json!({"ts": format!("2025-03-03T{time}:00Z"), "temp": 5}));
    let batch = json!({"fridge": "f1", "product": "fish", "readings": readings});
    publish_with(port, "-q 1 -t fridges/f1/readings", [batch.to_string()].into_iter());
    watcher.wait_to_say(r#""_time":"2025-03-03T08:15:00Z","fridge":"f1","active":true"#);
}
