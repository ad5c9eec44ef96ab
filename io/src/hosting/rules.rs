//! What a script's statements say of how to run it.

use std::collections::HashSet;

use epl::same_name;
use lisep::{Handle, StatementInfo};

/// Whether a type declares its `TIME`, or an adapter selects one. That asks for the event clock.
pub fn declares_time(engine: &Handle) -> bool {
    let is_time = |column: &str| engine.config().time_fields().iter().any(|field| same_name(field, column));
    let mut declared = engine.declarations().into_iter().filter_map(|own| engine.declared_type(own.name()));
    engine
        .statements()
        .iter()
        .filter(|own| own.is_adapter())
        .any(|own| own.columns().into_iter().flatten().any(is_time))
        || declared.any(|own| own.declares_time())
}

/// Those named, or else all but the unnamed ones that only feed others; and the types that those make.
pub fn shown<'a>(
    statements: &'a [StatementInfo],
    show: &[String],
) -> Result<(Vec<&'a StatementInfo>, Vec<&'a str>), String> {
    let is_called = |statement: &StatementInfo, name: &str| {
        same_name(statement.id(), name) || statement.produces().is_some_and(|made| same_name(made, name))
    };
    if let Some(unknown) = show.iter().find(|name| !statements.iter().any(|statement| is_called(statement, name))) {
        let names: Vec<&str> = statements.iter().take(20).map(|statement| &**statement.id()).collect();
        return Err(format!("--show: there is no statement `{unknown}`; there are {}", names.join(", ")));
    }
    if !show.is_empty() {
        let named = statements.iter().filter(|statement| show.iter().any(|name| is_called(statement, name)));
        return Ok((named.collect(), Vec::new()));
    }
    let read: HashSet<&str> = statements.iter().flat_map(StatementInfo::reads).collect();
    let is_inner = |statement: &&StatementInfo| {
        !statement.is_named() && statement.produces().is_some_and(|made| read.contains(made))
    };
    let (inner, shown): (Vec<_>, Vec<_>) = statements.iter().partition(is_inner);
    let mut listed = HashSet::new();
    Ok((shown, inner.iter().filter_map(|statement| statement.produces()).filter(|name| listed.insert(*name)).collect()))
}
