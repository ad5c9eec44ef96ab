//! Bodies that are not plain JSON, and adapters.

use std::io::Write;
use std::process::Command;

use serde_json::json;

use crate::Site;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).and_then(|()| packer.finish()).unwrap()
}

#[test]
fn headers_and_parameters_say_how_a_body_is_read() {
    let rules = "CREATE EVENT A (id TEXT, n FLOAT); CREATE TABLE K (id TEXT) KEY id; SELECT id, n FROM A";
    let site = Site::new(rules, "[server]\nmax_body = '100k'");
    let server = site.serve(&[]);
    let (csv, zipped) = (("Content-Type", "Text/CSV; charset=windows-1251"), ("Content-Encoding", "gzip"));
    let accepted =
        |call: &str, headers: &[_], body: &[u8]| server.call_with(call, headers, body).json()["accepted"].clone();
    assert_eq!(accepted("POST /v1/events", &[csv, zipped], &gzip(b"id;n\n1.10;1,5\n\xe4;2\n")), 2);
    assert_eq!(accepted("POST /v1/events", &[("Content-Type", "text/xml")], b"<all><a id='x' n='3'/></all>"), 1);
    assert_eq!(accepted("POST /v1/events?element=list", &[zipped], &gzip(br#"{"list": [{"n": 4}]}"#)), 1);
    assert_eq!(accepted("POST /v1/events?input_format=logfmt", &[], b"n=5 id=y"), 1);
    assert_eq!(accepted("POST /v1/events?pattern=(%3F%3Cn%3E.)(%3F%3Cid%3E.*)&continues=z", &[], b"6y\nz"), 1);
    assert_eq!(accepted("PUT /v1/tables/K/rows", &[csv], b"id\na\nb\n"), 2);
    assert_eq!(accepted("PUT /v1/tables/K/rows", &[csv], br#"[{"id": "c"}, {"id": "d"}]"#), 2);
    let rows = server.expect(200, "GET /v1/statements/s1/rows", "");
    assert_eq!(rows.column("id"), json!(["1.10", "д", "x", null, "y", "y\nz"]));
    assert_eq!(rows.column("n"), json!([1.5, 2.0, 3.0, 4.0, 5.0, 6.0]));

    let (large, sound) = (gzip(&b"{}\n".repeat(40_000)), gzip(b"{}\n{}\n"));
    for (status, call, headers, body, words) in [
        (413, "", &[zipped][..], &large[..], "unpacked"),
        (400, "", &[zipped], &sound[..sound.len() - 5], "damaged"),
        (400, "", &[], &sound, "Content-Encoding"),
        (400, "", &[], b"id,n\na,1\n", "text/csv"),
        (200, "", &[csv], b"id,na,one", "--data-binary"),
        (415, "", &[("Content-Encoding", "br")], b"{}", "gzip"),
        (400, "", &[csv], b"1,2\n3,4\n", "header"),
        (400, "?input_format=yaml", &[], b"{}", "the formats are"),
        (400, "?pattern=(", &[], b"{}", "unclosed"),
    ] {
        let answer = server.call_with(&format!("POST /v1/events{call}"), headers, body);
        assert!(answer.status == status && answer.text.contains(words), "{}: {}", answer.status, answer.text);
    }
    assert_eq!(server.expect(200, "GET /v1/statements/s1/rows", "").column("n"), rows.column("n"));
}

#[test]
fn a_batch_is_adapted_once_through_kills_and_replays() {
    for clock in [&[][..], &["--clock", "system"]] {
        let rules =
            "ON INPUT INSERT INTO R SELECT r.ts, r.v FROM M m, UNNEST(m.rs) r; SELECT SUM(v) AS total FROM R LAST 1 h";
        let (site, args) = (
            Site::new(&format!("CREATE EVENT R (ts TIMESTAMP, v INT); {rules}"), ""),
            [&["--data", "data"], clock].concat(),
        );
        let first = r#"{"_id": 1, "rs": [{"ts": 0, "v": 1}, {"ts": 1, "v": "x"}, {"ts": 3600000, "v": 2}]}"#;
        let server = site.serve(&args);
        let receipt = server.expect(200, "POST /v1/events", first).json();
        assert_eq!([&receipt["accepted"], &receipt["rejected"], &receipt["errors"][0]["index"]], [1, 1, 0]);
        drop(server);

        let server = site.serve(&args);
        server.expect(200, "POST /v1/events", &format!("{first}\n{}", r#"{"rs": [{"ts": 3600001, "v": 4}]}"#));
        let totals = server.expect(200, "GET /v1/statements/s2/rows", "").column("total");
        assert_eq!(totals, if clock.is_empty() { json!([1, 2, 6]) } else { json!([1, 3, 7]) });
        assert_eq!(server.expect(200, "GET /v1/types/R/events", "").column("v"), json!([1, 2, 4]));
        let replay =
            Command::new(crate::support::LISEP).args(["replay", "data", "rules.epl"]).current_dir(&site.0).output();
        let text = String::from_utf8(replay.unwrap().stdout).unwrap();
        assert_eq!(
            crate::Answer { status: 0, text, retry_after: false, warnings: String::new() }.column("total"),
            totals
        );
    }
}

#[test]
fn a_replay_chooses_rows_by_their_own_times_and_keeps_earlier_rows_of_tables() {
    let rules = "CREATE TABLE Top (id INT, top INT) KEY id; ON INPUT INSERT INTO Top SELECT id, top FROM M WHERE top > 0;
        ON INPUT INSERT INTO R SELECT id, t AS ts FROM M, UNNEST(times) t; SELECT ts, top FROM R JOIN Top t ON R.id = t.id";
    let site = Site::new(rules, "");
    let events = r#"{"id": 1, "top": 7} {"id": 1, "times": [1000, 2000, 3000]} {"id": 1, "times": [3500, 4000]}"#;
    site.serve(&["--data", "data"]).expect(200, "POST /v1/events", events);
    let period = ["--from", "1970-01-01T00:00:02Z", "--to", "1970-01-01T00:00:04Z"];
    let replay = Command::new(crate::support::LISEP)
        .args(["replay", "data", "rules.epl"])
        .args(period)
        .current_dir(&site.0)
        .output();
    let text = String::from_utf8(replay.unwrap().stdout).unwrap();
    assert_eq!(
        crate::Answer { status: 0, text, retry_after: false, warnings: String::new() }.column("top"),
        json!([7, 7, 7])
    );
}
