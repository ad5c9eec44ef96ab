//! Rows going out: those that are stored, as JSON Lines, or those and all later ones, as server-sent events.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use lisep::{Cursor, Error, Feed};
use serde::Deserialize;
use tokio::sync::watch;

use super::filter::{Filter, columns_of_statement};
use super::problem::Reply;
use super::search::Search;
use super::work::{App, searching};
use super::{Problem, blocking};
use crate::serve::Server;
use crate::serve::notices::Notices;

pub const JSON_LINES: &str = "application/x-ndjson";
pub const EVENT_STREAM: &str = "text/event-stream";
/// The number of the last row that was looked at, whether it passed or not.
const NEWEST: HeaderName = HeaderName::from_static("lisep-newest");
const BYTES_AT_A_TIME: usize = 64 << 10;
/// So much of the journal is checked before the answer begins, while damage can still change its status.
const BYTES_CHECKED_AHEAD: u64 = 256 << 20;
/// A write now and then is how a client that has gone is noticed, and what keeps a proxy from timing out.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const HEARTBEAT_TEXT: &[u8] = b":\n\n";
/// A stream that finds nothing for so long writes too, so that its search ends with its client.
const LONGEST_SEARCH: Duration = Duration::from_millis(200);

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    /// Start after this _seq. By default, at the oldest row kept.
    after: Option<u64>,
    /// End before this _seq.
    before: Option<u64>,
    /// Start at most so many rows before the end.
    last: Option<u64>,
    /// At most so many rows.
    limit: Option<u64>,
    /// Add the tree of causes as _why.
    #[serde(default)]
    why: bool,
    /// Only the rows that meet this condition, as in temp > 8 AND _time >= '2025-01-01'. last and limit count those.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// Only the rows with this text in some value, in any letter case. It works as where does.
    search: Option<String>,
}

type Asked = Result<Query<Wanted>, QueryRejection>;

struct Reader {
    cursor: Cursor,
    commits: watch::Receiver<()>,
    notices: Notices,
    is_stream: bool,
    has_why: bool,
    filter: Option<Filter>,
    rows_left: u64,
    /// JSON Lines end at the last row that there was when they were asked for.
    last_sequence: u64,
    failure: Option<Error>,
    heartbeat: Duration,
}

pub async fn of_statement(
    State(server): App,
    Path(name): Path<String>,
    query: Asked,
    headers: HeaderMap,
) -> Reply<Response> {
    respond(server, |name| Feed::Statement(name), name, query?.0, &headers).await
}

pub async fn of_type(
    State(server): App,
    Path(name): Path<String>,
    query: Asked,
    headers: HeaderMap,
) -> Reply<Response> {
    respond(server, |name| Feed::Type(name), name, query?.0, &headers).await
}

async fn respond(
    server: Arc<Server>,
    feed: fn(&str) -> Feed,
    name: String,
    wanted: Wanted,
    headers: &HeaderMap,
) -> Reply<Response> {
    let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).filter(|text| !text.is_empty());
    let is_stream = text("accept").is_some_and(|accept| accept.contains(EVENT_STREAM));
    let not_a_number = |_| Problem::new(StatusCode::BAD_REQUEST, "Last-Event-ID must be a row's number");
    let resumed = text("last-event-id").map(str::parse::<u64>).transpose().map_err(not_a_number)?;
    let is_a_search = wanted.condition.is_some() || wanted.search.is_some();
    let begin = move |server: &Server| {
        let (engine, feed) = (&server.engine, feed(&name));
        let end = wanted.before.map_or(u64::MAX, |before| before.saturating_sub(1));
        let newest = engine.last_sequence(feed)?.min(end);
        let columns = if let Feed::Statement(_) = feed { columns_of_statement(engine, &name)? } else { None };
        let mut filter = Filter::new(engine, [&wanted.condition, &wanted.search], columns)?;
        let mut search = filter.as_mut().map(|filter| Search::new(server, filter));
        let cursor = match (resumed.or(wanted.after), wanted.last) {
            // The client knew an earlier statement of this name, and would miss this one's first rows.
            (Some(after), _) if is_stream && after > newest && newest < end => engine.read(feed, None),
            (after, Some(last)) if resumed.is_none() => {
                let floor = after.unwrap_or(0).min(newest);
                let start = search.as_mut().map_or(Ok(newest.saturating_sub(last).max(floor)), |own| {
                    own.start_of_last(feed, last, (floor, newest))
                })?;
                engine
                    .read(feed, Some(start))
                    .or_else(|error| if let Error::Gone(_) = error { engine.read(feed, None) } else { Err(error) })
            }
            (after, _) => engine.read(feed, after),
        }?;
        let (rows_left, has_why) = (wanted.limit.unwrap_or(u64::MAX), wanted.why);
        let reached = [(NEWEST, newest)];
        let headers = match search {
            Some(search) if !is_stream => {
                return Ok((reached, search.page(cursor, newest, rows_left, has_why)?).into_response());
            }
            search => search.map(Search::headers).unwrap_or_default(),
        };
        cursor.check_ahead(rows_left, BYTES_CHECKED_AHEAD)?;
        let (commits, notices, last_sequence) =
            (server.commits.clone(), server.notices.clone(), if is_stream { end } else { newest });
        let heartbeat = LONGEST_SILENCE.min(server.limits.timeout / 2);
        let reader = Reader {
            cursor,
            commits,
            notices,
            is_stream,
            has_why,
            filter,
            rows_left,
            last_sequence,
            failure: None,
            heartbeat,
        };
        Ok((reached, headers, Body::from_stream(futures_util::stream::try_unfold(reader, Reader::next_piece)))
            .into_response())
    };
    let response = if is_a_search { searching(server, begin).await } else { blocking(server, begin).await }?;
    // Otherwise nginx holds rows back until its buffer is full.
    let unbuffered = is_stream.then_some([("x-accel-buffering", "no")]);
    Ok(([(header::CONTENT_TYPE, if is_stream { EVENT_STREAM } else { JSON_LINES })], unbuffered, response)
        .into_response())
}

impl Reader {
    /// An error breaks the response off, so that the client cannot take it for whole.
    async fn next_piece(mut self) -> Result<Option<(Vec<u8>, Self)>, axum::BoxError> {
        // Commits that bring no row for this stream must not put it off.
        let next_beat = Instant::now() + self.heartbeat;
        loop {
            match self.failure.take() {
                Some(Error::Closed) => return Ok(None),
                Some(failure) => {
                    self.notices.add(format!("an answer with rows was broken off: {failure}"));
                    return Err(failure.into());
                }
                None if self.rows_left == 0 => return Ok(None),
                None => {}
            }
            self.commits.mark_unchanged();
            let piece;
            (piece, self) = tokio::task::spawn_blocking(move || (self.read(), self)).await?;
            if !piece.is_empty() {
                return Ok(Some((piece, self)));
            } else if self.failure.is_some() || self.rows_left == 0 {
                continue;
            } else if !self.is_stream {
                return Ok(None);
            } else if Instant::now() >= next_beat
                || tokio::time::timeout_at(next_beat.into(), self.commits.changed()).await.is_err()
            {
                return Ok(Some((HEARTBEAT_TEXT.to_vec(), self)));
            }
        }
    }

    fn read(&mut self) -> Vec<u8> {
        let (mut piece, started) = (Vec::new(), Instant::now());
        while piece.len() < BYTES_AT_A_TIME && self.rows_left > 0 {
            let Ok(Some(row)) =
                self.cursor.recv_timeout(Duration::ZERO).map_err(|failure| self.failure = Some(failure))
            else {
                break;
            };
            if row.sequence() > self.last_sequence {
                self.rows_left = 0;
                break;
            } else if self.filter.as_mut().is_some_and(|filter| !filter.passes_row(row.as_row())) {
                if started.elapsed() > LONGEST_SEARCH {
                    piece.extend(HEARTBEAT_TEXT);
                    break;
                }
                continue;
            }
            let (sequence, row) = (row.sequence(), lisep_io::numbered_row_json(row.as_row(), self.has_why));
            self.rows_left = if sequence >= self.last_sequence { 0 } else { self.rows_left - 1 };
            let _ = if self.is_stream {
                write!(piece, "id: {sequence}\ndata: {row}\n\n")
            } else {
                writeln!(piece, "{row}")
            };
        }
        piece
    }
}
