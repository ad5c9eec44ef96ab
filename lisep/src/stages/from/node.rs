//! An operator in one shard, with the `ONCE` clauses of its statements.

use std::sync::Arc;

use smallvec::SmallVec;

use super::readers::Readers;
use crate::codec::{Decoded, Decoder, Encoder};
use crate::data::{Event, Outbox, Phase, Share, Upcoming};
use crate::expr::{Eval, hash_of_columns, with_key};
use crate::keyed::{Key, LOOK_AHEAD, Register, hash_key};
use crate::model::StatementStats;
use crate::ops::{Deadline, NO_DEADLINE, Once, Operator, Shelves};
use crate::plan::{Plan, Split, TypeId};
use crate::value::Value;

pub struct Node {
    pub operator: Box<dyn Operator>,
    /// By their statements' indexes.
    pub onces: Vec<Once>,
    /// If every shard has a part of the node: by what it is split, and which part this is.
    pub split: Option<(Arc<Split>, Share)>,
    /// It sees the events from this arrival number on.
    pub since: u64,
    /// The deadline for which it is among the timers.
    pub armed: Deadline,
    pub has_deadlines: bool,
    /// The events that it has taken in this stretch of the input, and the stretch's number.
    taken: (u32, u32),
    /// A stretch has two to this power of events.
    stretch_bits: u32,
    /// If its operator has a wish: its type, and how many of that type's events it has been told of.
    pub counted: Option<(TypeId, u64)>,
    pub statements: Vec<Arc<Plan>>,
    /// Its stored keys go by this. It changes whenever their layout does.
    pub id: u64,
    /// The keys that the memory budget has taken.
    pub forgotten: u64,
    /// By shelf, for reports.
    last_weighed: Vec<Weighing>,
}

#[derive(Clone, Copy, Default)]
struct Weighing {
    /// The shelf's keys and the items of input, at that time.
    count: usize,
    items: u64,
    found: (usize, usize),
}

impl Node {
    pub fn new(
        operator: Box<dyn Operator>,
        statements: &[Arc<Plan>],
        split: Option<(Arc<Split>, Share)>,
        (id, since): (u64, u64),
    ) -> Self {
        let mut onces: Vec<_> = statements.iter().filter_map(Once::new).collect();
        onces.sort_by_key(|once| once.plan.index);
        Self {
            has_deadlines: statements.iter().any(|plan| plan.needs.time),
            stretch_bits: (LOOK_AHEAD * split.as_ref().map_or(1, |(_, share)| share.of)).ilog2(),
            statements: statements.to_vec(),
            operator,
            onces,
            split,
            since,
            armed: NO_DEADLINE,
            taken: (0, 0),
            counted: None,
            id,
            forgotten: 0,
            last_weighed: Vec::new(),
        }
    }

    /// At the start of each stretch of the input, an operator that was busy in the last fetches what it will need.
    #[inline(always)]
    pub fn take(&mut self, event: &Event, ports: &[u32], out: &mut Outbox) {
        if self.split.is_some() && !self.owns(event) {
            return;
        }
        if self.begins_busy_stretch(event.index(), self.stretch_bits) {
            self.anticipate(event);
        }
        self.hand_over(event, ports, out);
    }

    /// As [`take`](Self::take), for the event in this place among the shard's own. `own` are those from it on.
    #[inline(never)]
    pub fn take_own(&mut self, event: &Event, place: usize, own: &[u32], ports: &[u32], out: &mut Outbox) {
        if self.begins_busy_stretch(place, LOOK_AHEAD.ilog2()) {
            let own = own.iter().take(LOOK_AHEAD - place % LOOK_AHEAD).map(|at| *at as usize);
            self.anticipate_rows(event, event.of_its_type(own));
        }
        self.hand_over(event, ports, out);
    }

    #[inline(always)]
    fn hand_over(&mut self, event: &Event, ports: &[u32], out: &mut Outbox) {
        self.taken.0 = self.taken.0.wrapping_add(1);
        let before = out.batch.frames.len();
        self.operator.take(event, ports, out);
        self.finish_frames(before, out);
    }

    #[inline(never)]
    fn owns(&self, event: &Event) -> bool {
        self.split.as_ref().is_none_or(|(split, share)| {
            // The operator works the key out again, and reports the trouble then.
            with_key(split.key_of(event.item.event_type), event, &mut Eval::default(), |key, _| {
                share.has(hash_key(key))
            })
        })
    }

    #[inline(always)]
    fn begins_busy_stretch(&mut self, place: usize, bits: u32) -> bool {
        let stretch = (place >> bits) as u32;
        if self.taken.1 == stretch && place != 0 {
            return false;
        }
        let (taken, last) = std::mem::replace(&mut self.taken, (0, stretch));
        // Even for a lone event, fetching its key's parts side by side is quicker than one after another.
        place == 0 || (taken >= 4 && (stretch == 0 || stretch == last + 1))
    }

    #[inline(never)]
    fn anticipate(&self, event: &Event) {
        let all =
            event.of_its_type(event.index()..(event.index() >> self.stretch_bits).wrapping_add(1) << self.stretch_bits);
        let Some((split, share)) = &self.split else { return self.anticipate_rows(event, all) };
        let key = split.key_of(event.item.event_type);
        self.anticipate_rows(event, all.filter(|slots| hash_of_columns(key, slots).is_none_or(|hash| share.has(hash))));
    }

    #[inline(always)]
    fn anticipate_rows<'a>(&self, event: &Event, all: impl Iterator<Item = &'a [Value]>) {
        let mut rows = SmallVec::<[_; LOOK_AHEAD]>::new();
        all.take(LOOK_AHEAD).for_each(|slots| rows.push(slots));
        let upcoming = Upcoming { rows: &rows, event_type: event.item.event_type };
        self.onces.iter().for_each(|once| once.anticipate(upcoming));
        self.operator.anticipate(upcoming);
    }

    #[inline(always)]
    fn finish_frames(&mut self, first: usize, out: &mut Outbox) {
        if !self.onces.is_empty() {
            self.apply_once(first, out);
        }
    }

    #[inline(never)]
    fn apply_once(&mut self, first: usize, out: &mut Outbox) {
        for place in first..out.batch.frames.len() {
            let statement = out.batch.frames[place].statement;
            if let Ok(own) = self.onces.binary_search_by_key(&statement, |once| once.plan.index) {
                self.onces[own].finish(place, out);
            }
        }
    }

    #[inline]
    pub fn next_deadline(&self) -> Deadline {
        let sweeps = self.onces.iter().map(|once| (once.next_sweep(), Phase::Deadline));
        sweeps.fold(self.operator.next_deadline(), Deadline::min)
    }

    pub fn fire(&mut self, out: &mut Outbox) {
        if self.operator.next_deadline() <= out.due {
            let before = out.batch.frames.len();
            self.operator.fire(out);
            self.finish_frames(before, out);
        }
        self.onces.iter_mut().for_each(|once| once.expire(out.step.time));
    }

    pub fn finish(&mut self, only: Option<u32>, out: &mut Outbox) {
        self.for_all_keys(out, |operator, out| operator.finish(only, out));
    }

    pub fn take_over(&mut self, out: &mut Outbox) {
        self.for_all_keys(out, |operator, out| operator.take_over(out));
    }

    pub fn operator_as<T: Operator>(&mut self) -> Option<&mut T> {
        (&mut *self.operator as &mut dyn std::any::Any).downcast_mut()
    }

    fn for_all_keys(&mut self, out: &mut Outbox, act: impl FnOnce(&mut dyn Operator, &mut Outbox)) {
        let before = out.batch.frames.len();
        // The frames of a whole node are in order already, and need nothing to be merged by.
        let is_merged = out.is_merged;
        out.is_merged &= self.split.is_some();
        act(&mut *self.operator, out);
        out.is_merged = is_merged;
        self.finish_frames(before, out);
    }

    pub fn count_events(&mut self, readers: &[Readers]) {
        if let Some((event_type, counted)) = &mut self.counted {
            let offered = readers[event_type.index()].offered;
            self.operator.count_events(offered - std::mem::replace(counted, offered));
        }
    }

    pub fn rank(&self) -> u64 {
        self.statements.iter().map(|plan| plan.order()).min().unwrap_or_default()
    }

    /// The operator's, and then one for each of its statements, which is empty unless that has `ONCE`.
    pub fn shelves(&self) -> std::ops::Range<usize> {
        0..self.operator.shelves() + if self.onces.is_empty() { 0 } else { self.statements.len() }
    }

    fn once_on(&self, shelf: usize) -> Option<usize> {
        let plan = self.statements.get(shelf.checked_sub(self.operator.shelves())?)?;
        self.onces.binary_search_by_key(&plan.index, |once| once.plan.index).ok()
    }

    /// What has the shelf, and its own number for it.
    pub fn holder(&mut self, shelf: usize) -> Option<(&mut dyn Shelves, usize)> {
        match self.once_on(shelf) {
            Some(once) => Some((&mut self.onces[once], 0)),
            None => (shelf < self.operator.shelves()).then_some((&mut *self.operator, shelf)),
        }
    }

    pub fn keys(&mut self, shelf: usize) -> Option<&mut dyn Register> {
        self.holder(shelf).and_then(|(holder, own)| holder.keys(own))
    }

    pub fn for_each_register(&mut self, mut each: impl FnMut(&mut dyn Register)) {
        self.shelves().for_each(|shelf| self.keys(shelf).into_iter().for_each(&mut each));
    }

    /// The shard that a shelf's key belongs in.
    pub fn owner_of(&self, shelf: usize, key: &[Value]) -> Option<usize> {
        let Some((split, share)) = &self.split else { return Some(0) };
        let places = match self.once_on(shelf) {
            Some(once) => &self.onces[once].plan.split().ok()?.places_in_once,
            None => split.places.get(shelf)?,
        };
        let own: Key = places.iter().map(|place| key.get(*place).cloned()).collect::<Option<_>>()?;
        Some(Share::owner(hash_key(&own), share.of))
    }

    /// The keys that have not run out, and what they take.
    pub fn weigh(&mut self, shelf: usize, now: i64) -> (usize, usize) {
        let Some((holder, own)) = self.holder(shelf) else { return (0, 0) };
        let sizes = (0..holder.keys(own).map_or(0, |keys| keys.end())).map(|id| holder.weigh(own, id, now));
        sizes.fold((0, 0), |(keys, all), bytes| (keys + usize::from(bytes > 0), all + bytes))
    }

    /// A large shelf is weighed again only once it may have changed by much, or a console that asks every second would
    /// hold up the events.
    fn weigh_roughly(&mut self, shelf: usize, now: i64, items: u64) -> (usize, usize) {
        const FEWEST_KEYS: usize = 1 << 15;
        self.last_weighed.resize(self.shelves().len(), Weighing::default());
        let (last, count) = (self.last_weighed[shelf], self.keys(shelf).map_or(0, |keys| keys.count()));
        if count < FEWEST_KEYS || count.abs_diff(last.count) > count / 32 || items - last.items > count as u64 / 8 {
            self.last_weighed[shelf] = Weighing { count, items, found: self.weigh(shelf, now) };
        }
        self.last_weighed[shelf].found
    }

    pub fn save_rest(&mut self, out: &mut Encoder) {
        self.operator.save_rest(out.put(&self.forgotten));
    }

    pub fn load_rest(&mut self, input: &mut Decoder, adds_counts: bool) -> Decoded<()> {
        self.forgotten += input.number()? * u64::from(adds_counts);
        self.operator.load_rest(input, adds_counts)
    }

    /// Adds to the figures of its statements, which are by index. Returns the bytes that those have in common.
    pub fn report(&mut self, now: i64, items: u64, stats: &mut [StatementStats]) -> usize {
        self.operator.report(now, stats);
        self.statements.iter().for_each(|plan| stats[plan.index as usize].forgotten += self.forgotten);
        let mut common = self.operator.bytes_of_tables();
        for shelf in self.shelves() {
            let (keys, bytes) = self.weigh_roughly(shelf, now, items);
            match self.once_on(shelf).map(|once| &mut stats[self.onces[once].plan.index as usize]) {
                Some(own) => (own.keys, own.bytes) = (own.keys + keys as u64, own.bytes + bytes as u64),
                None => common += bytes,
            }
        }
        common
    }
}
