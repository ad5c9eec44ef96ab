//! `ONCE PER keys WITHIN d`.

use std::collections::VecDeque;

use crate::codec::stored;
use crate::keyed::Keyed;
use crate::value::Value;

#[derive(Default)]
pub struct Once {
    closed: Keyed<()>,
    /// When each closed key opens again, earliest first.
    reopening: VecDeque<(i64, u32)>,
}

stored!(Once { closed, reopening });

impl Once {
    pub fn len(&self) -> usize {
        self.closed.len()
    }

    pub fn expire(&mut self, now: i64) {
        while let Some(&(_, id)) = self.reopening.front().filter(|(time, _)| *time <= now) {
            self.closed.remove(id);
            self.reopening.pop_front();
        }
        if self.reopening.is_empty() {
            self.reopening.shrink_to(64);
        }
    }

    /// Whether a row with this key may pass, which closes the key until then.
    pub fn admits(&mut self, key: &[Value], until: i64) -> bool {
        let before = self.closed.len();
        let id = self.closed.find_or_insert(key, || ());
        let is_open = self.closed.len() > before;
        if is_open {
            self.reopening.push_back((until, id));
        }
        is_open
    }
}
