//! A sink's thread: it reads a statement's rows through a named subscription, and tries until each is dealt with.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use lisep::{Cursor, Error, Feed};

use super::retrying::{Backoff, Complaint};
use crate::serve::Server;
use crate::serve::sink::{Failure, Row, Sink, Stuck};

/// How soon a sink notices that it is to stop, or that its row has been skipped.
const GLANCE: Duration = Duration::from_millis(100);

struct Forwarding<'a> {
    sink: &'a Sink,
    server: &'a Server,
    cursor: Option<Cursor>,
    last_read: u64,
    acknowledged: u64,
}

pub fn run(sink: &Sink, server: &Server, cursor: Option<Cursor>, should_stop: &AtomicBool) {
    let mut forwarding = Forwarding { sink, server, cursor, last_read: 0, acknowledged: 0 };
    let (mut backoff, mut complaint) = (Backoff::up_to(Duration::from_secs(60)), Complaint::default());
    let name = &sink.definition.name;
    while !should_stop.load(Ordering::Relaxed) {
        let outcome = forwarding.step();
        let stuck = sink.stuck();
        let asked =
            stuck.as_ref().and_then(|own| if let Failure::Unavailable(_, asked) = own.failure { asked } else { None });
        let pause = match (outcome, &stuck) {
            (_, Some(_)) => backoff.next().max(asked.unwrap_or_default()),
            (Ok(()), None) => {
                complaint.withdraw(&server.notices, || format!("sink `{name}` works again"));
                backoff.reset();
                continue;
            }
            (Err(_), None) if *server.stopping.borrow() => return,
            (Err(error), None) => {
                forwarding.cursor = None;
                if !matches!(error, Error::Closed) {
                    complaint.make(&server.notices, format!("sink `{name}` will try again: {error}"));
                }
                // The statement has gone, and another may take its name.
                if matches!(error, Error::Closed | Error::UnknownStatement(_)) { GLANCE } else { backoff.next() }
            }
        };
        let (until, was_stopping) = (Instant::now() + pause, *server.stopping.borrow());
        // With no data directory, the rows end with the server, so they get some last tries.
        let is_last_chance = || !server.is_durable && asked.is_none() && !was_stopping && *server.stopping.borrow();
        let is_cut_short = || is_last_chance() || (stuck.is_some() && sink.stuck().is_none());
        while Instant::now() < until && !should_stop.load(Ordering::Relaxed) && !is_cut_short() {
            stuck.iter().for_each(|stuck| complaint.make(&server.notices, describe(sink, stuck)));
            std::thread::sleep(GLANCE);
        }
        if is_cut_short() {
            backoff.reset();
        }
    }
}

fn describe(sink: &Sink, Stuck { sequence, failure, .. }: &Stuck) -> String {
    let (name, route) = (&sink.definition.name, sink.route());
    let stuck = format!("sink `{name}` is stuck at row {sequence}, and will try again: {}", failure.reason());
    match failure {
        Failure::Refused(_) => {
            format!("{stuck}; POST {route}/skip?seq={sequence} goes on without it, as on_refusal = \"set_aside\" would")
        }
        _ => stuck,
    }
}

impl Forwarding<'_> {
    fn step(&mut self) -> Result<(), Error> {
        let Self { sink, server, .. } = *self;
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            absent => {
                let cursor =
                    server.engine.resume(&sink.definition.name, Feed::Statement(&sink.definition.statement))?;
                (self.last_read, self.acknowledged) = (0, 0);
                sink.is_finishing.store(false, Ordering::Relaxed);
                absent.insert(cursor)
            }
        };
        let (room, mut rows) = (sink.room(), Vec::new());
        // A row that has been skipped is acknowledged first, or the end of its statement would bring it back.
        if room > 0 && self.acknowledged == self.last_read {
            rows.extend(cursor.recv_timeout(GLANCE)?);
            rows.extend(std::iter::from_fn(|| cursor.recv_timeout(Duration::ZERO).ok()?).take(room - rows.len()));
        }
        self.last_read = rows.last().map_or(self.last_read, |row| row.sequence());
        let rows = rows
            .iter()
            .map(|row| Row { sequence: row.sequence(), json: lisep_io::numbered_row_json(row.as_row(), false) });
        let done = sink.deliver(rows.collect(), &server.notices).map_or(self.last_read, |first| first - 1);
        if std::mem::replace(&mut self.acknowledged, done) == done {
            return Ok(());
        }
        match cursor.acknowledge(done) {
            // It is recorded when the journal can be written again; and a journal in memory may have ended.
            Err(Error::Storage(_) | Error::Closed) => Ok(()),
            outcome => outcome,
        }
    }
}
