//! Bringing an engine that has stored state up to date with a rules file.

use std::collections::{HashMap, HashSet};

use epl::ast::{Body, TypeDeclaration};
use lisep::{Error, Handle, StateChange, StatementInfo};

#[derive(Default)]
pub struct Update {
    /// The statements that are new or changed.
    pub put: Vec<StatementInfo>,
    /// The engine's statements that the file lacks.
    pub others: Vec<StatementInfo>,
    /// Each type that has fields which the file lacks, with those.
    pub wider: Vec<(String, Vec<String>)>,
}

/// `statements` are those of `script`, from an engine of their own. One whose text is as it was keeps its state. The
/// others start empty, unless they are to be `warm`.
pub fn update(engine: &Handle, script: &str, statements: &[StatementInfo], warm: bool) -> Result<Update, Error> {
    let mut update = Update { others: engine.statements(), ..Update::default() };
    engine.create_statements(&declarations(script, engine, &mut update.wider), [])?;
    let named: HashSet<String> = statements.iter().map(|own| own.id().to_lowercase()).collect();
    update.others.retain(|other| !named.contains(&other.id().to_lowercase()));
    for own in if warm { feeders_first(statements) } else { statements.iter().collect() } {
        let same = engine.statement(own.id()).ok().filter(|known| known.text() == own.text());
        let put = match same {
            // `*` may have gained columns. If the text no longer fits its types, the statement goes on as it is.
            Some(known) if warm => match engine.put_statement_warm(own.id(), own.text()) {
                Err(Error::Statement(_)) => known,
                outcome => outcome?,
            },
            Some(known) => known,
            None if warm => engine.put_statement_warm(own.id(), own.text())?,
            None => engine.put_statement(own.id(), own.text())?,
        };
        update.put.extend(put.state_change().is_some_and(|own| own != StateChange::Kept).then_some(put));
    }
    Ok(update)
}

/// The script's declarations and `VALUES`. A type keeps the fields that it has gained in the engine.
fn declarations(script: &str, engine: &Handle, wider: &mut Vec<(String, Vec<String>)>) -> String {
    let types_in = |text: &str| {
        let bodies = epl::parse(text).unwrap_or_default().into_iter().map(|own| own.body);
        bodies.filter_map(
            |body| if let Body::Type(own) = body { Some((own.name.text.to_lowercase(), *own)) } else { None },
        )
    };
    let standing: HashMap<_, TypeDeclaration> =
        engine.declarations().iter().flat_map(|own| types_in(own.text())).collect();
    let written: HashMap<_, _> = types_in(script).collect();
    let mut text = String::new();
    for mut body in epl::parse(script).unwrap_or_default().into_iter().map(|own| own.body) {
        match &mut body {
            Body::Type(own) => {
                let mut more =
                    standing.get(&own.name.text.to_lowercase()).map(|known| known.fields.clone()).unwrap_or_default();
                more.retain(|(name, _)| own.fields.iter().all(|(written, _)| written.text != name.text));
                let names = Vec::from_iter(more.iter().map(|(name, _)| name.text.clone()));
                wider.extend((!names.is_empty()).then(|| (own.name.text.clone(), names)));
                own.fields.append(&mut more);
            }
            Body::Fill(rows) if rows.columns.is_empty() => {
                let fields = written.get(&rows.table.text.to_lowercase()).into_iter().flat_map(|own| &own.fields);
                rows.columns = fields.map(|(name, _)| name.clone()).collect();
            }
            Body::Fill(_) | Body::Context(_) | Body::Hierarchy(_) => {}
            _ => continue,
        }
        text += &format!("{body};\n");
    }
    text
}

/// A refill runs the statements that feed it, so those must be up to date by then.
fn feeders_first(statements: &[StatementInfo]) -> Vec<&StatementInfo> {
    let mut makers = HashMap::<_, Vec<_>>::new();
    for (place, own) in statements.iter().enumerate() {
        makers.entry(own.produces().map(str::to_lowercase)).or_default().push(place);
    }
    let (mut ordered, mut is_seen) = (Vec::new(), vec![false; statements.len()]);
    let mut unvisited = Vec::from_iter((0..statements.len()).rev().map(|place| (place, false)));
    while let Some((place, has_feeders_done)) = unvisited.pop() {
        if has_feeders_done {
            ordered.push(&statements[place]);
        } else if !std::mem::replace(&mut is_seen[place], true) {
            unvisited.push((place, true));
            let feeders = statements[place].reads().filter_map(|read| makers.get(&Some(read.to_lowercase())));
            unvisited.extend(feeders.flatten().map(|feeder| (*feeder, false)));
        }
    }
    ordered
}
