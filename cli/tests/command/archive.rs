//! `replay` and `export`, beside an engine that is writing.

use lisep::{Clock, Config, Engine, Late, Storage};
use serde_json::json;

use crate::lisep;

#[test]
fn a_directory_in_use_is_exported_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let engine =
        Engine::open(Config::default().clock(Clock::Event).track_causes(true), Storage::directory(path)).unwrap();
    let table = "CREATE TABLE Limits (k TEXT, most INT) KEY k;";
    engine
        .create_statements(
            &format!("{table} P = SEQ(A a, A b) USE NEXT WITHIN 1 h; CREATE STATEMENT rise AS SELECT b.n FROM P"),
            [],
        )
        .unwrap();
    engine.send_event("Limits", &json!({"k": "x", "most": 1})).unwrap();
    for n in 1..=3 {
        engine.send_event("A", &json!({"ts": format!("2026-01-01T00:0{n}:00Z"), "k": "x", "n": n})).unwrap();
    }
    engine.delete_row("Limits", &json!({"k": "x"})).unwrap();
    engine.send_event("A", &json!({"ts": "2026-01-01T00:04:00Z", "k": "x", "n": 4})).unwrap();
    engine.flush().and_then(|()| engine.sync()).unwrap();

    let exported =
        lisep(&["export", path, "--from", "2026-01-01 00:02", "--to", "2026-01-01 00:03"], "").expect(0, &[]);
    assert_eq!(
        exported.stdout,
        r#"{"_type":"A","_time":"2026-01-01T00:02:00Z","ts":"2026-01-01T00:02:00Z","k":"x","n":2}"#.to_owned() + "\n"
    );
    lisep(&["export", path], "").expect(0, &["1 deletion"]);

    let rule = format!("{table} SELECT a.n FROM A a JOIN Limits l ON a.k = l.k WHERE a.n > l.most");
    assert_eq!(lisep(&["replay", path, "-e", &rule], "").expect(0, &[]).rows(), json!([[2], [3]]));
    assert_eq!(lisep(&["replay", path, "-e", &rule, "--from", "2026-01-01T00:03:00Z"], "").rows(), json!([[3]]));

    let alert = lisep(&["export", path, "--rows", "rise", "--seq", "2", "--why"], "").expect(0, &[]);
    let alert: serde_json::Value = serde_json::from_str(&alert.stdout).unwrap();
    assert_eq!([&alert["_seq"], &alert["n"], &alert["_why"][0]["type"]], [&json!(2), &json!(3), &json!("P")]);
    assert_eq!([0, 1].map(|at| alert["_why"][0]["causes"][at]["event"]["n"].clone()), [2, 3]);
    lisep(&["export", path, "--rows", "rise", "--seq", "9"], "").expect(2, &["no such row"]);
    lisep(&["export", "files"], "").expect(2, &["data directory"]);
}

#[test]
fn a_replay_takes_late_events_as_the_directory_did_and_names_its_zone() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::default().clock(Clock::Event).late(Late::Now).zone("Europe/Berlin");
    let engine = Engine::open(config, Storage::directory(folder.path())).unwrap();
    [2, 1].into_iter().for_each(|ts| engine.send_event("A", &json!({"ts": ts})).unwrap());
    engine.flush().and_then(|()| engine.sync()).unwrap();

    let call = ["replay", folder.path().to_str().unwrap(), "-e", "SELECT COUNT(*) FROM A TUMBLE 1 d"];
    assert_eq!(lisep(&call, "").expect(0, &["--zone Europe/Berlin"]).rows(), json!([[2]]));
    assert_eq!(lisep(&[&call[..], &["--late", "skip"]].concat(), "").expect(1, &[]).rows(), json!([[1]]));
}
