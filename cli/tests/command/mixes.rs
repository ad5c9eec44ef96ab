//! Scripts that mix all kinds of statement give the same rows at any thread count, and with a restore after each event.

use lisep::{Config, Engine, Row};

use crate::mix::{Mix, recorder, seeds, send};

fn describe(row: Row) -> String {
    format!("{} {} {:?} {row} {:?}", row.statement(), row.sequence(), row.time(), row.input_causes())
}

fn unbroken(mix: &Mix, config: Config) -> Vec<String> {
    let (record, rows) = recorder(describe);
    let engine = mix.start(config, record);
    mix.events.iter().for_each(|event| send(&engine, event));
    engine.clean_up().unwrap();
    rows.try_iter().collect()
}

#[test]
fn threads_and_chunks_change_no_row() {
    let (mut statements, mut silent) = (0, 0);
    for mix in seeds(40).map(Mix::new) {
        let expected = unbroken(&mix, mix.config());
        for (threads, chunk) in [(1, 2048), (2, 1), (5, 7)] {
            let got = unbroken(&mix, mix.config().all_threads(threads).chunk(chunk));
            mix.expect_equal(&got, &expected, &format!("with {threads} threads and chunks of {chunk}"));
        }
        for name in mix.rules.split(' ').filter(|word| word.starts_with("makes")) {
            statements += 1;
            silent += usize::from(!expected.iter().any(|row| row.split(' ').next() == Some(name)));
        }
    }
    assert!(silent * 4 < statements, "{silent} of {statements} statements give no row");
}

#[test]
fn a_restore_after_each_event_changes_no_row() {
    for mix in seeds(6).map(Mix::new) {
        let (record, rows) = recorder(describe);
        let (mut engine, mut stored) = (mix.start(mix.config(), record.clone()), Vec::new());
        for (index, event) in mix.events.iter().enumerate() {
            send(&engine, event);
            let changes = engine.snapshot_changes().unwrap();
            stored.truncate(changes.builds_on);
            stored.insert(0, changes.bytes);
            let whole = engine.suspend().unwrap();
            if index % 10 == 0 {
                stored = vec![whole];
            }
            let config = mix.config().all_threads([0, 0, 3][index % 3]);
            engine = Engine::restore_changes(config, &stored, [record.clone()]).unwrap();
        }
        engine.clean_up().unwrap();
        mix.expect_equal(&Vec::from_iter(rows.try_iter()), &unbroken(&mix, mix.config()), "with restores");
    }
}
