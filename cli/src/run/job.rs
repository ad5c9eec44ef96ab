//! An engine that prints its rows and reports its troubles, from its rules to its closing summary.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use lisep::{Engine, StatementInfo, Timestamp};
use lisep_io::{Gatherer, Input, Writer};
use parking_lot::Mutex;

use super::report::Report;
use crate::args::{Format, Running};
use crate::exit::{Outcome, on_interrupt};
use crate::rules::{self, Loaded, shown};
use crate::setup::Setup;
use crate::stderr;
use crate::stdout::{Layout, Printer};

pub struct Job<'a> {
    args: &'a Running,
    pub engine: Engine,
    pub statements: Vec<StatementInfo>,
    pub report: Arc<Mutex<Report>>,
    /// Set by Ctrl-C, or when the output has been closed.
    pub stop: Arc<AtomicBool>,
    printer: Arc<Mutex<Printer>>,
    until: Option<Timestamp>,
    started: Instant,
}

impl<'a> Job<'a> {
    pub fn start(args: &'a Running, setup: &Setup, rules_file: Option<&PathBuf>, inputs: &[Input]) -> Result<Self> {
        let started = Instant::now();
        let mut time_reader = setup.config.time_reader().context("--zone")?;
        let read_until =
            |text: &String| text.parse().or_else(|_| time_reader.read(&text.as_str().into())).context("--until");
        let until = args.until.as_ref().map(read_until).transpose()?;
        if !setup.config.has_event_clock() && until.is_some() {
            bail!("--until needs the event clock");
        }
        let config = if args.why { setup.config.clone().track_causes(true) } else { setup.config.clone() };
        let Loaded { engine, statements, .. } =
            rules::load(config, args.text.as_deref(), rules_file.map(AsRef::as_ref))?;
        if statements.is_empty() {
            bail!("the rules have no SELECT, rule or definition");
        }
        let named = rules_file.into_iter().chain(&args.settings.config).map(PathBuf::as_path);
        let files_read = inputs.iter().flat_map(Input::path).chain(named);
        let report = Arc::new(Mutex::new(Report::new(args.rejects.as_ref(), &files_read.collect::<Vec<_>>(), inputs)?));
        let notices = Arc::clone(&report);
        engine.add_notice_listener(move |notice| notices.lock().notice(notice))?;
        let stop = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&stop);
        on_interrupt(move || flag.store(true, Ordering::Relaxed));
        let printer = print_rows(&engine, &shown(&statements, &args.show, args.quiet)?, args, inputs, &stop)?;
        Ok(Self { args, engine, statements, report, stop, printer, until, started })
    }

    /// Takes the number of records that were read.
    pub fn finish(self, fed: Result<u64>) -> Result<Outcome> {
        let Self { args, engine, .. } = &self;
        match self.until {
            Some(until) if fed.is_ok() && !self.stop.load(Ordering::Relaxed) => engine.advance_time(until)?,
            // Partial windows of an input that could not be read would pass for results.
            _ if fed.is_err() => {
                engine.flush()?;
                self.printer.lock().is_muted = true;
            }
            _ => {}
        }
        // The end of input empties the windows.
        let before_the_end = args.stats.then(|| engine.flush().map(|()| engine.stats())).transpose()?;
        engine.clean_up()?;
        let mut printer = self.printer.lock();
        printer.finish().context("cannot write the output")?;
        let (records, stats) = (fed?, engine.stats());
        if let Some(earlier) = before_the_end {
            stderr::lines(&super::stats::describe(&super::stats::with_state_of(stats.clone(), &earlier)));
        }
        let outcome = self.report.lock().close()?;
        for own in stats.statements.iter().filter(|own| own.forgotten > 0) {
            let keys = stderr::count(own.forgotten, "key");
            stderr::warning(&format!("{} forgot {keys} in all; a larger --max-memory would keep them", own.id));
        }
        if !args.quiet {
            let taken_as_now = stats.late - self.report.lock().skipped_as_late();
            if taken_as_now > 0 {
                stderr::note(&format!("{} came late, and got the clock's time", stderr::count(taken_as_now, "record")));
            }
            let pending: u64 = stats.statements.iter().map(|statement| statement.pending).sum();
            if pending > 0 {
                let absences = stderr::count(pending, "absence");
                stderr::note(&format!("the input ended before the deadline of {absences}; --until moves the clock on"));
            }
            let (records, rows) = (stderr::count(records, "record"), stderr::count(printer.rows, "row"));
            stderr::lines(&format!("{records} in, {rows} out, in {:.2} s", self.started.elapsed().as_secs_f64()));
        }
        Ok(outcome)
    }
}

fn print_rows(
    engine: &Engine,
    shown: &[&StatementInfo],
    args: &Running,
    inputs: &[Input],
    stop: &Arc<AtomicBool>,
) -> Result<Arc<Mutex<Printer>>> {
    let text = |format| Layout::Text(Writer::new(format, shown, args.why.then_some(inputs)));
    let gatherer = || {
        if std::io::stdout().is_terminal() {
            bail!("Parquet and Arrow are not for a terminal; send the output to a file, as in `> rows.parquet`");
        }
        let gatherer = Gatherer::for_a_file(engine, shown, inputs)?;
        Ok(if args.why { gatherer.with_causes() } else { gatherer })
    };
    let layout = match args.format {
        Some(Format::Parquet) => Layout::Parquet(gatherer()?),
        Some(Format::Arrow) => Layout::Arrow(gatherer()?),
        Some(Format::Csv) => text(lisep_io::Format::Csv),
        Some(Format::Table) => text(lisep_io::Format::Table),
        None if std::io::stdout().is_terminal() => text(lisep_io::Format::Table),
        Some(Format::Jsonl) | None => text(lisep_io::Format::JsonLines),
    };
    let printer = Arc::new(Mutex::new(Printer::new(layout)));
    let (for_rows, for_pauses, stop) = (Arc::clone(&printer), Arc::clone(&printer), Arc::clone(stop));
    let print = lisep::listener(move |rows| {
        let mut printer = for_rows.lock();
        rows.iter().for_each(|row| printer.print(&row));
    });
    let print = print.on_pause(move || {
        let mut printer = for_pauses.lock();
        printer.flush();
        stop.fetch_or(printer.failure.is_some(), Ordering::Relaxed);
    });
    shown.iter().try_for_each(|statement| engine.add_statement_listener(statement.id(), print.clone()))?;
    Ok(printer)
}
