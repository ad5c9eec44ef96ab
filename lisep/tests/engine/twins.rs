//! Each incremental operator beside a twin that recomputes everything from the whole history.

use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::{run, seeded, threadless};

#[derive(Debug, Clone, Copy)]
struct Event {
    side: usize,
    n: usize,
    k: i64,
    v: Option<f64>,
    ts: i64,
}

fn streams() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((0..2_usize, 0..3_i64, prop::option::weighted(0.85, -8..8), 0..5_i64), 0..80).prop_map(
        |drawn| {
            let mut ts = 0;
            let events = drawn.into_iter().enumerate().map(|(n, (side, k, halves, gap))| {
                ts += gap;
                Event { side, n, k, v: halves.map(|halves| f64::from(halves) / 2.0), ts }
            });
            events.collect()
        },
    )
}

/// Whole values are sent as integers, so that both kinds of number meet.
fn rows_of(script: &str, events: &[Event], types: [&str; 2]) -> Vec<Vec<Json>> {
    let number = |v: f64| if v.fract() == 0.0 { json!(v as i64) } else { json!(v) };
    let mut sent: Vec<_> = events
        .iter()
        .map(|e| json!({"_type": types[e.side], "n": e.n, "k": e.k, "v": e.v.map(number), "ts": e.ts}))
        .collect();
    sent.push(json!({"_type": "Later", "ts": 1_000_000}));
    run(threadless(), script, &sent).into_iter().map(|(_, values)| values).collect()
}

fn is_close(a: &Json, b: &Json) -> bool {
    match (a.as_array().zip(b.as_array()), a.as_f64().zip(b.as_f64())) {
        (Some((a, b)), _) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b)),
        (_, Some((a, b))) => (a - b).abs() < 1e-9,
        _ => a == b,
    }
}

#[track_caller]
fn assert_rows(got: Vec<Vec<Json>>, expected: impl IntoIterator<Item = Json>) {
    let (got, expected) = (json!(got), expected.into_iter().collect());
    assert!(is_close(&got, &expected), "got {got}\nnot {expected}");
}

const AGGREGATES: &str = "COUNT(*), COUNT(v), COUNT(DISTINCT v), SUM(v), AVG(v), MIN(v), MAX(v), STDDEV(v), MEDIAN(v),
    PERCENTILE(v, 0.9), FIRST(v), LAST(v), COLLECT(v), COLLECT(DISTINCT v)";

fn aggregates<'a>(events: impl IntoIterator<Item = &'a Event>) -> Json {
    let all: Vec<_> = events.into_iter().map(|event| event.v).collect();
    let values: Vec<f64> = all.iter().flatten().copied().collect();
    let distinct: Vec<_> =
        values.iter().enumerate().filter(|(at, v)| !values[..*at].contains(v)).map(|(_, v)| v).collect();
    if values.is_empty() {
        return json!([all.len(), 0, 0, null, null, null, null, null, null, null, null, null, null, null]);
    }
    let (mut sorted, count, sum) = (values.clone(), values.len() as f64, values.iter().sum::<f64>());
    sorted.sort_by(f64::total_cmp);
    let at =
        |place: f64| sorted[place as usize] * (1.0 - place.fract()) + sorted[place.ceil() as usize] * place.fract();
    let deviation =
        (count > 1.0).then(|| (values.iter().map(|v| (v - sum / count).powi(2)).sum::<f64>() / (count - 1.0)).sqrt());
    let (median, high) = (at(0.5 * (count - 1.0)), at(0.9 * (count - 1.0)));
    json!([
        all.len(),
        count,
        distinct.len(),
        sum,
        sum / count,
        sorted[0],
        sorted.last(),
        deviation,
        median,
        high,
        values[0],
        values.last(),
        values,
        distinct
    ])
}

/// Each of the aggregates over this window.
fn over(window: String) -> Vec<String> {
    AGGREGATES.split_inclusive(')').map(|call| format!("{} OVER ({window})", call.trim_start_matches(','))).collect()
}

/// In order of first appearance.
fn by_key(events: &[Event]) -> Vec<Vec<Event>> {
    let firsts = events.iter().enumerate().filter(|(at, event)| events[..*at].iter().all(|other| other.k != event.k));
    firsts.map(|(_, first)| events.iter().filter(|event| event.k == first.k).copied().collect()).collect()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn sliding_aggregates(events in streams(), size in 1..12_usize, (by_time, per_key, excluding) in any::<(bool, bool, bool)>()) {
        let window = format!("LAST {size} {} {} {}", if by_time { "ms" } else { "" }, if per_key { "PER k" } else { "" }, if excluding { "EXCLUDING CURRENT" } else { "" });
        let passes = |event: &&Event| !event.n.is_multiple_of(5);
        let expected = events.iter().filter(passes).map(|now| {
            let mut held: Vec<_> = events[..now.n + usize::from(!excluding)].iter().filter(|old| !per_key || old.k == now.k).collect();
            if by_time { held.retain(|old| now.ts - old.ts < size as i64) } else { held = held.split_off(held.len().saturating_sub(size)) }
            aggregates(held.into_iter().filter(passes).filter(|old| old.k == now.k))
        });
        assert_rows(rows_of(&format!("SELECT {AGGREGATES} FROM A {window} WHERE n % 5 != 0 GROUP BY k"), &events, ["A"; 2]), expected);
    }

    #[test]
    fn frames_on_a_stream(events in streams(), frames in prop::collection::vec((0..4_usize, 0..9_usize, 0..4_usize, any::<bool>()), 1..4)) {
        let passes = |event: &&Event| !event.n.is_multiple_of(5);
        let columns = frames.iter().flat_map(|&(kind, reach, lag, per_key)| {
            let frame = match kind {
                0 => format!("ROWS BETWEEN UNBOUNDED PRECEDING AND {lag} PRECEDING"),
                1 => format!("ROWS BETWEEN {} PRECEDING AND {lag} PRECEDING", reach + lag),
                _ => format!("RANGE {reach} ms PRECEDING {}", if kind == 3 { "EXCLUDE CURRENT ROW" } else { "" }),
            };
            over(format!("{} {frame}", if per_key { "PARTITION BY k" } else { "" }))
        });
        let expected = events.iter().filter(passes).map(|now| {
            let results = frames.iter().map(|&(kind, reach, lag, per_key)| {
                let so_far: Vec<_> = events[..=now.n].iter().filter(passes).filter(|old| !per_key || old.k == now.k).collect();
                let is_in = |(at, old): &(usize, &&Event)| match (kind, so_far.len() - 1 - at) {
                    (0, back) => back >= lag,
                    (1, back) => (lag..=lag + reach).contains(&back),
                    (_, back) => now.ts - old.ts <= reach as i64 && back >= kind - 2,
                };
                aggregates(so_far.iter().enumerate().filter(is_in).map(|(_, old)| *old))
            });
            results.flat_map(|own| own.as_array().unwrap().clone()).collect::<Json>()
        });
        let columns: Vec<_> = columns.enumerate().map(|(at, column)| format!("{column} AS c{at}")).collect();
        assert_rows(rows_of(&format!("SELECT {} FROM A WHERE n % 5 != 0", columns.join(", ")), &events, ["A"; 2]), expected);
    }

    #[test]
    fn frames_in_a_batch(events in streams(), unit in 0..3_usize, start in -4..4_i64, length in 0..6_i64, exclude in 0..4_usize) {
        let bound = |at: i64| format!("{} {}", at.abs(), if at < 0 { "PRECEDING" } else { "FOLLOWING" });
        let (word, left_out) = (["ROWS", "RANGE", "GROUPS"][unit], ["NO OTHERS", "CURRENT ROW", "GROUP", "TIES"][exclude]);
        let frame = format!("PARTITION BY k ORDER BY EPOCH_MS(ts) {word} BETWEEN {} AND {} EXCLUDE {left_out}", bound(start), bound(start + length));
        let expected = events.iter().map(|now| {
            let own: Vec<_> = events.iter().filter(|other| other.k == now.k).collect();
            let place = |of: &Event| match unit {
                0 => own.iter().filter(|other| other.n < of.n).count() as i64,
                1 => of.ts,
                _ => own.chunk_by(|a, b| a.ts == b.ts).filter(|peers| peers[0].ts < of.ts).count() as i64,
            };
            let is_left_out = |of: &Event| [false, of.n == now.n, of.ts == now.ts, of.ts == now.ts && of.n != now.n][exclude];
            aggregates(own.iter().copied().filter(|other| (start..=start + length).contains(&(place(other) - place(now))) && !is_left_out(other)))
        });
        assert_rows(rows_of(&format!("SELECT {} FROM A BATCH 100", over(frame).join(", ")), &events, ["A"; 2]), expected);
    }

    #[test]
    fn hopping_and_tumbling_aggregates(events in streams(), length in 1..25_i64, every in 1..12_i64) {
        let windows = (-30..400).filter(|start| start % every == 0).map(|start| events.iter().filter(|e| (start..start + length).contains(&e.ts)).copied().collect::<Vec<_>>());
        let expected = windows.flat_map(|window| by_key(&window)).map(|group| aggregates(&group));
        assert_rows(rows_of(&format!("SELECT {AGGREGATES} FROM A HOP {length} ms EVERY {every} ms GROUP BY k"), &events, ["A"; 2]), expected);
    }

    #[test]
    fn sessions(events in streams(), gap in 1..10_i64) {
        let mut runs: Vec<Vec<Event>> = by_key(&events).iter().flat_map(|own| own.chunk_by(|a, b| b.ts - a.ts < gap).map(<[_]>::to_vec)).collect();
        runs.sort_by_key(|run| (run[run.len() - 1].ts, run[0].n));
        assert_rows(rows_of(&format!("SELECT {AGGREGATES} FROM A SESSION {gap} ms PER k"), &events, ["A"; 2]), runs.iter().map(aggregates));
    }

    #[test]
    fn previous_values(events in streams(), length in 1..20_i64) {
        let expected = events.iter().map(|now| {
            let back = |steps: usize| events[..now.n].iter().rev().filter(|old| old.k == now.k && now.ts - old.ts < length).nth(steps - 1);
            json!([back(1).map(|old| old.v), back(3).map(|old| old.n)])
        });
        assert_rows(rows_of(&format!("SELECT PREV(v), PREV(n, 3) FROM A LAST {length} ms PER k"), &events, ["A"; 2]), expected);
    }

    #[test]
    fn once(events in streams(), length in 1..20_i64) {
        let mut passed: Vec<Event> = Vec::new();
        for now in &events {
            passed.extend(passed.iter().all(|old| old.k != now.k || now.ts - old.ts >= length).then_some(now));
        }
        assert_rows(rows_of(&format!("SELECT n FROM A ONCE PER k WITHIN {length} ms"), &events, ["A"; 2]), passed.iter().map(|e| json!([e.n])));
    }

    #[test]
    fn sliding_joins(events in streams(), length in 1..30_i64, count in 1..8_usize, is_hashed in any::<bool>()) {
        let expected = events.iter().flat_map(|now| {
            let side = |side| events[..=now.n].iter().filter(move |old| old.side == side);
            let right: Vec<_> = side(1).skip(side(1).count().saturating_sub(count)).collect();
            let pairs = side(0).filter(|a| now.ts - a.ts < length).flat_map(|a| right.iter().map(move |b| (a, *b)));
            pairs.filter(|(a, b)| a.n.max(b.n) == now.n && a.v.is_some() && a.v == b.v).map(|(a, b)| json!([a.n, b.n])).collect::<Vec<_>>()
        });
        let on = if is_hashed { "a.v = b.v" } else { "a.v <= b.v AND a.v >= b.v" };
        assert_rows(rows_of(&format!("SELECT a.n, b.n FROM A a LAST {length} ms JOIN B b LAST {count} ON {on}"), &events, ["A", "B"]), expected);
    }

    #[test]
    fn left_rows_that_never_had_a_partner(events in streams(), length in 1..10_i64) {
        let is_alone = |a: &&Event| a.side == 0 && events.iter().all(|b| b.side == 0 || b.k != a.k || a.ts.abs_diff(b.ts) >= length as u64);
        let script = format!("SELECT a.n FROM A a LAST {length} ms LEFT JOIN B b LAST {length} ms ON a.k = b.k WHERE b.n IS NULL");
        assert_rows(rows_of(&script, &events, ["A", "B"]), events.iter().filter(is_alone).map(|a| json!([a.n])));
    }

    #[test]
    fn tables(events in streams()) {
        let latest = |now: &Event| events[..now.n].iter().rfind(|row| row.side == 1 && row.k == now.k).filter(|row| row.v > Some(0.0));
        let script = "CREATE TABLE T (n INT, k INT, v FLOAT) KEY k; SELECT a.n, t.n FROM A a LEFT JOIN T t FILTER t.v > 0 ON a.k = t.k";
        assert_rows(rows_of(script, &events, ["A", "T"]), events.iter().filter(|e| e.side == 0).map(|a| json!([a.n, latest(a).map(|row| row.n)])));
    }

    #[test]
    fn the_filter_index(events in streams(), filters in prop::collection::vec((0..5_usize, -8..8), 1..40)) {
        let script: String = filters.iter().enumerate().map(|(at, (test, halves))| {
            format!("SELECT {at} AS rule, n FROM A FILTER {} {} v;", f64::from(*halves) / 2.0, ["=", "<", "<=", ">", ">="][*test])
        }).collect();
        let passes = |c: f64, test: usize, v: f64| [c == v, c < v, c <= v, c > v, c >= v][test];
        let expected = events.iter().flat_map(|event| {
            let passed = filters.iter().enumerate().filter(move |(_, (test, halves))| event.v.is_some_and(|v| passes(f64::from(*halves) / 2.0, *test, v)));
            passed.map(move |(at, _)| json!([at, event.n]))
        });
        assert_rows(rows_of(&script, &events, ["A"; 2]), expected);
    }
}
