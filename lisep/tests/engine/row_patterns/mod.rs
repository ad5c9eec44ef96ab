//! `MATCH_RECOGNIZE` beside a backtracking twin, for its rows and the step in which each comes.

mod generate;
mod limits;
mod twin;

use std::cell::Cell;

use generate::{Statement, statements};
use lisep::{Engine, Timestamp, WhenFull};
use proptest::prelude::*;
use serde_json::{Value as Json, json};
use twin::{Partition, Row};

use crate::{recorder, seeded, threadless};

/// Each with its key, the milliseconds since the one before, and its value.
type Events = Vec<(usize, i64, i64)>;

/// The rows of each millisecond's deadlines, of each event and of the end of input, by key; and the number of faults.
type Outcome = (Vec<(String, Vec<Json>)>, usize);

enum Step {
    Clock(i64),
    Event(usize, Row),
    End,
}

fn outcome(events: &Events, mut take: impl FnMut(Step) -> Vec<Json>) -> Vec<(String, Vec<Json>)> {
    let (mut steps, mut now) = (Vec::new(), 0);
    for (id, &(key, gap, v)) in events.iter().enumerate() {
        steps.extend((now + 1..=now + gap).map(|time| (format!("at {time}"), take(Step::Clock(time)))));
        now += gap;
        steps.push((format!("event {id}"), take(Step::Event(key, Row { id, time: now, v }))));
    }
    steps.push(("the end".to_owned(), take(Step::End)));
    steps.retain(|(_, rows)| !rows.is_empty());
    steps.iter_mut().for_each(|(_, rows)| rows.sort_by_key(|row| row[0].as_u64()));
    steps
}

fn of_the_engine(statement: &Statement, events: &Events) -> Outcome {
    let (engine, (listener, rows)) = (Engine::init(threadless()).unwrap(), recorder());
    let notices = engine.subscribe_to_notices(1000, WhenFull::Block).unwrap();
    engine.create_statements(&statement.to_string(), [listener]).unwrap();
    let (handle, mut engine) = (engine.handle(), Some(engine));
    let steps = outcome(events, |step| {
        match step {
            Step::Clock(time) => handle.advance_time(Timestamp::from_micros(time * 1000).unwrap()),
            Step::Event(k, Row { id, time, v }) => {
                handle.send_event("R", &json!({"k": k, "id": id, "ts": time, "v": v}))
            }
            Step::End => engine.take().unwrap().clean_up().map(drop),
        }
        .unwrap();
        rows.try_iter().map(|(_, values)| values.into()).collect()
    });
    (steps, notices.inspect(|notice| assert!(notice.message().contains("SKIP TO"), "{notice}")).count())
}

/// `None` if backtracking would take too long.
fn of_the_twin(statement: &Statement, events: &Events) -> Option<Outcome> {
    let (mut partitions, fuel, mut faults) = (<[Partition; 2]>::default(), Cell::new(100_000), 0);
    let steps = outcome(events, |step| match step {
        Step::Event(key, row) => {
            partitions[key].rows.push(row);
            partitions[key].settle(statement, key, |_| false, &fuel)
        }
        Step::Clock(_) | Step::End => {
            let is_final = |row: Row| !matches!(step, Step::Clock(now) if statement.within.is_none_or(|within| row.time + within > now));
            let mut rows = Vec::new();
            for (key, partition) in partitions.iter_mut().enumerate() {
                rows.extend(partition.settle(statement, key, is_final, &fuel));
                if partition.rows.last().is_some_and(|last| is_final(*last)) {
                    faults += std::mem::take(partition).faults;
                }
            }
            rows
        }
    });
    (fuel.get() > 0).then_some((steps, faults))
}

fn events() -> impl Strategy<Value = Events> {
    let gap = prop_oneof![20 => 0..3_i64, 1 => 3..30_i64];
    let mixed = prop::collection::vec((prop::bool::weighted(0.2).prop_map(usize::from), gap, 0..6_i64), 0..24);
    // Few rows end a run, so that many are searched again.
    let long =
        prop::collection::vec((Just(0), 0..2_i64, prop_oneof![24 => 1..5_i64, 1 => Just(0), 1 => Just(5)]), 30..80);
    prop_oneof![3 => mixed, 1 => long]
}

proptest! {
    #![proptest_config(ProptestConfig { max_global_rejects: 100_000, ..seeded(8000) })]

    #[test]
    fn row_patterns_give_the_twins_rows_in_its_steps(statement in statements(), events in events()) {
        let expected = of_the_twin(&statement, &events);
        prop_assume!(expected.is_some());
        prop_assert_eq!(Some(of_the_engine(&statement, &events)), expected, "{}", statement);
    }
}
