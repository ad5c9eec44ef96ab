//! A table's rows. Each reader keeps its own indexed copy in the Join stage; this one is for readers yet to come.

use super::{Interest, Operator};
use crate::codec::saves;
use crate::data::{Event, ItemKind, Outbox};
use crate::keyed::{Key, Keyed};
use crate::model::StatementStats;
use crate::plan::TypeId;
use crate::value::Value;

pub struct Table {
    statement: u32,
    pub event_type: TypeId,
    key: Vec<usize>,
    /// Each row's number in update order, its record and its trace.
    rows: Keyed<(u64, Value, Value)>,
    updates: u64,
}

pub fn key_of_row(key: &[usize], event: &Event) -> Key {
    key.iter().map(|slot| event.slots[*slot].clone()).collect()
}

impl Table {
    pub fn new(statement: u32, event_type: TypeId, key: &[usize]) -> Self {
        Self { statement, event_type, key: key.to_vec(), rows: Keyed::default(), updates: 0 }
    }

    /// Records and traces, in update order.
    pub fn rows(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.rows.ids_by(|row| row.0).into_iter().map(|id| (&self.rows[id].1, &self.rows[id].2))
    }
}

impl Operator for Table {
    saves!(fields: rows, updates);

    fn interests(&self) -> Vec<Interest> {
        vec![Interest { event_type: self.event_type, filter: None, statement: self.statement, uses_time: false }]
    }

    fn take(&mut self, event: &Event, _: &[u32], _: &mut Outbox) {
        let id = self.rows.find_or_insert(&key_of_row(&self.key, event), Default::default);
        self.updates += 1;
        match event.item.kind {
            ItemKind::Delete => drop(self.rows.remove(id)),
            _ => self.rows[id] = (self.updates, event.whole(), event.trace()),
        }
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        stats[self.statement as usize].held += self.rows.len() as u64;
    }
}
