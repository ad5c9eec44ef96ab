//! `lisep run`.

mod feed;
mod job;
mod report;
mod stats;

use std::cell::Cell;
use std::io::IsTerminal;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
#[cfg(feature = "kafka")]
pub use job::shown;
pub use job::{Job, types_read};

use lisep::internal::TimeReader;
use lisep::{Engine, StatementInfo};
pub use report::Places;

use crate::args::Run;
use crate::input::{Input, Plan, Watch};
use crate::rules::Setup;
use crate::{Outcome, stderr};

pub fn run(args: &Run) -> Result<Outcome> {
    let setup = Setup::new(&args.running.settings)?;
    let rules_file = args.paths.first().filter(|_| args.running.text.is_none());
    let inputs = inputs(&args.paths[usize::from(rules_file.is_some())..])?;
    if !setup.has_event_clock && args.sort {
        bail!("--sort needs the event clock");
    }
    let job = Job::start(&args.running, &setup, rules_file, &inputs)?;
    let uses_time = setup.has_event_clock && job.statements.iter().any(StatementInfo::uses_time);
    let (read_types, input_types) = types_read(&job.statements);
    let plan = Rc::new(Plan {
        engine: job.engine.handle(),
        reading: args.reading.clone(),
        watch: watch(&job.engine, &inputs, Arc::clone(&job.stop), args.running.quiet, uses_time && !setup.has_idle),
        read_types,
        input_types,
        time_reader: TimeReader::new(&setup.config)?,
        time_field: setup.time_field,
        has_event_clock: setup.has_event_clock,
        needs_time: uses_time || args.sort,
        known: Default::default(),
    });
    let order = match (args.sort || (uses_time && !setup.has_lateness), uses_time) {
        (true, _) => feed::Order::Sorted { memory: args.sort_memory },
        (false, true) => feed::Order::Merged,
        (false, false) => feed::Order::InTurn { should_rise: job.statements.iter().any(StatementInfo::has_last_count) },
    };
    let fed = feed::feed(&plan, &inputs, order, &job.report);
    stderr::show_progress(None);
    job.finish(fed)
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
