//! What has come of the events of callers who wait for an answer. Such events are known by their tags.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ahash::AHashMap;
use parking_lot::Mutex;

use super::Events;
use crate::model::{Notice, NoticeKind, OwnedRow, Rows};

const FIRST_TAG: u64 = 1 << 63;

#[derive(Default)]
pub struct Exchanges {
    /// These two spare the stages the lock.
    open: AtomicUsize,
    wanting_rows: AtomicUsize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_tag: AHashMap<u64, Outcome>,
    /// By the number of the item, for those that want rows.
    tags: AHashMap<u64, u64>,
    last_tag: u64,
}

#[derive(Default)]
pub struct Outcome {
    /// The rank of the statement whose rows are wanted, and how many at most.
    wanted: Option<(u64, usize)>,
    items: Vec<u64>,
    pub rows: Vec<OwnedRow>,
    pub rows_left_out: u64,
    /// The events that wait no longer.
    pub settled: u64,
    pub late: u64,
}

impl Exchanges {
    pub fn may_have(tag: u64) -> bool {
        tag > FIRST_TAG
    }

    /// Tags go by the time, since events of an earlier run may still be waiting with theirs.
    pub fn open(&self, now: i64) -> u64 {
        let state = &mut *self.state.lock();
        state.last_tag = (state.last_tag + 1).max(FIRST_TAG + now.unsigned_abs());
        state.by_tag.insert(state.last_tag, Outcome::default());
        self.open.fetch_add(1, Relaxed);
        state.last_tag
    }

    pub fn want_rows(&self, tag: u64, rank: u64, most: usize) {
        if self.state.lock().by_tag.get_mut(&tag).is_some_and(|own| own.wanted.replace((rank, most)).is_none()) {
            self.wanting_rows.fetch_add(1, Relaxed);
        }
    }

    pub fn close(&self, tag: u64) -> Option<Outcome> {
        let state = &mut *self.state.lock();
        let outcome = state.by_tag.remove(&tag)?;
        outcome.items.iter().for_each(|item| _ = state.tags.remove(item));
        self.open.fetch_sub(1, Relaxed);
        self.wanting_rows.fetch_sub(outcome.wanted.is_some().into(), Relaxed);
        Some(outcome)
    }

    #[inline]
    pub fn are_open(&self) -> bool {
        self.open.load(Relaxed) > 0
    }

    #[inline]
    pub fn want_any_rows(&self) -> bool {
        self.wanting_rows.load(Relaxed) > 0
    }

    /// Of a chunk that is about to be run, with the tags of its events that were late and got the clock's time.
    pub fn note_chunk(&self, chunk: &Events, first_item: u64, taken_as_now: impl Iterator<Item = u64>) {
        let State { by_tag, tags, .. } = &mut *self.state.lock();
        for (item, number) in chunk.items.iter().zip(first_item..).filter(|(item, _)| item.has_row()) {
            let Some(own) = by_tag.get_mut(&item.tag) else { continue };
            own.settled += 1;
            if own.wanted.is_some() {
                own.items.push(number);
                tags.insert(number, item.tag);
            }
        }
        taken_as_now.for_each(|tag| by_tag.get_mut(&tag).into_iter().for_each(|own| own.late += 1));
    }

    /// Of the step of this input item.
    #[inline(never)]
    pub fn note_rows(&self, item: u64, rows: &Rows) {
        let State { by_tag, tags, .. } = &mut *self.state.lock();
        if let Some(own) = tags.get(&item).and_then(|tag| by_tag.get_mut(tag))
            && let Some((_, most)) = own.wanted.filter(|(rank, _)| *rank == rows.heading.rank)
        {
            let room = most - own.rows.len();
            own.rows.extend(rows.iter().take(room).map(|row| row.to_owned_row()));
            own.rows_left_out += rows.len().saturating_sub(room) as u64;
        }
    }

    pub fn note(&self, notice: &Notice) {
        if let Some(own) = self.state.lock().by_tag.get_mut(&notice.tag()) {
            own.late += u64::from(notice.kind() == NoticeKind::Late);
            own.settled += u64::from(notice.kind() == NoticeKind::Skewed);
        }
    }
}
