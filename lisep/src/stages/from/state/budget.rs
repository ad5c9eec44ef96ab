//! `max_memory`: when the state is weighed, and what follows from its weight.
//!
//! Weighing takes time in proportion to the state, so it is done only once so much input has come that the state could
//! have reached the next mark. That goes by the input and the last weights alone. So audits fall after the same events
//! at any thread count, and in a recovery.

use std::sync::Arc;

use super::FromState;
use super::eviction::{fair_share, forget_quietest};
use crate::codec::stored;
use crate::data::{Events, Frame, Item, ItemKind, Step};
use crate::model::{Notice, NoticeKind};
use crate::plan::Plan;
use crate::stages::from::node::Node;
use crate::value::{Value, heap_bytes};

/// These are shares of the budget. There is a notice here, and tables that take this much alone are full.
const NEARLY_FULL: f64 = 0.8;
/// Below this, the notice can come again.
const RELIEVED: f64 = 0.7;
/// What comes before the next audit could take the rest.
const FULL: f64 = 0.97;
/// Of the room that the tables leave, what the other state is cut down to.
const AFTER_EVICTION: f64 = 0.875;

/// What an event weighs beside its fields.
const EVENT: usize = 64;
const MOST_HOLDERS_EXPECTED: u64 = 16;

#[derive(Clone, Copy)]
pub struct Budget {
    pub limit: usize,
    /// The weight of the events since the last audit, and that at which the next is due.
    spent: usize,
    granted: usize,
    /// What the state took after that audit.
    last_total: usize,
    /// How many nodes could grow.
    holders: u64,
    has_warned: bool,
    pub tables_are_full: bool,
}

stored!(Budget { limit, spent, granted, last_total, holders, has_warned, tables_are_full });

fn describe(bytes: usize) -> String {
    match bytes {
        ..10_240 => format!("{bytes} bytes"),
        10_240..10_485_760 => format!("{} KiB", bytes >> 10),
        _ => format!("{} MiB", bytes >> 20),
    }
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, spent: 0, granted: 0, last_total: 0, holders: 0, has_warned: false, tables_are_full: false }
    }

    /// A statement with state has come.
    pub fn expect_more(&mut self) {
        if self.holders < MOST_HOLDERS_EXPECTED {
            self.holders += 1;
            self.granted = self.granted / 4 * 3;
        }
    }

    fn part(&self, share: f64) -> usize {
        (self.limit as f64 * share) as usize
    }

    /// `grown` is what the state took before the audit, and `total` and `tables` what it takes now.
    fn grant(&mut self, grown: usize, total: usize, tables: usize) {
        // These are bytes of state for one of input: as it has lately been, and as it could suddenly be.
        let lately = (1.25 * grown.saturating_sub(self.last_total) as f64 / self.spent.max(1) as f64).max(2.0);
        let at_worst = lately.max(4.0 * (2 + self.holders) as f64);
        let marks = [(self.part(NEARLY_FULL), total), (self.part(NEARLY_FULL), tables), (self.limit, total)];
        let room =
            marks.iter().filter_map(|(mark, now)| mark.checked_sub(*now)).min().unwrap_or(0).max(self.limit / 100);
        let affordable = (room as f64 / at_worst).max(room.min(self.limit / 20) as f64 / lately);
        // It starts slowly, since there is little to tell the growth by.
        self.granted = (affordable as usize).min((4 * self.spent).max(self.limit / 4096));
        (self.spent, self.last_total) = (0, total);
    }
}

struct Holder<'a> {
    parts: Vec<&'a mut Node>,
    keys: usize,
    /// With the room that is kept for each key's row, where all may give one in a single step.
    bytes: usize,
    room_for_a_row: usize,
}

impl<'a> Holder<'a> {
    fn weigh(mut parts: Vec<&'a mut Node>, now: i64) -> Self {
        let shelves = parts.iter_mut().flat_map(|part| part.shelves().map(|shelf| part.weigh(shelf, now)));
        let (keys, bytes) = shelves.fold((0, 0), |(keys, bytes), own| (keys + own.0, bytes + own.1));
        let ends_together = parts[0].statements.iter().any(|plan| plan.can_end_all_keys_at_once());
        let room_for_a_row = if ends_together { size_of::<Frame>() } else { 0 };
        Self { parts, keys, bytes: bytes + keys * room_for_a_row, room_for_a_row }
    }

    /// Cuts it down to `most` bytes, and returns how many keys and bytes that took.
    fn forget(&mut self, most: usize, now: i64) -> (usize, usize) {
        let held = self.bytes - self.keys * self.room_for_a_row;
        let excess = ((self.bytes - most) as u128 * held as u128).div_ceil(self.bytes as u128) as usize;
        let (keys, bytes) = forget_quietest(&mut self.parts, excess, held / self.keys, now);
        self.parts[0].forgotten += keys as u64;
        (keys, bytes + keys * self.room_for_a_row)
    }

    fn all_bytes(&self) -> usize {
        self.bytes + self.parts.iter().map(|part| part.operator.bytes_of_tables()).sum::<usize>()
    }

    /// Keys that have gone leave their room to later ones, which other statements cannot use.
    fn is_mostly_empty(&mut self) -> bool {
        let (mut keys, mut places) = (0, 0);
        for part in &mut self.parts {
            part.for_each_register(|own| (keys, places) = (keys + own.count(), places + own.end() as usize));
        }
        places > 1024 && keys * 3 < places * 2
    }
}

impl FromState {
    /// The number of the chunk's items after which an audit is due, if one is. Those before `start` have been counted.
    #[inline]
    pub fn next_audit(&mut self, chunk: &Events, start: usize) -> Option<usize> {
        let budget = self.budget.as_mut()?;
        let is_the_last = |item: &Item| {
            if item.has_row() {
                // What else the row has depends on subscriptions, which no journal records.
                let slots = self.intakes.get(item.event_type).map_or(0, |intake| intake.layout.fields.len());
                let fields = chunk.values[item.start as usize..].iter().take(slots);
                budget.spent += EVENT + slots * size_of::<Value>() + heap_bytes(fields);
            }
            item.has_row() && budget.spent >= budget.granted
        };
        chunk.items[start..].iter().position(is_the_last).map(|at| start + at + 1)
    }

    /// Returns a chunk that is to be run next, even if it is empty.
    pub fn audit(&mut self) -> Events {
        let (Some(mut budget), now, mut next) = (self.budget, self.clock.now(), Events::default()) else {
            return Events::default();
        };
        let (step, copies) = (Step::before(self.inputs.first_item), self.bytes_of_copies().iter().sum::<usize>());
        let mut tell = |notice: Notice| self.notices.push((step, notice));
        let mut holders: Vec<_> =
            Self::nodes(&mut self.levels).into_iter().map(|parts| Holder::weigh(parts, now)).collect();
        let sizes: Vec<usize> = holders.iter().map(Holder::all_bytes).collect();
        let waiting: usize = self.clock.sizes().map(|(_, bytes)| bytes).sum();
        let grown = waiting + self.clock.bytes_of_timed_rows() + copies + sizes.iter().sum::<usize>();
        let (tables, mut total) = (grown - waiting - holders.iter().map(|own| own.bytes).sum::<usize>(), grown);
        let setting = format!("`max_memory` ({})", describe(budget.limit));

        if grown >= budget.part(NEARLY_FULL) && !std::mem::replace(&mut budget.has_warned, true) {
            let largest = sizes
                .iter()
                .zip(&holders)
                .rev()
                .max_by_key(|(bytes, _)| **bytes)
                .filter(|(bytes, _)| **bytes > waiting);
            let outlook = match largest {
                Some((bytes, holder)) if holder.bytes < *bytes / 2 => {
                    "once tables alone take that much, new rows will be rejected"
                }
                _ => "at 100% the longest-quiet keys will be forgotten",
            };
            tell(match largest {
                Some((_, holder)) => Notice::new(
                    NoticeKind::Warning,
                    format!("the state takes over 80% of {setting}, and this has the most; {outlook}"),
                )
                .about(&holder.parts[0].statements[0].id),
                None => Notice::new(NoticeKind::Warning, format!("the state takes over 80% of {setting}; {outlook}")),
            });
        }
        budget.has_warned &= grown >= budget.part(RELIEVED);
        budget.tables_are_full = tables >= budget.part(NEARLY_FULL);

        let mut repacked = Vec::new();
        if grown >= budget.part(FULL) {
            let room = budget.limit.saturating_sub(tables).max(budget.limit / 10) as f64 * AFTER_EVICTION;
            let most = fair_share(holders.iter().map(|own| own.bytes).chain([waiting]).collect(), room as usize);
            for holder in holders.iter_mut().filter(|own| own.bytes > most) {
                let (keys, bytes) = holder.forget(most, now);
                total -= bytes;

                let which = match keys {
                    _ if keys == holder.keys => "all its state was".to_owned(),
                    1 => "its 1 longest-quiet key was".to_owned(),
                    _ => format!("its {keys} longest-quiet keys were"),
                };
                let message = format!(
                    "the state had reached {setting}, so {which} forgotten; a key that returns starts afresh, so its \
                     aggregates can be partial and its absences false"
                );
                let about = |plan: &Arc<Plan>| Notice::new(NoticeKind::Limit, &message).about(&plan.id);
                holder.parts[0].statements.iter().map(about).for_each(&mut tell);
                repacked.extend(holder.is_mostly_empty().then(|| holder.parts[0].statements[0].index));
            }
            let (mut released, excess) = (0, waiting.saturating_sub(most));
            let must_go = |(_, bytes): &(i64, usize)| (released < excess, released += bytes).0;
            if let Some((time, _)) = self.clock.sizes().take_while(must_go).last() {
                let message = format!(
                    "the state had reached {setting}, so the events up to {} wait no longer for `lateness`",
                    Value::instant(time)
                );
                tell(Notice::new(NoticeKind::Limit, message));
                next.items.push(Item::new(ItemKind::Advance, time));
                total -= excess;
            }
        }

        let can_grow = |plan: &&Arc<Plan>| plan.split.is_some() && plan.expiry().0 > now;
        let growing = holders.iter().map(|own| &own.parts[0].statements[0]).filter(can_grow).count();
        budget.holders = (growing as u64).min(MOST_HOLDERS_EXPECTED);
        budget.grant(grown, total, tables);
        (self.inputs.tables_are_full, self.budget) = (budget.tables_are_full, Some(budget));
        repacked.into_iter().for_each(|index| self.repack(index));
        next
    }
}
