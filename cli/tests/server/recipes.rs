//! The manual's bodies for Alertmanager, PagerDuty, Teams and Slack, as printed.

use lisep::Timestamp;
use serde_json::{Value as Json, json};

use crate::hook::Hook;
use crate::support::{Process, free_port, wait_for};
use crate::{Server, Site, blocks_of};

const AWKWARD: &str = "<!channel> [a](b) \"7\"";

fn serve(statement: &str, url: &str) -> (Site, Server) {
    let settings = blocks_of("connectors.md", "toml").pop().unwrap();
    let settings =
        settings.replace("http://localhost:9093/", url).replace("\"alertmanager\"", &format!("'{statement}'"));
    let site = Site::new(&blocks_of("connectors.md", "sql").concat(), &settings);
    let server = site.serve(&["--clock", "event"]);
    (site, server)
}

/// At so many minutes after `start`, in seconds.
fn read(server: &Server, device: Json, start: i64, readings: &[(i64, f64)]) {
    let event =
        |(minute, temp): &(i64, f64)| json!({"device": device, "temp": temp, "_time": start + minute * 60}).to_string();
    server.expect(200, "POST /v1/events?type=Reading", &String::from_iter(readings.iter().map(event)));
}

/// Those for an alarm's start and its end.
fn bodies(statement: &str) -> [Json; 2] {
    let hook = Hook::new();
    let (_site, server) = serve(statement, &hook.url());
    read(&server, json!(AWKWARD), 1_735_689_600, &[(0, 9.5), (11, 4.5)]);
    [(); 2].map(|()| hook.answer("202 ", "").json())
}

#[test]
fn pagerduty_gets_a_trigger_and_a_resolve_with_one_key() {
    let expected = |action, temp| {
        let summary = format!("{AWKWARD} is at {temp}");
        let payload =
            json!({"summary": summary, "source": AWKWARD, "severity": "critical", "timestamp": "2025-01-01T00:00:00Z"});
        json!({"routing_key": "YOUR-INTEGRATION-KEY", "event_action": action, "dedup_key": format!("Warm/{AWKWARD}"), "payload": payload})
    };
    assert_eq!(bodies("pagerduty"), [expected("trigger", 9.5), expected("resolve", 4.5)]);
}

#[test]
fn teams_gets_an_adaptive_card() {
    let expected = |state| {
        let text =
            json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": format!("{AWKWARD} is {state}")}]});
        let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": [text]});
        json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
    };
    assert_eq!(bodies("teams"), ["too warm", "cool again"].map(expected));
}

#[test]
fn slack_gets_an_events_words_only_as_plain_text() {
    let expected = |state, temp| {
        let section =
            json!({"type": "section", "text": {"type": "plain_text", "text": format!("{AWKWARD} is at {temp}")}});
        json!({"text": format!("A device is {state}"), "blocks": [section]})
    };
    assert_eq!(bodies("slack"), [expected("too warm", 9.5), expected("cool again", 4.5)]);
}

#[test]
#[ignore = "needs Alertmanager"]
fn alertmanager_raises_and_resolves_the_alert() {
    let address = format!("127.0.0.1:{}", free_port());
    let (site, server) = serve("alertmanager", &format!("http://{address}/"));
    site.write("alertmanager.yml", "route: {receiver: nobody}\nreceivers: [{name: nobody}]");
    let args = [
        "--config.file=alertmanager.yml",
        "--storage.path=.",
        "--cluster.listen-address=",
        "--web.listen-address",
        &address,
    ];
    let process = Process::start(site.command("prometheus-alertmanager").args(args));
    process.wait_to_say("Listening on");
    let alertmanager = Server { process, address };
    let alerts = |count| {
        let all = || alertmanager.expect(200, "GET /api/v2/alerts", "").json();
        wait_for("alerts", || Some(all()).filter(|all| all.as_array().unwrap().len() == count))
    };
    let start = Timestamp::now().as_micros() / 1_000_000 - 20 * 60;
    read(&server, json!(7), start, &[(0, 9.5), (11, 9.5)]);
    let alert = &alerts(1)[0];
    assert_eq!(alert["labels"], json!({"alertname": "Warm", "device": "7"}));
    assert_eq!(alert["annotations"]["summary"], "7 is at 9.5");
    read(&server, json!(7), start, &[(12, 4.5)]);
    alerts(0);
}
