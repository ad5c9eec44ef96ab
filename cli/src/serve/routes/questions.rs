//! What the state is now: a query's rows, a table's, and an alarm's active keys.

use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lisep::{Error, Record};
use serde::{Deserialize, Serialize};

use super::Problem;
use super::filter::{Filter, columns_of_statement, fields_of_type};
use super::parameters::warning_headers;
use super::problem::Reply;
use super::rows::JSON_LINES;
use super::work::{App, as_text, blocking, read_body, searching, table};
use crate::serve::Server;

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Sifting {
    /// Only the rows that meet this condition, as in temp > 8 AND device = 'a'.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// Only the rows with this text in some value, in any letter case.
    search: Option<String>,
    /// Leave out so many of those that pass.
    #[serde(default)]
    offset: usize,
    /// At most so many rows.
    limit: Option<usize>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OfAlarms {
    /// Only the keys that meet this condition. A field that an alarm lacks is NULL.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// Only the keys with this text in some value, in any letter case.
    search: Option<String>,
    /// At most so many keys of each alarm. 100 by default.
    last: Option<usize>,
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Alarm {
    name: String,
    /// How many of its keys are active.
    active: usize,
    /// How many of those pass.
    found: usize,
    /// The last of those to begin, the oldest first.
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    keys: Vec<Record>,
}

const KEYS_BY_DEFAULT: usize = 100;

type Asked = Result<Query<Sifting>, QueryRejection>;

fn lines(rows: impl IntoIterator<Item = impl Serialize>, warnings: Vec<String>) -> Response {
    let lines = String::from_iter(rows.into_iter().map(|row| serde_json::json!(row).to_string() + "\n"));
    ([(header::CONTENT_TYPE, JSON_LINES)], warning_headers(warnings), lines).into_response()
}

fn too_many(server: &Server, remedy: &str) -> Problem {
    let message = format!("the answer has more than {} rows (`max_rows`); {remedy}", server.limits.max_rows);
    Problem::new(StatusCode::BAD_REQUEST, message)
}

pub async fn query(State(server): App, body: Body) -> Reply<Response> {
    let (bytes, _share) = read_body(&server, body).await?;
    searching(server, move |server| {
        let answer = server.engine.query(&as_text(bytes)?, server.limits.query_timeout)?;
        if answer.rows.len() > server.limits.max_rows.get() {
            return Err(too_many(server, "add WHERE or LIMIT"));
        }
        Ok(lines(answer.rows, answer.warnings))
    })
    .await
}

/// A list that is cut off could pass for the whole, so one that is beyond a limit is refused.
fn sift(server: &Server, rows: Vec<Record>, mut filter: Option<Filter>, asked: &Sifting) -> Reply<Response> {
    let (started, mut kept, mut passed) = (Instant::now(), Vec::new(), 0);
    for row in rows {
        if Some(kept.len()) == asked.limit {
            break;
        } else if filter.as_mut().is_none_or(|own| own.passes(&row)) {
            passed += 1;
            kept.extend((passed > asked.offset).then_some(row));
        }
        if kept.len() > server.limits.max_rows.get() {
            return Err(too_many(server, "give `limit`, or a narrower `where`"));
        } else if started.elapsed() > server.limits.query_timeout {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "`where` took longer than `query_timeout`"));
        }
    }
    Ok(lines(kept, filter.iter().flat_map(Filter::warnings).collect()))
}

pub async fn active(State(server): App, Path(name): Path<String>, query: Asked) -> Reply<Response> {
    let asked = query?.0;
    searching(server, move |server| {
        let filter = Filter::new(
            &server.engine,
            [&asked.condition, &asked.search],
            columns_of_statement(&server.engine, &name)?,
        )?;
        sift(server, server.engine.active(&name)?, filter, &asked)
    })
    .await
}

pub async fn alarms(
    State(server): App,
    query: Result<Query<OfAlarms>, QueryRejection>,
) -> Reply<(HeaderMap, Json<Vec<Alarm>>)> {
    let OfAlarms { condition, search, last } = query?.0;
    searching(server, move |server| {
        let (engine, mut all) = (&server.engine, Vec::new());
        let mut filter = Filter::new(engine, [&condition, &search], None)?;
        for statement in engine.statements().iter().filter(|own| own.is_alarm()) {
            let mut keys = match engine.active(statement.id()) {
                Err(Error::UnknownStatement(_)) => continue,
                keys => keys?,
            };
            let active = keys.len();
            keys.retain(|key| filter.as_mut().is_none_or(|own| own.passes(key)));
            let (found, most) = (keys.len(), last.unwrap_or(KEYS_BY_DEFAULT).min(server.limits.max_rows.get()));
            all.push(Alarm {
                name: statement.id().to_string(),
                active,
                found,
                keys: keys.split_off(found.saturating_sub(most)),
            });
        }
        Ok((warning_headers(filter.iter().flat_map(Filter::warnings)), Json(all)))
    })
    .await
}

pub async fn table_rows(State(server): App, Path(name): Path<String>, query: Asked) -> Reply<Response> {
    let asked = query?.0;
    let is_a_search = asked.condition.is_some() || asked.search.is_some();
    let list = move |server: &Server| {
        let (engine, name) = (&server.engine, table(server, name)?);
        let rows = engine.settled_table_rows(&name)?;
        match Filter::new(engine, [&asked.condition, &asked.search], fields_of_type(engine, &name))? {
            None => Ok(lines(rows.iter().skip(asked.offset).take(asked.limit.unwrap_or(usize::MAX)), Vec::new())),
            filter => sift(server, rows, filter, &asked),
        }
    };
    if is_a_search { searching(server, list).await } else { blocking(server, list).await }
}
