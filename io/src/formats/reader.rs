//! What every format does.

use anyhow::Result;
use lisep::Value;

use crate::event::Event;
use crate::types::Types;

pub trait Reader {
    /// Fills in the next record, which may be flawed. Returns false at the end, and fails if no more can be read.
    fn next(&mut self, record: &mut Event, types: &mut Types) -> Result<bool>;

    /// Whether more can be read without waiting for a pipe.
    fn has_more_at_hand(&mut self) -> bool;

    /// If all its records have the same fields, and can be taken many at a time.
    fn in_blocks(&mut self) -> Option<&mut dyn BlockReader> {
        None
    }
}

pub trait BlockReader {
    /// One that has the next record. `None` at the end.
    fn block(&mut self) -> Result<Option<&mut Block>>;

    /// Whether the field at this place passes the test in every record, from the input's first on. False too if the
    /// input cannot be read twice.
    fn holds_throughout(&mut self, place: usize, test: &mut dyn FnMut(&[Value]) -> bool) -> Result<bool>;
}

/// The values of some records, one record after another. Each has a spare place at its end.
#[derive(Default)]
pub struct Block {
    pub values: Vec<Value>,
    pub stride: usize,
    /// Where the next record starts, and how many of the input's came before it.
    pub start: usize,
    pub taken: u64,
}

impl Block {
    pub fn pass(&mut self, records: usize) {
        (self.start, self.taken) = (self.start + records * self.stride, self.taken + records as u64);
    }
}
