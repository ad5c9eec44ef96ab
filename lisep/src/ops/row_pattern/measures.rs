//! The rows that a match gives.

use std::ops::Range;
use std::sync::Arc;

use epl::ast::RowsPerMatch;

use super::attempt::Found;
use super::history::{History, Labels};
use super::memory::add_row;
use super::view::{Scene, View};
use super::workspace::Limit;
use crate::data::{FrameKind, Outbox};
use crate::expr::{Accumulator, Eval};
use crate::keyed::NONE;

use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::{Anchor, Label, Read, What};
use crate::value::{Record, Shape, Text, Value, clear_values, same_name};

/// A list in a row counts as one more row for so many elements.
const ELEMENTS_OF_A_ROW: usize = 16;

#[derive(Default)]
pub struct Writer {
    pub statement: u32,
    /// How many more rows the partition at hand may give in this step.
    pub room: usize,
    /// These are of the match at hand. By anchor: the places of its scope's rows, and its own for the row at hand.
    labels: Vec<Label>,
    scopes: Vec<Vec<u32>>,
    anchors: Vec<u32>,
    totals: Vec<Accumulator>,
    results: Vec<Value>,
    widened: Option<Widened>,
}

/// The columns for events of one shape, and which of their fields those have after the plan's own.
struct Widened {
    input: Arc<Shape>,
    output: Arc<Shape>,
    fields: Vec<usize>,
}

impl Widened {
    fn new(names: &[Text], input: &Arc<Shape>) -> Self {
        let is_shown = |at: &usize| !names.iter().any(|name| same_name(name, &input.names[*at]));
        let fields: Vec<usize> = (0..input.names.len()).filter(is_shown).collect();
        let output = Shape::of(names.iter().chain(fields.iter().map(|at| &input.names[*at])).cloned());
        Self { input: Arc::clone(input), output, fields }
    }
}

impl Writer {
    pub fn new(plan: &RowPatternPlan, statement: u32) -> Self {
        let count = plan.measures.anchors.len();
        Self { statement, scopes: vec![Vec::new(); count], anchors: vec![NONE; count], ..Self::default() }
    }

    /// Takes up a match, and tells whether all rows that its measures read have come.
    pub fn prepare(&mut self, scene: &Scene, history: &History, found: Found) -> bool {
        let measures = &scene.plan.measures;
        self.labels.resize(found.length as usize, Label::default());
        let in_rows =
            history.spell_out(found.last_run, found.length, |place, label| self.labels[place as usize] = label);
        (0..in_rows).for_each(|place| self.labels[place as usize] = scene.label_in_row(place));
        for (places, Anchor { scope, is_first, offset, is_final }) in self.scopes.iter_mut().zip(&measures.anchors) {
            let own = (0..found.length).filter(|place| scope[usize::from(self.labels[*place as usize].variable)]);
            places.clear();
            match (is_first, *is_final || measures.rows == RowsPerMatch::One) {
                (true, _) => places.extend(own.skip(*offset).take(1)),
                (false, true) => places.extend(own.rev().nth(*offset)),
                (false, false) => places.extend(own),
            }
        }
        let is_shown = |label: &Label| !label.is_excluded || measures.rows == RowsPerMatch::One;
        let last_shown = self.labels.iter().rposition(is_shown);
        self.find_anchors(scene.plan, last_shown.map_or(0, |place| place as u32));
        let lacks_its_row = |read: &Read| {
            let anchor = read.anchor.map_or(NONE, |at| self.anchors[at]);
            matches!(read.what, What::Field(_))
                && anchor != NONE
                && anchor as isize + read.shift >= scene.available as isize
        };
        scene.is_final || last_shown.is_none() || !measures.reads.iter().any(lacks_its_row)
    }

    #[inline]
    fn find_anchors(&mut self, plan: &RowPatternPlan, place: u32) {
        for ((own, places), anchor) in self.anchors.iter_mut().zip(&self.scopes).zip(&plan.measures.anchors) {
            let runs = !anchor.is_first && !anchor.is_final && plan.measures.rows != RowsPerMatch::One;
            let at = if runs { places.partition_point(|own| *own <= place).wrapping_sub(1 + anchor.offset) } else { 0 };
            *own = places.get(at).copied().unwrap_or(NONE);
        }
    }

    /// The place of an anchor that is final.
    pub fn place_of(&self, anchor: usize) -> Option<u32> {
        self.scopes[anchor].first().copied()
    }

    /// Writes the match that has been [prepared](Self::prepare), as one frame.
    pub fn write_match(&mut self, scene: &Scene, out: &mut Outbox) -> Result<(), Limit> {
        let (measures, length) = (&scene.plan.measures, self.labels.len() as u32);
        let gives_one_row = measures.rows == RowsPerMatch::One;
        if length == 0 && measures.rows == RowsPerMatch::AllOmittingEmpty {
            return Ok(());
        }
        self.totals.clear();
        self.totals.resize(measures.totals.len(), Accumulator::Empty);
        for (total, own) in
            measures.totals.iter().zip(&mut self.totals).filter(|(total, _)| total.is_final || gives_one_row)
        {
            for (label, place) in self.labels.iter().zip(0..) {
                add_row(total, own, false, &View::of_row(scene, place, label.variable), &mut out.eval);
            }
        }
        clear_values(&mut self.results);
        for (total, own) in measures.totals.iter().zip(&mut self.totals) {
            own.append_result(total.aggregate.function, false, &mut out.eval.faults, &mut self.results);
        }

        let (start, mut rows) = (out.batch.values.len(), 0);
        if gives_one_row || length == 0 {
            self.write_row(scene, 0..length.max(1), true, out);
            rows = 1;
        }
        for place in (0..length).filter(|_| !gives_one_row) {
            let label = self.labels[place as usize];
            self.run_totals(&View::of_row(scene, place, label.variable), !label.is_excluded, &mut out.eval);
            if !label.is_excluded {
                self.find_anchors(scene.plan, place);
                self.write_row(scene, place..place + 1, true, out);
                rows += 1;
            }
            if self.room == 0 {
                break;
            }
        }
        if self.room == 0 {
            out.batch.values.truncate(start);
            return Err(Limit::Output);
        } else if rows > 0 {
            out.frame(self.statement, FrameKind::Rows, start, rows);
        }
        Ok(())
    }

    fn run_totals(&mut self, row: &View, is_shown: bool, eval: &mut Eval) {
        let totals = row.scene.plan.measures.totals.iter().zip(&mut self.totals).enumerate();
        for (at, (total, own)) in totals.filter(|(_, (total, _))| !total.is_final) {
            add_row(total, own, true, row, eval);
            if is_shown {
                own.append_result(total.aggregate.function, true, &mut eval.faults, &mut self.results);
                self.results.swap_remove(at);
            }
        }
    }

    pub fn write_unmatched_row(&mut self, scene: &Scene, out: &mut Outbox) {
        let start = out.batch.values.len();
        clear_values(&mut self.results);
        self.write_row(scene, 0..1, false, out);
        out.frame(self.statement, FrameKind::Rows, start, 1);
    }

    /// For the rows in these places, of which the first is at hand.
    fn write_row(&mut self, scene: &Scene, places: Range<u32>, is_matched: bool, out: &mut Outbox) {
        let (measures, values) = (&scene.plan.measures, &mut out.batch.values);
        let (start, labels) = (values.len(), Labels::Listed(&self.labels));
        let view = View {
            reads: &measures.reads,
            anchors: &self.anchors,
            totals: &self.results,
            labels,
            ..View::of_row(scene, places.start, 0)
        };
        for (at, column) in measures.columns.iter().enumerate() {
            if is_matched || !measures.measured.contains(&at) {
                column.append(&view, &mut out.eval, values)
            } else {
                values.push(Value::Null)
            }
        }
        if let Some(names) = &measures.names {
            let event = values
                .pop()
                .and_then(|whole| whole.as_record().cloned())
                .unwrap_or_else(|| Record::new(Arc::default(), []));
            let known = self.widened.take().filter(|own| Arc::ptr_eq(&own.input, event.shape()));
            let Widened { output, fields, .. } =
                self.widened.insert(known.unwrap_or_else(|| Widened::new(names, event.shape())));
            let all: Vec<Value> =
                values.drain(start..).chain(fields.iter().map(|at| event.values()[*at].clone())).collect();
            values.push(Record::new(Arc::clone(output), all).into());
        }
        values.push(scene.causes(places));
        let elements: usize = self.results.iter().filter_map(Value::as_list).map(<[Value]>::len).sum();
        self.room = self.room.saturating_sub(1 + elements / ELEMENTS_OF_A_ROW);
    }
}
