//! From's threads beyond its first. They work side by side with that one, which then waits for them.
//!
//! A task goes to whichever thread comes first, so one that the system keeps waiting holds up nothing that it has not begun.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

pub trait Task: Send + 'static {
    fn run(&mut self);
}

/// What others may read and set while the crew works.
#[derive(Default)]
pub struct CrewLoad {
    /// From's own among them.
    pub threads: AtomicUsize,
    /// How often there was work for several.
    pub meetings: AtomicU64,
    helped_nanos: AtomicU64,
}

impl CrewLoad {
    /// Makes a reading of From's own thread one of all.
    pub fn add_to(&self, metrics: &mut seda::Metrics) {
        metrics.threads *= self.threads.load(Relaxed);
        metrics.service += Duration::from_nanos(self.helped_nanos.load(Relaxed));
    }
}

struct Board<T> {
    waiting: Vec<Option<T>>,
    done: Vec<Option<T>>,
    unfinished: usize,
    panic: Option<Box<dyn Any + Send>>,
    is_closed: bool,
}

struct Shared<T> {
    board: Mutex<Board<T>>,
    all_done: Condvar,
    load: Arc<CrewLoad>,
}

pub struct Crew<T> {
    shared: Arc<Shared<T>>,
    /// Each starts when it is first needed.
    helpers: Vec<JoinHandle<()>>,
}

impl<T: Task> Shared<T> {
    /// A thread starts with the task in its own place, whose state it is likeliest to have in its cache.
    fn work(&self, own: usize, board: &mut MutexGuard<Board<T>>) {
        let in_turn = |places: usize| (0..places).map(move |step| (own + step) % places);
        while let Some((place, mut task)) =
            in_turn(board.waiting.len()).find_map(|at| Some((at, board.waiting[at].take()?)))
        {
            let outcome = MutexGuard::unlocked(board, || {
                let (start, outcome) = (Instant::now(), catch_unwind(AssertUnwindSafe(|| task.run())));
                self.load.helped_nanos.fetch_add(if own == 0 { 0 } else { start.elapsed().as_nanos() as u64 }, Relaxed);
                outcome
            });
            (board.done[place], board.panic) = (Some(task), board.panic.take().or(outcome.err()));
            board.unfinished -= 1;
            if board.unfinished == 0 {
                self.all_done.notify_one();
            }
        }
    }

    fn help(&self, own: usize) {
        let mut board = self.board.lock();
        while !board.is_closed {
            self.work(own, &mut board);
            MutexGuard::unlocked(&mut board, thread::park);
        }
    }
}

impl<T: Task> Crew<T> {
    pub fn new(threads: usize) -> Self {
        let board = Board { waiting: Vec::new(), done: Vec::new(), unfinished: 0, panic: None, is_closed: false };
        let load = Arc::new(CrewLoad { threads: threads.into(), ..CrewLoad::default() });
        Self {
            shared: Arc::new(Shared { board: Mutex::new(board), all_done: Condvar::new(), load }),
            helpers: Vec::new(),
        }
    }

    pub fn load(&self) -> &Arc<CrewLoad> {
        &self.shared.load
    }

    /// Runs the tasks, and gives them to `collect` in their places. Only then does it pass on a panic.
    pub fn run(&mut self, tasks: Vec<Option<T>>, collect: impl FnOnce(Vec<Option<T>>)) {
        self.shared.load.meetings.fetch_add(1, Relaxed);
        let count = tasks.iter().flatten().count();
        let helpers = self.shared.load.threads.load(Relaxed).min(count).saturating_sub(1);
        self.hire(helpers);
        let mut board = self.shared.board.lock();
        board.done.resize_with(tasks.len(), || None);
        (board.waiting, board.unfinished) = (tasks, count);
        MutexGuard::unlocked(&mut board, || self.helpers.iter().take(helpers).for_each(|own| own.thread().unpark()));
        self.shared.work(0, &mut board);
        if board.unfinished > 0 {
            seda::blocked(|| self.shared.all_done.wait_while(&mut board, |board| board.unfinished > 0));
        }
        collect(std::mem::take(&mut board.done));
        if let Some(panic) = board.panic.take() {
            drop(board);
            resume_unwind(panic);
        }
    }

    fn hire(&mut self, helpers: usize) {
        while self.helpers.len() < helpers {
            let (shared, own) = (Arc::clone(&self.shared), self.helpers.len() + 1);
            match thread::Builder::new().name(format!("lisep-from-{own}")).spawn(move || shared.help(own)) {
                Ok(helper) => self.helpers.push(helper),
                Err(error) => {
                    log::warn!("From goes on with {own} threads: {error}");
                    return self.shared.load.threads.store(own, Relaxed);
                }
            }
        }
    }
}

impl<T> Crew<T> {
    pub fn dismiss(&mut self) {
        self.shared.board.lock().is_closed = true;
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            drop(helper.join());
        }
    }
}

impl<T> Drop for Crew<T> {
    fn drop(&mut self) {
        self.dismiss();
    }
}
