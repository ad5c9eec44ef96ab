//! The order in which the inputs' records reach the engine.

mod live;
mod merge;

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use epl::same_name;
use lisep::{Error, Handle, StatementInfo, Timestamp};
use live::LivePipe;
use merge::{Head, Stream};

use crate::event::Event;
use crate::events::{Events, Turn};
use crate::input::{Input, tag_of};
use crate::observer::{Observer, Watch, as_io_error};
use crate::options::{Checked, Options};
use crate::session::Session;
use crate::sort::{Sorted, Sorter};
use crate::versions::Versions;

const SPILLING: &str = "cannot sort the input in the temporary folder (TMPDIR); with --lateness it is not sorted";

/// Files of columns that are in time order are merged as they are, up to so many, since each stays open.
const MOST_MERGED: usize = 32;

struct Feeder<'a> {
    session: &'a Rc<Session>,
    records: u64,
    unopened: usize,
    /// A record was rejected before it had a type.
    has_lost_one: bool,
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
    let sorts = options.sort.unwrap_or(uses_time);
    session.sorts = sorts;
    session.has_other_inputs = !inputs.iter().all(|input| session.is_no_log(input));
    session.check_formats(inputs)?;
    let session = &Rc::new(session);
    let mut feeder = Feeder { session, records: 0, unopened: inputs.len(), has_lost_one: false };
    // Rows that have times and come first wait for those in the engine's memory.
    let is_sorted_in = |input: &Input| sorts && input.has_an_end() && session.is_for_a_timed_table(input);
    let is_table = |(_, input): &(usize, &Input)| session.is_for_a_table(input) && !is_sorted_in(input);
    let (tables, mut others): (Vec<_>, Vec<_>) = inputs.iter().enumerate().partition(is_table);
    feeder.in_turn(&tables, false)?;
    let (mut heads, mut streams) = (Vec::new(), Vec::new());
    let merges_pipes = (sorts || uses_time) && others.iter().filter(|(_, own)| !own.has_an_end()).count() > 1;
    let wait = options.pipe_wait.filter(|_| merges_pipes);
    let needless = ("--pipe-wait", "several pipes that are merged by time");
    session.warn_of_unused((wait != options.pipe_wait).then_some(needless).into_iter());

    if sorts {
        let files: Vec<_> = others.extract_if(.., |(_, input)| input.has_an_end()).collect();
        streams.push(Stream::Sorted(Box::new(feeder.sort(&files, options.sort_memory, &mut heads)?)));
    } else if !uses_time {
        let should_rise = options.sort.is_none() && statements.iter().any(StatementInfo::has_last_count);
        feeder.in_turn(&std::mem::take(&mut others), should_rise)?;
    }
    let (.., idle) = engine.config().tolerances();
    for (number, input) in others {
        streams.push(match wait.is_some() && !input.has_an_end() {
            true => Stream::Live(Box::new(LivePipe::start(session, &statements, input, number)?)),
            false => Stream::Unsorted(Box::new(feeder.open(input, number)?)),
        });
    }
    feeder.merge(heads, streams, merge::patience(wait.unwrap_or_default(), idle))?;

    let type_field = (options.type_field != "_type").then_some(("--type-field", "records that have that field"));
    let time_field =
        options.time_field.as_ref().map(|_| ("--time", "records that have that field, if their type declares no TIME"));
    session.warn_of_unused(type_field.into_iter().chain(time_field).filter(|_| feeder.records > 0));
    let known = session.known.borrow();
    let is_missed = |name: &&String| !known.iter().any(|came| same_name(&came.name, name));
    let is_explained =
        options.is_partial || session.watch.is_stopped() || (feeder.has_lost_one && session.input_types.len() == 1);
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
        self.count_as_opened();
        Ok(events)
    }

    fn count_as_opened(&mut self) {
        // The last may be a pipe that never ends.
        self.unopened -= 1;
        if self.unopened == 0 {
            self.session.warn_of_unused(self.session.options.flags_of_formats());
        }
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

        let may_be_for_later = |name: &String| self.session.options.is_partial && self.session.is_table(name);
        if let Some(unread) = events.types.only_unread_type().filter(|name| !may_be_for_later(name)) {
            let (name, read) = (&events.input.name, self.session.input_types.join(", "));
            self.session.watch.warn(&format!(
                "no statement reads {name}: its events are of type `{unread}`, and the rules read {read}; TYPE=FILE gives them a type, and --type-field names a field that has it"
            ));
        }
        Ok(false)
    }

    fn send(&self, record: &Event) -> Result<()> {
        let (known, tag) = (&self.session.known.borrow()[record.event_type], tag_of(record.input, record.line));
        let adapter = (known.is_adapted || record.adapter > 0).then_some(record.adapter);
        match known.sender.send_fields(&record.fields, tag, adapter) {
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
                let earliest = newest.filter(|_| should_rise).map_or(i64::MIN, Timestamp::as_micros);
                let mut turn = Turn { times: earliest..=i64::MAX, must_rise: should_rise };
                events.send_alike(&record, &mut turn)?;
                newest = newest.max(Timestamp::from_micros(*turn.times.start()));
            }
        }
        Ok(())
    }

    /// Those that need no sorting are added to `heads` instead.
    fn sort(&mut self, files: &[(usize, &Input)], memory: usize, heads: &mut Vec<Head>) -> Result<Sorted> {
        let mut sorter = Sorter::new(memory);
        for (number, input) in files {
            // A table's row with no time stays behind the record before it.
            let (mut events, mut time) = (self.open(input, *number)?, i64::MIN);
            let mut record = Event::default();
            let mut has_one = self.next(&mut events, &mut record)?;
            if has_one && heads.len() < MOST_MERGED && events.is_in_time_order(&record)? {
                heads.push((Stream::Unsorted(Box::new(events)), record));
                continue;
            }
            while has_one {
                time = record.time.map_or(time, |own| own.as_micros());
                sorter.push(time, &record, &self.session.known.borrow()[record.event_type]).context(SPILLING)?;
                has_one = self.next(&mut events, &mut record)?;
            }
        }
        if self.session.watch.is_stopped() {
            heads.clear();
            self.session
                .watch
                .warn("stopped before the files had been put in time order, so none of their records was processed");
        }
        sorter.finish().context(SPILLING)
    }
}
