//! Events and tables' rows, coming in.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use lisep::Handle;
use lisep_io::Event;
use serde::Deserialize;

use super::content::Content;
use super::problem::Reply;
use super::work::{App, with_body};
use super::{Problem, blocking, rows};
use crate::args::Parsing;
use crate::serve::Server;
use crate::serve::ingest::{self, Receipt, Sent, each_event};

type Answer = Reply<(StatusCode, Json<Receipt>)>;
type Action = fn(&Handle, &str, &Event) -> Sent;

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Typed {
    /// The type of all the events. By default each one's _type, else the only type that the rules need.
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// lines, combined, syslog, logfmt, zeek, json, csv or xml. By default it goes by Content-Type, and else is json.
    input_format: Option<String>,
    /// A regular expression whose named groups are each line's fields.
    pattern: Option<String>,
    /// A regular expression for the lines that belong to the record before them.
    continues: Option<String>,
    /// In JSON, the path of the list whose elements are the events; in XML, their name.
    element: Option<String>,
}

/// The answer waits for the events' rows too, so a client that reads next finds them.
async fn take(server: Arc<Server>, content: Content, body: Body, event_type: Option<String>, action: Action) -> Answer {
    with_body(server, body, move |server, bytes| {
        let (bytes, _share) = content.unpack(server, bytes)?;
        let (engine, format) = (&server.engine, content.format(&bytes)?);
        let advice = content.advice(&bytes);
        let mut receipt =
            each_event(engine, &format, bytes, event_type.as_deref(), |name, record| action(engine, name, record))?;
        receipt.warning = receipt.warning.or(advice.filter(|_| receipt.accepted == 0).map(str::to_owned));
        engine.flush().and_then(|()| engine.sync())?;
        Ok((
            if receipt.accepted == 0 && receipt.rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK },
            Json(receipt),
        ))
    })
    .await
}

pub async fn send(
    State(server): App,
    query: Result<Query<Typed>, QueryRejection>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let Typed { event_type, input_format, pattern, continues, element } = query?.0;
    let parsing = Parsing::of([&input_format, &pattern, &continues, &element]);
    let parsing = parsing.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.to_string()))?;
    take(server, Content::of(&headers, &parsing)?, body, event_type.filter(|name| !name.is_empty()), ingest::send).await
}

fn table(server: &Server, name: String) -> Reply<String> {
    match server.engine.declared_type(&name) {
        Some(declared) if declared.is_table() => Ok(name),
        _ => Err(Problem::new(StatusCode::NOT_FOUND, format!("there is no table `{name}`"))),
    }
}

pub async fn put_rows(State(server): App, Path(name): Path<String>, headers: HeaderMap, body: Body) -> Answer {
    let name = blocking(Arc::clone(&server), |server| table(server, name)).await?;
    take(server, Content::of(&headers, &Parsing::default())?, body, Some(name), ingest::send).await
}

pub async fn delete_rows(State(server): App, Path(name): Path<String>, headers: HeaderMap, body: Body) -> Answer {
    let name = blocking(Arc::clone(&server), |server| table(server, name)).await?;
    let delete: Action = |engine, table, key| (engine.delete_row(table, key), false);
    take(server, Content::of(&headers, &Parsing::default())?, body, Some(name), delete).await
}

pub async fn table_rows(State(server): App, Path(name): Path<String>) -> Reply<impl IntoResponse> {
    let lines = blocking(server, |server| {
        let records = server.engine.table_rows(&table(server, name)?)?;
        Ok(records.iter().map(|record| serde_json::json!(record).to_string() + "\n").collect::<String>())
    });
    Ok(([(header::CONTENT_TYPE, rows::JSON_LINES)], lines.await?))
}
