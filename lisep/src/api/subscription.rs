//! Results through a channel.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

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
/// gone. Dropping it unsubscribes.
pub struct Subscription<T = OwnedRow> {
    receiver: mpsc::Receiver<T>,
    dropped: Arc<AtomicU64>,
    unsubscribe: Option<Box<dyn FnOnce() + Send>>,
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

    /// How many items found the channel full, under [`WhenFull::Drop`].
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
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

fn channel<T: Send + 'static>(capacity: usize, when_full: WhenFull) -> (impl Fn(T) + Send, Subscription<T>) {
    let ((sender, receiver), dropped) = (mpsc::sync_channel(capacity.max(1)), Arc::<AtomicU64>::default());
    let count = Arc::clone(&dropped);
    let send = move |item| match (sender.try_send(item), when_full) {
        (Err(mpsc::TrySendError::Full(item)), WhenFull::Block) => drop(seda::blocked(|| sender.send(item))),
        (Err(mpsc::TrySendError::Full(_)), WhenFull::Drop) => _ = count.fetch_add(1, Ordering::Relaxed),
        _ => {}
    };
    (send, Subscription { receiver, dropped, unsubscribe: None })
}

fn row_channel(capacity: usize, when_full: WhenFull) -> (Listener, Subscription) {
    let (send, subscription) = channel(capacity, when_full);
    (listener(move |rows| rows.iter().for_each(|row| send(row.to_owned_row()))), subscription)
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
        let (send, mut subscription) = channel(capacity, when_full);
        let listener = Listener::of_notices(move |notice| send(notice.clone()));
        let (handle, weak) = (self.clone(), listener.downgrade());
        self.post(crate::flow::ClauseManagerMessage::AddListener(None, listener))?;
        let remove = move |own| drop(handle.post(crate::flow::ClauseManagerMessage::RemoveListener(None, own)));
        subscription.unsubscribe = Some(Box::new(move || weak().into_iter().for_each(remove)));
        Ok(subscription)
    }
}
