//! The copies of tables that subqueries read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::FromState;
use crate::model::StatementStats;
use crate::plan::TypeId;
use crate::stages::from::shards::Shards;

impl FromState {
    /// A shard with no statements takes no updates, so it has no copies.
    pub(super) fn copy_tables_for_subqueries(&mut self) {
        let mut needed = BTreeMap::<usize, Vec<_>>::new();
        for plan in self.with_subqueries.iter().filter_map(|index| self.plans.get(*index)) {
            needed.entry(self.depths.of(plan.index)).or_default().extend(plan.lookups.iter().cloned());
        }
        let shards = self.config.shards();
        for (depth, shard) in (0..self.levels.len()).flat_map(|depth| (0..shards).map(move |shard| (depth, shard))) {
            let Some(level) = self.levels[depth].levels().nth(shard) else { continue };
            let (old, lookups) = (level.tables.take(), needed.get(&depth).filter(|_| !level.nodes.is_empty()));
            let Some(lookups) = lookups else { continue };
            let mut copies = old.and_then(Arc::into_inner).unwrap_or_default();
            copies.serve(lookups, |table| self.table_records(TypeId(table)));
            self.levels[depth]
                .levels()
                .nth(shard)
                .into_iter()
                .zip([copies])
                .for_each(|(level, own)| level.tables = Some(Arc::new(own)));
        }
    }

    pub(super) fn drop_copies_of(&mut self, table: TypeId) {
        let all =
            self.levels.iter_mut().flat_map(Shards::levels).filter_map(|level| Arc::get_mut(level.tables.as_mut()?));
        all.for_each(|copies| copies.remove(table.0));
    }

    /// By depth. One shard's are counted, so that the budget does not depend on their number.
    pub(super) fn bytes_of_copies(&mut self) -> Vec<usize> {
        let bytes =
            |shards: &mut Shards| shards.levels().find_map(|level| level.tables.as_ref().map(|own| own.bytes()));
        self.levels.iter_mut().map(|shards| bytes(shards).unwrap_or(0)).collect()
    }

    /// The statements of a depth have equal parts of its copies.
    pub(super) fn report_copies(&mut self, stats: &mut [StatementStats]) {
        let (bytes, mut sharers) = (self.bytes_of_copies(), BTreeMap::<usize, Vec<u32>>::new());
        self.with_subqueries.iter().for_each(|index| sharers.entry(self.depths.of(*index)).or_default().push(*index));
        for (depth, all) in sharers {
            all.iter().for_each(|index| {
                stats[*index as usize].bytes += bytes.get(depth).map_or(0, |own| own.div_ceil(all.len())) as u64
            });
        }
    }
}
