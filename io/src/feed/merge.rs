//! Several inputs become one, by their records' times.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::live::LivePipe;
use super::{Feeder, SPILLING};
use crate::event::Event;
use crate::events::{Events, Turn};
use crate::sort::Sorted;

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// The wait for a pipe ends this much before `idle` lets the clock run past the records that are held.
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
    fn pipe(&self) -> Option<&LivePipe> {
        if let Self::Live(pipe) = self { Some(pipe) } else { None }
    }

    fn is_live(&self) -> bool {
        self.pipe().is_some_and(|pipe| !pipe.has_ended)
    }
}

impl Feeder<'_> {
    /// The other pipes wait for a live one until it has been silent for `idle`. Files go only as far as some pipe has.
    pub(super) fn merge(&mut self, mut heads: Vec<Head>, streams: Vec<Stream>, idle: Duration) -> Result<()> {
        let (session, patience) = (self.session, idle - MARGIN.min(idle / 2));
        let mut dry = Vec::from_iter(streams.into_iter().map(|stream| (stream, Instant::now())));
        self.await_first_records(&mut dry, &mut heads, patience)?;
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

    /// A playback loses nothing by waiting for a pipe that is slow to begin, whose records it would make late.
    fn await_first_records(&mut self, dry: &mut Dry, heads: &mut Vec<Head>, patience: Duration) -> Result<()> {
        let mut has_told = false;
        while let Some((slow, since)) = dry.last() {
            let mut pipes = heads.iter().filter_map(|(stream, _)| stream.pipe()).peekable();
            if let Some(slow) = slow.pipe().filter(|_| pipes.peek().is_some() && since.elapsed() >= patience) {
                if !pipes.all(LivePipe::is_a_playback) {
                    break;
                } else if !std::mem::replace(&mut has_told, true) {
                    let wait = format!("{} has not begun, and pipes of old records wait for its first", slow.name);
                    self.session.watch.tell(|observer| observer.note(&wait));
                }
            }
            self.wake(dry, heads, BETWEEN_LOOKS)?;
        }
        Ok(())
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
