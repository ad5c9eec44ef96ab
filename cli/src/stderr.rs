//! Messages for people. They may quote users' data, so they cannot carry terminal escapes.

use std::io::Write;

use indicatif::ProgressBar;
use parking_lot::Mutex;

use lisep_io::printable;

static PROGRESS: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// While a bar is shown, messages are written above it.
pub fn show_progress(bar: Option<ProgressBar>) {
    std::mem::replace(&mut *PROGRESS.lock(), bar).inspect(|old| old.finish_and_clear());
}

pub fn above_progress<R>(write: impl FnOnce() -> R) -> R {
    let bar = PROGRESS.lock().clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

pub fn lines(text: &str) {
    // With standard error closed there is no one left to tell.
    above_progress(|| text.lines().for_each(|line| drop(writeln!(std::io::stderr(), "{}", printable(line)))));
}

pub fn warning(message: &str) {
    lines(&format!("warning: {}", printable(message)));
}

pub fn note(message: &str) {
    lines(&format!("note: {}", printable(message)));
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
