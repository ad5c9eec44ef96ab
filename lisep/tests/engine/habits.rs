//! Statements as users of Flink, ksqlDB, Postgres and Esper write them. In `habits.txt` each is followed by the start
//! of its answer.

use lisep::{Diagnostic, Engine, Error};

use crate::threadless;

fn answer_to(script: &str) -> String {
    let told = |kind, own: &Diagnostic| format!("{kind}: {}; {}", own.message(), own.help().unwrap_or_default());
    match Engine::init(threadless()).unwrap().create_statements(script, []) {
        Err(Error::Statement(mistake)) => told("error", &mistake),
        outcome => {
            let statements = outcome.unwrap();
            let first = statements.iter().flat_map(|own| own.warnings()).next();
            first.map_or("accepted".to_owned(), |warning| told("warning", warning))
        }
    }
}

#[test]
fn a_form_from_habit_works_or_is_answered_by_name() {
    let lines: Vec<_> = include_str!("habits.txt").lines().map(str::trim).collect();
    let answers = lines.chunks(2).map(|pair| (pair[0], pair[1], answer_to(pair[0])));
    let wrong: Vec<_> = answers.filter(|(_, expected, answer)| !answer.starts_with(expected)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
