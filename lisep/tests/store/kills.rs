//! A process under load is killed again and again, and the rows are those of a run that never was.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lisep::{Engine, Feed, Storage};

use crate::fixture::{IN_JOURNAL, version_1};
use crate::{RULES, archived, describe, load_config, send_load, unbroken};

const KILLS: u64 = 200;
const BATCH: u64 = 8;

/// With so many keys, a checkpoint builds on earlier ones.
fn rules() -> String {
    format!("{RULES}CREATE STATEMENT many AS SELECT k, n, COUNT(*) FROM A LAST 60 s GROUP BY k, n")
}

fn start_victim(folder: &Path, first: u64) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "--nocapture", "kills::victim"])
        .env("VICTIM_FOLDER", folder)
        .env("VICTIM_FIRST", first.to_string())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Goes on from the first event that was not acknowledged, and tells of all that it does.
#[test]
#[ignore = "the process that the test below kills"]
fn victim() {
    let [folder, first] = ["VICTIM_FOLDER", "VICTIM_FIRST"].map(|name| std::env::var(name).unwrap());
    println!("\nopening");
    let engine = Engine::open(
        load_config(),
        Storage::directory(folder).keep_for(Duration::MAX).checkpoint_every(Duration::from_millis(3)),
    )
    .unwrap();
    if engine.statements().is_empty() {
        engine.create_statements(&rules(), []).unwrap();
    }
    println!("open");
    let mut subscriber = engine.resume("subscriber", Feed::Statement("runs")).unwrap();
    std::thread::spawn(move || {
        while let Ok(Some(row)) = subscriber.recv_timeout(Duration::MAX) {
            println!("row {}", describe(&row));
            subscriber.acknowledge(row.sequence()).unwrap();
            println!("done {}", row.sequence());
        }
    });
    for start in (first.parse().unwrap()..).step_by(BATCH as usize) {
        (start..start + BATCH).for_each(|index| send_load(&engine, index));
        engine.sync().unwrap();
        println!("stored {}", start + BATCH);
    }
}

#[test]
fn no_acknowledged_event_is_lost_and_no_acknowledged_row_comes_twice() {
    let folder = tempfile::tempdir().unwrap();
    let (mut stored, mut done, mut received) = (0, 0, Vec::<String>::new());
    let (mut in_recovery, mut in_checkpoint) = (0, 0);
    for kill in 0..KILLS {
        let mut victim = start_victim(folder.path(), stored);
        let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
        let awaited = if kill % 5 == 1 { "opening" } else { "open" };
        lines.by_ref().find(|line| line == awaited).expect("the victim has failed");
        let (since, unfinished) = (Instant::now(), folder.path().join("checkpoint.tmp"));
        let delay = Duration::from_micros(
            (kill.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % if kill % 5 == 1 { 6000 } else { 15_000 },
        );
        let was_unfinished = unfinished.exists();
        while since.elapsed() < delay || (kill % 5 == 2 && !unfinished.exists() && since.elapsed().as_secs() < 1) {
            std::thread::yield_now();
        }
        victim.kill().unwrap();
        assert_eq!(victim.wait().unwrap().code(), None, "the victim has failed");
        in_checkpoint += u64::from(!was_unfinished && unfinished.exists());
        let lines: Vec<String> = lines.collect();
        in_recovery += u64::from(awaited == "opening" && lines.is_empty());
        for (word, rest) in lines.iter().filter_map(|line| line.split_once(' ')) {
            let number = |text: &str| text.parse::<u64>().unwrap();
            match word {
                "stored" => stored = number(rest),
                "done" => done = number(rest),
                "row" => {
                    // Only the row that was given and not yet acknowledged may come again.
                    let sequence = number(rest.split(' ').nth(1).unwrap());
                    assert!(sequence > done && sequence <= received.len() as u64 + 1, "row {sequence} after {done}");
                    match received.get(sequence as usize - 1) {
                        Some(before) => assert_eq!(before, rest),
                        None => received.push(rest.to_owned()),
                    }
                }
                other => panic!("the victim said {other} {rest}"),
            }
        }
    }
    println!(
        "{stored} events, {} rows read; {in_recovery} kills in recovery, {in_checkpoint} in a checkpoint",
        received.len()
    );
    assert!(in_recovery > 0 && in_checkpoint > 0 && !received.is_empty());

    // Only what was not acknowledged is sent again, so a lost event would show.
    let engine = Engine::open(load_config(), Storage::directory(folder.path())).unwrap();
    (stored..stored + 2 * BATCH).for_each(|index| send_load(&engine, index));
    engine.clean_up().unwrap();
    let expected = unbroken(&rules(), stored + 2 * BATCH);
    assert!(archived(folder.path()) == expected, "the stored rows differ from an unbroken run's");
    assert!(expected.iter().filter(|row| row.starts_with("runs ")).take(received.len()).eq(&received));
}

#[test]
fn a_kill_while_version_1_is_migrated_loses_nothing() {
    let (mut midway, mut kills) = (0, 0);
    while midway < 5 {
        kills += 1;
        assert!(kills < 300, "only {midway} kills fell within a migration");
        let folder = version_1();
        let mut victim = start_victim(folder.path(), IN_JOURNAL);
        let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line == "opening").expect("the victim has failed");
        let awaited = folder.path().join(["000000000001.state", "checkpoint.tmp"][kills % 2]);
        let since = Instant::now();
        while !awaited.exists() && since.elapsed().as_secs() < 1 {
            std::thread::yield_now();
        }
        victim.kill().and_then(|()| victim.wait()).unwrap();
        let has_old_checkpoint = std::fs::read(folder.path().join("checkpoint")).unwrap()[8] == 1;
        midway += usize::from(has_old_checkpoint && awaited.exists());

        let engine = Engine::open(load_config(), Storage::directory(folder.path()).keep_for(Duration::MAX)).unwrap();
        let events = engine.stats().events.max(IN_JOURNAL) + 100;
        (IN_JOURNAL..events).for_each(|index| send_load(&engine, index));
        engine.clean_up().unwrap();
        assert!(archived(folder.path()) == unbroken(RULES, events));
    }
}
