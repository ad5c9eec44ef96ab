//! Listing, adding, replacing and removing statements.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use lisep::StatementInfo;
use schemars::JsonSchema;
use serde::Serialize;

use super::problem::{Place, Reply};
use super::work::{App, as_text, with_body};
use super::{Problem, blocking};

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
    }
}

pub async fn list(State(server): App) -> Reply<Json<Vec<Statement>>> {
    blocking(server, |server| Ok(Json(server.engine.statements().iter().map(describe).collect()))).await
}

pub async fn show(State(server): App, Path(name): Path<String>) -> Reply<Json<Statement>> {
    blocking(server, move |server| Ok(Json(describe(&server.engine.statement(&name)?)))).await
}

pub async fn put(State(server): App, Path(name): Path<String>, body: Body) -> Reply<(StatusCode, Json<Statement>)> {
    if name.len() > LONGEST_NAME || name.contains(char::is_control) {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("a name may have {LONGEST_NAME} bytes, and no control character"),
        ));
    }
    with_body(server, body, move |server, bytes| {
        let engine = &server.engine;
        let status = if engine.statement(&name).is_ok() { StatusCode::OK } else { StatusCode::CREATED };
        let statement = engine.put_statement(&name, &as_text(bytes)?)?;
        engine.flush().and_then(|()| engine.sync())?;
        let warnings =
            statement.warnings().iter().map(|own| Warning { warning: own.message().into(), place: Place::of(own) });
        Ok((status, Json(Statement { warnings: Some(warnings.collect()), ..describe(&statement) })))
    })
    .await
}

pub async fn remove(State(server): App, Path(name): Path<String>) -> Reply<StatusCode> {
    blocking(server, move |server| {
        server.engine.remove_statement(&name).and_then(|()| server.engine.sync())?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
