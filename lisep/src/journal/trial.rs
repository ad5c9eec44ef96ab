//! Input that counts only if all of it gets in.
//!
//! A checkpoint before it says that what follows is on trial, and no other is written until the end. So a kill leaves the
//! directory as it was, and retention can go on meanwhile.

use super::checkpoint::{Checkpoint, Snapshots};
use super::ledger::Place;
use super::medium::segment_name;
use super::{Journal, Medium, frame};
use crate::error::Error;

impl Journal {
    pub fn set_on_trial(&self, engine: &dyn Snapshots, is_on_trial: bool) -> Result<(), Error> {
        let last = &mut *self.upkeep.last.lock();
        let is_on_trial = is_on_trial && self.outlives_the_engine();
        last.is_on_trial |= is_on_trial;
        self.write_checkpoint(engine, false, is_on_trial, last)?;
        last.is_on_trial = is_on_trial;
        Ok(())
    }
}

/// Removes what has been written since this checkpoint. It can itself be cut short.
pub fn discard_trial(medium: &dyn Medium, checkpoint: &mut Checkpoint) -> Result<(), Error> {
    let (segments, end) = (frame::segments(medium)?, &mut checkpoint.ledger.end);
    for name in segments.range(end.segment + 1..).rev().map(|(segment, _)| segment_name(*segment)) {
        medium.remove(&name).map_err(|error| medium.failure("remove", &name, &error))?;
    }
    let name = segment_name(end.segment);
    match segments.get(&end.segment) {
        Some(size) if *size > end.offset => {
            medium.commit(&name, end.offset, &[], false).map_err(|error| medium.failure("write", &name, &error))?
        }
        Some(_) => {}
        // Retention has taken it, and all before it.
        None => *end = Place::start_of(end.segment),
    }
    log::warn!("{}: its history had not been loaded to the end, so none of it counts", medium.describe(""));
    checkpoint.is_on_trial = false;
    checkpoint.write(medium)
}
