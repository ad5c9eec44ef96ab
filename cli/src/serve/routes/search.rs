//! Searching stored rows for those that meet a condition, within the limits on time and rows.

use std::io::Write;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, HeaderName};
use lisep::{Cursor, Error, Feed, OwnedRow};

use super::filter::Filter;
use super::parameters::warning_headers;
use crate::serve::Server;

/// Where a page that a limit has ended goes on.
const NEXT_AFTER: HeaderName = HeaderName::from_static("lisep-next-after");
/// Where a search for the last rows that has run out of time goes on.
const NEXT_BEFORE: HeaderName = HeaderName::from_static("lisep-next-before");
const LARGEST_PAGE: usize = 64 << 20;
const FIRST_STRETCH: u64 = 1024;

pub struct Search<'a> {
    server: &'a Server,
    filter: &'a mut Filter,
    started: Instant,
    warnings: Vec<String>,
    next_before: Option<u64>,
}

/// The stored rows up to this number.
fn up_to(cursor: &mut Cursor, last: u64) -> impl Iterator<Item = Result<OwnedRow, Error>> {
    let rows = std::iter::from_fn(|| cursor.recv_timeout(Duration::ZERO).transpose());
    rows.take_while(move |row| {
        row.as_ref().map_or_else(|error| !matches!(error, Error::Closed), |row| row.sequence() <= last)
    })
}

impl<'a> Search<'a> {
    pub fn new(server: &'a Server, filter: &'a mut Filter) -> Self {
        Self { server, filter, started: Instant::now(), warnings: Vec::new(), next_before: None }
    }

    fn is_overdue(&self) -> bool {
        self.started.elapsed() > self.server.limits.query_timeout
    }

    /// The number after which the last so many rows that pass begin. It goes back in stretches, each twice the last.
    pub fn start_of_last(&mut self, feed: Feed, wanted: u64, (mut floor, newest): (u64, u64)) -> Result<u64, Error> {
        let (mut end, mut stretch, mut missing, mut earliest) = (newest, FIRST_STRETCH, wanted, newest);

        while missing > 0 && end > floor {
            let start = end.saturating_sub(stretch).max(floor);
            let mut cursor = match self.server.engine.read(feed, Some(start)) {
                Err(Error::Gone(oldest)) => {
                    floor = (oldest - 1).max(start + 1);
                    continue;
                }
                cursor => cursor?,
            };
            let mut found = Vec::new();
            for row in up_to(&mut cursor, end) {
                let row = row?;
                found.extend(self.filter.passes_row(row.as_row()).then_some(row.sequence()));
                if self.is_overdue() {
                    self.warnings.push(format!("only the rows after number {end} were searched (`query_timeout`)"));
                    (self.started, self.next_before) = (Instant::now(), Some(end + 1));
                    return Ok(earliest);
                }
            }
            let kept = &found[found.len().saturating_sub(missing as usize)..];
            earliest = kept.first().map_or(earliest, |first| first - 1);
            (end, stretch, missing) = (start, stretch * 2, missing - kept.len() as u64);
        }
        self.started = Instant::now();
        Ok(earliest)
    }

    /// The lines, and the headers that tell if they are not all.
    pub fn page(
        mut self,
        mut cursor: Cursor,
        newest: u64,
        mut rows_left: u64,
        has_why: bool,
    ) -> Result<(HeaderMap, Vec<u8>), Error> {
        let (mut lines, mut count, mut next_after) = (Vec::new(), 0, None);
        for row in up_to(&mut cursor, newest) {
            let row = row?;
            if rows_left == 0 {
                break;
            } else if self.filter.passes_row(row.as_row()) {
                let _ = writeln!(lines, "{}", lisep_io::numbered_row_json(row.as_row(), has_why));
                (count, rows_left) = (count + 1, rows_left - 1);
            }
            let is_full = count >= self.server.limits.max_rows.get() || lines.len() >= LARGEST_PAGE;
            if (is_full || self.is_overdue()) && rows_left > 0 && row.sequence() < newest {
                let (limit, after) = (if is_full { "max_rows" } else { "query_timeout" }, row.sequence());
                self.warnings.push(format!("the search has met a limit (`{limit}`); go on with after={after}"));
                next_after = Some((NEXT_AFTER, after.into()));
                break;
            }
        }
        let mut headers = self.headers();
        headers.extend(next_after);
        Ok((headers, lines))
    }

    pub fn headers(self) -> HeaderMap {
        let mut headers = warning_headers(self.warnings.into_iter().chain(self.filter.warnings()));
        headers.extend(self.next_before.map(|before| (NEXT_BEFORE, before.into())));
        headers
    }
}
