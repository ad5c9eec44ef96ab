//! Events and tables' rows, coming in.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use lisep::{Error, Handle};
use lisep_io::Event;
use serde::Deserialize;

use super::problem::Reply;
use super::work::{App, with_body};
use super::{Problem, blocking, rows};
use crate::serve::Server;
use crate::serve::ingest::{Receipt, each_event};

type Answer = Reply<(StatusCode, Json<Receipt>)>;
type Action = fn(&Handle, &str, &Event) -> Result<(), Error>;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Typed {
    /// The type of all the events. By default each one's _type, else the only type that the rules need.
    #[serde(rename = "type")]
    event_type: Option<String>,
}

/// The answer waits for the events' rows too, so a client that reads next finds them.
async fn take(server: Arc<Server>, body: Body, event_type: Option<String>, action: Action) -> Answer {
    with_body(server, body, move |Server { engine, .. }, bytes| {
        let receipt = each_event(engine, bytes, event_type.as_deref(), |name, record| action(engine, name, record))?;
        engine.flush().and_then(|()| engine.sync())?;
        Ok((
            if receipt.accepted == 0 && receipt.rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK },
            Json(receipt),
        ))
    })
    .await
}

pub async fn send(State(server): App, query: Result<Query<Typed>, QueryRejection>, body: Body) -> Answer {
    take(server, body, query?.0.event_type.filter(|name| !name.is_empty()), Handle::send_event).await
}

fn table(server: &Server, name: String) -> Reply<String> {
    match server.engine.declared_type(&name) {
        Some(declared) if declared.is_table() => Ok(name),
        _ => Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no table `{name}`"))),
    }
}

pub async fn put_rows(State(server): App, Path(name): Path<String>, body: Body) -> Answer {
    let name = blocking(Arc::clone(&server), |server| table(server, name)).await?;
    take(server, body, Some(name), Handle::send_event).await
}

pub async fn delete_rows(State(server): App, Path(name): Path<String>, body: Body) -> Answer {
    let name = blocking(Arc::clone(&server), |server| table(server, name)).await?;
    take(server, body, Some(name), Handle::delete_row).await
}

pub async fn table_rows(State(server): App, Path(name): Path<String>) -> Reply<impl IntoResponse> {
    let lines = blocking(server, |server| {
        let records = server.engine.table_rows(&table(server, name)?)?;
        Ok(records.iter().map(|record| serde_json::json!(record).to_string() + "\n").collect::<String>())
    });
    Ok(([(header::CONTENT_TYPE, rows::JSON_LINES)], lines.await?))
}
