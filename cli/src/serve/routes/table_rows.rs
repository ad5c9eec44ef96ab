//! Changes to a table's rows.

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use lisep::TypeInfo;
use lisep_io::Event;
use serde::Deserialize;

use super::Problem;
use super::content::Content;
use super::events::{Answer, Asked, content_of, finish, read, through};
use super::parameters::{Ignored, flag};
use super::problem::Reply;
use super::work::{App, table, with_body};
use crate::serve::Server;
use crate::serve::ingest::{Receipt, TO_EMPTY, is_empty_table};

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
