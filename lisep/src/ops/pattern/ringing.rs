//! The order in which the absences and `UNMATCHED` instances of one instant are reported.
//!
//! It is that in which they began to wait. A pool's own numbers tell that only within a partition, so between partitions
//! it goes by places in the input, which are the same in every shard.

use smallvec::SmallVec;

use super::Pool;
use super::arena::Instance;
use super::detect::Impulse;
use super::timer::{Timer, Turn};
use crate::data::{Outbox, Position, Tie};
use crate::keyed::compare_keys;

impl Pool {
    /// `None` if it has been cancelled.
    fn tie_of_timer(&self, timer: Timer, turn: Turn) -> Option<Tie> {
        let (arena, buffer) =
            (&self.workspace.arena, self.partitions.buffers.get(timer.partition).get(timer.buffer(&self.graph)?)?);
        let newest = buffer.find(timer.number())?.parts.iter().copied().max_by_key(|part| arena.end(*part))?;
        // Inner absences end together, and came in the order of their own last events.
        let last_event = arena.events_of(newest).map(|event| arena.end(Instance::Event(event))).max()?;
        Some((turn as u64 + u64::from(timer.is_watch()), arena.end(newest), last_event, 0))
    }

    pub(super) fn tie_of_scope(&self, id: u32) -> Tie {
        (Turn::Scopes as u64, Position::default(), Position::default(), self.scopes[id].opened)
    }

    /// With no `turn`, their rows go with the last ones made.
    pub(super) fn ring_in_order(&mut self, timers: &[Timer], turn: Option<Turn>, out: &mut Outbox) {
        let tie = |timer: &Timer| Some((self.tie_of_timer(*timer, turn.unwrap_or(Turn::Scopes))?, *timer));
        let mut ordered: SmallVec<[_; 2]> = timers.iter().filter_map(tie).collect();
        if ordered.len() > 1 {
            let key = |timer: &Timer| self.partitions.table.key(timer.partition);
            ordered.sort_by(|(a, own), (b, other)| {
                a.cmp(b).then_with(|| compare_keys(key(own), key(other))).then(own.cmp(other))
            });
        }
        for (tie, timer) in ordered {
            if timer.is_live(&self.graph, &self.partitions) {
                turn.into_iter().for_each(|_| out.order_by(|| tie));
                self.partitions.table.note_change(timer.partition);
                self.detect(timer.partition, Impulse::Timer(timer), out);
                self.workspace.arena.sweep();
            }
        }
    }
}
