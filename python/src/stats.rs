//! What the engine tells of itself, as the fields of the package's dataclasses.

use lisep::{OperandStats, Record, StageStats, StatementInfo, StatementStats, Stats, Value};

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Record::from_iter(fields).into()
}

/// A record of these counts of `$from`, and of the other fields.
macro_rules! counts {
    ($from:ident: $($count:ident),*; $($name:ident: $value:expr),*) => {
        record([$((stringify!($count), Value::Int($from.$count as i64)),)* $((stringify!($name), $value)),*])
    };
}

pub fn of_stats(all: &Stats) -> Value {
    let operand = |own: &OperandStats| counts!(own: seen, held, expired, evicted; name: own.name.as_str().into());
    let statement = |own: &StatementStats| {
        counts!(own: events, rows, held, keys, bytes, forgotten, pending, dropped;
            name: (*own.id).into(), operands: own.operands.iter().map(operand).collect())
    };
    let stage = |own: &StageStats| {
        counts!(own: threads, depth, messages; name: own.stage.to_string().into(), wait: own.wait.as_secs_f64().into(),
            service: own.service.as_secs_f64().into(), blocked: own.blocked.as_secs_f64().into())
    };
    counts!(all: events, rejected, late, limits_hit, waiting; clock: all.clock.into(), next_deadline: all.next_deadline.into(),
        statements: all.statements.iter().map(statement).collect(), stages: all.stages.iter().map(stage).collect())
}

/// `origin` names the text in warnings.
pub fn of_statements(statements: &[StatementInfo], origin: &str) -> Value {
    let describe = |own: &StatementInfo| {
        record([
            ("name", (**own.id()).into()),
            ("text", own.text().into()),
            ("reads", own.reads().map(Value::from).collect()),
            ("produces", own.produces().into()),
            ("columns", own.columns().map(|names| names.map(Value::from).collect::<Value>()).into()),
            ("uses_time", own.uses_time().into()),
            ("state", own.state_change().map(|change| change.to_string()).into()),
            ("warnings", own.warnings().iter().map(|warning| warning.render(origin).into()).collect()),
        ])
    };
    statements.iter().map(describe).collect()
}
