//! A directory of each released format version must open, whole, for good. Never write one again.

use std::path::Path;

use lisep::{Engine, Feed, Storage};

use crate::{RULES, archived, copy_of, files, load_config, send_load, unbroken};

const BEFORE_CHECKPOINT: u64 = 150;
pub const IN_JOURNAL: u64 = 170;

pub fn version_1() -> tempfile::TempDir {
    copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/version-1"))
}

#[test]
fn version_1_goes_on_as_if_it_had_never_stopped() {
    let folder = version_1();
    let engine =
        Engine::open(load_config(), Storage::directory(folder.path()).keep_for(std::time::Duration::MAX)).unwrap();
    let next =
        engine.resume("pager", Feed::Statement("runs")).unwrap().recv_timeout(std::time::Duration::ZERO).unwrap();
    assert_eq!(next.unwrap().sequence(), 2);
    // The first of these are repeats.
    (IN_JOURNAL - 40..400).for_each(|index| send_load(&engine, index));
    let statements = engine.statements();
    engine.clean_up().unwrap();
    let rows = archived(folder.path());
    assert_eq!(rows, unbroken(RULES, 400));
    for statement in statements {
        assert!(
            rows.iter().any(|row| row.starts_with(&format!("{} ", statement.id()))),
            "{} has no rows",
            statement.id()
        );
    }
}

/// Its server was killed after one active episode had been replaced and one removed, which then closed neither.
#[test]
fn changes_of_version_1_give_the_rows_that_they_gave_and_its_events_refill() {
    let folder = copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/store/version-1-changes"));
    let config = lisep::Config::default().clock(lisep::Clock::Event).track_causes(true);
    let engine = Engine::open(config, Storage::directory(folder.path()).keep_for(std::time::Duration::MAX)).unwrap();
    assert_eq!(["Hot", "p"].map(|name| engine.last_sequence(Feed::Statement(name)).unwrap()), [2, 1]);
    engine.put_statement_warm("total", "SELECT SUM(v) AS total FROM R LAST 1 h").unwrap();
    engine.send_event("R", &serde_json::json!({"v": 1, "ts": "2025-01-01T00:01:00Z"})).unwrap();
    assert_eq!(crate::totals(&engine), [21]);
}

#[test]
#[ignore = "writes the fixture of a new format version to the folder in FIXTURE"]
fn write_a_fixture() {
    let (target, folder) = (std::env::var("FIXTURE").unwrap(), tempfile::tempdir().unwrap());
    let engine = Engine::open(load_config(), Storage::directory(folder.path())).unwrap();
    engine.create_statements(RULES, []).unwrap();
    (0..BEFORE_CHECKPOINT).for_each(|index| send_load(&engine, index));
    engine.checkpoint().unwrap();
    (BEFORE_CHECKPOINT..IN_JOURNAL).for_each(|index| send_load(&engine, index));
    let mut pager = engine.resume("pager", Feed::Statement("runs")).unwrap();
    pager.recv_timeout(std::time::Duration::MAX).unwrap();
    engine.flush().and_then(|()| pager.acknowledge(1)).unwrap();
    std::fs::create_dir(&target).unwrap();
    files(folder.path())
        .into_iter()
        .for_each(|(name, bytes)| std::fs::write(Path::new(&target).join(name), bytes).unwrap());
}
