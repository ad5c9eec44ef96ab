//! What all sinks do: read a statement's rows through a named subscription, and try until each is delivered.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use lisep::{Cursor, Error, Feed, OwnedRow};

use super::Backoff;
use crate::serve::Server;

/// How soon a sink notices that it is to stop.
const GLANCE: Duration = Duration::from_millis(100);

/// Returns once the other side has taken all the rows.
pub type Deliver = Box<dyn FnMut(&[OwnedRow]) -> Result<()> + Send>;

pub struct Sink {
    pub name: String,
    pub statement: String,
    pub rows_at_a_time: usize,
    pub deliver: Deliver,
}

impl Sink {
    pub fn run(mut self, server: &Server, mut cursor: Option<Cursor>, should_stop: &AtomicBool) {
        let (mut backoff, mut rows, mut complaint) =
            (Backoff::up_to(Duration::from_secs(60)), Vec::new(), String::new());
        while !should_stop.load(Ordering::Relaxed) {
            let Err(error) = self.step(server, &mut cursor, &mut rows) else {
                if !std::mem::take(&mut complaint).is_empty() {
                    server.notices.add(format!("sink `{}` works again", self.name));
                }
                backoff.reset();
                continue;
            };
            let pause = match error.downcast_ref() {
                Some(Error::Closed) if *server.stopping.borrow() => return,
                // The statement has gone, and another may take its name.
                Some(Error::Closed | Error::UnknownStatement(_)) => GLANCE,
                _ => backoff.next(),
            };
            if rows.is_empty() {
                cursor = None;
            }
            let message = format!("sink `{}` will try again: {error:#}", self.name);
            if message != complaint && !matches!(error.downcast_ref(), Some(Error::Closed)) {
                server.notices.add(message.clone());
                complaint = message;
            }
            if rows.is_empty() && *server.stopping.borrow() {
                return;
            }
            let until = Instant::now() + pause;
            while Instant::now() < until && !should_stop.load(Ordering::Relaxed) {
                std::thread::sleep(GLANCE);
            }
        }
    }

    /// `rows` keeps what has been read and not delivered.
    fn step(&mut self, server: &Server, cursor: &mut Option<Cursor>, rows: &mut Vec<OwnedRow>) -> Result<()> {
        let cursor = match cursor {
            Some(cursor) => cursor,
            None => cursor.insert(server.engine.resume(&self.name, Feed::Statement(&self.statement))?),
        };
        if rows.is_empty() {
            rows.extend(cursor.recv_timeout(GLANCE)?);
            rows.extend(
                std::iter::from_fn(|| cursor.recv_timeout(Duration::ZERO).ok()?).take(self.rows_at_a_time - rows.len()),
            );
        }
        let Some(last) = rows.last().map(|row| row.sequence()) else { return Ok(()) };
        (self.deliver)(rows)?;
        rows.clear();
        match cursor.acknowledge(last) {
            // It is recorded when the journal can be written again; and a journal in memory may have ended.
            Err(Error::Storage(_) | Error::Closed) => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}
