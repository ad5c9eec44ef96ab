//! A warm statement beside one that has always run.

mod generate;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use generate::{FEEDERS, Random};
use lisep::{Clock, Config, Engine, Feed, Late, Stage, StateChange, Storage, listener};
use serde_json::{Value as Json, json};

use crate::{config, copy_of, drain, open, send, totals};

/// An event that both the refill and a live statement hold is listed twice.
fn causes_of(row: lisep::Row) -> BTreeSet<String> {
    row.input_causes().iter().map(|own| format!("{own:?}")).collect()
}

fn follow(engine: &Engine) -> mpsc::Receiver<Json> {
    let (sender, rows) = mpsc::channel();
    let record =
        listener(move |rows| rows.iter().for_each(|row| drop(sender.send(json!([row, row.time(), causes_of(row)])))));
    engine.add_statement_listener("x", record).unwrap();
    rows
}

fn feed(engine: &Engine, events: &[(&str, Json)]) {
    for (event_type, event) in events {
        if event_type.is_empty() { engine.delete_row("Limits", event) } else { engine.send_event(event_type, event) }
            .unwrap();
    }
    engine.flush().unwrap();
}

fn active_keys(engine: &Engine) -> BTreeSet<String> {
    engine.active("x").unwrap_or_default().iter().map(|row| json!(row.get("k")).to_string()).collect()
}

/// Returns how many rows were compared, and whether the refill passed over the oldest events.
fn compare(seed: u64) -> (usize, bool) {
    let random = &mut Random(seed);
    let (new, old) = (random.statement(), [random.statement(), random.alarm(), String::new()]);
    let old = &old[if new.starts_with("Alarm") { 1 + random.below(4) / 3 } else { random.below(3) } as usize];
    let lateness = Duration::from_millis(random.below(2) * 15);
    let settings = config().lateness(lateness).late([Late::Skip, Late::Now][random.below(2) as usize]);
    let settings = settings.track_causes(random.below(2) == 0).threads(Stage::From, random.below(4) as usize);
    let events: Vec<_> = (0..400).map(|index| random.event(index)).collect();
    let (before, after) = events.split_at(200 + random.below(100) as usize);
    let context = format!("seed {seed}: {new}, after {old}");

    let twin = Engine::init(settings.clone().all_threads(0)).unwrap();
    twin.create_statements(FEEDERS, []).and_then(|_| twin.put_statement("x", &new)).expect(&context);
    feed(&twin, before);
    let (active, expected) = (active_keys(&twin), follow(&twin));
    feed(&twin, after);

    let mut folder = tempfile::tempdir().unwrap();
    let mut engine = Engine::open(settings.clone(), Storage::directory(folder.path())).unwrap();
    engine.create_statements(FEEDERS, []).unwrap();
    engine.put_statement("x", if old.is_empty() { "SELECT n FROM A" } else { old }).unwrap();
    for some in before.chunks(40) {
        feed(&engine, some);
        engine.sync().unwrap();
    }
    let (was_active, at_the_change) = (active_keys(&engine), follow(&engine));
    let info = engine.put_statement_warm("x", &new).expect(&context);
    if info.warnings().iter().any(|own| own.message().contains("were not traced")) {
        assert!(new.contains("->"), "{context}");
        return (0, false);
    }
    engine.flush().and_then(|()| engine.sync()).unwrap();
    let told = at_the_change.try_iter().map(|row| (row[0]["active"] == true, row[0]["k"].to_string()));
    let closed = was_active.difference(&active).map(|key| (false, key.clone()));
    let raised = active.difference(&was_active).map(|key| (true, key.clone()));
    let mut told = Vec::from_iter(told);
    told.sort();
    assert_eq!(told, Vec::from_iter(closed.chain(raised)), "{context}");

    let restart = random.below(3);
    if restart == 1 {
        engine.checkpoint().unwrap();
    }
    if restart > 0 {
        let (copy, count) = (copy_of(folder.path()), engine.last_sequence(Feed::Statement("x")).unwrap());
        engine = Engine::open(settings.threads(Stage::From, 2), Storage::directory(copy.path())).unwrap();
        assert_eq!(engine.last_sequence(Feed::Statement("x")).unwrap(), count, "{context}");
        folder = copy;
    }
    let rows = follow(&engine);
    feed(&engine, after);
    let (rows, expected) = (Vec::from_iter(rows.try_iter()), Vec::from_iter(expected.try_iter()));
    assert_eq!(rows, expected, "{context}");
    drop((engine, folder));
    (
        rows.len(),
        matches!(info.state_change(), Some(StateChange::Refilled { since: Some(since), .. }) if since.as_micros() > 300_000),
    )
}

#[test]
fn its_rows_are_those_of_one_that_has_always_run() {
    let seeds = std::env::var("WARM_SEEDS").map_or(300, |count| count.parse().unwrap());
    let outcomes: Vec<_> = (0..seeds).map(compare).collect();
    assert!(outcomes.iter().filter(|(rows, _)| *rows > 0).count() * 10 > outcomes.len() * 8);
    assert!(outcomes.iter().filter(|(_, is_partial)| *is_partial).count() * 10 > outcomes.len());
}

#[test]
fn input_goes_on_meanwhile_and_each_event_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path());
    let (sent, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let send_one = || engine.send_event("A", &json!({"n": 1})).map(|()| sent.fetch_add(1, Relaxed)).unwrap();
    (0..20_000).for_each(|_| _ = send_one());
    std::thread::scope(|scope| {
        scope.spawn(|| (0..200_000).take_while(|_| !is_done.load(Relaxed)).for_each(|_| _ = send_one()));
        engine.put_statement_warm("total", "SELECT SUM(n) OVER () AS total FROM A").unwrap();
        is_done.store(true, Relaxed);
    });
    send_one();
    let totals = totals(&engine);
    assert_eq!(totals, Vec::from_iter(totals[0]..=sent.load(Relaxed) as i64));
}

#[test]
fn a_change_during_the_refill_starts_it_again() {
    let (folder, (reached, waiting), (go_on, released)) =
        (tempfile::tempdir().unwrap(), mpsc::channel(), mpsc::channel::<()>());
    let released = std::sync::Mutex::new(released);
    let pause = move |values: &[lisep::Value]| {
        let _ = reached.send(()).map(|()| released.lock().unwrap().recv());
        values[0].clone()
    };
    let engine = Engine::open(config().function("paused", pause), Storage::directory(folder.path())).unwrap();
    engine.put_statement("feeder", "INSERT INTO B SELECT n FROM A").unwrap();
    send(&engine, [1]);
    std::thread::scope(|scope| {
        scope.spawn(|| engine.put_statement_warm("total", "SELECT SUM(paused(n)) AS total FROM B LAST 9").unwrap());
        waiting.recv().unwrap();
        // The refill is in the middle of the journal, and neither of these waits for it.
        send(&engine, [2]);
        engine.put_statement("feeder", "INSERT INTO B SELECT n * 10 AS n FROM A").unwrap();
        drop((waiting, go_on));
    });
    send(&engine, [3]);
    assert_eq!(totals(&engine), [60]);
}

#[test]
fn retention_is_told_only_if_it_took_what_was_needed() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(config(), Storage::directory(folder.path()).keep_bytes(8000)).unwrap();
    engine.create_statements("CREATE TABLE Limits (k INT, most INT) KEY k", []).unwrap();
    engine.send_event("Limits", &json!({"k": 1, "most": 0})).unwrap();
    for n in 0..300 {
        engine
            .send_event("A", &json!({"ts": n * 1000, "n": 1, "padding": "x".repeat(100)}))
            .and_then(|()| engine.sync())
            .unwrap();
    }
    engine.checkpoint().unwrap();
    let put = |window: &str| {
        let text = format!("SELECT SUM(n) AS total FROM A {window} FILTER n > (SELECT most FROM Limits WHERE k = 1)");
        let Some(StateChange::Refilled { events, is_cut_short, .. }) =
            engine.put_statement_warm("total", &text).unwrap().state_change()
        else {
            panic!("{window} was not refilled")
        };
        (events, is_cut_short)
    };
    let (all, is_cut_short) = put("BATCH 1000");
    assert!(is_cut_short && (20..100).contains(&all), "{all}");
    assert_eq!([put("LAST 200 s"), put("LAST 10 s")], [(all, true), (11, false)]);
    engine.send_event("A", &json!({"ts": 300_000, "n": 1})).unwrap();
    assert_eq!(totals(&engine), [10]);
}

#[test]
fn the_past_sets_off_no_action_and_unusable_events_are_told() {
    let (folder, calls) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let counted = Arc::clone(&calls);
    let settings = config().action("page", move |_| _ = counted.fetch_add(1, Relaxed));
    let engine = Engine::open(settings, Storage::directory(folder.path())).unwrap();
    (1..=3).for_each(|ts| engine.send_event("A", &json!({"ts": ts})).unwrap());
    send(&engine, [1, 2]);
    let info = engine.put_statement_warm("x", "EACH SEQ(A a, A b) WITHIN 1 s DO page(a)").unwrap();
    assert!(
        info.warnings()[0]
            .message()
            .starts_with("2 of the stored events could not be used; of the first: it has no time")
    );
    engine.send_event("A", &json!({"ts": 4})).and_then(|()| engine.flush()).unwrap();
    assert_eq!(calls.load(Relaxed), 3);
}

#[test]
fn under_the_system_clock_events_keep_their_times_of_arrival() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(Config::default().clock(Clock::System), Storage::directory(folder.path())).unwrap();
    send(&engine, [1, 2]);
    engine.put_statement_warm("total", "SELECT SUM(n) AS total FROM A LAST 1 h").unwrap();
    send(&engine, [4]);
    let copy = copy_of(folder.path());
    let engine = Engine::open(Config::default(), Storage::directory(copy.path())).unwrap();
    send(&engine, [8]);
    assert_eq!(drain(&mut engine.read(crate::TOTAL, None).unwrap()), [(1, 7), (2, 15)]);
}

#[test]
fn a_time_that_is_declared_later_moves_the_clock_up() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path());
    (1..=5).for_each(|n| engine.send_event("A", &json!({"n": n, "at": n * 1000})).unwrap());
    let text = "CREATE EVENT A (n INT, at TIMESTAMP) TIME at; SELECT SUM(n) AS total FROM A LAST 2500 ms";
    engine.put_statement_warm("total", text).unwrap();
    [4000, 6000].into_iter().for_each(|at| engine.send_event("A", &json!({"n": 100, "at": at})).unwrap());
    assert_eq!((totals(&engine), engine.stats().late), (vec![109], 1));
}

#[test]
fn values_count_from_the_start_and_their_changes_from_their_time() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path());
    let declare = |factor: i64| {
        engine
            .create_statements(&format!("CREATE TABLE T (k INT, f INT) KEY k; INSERT INTO T VALUES (1, {factor})"), [])
    };
    send(&engine, [1]);
    declare(10).and_then(|_| engine.send_event("T", &json!({"k": 1, "f": 100}))).unwrap();
    send(&engine, [2]);
    declare(1000).unwrap();
    send(&engine, [3]);
    engine
        .put_statement("total", "SELECT SUM(n * f) OVER () AS total FROM A, T")
        .and_then(|_| engine.refill_statement("total"))
        .unwrap();
    engine.sync().unwrap();
    let killed = copy_of(folder.path());
    let engine = open(killed.path());
    send(&engine, [4]);
    assert_eq!(totals(&engine), [7210]);
}

#[test]
fn a_table_is_guessed_only_if_retention_took_its_rows_and_then_that_is_told() {
    for has_old_row in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::open(config(), Storage::directory(folder.path()).keep_bytes(8000)).unwrap();
        engine.create_statements("CREATE TABLE Blocked (k INT) KEY k", []).unwrap();
        let send = |name, event| engine.send_event(name, &event).and_then(|()| engine.sync()).unwrap();
        if has_old_row {
            send("Blocked", json!({"k": 9}));
        }
        (0..200).for_each(|n| send("B", json!({"ts": n * 1000, "padding": "x".repeat(100)})));
        engine.checkpoint().unwrap();
        send("A", json!({"ts": 200_000, "k": 1, "n": 100}));
        send("Blocked", json!({"k": 1}));
        let text = "SELECT SUM(n) AS total FROM A LAST 5 s FILTER k NOT IN (SELECT k FROM Blocked)";
        let state = engine.put_statement_warm("total", text).unwrap().state_change().unwrap();
        send("A", json!({"ts": 200_001, "k": 2, "n": 1}));
        assert_eq!(
            (state.to_string().contains("cut"), totals(&engine)),
            (has_old_row, vec![if has_old_row { 1 } else { 101 }])
        );
    }
}
