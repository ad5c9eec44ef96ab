//! The rules against a token game, on generated models and traces.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;

use super::game::{Game, Shape, Shape::*};
use super::translate;

/// Lawful traces, and each with a task dropped, added or moved, or its end cut off.
fn traces(game: &Game, seed: u64) -> Vec<Vec<usize>> {
    let (mut rng, mut traces) = (Rng::with_seed(seed), BTreeSet::new());
    for _ in 0..40 {
        let Some(lawful) = game.play(&mut rng).filter(|trace| !trace.is_empty()) else { continue };
        for change in 0..5 {
            let (mut trace, at, to) = (lawful.clone(), rng.usize(..lawful.len()), rng.usize(..lawful.len()));
            match change {
                0 => drop(trace.remove(at)),
                1 => trace.insert(rng.usize(..=lawful.len()), rng.usize(1..=game.tasks)),
                2 => trace.swap(at, to),
                3 => trace.truncate(at),
                _ => {}
            }
            traces.insert(trace);
        }
    }
    // An empty case has no events, and a called process may be a case of its own.
    traces.into_iter().filter(|trace| !trace.iter().all(|task| game.called_tasks.contains(task))).collect()
}

/// Fails on a lawful trace that is flagged. Returns the number of faulty traces, and those that are not flagged.
fn compare(shapes: &[Shape], models: u64) -> (usize, Vec<String>) {
    let (mut faulty, mut missed) = (0, Vec::new());
    for seed in 0..models {
        let game = Game::generate(seed, shapes);
        let traces = traces(&game, seed);
        let tasks = traces.iter().enumerate().flat_map(|(case, trace)| trace.iter().map(move |task| (case, task)));
        let event =
            |(ts, (case, task))| format!("{}\n", json!({"case": case, "activity": format!("t{task}"), "ts": ts}));
        let (rules, log) = (translate(&game.model(), "").expect(0, &[]).stdout, tasks.enumerate().map(event));
        let rules_file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&rules_file, rules).unwrap();
        let args = ["run", rules_file.path().to_str().unwrap(), "--until", "1975-01-01T00:00:00Z"];
        let rows = crate::lisep(&args, &log.collect::<String>()).expect(0, &[]).rows();
        for (case, trace) in traces.iter().enumerate() {
            let deviation = rows.as_array().unwrap().iter().find(|row| row[0] == case);
            let about = format!("model {seed}, {}, {trace:?}", game.sketch);
            if game.allows(trace) {
                assert_eq!(deviation, None, "{about}");
            } else {
                faulty += 1;
                missed.extend(deviation.is_none().then_some(about));
            }
        }
    }
    (faulty, missed)
}

#[test]
fn the_rules_flag_just_the_traces_that_the_game_refuses() {
    let families: [&[Shape]; 4] = [
        &[Sequence, Choice, Optional, Parallel, Inclusive, Loop, LoopTask, SubProcess, Boundary, Offshoot, Ladder],
        &[Sequence, Choice, Optional, Parallel, Loop, SubProcess, EventSubProcess],
        &[Sequence, Choice, Parallel, Call],
        &[Sequence, Choice, Loop, BareLoop, SubProcess, Terminate],
    ];
    for shapes in families {
        let (faulty, missed) = compare(shapes, 25);
        assert!(faulty > 200 && missed.is_empty(), "of {faulty}: {missed:#?}");
    }
}

#[test]
fn a_terminate_end_event_in_one_branch_hides_few_faults_of_the_others() {
    let (faulty, missed) = compare(&[Sequence, Choice, Parallel, Loop, Terminate], 50);
    assert!(missed.len() * 100 < faulty, "of {faulty}: {missed:#?}");
}

/// The rules do not count tokens, so they miss some faults where one flow can have several.
#[test]
fn no_lawful_trace_is_flagged_in_any_mix_of_shapes() {
    let shapes = [
        Sequence,
        Choice,
        Optional,
        Parallel,
        Inclusive,
        Loop,
        BareLoop,
        LoopTask,
        SubProcess,
        Call,
        Boundary,
        Reminder,
        EventSubProcess,
        Terminate,
        Offshoot,
        Ladder,
        Doubled,
        Named,
    ];
    let (faulty, missed) = compare(&shapes, 80);
    assert!(missed.len() * 10 < faulty, "of {faulty}: {missed:#?}");
}
