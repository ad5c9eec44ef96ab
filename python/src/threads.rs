//! Waiting without the GIL and without deafness to Ctrl-C, and what a `fork` does to engines.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::errors::{ClosedError, Error};

/// How long a signal may go unnoticed.
pub const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

static FORKS: AtomicUsize = AtomicUsize::new(0);
static LIVE_ENGINES: AtomicUsize = AtomicUsize::new(0);
static HAS_LOST_THREADS: AtomicBool = AtomicBool::new(false);

/// Of Python functions.
pub static CALLS_BEGUN: AtomicUsize = AtomicUsize::new(0);
pub static CALLS_ENDED: AtomicUsize = AtomicUsize::new(0);
/// How long one of them may hold up a call, once the process is ending.
static PATIENCE: OnceLock<Duration> = OnceLock::new();

thread_local! {
    pub static IS_IN_A_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Asks again and again until there is an answer. `look` must return within [`BETWEEN_LOOKS`].
pub fn wait_for<T: Send>(py: Python, mut look: impl FnMut() -> Option<T> + Send) -> PyResult<T> {
    loop {
        match py.detach(&mut look) {
            Some(answer) => return Ok(answer),
            None => py.check_signals()?,
        }
    }
}

/// Does the work on a thread of its own, on which it goes on if this one is interrupted.
pub fn aside<T: Send + 'static>(py: Python, work: impl FnOnce() -> T + Send + 'static) -> PyResult<T> {
    let (done, outcome) = mpsc::channel();
    std::thread::Builder::new().name("lisep-call".to_owned()).spawn(move || drop(done.send(work())))?;
    let mut progress = (CALLS_ENDED.load(SeqCst), Instant::now());
    let look = move || match outcome.recv_timeout(BETWEEN_LOOKS) {
        Err(mpsc::RecvTimeoutError::Timeout) => {
            let ended = CALLS_ENDED.load(SeqCst);
            if ended != progress.0 || ended == CALLS_BEGUN.load(SeqCst) {
                progress = (ended, Instant::now());
            }
            PATIENCE.get().filter(|most| progress.1.elapsed() > **most).map(|_| Err("a function has not returned"))
        }
        ended => Some(ended.map_err(|_| "a call gave no answer; this is a bug in LiSEP")),
    };
    wait_for(py, look)?.map_err(Error::new_err)
}

#[pyfunction]
pub fn lose_patience(seconds: f64) {
    PATIENCE.get_or_init(|| Duration::from_secs_f64(seconds));
}

/// Called in the child.
#[pyfunction]
pub fn note_fork() {
    FORKS.fetch_add(1, Relaxed);
    CALLS_ENDED.store(CALLS_BEGUN.load(SeqCst), SeqCst);
    HAS_LOST_THREADS.fetch_or(LIVE_ENGINES.swap(0, Relaxed) > 0, Relaxed);
}

/// Whether this process was forked while an engine ran. The locks' table of waiting threads then has dead entries, which
/// new threads that wait could trip over.
pub fn has_lost_threads() -> bool {
    HAS_LOST_THREADS.load(Relaxed)
}

/// The process in which an engine's threads are.
pub struct Home {
    forks: usize,
    is_live: AtomicBool,
}

impl Home {
    pub fn here() -> Self {
        LIVE_ENGINES.fetch_add(1, Relaxed);
        Self { forks: FORKS.load(Relaxed), is_live: true.into() }
    }

    pub fn is_here(&self) -> bool {
        self.forks == FORKS.load(Relaxed)
    }

    /// Its threads have ended.
    pub fn leave(&self) {
        if self.is_here() && self.is_live.swap(false, Relaxed) {
            LIVE_ENGINES.fetch_sub(1, Relaxed);
        }
    }

    pub fn check_may_call(&self) -> PyResult<()> {
        if !self.is_here() {
            Err(ClosedError::new_err(
                "this engine belongs to the process that this one was forked from; start another here",
            ))
        } else if IS_IN_A_FUNCTION.get() {
            Err(Error::new_err("a function that statements call must not call an engine; a callback or an action may"))
        } else {
            Ok(())
        }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        self.leave();
    }
}
