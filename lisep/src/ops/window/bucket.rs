//! What one key's window must be able to do.

use super::Setting;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Upcoming};
use crate::keyed::describe_key;
use crate::plan::SourcePlan;
use crate::value::Value;

/// The window of one key.
pub trait Bucket: Default + Send + 'static {
    type Shared: Shared;

    /// `number` is the event's serial number.
    fn take(
        &mut self,
        setting: &mut Setting<Self::Shared>,
        id: u32,
        event: &Event,
        number: u64,
        out: &mut Outbox,
    ) -> Option<Loss>;
    fn deadline(&self, setting: &Setting<Self::Shared>) -> i64;
    fn fire(&mut self, setting: &mut Setting<Self::Shared>, id: u32, out: &mut Outbox);
    /// The number of the oldest event that is yet to be released.
    fn unreleased_since(&self) -> Option<u64>;
    /// What orders it among those that end at one instant.
    fn rank(&self) -> Option<u64> {
        self.unreleased_since()
    }
    /// Releases the oldest unfinished window.
    fn release_partial(&mut self, setting: &mut Setting<Self::Shared>, id: u32, out: &mut Outbox);
    /// Drops what it has left after a release.
    fn discard(&mut self, _: &mut Self::Shared) {
        *self = Self::default();
    }
    /// The events that it, or a later stage for it, holds.
    fn held(&self) -> usize;
    /// A key's bucket is then dropped, if it is whole.
    fn is_spent(&self) -> bool {
        self.held() == 0
    }
    /// Whether it is past the windows that have lost events.
    fn is_whole(&self, now: i64) -> bool;

    /// What it points to, and its part of what is shared. `key` is its own, whose text has been counted.
    fn bytes(&self, shared: &Self::Shared, key: &[Value]) -> usize;

    fn save(&self, shared: &Self::Shared, out: &mut Encoder);

    fn load(shared: &mut Self::Shared, id: u32, input: &mut Decoder) -> Decoded<Self>;
}

/// State that a window's buckets keep together.
pub trait Shared: Send + 'static {
    fn new(source: &SourcePlan) -> Self;
    /// The last bucket has gone.
    fn clear(&mut self) {}
    /// Fetches a bucket's part from memory.
    fn prefetch(&self, _bucket: u32) {}
    /// Fetches what an event needs of what that part points to.
    fn prefetch_for_event(&self, _bucket: u32) {}

    /// Fetches all that it points to.
    fn prefetch_behind(&self, _bucket: u32) {}
    /// Fetches what the events will need, where there is no `PER`.
    fn anticipate(&self, _: &SourcePlan, _: Upcoming) {}
    fn groups(&self) -> usize {
        0
    }
}

impl Shared for () {
    fn new(_: &SourcePlan) {}
}

pub fn too_many_events(key: &[Value], limit: usize) -> String {
    format!(
        "the window{} held more than {limit} events (`max_window_events`): events were dropped, and with them the rows \
         that they bear on",
        describe_key(key)
    )
}

/// What `max_window_events` has taken from a bucket on an event's arrival.
pub struct Loss {
    pub events: usize,
    /// The window was whole until now.
    pub is_news: bool,
}
