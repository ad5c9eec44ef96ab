//! Failed writes and syncs, and power cuts, on a medium that fails when it is told to.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use super::Engine;
use crate::error::Error;
use crate::journal::{Feed, Medium, Memory, Storage};
use crate::model::{Config, Stage};
use crate::stages::Submission;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// Half of each write gets through.
    Write,
    /// What was not synced is then lost, as in Linux's cache.
    Sync,
    Checkpoint,
    /// Of the keys that a checkpoint saves.
    Attachment,
}

struct Faulty {
    files: Memory,
    /// Locked for all of each change, so that a power cut falls between two, even those of a background checkpoint.
    synced: Mutex<BTreeMap<String, u64>>,
    fault: Mutex<Fault>,
    largest_commit: AtomicUsize,
}

impl Faulty {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            files: Memory::new(u64::MAX),
            synced: Mutex::default(),
            fault: Mutex::new(Fault::None),
            largest_commit: 0.into(),
        })
    }

    fn fail_on(&self, fault: Fault) -> io::Result<()> {
        if *self.fault.lock() == fault { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn open(self: &Arc<Self>) -> Engine {
        let config = Config::default().threads(Stage::From, 3);
        Engine::open_on(config, Storage::directory("stood in for by this medium"), self.clone()).unwrap()
    }

    /// What a power cut would leave: all that was synced, and a part of the rest.
    fn after_a_power_cut(&self) -> Arc<Self> {
        let (copy, synced) = (Self::new(), self.synced.lock());
        for (name, size) in self.files.list().unwrap() {
            let kept = synced.get(&name).map_or(0, |synced| synced.midpoint(size));
            copy.replace(&name, &self.files.read(&name, 0, kept).unwrap()).unwrap();
        }
        copy
    }
}

impl Medium for Faulty {
    fn list(&self) -> io::Result<BTreeMap<String, u64>> {
        self.files.list()
    }

    fn read(&self, name: &str, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        self.files.read(name, offset, length)
    }

    fn commit(&self, name: &str, offset: u64, bytes: &[u8], is_new: bool) -> io::Result<()> {
        let leave = |bytes: &[u8]| self.files.commit(name, offset, bytes, is_new).unwrap();
        let mut synced = self.synced.lock();
        if name.ends_with(".state") {
            self.fail_on(Fault::Attachment).inspect_err(|_| leave(&bytes[..bytes.len() / 2]))?;
        }
        self.fail_on(Fault::Write).inspect_err(|_| leave(&bytes[..bytes.len() / 2]))?;
        self.fail_on(Fault::Sync).inspect_err(|_| leave(&vec![0; bytes.len()]))?;
        leave(bytes);
        synced.insert(name.to_owned(), offset + bytes.len() as u64);
        self.largest_commit.fetch_max(bytes.len(), Ordering::Relaxed);
        Ok(())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.fail_on(Fault::Checkpoint)?;
        let mut synced = self.synced.lock();
        synced.insert(name.to_owned(), bytes.len() as u64);
        self.files.replace(name, bytes)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut synced = self.synced.lock();
        synced.remove(name);
        self.files.remove(name)
    }

    fn describe(&self, name: &str) -> String {
        name.to_owned()
    }
}

fn send(engine: &Engine, n: i64) -> Result<(), Error> {
    engine.send_event("A", &json!({"_id": n, "n": n})).and_then(|()| engine.sync())
}

fn totals(engine: &Engine) -> Vec<i64> {
    engine.flush().and_then(|()| engine.sync()).unwrap();
    let mut cursor = engine.read(Feed::Statement("total"), Some(0)).unwrap();
    std::iter::from_fn(|| cursor.recv_timeout(Duration::ZERO).unwrap())
        .map(|row| row["total"].as_i64().unwrap())
        .collect()
}

fn begun() -> (Arc<Faulty>, Engine) {
    let disk = Faulty::new();
    let engine = disk.open();
    engine.create_statement("SELECT SUM(n) AS total FROM A LAST 100", [], Some("total")).unwrap();
    send(&engine, 1).unwrap();
    assert_eq!(totals(&engine), [1]);
    (disk, engine)
}

#[test]
fn a_failing_disk_refuses_events_and_work_goes_on_when_it_mends() {
    for fault in [Fault::Write, Fault::Sync] {
        let (disk, engine) = begun();
        *disk.fault.lock() = fault;
        assert!(matches!(send(&engine, 2), Err(Error::Storage(_))));
        assert!(matches!(engine.send_event("A", &json!({"n": 50})), Err(Error::Storage(_))));
        assert!(matches!(engine.remove_statement("total"), Err(Error::Storage(_))));
        assert!(engine.storage_stats().unwrap().failure.is_some());
        assert_eq!(totals(&disk.after_a_power_cut().open()), [1]);

        *disk.fault.lock() = Fault::None;
        while engine.sync().is_err() {}
        [2, 3].into_iter().for_each(|n| send(&engine, n).unwrap());
        assert_eq!(totals(&engine), [1, 3, 6]);
        assert_eq!(totals(&disk.after_a_power_cut().open()), [1, 3, 6]);
    }
}

#[test]
fn a_failed_checkpoint_leaves_the_last_one() {
    let (disk, engine) = begun();
    engine.checkpoint().unwrap();
    *disk.fault.lock() = Fault::Checkpoint;
    send(&engine, 2).unwrap();
    assert!(matches!(engine.checkpoint(), Err(Error::Storage(_))));
    assert!(matches!(engine.clean_up(), Err(Error::Storage(_))));
    let engine = disk.after_a_power_cut().open();
    send(&engine, 3).unwrap();
    assert_eq!(totals(&engine), [1, 3, 6]);
}

#[test]
fn the_checkpoint_after_a_failed_one_has_what_that_one_lost() {
    for fault in [Fault::Attachment, Fault::Checkpoint] {
        let (disk, engine) = begun();
        engine.create_statement("SELECT COUNT(*) FROM B LAST 9 PER k", [], None).unwrap();
        let touch = |keys: std::ops::Range<u64>| keys.for_each(|k| engine.send_event("B", &json!({"k": k})).unwrap());
        let held = |engine: &Engine| engine.stats().statements[1].held;
        touch(0..2000);
        engine.checkpoint().unwrap();
        touch(1900..2000);
        engine.sync().unwrap();
        *disk.fault.lock() = fault;
        assert!(matches!(engine.checkpoint(), Err(Error::Storage(_))));
        assert_eq!(held(&disk.after_a_power_cut().open()), 2100);
        *disk.fault.lock() = Fault::None;
        engine.checkpoint().unwrap();
        assert_eq!(held(&disk.after_a_power_cut().open()), 2100);
        assert_eq!(disk.list().unwrap().keys().filter(|name| name.ends_with(".state")).count(), 1);
    }
}

#[test]
fn stopping_on_a_failing_disk_says_so_and_does_not_hang() {
    let (disk, engine) = begun();
    *disk.fault.lock() = Fault::Write;
    engine.send_event("A", &json!({"n": 2})).unwrap();
    assert!(matches!(engine.clean_up(), Err(Error::Storage(_))));
    assert_eq!(totals(&disk.after_a_power_cut().open()), [1]);
}

/// A commit holds all the rows that were waiting in memory.
#[test]
fn recovery_writes_rows_as_it_makes_them() {
    let (disk, config) = (Faulty::new(), Config::default().all_threads(0));
    let engine = Engine::open_on(config, Storage::directory("stood in for"), disk.clone()).unwrap();
    let rules = "CREATE TABLE T (id INT) KEY id; CREATE STATEMENT wide AS SELECT note FROM A CROSS JOIN T";
    engine.create_statements(rules, []).unwrap();
    (0..40).for_each(|id| engine.send_event("T", &json!({"id": id})).unwrap());
    engine.flush().and_then(|()| engine.sync()).unwrap();
    let note = "x".repeat(1000);
    // The events reach the disk, and none of their rows.
    engine.pipeline.through_entrance(|gate| {
        let id = gate.type_id("A").unwrap();
        (0..1000).for_each(|_| gate.send(&json!({"note": note}), &Submission::of(id)).unwrap());
        engine.sync().unwrap();
    });
    let crashed = {
        *disk.fault.lock() = Fault::Write;
        disk.after_a_power_cut()
    };
    let engine = crashed.open();
    assert_eq!(engine.last_sequence(Feed::Statement("wide")).unwrap(), 40_000);
    assert!(crashed.largest_commit.load(Ordering::Relaxed) < 6 << 20);
}
