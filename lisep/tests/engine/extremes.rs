//! Numbers at the ends of their range, and zones that share a name with an offset.

use serde_json::json;

use crate::{run, threadless};

#[test]
fn an_aggregate_that_a_float_can_hold_is_given() {
    let cases: [(&str, &[f64], f64); 8] = [
        ("MEDIAN(x)", &[-1e308, 1e308], 0.0),
        ("PERCENTILE(x, 0.75)", &[-1.6e308, 1.6e308], 0.8e308),
        ("AVG(x)", &[f64::MAX, f64::MAX], f64::MAX),
        ("AVG(x)", &[1e308, 1.5e308, 0.5e308], 1e308),
        ("STDDEV(x)", &[-1e308, 0.0, 1e308], 1e308),
        ("STDDEV(x)", &[1e200, 2e200, 3e200], 1e200),
        ("STDDEV(x)", &[1e-200, 2e-200, 3e-200], 1e-200),
        ("STDDEV(x)", &[1.7e308, 1.7e308, 1.7e308], 0.0),
    ];
    for (aggregate, numbers, expected) in cases {
        for window in ["LAST", "BATCH"] {
            // The first window is full of ordinary numbers, and they must leave no trace.
            let numbers = numbers.iter().map(|_| &5.0).chain(numbers);
            let events: Vec<_> = numbers.map(|x| json!({"_type": "A", "x": x})).collect();
            let script = format!("SELECT {aggregate} FROM A {window} {}", events.len() / 2);
            let found = run(threadless(), &script, &events).pop().unwrap().1[0].as_f64();
            assert!(found.is_some_and(|found| (found - expected).abs() <= expected * 1e-14), "{script}: {found:?}");
        }
    }
}

#[test]
fn a_zone_setting_follows_the_database_and_a_date_its_abbreviation() {
    for (zone, time, utc) in [
        ("CET", "2024-07-01 12:00", "2024-07-01T10:00:00Z"),
        ("cet", "2024-01-01 12:00", "2024-01-01T11:00:00Z"),
        ("EET", "2024-07-01 12:00", "2024-07-01T09:00:00Z"),
        ("WET", "2024-07-01 12:00", "2024-07-01T11:00:00Z"),
        ("US/Eastern", "2024-07-01 12:00", "2024-07-01T16:00:00Z"),
        ("CEST", "2024-01-01 12:00", "2024-01-01T10:00:00Z"),
        ("CET", "2024-07-01 12:00 CET", "2024-07-01T11:00:00Z"),
    ] {
        let script = format!("SELECT ts = '{utc}' FROM A");
        assert_eq!(
            run(threadless().zone(zone), &script, &[json!({"_type": "A", "ts": time})])[0].1,
            [true],
            "{zone} {time}"
        );
    }
}

#[test]
fn the_zone_database_is_built_in() {
    assert!(jiff::tz::TimeZoneDatabase::bundled().get("Europe/Rome").is_ok());
}

/// In a debug build the search also asserts that it keeps no repetition but those of its matches.
#[test]
fn repetitions_that_fail_are_freed_and_the_one_that_passes_is_whole() {
    let types = ["A"; 30].into_iter().chain(["B"; 30]).chain(["C", "C", "D"]);
    let events: Vec<_> = types.zip(1..).map(|(name, n)| json!({"_type": name, "ts": n, "n": n})).collect();
    let rule = "EACH SEQ(A a, B b, C{1,} c, D) WHERE SUM(c.n) = a.n + b.n + 91 WITHIN 1 s DO SELECT a.n, b.n, c.n";
    let rows: Vec<_> = run(threadless(), rule, &events).into_iter().map(|(_, row)| row).collect();
    assert_eq!(rows, [[json!(1), json!(31), json!([61, 62])]]);
}

#[test]
fn a_join_with_later_clauses_expires_while_it_holds_events() {
    let script =
        "SELECT a.n FROM A a BATCH 3, B b BATCH 3 WHERE a.n > b.n ORDER BY a.n EXPIRES_ON '1970-01-01T00:00:01Z';
        SELECT n FROM C";
    let events = [json!({"_type": "A", "n": 1, "ts": 0}), json!({"_type": "C", "n": 2, "ts": 2000})];
    for config in crate::settings() {
        let rows = crate::run(config.time_unit(lisep::TimeUnit::Milliseconds), script, &events);
        assert_eq!(rows, [("s2".to_owned(), vec![json!(2)])]);
    }
}
