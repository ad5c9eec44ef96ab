//! Changing rules, types and the clock of a server that has state, with a kill after each.

use std::io::Write;

use serde_json::{Value as Json, json};

use crate::support::wait_for;
use crate::{Server, Site};

const DATA: [&str; 2] = ["--data", "data"];
const TYPE: &str = "CREATE EVENT Pay (card TEXT, amount INT, ts TIMESTAMP) TIME ts;";
const SPENT: &str = "SELECT card, SUM(amount) AS total FROM Pay LAST 30 d PER card";
const WITH_MOST: &str = "SELECT card, SUM(amount) AS total, MAX(amount) AS most FROM Pay LAST 30 d PER card";

fn site(rules: &str) -> Site {
    Site::new(&format!("{TYPE} CREATE STATEMENT spent AS {SPENT}; {rules}"), "")
}

fn pay(card: &str, amount: u64, day: u64) -> String {
    json!({"card": card, "amount": amount, "ts": format!("2025-01-{day:02}T00:00:00Z")}).to_string() + "\n"
}

impl Server {
    fn send(&self, events: &[String]) -> Json {
        self.expect(200, "POST /v1/events?type=Pay", &events.concat()).json()
    }

    fn rows(&self, statement: &str, columns: &[&str]) -> Json {
        let answer = self.expect(200, &format!("GET /v1/statements/{statement}/rows"), "");
        let rows = answer.text.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
        rows.map(|row| columns.iter().map(|name| row[name].clone()).collect::<Json>()).collect()
    }
}

#[test]
fn the_reply_says_what_became_of_the_state() {
    let site = site("");
    let server = site.serve(&DATA);
    server.send(&[pay("a", 9, 1), pay("a", 2, 2)]);
    let put = |query: &str, text| server.expect(200, &format!("PUT /v1/statements/spent{query}"), text).json();
    let cold = put("", "SELECT COUNT(*) FROM Pay LAST 1 d");
    assert_eq!(cold["state"], "empty");
    assert!(cold["warnings"][0]["warning"].as_str().unwrap().contains("old state is dropped; ?warm=true"));
    assert_eq!(server.expect(200, "POST /v1/statements/spent/refill", "").json()["state"], "refilled");
    let warm = put("?warm=true", WITH_MOST);
    assert_eq!(
        json!([warm["state"], warm["refilled_since"], warm["cut_short"], warm["warnings"]]),
        json!(["refilled", "2025-01-01T00:00:00Z", false, []])
    );
    assert_eq!(put("?warm", WITH_MOST)["state"], "kept");
    server.expect(400, "PUT /v1/statements/spent?warm=perhaps", SPENT);
    drop(server);

    site.write("rules.epl", "");
    let server = site.serve(&DATA);
    server.process.wait_to_say("`spent` kept its state");
    server.send(&[pay("a", 1, 3)]);
    assert_eq!(server.rows("spent", &["_seq", "total", "most"]), json!([[1, 9, null], [2, 11, null], [3, 12, 9]]));

    let note = site.serve(&[]).expect(201, "PUT /v1/statements/spent?warm=true", SPENT).json()["note"].clone();
    assert_eq!(note, "`spent` starts empty; there is no data directory to refill it from");
}

#[test]
fn a_kill_during_a_refill_leaves_the_old_statement_or_the_new() {
    const EVENTS: u64 = 60_000;
    let site = site("");
    site.write("lisep.toml", "track_causes = false");
    site.serve(&DATA).send(&vec![pay("a", 1, 1); EVENTS as usize]);
    site.write("rules.epl", "");
    // More and more events get in between the request and the kill, until the refill has been done.
    let mut total = EVENTS;
    for events in (0..).map(|round| (1 << round) / 2) {
        let server = site.serve(&DATA);
        let is_new = server.expect(200, "GET /v1/statements/spent", "").json()["text"] == WITH_MOST;
        let answer = server.expect(200, "POST /v1/events?return=spent", &pay("a", 1, 2)).json();
        total += 1;
        assert_eq!(json!([answer["rows"][0]["_seq"], answer["rows"][0]["total"]]), json!([total, total]));
        if is_new {
            return assert_eq!(answer["rows"][0]["most"], 1);
        }
        let mut request = std::net::TcpStream::connect(&server.address).unwrap();
        let head = format!(
            "PUT /v1/statements/spent?warm=true HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}",
            WITH_MOST.len()
        );
        write!(request, "{head}\r\n\r\n{WITH_MOST}").unwrap();
        (0..events).for_each(|_| drop(server.send(&[pay("a", 1, 2)])));
        total += events;
    }
}

#[test]
fn a_warm_start_refills_feeders_first_and_tells_of_edits_that_it_overrides() {
    let rules = |least: u64, total: &str| {
        format!(
            "{TYPE} CREATE STATEMENT spent AS SELECT {total} AS total FROM Large BATCH 3;
            CREATE STATEMENT large AS INSERT INTO Large SELECT amount FROM Pay WHERE amount >= {least};
            CREATE STATEMENT edited AS SELECT card FROM Pay; CREATE STATEMENT same AS {SPENT}"
        )
    };
    let site = Site::new(&rules(5, "COUNT(*)"), "");
    let server = site.serve(&DATA);
    server.send(&[pay("a", 9, 1), pay("a", 2, 2)]);
    server.expect(200, "PUT /v1/statements/edited", "SELECT amount FROM Pay");
    drop(server);

    site.write("rules.epl", &rules(1, "SUM(amount)"));
    let server = site.serve(&["--data", "data", "--warm"]);
    server.process.wait_to_say("`spent` was refilled from 2 events since 2025-01-01T00:00:00Z");
    server.process.wait_to_say("`same` kept its state");
    let overrides = Vec::from_iter(
        server.process.lines().into_iter().filter(|line| line.contains("overrides") || line.starts_with("SELECT")),
    );
    assert_eq!(
        overrides,
        [
            "warning: the rules file overrides an edit of `edited` that was made through the API; it was:",
            "SELECT amount FROM Pay"
        ]
    );
    drop(server);
    let server = site.serve(&DATA);
    server.send(&[pay("a", 1, 3)]);
    assert_eq!(server.rows("spent", &["total"]), json!([[12]]));
}

#[test]
fn alarms_go_on_close_or_are_raised() {
    let alarm = |low: u64, high: u64| format!("Odd = Pay(amount BETWEEN {low} AND {high}) FOR 1 d PER card");
    let site = site(&format!("{}; CREATE STATEMENT pager AS SELECT card FROM Odd", alarm(1, 2)));
    let server = site.serve(&DATA);
    server.send(&[pay("old", 1, 1), pay("both", 2, 1), pay("new", 3, 1), pay("none", 9, 5)]);
    server.expect(200, "PUT /v1/statements/Odd?warm=true", &alarm(2, 3));
    drop(server);

    site.write("rules.epl", "");
    let server = site.serve(&DATA);
    assert_eq!(server.expect(200, "GET /v1/statements/odd/active", "").column("card"), json!(["both", "new"]));
    assert_eq!(
        server.expect(200, "GET /v1/statements/odd/active?where=latest.amount=3", "").column("since"),
        json!(["2025-01-01T00:00:00Z"])
    );
    server.expect(400, "GET /v1/statements/spent/active", "");
    assert_eq!(
        server.rows("odd", &["card", "active"]),
        json!([["old", true], ["both", true], ["old", false], ["new", true]])
    );
    assert!(server.expect(204, "DELETE /v1/statements/Odd", "").warnings.contains("is read by `pager`"));
    server.process.wait_to_say("is read by `pager`");
    drop(server);
    assert_eq!(
        site.serve(&DATA).rows("pager", &["card"]),
        json!([["old"], ["both"], ["old"], ["new"], ["both"], ["new"]])
    );
}

#[test]
fn fields_are_added_in_the_file_and_through_the_api() {
    let table = "CREATE TABLE Card (card TEXT, most INT) KEY card; INSERT INTO Card VALUES ('a', 5)";
    let site = site(&format!("{table}; CREATE STATEMENT all AS SELECT * FROM Pay"));
    let server = site.serve(&DATA);
    server.send(&[pay("a", 9, 1)]);
    server.expect(200, "PUT /v1/tables/Card", "CREATE TABLE Card (card TEXT, owner TEXT, most INT) KEY card");
    drop(server);

    let rules = std::fs::read_to_string(site.0.path().join("rules.epl")).unwrap();
    site.write("rules.epl", &rules.replace("amount INT", "shop TEXT, amount INT"));
    site.serve(&DATA).process.wait_to_say("`Card` keeps fields that the rules file lacks: owner");
    let server = site.serve(&DATA);
    server.send(&[pay("a", 1, 2).replace("{", r#"{"shop":"kiosk","#)]);
    assert_eq!(server.rows("spent", &["total"]), json!([[9], [10]]));
    assert_eq!(server.rows("all", &["shop"]), json!([[null], ["kiosk"]]));
    assert_eq!(
        server.expect(200, "GET /v1/tables/Card/rows", "").json(),
        json!({"card": "a", "most": 5, "owner": null})
    );
}

#[test]
fn history_counts_once_even_after_a_kill_in_the_middle() {
    let site = site("Large = Pay(amount > 5) FOR 1 d PER card");
    site.write("past.csv", "Card;Amount;TS\na;9;2025-01-03\na;x;2025-01-02\na;2;2025-01-01\nb;1;2025-01-05\n");
    assert!(std::process::Command::new("mkfifo").arg(site.0.path().join("pipe")).status().unwrap().success());
    let unfinished = site.launch(&["--data", "data", "--history", "Pay=pipe"]);
    let mut pipe = std::fs::OpenOptions::new().write(true).open(site.0.path().join("pipe")).unwrap();
    pipe.write_all(pay("a", 1000, 1).repeat(2000).as_bytes()).unwrap();
    let journal = site.0.path().join("data/000000000001.journal");
    wait_for("some history on disk", || journal.metadata().ok().filter(|own| own.len() > 10_000));
    drop((unfinished, pipe));

    assert_eq!(site.launch(&["--data", "mistyped", "--history", "Pai=past.csv"]).wait(), Some(2));
    let with_history = ["--data", "data", "--history", "past.csv"];
    let server = site.serve(&with_history);
    for words in [
        "had not been loaded to the end",
        "past.csv:3: rejected",
        "4 records of history",
        "leaves `Large` 1 active key",
    ] {
        server.process.wait_to_say(words);
    }
    drop(server);
    let server = site.serve(&with_history);
    server.process.wait_to_say("has its history already");
    server.send(&[pay("a", 6, 6)]);
    assert_eq!((server.rows("spent", &["_seq", "total"]), server.rows("large", &[])), (json!([[1, 17]]), json!([])));

    site.serve(&["--data", "live"]).send(&[pay("a", 1, 1)]);
    let mut too_late = site.launch(&["--data", "live", "--history", "past.csv"]);
    assert_eq!(too_late.wait(), Some(2));
    too_late.wait_to_say("must come before the first live event");
}

#[test]
fn a_wrong_clock_is_told_of_and_put_back() {
    let site = site("");
    let server = site.serve(&DATA);
    server.send(&[pay("a", 1, 1), pay("a", 100, 1).replace("2025", "2099")]);
    server.process.wait_to_say("--max-ahead");
    assert_eq!(server.send(&[pay("a", 2, 2)])["late"], 1);
    drop(server);
    site.serve(&DATA).process.wait_to_say("`--max-ahead 1d --rewind` puts it back");
    assert_eq!(site.launch(&["--data", "data", "--rewind"]).wait(), Some(2));

    let rewinding = ["--data", "data", "--max-ahead", "1h", "--rewind"];
    site.serve(&rewinding).process.wait_to_say("put back from 2099-01-01T00:00:00Z to 2025-01-02T00:00:00Z");
    let server = site.serve(&rewinding);
    server.process.wait_to_say("--rewind has nothing to do");
    assert_eq!(server.send(&[pay("a", 4, 3)])["late"], 0);
    assert_eq!(server.rows("spent", &["_seq", "total"]), json!([[1, 1], [2, 100], [3, 7]]));
}
