//! Keyed state gives the sequential model's rows and notices however it is split, saved or bounded.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use lisep::{Config, Engine, Listener, Stage, listener};
use serde_json::json;

use crate::threadless;

/// Version 1's snapshots are of these and of `send`, so neither may change.
pub const RULES: &str = include_str!("keyed.epl");
const SCRIPTS: [&str; 3] = [RULES, include_str!("keyed-sql.epl"), include_str!("keyed-alarms.epl")];
const EVENTS: u64 = 3000;

/// A third of the events have one key, and another third one of ten. Several share each instant.
pub fn send(engine: &Engine, seed: u64, numbers: Range<u64>) {
    for number in numbers {
        let pick = |salt: u64, choices: u64| {
            let mixed = ((seed << 32) + number * 8 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
            (mixed.wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 33) % choices
        };
        let k = format!("a key that is not short {}", pick(0, [1, 10, 300][pick(1, 3) as usize]));
        let ts = 1000 + number / 4 + number / 1000 * 200 - if pick(2, 100) == 0 { 30 } else { 0 };
        let (v, t) = (pick(3, 100), format!("some text of number {}", pick(4, 7)));
        let sent = match pick(5, 20) {
            0 => engine.delete_row("T", &json!({"k": k})),
            1..=3 => engine.send_event("Read", &json!({"EPC": k, "Loc": pick(6, 5), "ts": ts})),
            kind => engine.send_event(
                ["A", "B", "C"][kind as usize % 3],
                &json!({"k": k, "g": pick(6, 3), "v": v, "t": t, "ts": ts}),
            ),
        };
        sent.unwrap();
    }
}

#[derive(Clone, Default)]
struct Outcome {
    frames: Arc<Mutex<Vec<String>>>,
    notices: Arc<Mutex<Vec<String>>>,
    figures: Vec<String>,
}

/// How an engine gives way to the next.
#[derive(Clone, Copy, Debug)]
enum Relay {
    Snapshot,
    /// It also saves them this many times on its way.
    Changes(u64),
}

impl Outcome {
    fn listener(&self) -> Listener {
        let frames = Arc::clone(&self.frames);
        listener(move |rows| {
            let rows = rows
                .iter()
                .map(|row| format!("{} {:?} {row} {}", row.sequence(), row.time(), row.input_causes().len()));
            frames.lock().unwrap().push(rows.collect::<Vec<_>>().join("; "));
        })
    }

    /// Each of the `configs` runs an equal part of the input.
    fn of(rules: &str, configs: &[Config], seed: u64, relay: Relay) -> Self {
        let (mut own, mut stored, part) = (Self::default(), Vec::new(), EVENTS / configs.len() as u64);
        for (config, start) in configs.iter().zip((0..).step_by(part as usize)) {
            let engine = if start == 0 {
                Engine::init(config.clone())
            } else {
                Engine::restore_changes(config.clone(), &stored, [own.listener()])
            }
            .unwrap();
            let notices = Arc::clone(&own.notices);
            engine.add_notice_listener(move |notice| notices.lock().unwrap().push(notice.to_string())).unwrap();
            if start == 0 {
                engine.create_statements(rules, [own.listener()]).unwrap();
            }
            let saves = if let Relay::Changes(saves) = relay { saves } else { 1 };
            for first in (start..start + part).step_by((part / saves) as usize) {
                send(&engine, seed, first..first + part / saves);
                // The rest of a shared window, or of a pool, goes on under another layout.
                if first + part / saves == EVENTS / 2 {
                    ["shares_it", "presence"].iter().for_each(|name| engine.remove_statement(name).unwrap());
                }
                if let Relay::Changes(_) = relay {
                    let changes = engine.snapshot_changes().unwrap();
                    stored.truncate(changes.builds_on);
                    stored.insert(0, changes.bytes);
                }
            }
            if start + part < EVENTS {
                let snapshot = engine.suspend().unwrap();
                stored = if let Relay::Snapshot = relay { vec![snapshot] } else { stored };
                continue;
            }
            engine.flush().unwrap();
            let figures = |own: &lisep::StatementStats| {
                format!("{} {:?}", own.id, [own.events, own.rows, own.bytes, own.forgotten, own.pending])
            };
            own.figures = engine.stats().statements.iter().map(figures).collect();
            own.figures.sort();
            engine.clean_up().unwrap();
        }
        own
    }

    /// A restored statement warns once more of what it had warned of, so warnings count only in an unbroken run.
    #[track_caller]
    fn assert_equals(&self, model: &Self, with_warnings: bool, what: &str) {
        let lists = |own: &Self| {
            let mut notices = own.notices.lock().unwrap().clone();
            notices.retain(|notice| with_warnings || notice.contains("max_") || notice.contains("was late"));
            [own.frames.lock().unwrap().clone(), notices, own.figures.clone()]
        };
        for (own, expected) in lists(self).iter().zip(lists(model)) {
            let same = own.iter().zip(&expected).take_while(|(a, b)| a == b).count();
            assert_eq!(own.get(same), expected.get(same), "{what}, after {same}");
        }
    }
}

/// Settings that change results.
fn models() -> [Config; 4] {
    [
        threadless(),
        threadless().track_causes(true).lateness(std::time::Duration::from_millis(5)),
        threadless().max_window_events(6).max_instances(4).max_matches(2).max_join_rows(5),
        threadless().max_memory(120_000),
    ]
}

fn trials() -> impl Iterator<Item = (&'static str, Config)> {
    SCRIPTS.into_iter().flat_map(|rules| models().map(|model| (rules, model)))
}

fn on(model: &Config, threads: usize, chunk: usize) -> Config {
    model.clone().threads(Stage::From, threads).threads(Stage::Join, threads % 3).chunk(chunk)
}

fn unbroken(rules: &str, config: Config, seed: u64) -> Outcome {
    Outcome::of(rules, &[config], seed, Relay::Changes(2))
}

#[test]
fn every_statement_gives_rows_and_says_whether_it_is_split() {
    SCRIPTS.into_iter().for_each(check_rows_and_splits);
}

fn check_rows_and_splits(rules: &str) {
    let engine = Engine::init(threadless()).unwrap();
    engine.create_statements(rules, []).unwrap();
    let explained = engine.explain();
    for statement in explained.split("\n\n").filter(|own| own.contains("\n  threads")) {
        let is_whole = ["whole_", "plain_", "fills"].iter().any(|start| statement.starts_with(start))
            || statement.contains("from       MATCH_RECOGNIZE\n");
        assert_eq!(statement.contains("threads    one, since"), is_whole, "{statement}");
    }
    assert!(explained.contains("threads    all of From's, split by k, g\n"));
    send(&engine, 0, 0..EVENTS);
    for own in engine.stats().statements.iter().filter(|own| !own.id.starts_with("table")) {
        assert!(own.rows > 10, "{}", own.id);
    }
}

#[test]
fn any_number_of_threads_gives_the_same() {
    for ((rules, model), seed) in trials().zip(0..) {
        let expected = unbroken(rules, model.clone(), seed);
        for (threads, chunk) in [(1, 2048), (2, 2048), (3, 1), (5, 130), (16, 1000)] {
            unbroken(rules, on(&model, threads, chunk), seed).assert_equals(
                &expected,
                true,
                &format!("model {seed} on {threads}"),
            );
        }
        unbroken(rules, model.clone().auto_threads(), seed).assert_equals(&expected, true, "auto");
    }
}

#[test]
fn stored_state_goes_on_at_any_other_number_of_threads() {
    for ((rules, model), seed) in trials().zip(10..) {
        let (expected, configs) =
            (unbroken(rules, model.clone(), seed), [3, 0, 16, 1, 2, 7].map(|threads| on(&model, threads, 200)));
        for relay in [Relay::Snapshot, Relay::Changes(1), Relay::Changes(25)] {
            Outcome::of(rules, &configs, seed, relay).assert_equals(
                &expected,
                false,
                &format!("model {seed} by {relay:?}"),
            );
        }
    }
}

#[test]
fn keys_of_two_kinds_draw_a_warning_whichever_shards_they_are_in() {
    let rules = "EACH SEQ(A, B) WHERE [k]; SELECT a.k FROM A a LAST 1 s JOIN B b LAST 1 s ON a.k = b.k;
        SELECT a.k FROM A a LAST 1 s JOIN B b LAST 1 s ON a.k = b.k AND a.ts = b.ts ONCE PER a.ts WITHIN 1 s";
    let engine = Engine::init(on(&threadless(), 16, 100)).unwrap();
    let notices = engine.subscribe_to_notices(10, lisep::WhenFull::Block).unwrap();
    engine.create_statements(rules, []).unwrap();
    engine
        .send_event("A", &json!({"k": 7, "ts": 1}))
        .and_then(|()| engine.send_event("B", &json!({"k": "7", "ts": 2})))
        .unwrap();
    engine.clean_up().unwrap();
    assert_eq!(notices.filter(|notice| notice.message().contains("mismatched types")).count(), 3);
}

#[test]
fn shards_whose_batches_fill_at_different_steps_keep_the_order() {
    let rules =
        "INSERT INTO X SELECT a.k AS k, a.n + b.n AS n FROM A a LAST 40 PER k JOIN A b LAST 40 PER k ON a.k = b.k;
        SELECT k, SUM(n) FROM X BATCH 7 PER k; SELECT n FROM A BATCH 2 PER k";
    let events: Vec<_> =
        (0..6000).map(|n| json!({"_type": "A", "k": if n % 3 > 0 { 0 } else { n % 31 }, "n": n})).collect();
    assert!(crate::run(on(&threadless(), 4, 6000), rules, &events) == crate::run(threadless(), rules, &events));
}

#[test]
fn no_event_is_late_for_a_statement_that_has_expired() {
    for window in ["TUMBLE 1 s", "LAST 1 s"] {
        let engine = Engine::init(on(&threadless(), 2, 1000)).unwrap();
        let rule = format!("SELECT COUNT(*) FROM A {window} EXPIRES_ON '1970-01-01T00:00:01Z'");
        engine.create_statements(&rule, []).unwrap();
        let events = [500, 400, 2000, 600, 700].map(|ts| json!({"ts": ts}));
        engine.sender("A").unwrap().send_slice(&events).and_then(|()| engine.flush()).unwrap();
        assert_eq!(engine.stats().late, 1);
    }
}
