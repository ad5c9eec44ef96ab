//! Results through a channel.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use crate::model::{Listener, OwnedRow, listener};

/// What a subscription does with a row when its channel is full.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// Holds up the engine, and in the end its senders. Read on a thread that neither sends nor flushes, or make
    /// the channel large enough.
    Block,
    /// Drops it, and counts it.
    Drop,
}

/// A stream of rows or notices. As an iterator it waits for each, and ends when the statement or the engine has
/// gone; async code awaits [`recv_async`](Self::recv_async) instead. Dropping it unsubscribes.
pub struct Subscription<T = OwnedRow> {
    receiver: mpsc::Receiver<T>,
    signals: Arc<Signals>,
    unsubscribe: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
struct Signals {
    dropped: AtomicU64,
    waker: Mutex<Option<Waker>>,
}

/// The engine's end of the channel.
pub struct Inlet<T> {
    /// `None` only while it is dropped.
    sender: Option<mpsc::SyncSender<T>>,
    when_full: WhenFull,
    signals: Arc<Signals>,
}

impl<T> Subscription<T> {
    pub(super) fn on_drop(mut self, unsubscribe: impl FnOnce() + Send + 'static) -> Self {
        self.unsubscribe = Some(Box::new(unsubscribe));
        self
    }

    /// The next item, if one is waiting.
    pub fn try_recv(&self) -> Option<T> {
        self.receiver.try_recv().ok()
    }

    /// The next item, if one comes within `timeout`.
    pub fn recv_timeout(&self, timeout: Duration) -> Option<T> {
        self.receiver.recv_timeout(timeout).ok()
    }

    /// The next item, or `None` once the statement or the engine has gone. It works on any async runtime, and cancelling
    /// it loses nothing.
    pub async fn recv_async(&mut self) -> Option<T> {
        std::future::poll_fn(|context| self.poll_recv(context)).await
    }

    /// As [`recv_async`](Self::recv_async), for making a `Stream`.
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
        // Locked first, so that an item which comes just after the look finds the waker.
        let mut waker = self.signals.waker.lock();
        match self.receiver.try_recv() {
            Err(mpsc::TryRecvError::Empty) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
            outcome => Poll::Ready(outcome.ok()),
        }
    }

    /// How many items found the channel full, under [`WhenFull::Drop`].
    pub fn dropped(&self) -> u64 {
        self.signals.dropped.load(Ordering::Relaxed)
    }
}

impl<T> Iterator for Subscription<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.receiver.recv().ok()
    }
}

impl<T> Drop for Subscription<T> {
    fn drop(&mut self) {
        // Hang up first: the engine may be blocked on this very channel.
        self.receiver = mpsc::channel().1;
        self.unsubscribe.take().into_iter().for_each(|unsubscribe| unsubscribe());
    }
}

impl<T> Inlet<T> {
    pub fn send(&self, item: T) {
        let Some(sender) = &self.sender else { return };
        match (sender.try_send(item), self.when_full) {
            (Err(mpsc::TrySendError::Full(item)), WhenFull::Block) => drop(seda::blocked(|| sender.send(item))),
            (Err(mpsc::TrySendError::Full(_)), WhenFull::Drop) => {
                _ = self.signals.dropped.fetch_add(1, Ordering::Relaxed)
            }
            _ => {}
        }
        self.wake();
    }

    fn wake(&self) {
        let waker = self.signals.waker.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Drop for Inlet<T> {
    fn drop(&mut self) {
        self.sender = None;
        self.wake();
    }
}

pub fn channel<T>(capacity: usize, when_full: WhenFull) -> (Inlet<T>, Subscription<T>) {
    let ((sender, receiver), signals) = (mpsc::sync_channel(capacity.max(1)), Arc::<Signals>::default());
    (
        Inlet { sender: Some(sender), when_full, signals: Arc::clone(&signals) },
        Subscription { receiver, signals, unsubscribe: None },
    )
}

pub fn row_channel(capacity: usize, when_full: WhenFull) -> (Listener, Subscription) {
    let (inlet, subscription) = channel(capacity, when_full);
    (listener(move |rows| rows.iter().for_each(|row| inlet.send(row.to_owned_row()))), subscription)
}

impl<T> std::fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
