//! How a command ends.

use crate::stderr;

/// How a command ended, short of failing.
#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// Everything was processed.
    Clean,
    /// Some records were not processed, or a test failed.
    Flawed,
}

/// The first Ctrl-C or SIGTERM calls `stop`, and the second ends the process.
pub fn on_interrupt(stop: impl FnOnce() + Send + 'static) {
    let mut stop = Some(stop);
    ctrlc::set_handler(move || stop.take().map_or_else(|| std::process::exit(130), |stop| stop()))
        .unwrap_or_else(|error| stderr::warning(&format!("Ctrl-C will not finish what is due: {error}")));
}
