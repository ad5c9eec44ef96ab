//! Saving only the keys that have changed.
//!
//! Such saves form a chain, in which a key's newest record counts. Each also writes some keys that have not changed,
//! as many as have. Once that has gone round all keys, the saves from before the round are needed no more. So the
//! chain is compacted a little at a time, and no copy of the whole state is ever made.

use super::records::RecordWriter;
use crate::codec::stored;
use crate::stages::from::node::Node;

/// However little changes, a round takes no more saves than this.
const LONGEST_ROUND: f64 = 256.0;
/// So a small state is saved whole each time.
const FEWEST_KEYS_AT_A_TIME: u32 = 64;
/// A restart begins the round again. Where that keeps it from ending, one save ends it.
const MOST_SAVES_KEPT: u64 = 1024;
const MOST_RECORDS_FOR_A_KEY: u64 = 6;

#[derive(Clone, Copy, Default)]
pub struct Chain {
    /// Of the last save.
    pub number: u64,
    /// The saves that are needed, the last among them, and their records.
    pub kept: (u64, u64),
    /// The same for the round under way.
    round: (u64, u64),
}

stored!(Chain { number, kept, round });

impl Chain {
    pub fn restarted(self) -> Self {
        Self { round: (0, 0), ..self }
    }

    pub fn save(&mut self, parts: &mut [&mut Node], writer: &mut RecordWriter) {
        let (mut keys, mut changes) = (0, 0);
        for part in &mut *parts {
            part.for_each_register(|own| (keys, changes) = (keys + own.count(), changes + own.usage().changes()));
        }
        let is_overdue = self.kept.0 >= MOST_SAVES_KEPT || self.kept.1 > MOST_RECORDS_FOR_A_KEY * keys as u64;
        let share =
            if is_overdue { 1.0 } else { (changes as f64 / keys.max(1) as f64).clamp(1.0 / LONGEST_ROUND, 1.0) };
        let mut ends_round = true;
        for part in &mut *parts {
            for shelf in part.shelves() {
                ends_round &= save_shelf(part, shelf, share, writer);
            }
        }
        self.number += 1;
        [self.kept, self.round] = [self.kept, self.round].map(|(saves, records)| (saves + 1, records + writer.count));
        if ends_round {
            self.kept = std::mem::take(&mut self.round);
            parts.iter_mut().for_each(|part| part.for_each_register(|keys| keys.usage().compacted = 0));
        }
    }
}

/// Tells whether the round has passed all its keys.
fn save_shelf(node: &mut Node, shelf: usize, share: f64, writer: &mut RecordWriter) -> bool {
    let Some(keys) = node.keys(shelf) else { return true };
    let (start, end) = (keys.usage().compacted, keys.end());
    let reached = start.saturating_add(FEWEST_KEYS_AT_A_TIME.max((f64::from(end) * share).ceil() as u32));
    (start..reached.min(end)).for_each(|id| keys.note_change_of(id));
    // Keys that come later are saved as changes, so a shelf that is done stays done.
    keys.usage().compacted = if reached >= end { u32::MAX } else { reached };
    let (changed, removed) = (keys.usage().take_changed(), std::mem::take(&mut keys.usage().removed));
    for id in changed {
        writer.key(node, shelf, id);
        node.keys(shelf).into_iter().for_each(|keys| keys.usage().note_saved(id));
    }
    // These come last, since a key that has come back has a record in this save too.
    removed.iter().for_each(|key| writer.removal(node.id, shelf, key));
    reached >= end
}
