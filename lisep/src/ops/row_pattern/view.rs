//! A partition's rows as a condition or a measure sees them.

use std::cell::Cell;
use std::ops::Range;

use super::history::{Header, Labels};
use crate::expr::{Column, Row};
use crate::keyed::NONE;
use crate::ops::traces::list_of_traces;
use crate::plan::RowPatternPlan as Plan;
use crate::plan::row_pattern::{Label, Read, What};
use crate::value::{NULL, Value};

/// What is the same for all partial matches from one row.
pub struct Scene<'a> {
    pub plan: &'a Plan,
    pub key: &'a [Value],
    /// The partition's rows, end to end, and which of them is the match's first.
    pub rows: &'a [Value],
    pub start: usize,
    /// By row, up to the last that has one.
    pub traces: &'a [Value],
    /// How many rows there are from the start on.
    pub available: u32,
    /// No other is to come within the match's reach.
    pub is_final: bool,
    pub match_number: Value,
    /// Something has been read of a row that is yet to come.
    pub lacks_a_row: Cell<bool>,
}

impl Scene<'_> {
    #[inline(always)]
    pub fn field(&self, place: isize, slot: usize) -> &Value {
        let Some(row) = self.start.checked_add_signed(place) else { return &NULL };
        self.rows.get(row * self.plan.fields.len() + slot).unwrap_or_else(|| {
            self.lacks_a_row.set(!self.is_final);
            &NULL
        })
    }

    #[inline(always)]
    pub fn label_in_row(&self, place: u32) -> Label {
        Header::of(self.field(place as isize, Plan::HEADER)).label()
    }

    /// The causality vector of these rows.
    #[inline]
    pub fn causes(&self, places: Range<u32>) -> Value {
        let from_start = self.traces.iter().skip(self.start + places.start as usize);
        if self.traces.is_empty() { Value::Null } else { list_of_traces(from_start.take(places.len()).cloned()) }
    }

    fn name_of(&self, variable: Option<u16>) -> &Value {
        variable.map_or(&NULL, |variable| &self.plan.variables[usize::from(variable)].name)
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub scene: &'a Scene<'a>,
    /// Of the row at hand.
    pub place: u32,
    pub variable: u16,
    pub reads: &'a [Read],
    /// The places that the reads' anchors have, or `NONE`.
    pub anchors: &'a [u32],
    pub totals: &'a [Value],
    pub labels: Labels<'a>,
}

impl<'a> View<'a> {
    /// For what reads only the row and those around it.
    #[inline(always)]
    pub fn of_row(scene: &'a Scene, place: u32, variable: u16) -> Self {
        Self {
            scene,
            place,
            variable,
            reads: &scene.plan.memory.reads,
            anchors: &[],
            totals: &[],
            labels: Labels::Listed(&[]),
        }
    }

    #[inline]
    fn read(&self, Read { anchor, shift, what }: Read) -> &Value {
        let anchor = anchor.map_or(self.place, |at| self.anchors[at]);
        match what {
            _ if anchor == NONE => &NULL,
            What::Field(slot) => self.scene.field(anchor as isize + shift, slot),
            What::TrackedClassifier => self.scene.name_of(Some(anchor as u16)),
            What::Classifier => {
                let place = anchor.checked_add_signed(shift as i32);
                self.scene.name_of(
                    place
                        .and_then(|place| self.labels.at(place, || self.scene.label_in_row(place)))
                        .map(|label| label.variable),
                )
            }
        }
    }

    #[inline(never)]
    fn beyond_the_row(&self, Column { member, slot, .. }: Column) -> &Value {
        match member {
            Plan::READ => self.read(self.reads[slot as usize]),
            Plan::TOTAL => &self.totals[slot as usize],
            Plan::KEY => &self.scene.key[slot as usize],
            Plan::CLASSIFIER => self.scene.name_of(Some(self.variable)),
            _ => &self.scene.match_number,
        }
    }
}

impl Row for View<'_> {
    #[inline(always)]
    fn get(&self, column: Column) -> &Value {
        if column.member == Plan::NEAR {
            return self.scene.field(self.place as isize - column.part as isize, column.slot as usize);
        }
        self.beyond_the_row(column)
    }
}
