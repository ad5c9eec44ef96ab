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

    /// The row with its fields converted, in a chunk of its own.
    fn lay_out_row(&mut self, table: TypeId, row: &Record) -> Option<Events> {
        let (intake, mut chunk) = (self.intakes.get(table)?, Events::default());
        intake.write_fields(row.shape(), row.values(), true, &mut chunk);
        intake.finish(0, false, &mut chunk).ok()?;
        Some(chunk)
    }

    pub fn as_table_record(&mut self, table: TypeId, row: &Record) -> Option<Record> {
        self.lay_out_row(table, row).and_then(|chunk| chunk.record(&chunk.items[0]))
    }

    /// The latest row with the same values in the key's `fields`, even if it still waits for its time.
    pub fn table_record(&mut self, table: TypeId, key: &Record, fields: &[String]) -> Option<Record> {
        let chunk = self.lay_out_row(table, key)?;
        let key = chunk.record(&chunk.items[0])?;
        let waiting = self.clock.rows_of(table).find(|row| fields.iter().all(|name| row.get(name) == key.get(name)));
        waiting.or_else(|| self.table(table)?.row_of(&chunk.event(0, 0))).cloned()
    }

    pub fn retain_waiting_rows(&mut self, table: TypeId, keeps: impl Fn(&Record) -> bool) {
        self.clock.retain_rows_of(table, keeps);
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
