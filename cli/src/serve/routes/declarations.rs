//! Event types, tables and contexts.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use epl::{ast, same_name};
use lisep::{DeclarationKind, Error};
use serde::Serialize;

use super::problem::Reply;
use super::work::{App, as_text, with_body};
use super::{Problem, blocking};
use crate::serve::Server;

type Declared = Reply<(StatusCode, Json<Declaration>)>;

#[derive(Serialize, schemars::JsonSchema)]
pub struct Declaration {
    name: String,
    text: String,
    /// Of a type or a table.
    fields: Vec<Field>,
    /// Of a table.
    key: Vec<String>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Field {
    name: String,
    /// A keyword such as INT, if the type is declared.
    #[serde(rename = "type")]
    value_type: Option<String>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Input {
    name: String,
    /// Those declared, or else those that statements name.
    fields: Vec<Field>,
}

fn fields_of(server: &Server, name: &str) -> Vec<Field> {
    match server.engine.declared_type(name) {
        Some(declared) => {
            declared.fields().map(|(name, own)| Field { name: name.into(), value_type: Some(own.into()) }).collect()
        }
        None => server.engine.fields_read(name).into_iter().map(|name| Field { name, value_type: None }).collect(),
    }
}

pub async fn inputs(State(server): App) -> Reply<Json<Vec<Input>>> {
    let input = |server: &Server, name: String| Input { fields: fields_of(server, &name), name };
    blocking(server, move |server| {
        Ok(Json(server.engine.input_types().into_iter().map(|name| input(server, name)).collect()))
    })
    .await
}

pub async fn list(kind: DeclarationKind, State(server): App) -> Reply<Json<Vec<Declaration>>> {
    blocking(server, move |server| Ok(Json(of_kind(server, kind).collect()))).await
}

pub async fn show(kind: DeclarationKind, State(server): App, Path(name): Path<String>) -> Reply<Json<Declaration>> {
    blocking(server, move |server| find(server, kind, &name).map(Json)).await
}

pub async fn put(kind: DeclarationKind, State(server): App, Path(name): Path<String>, body: Body) -> Declared {
    with_body(server, body, move |server, bytes| declare(server, kind, &name, &as_text(bytes)?)).await
}

pub async fn remove(kind: DeclarationKind, State(server): App, Path(name): Path<String>) -> Reply<StatusCode> {
    blocking(server, move |server| undeclare(server, kind, &name)).await
}

fn keyword(kind: DeclarationKind) -> &'static str {
    match kind {
        DeclarationKind::Table => "TABLE",
        DeclarationKind::Context => "CONTEXT",
        _ => "EVENT",
    }
}

fn of_kind(server: &Server, kind: DeclarationKind) -> impl Iterator<Item = Declaration> {
    let all = server.engine.declarations().into_iter().filter(move |own| own.kind() == kind);
    all.map(move |own| {
        let declared = server.engine.declared_type(own.name()).filter(|_| kind != DeclarationKind::Context);
        Declaration {
            name: own.name().to_owned(),
            text: own.text().to_owned(),
            fields: declared.iter().flat_map(|own| fields_of(server, own.name())).collect(),
            key: declared.iter().flat_map(|own| own.key()).map(str::to_owned).collect(),
        }
    })
}

fn find(server: &Server, kind: DeclarationKind, name: &str) -> Reply<Declaration> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("there is no CREATE {} {name}", keyword(kind)));
    of_kind(server, kind).find(|own| same_name(&own.name, name)).ok_or_else(missing)
}

fn declare(server: &Server, kind: DeclarationKind, name: &str, text: &str) -> Declared {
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
    Ok((status, Json(find(server, kind, name)?)))
}

fn undeclare(server: &Server, kind: DeclarationKind, name: &str) -> Reply<StatusCode> {
    find(server, kind, name)?;
    match server.engine.remove_declaration(kind, name).and_then(|()| server.engine.sync()) {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(Error::Invalid(reason)) => Err(Problem::new(StatusCode::CONFLICT, reason)),
        Err(error) => Err(error.into()),
    }
}
