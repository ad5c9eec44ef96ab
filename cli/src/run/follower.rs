//! What the user sees while inputs are read.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use lisep::{Handle, StatementInfo};
use lisep_io::{Input, Observer, Options};
use parking_lot::Mutex;

use super::Job;
use super::report::Report;
use crate::setup::Setup;
use crate::stderr;

const LONG: Duration = Duration::from_secs(1);

pub struct Warnings;

impl Observer for Warnings {
    fn warn(&self, message: &str) {
        stderr::warning(message);
    }

    fn reject(&self, _: u64, _: &str, _: &str) {}
}

pub struct Follower {
    engine: Handle,
    report: Arc<Mutex<Report>>,
    stop: Arc<AtomicBool>,
    /// The bytes to read, if a bar is to be shown, and those read so far.
    progress: Option<(u64, AtomicU64)>,
    bar: OnceLock<ProgressBar>,
    started: Instant,
    may_suggest_idle: AtomicBool,
    /// What to say once if one of several pipes is quiet.
    of_other_pipes: Mutex<Option<&'static str>>,
    is_quiet: bool,
}

impl Follower {
    pub fn of_job(job: &Job, setup: &Setup, (inputs, options): (&[Input], &Options), is_quiet: bool) -> Self {
        let uses_time = setup.config.has_event_clock() && job.statements.iter().any(StatementInfo::uses_time);
        let may_suggest_idle = (uses_time && !setup.has_idle && !is_quiet).into();
        let has_pipes = inputs.iter().filter(|input| input.size().is_none()).count() > 1;
        let advice = if uses_time {
            "to follow live pipes, bound that wait, as with --pipe-wait 2s"
        } else {
            "they are read in turn, so join them into one"
        };
        let of_other_pipes =
            (has_pipes && !(uses_time && options.pipe_wait.is_some() || is_quiet)).then_some(advice).into();
        Self {
            stop: Arc::clone(&job.stop),
            may_suggest_idle,
            of_other_pipes,
            ..Self::new(&job.engine, &job.report, inputs, is_quiet)
        }
    }

    pub fn new(engine: &Handle, report: &Arc<Mutex<Report>>, inputs: &[Input], is_quiet: bool) -> Self {
        let total: Option<u64> = inputs.iter().map(Input::size).sum();
        Self {
            engine: engine.clone(),
            report: Arc::clone(report),
            stop: Arc::default(),
            progress: total.zip((!is_quiet && std::io::stderr().is_terminal()).then(AtomicU64::default)),
            bar: OnceLock::new(),
            started: Instant::now(),
            may_suggest_idle: false.into(),
            of_other_pipes: None.into(),
            is_quiet,
        }
    }
}

impl Observer for Follower {
    fn warn(&self, message: &str) {
        stderr::warning(message);
    }

    fn note(&self, message: &str) {
        if !self.is_quiet {
            stderr::note(message);
        }
    }

    fn reject(&self, tag: u64, reason: &str, text: &str) {
        self.report.lock().unreadable(tag, reason, text);
    }

    fn progress(&self, bytes: u64) {
        let Some((total, read)) = &self.progress else { return };
        let read = read.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let show = || {
            let style = ProgressStyle::with_template("{bar:40} {bytes}/{total_bytes} read, {eta} left");
            let bar = ProgressBar::new(*total).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            stderr::show_progress(Some(bar.clone()));
            bar
        };
        if self.started.elapsed() > LONG / 2 {
            self.bar.get_or_init(show).set_position(read);
        }
    }

    fn quiet(&self, silence: Duration) {
        drop(self.engine.poll());
        if let Some(advice) = self.of_other_pipes.lock().take_if(|_| silence > LONG) {
            stderr::note(&format!("a pipe is quiet, and the others wait for it; {advice}"));
        }
        let may_suggest = silence > LONG && self.may_suggest_idle.load(Ordering::Relaxed);
        if may_suggest && self.engine.stats().next_deadline.is_some() {
            self.may_suggest_idle.store(false, Ordering::Relaxed);
            stderr::note(
                "the input is quiet and a deadline is pending; the clock moves only with events, unless you give --idle, as in --idle 2s",
            );
        }
    }

    fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
