//! Event types, tables and contexts.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use epl::ast;
use lisep::{Declaration, DeclarationKind, Error};
use serde_json::{Value, json};

use super::{App, Problem, Reply, as_text, blocking, with_body};
use crate::input::same_name;
use crate::serve::Server;

pub fn routes(kind: DeclarationKind) -> Router<Arc<Server>> {
    let list = async move |State(server): App| {
        blocking(server, move |server| Ok(Json(of_kind(server, kind).map(|own| describe(&own)).collect::<Value>())))
            .await
    };
    let show = async move |State(server): App, Path(name): Path<String>| {
        blocking(server, move |server| Ok(Json(describe(&find(server, kind, &name)?)))).await
    };
    let put = async move |State(server): App, Path(name): Path<String>, body: Body| {
        with_body(server, body, move |server, bytes| declare(server, kind, &name, &as_text(bytes)?)).await
    };
    let remove = async move |State(server): App, Path(name): Path<String>| {
        blocking(server, move |server| undeclare(server, kind, &name)).await
    };
    Router::new().route("/", get(list)).route("/{name}", get(show).put(put).delete(remove))
}

fn keyword(kind: DeclarationKind) -> &'static str {
    match kind {
        DeclarationKind::Table => "TABLE",
        DeclarationKind::Context => "CONTEXT",
        _ => "EVENT",
    }
}

fn describe(declaration: &Declaration) -> Value {
    json!({"name": declaration.name(), "text": declaration.text()})
}

fn of_kind(server: &Server, kind: DeclarationKind) -> impl Iterator<Item = Declaration> {
    server.engine.declarations().into_iter().filter(move |own| own.kind() == kind)
}

fn find(server: &Server, kind: DeclarationKind, name: &str) -> Reply<Declaration> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("there is no CREATE {} {name}", keyword(kind)));
    of_kind(server, kind).find(|own| same_name(own.name(), name)).ok_or_else(missing)
}

fn declare(server: &Server, kind: DeclarationKind, name: &str, text: &str) -> Reply<(StatusCode, Json<Value>)> {
    let is_as_named = |statement: &ast::Statement| match (&statement.body, kind) {
        (ast::Body::Type(own), DeclarationKind::Type | DeclarationKind::Table) => {
            same_name(&own.name.text, name) && own.key.is_empty() == (kind == DeclarationKind::Type)
        }
        (ast::Body::Context(own), DeclarationKind::Context) => same_name(&own.name.text, name),
        _ => false,
    };
    // What does not parse is left for the engine to describe.
    if epl::parse(text).is_ok_and(|statements| !matches!(&statements[..], [only] if is_as_named(only))) {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format!("the body must be one CREATE {} {name}", keyword(kind)),
        ));
    }
    let status = if find(server, kind, name).is_ok() { StatusCode::OK } else { StatusCode::CREATED };
    server.engine.create_statements(text, []).and_then(|_| server.engine.sync())?;
    Ok((status, Json(describe(&find(server, kind, name)?))))
}

fn undeclare(server: &Server, kind: DeclarationKind, name: &str) -> Reply<StatusCode> {
    find(server, kind, name)?;
    match server.engine.remove_declaration(kind, name).and_then(|()| server.engine.sync()) {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(Error::Invalid(reason)) => Err(Problem::new(StatusCode::CONFLICT, reason)),
        Err(error) => Err(error.into()),
    }
}
