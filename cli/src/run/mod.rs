//! `lisep run`.

mod feed;
mod report;
mod stats;

use std::cell::Cell;
use std::io::IsTerminal;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use lisep::{Engine, StatementInfo, TimeReader};
use parking_lot::Mutex;
pub use report::Places;
use report::Report;

use crate::args::Run;
use crate::input::{Input, Plan, Watch, same_name};
use crate::output::Printer;
use crate::rules::{self, Loaded, Setup};
use crate::{Outcome, stderr};

pub fn run(args: &Run) -> Result<Outcome> {
    let started = Instant::now();
    let setup = Setup::new(&args.settings)?;
    let rules_file = args.paths.first().filter(|_| args.text.is_none());
    let inputs = inputs(&args.paths[usize::from(rules_file.is_some())..])?;
    let time_reader = TimeReader::new(&setup.config).context("--zone")?;
    let read_until =
        |text: &String| text.parse().or_else(|_| time_reader.clone().read(&text.as_str().into())).context("--until");
    let until = args.until.as_ref().map(read_until).transpose()?;
    if !setup.has_event_clock && (until.is_some() || args.sort) {
        bail!("--until and --sort need the event clock");
    }
    let config = if args.why { setup.config.clone().track_causes(true) } else { setup.config.clone() };
    let Loaded { engine, statements } = rules::load(config, args.text.as_deref(), rules_file.map(AsRef::as_ref))?;
    if statements.is_empty() {
        bail!("the rules have no SELECT, rule or definition");
    }

    let places = Arc::new(Places::new(&inputs));
    let report = Arc::new(Mutex::new(Report::new(args, &places)?));
    let notices = Arc::clone(&report);
    engine.add_notice_listener(move |notice| notices.lock().notice(notice))?;
    let stop = stop_on_interrupt();
    let printer = print_rows(&engine, &shown(&statements, args)?, args, &places, &stop)?;

    let uses_time = setup.has_event_clock && statements.iter().any(StatementInfo::uses_time);
    let (read_types, input_types) = types_read(&statements);
    let plan = Rc::new(Plan {
        engine: engine.handle(),
        reading: args.reading.clone(),
        watch: watch(&engine, &inputs, stop, args.quiet, uses_time && !setup.has_idle),
        read_types,
        input_types,
        time_reader,
        time_field: setup.time_field,
        has_event_clock: setup.has_event_clock,
        needs_time: uses_time || args.sort,
        known: Default::default(),
    });
    let order = match (args.sort || (uses_time && !setup.has_lateness), uses_time) {
        (true, _) => feed::Order::Sorted { memory: args.sort_memory },
        (false, true) => feed::Order::Merged,
        (false, false) => feed::Order::InTurn { should_rise: statements.iter().any(StatementInfo::has_last_count) },
    };
    let fed = feed::feed(&plan, &inputs, order, &report);
    stderr::show_progress(None);
    match until {
        Some(until) if fed.is_ok() && !plan.watch.is_stopped() => engine.advance_time(until)?,
        // Partial windows of an input that could not be read would pass for results.
        _ if fed.is_err() => statements.iter().for_each(|statement| drop(engine.remove_statement(statement.id()))),
        _ => {}
    }
    engine.clean_up()?;

    let mut printer = printer.lock();
    if let Some(failure) = printer.failure.take() {
        return Err(failure).context("cannot write the output");
    }
    let (records, stats) = (fed?, engine.stats());
    if args.stats {
        stderr::lines(&stats::describe(&stats));
    }
    let outcome = report.lock().close()?;
    if !args.quiet {
        let pending: u64 = stats.statements.iter().map(|statement| statement.pending).sum();
        if pending > 0 {
            stderr::note(&format!(
                "the input ended before the deadline of {}; --until moves the clock on",
                stderr::count(pending, "absence")
            ));
        }
        let (records, rows) = (stderr::count(records, "record"), stderr::count(printer.rows, "row"));
        stderr::lines(&format!("{records} in, {rows} out, in {:.2} s", started.elapsed().as_secs_f64()));
    }
    Ok(outcome)
}

fn inputs(arguments: &[std::path::PathBuf]) -> Result<Vec<Input>> {
    let mut inputs: Vec<_> = arguments.iter().map(|argument| Input::parse(argument)).collect();
    inputs.extend(inputs.is_empty().then(|| Input::parse("-".as_ref())));
    if inputs.iter().filter(|input| input.path.is_none()).count() > 1 {
        bail!("standard input can be read only once");
    }
    for path in inputs.iter().flat_map(|input| &input.path) {
        if path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
            bail!("cannot read {}: it is a folder", path.display());
        }
    }
    Ok(inputs)
}

/// All types that are read, and those that must come from outside.
fn types_read(statements: &[StatementInfo]) -> (Vec<String>, Vec<String>) {
    let mut read: Vec<String> = statements.iter().flat_map(StatementInfo::reads).map(str::to_owned).collect();
    read.sort_unstable();
    read.dedup();
    let is_input = |name: &&String| !statements.iter().any(|statement| statement.produces() == Some(name));
    (read.clone(), read.iter().filter(is_input).cloned().collect())
}

fn shown<'a>(statements: &'a [StatementInfo], args: &Run) -> Result<Vec<&'a StatementInfo>> {
    let is_called = |statement: &StatementInfo, name: &str| {
        same_name(statement.id(), name) || statement.produces().is_some_and(|made| same_name(made, name))
    };
    if let Some(unknown) = args.show.iter().find(|name| !statements.iter().any(|statement| is_called(statement, name)))
    {
        let names: Vec<&str> = statements.iter().take(20).map(|statement| &**statement.id()).collect();
        bail!("--show: there is no statement `{unknown}`; there are {}", names.join(", "));
    }
    if !args.show.is_empty() {
        return Ok(statements
            .iter()
            .filter(|statement| args.show.iter().any(|name| is_called(statement, name)))
            .collect());
    }
    let (read, _) = types_read(statements);
    let is_inner = |statement: &&StatementInfo| {
        !statement.is_named() && statement.produces().is_some_and(|made| read.iter().any(|name| name == made))
    };
    let (inner, shown): (Vec<_>, Vec<_>) = statements.iter().partition(is_inner);
    let mut names: Vec<&str> = inner.iter().filter_map(|statement| statement.produces()).collect();
    let mut listed = std::collections::HashSet::new();
    names.retain(|name| listed.insert(*name));
    if !names.is_empty() && !args.quiet {
        stderr::note(&format!(
            "not printed, since other statements read them: {}; --show NAME prints one",
            names.join(", ")
        ));
    }
    Ok(shown)
}

fn print_rows(
    engine: &Engine,
    shown: &[&StatementInfo],
    args: &Run,
    places: &Arc<Places>,
    stop: &Arc<AtomicBool>,
) -> Result<Arc<Mutex<Printer>>> {
    let printer = Arc::new(Mutex::new(Printer::new(args.format, shown, args.why.then(|| Arc::clone(places)))));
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

/// The first Ctrl-C ends the input, and the second the process.
fn stop_on_interrupt() -> Arc<AtomicBool> {
    let stop = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&stop);
    let handler = move || {
        if flag.swap(true, Ordering::Relaxed) {
            std::process::exit(130);
        }
    };
    ctrlc::set_handler(handler)
        .unwrap_or_else(|error| stderr::warning(&format!("Ctrl-C will not print what is due: {error}")));
    stop
}

fn watch(engine: &Engine, inputs: &[Input], stop: Arc<AtomicBool>, is_quiet: bool, may_need_idle: bool) -> Watch {
    const LONG: Duration = Duration::from_secs(1);
    let total =
        inputs.iter().map(Input::size).sum::<Option<u64>>().filter(|_| !is_quiet && std::io::stderr().is_terminal());
    let (started, read, bar) = (Instant::now(), Cell::new(0), std::cell::OnceCell::new());
    let on_progress = move |bytes: u64| {
        read.set(read.get() + bytes);
        let Some(total) = total.filter(|_| started.elapsed() > LONG / 2) else { return };
        let show = || {
            let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} read, {eta} left")
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar = ProgressBar::new(total).with_style(style);
            stderr::show_progress(Some(bar.clone()));
            bar
        };
        bar.get_or_init(show).set_position(read.get());
    };
    let (engine, may_suggest) = (engine.handle(), Cell::new(may_need_idle && !is_quiet));
    let on_quiet = move |silence: Duration| {
        drop(engine.poll());
        if silence > LONG && may_suggest.get() && engine.stats().next_deadline.is_some() {
            may_suggest.set(false);
            stderr::note(
                "the input is quiet and a deadline is pending; the clock moves only with events, unless you give --idle, as in --idle 2s",
            );
        }
    };
    Watch { stop, on_progress: Rc::new(on_progress), on_quiet: Rc::new(on_quiet), is_silent: false }
}
