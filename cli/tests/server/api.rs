//! The routes.

use serde_json::json;

use crate::Site;

#[test]
fn statements_take_events_and_give_numbered_rows() {
    let server = Site::new("CREATE EVENT A (n INT)", "").serve(&[]);
    server.process.wait_to_say("on the system clock");
    let mistake = server.expect(400, "PUT /v1/statements/big", "SELECT n\nFROM A FILTER m > 1").json();
    assert_eq!([&mistake["line"], &mistake["column"]], [2, 15]);
    server.expect(201, "PUT /v1/statements/big", "SELECT n FROM A FILTER n > 1");
    let mut live = server.follow("/v1/statements/big/rows", "");

    server.expect(200, "POST /v1/events", r#"{"n": 2}"#);
    server.expect(200, "POST /v1/events?type=A", "[{\"n\": 1},\n {\"n\": 3}]");
    let receipt =
        server.expect(200, "POST /v1/events", "{\"n\": \"x\"}\n{\"n\": \n{\"_type\": \"A\", \"n\": 4}\n").json();
    assert_eq!([&receipt["accepted"], &receipt["rejected"], &receipt["errors"][1]["line"]], [1, 2, 2]);
    server.expect(400, "POST /v1/events", "n,m");
    server.expect(400, "GET /v1/statements/big/rows?after=one", "");
    assert!(server.expect(405, "GET /v1/events", "").json()["error"].is_string());

    let rows = server.expect(200, "GET /v1/statements/big/rows?after=1", "");
    assert_eq!([rows.column("_seq"), rows.column("n")], [json!([2, 3]), json!([3, 4])]);
    assert_eq!(
        server.expect(200, "GET /v1/statements/big/rows?last=1&why=true", "").json()["_why"][0]["event"],
        json!({"n": 4})
    );
    assert_eq!(server.expect(200, "GET /v1/types/a/events?limit=3", "").column("n"), json!([2, 1, 3]));
    assert_eq!(live.next().unwrap()["n"], 2);
    assert_eq!(server.follow("/v1/statements/big/rows", "2").next().unwrap()["n"], 4);
    assert!(server.expect(200, "GET /metrics", "").text.contains("lisep_statement_rows_total{statement=\"big\"} 3\n"));

    server.expect(200, "PUT /v1/statements/big", "SELECT n * 2 AS n FROM A");
    server.expect(200, "POST /v1/events", r#"{"n": 5}"#);
    assert_eq!(server.expect(200, "GET /v1/statements", "").json()[0]["text"], "SELECT n * 2 AS n FROM A");
    server.expect(409, "DELETE /v1/types/A", "");
    server.expect(204, "DELETE /v1/statements/big", "");
    assert_eq!(live.map(|row| row["n"].clone()).collect::<Vec<_>>(), [3, 4, 10]);
    server.expect(404, "GET /v1/statements/big/rows", "");
    server.expect(204, "DELETE /v1/types/A", "");
}

#[test]
fn tables_and_contexts_are_managed_likewise() {
    let server = Site::new("", "").serve(&[]);
    server.expect(400, "PUT /v1/tables/T", "CREATE TABLE U (k INT) KEY k");
    server.expect(201, "PUT /v1/tables/T", "CREATE TABLE T (k INT, v TEXT) KEY k");
    server.expect(400, "PUT /v1/tables/T", "CREATE TABLE T (k TEXT) KEY k");
    server.expect(200, "PUT /v1/tables/T/rows", r#"[{"k": 1, "v": "a"}, {"k": 2, "v": "b"}, {"k": 1, "v": "c"}]"#);
    server.expect(200, "DELETE /v1/tables/T/rows", r#"{"k": 2}"#);
    assert_eq!(server.expect(200, "GET /v1/tables/T/rows", "").json(), json!({"k": 1, "v": "c"}));
    server.expect(201, "PUT /v1/contexts/shift", "CREATE CONTEXT shift INITIATOR S TERMINATOR E");
    assert_eq!(server.expect(200, "GET /v1/contexts", "").json()[0]["name"], "shift");
    ["contexts/shift", "tables/T"]
        .into_iter()
        .for_each(|path| drop(server.expect(204, &format!("DELETE /v1/{path}"), "")));
    server.expect(404, "GET /v1/tables/T/rows", "");
}

#[test]
fn every_route_in_the_description_is_served() {
    let server = Site::new("", "").serve(&[]);
    let description = server.expect(200, "GET /openapi.json", "").json();
    let text = description.to_string();
    for reference in text.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()) {
        assert!(description.pointer(reference).is_some(), "{reference}");
    }
    for (path, methods) in description["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let answer =
                server.call_with(&format!("{} {}", method.to_uppercase(), path.replace("{name}", "x")), &[], "");
            assert!(
                answer.status != 405 && answer.status < 500 && !answer.text.contains("no such route"),
                "{method} {path}"
            );
        }
    }
}

#[test]
fn the_tutorials_calls_give_its_alert() {
    let site = Site::new(include_str!("../../../examples/tutorial/rules.epl"), "");
    let server = site.serve(&["--data", "data"]);
    let calls =
        include_str!("../../../docs/tutorial.md").lines().filter_map(|line| line.strip_prefix("curl localhost:7878"));
    let call = |call: &str| match call.split_once(" -d ") {
        Some((path, body)) => server.expect(200, &format!("POST {path}"), body.trim_matches('\'')),
        None => server.expect(200, &format!("GET {call}"), ""),
    };
    assert_eq!(calls.map(call).collect::<Vec<_>>()[2].column("sensor"), json!(["kiln"]));
}

#[test]
fn an_event_that_mixes_utf8_with_other_bytes_is_rejected() {
    let site = Site::new("CREATE STATEMENT all AS SELECT name FROM A", "");
    let server = site.serve(&[]);
    let post = |body: &[u8]| server.call_with("POST /v1/events", &[], body);
    for between in ["", "\n"] {
        let mixed = post(&[b"{\"name\": \"caf\xc3\xa9\",", between.as_bytes(), b"\"x\": \"\xff\"}"].concat());
        assert!(mixed.status == 400 && mixed.text.contains("mixes UTF-8"), "{}", mixed.text);
    }
    let guessed = post(b"[{\"name\": \"caf\xc3\xa9\"}, {\"name\": \"th\xe9\"}]");
    assert!(guessed.json()["warning"].as_str().unwrap().contains("Windows-1252"));
    assert_eq!(server.expect(200, "GET /v1/statements/all/rows", "").column("name"), json!(["café", "thé"]));
}

#[test]
fn misspelt_names_are_reported_after_a_while() {
    let rules = "SELECT out.pdo, out.pod, valeu FROM Alarm; SELECT n FROM Raeding; SELECT n FROM Reading";
    let server = Site::new(rules, "").serve(&[]);
    server.expect(200, "POST /v1/events?type=Alarm", r#"{"out": {"pod": "web"}, "value": 1}"#);
    server.expect(200, "POST /v1/events?type=Reading", r#"{"n": 1}"#);
    server.expect(201, "PUT /v1/statements/new", "SELECT untried FROM Alarm");
    server.process.wait_to_say("out.pdo");
    let stats = server.expect(200, "GET /v1/stats", "").json();
    let notices: Vec<_> = stats["notices"].as_array().unwrap().iter().map(|own| own["message"].to_string()).collect();
    assert_eq!(notices.len(), 3, "{notices:?}");
    for (notice, name) in notices.iter().zip(["`out.pdo`", "`valeu`", "`Raeding`"]) {
        assert!(notice.contains(name), "{notice}");
    }
}
