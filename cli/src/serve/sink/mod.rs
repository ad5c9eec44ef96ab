//! A sink's rows in hand: those that it is delivering, the one that it is stuck at, and those that it has set aside.
//!
//! Its own thread and the routes both work on it.

mod destination;
mod set_aside;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
pub use destination::{Destination, Failure, Row};
use parking_lot::Mutex;
use set_aside::SetAside;
pub use set_aside::{Entry, abandoned_lists};

use super::notices::Notices;
use super::settings::{OnRefusal, Start};
use crate::http::percent_encoded;

/// What the settings say of a sink.
pub struct Definition {
    pub name: String,
    pub statement: String,
    pub start: Start,
    pub on_refusal: OnRefusal,
    /// Those that the settings name.
    pub columns: Vec<String>,
}

#[derive(Clone)]
pub struct Stuck {
    pub sequence: u64,
    pub since: Instant,
    pub failure: Failure,
}

struct Line {
    destination: Box<dyn Destination>,
    /// Read, and neither delivered nor set aside.
    waiting: Vec<Row>,
    /// They have failed together, and go one at a time, so that a bad one is found and repeats no other again.
    is_wary: bool,
}

pub struct Sink {
    pub definition: Definition,
    /// Held for as long as a delivery takes, and taken before the others.
    line: Mutex<Line>,
    stuck: Mutex<Option<Stuck>>,
    set_aside: Mutex<SetAside>,
    /// The statement that it reads has been removed. It goes on with whichever has that name when it is through.
    pub is_finishing: AtomicBool,
}

/// How a resend went.
#[derive(Default)]
pub struct Resent {
    pub delivered: usize,
    /// The last one, with its row's number.
    pub failure: Option<(u64, Failure)>,
}

impl Sink {
    pub fn open(definition: Definition, destination: Box<dyn Destination>, data: Option<&Path>) -> Result<Self> {
        let (line, set_aside) =
            (Line { destination, waiting: Vec::new(), is_wary: false }, SetAside::open(data, &definition.name)?);
        Ok(Self {
            definition,
            line: line.into(),
            stuck: None.into(),
            set_aside: set_aside.into(),
            is_finishing: false.into(),
        })
    }

    pub fn route(&self) -> String {
        format!("/v1/sinks/{}", percent_encoded(&self.definition.name).replace("%3A", ":"))
    }

    pub fn stuck(&self) -> Option<Stuck> {
        self.stuck.lock().clone()
    }

    pub fn stuck_for(&self) -> Duration {
        self.stuck().map_or(Duration::ZERO, |stuck| stuck.since.elapsed())
    }

    /// How many rows it would take now. None while it has any.
    pub fn room(&self) -> usize {
        let line = self.line.lock();
        if line.waiting.is_empty() { line.destination.rows_at_a_time() } else { 0 }
    }

    /// Tries `more` and the rows in hand once. Returns the number of the first that is still to be delivered.
    pub fn deliver(&self, more: Vec<Row>, notices: &Notices) -> Option<u64> {
        let Line { destination, waiting, is_wary } = &mut *self.line.lock();
        *is_wary &= !waiting.is_empty();
        waiting.extend(more);
        let count = if *is_wary { waiting.len().min(1) } else { waiting.len() };
        let mut outcomes = if count == 0 { Vec::new() } else { destination.deliver(&waiting[..count]) }.into_iter();
        let mut stuck = self.stuck.lock();
        let since = stuck.take().map_or_else(Instant::now, |own| own.since);
        waiting.retain(|row| {
            match outcomes.next().map(|own| own.or_else(|failure| self.put_aside(row, failure, notices))) {
                Some(Ok(())) => false,
                Some(Err(failure)) => {
                    (*is_wary, *stuck) =
                        (true, (count == 1).then_some(Stuck { sequence: row.sequence, since, failure }));
                    true
                }
                None => true,
            }
        });
        waiting.first().map(|row| row.sequence)
    }

    /// Gives the failure back if the row is to be tried again.
    fn put_aside(&self, row: &Row, failure: Failure, notices: &Notices) -> Result<(), Failure> {
        let reason = match (&failure, self.definition.on_refusal) {
            (Failure::Unfit(reason), _) | (Failure::Refused(reason), OnRefusal::SetAside) => reason,
            _ => return Err(failure),
        };
        let name = &self.definition.name;
        match self.set_aside.lock().add(row, reason) {
            Ok(()) => notices.add(format!(
                "sink `{name}` has set row {} aside: {reason}; {}/set-aside lists it",
                row.sequence,
                self.route()
            )),
            Err(error) => {
                return Err(Failure::Unavailable(format!("{reason}; it cannot be set aside: {error:#}"), None));
            }
        }
        Ok(())
    }

    /// Sets the row aside, and tells whether it was stuck at that one.
    pub fn skip(&self, sequence: u64) -> Result<bool> {
        let (mut line, mut stuck) = (self.line.lock(), self.stuck.lock());
        let Some(Stuck { failure, .. }) = stuck.as_ref().filter(|own| own.sequence == sequence) else {
            return Ok(false);
        };
        self.set_aside.lock().add(&line.waiting[0], failure.reason())?;
        line.waiting.remove(0);
        *stuck = None;
        Ok(true)
    }

    pub fn count_set_aside(&self) -> usize {
        self.set_aside.lock().entries().len()
    }

    /// The oldest with this number, or all, with their places in the list.
    pub fn set_aside(&self, sequence: Option<u64>) -> Vec<(u64, Entry)> {
        let list = self.set_aside.lock();
        let chosen = list.entries().iter().filter(|(_, own)| sequence.is_none_or(|wanted| own.seq == wanted));
        chosen.take(sequence.map_or(usize::MAX, |_| 1)).map(|(place, entry)| (*place, entry.clone())).collect()
    }

    /// Returns how many there were.
    pub fn discard(&self, sequence: Option<u64>) -> Result<usize> {
        let _line = self.line.lock();
        let chosen = self.set_aside(sequence);
        chosen.iter().try_for_each(|(place, _)| self.set_aside.lock().remove(*place)).map(|()| chosen.len())
    }

    /// A row that is delivered leaves the list. It stops early if the other side takes no row at all.
    pub fn resend(&self, sequence: Option<u64>) -> Result<Resent> {
        let mut resent = Resent::default();
        for (place, entry) in self.set_aside(sequence) {
            let (mut line, row) = (self.line.lock(), entry.row());
            if self.set_aside.lock().entries().get(&place).is_none_or(|own| own.seq != entry.seq) {
                continue;
            }
            let Some(Err(failure)) = line.destination.deliver(std::slice::from_ref(&row)).pop() else {
                self.set_aside.lock().remove(place)?;
                resent.delivered += 1;
                continue;
            };
            self.set_aside.lock().add(&row, failure.reason())?;
            if let (_, Failure::Unavailable(..)) = resent.failure.insert((entry.seq, failure)) {
                break;
            }
        }
        Ok(resent)
    }
}
