//! Statements that come and go among many. The twin is an engine that is built anew after each change.

use lisep::{Engine, Error};
use proptest::prelude::*;
use serde_json::json;

use crate::{recorder, seeded, settings, threadless};

const TYPES: [&str; 4] = ["A", "B", "C", "D"];

/// `IN` is a type, `OUT` the next one, and `#` a digit.
const STATEMENTS: [&str; 9] = [
    "SELECT n FROM IN FILTER n = #",
    "SELECT n FROM IN FILTER n > #",
    "SELECT n FROM IN FILTER k = 1 AND n < #",
    "INSERT INTO OUT SELECT n, k FROM IN FILTER n = #",
    "SELECT SUM(n) AS total FROM IN TUMBLE 1# ms",
    "SELECT n FROM IN FILTER n >= # ONCE PER k WITHIN 30 ms",
    "EACH SEQ(A a, IN b) WHERE a.k = b.k AND b.n = # WITHIN 40 ms",
    "EACH SEQ(A a, NOT IN b) WHERE a.k = b.k WITHIN 2# ms",
    "SELECT a.n FROM IN a JOIN T t ON a.k = t.k",
];

#[derive(Debug, Clone)]
enum Step {
    Put { name: u8, text: String },
    Remove(u8),
    Send { event_type: &'static str, n: u8, k: u8 },
}

fn statement() -> impl Strategy<Value = String> {
    (0..STATEMENTS.len(), 0..3usize, 0..5u8).prop_map(|(kind, read, digit)| {
        let text = STATEMENTS[kind].replace(" IN ", &format!(" {} ", TYPES[read]));
        text.replace(" OUT ", &format!(" {} ", TYPES[read + 1])).replace('#', &digit.to_string())
    })
}

fn step() -> impl Strategy<Value = Step> {
    let event_type = prop::sample::select(&["A", "A", "B", "C", "T"][..]);
    prop_oneof![
        (0..150u8, statement()).prop_map(|(name, text)| Step::Put { name, text }),
        (0..150u8).prop_map(Step::Remove),
        (event_type, 0..5u8, 0..3u8).prop_map(|(event_type, n, k)| Step::Send { event_type, n, k }),
    ]
}

fn rows_of(first: &[String], steps: &[Step], setting: usize, is_twin: bool) -> Vec<(String, Vec<serde_json::Value>)> {
    let (config, (listener, rows)) =
        (|| settings()[setting].clone().time_unit(lisep::TimeUnit::Milliseconds), recorder());
    let mut engine = Engine::init(config()).unwrap();
    let first = first.iter().enumerate().map(|(name, text)| format!("CREATE STATEMENT s{name} AS {text};"));
    let script = format!("CREATE TABLE T (k INT, n INT) KEY k; {}", first.collect::<String>());
    engine.create_statements(&script, [listener.clone()]).unwrap();
    let mut has_changed = false;
    for (step, time) in steps.iter().zip((0..).step_by(3)) {
        match step {
            Step::Put { name, text } => match engine.replace_statement(&format!("s{name}"), text) {
                Err(Error::UnknownStatement(name)) => {
                    engine.create_statement(text, [listener.clone()], Some(&name)).unwrap();
                }
                outcome => drop(outcome.unwrap()),
            },
            Step::Remove(name) => drop(engine.remove_statement(&format!("s{name}"))),
            Step::Send { event_type, n, k } => {
                if is_twin && has_changed {
                    engine = Engine::restore(config(), &engine.suspend().unwrap(), [listener.clone()]).unwrap();
                }
                engine.send_event(event_type, &json!({"_time": time, "n": n, "k": k})).unwrap();
            }
        }
        has_changed = !matches!(step, Step::Send { .. });
    }
    engine.clean_up().unwrap();
    rows.try_iter().collect()
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn an_engine_that_is_changed_gives_the_rows_of_one_built_anew(
        first in prop::collection::vec(statement(), 0..150),
        steps in prop::collection::vec(step(), 200),
        setting in 0..3usize,
    ) {
        prop_assert_eq!(rows_of(&first, &steps, setting, false), rows_of(&first, &steps, 0, true));
    }
}

#[test]
fn a_replacement_may_turn_a_link_round_only_if_no_other_statement_has_it() {
    let engine = Engine::init(threadless()).unwrap();
    let forward = |name| engine.put_statement(name, "INSERT INTO B SELECT n FROM A").unwrap();
    let backward = || engine.put_statement("first", "INSERT INTO A SELECT n FROM B");
    let _ = (forward("first"), forward("second"));
    assert!(backward().unwrap_err().to_string().contains("A feeds B feeds A"));
    engine.remove_statement("second").unwrap();
    assert_eq!(backward().unwrap().produces(), Some("A"));
}
