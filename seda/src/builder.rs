use std::io;

use parking_lot::Mutex;

use crate::queue::{Handler, Queue};
use crate::{Sender, Stage, Turn};

/// Whether a [`map`](Builder::map) stage passes results on in the order of its input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// In the input's order. A thread that finishes early waits for the earlier items.
    Kept,
    /// As they are ready.
    Any,
}

/// The settings of a stage. Giving it a handler starts the stage, which fails only if the system refuses a thread.
#[derive(Debug, Clone)]
#[must_use]
pub struct Builder {
    name: String,
    threads: usize,
    capacity: usize,
}

impl Builder {
    /// One thread, and a queue of 64 items.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into().replace('\0', ""), threads: 1, capacity: 64 }
    }

    /// The size of the pool. With 0, the handler runs on the thread that sends.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// How many items may wait, at least one.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity: capacity.max(1), ..self }
    }

    /// A stage that owns state: it handles one item at a time, in order, however many threads it has.
    pub fn serial<T: Send + 'static>(self, handler: impl FnMut(T) + Send + 'static) -> io::Result<Stage<T>> {
        let handler = Mutex::new(handler);
        self.start(1, true, Box::new(move |items, _| items.drain(..).for_each(&mut *handler.lock())))
    }

    /// A stage whose threads handle items side by side. The [`Turn`] restores their order where it matters.
    pub fn parallel<T: Send + 'static>(
        self,
        handler: impl Fn(T, &mut Turn<'_>) + Send + Sync + 'static,
    ) -> io::Result<Stage<T>> {
        self.batched(1, move |items, turn| items.drain(..).for_each(|item| handler(item, turn)))
    }

    /// As [`parallel`](Self::parallel), with up to `most` items a call. It takes what is waiting, and never waits
    /// to fill a batch. Items that the handler leaves in the vector are dropped.
    pub fn batched<T: Send + 'static>(
        self,
        most: usize,
        handler: impl Fn(&mut Vec<T>, &mut Turn<'_>) + Send + Sync + 'static,
    ) -> io::Result<Stage<T>> {
        self.start(most.max(1), false, Box::new(handler))
    }

    /// A parallel stage that sends each item's result to `next`. Shut it down before `next`: a result that `next`
    /// refuses is logged and dropped.
    pub fn map<T: Send + 'static, U: Send + 'static>(
        self,
        order: Order,
        function: impl Fn(T) -> U + Send + Sync + 'static,
        next: Sender<U>,
    ) -> io::Result<Stage<T>> {
        let name = self.name.clone();
        self.parallel(move |item, turn| {
            let result = function(item);
            if order == Order::Kept {
                turn.wait();
            }
            if let Err(refusal) = next.send(result) {
                log::error!("a result of stage `{name}` was dropped: {refusal}");
            }
        })
    }

    fn start<T: Send + 'static>(self, batch: usize, serial: bool, handler: Handler<T>) -> io::Result<Stage<T>> {
        Stage::start(Queue::new(self.name, self.capacity, batch, serial, handler), self.threads)
    }
}
