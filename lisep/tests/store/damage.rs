//! Torn, damaged, foreign and busy directories.

use lisep::{Archive, Clock, Engine, Error, Storage};

use crate::{config, copy_of, files, open, send, totals, with_total};

const SEGMENT: &str = "000000000001.journal";

/// After a kill, with three events and their rows in the journal.
fn killed() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let engine = with_total(open(folder.path()));
    send(&engine, 1..=3);
    copy_of(folder.path())
}

#[test]
fn a_journal_cut_anywhere_opens_with_what_came_before() {
    let whole = killed();
    let journal = &files(whole.path())[SEGMENT];
    let mut most_rows = 0;
    for length in (0..journal.len()).step_by(7).chain([journal.len() - 1]) {
        let folder = copy_of(whole.path());
        std::fs::write(folder.path().join(SEGMENT), &journal[..length]).unwrap();
        let engine = open(folder.path());
        if !engine.statements().is_empty() {
            let rows = totals(&engine);
            assert!(rows.len() >= most_rows && [1, 3, 6].starts_with(&rows), "{rows:?} at {length}");
            most_rows = rows.len();
            send(&engine, 1..=4);
            assert_eq!(totals(&engine), [1, 3, 6, 10]);
        }
        assert!(length + 1 < journal.len() || engine.storage_stats().unwrap().bytes_cut_off > 0);
    }
    assert!(most_rows >= 2);
}

#[test]
fn damage_before_the_last_record_is_an_error_that_changes_nothing() {
    let whole = killed();
    for (name, bytes) in files(whole.path()) {
        let last_frame = bytes.windows(4).rposition(|start| start == b"LSP\x02").unwrap_or(bytes.len());
        for at in (0..last_frame).step_by(3) {
            let (folder, mut flipped) = (copy_of(whole.path()), bytes.clone());
            flipped[at] ^= 0x10;
            std::fs::write(folder.path().join(&name), flipped).unwrap();
            let before = files(folder.path());
            assert!(
                matches!(Engine::open(config(), Storage::directory(folder.path())), Err(Error::Damaged(_))),
                "{name} at {at}"
            );
            assert!(
                Archive::open(folder.path()).and_then(Iterator::collect::<Result<Vec<_>, _>>).is_err(),
                "{name} at {at}"
            );
            assert_eq!(files(folder.path()), before);
        }
    }
}

#[test]
fn what_cannot_be_opened_says_why() {
    let refusal = |config, folder: &tempfile::TempDir| {
        Engine::open(config, Storage::directory(folder.path())).err().unwrap().to_string()
    };
    let folder = killed();
    assert!(refusal(config().clock(Clock::System), &folder).contains("`clock` set to event"));
    let writer = open(folder.path());
    assert!(refusal(config(), &folder).contains("in use"));
    drop(writer);

    let (lost, newer, foreign) = (copy_of(folder.path()), copy_of(folder.path()), tempfile::tempdir().unwrap());
    std::fs::remove_file(lost.path().join(SEGMENT)).unwrap();
    assert!(refusal(config(), &lost).contains("missing"));
    assert!(matches!(Archive::open(lost.path()), Err(Error::Damaged(_))));
    let mut checkpoint = files(newer.path())["checkpoint"].clone();
    checkpoint[8] += 1;
    std::fs::write(newer.path().join("checkpoint"), checkpoint).unwrap();
    assert!(refusal(config(), &newer).contains("newer LiSEP"));
    std::fs::write(foreign.path().join("notes.txt"), "").unwrap();
    assert!(refusal(config(), &foreign).contains("notes.txt"));
    assert_eq!(foreign.path().read_dir().unwrap().count(), 1);
}
