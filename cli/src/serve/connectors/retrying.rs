//! Trying again: how long to wait, and how often to say so.

use std::time::{Duration, Instant};

use crate::serve::notices::Notices;

/// So that a trouble that lasts is not pushed out of the latest notices for good.
const REMINDER: Duration = Duration::from_secs(600);

/// Waits that double, from 0.1 s up to a minute for sinks and less for sources.
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub const FIRST: Duration = Duration::from_millis(100);

    pub fn up_to(longest: Duration) -> Self {
        Self { next: Self::FIRST, longest }
    }

    pub fn next(&mut self) -> Duration {
        let wait = self.next;
        self.next = (wait * 2).min(self.longest);
        wait
    }

    pub fn reset(&mut self) {
        self.next = Self::FIRST;
    }
}

/// The last notice of a trouble that goes on.
#[derive(Default)]
pub struct Complaint(Option<(String, Instant)>);

impl Complaint {
    pub fn make(&mut self, notices: &Notices, message: String) {
        if self.0.as_ref().is_none_or(|(last, made_at)| *last != message || made_at.elapsed() > REMINDER) {
            notices.add(message.clone());
            self.0 = Some((message, Instant::now()));
        }
    }

    pub fn withdraw(&mut self, notices: &Notices, message: impl FnOnce() -> String) {
        if self.0.take().is_some() {
            notices.add(message());
        }
    }
}
