//! `ONCE PER keys WITHIN d`.

use super::timers::{Agenda, Due};
use crate::codec::stored;
use crate::keyed::Keyed;
use crate::value::Value;

#[derive(Default)]
pub struct Once {
    closed: Keyed<()>,
    /// When each closed key opens again.
    reopening: Agenda<Due>,
}

stored!(Once { closed, reopening });

impl Once {
    pub fn len(&self) -> usize {
        self.closed.len()
    }

    #[inline]
    pub fn expire(&mut self, now: i64) {
        while let Some(due) = self.reopening.pop_due(now, &self.closed) {
            self.closed.remove(due.id);
        }
    }

    pub fn anticipate(&self, hashes: impl Iterator<Item = u64>) {
        self.closed.anticipate(hashes, |_| {}, |_, ()| {});
    }

    /// Whether a row with this key may pass, which closes the key until then.
    #[inline]
    pub fn admits(&mut self, key: &[Value], until: i64) -> bool {
        let before = self.closed.len();
        let id = self.closed.find_or_insert(key, || ());
        let is_open = self.closed.len() > before;
        if is_open {
            self.reopening.push(Due { time: until, id });
        }
        is_open
    }
}
