//! A table as one statement's source: it tells the join which row each key now has.

use super::{Setting, Window};
use crate::codec::{Decoded, Decoder};
use crate::data::{Event, ItemKind, Outbox, Release};
use crate::keyed::Keyed;
use crate::model::StatementStats;
use crate::ops::table::{does_not_fit, key_of_row};
use crate::plan::WindowKind;
use crate::value::heap_bytes;

pub struct TableView {
    setting: Setting,
    /// For all the table's rows, what their fields take, and whether they have passed the filter.
    keys: Keyed<(u32, bool)>,
    updates: u64,
    counts: [u64; 2],
}

impl TableView {
    pub fn new(setting: Setting) -> Self {
        Self { setting, keys: Keyed::default(), updates: 0, counts: [0; 2] }
    }
}

impl Window for TableView {
    fn take(&mut self, event: &Event, out: &mut Outbox) {
        let source = &self.setting.source;
        let WindowKind::Table(key) = &source.window else { unreachable!("a window is built for its own kind") };
        let key = key_of_row(key, event);
        if does_not_fit(event, || self.keys.find(&key).map(|id| self.keys[id].0 as usize), out) {
            return;
        }
        let bucket = self.keys.find_or_insert(&key, Default::default);
        if event.item.kind == ItemKind::Delete {
            self.keys.remove(bucket);
            return self.setting.evict(bucket, u64::MAX, out);
        }
        let passes = source.filter.as_ref().is_none_or(|filter| filter.holds(event, &mut out.eval));
        self.keys[bucket] = (event.bytes_of_fields().try_into().unwrap_or(u32::MAX), passes);
        if !passes {
            return self.setting.evict(bucket, u64::MAX, out);
        }
        self.updates += 1;
        let start = out.batch.values.len();
        self.setting.fetch(event, self.updates, &mut out.batch.values, &mut out.eval);
        self.setting.release(Release { bucket, keep_from: u64::MAX, ..Release::default() }, start, 1, out);
    }

    fn report(&self, stats: &mut StatementStats) {
        stats.held += self.keys.iter().filter(|(_, (_, passes))| *passes).count() as u64;
    }

    fn counts(&mut self) -> [&mut u64; 2] {
        self.counts.each_mut()
    }

    fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        input.get::<(Keyed<()>, u64)>().map(drop)
    }

    /// Its text is the table's own.
    fn bytes_of_table(&self) -> usize {
        self.keys.iter().map(|(id, _)| self.keys.bytes_of(id) - heap_bytes(self.keys.key(id))).sum()
    }
}
