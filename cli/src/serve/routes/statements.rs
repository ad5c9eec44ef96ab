//! Listing, adding, replacing and removing statements.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use lisep::StatementInfo;
use serde_json::{Value, json};

use super::{App, Problem, Reply, as_text, blocking, problem, with_body};

const LONGEST_NAME: usize = 200;

fn describe(statement: &StatementInfo) -> Value {
    json!({
        "name": **statement.id(),
        "text": statement.text(),
        "reads": statement.reads().collect::<Vec<_>>(),
        "produces": statement.produces(),
        "columns": statement.columns().map(Iterator::collect::<Vec<_>>),
        "route": statement.route().map(|stage| stage.to_string()).collect::<Vec<_>>(),
    })
}

pub async fn list(State(server): App) -> Reply<Json<Value>> {
    blocking(server, |server| Ok(Json(server.engine.statements().iter().map(describe).collect()))).await
}

pub async fn show(State(server): App, Path(name): Path<String>) -> Reply<Json<Value>> {
    blocking(server, move |server| Ok(Json(describe(&server.engine.statement(&name)?)))).await
}

pub async fn put(State(server): App, Path(name): Path<String>, body: Body) -> Reply<(StatusCode, Json<Value>)> {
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
        let mut answer = describe(&statement);
        answer["warnings"] = statement.warnings().iter().map(|warning| problem::describe(warning, "warning")).collect();
        Ok((status, Json(answer)))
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
