//! A recovery repeats what `max_ahead` decided, whatever the setting and the system's time are by then.

use std::time::Duration;

use lisep::{Engine, Storage, Timestamp};
use serde_json::json;

use crate::{config, copy_of, totals, with_total};

#[test]
fn events_and_rows_stay_accepted_or_rejected() {
    let (folder, hours) = (tempfile::tempdir().unwrap(), |hours: u64| Duration::from_secs(hours * 3600));
    let engine = with_total(Engine::open(config().max_ahead(hours(10)), Storage::directory(folder.path())).unwrap());
    engine.create_statements("ON INPUT INSERT INTO A SELECT r.* FROM Message m, UNNEST(m.rows) r", []).unwrap();
    let event = |n: i64, ahead: i64| json!({"n": n, "ts": Timestamp::now().as_micros() / 1000 + ahead * 3_600_000});
    engine.send_event("A", &event(1, 5)).unwrap();
    assert!(engine.send_event("A", &event(10, 20)).unwrap_err().to_string().contains("max_ahead"));
    assert!(engine.send_event("Message", &json!({"rows": [event(100, 20), event(1000, 6)]})).is_err());
    assert_eq!(totals(&engine), [1, 1001]);

    for config in [config(), config().max_ahead(hours(1)), config().max_ahead(hours(30))] {
        let copy = copy_of(folder.path());
        let engine = Engine::open(config, Storage::directory(copy.path())).unwrap();
        engine.send_event("A", &event(2, 0)).unwrap();
        assert_eq!(totals(&engine), [1, 1001, 1003]);
    }
}
