//! What every format does.

use crate::event::Event;
use crate::types::Types;
use anyhow::Result;

pub trait Reader {
    /// Fills in the next record, which may be flawed. Returns false at the end, and fails if no more can be read.
    fn next(&mut self, record: &mut Event, types: &mut Types) -> Result<bool>;

    /// Whether more can be read without waiting for a pipe.
    fn has_more_at_hand(&mut self) -> bool;
}
