//! Several inputs become one, by their records' times.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Feeder, SPILLING};
use crate::event::Event;
use crate::events::{Events, Turn};
use crate::input::Input;
use crate::pipe::PATIENCE;
use crate::sort::Sorted;

pub enum Stream {
    Unsorted(Box<Events>),
    Sorted(Box<Sorted>),
    /// A pipe that is not to be waited for, with its number, until its first bytes tell its format.
    Unopened(Input, usize),
}

/// A stream, and its next record.
pub type Head = (Stream, Event);

impl Stream {
    /// It has no record for now, and has not ended.
    fn is_dry(&self) -> bool {
        match self {
            Self::Unsorted(events) => events.is_dry,
            Self::Sorted(_) => false,
            Self::Unopened(..) => true,
        }
    }
}

impl Feeder<'_> {
    /// The others wait for a dry stream until it has been so for as long as `patience`.
    pub(super) fn merge(&mut self, mut heads: Vec<Head>, streams: Vec<Stream>, patience: Duration) -> Result<()> {
        let (session, mut last_sent) = (self.session, Instant::now());
        let mut dry = Vec::from_iter(streams.into_iter().map(|stream| (stream, last_sent)));
        let turn =
            |record: &Event| (record.time, !session.known.borrow()[record.event_type].is_timed_table(), record.input);
        loop {
            while !dry.is_empty() {
                self.wake(&mut dry, &mut heads)?;
                let is_awaited = |(_, since): &(_, Instant)| heads.is_empty() || since.elapsed() < patience;
                if !dry.iter().any(is_awaited) || session.watch.is_stopped() {
                    last_sent = Instant::now();
                    break;
                }
                std::thread::sleep(PATIENCE / 3);
                session.watch.tell(|observer| observer.quiet(last_sent.elapsed()));
            }
            let Some(oldest) = (0..heads.len()).min_by_key(|index| turn(&heads[*index].1)) else { return Ok(()) };
            let others = heads.iter().enumerate().filter(|(index, _)| *index != oldest);
            let next = others.map(|(_, (_, record))| turn(record)).min();
            let (stream, record) = &mut heads[oldest];
            self.send(record)?;
            if let Stream::Unsorted(events) = stream
                && events.waits
                && dry.is_empty()
            {
                let latest = next.map_or(i64::MAX, |next @ (time, ..)| {
                    time.map_or(i64::MIN, |own| own.as_micros() - i64::from(next < (time, true, record.input)))
                });
                events.send_alike(record, &mut Turn { times: i64::MIN..=latest, must_rise: false })?;
            }
            if !self.pull(stream, record)? {
                let (stream, _) = heads.remove(oldest);
                dry.extend(stream.is_dry().then(|| (stream, Instant::now())));
            }
        }
    }

    /// Those that have a record become heads, and those that have ended go.
    fn wake(&mut self, dry: &mut Vec<(Stream, Instant)>, heads: &mut Vec<Head>) -> Result<()> {
        for (mut stream, since) in std::mem::take(dry) {
            let mut record = Event::default();
            if self.pull(&mut stream, &mut record)? {
                heads.push((stream, record));
            } else if stream.is_dry() {
                dry.push((stream, since));
            }
        }
        Ok(())
    }

    fn pull(&mut self, stream: &mut Stream, record: &mut Event) -> Result<bool> {
        match stream {
            Stream::Unsorted(events) => self.next(events, record),
            Stream::Sorted(sorted) => Ok(!self.session.watch.is_stopped() && sorted.next(record).context(SPILLING)?),
            Stream::Unopened(input, _) if input.is_silent() => Ok(false),
            Stream::Unopened(input, number) => {
                let mut events = Box::new(self.open(input, *number)?);
                events.waits = false;
                *stream = Stream::Unsorted(events);
                self.pull(stream, record)
            }
        }
    }
}
