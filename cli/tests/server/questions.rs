//! Answers to events, queries, filters, and tables that are loaded whole.

use std::process::Command;

use serde_json::json;

use crate::Site;
use crate::support::{LISEP, wait_for};

const DATA: [&str; 2] = ["--data", "data"];
const RULES: &str = "CREATE TABLE Limits (card TEXT, most INT) KEY card;
    CREATE STATEMENT verdict AS SELECT p.card, amount, amount > most AS refused FROM Pay p LEFT JOIN Limits l ON p.card = l.card";

#[test]
fn the_answer_has_its_own_rows_and_their_numbers_outlive_a_kill() {
    let site = Site::new(RULES, "");
    let server = site.serve(&DATA);
    server.expect(404, "POST /v1/events?return=verdikt", "{}");
    let ask = |amount: u64| {
        server
            .expect(200, "POST /v1/events?return=verdict", &json!({"_id": amount, "amount": amount}).to_string())
            .json()
    };
    let answers = std::thread::scope(|scope| {
        [0, 100, 200]
            .map(|first| scope.spawn(move || Vec::from_iter((first..first + 20).map(|n| (n, ask(n))))))
            .map(|own| own.join().unwrap())
    });
    assert_eq!(
        ask(0),
        json!({"accepted": 1, "rejected": 0, "late": 0, "waiting": 0, "duplicates": 1, "rows": [], "errors": []})
    );
    drop(server);
    let stored = site.serve(&DATA).expect(200, "GET /v1/statements/verdict/rows", "").column("amount");
    for (amount, answer) in answers.concat() {
        let [row] = &answer["rows"].as_array().unwrap()[..] else { panic!("{answer}") };
        assert_eq!([&row["amount"], &stored[row["_seq"].as_u64().unwrap() as usize - 1]], [amount; 2]);
    }
}

#[test]
fn events_that_wait_are_counted_apart() {
    let server = Site::new("SELECT n FROM A LAST 1 h", "").serve(&["--lateness", "10s", "--time-unit", "s"]);
    let ask = |body: &str| server.expect(200, "POST /v1/events?return=s1", body).json();
    assert_eq!(ask(r#"{"n": 1, "ts": 100}"#)["waiting"], 1);
    let answer = ask(r#"{"n": 2, "ts": 105} {"n": 3, "ts": 120} {"n": 4, "ts": 1}"#);
    assert_eq!(
        json!([answer["rows"][0]["n"], answer["rows"][1], answer["waiting"], answer["late"]]),
        json!([2, null, 1, 1])
    );
}

#[test]
fn a_table_is_replaced_and_queried() {
    let site = Site::new(RULES, "server.max_rows = 2");
    let server = site.serve(&DATA);
    let (put, replace) =
        ("PUT /v1/tables/Limits/rows?input_format=csv", "PUT /v1/tables/Limits/rows?input_format=csv&replace=true");
    assert_eq!(server.expect(200, put, "card,most\nold,1\n,2").json()["errors"][0]["line"], 3);
    assert_eq!(server.expect(200, "PUT /v1/tables/Limits/rows", r#"{"most": 2}"#).json()["accepted"], 1);
    server.process.wait_to_say("it has no key");
    let receipt = server
        .call_with(
            "PUT /v1/tables/Limits/rows?replace=true",
            &[("Content-Type", "text/csv")],
            "Card;Most\na;5\n;6\nb;5\nc;7",
        )
        .json();
    assert_eq!(json!([receipt["accepted"], receipt["rejected"], receipt["errors"][0]["line"]]), json!([3, 1, 3]));
    for (call, body) in [
        (replace, "name,most\na,1"),
        (replace, ""),
        (replace, "card,mosta,5b,5"),
        ("PUT /v1/tables/Limits/rows?replace=true&dry_run=true", "[]"),
        ("PUT /v1/tables/Limits/rows?replace=true", r#"[{"card": "a"}, {"card": "#),
    ] {
        server.expect(400, call, body);
    }
    drop(server);

    let server = site.serve(&DATA);
    let grouped =
        server.expect(200, "POST /v1/query", "SELECT most, COUNT(*) AS cards FROM Limits GROUP BY most ORDER BY cards");
    assert_eq!(grouped.text, "{\"most\":7,\"cards\":1}\n{\"most\":5,\"cards\":2}\n");
    assert!(server.expect(400, "POST /v1/query", "SELECT * FROM Limits").text.contains("max_rows"));
    assert_eq!(server.expect(400, "POST /v1/query", "SELECT mots FROM Limits").json()["column"], 8);
    assert_eq!(server.expect(200, "GET /v1/tables/Limits/rows", "").column("card"), json!(["a", "b", "c"]));
    assert_eq!(server.expect(200, "GET /v1/tables/Limits/rows?where=most=5", "").column("card"), json!(["a", "b"]));
    assert_eq!(server.expect(200, "GET /v1/types/Limits/events?last=2", "").column("Card"), json!(["b", "c"]));
    server.expect(200, "POST /v1/events", r#"{"card": "old", "amount": 9} {"card": "c", "amount": 9}"#);
    let replay = Command::new(LISEP).args(["replay", "data", "rules.epl"]).current_dir(&site.0).output().unwrap();
    let verdicts = serde_json::Deserializer::from_slice(&replay.stdout).into_iter::<serde_json::Value>();
    assert_eq!(json!(Vec::from_iter(verdicts.map(|row| row.unwrap()["refused"].clone()))), json!([null, true]));
    server.expect(200, replace, "card,most\n");
    assert_eq!(server.expect(200, "GET /v1/tables/Limits/rows", "").text, "");
}

#[test]
fn a_table_follows_its_file() {
    let site = Site::new(RULES, "[[table]]\nname = 'Limits'\nfile = 'limits.csv'");
    assert_eq!(site.launch(&DATA).wait(), Some(2));
    site.write("limits.csv", "Limits of May\n\nCard;Most\na;5\n;6\nb;7\n");
    let server = site.serve(&DATA);
    server.process.wait_to_say("limits.csv:5: rejected: it has no `card`");
    let cards = |server: &crate::Server| server.expect(200, "GET /v1/tables/Limits/rows", "").column("card");
    assert_eq!(cards(&server), json!(["a", "b"]));
    for (text, complaint) in [
        ("Error: locked\n", "has no rows"),
        ("name,most\nc,1\n", "no row of limits.csv could be used"),
        (r#"[{"card": "c"}, {"ca"#, "may be cut off"),
    ] {
        site.write("limits.csv", text);
        server.process.wait_to_say(complaint);
        assert_eq!(cards(&server), json!(["a", "b"]));
    }
    site.write("limits.csv", r#"[{"card": "c", "most": 1}]"#);
    wait_for("the new rows", || (cards(&server) == json!(["c"])).then_some(()));
    server.expect(200, "POST /v1/events", r#"{"card": "c", "amount": 2}"#);
    drop(server);
    site.write("lisep.toml", "");
    let server = site.serve(&DATA);
    assert_eq!(
        (cards(&server), server.expect(200, "GET /v1/statements/verdict/rows", "").column("refused")),
        (json!(["c"]), json!([true]))
    );
}

#[test]
fn where_sifts_pages_and_streams_within_limits() {
    let server = Site::new("SELECT n, n % 1000 = 0 AS round FROM A", "server.max_rows = 3").serve(&[]);
    server.expect(200, "POST /v1/events", &String::from_iter((1..=5500).map(|n| json!({"n": n}).to_string())));
    let get = |query: &str| server.expect(200, &format!("GET /v1/statements/s1/rows?where={query}"), "");
    assert_eq!(get("round&limit=2").column("_seq"), json!([1000, 2000]));
    assert_eq!(get("round&last=3").column("n"), json!([3000, 4000, 5000]));
    assert_eq!(get("_seq%3C3+AND+_time%3E'2020-01-01'&last=9").column("n"), json!([1, 2]));
    let cut = get("round");
    assert_eq!(cut.column("n"), json!([1000, 2000, 3000]));
    assert!(cut.warnings.contains("go on with after=3000"), "{}", cut.warnings);
    assert_eq!(get("round&after=3000").warnings, "");
    assert!(server.expect(400, "GET /v1/statements/s1/rows?where=m=1", "").text.contains("the rows have n, round"));
    assert_eq!(server.expect(400, "GET /v1/statements/s1/rows?where=n=1;", "").json()["column"], 4);
    assert!(server.expect(200, "GET /v1/types/A/events?where=m=1", "").warnings.contains("no row has had `m`"));

    let rows = server.follow("/v1/statements/s1/rows?where=round&last=1", "");
    server.expect(200, "POST /v1/events", r#"{"n": 1} {"n": 9000}"#);
    assert_eq!(Vec::from_iter(rows.take(2).map(|row| row["n"].clone())), [5000, 9000]);
}

#[test]
fn a_search_and_a_query_end_at_the_limit_on_time() {
    let server = Site::new(RULES, "server.query_timeout = '0.001 ms'").serve(&[]);
    server.expect(200, "POST /v1/events", &"{}".repeat(500));
    assert!(server.expect(200, "GET /v1/statements/verdict/rows?where=refused", "").warnings.contains("query_timeout"));
    assert!(server.expect(400, "POST /v1/query", "SELECT * FROM Limits").text.contains("longer than its limit"));
}

#[test]
fn an_unknown_parameter_draws_a_warning() {
    let server = Site::new(RULES, "").serve(&[]);
    assert!(
        server
            .expect(200, "GET /v1/statements?pretty=%0D%0A1&%22%0D%0A=1", "")
            .warnings
            .contains("unknown parameter `pretty`")
    );
    let put = server.expect(201, "PUT /v1/statements/x?wram=true", "SELECT 1 FROM A").json();
    assert!(put["warnings"][0]["warning"].as_str().unwrap().ends_with("`wram`; it has warm"));
    assert!(
        server.expect(200, "PUT /v1/tables/Limits/rows?swap=1", "[]").json()["warning"]
            .as_str()
            .unwrap()
            .contains("`swap`")
    );
    server.process.wait_to_say("unknown parameter `swap`");
    server.expect(400, "POST /v1/events?retrun=verdict", "{}");
}
