//! Listing, adding, replacing and removing statements.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::atomic::Ordering;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use lisep::{StateChange, StatementInfo, Timestamp};
use parking_lot::MutexGuard;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parameters::{Ignored, flag, warning_headers};
use super::problem::{Place, Reply};
use super::work::{App, as_text, with_body};
use super::{Problem, blocking};
use crate::serve::Server;
use crate::serve::edits::Edit;

const LONGEST_NAME: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct Statement {
    name: String,
    text: String,
    reads: Vec<String>,
    produces: Option<String>,
    columns: Option<Vec<String>>,
    route: Vec<String>,
    is_alarm: bool,
    /// The rules file has one of this name, which the next start puts in its place.
    in_rules_file: bool,
    /// What _seq counts in. It stays through edits, and a statement that is deleted and made again has another.
    stream: u64,
    /// It changes with the text. A PUT with it as If-Match replaces this version only.
    version: String,
    /// The latest 20 replacements.
    edits: Vec<Edit>,
    /// Not in the list of all statements.
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<Vec<Warning>>,
    #[serde(flatten)]
    state: Option<Fate>,
}

/// In the answer to a PUT, what became of the state.
#[derive(Serialize, JsonSchema)]
struct Fate {
    /// kept, refilled or empty.
    state: &'static str,
    /// The time of the first event that it was refilled with.
    #[schemars(with = "Option<String>")]
    refilled_since: Option<Timestamp>,
    /// Retention has removed events that it could have needed.
    cut_short: bool,
    /// The same in words.
    note: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Changing {
    /// Refill a new or changed statement from the data directory, as if it had always run.
    #[serde(default, deserialize_with = "flag")]
    warm: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Warning {
    warning: String,
    #[serde(flatten)]
    place: Place,
}

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn lock_name<'a>(server: &'a Server, name: &str) -> MutexGuard<'a, ()> {
    server.putting[hash_of(name.to_lowercase()) as usize % server.putting.len()].lock()
}

fn version_of(statement: &StatementInfo) -> String {
    format!("{:016x}", hash_of(statement.text()))
}

/// `If-Match` and `If-None-Match`, so that a change overwrites nothing that its author has not seen.
fn check_version(headers: &HeaderMap, name: &str, current: Option<&StatementInfo>) -> Reply<()> {
    let names_it = |value: &HeaderValue| {
        let mut tags = value.to_str().unwrap_or_default().split(',').map(|tag| tag.trim().trim_matches('"'));
        current.map(version_of).is_some_and(|version| tags.any(|tag| tag == "*" || tag == version))
    };
    let reason = match (headers.get(header::IF_MATCH).map(names_it), current) {
        (Some(false), None) => format!("`{name}` has been deleted"),
        (Some(false), Some(_)) => format!("`{name}` has been changed since that version"),
        _ if headers.get(header::IF_NONE_MATCH).is_some_and(names_it) => {
            format!("there is already a statement named `{name}`")
        }
        _ => return Ok(()),
    };
    Err(Problem::new(StatusCode::PRECONDITION_FAILED, reason))
}

pub fn check_name(name: &str) -> Reply<()> {
    if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("a name may have {LONGEST_NAME} bytes, and no control character"),
        ));
    }
    Ok(())
}

/// Those of its text, and then the `general` ones.
pub fn warnings_of(statement: &StatementInfo, general: impl IntoIterator<Item = String>) -> Vec<Warning> {
    let placed =
        statement.warnings().iter().map(|own| Warning { warning: own.message().into(), place: Place::of(own) });
    placed.chain(general.into_iter().map(|warning| Warning { warning, place: Place::START })).collect()
}

fn describe(server: &Server, statement: &StatementInfo) -> Statement {
    Statement {
        name: statement.id().to_string(),
        text: statement.text().to_owned(),
        reads: statement.reads().map(str::to_owned).collect(),
        produces: statement.produces().map(str::to_owned),
        columns: statement.columns().map(|names| names.map(str::to_owned).collect()),
        route: statement.route().map(|stage| stage.to_string()).collect(),
        is_alarm: statement.is_alarm(),
        in_rules_file: server.filed.get().is_some_and(|names| names.contains(&statement.id().to_lowercase())),
        stream: statement.stream(),
        version: version_of(statement),
        edits: server.edits.of(statement),
        warnings: None,
        state: None,
    }
}

fn fate_of(statement: &StatementInfo, warm: bool, server: &Server) -> Option<Fate> {
    let change = statement.state_change()?;
    let (state, refilled_since, cut_short) = match change {
        StateChange::Kept => ("kept", None, false),
        StateChange::Refilled { since, is_cut_short, .. } => ("refilled", since, is_cut_short),
        _ => ("empty", None, false),
    };
    let reason = match change {
        StateChange::Empty { .. } if !statement.has_state() => "; it needs no earlier events",
        StateChange::Empty { .. } if !server.is_durable => "; there is no data directory to refill it from",
        StateChange::Empty { .. } if !warm => {
            "; ?warm=true would have refilled it, and a POST to its /refill still can"
        }
        _ => "",
    };
    Some(Fate { state, refilled_since, cut_short, note: format!("`{}` {change}{reason}", statement.id()) })
}

/// The answer to a change, once that is on disk.
fn changed(server: &Server, statement: &StatementInfo, warm: bool, ignored: Option<String>) -> Reply<Json<Statement>> {
    server.engine.flush().and_then(|()| server.engine.sync())?;
    let state = fate_of(statement, warm, server);
    let is_a_loss = |own: &&Fate| {
        own.cut_short || matches!(statement.state_change(), Some(StateChange::Empty { has_dropped_state: true, .. }))
    };
    let general = state.iter().filter(is_a_loss).map(|own| own.note.clone()).chain(ignored);
    let warnings = Some(warnings_of(statement, general));
    // Only the catalog has given it its stream.
    let stands = server.engine.statement(statement.id()).ok().filter(|own| own.text() == statement.text());
    Ok(Json(Statement { warnings, state, ..describe(server, stands.as_ref().unwrap_or(statement)) }))
}

pub async fn list(State(server): App) -> Reply<Json<Vec<Statement>>> {
    blocking(server, |server| Ok(Json(server.engine.statements().iter().map(|own| describe(server, own)).collect())))
        .await
}

pub async fn show(State(server): App, Path(name): Path<String>) -> Reply<impl IntoResponse> {
    blocking(server, move |server| {
        let statement = server.engine.statement_with_warnings(&name)?;
        let described = Statement { warnings: Some(warnings_of(&statement, [])), ..describe(server, &statement) };
        Ok(([(header::ETAG, format!("\"{}\"", described.version))], Json(described)))
    })
    .await
}

pub async fn put(
    State(server): App,
    Path(name): Path<String>,
    Extension(Ignored(ignored)): Extension<Ignored>,
    query: Result<Query<Changing>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Reply<(StatusCode, Json<Statement>)> {
    let Changing { warm } = query?.0;
    check_name(&name)?;
    with_body(server, body, move |server, bytes| {
        let _alone = lock_name(server, &name);
        let (engine, current) = (&server.engine, server.engine.statement(&name).ok());
        check_version(&headers, &name, current.as_ref())?;
        let status = if current.is_some() { StatusCode::OK } else { StatusCode::CREATED };
        let text = as_text(bytes)?;
        let statement =
            if warm { engine.put_statement_warm(&name, &text) } else { engine.put_statement(&name, &text) }?;
        if current.is_some()
            && statement.state_change() != Some(StateChange::Kept)
            && let Err(error) = server.edits.note(engine, [&*name])
        {
            server.notices.add(format!("the edit of `{name}` may not be marked among its rows: {error:#}"));
        }
        Ok((status, changed(server, &statement, warm, ignored)?))
    })
    .await
}

pub async fn refill(State(server): App, Path(name): Path<String>) -> Reply<Json<Statement>> {
    with_body(server, Body::empty(), move |server, _| {
        changed(server, &server.engine.refill_statement(&name)?, true, None)
    })
    .await
}

pub async fn remove(State(server): App, Path(name): Path<String>) -> Reply<(StatusCode, HeaderMap)> {
    blocking(server, move |server| {
        let _alone = lock_name(server, &name);
let readers = Vec::from_iter(server.engine.dependants(&name)?.iter().map(|own| format!("`{own}`"))).join(", ");
        let rows = server.engine.last_sequence(lisep::Feed::Statement(&name))?;
        server.engine.remove_statement(&name).and_then(|()| server.engine.sync())?;
        for sink in server.sinks.iter().filter(|sink| epl::same_name(&sink.definition.statement, &name)) {
            if sink.is_finishing.swap(true, Ordering::Relaxed) && rows > 0 {
                let (sink, rows) = (&sink.definition.name, crate::stderr::count(rows, "row"));
                server.notices.add(format!("sink `{sink}` has yet to get to this `{name}`, and so will not get its {rows}; `lisep export --rows` has them"));
            }
        }
        let warning = (!readers.is_empty()).then(|| format!("what `{name}` made is read by {readers}"));
        Ok((StatusCode::NO_CONTENT, warning_headers(warning)))
    })
    .await
}
