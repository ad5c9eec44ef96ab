//! A table's rows. Each join keeps its own indexed copy, which is filled from this one and never stored.

use std::sync::Arc;

use super::{Interest, Operator, Shelves};
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, ItemKind, Outbox};
use crate::keyed::{Key, Keyed, Register};
use crate::model::{Notice, NoticeKind, StatementId, StatementStats};
use crate::plan::{Layout, Plan, TypeId};
use crate::value::{Record, Value, bytes_of_events, heap_bytes};

pub struct Table {
    statement: u32,
    id: StatementId,
    event_type: TypeId,
    key: Vec<usize>,
    /// Each row's number in update order, its record and its trace.
    rows: Keyed<(u64, Value, Value)>,
    updates: u64,
    /// The rows that have come with no key.
    keyless: u64,
}

pub fn key_of_row(key: &[usize], event: &Event) -> Key {
    key.iter().map(|slot| event.slots[*slot].clone()).collect()
}

/// Whether the row is to be rejected. `former` is what the fields of the row that it would replace take. The table and
/// its copies each decide this alike.
pub fn does_not_fit(event: &Event, former: impl FnOnce() -> Option<usize>, out: &Outbox) -> bool {
    out.tables_are_full
        && event.item.kind != ItemKind::Delete
        && former().is_none_or(|former| event.bytes_of_fields() > former)
}

impl Table {
    pub fn new(plan: &Plan, event_type: TypeId, key: &[usize]) -> Self {
        let (statement, id) = (plan.index, plan.id.clone());
        Self { statement, id, event_type, key: key.to_vec(), rows: Keyed::default(), updates: 0, keyless: 0 }
    }

    /// Records and traces, in update order.
    pub fn rows(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.rows.ids_by(|row| row.0).into_iter().map(|id| (&self.rows[id].1, &self.rows[id].2))
    }

    pub fn row(&self, key: &[Value]) -> Option<&Record> {
        self.rows[self.rows.find(key)?].1.as_record()
    }

    pub fn row_of(&self, event: &Event) -> Option<&Record> {
        self.row(&key_of_row(&self.key, event))
    }

    /// Gives its rows the fields that it has gained.
    pub fn widen(&mut self, layout: &Layout) {
        for id in self.rows.ids_by(|_| ()) {
            if let Value::Record(row) = &mut self.rows[id].1
                && layout.widen(row)
            {
                self.rows.note_change(id);
            }
        }
    }

    /// A file may have many such rows, so after ten it tells only of the hundredth, the thousandth and so on.
    #[cold]
    fn warn_of_no_key(&mut self, event: &Event, out: &mut Outbox) {
        self.keyless += 1;
        if self.keyless <= 10 || self.keyless == 10_u64.pow(self.keyless.ilog10()) {
            let so_far = if self.keyless < 10 { String::new() } else { format!(" ({} have so far)", self.keyless) };
            let reason = format!("it has no key{so_far}, so no join finds it, and the next such row replaces it");
            out.report(self.notice(NoticeKind::Warning, &reason, event));
        }
    }

    fn notice(&self, kind: NoticeKind, message: &str, event: &Event) -> Notice {
        let (name, row) = (self.id.trim_start_matches("table ").into(), event.whole().as_record().cloned());
        Notice::new(kind, message).of_event(Some(name), row, event.item.tag)
    }

    #[cold]
    fn reject(&self, event: &Event, out: &mut Outbox) {
        let reason = "the tables are full: they may take 80% of `max_memory`, and their rows are never evicted";
        out.report(self.notice(NoticeKind::Rejected, reason, event).about(&self.id));
    }
}

impl Shelves for Table {
    fn keys(&mut self, _: usize) -> Option<&mut dyn Register> {
        Some(&mut self.rows)
    }

    fn weigh(&self, _: usize, _: u32, _: i64) -> usize {
        0
    }

    fn save_key(&self, _: usize, id: u32, out: &mut Encoder) {
        out.put(&self.rows[id]);
    }

    fn load_key(&mut self, _: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let row = input.get()?;
        Ok(self.rows.find_or_insert(key, || row))
    }

    fn forget(&mut self, _: usize, _: &[u32]) {}
}

impl Operator for Table {
    fn interests(&self) -> Vec<Interest> {
        vec![Interest { event_type: self.event_type, filter: None, statement: self.statement, uses_time: false }]
    }

    fn take(&mut self, event: &Event, _: &[u32], out: &mut Outbox) {
        let key = key_of_row(&self.key, event);
        if does_not_fit(event, || Some(heap_bytes(self.row(&key)?.values())), out) {
            return self.reject(event, out);
        } else if event.item.kind == ItemKind::Event && key.iter().any(Value::is_null) {
            self.warn_of_no_key(event, out);
        }
        let id = self.rows.find_or_insert(&key, Default::default);
        self.rows.note_change(id);
        self.updates += 1;
        match event.item.kind {
            ItemKind::Delete => drop(self.rows.remove(id)),
            _ => self.rows[id] = (self.updates, event.whole(), event.trace()),
        }
    }

    fn report(&mut self, _: i64, stats: &mut [StatementStats]) {
        stats[self.statement as usize].held += self.rows.len() as u64;
    }

    fn bytes_of_tables(&self) -> usize {
        // The key's text is the record's.
        let bytes = |(id, (_, row, trace)): (u32, &(u64, Value, Value))| {
            self.rows.bytes_of(id) - heap_bytes(self.rows.key(id)) + bytes_of_events([row, trace])
        };
        self.rows.iter().map(bytes).sum()
    }

    fn save_rest(&mut self, out: &mut Encoder) {
        out.put(&self.updates).put(&self.keyless);
    }

    fn load_rest(&mut self, input: &mut Decoder, _: bool) -> Decoded<()> {
        input.get().map(|counts| (self.updates, self.keyless) = counts)
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        (self.rows, self.updates) = input.get()?;
        Ok(())
    }
}

/// Gives the copy that subqueries read an update of this table.
#[inline(never)]
pub fn update_copy(event: &Event, out: &mut Outbox) {
    let table = event.item.event_type.0;
    let former = || Some(heap_bytes(out.eval.tables.as_ref()?.row(table, event.slots)?.values()));
    if !does_not_fit(event, former, out) {
        let row = event.whole().as_record().filter(|_| event.item.kind != ItemKind::Delete).cloned();
        out.eval.tables.iter_mut().filter_map(Arc::get_mut).for_each(|own| own.update(table, event.slots, row.clone()));
    }
}
