//! Webhooks, and through them what all sinks do.

use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use crate::hook::Hook;
use crate::support::{free_port, wait_for};
use crate::{Server, Site};

const RULES: &str = "CREATE STATEMENT s AS SELECT n, note FROM A";
const DATA: &[&str] = &["--data", "data"];
const LIST: &str = "GET /v1/sinks/webhook:s/set-aside";

fn settings(hook: &Hook, more: &str) -> String {
    format!("[[webhook]]\nurl = '{}'\nstatement = 's'\n{more}", hook.url())
}

fn send(server: &Server, numbers: impl IntoIterator<Item = u64>) {
    server.expect(200, "POST /v1/events", &String::from_iter(numbers.into_iter().map(|n| json!({"n": n}).to_string())));
}

fn wait_until(server: &Server, field: &str, value: Json) {
    wait_for(field, || {
        (server.expect(200, "GET /v1/sinks", "").json()[0].pointer(field) == Some(&value)).then_some(())
    });
}

#[test]
fn a_webhook_is_tried_until_it_takes_each_row_once() {
    let hook = Hook::new();
    let site = Site::new(RULES, &settings(&hook, "headers.x-secret = 's'"));
    let server = site.serve(DATA);
    send(&server, 1..=2);
    assert_eq!([500, 302, 400, 200, 503].map(|status| hook.give(status)), [1, 1, 1, 1, 2]);
    server.expect(409, "DELETE /v1/subscriptions/webhook:s", "");
    drop(server);
    hook.clear();

    let _server = site.serve(DATA);
    let call = hook.answer("204 ", "");
    assert_eq!((&call.json()["n"], call.header("x-secret")), (&json!(2), vec!["s"]));
}

#[test]
fn a_refused_row_is_listed_through_a_kill_until_it_is_resent_or_given_up() {
    let hook = Hook::new();
    let site = Site::new(RULES, &settings(&hook, "on_refusal = 'set_aside'"));
    let server = site.serve(DATA);
    send(&server, 1..=4);
    hook.answer("400 ", "no such\nchannel");
    assert_eq!([401, 429, 500, 422, 404, 200].map(|status| hook.give(status)), [2, 2, 2, 2, 3, 4]);
    server.process.wait_to_say("has set row 1 aside: it answered 400 Bad Request: no such channel");
    wait_until(&server, "/behind", json!(0));
    drop(server);

    let server = site.serve(DATA);
    let list = server.expect(200, LIST, "");
    assert_eq!((list.column("seq"), &list.column("row")[0]["n"]), (json!([1, 2, 3]), &json!(1)));
    assert_eq!(list.column("answer")[0], "it answered 400 Bad Request: no such channel");
    assert!(server.expect(200, "GET /metrics", "").text.contains("lisep_sink_set_aside{sink=\"webhook:s\"} 3"));
    let resend = |query: &str, answers: &[u16], status| {
        std::thread::scope(|scope| {
            let rows = scope.spawn(|| Vec::from_iter(answers.iter().map(|status| hook.give(*status))));
            server.expect(status, &format!("POST /v1/sinks/webhook:s/resend{query}"), "");
            rows.join().unwrap()
        })
    };
    assert_eq!(resend("?seq=2", &[200], 200), [2]);
    [("?seq=2", 404), ("", 400), ("?sequence=1", 400)]
        .iter()
        .for_each(|(query, status)| _ = resend(query, &[], *status));
    assert_eq!(resend("?all=true", &[503], 502), [1]);
    assert_eq!(resend("?all=true", &[409, 200], 502), [1, 3]);
    assert_eq!(server.expect(200, LIST, "").column("answer"), json!(["it answered 409 Conflict"]));
    server.expect(204, "DELETE /v1/sinks/webhook:s/set-aside?seq=1", "");
    drop(server);
    assert_eq!(site.serve(DATA).expect(200, LIST, "").text, "");
}

#[test]
fn a_stuck_sink_says_so_and_can_skip_its_row() {
    let hook = Hook::new();
    let site = Site::new(RULES, &settings(&hook, ""));
    let server = site.serve(&[]);
    send(&server, 1..=2);
    hook.give(400);
    server.process.wait_to_say(
        "is stuck at row 1, and will try again: it answered 400 Bad Request; POST /v1/sinks/webhook:s/skip?seq=1",
    );
    // The skip must also end this wait.
    hook.answer("429 \r\nRetry-After: 3000", "");
    wait_until(&server, "/stuck/answer", json!("it answered 429 Too Many Requests"));
    server.expect(409, "POST /v1/sinks/webhook:s/skip?seq=2", "");
    server.expect(404, "POST /v1/sinks/other/skip?seq=1", "");
    server.expect(204, "POST /v1/sinks/webhook:s/skip?seq=1", "");
    assert_eq!(hook.give(200), 2);
    wait_until(&server, "/behind", json!(0));
    assert_eq!(server.expect(200, LIST, "").column("seq"), json!([1]));
    server.process.wait_to_say("works again");
}

#[test]
fn the_next_try_is_no_sooner_than_retry_after() {
    let hook = Hook::new();
    let site = Site::new(RULES, &settings(&hook, "on_refusal = 'set_aside'"));
    let (server, started) = (site.serve(&[]), Instant::now());
    send(&server, [1]);
    hook.answer("403 \r\nRetry-After: 2", "");
    assert!(hook.give(200) == 1 && started.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_sink_that_starts_at_the_latest_leaves_out_history_once() {
    let (hook, site) = (Hook::new(), Site::new(RULES, ""));
    send(&site.serve(DATA), 1..=3);
    site.write("lisep.toml", &settings(&hook, "start = 'latest'"));
    let server = site.serve(DATA);
    send(&server, 4..=5);
    assert_eq!([200, 500].map(|status| hook.give(status)), [4, 5]);
    drop(server);
    hook.clear();
    let _server = site.serve(DATA);
    assert_eq!(hook.give(200), 5);
}

#[test]
fn a_column_is_sent_as_its_value_with_one_content_type() {
    let hook = Hook::new();
    let site = Site::new(RULES, &settings(&hook, "body = 'Note'"));
    let server = site.serve(&[]);
    server.expect(200, "POST /v1/events", r#"{"note": {"z": [1], "a": "é"}} {"n": 2} {"note": "a \"b\""}"#);
    let calls = [(); 2].map(|()| hook.answer("200 ", ""));
    assert_eq!(
        calls.each_ref().map(|call| (&*call.body, call.header("content-type"))),
        [(r#"{"z":[1],"a":"é"}"#, vec!["application/json"]), ("a \"b\"", vec!["text/plain; charset=utf-8"])]
    );
    assert_eq!(server.expect(200, LIST, "").column("answer"), json!(["its column `Note` is NULL"]));

    site.write("lisep.toml", &settings(&hook, "headers.content-TYPE = 'application/vnd.mine+json'"));
    let server = site.serve(&[]);
    send(&server, [1]);
    assert_eq!(hook.answer("200 ", "").header("content-type"), ["application/vnd.mine+json"]);

    site.write("lisep.toml", &settings(&hook, "body = 'notes'"));
    site.launch(&[]).wait_to_say("needs a column `notes`, and its statement has n, note");
}

#[test]
fn a_proxy_does_not_get_calls_to_loopback() {
    let (hook, proxy) = (Hook::new(), format!("http://127.0.0.1:{}", free_port()));
    let site = Site::new(RULES, &settings(&hook, ""));
    let server = Server::of(site.launch_with(&[], &[("HTTPS_PROXY", &proxy), ("NO_PROXY", ""), ("no_proxy", "")]));
    send(&server, [1]);
    assert_eq!(hook.give(200), 1);
}

#[test]
fn the_manuals_settings_are_taken() {
    let settings = crate::blocks_of("connectors.md", "toml").concat();
    let tls = settings.lines().find(|line| line.starts_with("tls")).unwrap();
    let closed = free_port().to_string();
    let settings = ["1883", "8883", "8443", "9093"]
        .iter()
        .fold(settings.replace(tls, ""), |all, port| all.replace(&format!(":{port}"), &format!(":{closed}")));
    let sinks = Site::new(RULES, &settings).serve(&[]).expect(200, "GET /v1/sinks", "").json();
    assert_eq!(sinks.as_array().unwrap().len(), 3);
}

#[test]
fn rows_that_no_sink_will_get_are_told_of() {
    let hook = Hook::new();
    let site = Site::new(RULES, &settings(&hook, "name = 'ops/pager'"));
    let server = site.serve(DATA);
    send(&server, [1]);
    hook.give(400);
    for n in [2, 3] {
        server.expect(204, "DELETE /v1/statements/s", "");
        server.expect(201, "PUT /v1/statements/s", "SELECT n FROM A");
        send(&server, [n]);
    }
    server.process.wait_to_say("sink `ops/pager` has yet to get to this `s`, and so will not get its 1 row");
    server.process.wait_to_say("POST /v1/sinks/ops%2Fpager/skip?seq=1");
    hook.answer("429 \r\nRetry-After: 3000", "");
    server.expect(204, "POST /v1/sinks/ops%2Fpager/skip?seq=1", "");
    assert_eq!(hook.answer("200 ", "").json()["n"], 3);
    drop(server);
    site.write("lisep.toml", "");
    site.serve(DATA).process.wait_to_say("ops%2Fpager has rows that were set aside by a sink that is gone");
}
