//! What a statement would have given, before it is saved.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use lisep::{Error, OwnedRow, Rows, StateChange, Timestamp};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Problem;
use super::problem::Reply;
use super::statements::{Warning, check_name, warnings_of};
use super::work::{App, as_text, read_body, searching};

const ROWS_BY_DEFAULT: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Trying {
    /// Only the rows of so long before the clock, as in 1h. It reads as far back as those need.
    period: Option<String>,
    /// How many of its last rows to give. 100 by default.
    last: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Tried {
    /// How many stored events it was given, directly or through the statements that feed it.
    events: u64,
    /// The time of the first.
    #[schemars(with = "Option<String>")]
    since: Option<Timestamp>,
    /// False if query_timeout ended it before the newest event.
    whole: bool,
    /// How many rows it gave.
    count: u64,
    /// The last of them, with _why.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    rows: Vec<Box<RawValue>>,
    warnings: Vec<Warning>,
}

pub async fn run(
    State(server): App,
    Path(name): Path<String>,
    query: Result<Query<Trying>, QueryRejection>,
    body: Body,
) -> Reply<Json<Tried>> {
    let Trying { period, last } = query?.0;
    check_name(&name)?;
    let period = period.as_deref().map(epl::parse_duration).transpose();
    let period = period.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("`period`: {error}")))?;
    let (bytes, _share) = read_body(&server, body).await?;
    searching(server, move |server| {
        let (wanted, given) = (last.unwrap_or(ROWS_BY_DEFAULT).min(server.limits.max_rows.get()), Arc::default());
        let gathered: Arc<Mutex<(u64, VecDeque<OwnedRow>)>> = Arc::clone(&given);
        let gather = move |rows: &Rows| {
            let (count, kept) = &mut *gathered.lock();
            *count += rows.len() as u64;
            kept.extend(rows.iter().skip(rows.len().saturating_sub(wanted)).map(|row| row.to_owned_row()));
            kept.drain(..kept.len().saturating_sub(wanted));
        };
        let busy = || Problem::new(StatusCode::TOO_MANY_REQUESTS, "a refill or another try is running; try again");
        let tried = server.engine.try_statement((&name, &as_text(bytes)?), period, server.limits.query_timeout, gather);
        let (statement, whole) = tried.map_err(|error| if let Error::Full = error { busy() } else { error.into() })?;
        let (events, since, is_cut_short) = match statement.state_change() {
            Some(StateChange::Refilled { events, since, is_cut_short, .. }) => (events, since, is_cut_short),
            _ => (0, None, false),
        };
        let general = [
            (!whole, "it ran out of time (`query_timeout`) before the newest events, so later rows are missing"),
            (is_cut_short, "retention has removed earlier events"),
        ];
        let warnings = warnings_of(&statement, general.iter().filter(|own| own.0).map(|own| own.1.to_owned()));
        let (count, kept) = &*given.lock();
        let rows = kept.iter().flat_map(|row| RawValue::from_string(lisep_io::numbered_row_json(row.as_row(), true)));
        Ok(Json(Tried { events, since, whole, count: *count, rows: rows.collect(), warnings }))
    })
    .await
}
