use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::queue::Queue;
use crate::{Metrics, Sender};

/// A running stage, made by a [`Builder`](crate::Builder). Dropping it shuts it down.
pub struct Stage<T> {
    queue: Arc<Queue<T>>,
    workers: Mutex<Vec<JoinHandle<()>>>,
}

impl<T: Send + 'static> Stage<T> {
    pub(crate) fn start(queue: Queue<T>, threads: usize) -> io::Result<Self> {
        let stage = Self { queue: Arc::new(queue), workers: Mutex::default() };
        stage.resize(threads)?;
        Ok(stage)
    }

    /// Changes the size of the pool without waiting: a surplus thread leaves when its handler call ends.
    ///
    /// # Errors
    /// If the system refuses a thread. The pool then keeps those it has.
    pub fn resize(&self, threads: usize) -> io::Result<()> {
        let mut state = self.queue.state.lock();
        let mut workers = self.workers.lock();
        workers.retain(|worker| !worker.is_finished());
        while state.open.is_some() && state.live_threads < threads {
            let queue = Arc::clone(&self.queue);
            workers.push(thread::Builder::new().name(queue.name.clone()).spawn(move || queue.work_while_needed())?);
            state.live_threads += 1;
            state.threads = state.live_threads;
        }
        state.threads = threads.min(state.live_threads);
        self.queue.wake_all();
        Ok(())
    }
}

impl<T> Stage<T> {
    /// A new way into this stage.
    pub fn sender(&self) -> Sender<T> {
        Sender(Arc::clone(&self.queue))
    }

    /// The name given to the builder, which its threads carry too.
    pub fn name(&self) -> &str {
        &self.queue.name
    }

    /// A reading of the stage's load. It never waits for the handler.
    pub fn metrics(&self) -> Metrics {
        self.sender().metrics()
    }

    /// Refuses new items, and returns once the accepted ones have been handled and the threads have ended.
    /// Called from the stage's own handler, it cannot wait, and the stage drains afterwards.
    pub fn shutdown(&self) {
        let queue = &self.queue;
        let mut state = queue.state.lock();
        (state.open, state.alarm) = (None, None);
        queue.wake_all();
        if state.is_running_here() {
            return;
        }
        queue.run_on_caller(&mut state);
        while !queue.is_drained(&state) || state.is_listening || !state.running.is_empty() {
            queue.progress.wait(&mut state);
        }
        drop(state);
        let workers = std::mem::take(&mut *self.workers.lock());
        for worker in workers.into_iter().filter(|worker| worker.thread().id() != thread::current().id()) {
            if worker.join().is_err() {
                log::error!("a thread of stage `{}` panicked outside its handler", queue.name);
            }
        }
    }
}

impl<T> Drop for Stage<T> {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl<T> std::fmt::Debug for Stage<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stage").finish_non_exhaustive()
    }
}
