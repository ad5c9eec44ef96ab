//! How a reading is followed and stopped. The library prints nothing.

use std::io;
use std::sync::Arc;
use std::time::Duration;

/// Hears what there is to say while inputs are read.
pub trait Observer: Send + Sync {
    /// Something was guessed, or may not be what was meant. It may quote the data.
    fn warn(&self, message: &str);

    /// A choice was made for the user, with little doubt.
    fn note(&self, message: &str) {
        self.warn(message)
    }

    /// A record could not be read. [`place`](crate::place) tells where it is. Those that the engine rejects come as
    /// its notices instead.
    fn reject(&self, tag: u64, reason: &str, text: &str);

    /// So many more bytes of a file have been read.
    fn progress(&self, _bytes: u64) {}

    /// Called again and again while a pipe is silent, with how long it has been.
    fn quiet(&self, _silence: Duration) {}

    /// Once this is true, the inputs end.
    fn should_stop(&self) -> bool {
        false
    }
}

#[derive(Clone, Default)]
pub struct Watch {
    observer: Option<Arc<dyn Observer>>,
    /// A first look at a file repeats no message.
    is_unnoticed: bool,
}

impl Watch {
    pub fn new(observer: Arc<dyn Observer>) -> Self {
        Self { observer: Some(observer), is_unnoticed: false }
    }

    /// It stops with this one, and tells nothing.
    pub fn unnoticed(&self) -> Self {
        Self { is_unnoticed: true, ..self.clone() }
    }

    pub fn tell(&self, news: impl FnMut(&dyn Observer)) {
        self.observer.as_deref().filter(|_| !self.is_unnoticed).into_iter().for_each(news);
    }

    pub fn warn(&self, message: &str) {
        self.tell(|observer| observer.warn(message));
    }

    pub fn is_stopped(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.should_stop())
    }
}

/// Messages about one input.
#[derive(Clone, Default)]
pub struct Messages {
    pub name: String,
    pub watch: Watch,
}

impl Messages {
    pub fn warn(&self, line: u64, message: &str) {
        self.watch.warn(&format!("{}:{line}: {message}", self.name));
    }
}

pub fn as_io_error(error: anyhow::Error) -> io::Error {
    io::Error::other(format!("{error:#}"))
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
