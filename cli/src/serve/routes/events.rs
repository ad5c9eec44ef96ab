//! Events and tables' rows, coming in.

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use lisep::{Error, Exchange, Late, TypeInfo};
use lisep_io::Event;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Problem;
use super::content::Content;
use super::parameters::{Ignored, flag};
use super::problem::Reply;
use super::work::{App, table, with_body};
use crate::args::Parsing;
use crate::serve::Server;
use crate::serve::ingest::{Receipt, Sent, TO_EMPTY, each_event, is_empty_table};

const LATE_VERDICT: &str = "statements that use time skip late events, so `rows` lacks what they would have said; start the server with --late now";

type Answer = Reply<(StatusCode, Json<Receipt>)>;
type Asked<T> = Result<Query<T>, QueryRejection>;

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
    /// A statement, whose rows for these events are to be in the answer.
    #[serde(rename = "return")]
    returned: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Formatted {
    /// json, csv or xml. By default it goes by Content-Type, and else is json.
    input_format: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Putting {
    #[serde(flatten)]
    format: Formatted,
    /// The table is to have these rows and no others, from between two events on.
    #[serde(default, deserialize_with = "flag")]
    replace: bool,
}

fn content_of(headers: &HeaderMap, settings: [&Option<String>; 4]) -> Reply<Content> {
    let options =
        Parsing::options_of(settings).map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.to_string()))?;
    Content::of(headers, options)
}

/// Gives `act` each record with its type and its index, and whether the body is JSON.
fn read(
    server: &Server,
    (content, bytes): (&Content, Vec<u8>),
    event_type: Option<&str>,
    mut act: impl FnMut(&str, &Event, u64, bool) -> Sent,
) -> Reply<Receipt> {
    let (bytes, _share) = content.unpack(server, bytes)?;
    let (format, advice, is_json) = (content.format(&bytes)?, content.advice(&bytes), content.is_json(&bytes));
    let mut receipt = each_event(
        server,
        (&format, bytes),
        event_type,
        "a record sent by HTTP was rejected",
        |name, record, index| act(name, record, index, is_json),
    )?;
    receipt.warning = receipt.warning.or(advice.filter(|_| receipt.accepted == 0).map(str::to_owned));
    Ok(receipt)
}

fn through(exchange: &mut Exchange, send: impl FnOnce(&mut Exchange) -> Result<(), Error>) -> Sent {
    let before = exchange.entered();
    (send(exchange), exchange.entered() > before)
}

/// The answer waits for the events' rows too, so a client that reads next finds them.
fn finish(exchange: Exchange, mut receipt: Receipt, has_rows: bool) -> Answer {
    let answer = exchange.finish()?;
    let shown = |count: u64| (has_rows || count > 0).then_some(count);
    (receipt.late, receipt.waiting, receipt.duplicates) =
        (answer.late, shown(answer.waiting), shown(answer.duplicates));
    let rows =
        answer.rows.iter().flat_map(|row| RawValue::from_string(lisep_io::numbered_row_json(row.as_row(), false)));
    receipt.rows = has_rows.then(|| rows.collect());
    let left_out = Some(answer.rows_left_out).filter(|count| *count > 0);
    receipt.warn(
        left_out.map(|count| format!("`rows` lacks {count} more (`max_rows`); the statement's own route has them")),
    );
    Ok((
        if receipt.accepted == 0 && receipt.rejected > 0 { StatusCode::BAD_REQUEST } else { StatusCode::OK },
        Json(receipt),
    ))
}

pub async fn send(State(server): App, query: Asked<Typed>, headers: HeaderMap, body: Body) -> Answer {
    let Typed { event_type, input_format, pattern, continues, element, returned } = query?.0;
    let content = content_of(&headers, [&input_format, &pattern, &continues, &element])?;
    let has_a_key = headers.contains_key("idempotency-key");
    with_body(server, body, move |server, bytes| {
        let most = server.limits.max_rows.get();
        let mut exchange = returned.iter().try_fold(server.engine.exchange(), |own, name| own.returning(name, most))?;
        let (event_type, mut lacks_an_id) = (event_type.as_deref().filter(|name| !name.is_empty()), false);
        let send = |name: &str, event: &Event, _, _| {
            lacks_an_id |= has_a_key && event.get("_id").is_none();
            through(&mut exchange, |own| own.send(name, event))
        };
        let mut receipt = read(server, (&content, bytes), event_type, send)?;
        receipt.warn(
            lacks_an_id.then(|| "Idempotency-Key is not read; an event counts once if it has an `_id`".to_owned()),
        );
        let unknown = event_type.filter(|name| returned.is_some() && !server.engine.knows_type(name));
        receipt.warn(unknown.map(|name| format!("no statement reads the type `{name}`")));
        let (status, mut receipt) = finish(exchange, receipt, returned.is_some())?;
        let (_, late, _) = server.engine.config().tolerances();
        if returned.is_some() && receipt.late > 0 && late == Late::Skip {
            receipt.warn([LATE_VERDICT.to_owned()]);
        }
        Ok((status, receipt))
    })
    .await
}

pub async fn put_rows(
    State(server): App,
    Path(name): Path<String>,
    Extension(Ignored(warning)): Extension<Ignored>,
    query: Asked<Putting>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let Putting { format, replace } = query?.0;
    if let Some(warning) = warning.as_ref().filter(|_| replace) {
        return Err(Problem::new(StatusCode::BAD_REQUEST, format!("nothing was replaced: {warning}")));
    }
    let content = content_of(&headers, [&format.input_format, &None, &None, &None])?;
    with_body(server, body, move |server, bytes| {
        let (name, mut exchange) = (table(server, name)?, server.engine.exchange());
        // JSON rows with no key have always been taken.
        let mut absent = None;
        let put = |name: &str, row: &Event, _, is_json: bool| {
            if !is_json {
                let fields = absent.get_or_insert_with(|| plain_fields(server.engine.declared_type(name).as_ref()));
                fields.retain(|field| row.get(field).is_none());
            }
            through(&mut exchange, |own| if is_json { own.send(name, row) } else { own.put_row(name, row) })
        };
        let body = (&content, bytes);
        let mut receipt =
            if replace { replace_rows(server, body, &name) } else { read(server, body, Some(&name), put) }?;
        let absent = absent.into_iter().flatten().filter(|_| receipt.accepted > 0);
        let absent = Vec::from_iter(absent.map(|name| format!("no row has `{name}`, so it is now NULL in these rows")));
        receipt.warn(absent.into_iter().chain(warning));
        finish(exchange, receipt, false)
    })
    .await
}

/// Those that a row has under their very names.
fn plain_fields(table: Option<&TypeInfo>) -> Vec<String> {
    let names = table.into_iter().flat_map(TypeInfo::fields).map(|(name, _)| name);
    names.filter(|name| !name.contains('.')).map(str::to_owned).collect()
}

fn replace_rows(server: &Server, body: (&Content, Vec<u8>), table: &str) -> Reply<Receipt> {
    let declared = server.engine.declared_type(table);
    let is_meant_empty = declared.as_ref().is_some_and(|own| is_empty_table(&body.1, own));
    let (mut places, mut rows) = (Vec::new(), Vec::<Event>::new());
    let mut receipt = read(server, body, Some(table), |_, row, index, _| {
        places.push((index, row.line()));
        rows.push(row.clone());
        (Ok(()), false)
    })?;
    if rows.is_empty() && receipt.rejected == 0 && !is_meant_empty {
        let advice = receipt.warning.map(|warning| format!("; {warning}")).unwrap_or_default();
        return Err(Problem::new(StatusCode::BAD_REQUEST, format!("the body has no rows{advice}; {TO_EMPTY}")));
    }
    let is_absent = |name: &String| !rows.is_empty() && rows.iter().all(|row| row.get(name).is_none());
    let absent = plain_fields(declared.as_ref()).into_iter().filter(is_absent);
    receipt.warn(absent.map(|name| format!("no row has `{name}`")));
    // A body that breaks off has only some of the rows.
    if receipt.is_broken_off || (rows.is_empty() && receipt.rejected > 0) {
        receipt.accepted = 0;
    } else {
        for (place, reason) in server.engine.replace_rows(table, rows)? {
            receipt.take_back(places[place].0, places[place].1, reason);
        }
    }
    let why = if receipt.is_broken_off { "the body may be cut off" } else { "none of these is good" };
    receipt.warn(
        (receipt.accepted == 0 && receipt.rejected > 0).then(|| format!("the table keeps its rows, since {why}")),
    );
    Ok(receipt)
}

pub async fn delete_rows(
    State(server): App,
    Path(name): Path<String>,
    Extension(Ignored(warning)): Extension<Ignored>,
    query: Asked<Formatted>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let content = content_of(&headers, [&query?.input_format, &None, &None, &None])?;
    with_body(server, body, move |server, bytes| {
        let (name, exchange) = (table(server, name)?, server.engine.exchange());
        let delete = |table: &str, key: &Event, _, _| (server.engine.delete_row(table, key), false);
        let mut receipt = read(server, (&content, bytes), Some(&name), delete)?;
        receipt.warn(warning);
        finish(exchange, receipt, false)
    })
    .await
}
