//! How the sinks are doing, and what to do with a row that one could not deliver.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parameters::flag;
use super::problem::Reply;
use super::rows::JSON_LINES;
use super::work::App;
use super::{Problem, blocking};
use crate::serve::Server;
use crate::serve::sink::{Entry, Resent, Sink};

#[derive(Serialize, JsonSchema)]
pub struct SinkStatus {
    name: String,
    statement: String,
    /// Rows that it has yet to deliver.
    behind: u64,
    /// The row that it is trying again, if any.
    stuck: Option<StuckRow>,
    /// Rows in its list.
    set_aside: usize,
}

#[derive(Serialize, JsonSchema)]
struct StuckRow {
    seq: u64,
    seconds: f64,
    answer: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Delivered {
    delivered: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OneRow {
    /// The row's _seq.
    seq: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chosen {
    /// A row's _seq.
    seq: Option<u64>,
    /// Every row of the list.
    #[serde(default, deserialize_with = "flag")]
    all: bool,
}

type Asked<T> = Result<Query<T>, QueryRejection>;

impl Chosen {
    fn sequence(&self) -> Reply<Option<u64>> {
        if self.all == self.seq.is_some() {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "give `seq`, or `all=true`"));
        }
        Ok(self.seq)
    }
}

fn find(server: &Server, name: &str) -> Reply<Arc<Sink>> {
    let sinks = || server.sinks.iter();
    let exact = sinks().find(|sink| sink.definition.name == name);
    let found = exact.or_else(|| sinks().find(|sink| epl::same_name(&sink.definition.name, name)));
    found
        .cloned()
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("there is no sink `{name}`; /v1/sinks lists them")))
}

fn unwritable(error: anyhow::Error) -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}"))
}

fn not_listed(sequence: u64) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("row {sequence} is not among those set aside"))
}

pub fn statuses(server: &Server) -> Reply<Vec<SinkStatus>> {
    let subscriptions = server.engine.storage_stats()?.subscriptions;
    let status = |sink: &Arc<Sink>| SinkStatus {
        name: sink.definition.name.clone(),
        statement: sink.definition.statement.clone(),
        behind: subscriptions.iter().find(|own| own.name == sink.definition.name).map_or(0, |own| own.behind),
        stuck: sink.stuck().map(|own| StuckRow {
            seq: own.sequence,
            seconds: own.since.elapsed().as_secs_f64(),
            answer: own.failure.reason().to_owned(),
        }),
        set_aside: sink.count_set_aside(),
    };
    Ok(server.sinks.iter().map(status).collect())
}

pub async fn list(State(server): App) -> Reply<Json<Vec<SinkStatus>>> {
    blocking(server, |server| statuses(server).map(Json)).await
}

pub async fn set_aside(State(server): App, Path(name): Path<String>) -> Reply<impl IntoResponse> {
    let line = |(_, entry): (u64, Entry)| serde_json::to_string(&entry).expect("its names are text") + "\n";
    let lines = blocking(server, move |server| {
        Ok(String::from_iter(find(server, &name)?.set_aside(None).into_iter().map(line)))
    });
    Ok(([(header::CONTENT_TYPE, JSON_LINES)], lines.await?))
}

pub async fn skip(State(server): App, Path(name): Path<String>, row: Asked<OneRow>) -> Reply<StatusCode> {
    let sequence = row?.seq;
    blocking(server, move |server| match find(server, &name)?.skip(sequence).map_err(unwritable)? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(Problem::new(StatusCode::CONFLICT, format!("sink `{name}` is not stuck at row {sequence}"))),
    })
    .await
}

pub async fn resend(State(server): App, Path(name): Path<String>, chosen: Asked<Chosen>) -> Reply<Json<Delivered>> {
    let sequence = chosen?.sequence()?;
    blocking(server, move |server| match (find(server, &name)?.resend(sequence).map_err(unwritable)?, sequence) {
        (Resent { delivered, failure: Some((row, failure)) }, _) => Err(Problem::new(
            StatusCode::BAD_GATEWAY,
            format!("{delivered} delivered; row {row} stays in the list: {}", failure.reason()),
        )),
        (Resent { delivered: 0, .. }, Some(sequence)) => Err(not_listed(sequence)),
        (Resent { delivered, .. }, _) => Ok(Json(Delivered { delivered })),
    })
    .await
}

pub async fn discard(State(server): App, Path(name): Path<String>, chosen: Asked<Chosen>) -> Reply<StatusCode> {
    let sequence = chosen?.sequence()?;
    blocking(server, move |server| match (find(server, &name)?.discard(sequence).map_err(unwritable)?, sequence) {
        (0, Some(sequence)) => Err(not_listed(sequence)),
        _ => Ok(StatusCode::NO_CONTENT),
    })
    .await
}
