//! The order in which the inputs' records reach the engine.

use std::rc::Rc;

use anyhow::{Context, Result};
use lisep::Error;
use parking_lot::Mutex;

use super::report::{Places, Report};
use crate::input::{Events, Input, Plan, Record, Sorted, Sorter, same_name};
use crate::stderr;

const SPILLING: &str = "cannot sort the input in the temporary folder (TMPDIR); with --lateness it is not sorted";

#[derive(Clone, Copy)]
pub enum Order {
    /// Files are put in time order together, and then merged with the pipes.
    Sorted {
        memory: usize,
    },
    /// The next record is the oldest of the inputs' next.
    Merged,
    InTurn {
        should_rise: bool,
    },
}

struct Feeder<'a> {
    plan: &'a Rc<Plan>,
    report: &'a Mutex<Report>,
    records: u64,
}

enum Stream {
    Unsorted(Box<Events>),
    Sorted(Sorted),
}

/// Returns how many records were read.
pub fn feed(plan: &Rc<Plan>, inputs: &[Input], order: Order, report: &Mutex<Report>) -> Result<u64> {
    let mut feeder = Feeder { plan, report, records: 0 };
    let is_table = |(_, input): &(usize, &Input)| plan.default_type(input).is_some_and(|name| plan.is_table(&name));
    let (tables, mut others): (Vec<_>, Vec<_>) = inputs.iter().enumerate().partition(is_table);
    feeder.in_turn(&tables, false)?;
    let mut streams = Vec::new();
    match order {
        Order::InTurn { should_rise } => feeder.in_turn(&std::mem::take(&mut others), should_rise)?,
        Order::Sorted { memory } => {
            let files: Vec<_> = others.extract_if(.., |(_, input)| input.size().is_some()).collect();
            streams.push(Stream::Sorted(feeder.sort(&files, memory)?));
        }
        Order::Merged => {}
    }
    for (number, input) in others {
        streams.push(Stream::Unsorted(Box::new(Events::open(plan, input, number)?)));
    }
    feeder.merge(streams)?;

    let known = plan.known.borrow();
    for name in plan
        .input_types
        .iter()
        .filter(|name| !known.iter().any(|came| same_name(&came.name, name)) && !plan.watch.is_stopped())
    {
        stderr::warning(&format!(
            "the rules read `{name}`, and no such event came; TYPE=FILE gives a file's events a type, as in {name}=FILE"
        ));
    }
    Ok(feeder.records)
}

impl Feeder<'_> {
    /// Fills in the input's next good record.
    fn next(&mut self, events: &mut Events, record: &mut Record) -> Result<bool> {
        while !self.plan.watch.is_stopped() && events.next(record)? {
            self.records += 1;
            match &record.flaw {
                Some((reason, text)) => self.report.lock().unreadable(Places::tag(record), reason, text),
                None => return Ok(true),
            }
        }
        if let Some(unread) = events.only_unread_type() {
            let (name, read) = (events.input.name(), self.plan.input_types.join(", "));
            stderr::warning(&format!(
                "no statement reads {name}: its events are of type `{unread}`, and the rules read {read}; TYPE=FILE gives them a type, and --type-field names a field that has it"
            ));
        }
        Ok(false)
    }

    fn send(&self, record: &Record) -> Result<()> {
        match self.plan.known.borrow()[record.event_type].sender.send_tagged(record, Places::tag(record)) {
            // A rejection also comes as a notice.
            Ok(()) | Err(Error::Rejected(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn in_turn(&mut self, inputs: &[(usize, &Input)], mut should_rise: bool) -> Result<()> {
        let (mut record, mut newest) = (Record::default(), None);
        for (number, input) in inputs {
            let mut events = Events::open(self.plan, input, *number)?;
            while self.next(&mut events, &mut record)? {
                if should_rise && record.time.is_some() && record.time < newest {
                    should_rise = false;
                    let (name, field) = (input.name(), events.time_field.as_deref().unwrap_or("the time"));
                    stderr::warning(&format!(
                        "{name}:{}: `{field}` runs backward, and LAST n takes events as they come; --sort puts files in time order",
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
        let (mut sorter, mut record) = (Sorter::new(memory), Record::default());
        for (number, input) in files {
            // A table's row with no time stays behind the record before it.
            let (mut events, mut time) = (Events::open(self.plan, input, *number)?, i64::MIN);
            while self.next(&mut events, &mut record)? {
                time = record.time.map_or(time, |own| own.as_micros());
                sorter.push(time, &record).context(SPILLING)?;
            }
        }
        if self.plan.watch.is_stopped() {
            stderr::warning(
                "stopped before the files had been put in time order, so none of their records was processed",
            );
        }
        sorter.finish().context(SPILLING)
    }

    fn merge(&mut self, streams: Vec<Stream>) -> Result<()> {
        let mut heads: Vec<(Stream, Record)> = Vec::new();
        for mut stream in streams {
            let mut record = Record::default();
            heads.extend(self.pull(&mut stream, &mut record)?.then_some((stream, record)));
        }
        while let Some(oldest) = (0..heads.len()).min_by_key(|index| (heads[*index].1.time, heads[*index].1.input)) {
            let (stream, record) = &mut heads[oldest];
            self.send(record)?;
            if !self.pull(stream, record)? {
                heads.remove(oldest);
            }
        }
        Ok(())
    }

    fn pull(&mut self, stream: &mut Stream, record: &mut Record) -> Result<bool> {
        match stream {
            Stream::Unsorted(events) => self.next(events, record),
            Stream::Sorted(sorted) => Ok(!self.plan.watch.is_stopped() && sorted.next(record).context(SPILLING)?),
        }
    }
}
