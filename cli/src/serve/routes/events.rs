//! Events, coming in.

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use lisep::{Error, Exchange, Late};
use lisep_io::Event;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Problem;
use super::content::Content;
use super::problem::Reply;
use super::work::{App, with_body};
use crate::args::Parsing;
use crate::serve::Server;
use crate::serve::ingest::{Receipt, Sent, each_event};

const LATE_VERDICT: &str = "statements that use time skip late events, so `rows` lacks what they would have said; start the server with --late now";

pub type Answer = Reply<(StatusCode, Json<Receipt>)>;
pub type Asked<T> = Result<Query<T>, QueryRejection>;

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

pub fn content_of(headers: &HeaderMap, settings: [&Option<String>; 4]) -> Reply<Content> {
    let options =
        Parsing::options_of(settings).map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.to_string()))?;
    Content::of(headers, options)
}

/// Gives `act` each record with its type and its index, and whether the body is JSON.
pub fn read(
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

pub fn through(exchange: &mut Exchange, send: impl FnOnce(&mut Exchange) -> Result<(), Error>) -> Sent {
    let before = exchange.entered();
    (send(exchange), exchange.entered() > before)
}

/// The answer waits for the events' rows too, so a client that reads next finds them.
pub fn finish(exchange: Exchange, mut receipt: Receipt, has_rows: bool) -> Answer {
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
