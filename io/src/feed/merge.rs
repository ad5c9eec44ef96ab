//! Several inputs become one, by their records' times.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::live::LivePipe;
use super::{Feeder, SPILLING};
use crate::event::Event;
use crate::events::{Events, Turn};
use crate::sort::Sorted;

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
const MARGIN: Duration = Duration::from_millis(100);

pub enum Stream {
    Unsorted(Box<Events>),
    Sorted(Box<Sorted>),
    Live(Box<LivePipe>),
}

/// A stream, and its next record.
pub type Head = (Stream, Event);

/// Streams with no record at hand, each with the time since when. The latest is last.
type Dry = Vec<(Stream, Instant)>;

impl Stream {
    fn is_live(&self) -> bool {
        matches!(self, Self::Live(pipe) if !pipe.has_ended)
    }
}

/// The wait for a pipe ends a little before `idle` lets the clock run past the records that are held.
pub fn patience(wait: Duration, idle: Option<Duration>) -> Duration {
    idle.map_or(wait, |idle| wait.min(idle - MARGIN.min(idle / 2)))
}

impl Feeder<'_> {
    /// The other pipes wait for a live one until it has been silent that long. Files go only as far as some pipe has.
    pub(super) fn merge(&mut self, mut heads: Vec<Head>, streams: Vec<Stream>, patience: Duration) -> Result<()> {
        let session = self.session;
        let mut dry = Vec::from_iter(streams.into_iter().map(|stream| (stream, Instant::now())));
        let turn =
            |record: &Event| (record.time, !session.known.borrow()[record.event_type].is_timed_table(), record.input);
        loop {
            let mut wait = Duration::ZERO;
            while !dry.is_empty() {
                self.wake(&mut dry, &mut heads, wait)?;
                let has_a_lead = heads.iter().any(|(stream, _)| stream.is_live());
                if has_a_lead && dry.iter().all(|(_, since)| since.elapsed() >= patience) {
                    break;
                }
                wait = BETWEEN_LOOKS;
            }
            let Some(oldest) = (0..heads.len()).min_by_key(|index| turn(&heads[*index].1)) else { return Ok(()) };
            let others = heads.iter().enumerate().filter(|(index, _)| *index != oldest);
            let next = others.map(|(_, (_, record))| turn(record)).min();
            let (stream, record) = &mut heads[oldest];
            self.send(record)?;
            if let Stream::Unsorted(events) = stream {
                let latest = next.map_or(i64::MAX, |next @ (time, ..)| {
                    time.map_or(i64::MIN, |own| own.as_micros() - i64::from(next < (time, true, record.input)))
                });
                events.send_alike(record, &mut Turn { times: i64::MIN..=latest, must_rise: false })?;
            }
            if !self.pull(stream, record, Duration::ZERO)? {
                let (stream, _) = heads.remove(oldest);
                dry.extend(stream.is_live().then(|| (stream, Instant::now())));
            }
        }
    }

    /// Those that have a record become heads, and those that have ended go. It waits for the one that spoke last.
    fn wake(&mut self, dry: &mut Dry, heads: &mut Vec<Head>, wait: Duration) -> Result<()> {
        let last = dry.len() - 1;
        for (index, (mut stream, since)) in std::mem::take(dry).into_iter().enumerate() {
            let mut record = Event::default();
            if self.pull(&mut stream, &mut record, if index == last { wait } else { Duration::ZERO })? {
                heads.push((stream, record));
            } else if stream.is_live() {
                dry.push((stream, since));
            }
        }
        Ok(())
    }

    /// It waits for a live pipe only so long.
    fn pull(&mut self, stream: &mut Stream, record: &mut Event, wait: Duration) -> Result<bool> {
        match stream {
            Stream::Unsorted(events) => self.next(events, record),
            Stream::Sorted(sorted) => Ok(!self.session.watch.is_stopped() && sorted.next(record).context(SPILLING)?),
            Stream::Live(pipe) => self.hear(pipe, record, wait),
        }
    }
}
