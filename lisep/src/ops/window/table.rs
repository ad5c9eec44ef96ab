//! A table as one statement's source: it tells the join which row each key now has.

use super::{Setting, Window};
use crate::codec::saves;
use crate::data::{Event, ItemKind, Outbox, Release};
use crate::keyed::Keyed;
use crate::model::StatementStats;
use crate::ops::table::key_of_row;
use crate::ops::{Deadline, NO_DEADLINE};
use crate::plan::WindowKind;

pub struct TableView {
    setting: Setting,
    keys: Keyed<()>,
    updates: u64,
}

impl TableView {
    pub fn new(setting: Setting) -> Self {
        Self { setting, keys: Keyed::default(), updates: 0 }
    }
}

impl Window for TableView {
    saves!(fields: keys, updates);

    fn take(&mut self, event: &Event, out: &mut Outbox) {
        let source = &self.setting.source;
        let WindowKind::Table(key) = &source.window else { unreachable!("a window is built for its own kind") };
        let bucket = self.keys.find_or_insert(&key_of_row(key, event), || ());
        if event.item.kind == ItemKind::Delete
            || source.filter.as_ref().is_some_and(|filter| !filter.holds(event, &mut out.eval))
        {
            self.keys.remove(bucket);
            return self.setting.evict(bucket, u64::MAX, out);
        }
        self.updates += 1;
        let start = out.batch.values.len();
        self.setting.fetch(event, self.updates, &mut out.batch.values, &mut out.eval);
        self.setting.release(Release { bucket, keep_from: u64::MAX, ..Release::default() }, start, 1, out);
    }

    fn next_deadline(&self) -> Deadline {
        NO_DEADLINE
    }

    fn fire(&mut self, _: &mut Outbox) {}

    fn release_partial(&mut self, _: &mut Outbox) {}

    fn forget_idle_keys(&mut self, _: &mut Outbox) {}

    fn is_whole(&mut self, _: i64) -> bool {
        true
    }

    fn report(&self, stats: &mut StatementStats) {
        stats.held += self.keys.len() as u64;
    }
}
