//! Tables and alarms as a whole: reading them, and changing a table's rows or fields at once.

use std::sync::Arc;

use super::FromState;
use crate::data::{Events, ItemKind};
use crate::expr::Eval;
use crate::ops::{Alarms, Table};
use crate::plan::{Layout, Plan, TypeId};
use crate::time::NO_TIME;
use crate::value::Record;

impl FromState {
    pub fn table_records(&self, event_type: TypeId) -> Vec<Record> {
        let rows = self.table(event_type).into_iter().flat_map(Table::rows);
        rows.filter_map(|(row, _)| row.as_record().cloned()).collect()
    }

    /// The row that `key` would replace.
    pub fn table_record(&mut self, table: TypeId, key: &Record) -> Option<Record> {
        let (intake, mut chunk) = (self.intakes.get(table)?, Events::default());
        intake.write_fields(key.shape(), key.values(), true, &mut chunk);
        intake.finish(0, false, &mut chunk).ok()?;
        self.table(table)?.row_of(&chunk.event(0, 0)).cloned()
    }

    /// Returns a chunk that deletes all its rows. Those that wait for their time are dropped.
    pub fn empty_table(&mut self, table: TypeId) -> Events {
        let (rows, mut chunk) = (self.table_records(table), Events::default());
        self.clock.drop_rows_of(table);
        let Some(intake) = self.intakes.get(table) else { return chunk };
        for row in rows {
            let start = chunk.values.len();
            intake.write_fields(row.shape(), row.values(), true, &mut chunk);
            if let Ok(item) = intake.finish(start, false, &mut chunk) {
                (item.kind, item.time) = (ItemKind::Delete, NO_TIME);
            }
        }
        chunk
    }

    pub(super) fn widen_table(&mut self, layout: &Layout) {
        let Some(&index) = self.tables.get(&layout.id) else { return };
        self.operators_of::<Table>(index).for_each(|table| table.widen(layout));
        self.drop_copies_of(layout.id);
        self.is_arranged = false;
    }

    /// The events that an alarm's active keys would give now, in the order in which their episodes began.
    pub fn active_rows(&mut self, plan: &Plan) -> Vec<Record> {
        let is_there = self.plans.get(plan.index).is_some_and(|own| own.serial == plan.serial);
        let Some((&depth, shape)) = self.level_of.get(plan.index).zip(plan.output.shape()).filter(|_| is_there) else {
            return Vec::new();
        };
        let mut rows = Vec::new();
        for level in self.levels[depth].levels() {
            let mut eval = Eval::default();
            (eval.now, eval.tables) = (self.clock.now(), level.tables.clone());
            let alarms = level.nodes.serving_mut(plan.index).and_then(|node| node.operator_as::<Alarms>());
            rows.extend(alarms.into_iter().flat_map(|own| own.active_rows(&mut eval)));
        }
        rows.sort_by_key(|(place, _)| *place);
        rows.into_iter().map(|(_, values)| Record::new(Arc::clone(shape), values)).collect()
    }
}
