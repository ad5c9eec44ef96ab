//! Alarms and the absences that follow them, beside a twin that looks at every millisecond and keeps every event.

use std::collections::BTreeMap;
use std::sync::mpsc;

use lisep::{Config, Engine, NoticeKind, Stage, Timestamp, WhenFull, listener};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value as Json, json};

use crate::{run, seeded, threadless};

/// Each row's time in milliseconds, and then its values. With `restores`, a snapshot is taken after every so many events.
pub fn timed_rows(config: &Config, script: &str, events: &[Json], until: Option<i64>, restores: usize) -> Vec<Json> {
    let (sender, rows) = mpsc::channel();
    let record = listener(move |rows| {
        for row in rows {
            let time = json!(row.time().unwrap().as_micros() / 1000);
            sender.send([time].into_iter().chain(row.values().iter().map(|value| json!(value))).collect()).unwrap();
        }
    });
    let mut engine = Engine::init(config.clone()).unwrap();
    let made = engine.create_statements(script, []).unwrap_or_else(|error| panic!("{error}\n{script}"));
    let last = made.last().unwrap().id().clone();
    engine.add_statement_listener(&last, record.clone()).unwrap();
    for (event, number) in events.iter().zip(1..) {
        engine.send_event(event["_type"].as_str().unwrap_or("A"), event).unwrap();
        if restores > 0 && number % restores == 0 {
            engine = Engine::restore(config.clone(), &engine.suspend().unwrap(), []).unwrap();
            engine.add_statement_listener(&last, record.clone()).unwrap();
        }
    }
    until.into_iter().for_each(|time| engine.advance_time(Timestamp::from_micros(time * 1000).unwrap()).unwrap());
    engine.clean_up().unwrap();
    rows.try_iter().collect()
}

#[derive(Debug, Clone, Copy)]
struct Event {
    n: usize,
    k: i64,
    v: i64,
    ts: i64,
}

type Test = (&'static str, fn(&[Event], &Event) -> bool);

/// Each is given the window and the latest event.
const ON_A_WINDOW: [Test; 8] = [
    ("COUNT(*) = 0", |held, _| held.is_empty()),
    ("COUNT(*) < 1 AND v > 1", |held, latest| held.is_empty() && latest.v > 1),
    ("0 < COUNT(*)", |held, _| !held.is_empty()),
    ("COUNT(*) = 1", |held, _| held.len() == 1),
    ("COUNT(*) >= 2", |held, _| held.len() >= 2),
    ("SUM(v) > 6", |held, _| held.iter().map(|own| own.v).sum::<i64>() > 6),
    ("MAX(v) < 3", |held, _| held.iter().map(|own| own.v).max().is_some_and(|most| most < 3)),
    ("COUNT_IF(v > 3) > 0 OR latest.v = 0", |held, latest| held.iter().any(|own| own.v > 3) || latest.v == 0),
];
const ON_AN_EVENT: [Test; 2] = [("v > 1", |_, event| event.v > 1), ("v = 0", |_, event| event.v == 0)];

#[derive(Debug, Clone)]
struct Alarm {
    /// Its length, and whether it has a filter.
    window: Option<(i64, bool)>,
    condition: usize,
    until: Option<usize>,
    lasting: Option<i64>,
    idle: Option<i64>,
    repeat: Option<i64>,
    has_total: bool,
}

#[derive(Default)]
struct Key {
    events: Vec<Event>,
    /// The last that came outside an episode.
    last_outside: usize,
    episode: Option<Episode>,
}

#[derive(Clone, Copy)]
struct Episode {
    /// Its start, whether an event brought that, and its key's `last_outside`.
    began: (i64, bool, usize),
    /// `None` until it is active.
    repeats: Option<i64>,
}

impl Alarm {
    fn test(&self, number: usize) -> Test {
        if self.window.is_some() { ON_A_WINDOW[number] } else { ON_AN_EVENT[number % 2] }
    }

    fn script(&self) -> String {
        let clause = |word: &str, length: Option<i64>| length.map_or(String::new(), |own| format!(" {word} {own} ms"));
        let condition = self.test(self.condition).0;
        let start = match self.window {
            Some((length, has_filter)) => {
                format!("A{} LAST {length} ms HAVING {condition}", if has_filter { "(v != 2)" } else { "" })
            }
            None => format!("A({condition})"),
        };
        let until = self.until.map_or(String::new(), |until| format!(" UNTIL {}", self.test(until).0));
        let times =
            [clause("REPEAT EVERY", self.repeat), clause("FOR", self.lasting), clause("IDLE", self.idle)].concat();
        let (total, repeats) = (if self.has_total { "SUM(v)" } else { "v" }, self.repeat.map_or("0", |_| "repeats"));
        format!(
            "X = {start} PER k{until}{times} WITH w = {total}; SELECT k, active, EPOCH_MS(since), latest.n, {repeats}, w FROM X"
        )
    }

    /// Lets time, or the event that has just come, act on one key.
    fn act(&self, key: &mut Key, now: i64, has_event: bool) -> Option<(Episode, Json)> {
        let (latest, length) = (*key.events.last()?, self.window.map_or(0, |(length, _)| length));
        let has_departure = length > 0 && key.events.iter().any(|event| event.ts + length == now);
        let held: Vec<_> = key.events.iter().copied().filter(|event| event.ts + length > now).collect();
        let is_idle = self.idle.is_some_and(|idle| latest.ts + idle == now);
        let is_active = key.episode.is_some_and(|own| own.repeats.is_some());
        let holds = match self.until.filter(|_| is_active) {
            _ if is_idle => false,
            _ if !has_event && !has_departure => key.episode.is_some(),
            Some(until) => !self.test(until).1(&held, &latest),
            None => self.test(self.condition).1(&held, &latest),
        };
        let given = if holds {
            let episode =
                key.episode.get_or_insert(Episode { began: (now, has_event, key.last_outside), repeats: None });
            let (raised, next) =
                (episode.began.0 + self.lasting.unwrap_or(0), episode.repeats.map_or(0, |own| own + 1));
            let is_due = (next == 0 || self.repeat.is_some()) && now == raised + next * self.repeat.unwrap_or(0);
            episode.repeats = is_due.then_some(next).or(episode.repeats);
            is_due.then_some(*episode)
        } else {
            key.episode.take().filter(|_| is_active)
        };
        if is_idle || (key.episode.is_none() && held.is_empty()) {
            key.events.clear();
        }
        let total = if self.has_total { held.iter().map(|own| own.v).reduce(|a, b| a + b) } else { Some(latest.v) };
        given.map(|own| (own, json!([now, latest.k, holds, own.began.0, latest.n, own.repeats, total])))
    }

    fn rows(&self, events: &[Event], until: i64) -> Vec<Json> {
        let (mut keys, mut rows) = (BTreeMap::<i64, Key>::new(), Vec::new());
        for now in 0..=until {
            let mut due: Vec<_> = keys.values_mut().filter_map(|key| self.act(key, now, false)).collect();
            due.sort_by_key(|(episode, _)| episode.began);
            rows.extend(due.into_iter().map(|(_, row)| row));
            let enters = |event: &&Event| event.ts == now && !(matches!(self.window, Some((_, true))) && event.v == 2);
            for event in events.iter().filter(enters) {
                let key = keys.entry(event.k).or_default();
                key.events.push(*event);
                key.last_outside = if key.episode.is_none() { event.n } else { key.last_outside };
                rows.extend(self.act(key, now, true).map(|(_, row)| row));
            }
        }
        rows
    }
}

fn streams() -> impl Strategy<Value = Vec<Event>> {
    let gaps = prop_oneof![3 => Just(0), 5 => 1..4_i64, 1 => 5..40_i64];
    prop::collection::vec((0..4_i64, 0..6_i64, gaps), 0..60).prop_map(|drawn| {
        let event = |ts: &mut i64, (n, (k, v, gap))| Some(Event { n, k, v, ts: std::mem::replace(ts, *ts + gap) });
        drawn.into_iter().enumerate().scan(0, event).collect()
    })
}

fn alarms() -> impl Strategy<Value = Alarm> {
    let maybe = |chance, most: i64| prop::option::weighted(chance, 1..most);
    let window = prop::option::weighted(0.8, (prop_oneof![1..12_i64, Just(40)], prop::bool::weighted(0.3)));
    let tests = (0..8_usize, prop::option::weighted(0.3, 0..8_usize), prop::bool::weighted(0.3));
    (window, tests, maybe(0.5, 8), maybe(0.4, 30), maybe(0.5, 9)).prop_map(
        |(window, (condition, until, has_total), lasting, idle, repeat)| {
            let (lasting, has_total) = (lasting.or(window.is_none().then_some(2)), has_total && window.is_some());
            Alarm { window, condition, until, lasting, idle, repeat, has_total }
        },
    )
}

fn sent(events: &[Event], event_type: impl Fn(&Event) -> &'static str) -> Vec<Json> {
    events
        .iter()
        .map(|own| json!({"_type": event_type(own), "n": own.n, "k": own.k, "v": own.v, "ts": own.ts}))
        .collect()
}

#[test]
fn alarms_equal_their_twin_whole_split_and_restored() {
    let rows_met = std::cell::Cell::new(0);
    let outcome = TestRunner::new(seeded(600)).run(&(alarms(), streams(), 0..4_usize), |(alarm, events, way)| {
        let until = events.last().map_or(0, |last| last.ts) + 60;
        let config = threadless().threads(Stage::From, [0, 3, 0, 2][way]).track_causes(way == 2);
        let rows = timed_rows(&config, &alarm.script(), &sent(&events, |_| "A"), Some(until), [0, 0, 3, 17][way]);
        rows_met.set(rows_met.get() + rows.len());
        prop_assert_eq!(rows, alarm.rows(&events, until), "{}", alarm.script());
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(rows_met.get() > 10_000, "{rows_met:?}");
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn an_absence_counts_from_the_end(events in streams(), lasting in 1..12_i64, within in prop::option::of(1..9_i64), way in 0..3_usize) {
        let kind = |event: &Event| ["A", "A", "B", "B", "X", "X"][event.v as usize];
        let of = |name, key| events.iter().filter(move |own| kind(own) == name && own.k == key);
        let is_alone = |b: &&Event| kind(b) == "B" && !of("X", b.k).any(|x| x.n > b.n && x.ts - b.ts < lasting);
        let expected = events.iter().filter(is_alone).flat_map(|b| {
            of("A", b.k).filter(move |a| a.n < b.n && within.is_none_or(|within| b.ts - a.ts < within)).map(move |a| json!([b.ts + lasting, a.n, b.n]))
        });
        let bound = within.map_or(String::new(), |within| format!("WITHIN {within} ms"));
        let script = format!("EACH SEQ(A a, B b, NOT X FOR {lasting} ms) WHERE [k] {bound} DO SELECT a.n, b.n");
        let config = threadless().threads(Stage::From, [0, 3, 0][way]).optimise_patterns(way < 2);
        prop_assert_eq!(timed_rows(&config, &script, &sent(&events, kind), Some(10_000), [0, 7, 0][way]), expected.collect::<Vec<_>>());
    }
}

#[test]
fn latest_is_the_event_as_it_came_whatever_its_fields() {
    let event = |n: usize| {
        let k =
            [json!(n % 5), json!((n % 5) as f64), json!(format!("a key that is not short {}", n % 5))][n % 3].clone();
        json!({"_type": "A", format!("f{}", n % 90): n % 7, "k": k, "ts": n * 10})
    };
    let events: Vec<_> = (0..400).map(event).collect();
    let script = "X = A LAST 5 ms HAVING COUNT(*) = 0 PER k; SELECT latest FROM X FILTER active";
    let latest = |config| timed_rows(&config, script, &events, Some(5000), 150).into_iter().map(|row| row[1].clone());
    let whole = run(threadless(), "SELECT a FROM A a", &events).into_iter().map(|(_, mut values)| values.remove(0));
    assert_eq!(Vec::from_iter(latest(threadless())), Vec::from_iter(whole));
}

#[test]
fn a_jump_of_years_is_cut_off_and_told_once() {
    const YEARS: i64 = 70 * 365 * 86_400_000;
    let scripts = [
        ("X = A LAST 1 s HAVING COUNT(*) = 0 PER k REPEAT EVERY 1 s", 2 * 2000 + 1),
        ("SELECT k, COUNT(*) FROM A TUMBLE 1 s PER k INCLUDING EMPTY", 2 * 2000),
        // It ends long before the limit, so nothing is cut off.
        ("X = A LAST 1 s HAVING COUNT(*) = 0 PER k IDLE 5 s REPEAT EVERY 1 s", 5 * 2000),
    ];
    for ((script, rows), threads) in scripts.into_iter().flat_map(|own| [(own, 0), (own, 3)]) {
        let engine = Engine::init(threadless().threads(Stage::From, threads)).unwrap();
        let notices = engine.subscribe_to_notices(10_000, WhenFull::Block).unwrap();
        engine.create_statements(script, []).unwrap();
        (0..2000).for_each(|k| engine.send_event("A", &json!({"k": k, "ts": k / 4})).unwrap());
        engine.send_event("A", &json!({"k": 0, "ts": YEARS})).and_then(|()| engine.flush()).unwrap();
        assert_eq!(engine.stats().statements[0].rows, rows, "{script}");
        let kinds = std::iter::from_fn(|| notices.try_recv()).map(|notice| notice.kind());
        let told: Vec<_> = kinds.filter(|kind| *kind != NoticeKind::Warning).collect();
        assert_eq!(told, Vec::from_iter((!script.contains("IDLE")).then_some(NoticeKind::Limit)), "{script}");
    }
}

#[test]
fn an_alarm_is_not_tested_while_its_window_lacks_events() {
    let events: Vec<_> = (0..5).map(|ts| json!({"ts": ts})).collect();
    let script = "X = A LAST 10 ms HAVING COUNT(*) >= 2 WITH n = COUNT(*); SELECT active, n FROM X";
    let rows = timed_rows(&threadless().max_window_events(2), script, &events, Some(20), 1);
    assert_eq!(rows, [json!([1, true, 2]), json!([13, false, 1])]);
}

#[test]
fn an_alarms_causes_are_the_event_that_began_it_and_the_latest() {
    let engine = Engine::init(threadless().track_causes(true)).unwrap();
    let alarm = engine.create_statement("X = A LAST 10 ms HAVING COUNT(*) >= 2 FOR 3 ms", [], None).unwrap();
    let rows = engine.subscribe(&alarm, 8, WhenFull::Block).unwrap();
    [1, 2, 3, 4, 30]
        .into_iter()
        .for_each(|ts| engine.sender("A").unwrap().send_tagged(&json!({"ts": ts}), ts).unwrap());
    let tags = |row: lisep::OwnedRow| Vec::from_iter(row.as_row().input_causes().iter().map(lisep::Cause::tag));
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| rows.try_recv()).map(tags)), [[2, 4], [2, 4]]);
}
