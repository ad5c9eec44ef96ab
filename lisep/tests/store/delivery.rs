//! Sequence numbers, subscriptions, repeats, actions, changes and retention.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lisep::{Config, DeclarationKind, Engine, Error, Feed, Storage, WhenFull};
use serde_json::json;

use crate::{TOTAL, config, copy_of, drain, open, send, totals, with_total};

#[test]
fn a_subscription_resumes_after_its_last_acknowledged_row() {
    let folder = tempfile::tempdir().unwrap();
    let engine = with_total(open(folder.path()));
    send(&engine, 1..=3);
    let mut pager = engine.resume("pager", TOTAL).unwrap();
    assert!(pager.acknowledge(1).is_err());
    assert_eq!(drain(&mut pager), [(1, 1), (2, 3), (3, 6)]);
    pager.acknowledge(2).unwrap();

    let killed = copy_of(folder.path());
    let engine = open(killed.path());
    engine.replace_statement("total", "SELECT n FROM A").unwrap();
    send(&engine, [3, 4]);
    engine.remove_statement("total").unwrap();
    let engine = with_total(engine);
    send(&engine, [5]);
    let mut pager = engine.resume("pager", TOTAL).unwrap();
    assert_eq!(drain(&mut pager), [(3, 6), (4, 4)]);
    assert!(matches!(pager.recv_timeout(Duration::MAX), Err(Error::Closed)));
    pager.acknowledge(4).unwrap();
    assert_eq!(drain(&mut engine.resume("pager", TOTAL).unwrap()), [(1, 5)]);
    assert_eq!(engine.storage_stats().unwrap().duplicates, 1);
}

#[test]
fn a_type_has_its_sent_and_its_derived_events() {
    let engine = Engine::open(config(), Storage::memory()).unwrap();
    engine.create_statement("INSERT INTO B SELECT n * 10 AS n FROM A", [], None).unwrap();
    engine.send_event("b", &json!({"n": 7})).unwrap();
    send(&engine, 1..=2);
    assert_eq!(drain(&mut engine.read(Feed::Type("B"), Some(0)).unwrap()), [(1, 7), (2, 10), (3, 20)]);
    assert_eq!(drain(&mut engine.read(Feed::Type("a"), Some(1)).unwrap()), [(2, 2)]);
}

#[test]
fn ids_are_remembered_up_to_their_horizon() {
    let engine = with_total(Engine::open(config(), Storage::memory().remember_ids(2)).unwrap());
    send(&engine, [1, 2, 1, 4, 1, 4]);
    assert_eq!(totals(&engine), [1, 3, 7, 8]);
}

#[test]
fn recovery_does_not_repeat_an_action() {
    let (folder, calls) = (tempfile::tempdir().unwrap(), Arc::new(AtomicU64::new(0)));
    let counter = Arc::clone(&calls);
    let config = Config::default().action("page", move |_| _ = counter.fetch_add(1, Ordering::Relaxed));
    let engine = Engine::open(config.clone(), Storage::directory(folder.path())).unwrap();
    engine.create_statement("EACH A a DO page(a.n)", [], None).unwrap();
    send(&engine, 1..=3);
    let killed = copy_of(folder.path());
    assert!(
        Engine::open(Config::default(), Storage::directory(killed.path())).err().unwrap().to_string().contains("page")
    );
    send(&Engine::open(config, Storage::directory(killed.path())).unwrap(), [4]);
    assert_eq!(calls.load(Ordering::Relaxed), 4);
}

#[test]
fn changes_and_the_system_clocks_times_are_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let engine = Engine::open(Config::default(), Storage::directory(folder.path())).unwrap();
    let script = "CREATE TABLE T (k INT) KEY k; CREATE EVENT Gone (x INT); SELECT n FROM A;
        CREATE STATEMENT silent AS EACH SEQ(A a, NOT B) WITHIN 20 ms DO SELECT a.n";
    engine.create_statements(script, []).unwrap();
    let _watcher = engine.subscribe_to_type("A", 10, WhenFull::Drop).unwrap();
    let engine = with_total(engine);
    [1, 2].into_iter().for_each(|k| engine.send_event("T", &json!({"k": k})).unwrap());
    engine.delete_row("T", &json!({"k": 1})).unwrap();
    engine.remove_statement("s1").unwrap();
    engine.remove_declaration(DeclarationKind::Type, "Gone").unwrap();
    send(&engine, [1]);
    let silence = |engine: &Engine, after| {
        let row =
            engine.read(Feed::Statement("silent"), Some(after)).unwrap().recv_timeout(Duration::MAX).unwrap().unwrap();
        (row["n"].as_i64(), row.as_row().time())
    };
    let first = silence(&engine, 0);

    let killed = copy_of(folder.path());
    let engine = Engine::open(Config::default(), Storage::directory(killed.path())).unwrap();
    send(&engine, [2]);
    assert_eq!((silence(&engine, 0), silence(&engine, 1).0, totals(&engine)), (first, Some(2), vec![1, 3]));
    assert_eq!(engine.statements().iter().map(|own| own.id().to_string()).collect::<Vec<_>>(), ["silent", "total"]);
    assert_eq!((engine.declarations().len(), json!(engine.table_rows("T").unwrap())), (1, json!([{"k": 2}])));
}

#[test]
fn the_journal_is_replayed_under_the_settings_that_it_had() {
    let folder = tempfile::tempdir().unwrap();
    let engine = with_total(Engine::open(config().max_window_events(2), Storage::directory(folder.path())).unwrap());
    send(&engine, 1..=4);
    assert_eq!(totals(&engine), [1, 3]);
    let killed = copy_of(folder.path());
    let engine = open(killed.path());
    engine.put_statement("total", "SELECT SUM(n) AS total FROM A LAST 999").unwrap();
    send(&engine, 5..=7);
    assert_eq!(totals(&open(copy_of(killed.path()).path())), [1, 3, 5, 11, 18]);
}

#[test]
fn retention_waits_for_a_subscription_and_says_so() {
    let engine = with_total(Engine::open(config(), Storage::memory().keep_bytes(4096)).unwrap());
    let (mut slow, mut nameless) = (engine.resume("slow", TOTAL).unwrap(), engine.read(TOTAL, Some(0)).unwrap());
    send(&engine, 1..=300);
    engine.checkpoint().unwrap();
    assert_eq!(engine.storage_stats().unwrap().held_back_by.as_deref(), Some("slow"));
    assert_eq!(drain(&mut slow).len(), 300);
    for after in [0, 17, 150, 299] {
        assert_eq!(drain(&mut engine.read(TOTAL, Some(after)).unwrap())[0].0, after + 1);
    }

    slow.acknowledge(300).and_then(|()| engine.checkpoint()).unwrap();
    let stats = engine.storage_stats().unwrap();
    assert!(stats.bytes <= 4096 && stats.held_back_by.is_none(), "{stats:?}");
    let Err(Error::Gone(oldest)) = nameless.recv_timeout(Duration::ZERO) else { panic!("the gap was not reported") };
    let kept = drain(&mut engine.read(TOTAL, None).unwrap());
    assert_eq!((kept[0].0, kept.len() as u64), (oldest, 301 - oldest));
}

#[test]
fn a_quiet_engines_old_rows_go_too() {
    let engine = with_total(Engine::open(config(), Storage::memory().keep_for(Duration::from_millis(8))).unwrap());
    send(&engine, [1]);
    while !matches!(engine.read(TOTAL, Some(0)), Err(Error::Gone(2))) {
        engine.checkpoint().unwrap();
    }
    send(&engine, [2]);
    assert_eq!(engine.last_sequence(TOTAL).unwrap(), 2);
}

#[test]
fn a_replacement_that_overtook_an_expiry_is_replayed_as_it_ran() {
    let folder = tempfile::tempdir().unwrap();
    let engine = open(folder.path());
    let (handle, mut is_first) = (engine.handle(), true);
    let replace = lisep::listener(move |_| {
        if std::mem::take(&mut is_first) {
            handle.replace_statement("total", "SELECT n FROM A").unwrap();
        }
    });
    engine
        .create_statement("SELECT n FROM A BATCH 9 EXPIRES_ON '1970-01-01T00:00:01Z'", [replace], Some("total"))
        .unwrap();
    for (n, ts) in [(1, 0), (2, 2000), (3, 3000)] {
        engine.send_event("A", &json!({"n": n, "ts": ts})).and_then(|()| engine.flush()).unwrap();
    }
    assert_eq!(totals(&engine), [1, 3]);
    assert_eq!(totals(&open(copy_of(folder.path()).path())), [1, 3]);
}

/// The writer waits a few milliseconds at most, so on a busy machine some exchanges do take two.
#[test]
fn an_exchange_and_its_rows_share_one_commit() {
    let (folder, commits) = (tempfile::tempdir().unwrap(), std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0)));
    let (counted, order) = (commits.clone(), std::sync::atomic::Ordering::Relaxed);
    let storage = lisep::Storage::directory(folder.path()).on_commit(move || _ = counted.fetch_add(1, order));
    let engine = crate::with_total(lisep::Engine::open(crate::config(), storage).unwrap());
    for n in 1..=200 {
        let mut exchange = engine.exchange().returning("total", 1).unwrap();
        exchange.send("A", &serde_json::json!({"n": 1})).unwrap();
        assert_eq!(exchange.finish().unwrap().rows[0].sequence(), n);
        assert_eq!(engine.last_sequence(crate::TOTAL).unwrap(), n);
    }
    assert!(commits.load(order) < 300, "{commits:?}");
}
