//! The active keys, and what becomes of them when their statement goes or comes.

use super::Alarms;
use super::watch::State;
use crate::data::{Outbox, Position};
use crate::expr::Eval;
use crate::keyed::Keyed;
use crate::ops::Shelves;
use crate::value::Value;

impl Alarms {
    /// In the order in which their episodes began.
    fn active(&self) -> Vec<u32> {
        let mut ids: Vec<u32> =
            self.keys.iter().filter(|(_, own)| own.state == State::Active).map(|(id, _)| id).collect();
        ids.sort_by_key(|id| self.place_of(*id));
        ids
    }

    fn place_of(&self, id: u32) -> (Position, u64) {
        (self.keys[id].began, self.keys[id].serial)
    }

    #[cfg(feature = "store")]
    pub fn active_keys(&self) -> impl Iterator<Item = &[Value]> {
        self.active().into_iter().map(|id| self.keys.key(id))
    }

    /// The rows that they would give now, each with its place in their order.
    pub fn active_rows(&mut self, eval: &mut Eval) -> Vec<((Position, u64), Vec<Value>)> {
        let ids = self.active();
        let row_of = |id| {
            self.write_row(id, eval);
            (self.place_of(id), std::mem::take(&mut self.row))
        };
        ids.into_iter().map(row_of).collect()
    }

    /// Lets go, with no closing event, of the active keys that are among these, and adds them to `going_on`.
    pub fn pass_on(&mut self, keys: &[Vec<Value>], going_on: &mut Keyed<()>) {
        let ids = keys.iter().filter_map(|key| self.keys.find(key)).filter(|id| self.keys[*id].state == State::Active);
        let ids: Vec<u32> = ids.collect();
        ids.iter().for_each(|id| _ = going_on.is_new(self.keys.key(*id)));
        self.forget(0, &ids);
    }

    /// Its other active keys are raised when it takes over.
    pub fn inherit(&mut self, going_on: &Keyed<()>) {
        self.unraised = self.active();
        self.unraised.retain(|id| going_on.find(self.keys.key(*id)).is_none());
    }

    pub(super) fn close_all(&mut self, out: &mut Outbox) {
        let ids = self.active();
        for &id in &ids {
            self.keys[id].state = State::Quiet;
            self.emit_in_order(id, out);
        }
        self.forget(0, &ids);
        out.charge(self.statement);
    }

    /// This is the first that anyone hears of them, so it is no reminder.
    pub(super) fn raise_inherited(&mut self, out: &mut Outbox) {
        for id in std::mem::take(&mut self.unraised) {
            let repeats = std::mem::take(&mut self.keys[id].repeats);
            self.emit_in_order(id, out);
            self.keys[id].repeats = repeats;
        }
        out.charge(self.statement);
    }
}
