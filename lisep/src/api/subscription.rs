//! Results through a channel.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Error, Handle, Listener, Notice, OwnedRow, StatementId, listener};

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
    shared: Arc<Shared>,
    unsubscribe: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Default)]
struct Shared {
    dropped: AtomicU64,
    waker: Mutex<Option<Waker>>,
}

/// The engine's end of the channel.
struct Inlet<T> {
    /// `None` only while it is dropped.
    sender: Option<mpsc::SyncSender<T>>,
    when_full: WhenFull,
    shared: Arc<Shared>,
}

impl<T> Subscription<T> {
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
        let mut waker = self.shared.waker.lock();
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
        self.shared.dropped.load(Ordering::Relaxed)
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
    fn send(&self, item: T) {
        let Some(sender) = &self.sender else { return };
        match (sender.try_send(item), self.when_full) {
            (Err(mpsc::TrySendError::Full(item)), WhenFull::Block) => drop(seda::blocked(|| sender.send(item))),
            (Err(mpsc::TrySendError::Full(_)), WhenFull::Drop) => {
                _ = self.shared.dropped.fetch_add(1, Ordering::Relaxed)
            }
            _ => {}
        }
        self.wake();
    }

    fn wake(&self) {
        let waker = self.shared.waker.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Drop for Inlet<T> {
    fn drop(&mut self) {
        self.sender = None;
        self.wake();
    }
}

fn channel<T>(capacity: usize, when_full: WhenFull) -> (Inlet<T>, Subscription<T>) {
    let ((sender, receiver), shared) = (mpsc::sync_channel(capacity.max(1)), Arc::<Shared>::default());
    (
        Inlet { sender: Some(sender), when_full, shared: Arc::clone(&shared) },
        Subscription { receiver, shared, unsubscribe: None },
    )
}

fn row_channel(capacity: usize, when_full: WhenFull) -> (Listener, Subscription) {
    let (inlet, subscription) = channel(capacity, when_full);
    (listener(move |rows| rows.iter().for_each(|row| inlet.send(row.to_owned_row()))), subscription)
}

impl Handle {
    /// A statement's rows from now on, through a channel of `capacity` rows.
    pub fn subscribe(&self, id: &str, capacity: usize, when_full: WhenFull) -> Result<Subscription, Error> {
        let (listener, mut subscription) = row_channel(capacity, when_full);
        // Only the engine may keep the listener alive, or the channel would never end.
        let (handle, statement, weak) = (self.clone(), StatementId::from(id), listener.downgrade());
        self.add_statement_listener(id, listener)?;
        subscription.unsubscribe = Some(Box::new(move || {
            weak().into_iter().for_each(|own| drop(handle.remove_statement_listener(&statement, &own)))
        }));
        Ok(subscription)
    }

    /// The events of a type from now on, sent or derived, each as a row of all its fields.
    pub fn subscribe_to_type(
        &self,
        event_type: &str,
        capacity: usize,
        when_full: WhenFull,
    ) -> Result<Subscription, Error> {
        let (listener, mut subscription) = row_channel(capacity, when_full);
        let (handle, (id, serial)) = (self.clone(), self.watch_type(event_type, listener)?);
        subscription.unsubscribe = Some(Box::new(move || drop(handle.remove(&id, Some(serial)))));
        Ok(subscription)
    }

    /// The engine's notices from now on: rejected and late events, dropped state, warnings and panics.
    pub fn subscribe_to_notices(&self, capacity: usize, when_full: WhenFull) -> Result<Subscription<Notice>, Error> {
        let (inlet, mut subscription) = channel(capacity, when_full);
        let listener = Listener::of_notices(move |notice| inlet.send(notice.clone()));
        let (handle, weak) = (self.clone(), listener.downgrade());
        self.post(crate::flow::ClauseManagerMessage::AddListener(None, listener))?;
        let remove = move |own| drop(handle.post(crate::flow::ClauseManagerMessage::RemoveListener(None, own)));
        subscription.unsubscribe = Some(Box::new(move || weak().into_iter().for_each(remove)));
        Ok(subscription)
    }
}

impl<T> std::fmt::Debug for Subscription<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Subscription").finish_non_exhaustive()
    }
}
