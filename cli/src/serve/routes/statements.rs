//! Listing, adding, replacing and removing statements.

use std::sync::atomic::Ordering;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use lisep::{StateChange, StatementInfo, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parameters::{Ignored, flag, warning_headers};
use super::problem::{Place, Reply};
use super::work::{App, as_text, with_body};
use super::{Problem, blocking};
use crate::serve::Server;

const LONGEST_NAME: usize = 200;

#[derive(Serialize, JsonSchema)]
pub struct Statement {
    name: String,
    text: String,
    reads: Vec<String>,
    produces: Option<String>,
    columns: Option<Vec<String>>,
    route: Vec<String>,
    /// In the answer to a PUT.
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
struct Warning {
    warning: String,
    #[serde(flatten)]
    place: Place,
}

fn describe(statement: &StatementInfo) -> Statement {
    Statement {
        name: statement.id().to_string(),
        text: statement.text().to_owned(),
        reads: statement.reads().map(str::to_owned).collect(),
        produces: statement.produces().map(str::to_owned),
        columns: statement.columns().map(|names| names.map(str::to_owned).collect()),
        route: statement.route().map(|stage| stage.to_string()).collect(),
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
    let placed =
        statement.warnings().iter().map(|own| Warning { warning: own.message().into(), place: Place::of(own) });
    let warnings = Some(placed.chain(general.map(|warning| Warning { warning, place: Place::START })).collect());
    Ok(Json(Statement { warnings, state, ..describe(statement) }))
}

pub async fn list(State(server): App) -> Reply<Json<Vec<Statement>>> {
    blocking(server, |server| Ok(Json(server.engine.statements().iter().map(describe).collect()))).await
}

pub async fn show(State(server): App, Path(name): Path<String>) -> Reply<Json<Statement>> {
    blocking(server, move |server| Ok(Json(describe(&server.engine.statement(&name)?)))).await
}

pub async fn put(
    State(server): App,
    Path(name): Path<String>,
    Extension(Ignored(ignored)): Extension<Ignored>,
    query: Result<Query<Changing>, QueryRejection>,
    body: Body,
) -> Reply<(StatusCode, Json<Statement>)> {
    let Changing { warm } = query?.0;
    if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("a name may have {LONGEST_NAME} bytes, and no control character"),
        ));
    }
    with_body(server, body, move |server, bytes| {
        let engine = &server.engine;
        let status = if engine.statement(&name).is_ok() { StatusCode::OK } else { StatusCode::CREATED };
        let text = as_text(bytes)?;
        let statement =
            if warm { engine.put_statement_warm(&name, &text) } else { engine.put_statement(&name, &text) }?;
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
