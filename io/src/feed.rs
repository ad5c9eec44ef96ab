//! The order in which the inputs' records reach the engine.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use epl::same_name;
use lisep::{Error, Handle, StatementInfo};

use crate::event::Event;
use crate::events::Events;
use crate::input::{Input, tag_of};
use crate::observer::{Observer, Watch, as_io_error};
use crate::options::{Checked, Options};
use crate::sort::{Sorted, Sorter};
use crate::types::Session;
use crate::versions::Versions;

const SPILLING: &str = "cannot sort the input in the temporary folder (TMPDIR); with --lateness it is not sorted";

struct Feeder<'a> {
    session: &'a Rc<Session>,
    records: u64,
    unopened: usize,
    /// A record was rejected before it had a type.
    has_lost_one: bool,
}

enum Stream {
    Unsorted(Box<Events>),
    Sorted(Box<Sorted>),
}

/// Sends the inputs' events to the engine, whose statements say which types and fields are wanted: tables first, and
/// the rest in time order if that matters. Returns how many records were read. It does not end the engine's input.
///
/// # Errors
/// With the input and the cause, if an input as a whole cannot be used. One bad record is only reported.
pub fn read(engine: &Handle, inputs: &[Input], options: &Options, observer: Arc<dyn Observer>) -> io::Result<u64> {
    feed(engine, inputs, options, Watch::new(observer)).map_err(as_io_error)
}

fn feed(engine: &Handle, inputs: &[Input], options: &Options, watch: Watch) -> Result<u64> {
    let statements = engine.statements();
    let uses_time = engine.config().has_event_clock() && statements.iter().any(StatementInfo::uses_time);
    let mut session = Session::new(engine, &statements, &Checked::new(options)?, watch)?;
    session.needs_time = uses_time || options.sort == Some(true);
    session.has_other_inputs = !inputs.iter().all(|input| session.is_no_log(input));
    let session = &Rc::new(session);
    let mut feeder = Feeder { session, records: 0, unopened: inputs.len(), has_lost_one: false };
    let sorts = options.sort.unwrap_or(uses_time);
    // Rows that have times and come first wait for those in the engine's memory.
    let is_sorted_in = |input: &Input| sorts && input.size().is_some() && session.is_for_a_timed_table(input);
    let is_table = |(_, input): &(usize, &Input)| session.is_for_a_table(input) && !is_sorted_in(input);
    let (tables, mut others): (Vec<_>, Vec<_>) = inputs.iter().enumerate().partition(is_table);
    feeder.in_turn(&tables, false)?;
    let mut streams = Vec::new();
    if sorts {
        let files: Vec<_> = others.extract_if(.., |(_, input)| input.size().is_some()).collect();
        streams.push(Stream::Sorted(Box::new(feeder.sort(&files, options.sort_memory)?)));
    } else if !uses_time {
        let should_rise = options.sort.is_none() && statements.iter().any(StatementInfo::has_last_count);
        feeder.in_turn(&std::mem::take(&mut others), should_rise)?;
    }
    for (number, input) in others {
        streams.push(Stream::Unsorted(Box::new(feeder.open(input, number)?)));
    }
    feeder.merge(streams)?;

    let type_field = (options.type_field != "_type").then_some(("--type-field", "records that have that field"));
    let time_field =
        options.time_field.as_ref().map(|_| ("--time", "records that have that field, if their type declares no TIME"));
    session.warn_of_unused(type_field.into_iter().chain(time_field).filter(|_| feeder.records > 0));
    let known = session.known.borrow();
    let is_missed = |name: &&String| !known.iter().any(|came| same_name(&came.name, name));
    let is_explained = session.watch.is_stopped() || (feeder.has_lost_one && session.input_types.len() == 1);
    for name in session.input_types.iter().filter(is_missed).filter(|_| !is_explained) {
        // `VALUES` may have filled it.
        if session.is_table(name) && !engine.flush().and_then(|()| engine.table_rows(name))?.is_empty() {
            continue;
        }

        session.watch.warn(&format!(
            "the rules read `{name}`, and no such event came; TYPE=FILE gives a file's events a type, as in {name}=FILE"
        ));
    }
    Ok(feeder.records)
}

impl Feeder<'_> {
    fn open(&mut self, input: &Input, number: usize) -> Result<Events> {
        let events = Events::open(self.session, input, number)?;
        // The last may be a pipe that never ends.
        self.unopened -= 1;
        if self.unopened == 0 {
            self.session.warn_of_unused(self.session.options.flags_of_formats());
        }
        Ok(events)
    }

    /// Fills in the input's next good record.
    fn next(&mut self, events: &mut Events, record: &mut Event) -> Result<bool> {
        while !self.session.watch.is_stopped() && events.next(record)? {
            self.records += std::mem::take(&mut events.records);
            match &record.flaw {
                Some((reason, text)) => {
                    self.has_lost_one |= record.fields.is_empty();
                    self.session.watch.tell(|own| own.reject(tag_of(record.input, record.line), reason, text))
                }
                None => return Ok(true),
            }
        }
        self.records += std::mem::take(&mut events.records);
        if let Some(unread) = events.types.only_unread_type() {
            let (name, read) = (&events.input.name, self.session.input_types.join(", "));
            self.session.watch.warn(&format!(
                "no statement reads {name}: its events are of type `{unread}`, and the rules read {read}; TYPE=FILE gives them a type, and --type-field names a field that has it"
            ));
        }
        Ok(false)
    }

    fn send(&self, record: &Event) -> Result<()> {
        let (known, tag) = (&self.session.known.borrow()[record.event_type], tag_of(record.input, record.line));
        let outcome = match known.is_adapted || record.adapter > 0 {
            true => known.sender.send_adapted(record, tag, record.adapter),
            false => known.sender.send_tagged(record, tag),
        };
        match outcome {
            // A rejection also comes as a notice.
            Ok(()) | Err(Error::Rejected(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn in_turn(&mut self, inputs: &[(usize, &Input)], mut should_rise: bool) -> Result<()> {
        let mut newest = None;
        for (number, input) in inputs {
            let (mut events, mut record) = (self.open(input, *number)?, Event::default());
            let mut versions = self.session.is_for_a_table(input).then(Versions::default);
            while self.next(&mut events, &mut record)? {
                if let Some(warning) = versions.as_mut().and_then(|own| own.check(&record, self.session)) {
                    self.session.watch.warn(&format!("{}:{}: {warning}", input.name, record.line));
                    versions = None;
                }
                if should_rise && record.time.is_some() && record.time < newest {
                    should_rise = false;
                    let (name, field) = (&input.name, events.time_field.as_deref().unwrap_or("the time"));
                    self.session.watch.warn(&format!(
                        "{name}:{}: `{field}` runs backward, and LAST n and MATCH_RECOGNIZE take events as they come; --sort puts files in time order",
                        record.line
                    ));
                }
                newest = newest.max(record.time);
                self.send(&record)?;
            }
        }
        Ok(())
    }

    fn sort(&mut self, files: &[(usize, &Input)], memory: usize) -> Result<Sorted> {
        let mut sorter = Sorter::new(memory);
        for (number, input) in files {
            // A table's row with no time stays behind the record before it.
            let (mut events, mut time) = (self.open(input, *number)?, i64::MIN);
            let mut record = Event::default();
            while self.next(&mut events, &mut record)? {
                time = record.time.map_or(time, |own| own.as_micros());
                sorter.push(time, &record, &self.session.known.borrow()[record.event_type]).context(SPILLING)?;
            }
        }
        if self.session.watch.is_stopped() {
            self.session
                .watch
                .warn("stopped before the files had been put in time order, so none of their records was processed");
        }
        sorter.finish().context(SPILLING)
    }

    fn merge(&mut self, streams: Vec<Stream>) -> Result<()> {
        let mut heads: Vec<(Stream, Event)> = Vec::new();
        for mut stream in streams {
            let mut record = Event::default();
            heads.extend(self.pull(&mut stream, &mut record)?.then_some((stream, record)));
        }
        let session = self.session;
        let turn =
            |record: &Event| (record.time, !session.known.borrow()[record.event_type].is_timed_table(), record.input);
        while let Some(oldest) = (0..heads.len()).min_by_key(|index| turn(&heads[*index].1)) {
            let (stream, record) = &mut heads[oldest];
            self.send(record)?;
            if !self.pull(stream, record)? {
                heads.remove(oldest);
            }
        }
        Ok(())
    }

    fn pull(&mut self, stream: &mut Stream, record: &mut Event) -> Result<bool> {
        match stream {
            Stream::Unsorted(events) => self.next(events, record),
            Stream::Sorted(sorted) => Ok(!self.session.watch.is_stopped() && sorted.next(record).context(SPILLING)?),
        }
    }
}
