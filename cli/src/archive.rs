//! `lisep replay` and `lisep export`, which read a data directory even while a server is writing it.

use std::cell::Cell;
use std::io::{BufWriter, Write};
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use epl::same_name;
use lisep::{Archive, Clock, Entry, Error, Handle, Record, StatementInfo, Timestamp, Value};
use lisep_io::{Event, Input};

use crate::args::{Export, Period, Replay};
use crate::exit::Outcome;
use crate::run::Job;
use crate::setup::Setup;
use crate::{adapting, stderr};

impl Period {
    fn has(&self, time: Option<Timestamp>) -> bool {
        self.from.is_none_or(|from| time >= Some(from)) && self.to.is_none_or(|to| time < Some(to))
    }
}

/// The fields, with the type and the time that the event was given.
fn with_meta(event_type: &str, time: Option<Timestamp>, fields: &Record) -> Record {
    let meta = [("_type", Value::from(event_type))].into_iter().chain(time.map(|time| ("_time", time.into())));
    let own = fields.iter().filter(|(name, _)| *name != "_type" && (*name != "_time" || time.is_none()));
    meta.chain(own.map(|(name, value)| (name, value.clone()))).collect()
}

pub fn export(args: &Export) -> Result<Outcome> {
    let archive = Archive::open(&args.directory)?;
    let mut archive = if args.rows.is_some() { archive.rows() } else { archive };
    let (mut out, mut printed, mut deletions) = (BufWriter::new(std::io::stdout().lock()), 0, 0);
    while let Some(entry) = archive.next() {
        let is_due = |time: Option<Timestamp>| args.period.has(time.or(archive.written_at()));
        let line = match entry? {
            Entry::Event { event_type, time, fields, .. } if is_due(time) => {
                serde_json::to_string(&with_meta(&event_type, time, &fields))?
            }
            Entry::Row(row) => {
                let row = row.as_row();
                let is_named = args.rows.as_ref().is_some_and(|name| same_name(name, row.statement()));
                if !(is_named && is_due(row.time()) && args.seq.is_none_or(|wanted| wanted == row.sequence())) {
                    continue;
                }
                lisep_io::numbered_row_json(row, args.why)
            }
            other => {
                deletions +=
                    u64::from(matches!(other, Entry::Deletion { .. } | Entry::Emptying { .. }) && is_due(None));
                continue;
            }
        };
        writeln!(out, "{line}")?;
        printed += 1;
    }
    out.flush()?;
    if deletions > 0 {
        stderr::note(&format!(
            "{} of table rows left out; `lisep replay` applies them",
            stderr::count(deletions, "deletion")
        ));
    }
    match &args.rows {
        Some(name) if printed == 0 && args.seq.is_some() => bail!("the archive has no such row of `{name}`"),
        Some(name) if printed == 0 => stderr::note(&format!("the archive has no such rows of `{name}`")),
        _ => {}
    }
    Ok(Outcome::Clean)
}

pub fn replay(args: &Replay) -> Result<Outcome> {
    let (archive, mut setup) = (Archive::open(&args.directory)?, Setup::new(&args.running.settings)?);
    setup.config = setup.whole_config();
    if setup.config.has_event_clock() && !setup.has_lateness {
        setup.config = setup.config.lateness(archive.lateness());
    }
    if setup.config.has_event_clock() && !setup.names_late {
        setup.config = setup.config.late(archive.late());
    }
    if !setup.names_a_zone && archive.zone() != "UTC" {
        stderr::note(&format!("this replay goes by UTC; for the directory's own days, give --zone {}", archive.zone()));
    }

    let job = Job::start(&args.running, &setup, args.rules.as_ref(), &[Input::new(&args.directory)])?;
    let fed = feed(archive, &args.period, &job);
    job.finish(fed)
}

/// In the order of arrival. An event's place in reports is its number in the archive.
fn feed(mut archive: Archive, period: &Period, job: &Job) -> Result<u64> {
    let engine: &Handle = &job.engine;
    let is_table = |name: &str| engine.declared_type(name).is_some_and(|declared| declared.is_table());
    let adapted: Vec<_> = job.statements.iter().filter(|own| own.is_adapter()).flat_map(StatementInfo::reads).collect();
    let (mut number, mut newest, sent, mut absent) = (0, None, Cell::new(0), engine.input_types());
    while let Some(entry) = archive.next().filter(|_| !job.stop.load(Ordering::Relaxed)) {
        let is_due = |time: Option<Timestamp>| period.has(time.or(archive.written_at()));
        // A table is still as its earlier rows left it.
        let is_wanted =
            |name: &str, time| is_due(time) || (period.to.is_none_or(|to| time < Some(to)) && is_table(name));
        let outcome = match entry? {
            Entry::Event { event_type, time, fields, is_adapted, .. } => {
                (number, newest) = (number + 1, time.max(newest));
                absent.retain(|name| !same_name(name, &event_type));
                let event = || {
                    with_meta(&event_type, time.or(archive.written_at().filter(|_| !is_table(&event_type))), &fields)
                };
                if !is_adapted && adapted.iter().any(|name| same_name(name, &event_type)) {
                    let before = sent.get();
                    let choose = |name: &str, row: &mut Event| {
                        if archive.clock() == Clock::System {
                            row.set("_time", time.into());
                        }
                        let is_wanted =
                            is_wanted(name, engine.sender(name).and_then(|own| own.time_of(row)).ok().or(time));
                        sent.set(sent.get().max(before + u64::from(is_wanted)));
                        Ok(is_wanted)
                    };
                    adapting::send(engine, &event_type, Event::from(&event()), number, &choose)
                } else if is_wanted(&event_type, time) {
                    sent.set(sent.get() + 1);
                    engine.sender(&event_type)?.send_adapted(&event(), number, 0)
                } else {
                    Ok(())
                }
            }
            Entry::Deletion { table, key, .. } if is_table(&table) && period.to.is_none_or(|to| newest < Some(to)) => {
                engine.delete_row(&table, &key)
            }
            Entry::Emptying { table, .. } if is_table(&table) && period.to.is_none_or(|to| newest < Some(to)) => {
                engine.replace_rows::<()>(&table, []).map(drop)
            }
            Entry::Advance(time) if engine.config().has_event_clock() && is_due(Some(time)) => {
                engine.advance_time(time)
            }
            _ => Ok(()),
        };
        match outcome {
            // A rejection also comes as a notice.
            Ok(()) | Err(Error::Rejected(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    for name in absent.iter().filter(|_| number > 0 && !job.stop.load(Ordering::Relaxed)) {
        stderr::warning(&format!(
            "the rules read `{name}`, and the archive has none; if an adapter made them, add it to the rules"
        ));
    }
    Ok(sent.get())
}
