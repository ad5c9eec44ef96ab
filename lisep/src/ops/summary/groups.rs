//! The groups of all buckets of one window.

use smallvec::SmallVec;

use super::Reading;
use crate::codec::{Decoded, Decoder, Encoder, Stored};
use crate::data::{Outbox, Upcoming};
use crate::expr::{Accumulator, Aggregate, Eval, Expr, Row, key_of, with_key};
use crate::keyed::{FEWEST_WORTH_PREFETCHING_ALONE, Key, Keyed, NONE, Register, Strided};
use crate::plan::Summary;
use crate::value::{Value, clear_values, heap_bytes};

/// Without `GROUP BY` a bucket has one group, with the bucket's id.
#[derive(Default)]
pub struct Groups {
    /// By `GROUP BY`, and under `PER` then by the bucket. The window may count something for each.
    pub by_key: Keyed<u32>,
    pub totals: Strided<Accumulator>,
    samples: Strided<Value>,
    is_per_key: bool,
}

/// The ids that a key's parts had when it was saved, and those that they have now.
#[derive(Default)]
pub struct Moves(SmallVec<[(u32, u32); 8]>);

impl Moves {
    pub fn add(&mut self, saved: u32, now: u32) {
        self.0.push((saved, now));
    }

    /// The way from one to the other. It gives `NONE` for an id that was not added.
    pub fn finish(mut self) -> impl Fn(u32) -> u32 {
        self.0.sort_unstable();
        move |saved| self.0.binary_search_by_key(&saved, |(own, _)| *own).map_or(NONE, |at| self.0[at].1)
    }
}

/// Adds the row's arguments, and tells whether the state has grown by any.
#[inline(always)]
pub fn accumulate(totals: &mut [Accumulator], aggregates: &[Aggregate], row: &impl Row, eval: &mut Eval) -> bool {
    let (mut computed, mut has_grown) = (Value::Null, false);
    for (total, Aggregate { function, argument }) in totals.iter_mut().zip(aggregates) {
        has_grown |= total.push(*function, argument.lend(row, eval, &mut computed), None, &mut eval.faults);
    }
    computed.discard();
    has_grown
}

impl Groups {
    pub fn new(aggregates: usize, sample: usize, is_per_key: bool) -> Self {
        Self { by_key: Keyed::default(), totals: Strided::new(aggregates), samples: Strided::new(sample), is_per_key }
    }

    /// The row's group, and whether it is new. `is_first` is whether the bucket has no group.
    #[inline(always)]
    pub fn of(&mut self, keys: &[Expr], bucket: u32, is_first: bool, row: &impl Row, eval: &mut Eval) -> (u32, bool) {
        if keys.is_empty() {
            return (bucket, is_first);
        }
        let before = self.by_key.len();
        let id = if self.is_per_key {
            self.within_bucket(keys, bucket, row, eval)
        } else {
            with_key(
                keys,
                row,
                eval,
                #[inline(always)]
                |key, _| self.by_key.find_or_insert(key, || 0),
            )
        };
        (id, self.by_key.len() > before)
    }

    #[inline(never)]
    fn within_bucket(&mut self, keys: &[Expr], bucket: u32, row: &impl Row, eval: &mut Eval) -> u32 {
        let mut key = key_of(keys, row, eval);
        key.push(Value::Int(bucket.into()));
        self.by_key.find_or_insert(&key, || 0)
    }

    /// Gives a new group its sample.
    #[inline]
    pub fn begin(&mut self, id: u32, sample: &[Expr], row: &impl Row, eval: &mut Eval) {
        self.totals.reach(id);
        self.samples.reach(id).iter_mut().zip(sample).for_each(|(own, expr)| own.set(expr.value(row, eval)));
    }

    #[inline]
    pub fn end(&mut self, id: u32) {
        self.totals[id].fill_with(Accumulator::default);
        self.samples[id].iter_mut().for_each(|own| own.set(Value::Null));
        if self.by_key.len() > 0 {
            self.by_key.remove(id);
            if self.by_key.len() == 0 {
                self.clear();
            }
        }
    }

    /// Ends these groups, which are all that a bucket has.
    pub fn end_all(&mut self, ids: &[u32]) {
        if !ids.is_empty() && ids.len() == self.by_key.len() {
            return self.clear();
        }
        ids.iter().for_each(|id| self.end(*id));
    }

    /// The text of the bucket's key and of the group's own is counted once.
    pub fn bytes_of(&self, id: u32, bucket_key: &[Value], slides: bool) -> usize {
        let (own, key) = self.by_key.key_of(id).map_or((0, &[][..]), |key| (self.by_key.bytes_of(id), key));
        let is_no_key = |value: &&Value| value.is_counted() && !key.contains(value) && !bucket_key.contains(value);
        let totals = Accumulator::heap_bytes(self.totals.get(id), slides);
        let fixed = self.totals.width() * size_of::<Accumulator>() + self.samples.width() * size_of::<Value>();
        own + fixed + totals + heap_bytes(self.samples.get(id).iter().filter(is_no_key))
    }

    pub fn save(&self, id: u32, out: &mut Encoder) {
        let key = self.by_key.key_of(id).map_or(&[][..], |key| &key[..key.len() - usize::from(self.is_per_key)]);
        out.all(key.iter()).all(self.totals.get(id).iter()).all(self.samples.get(id).iter());
    }

    /// Gives the bucket a saved group, and returns its id.
    pub fn load(&mut self, bucket: u32, input: &mut Decoder) -> Decoded<u32> {
        let mut key: Key = input.list(Value::get)?;
        key.extend((self.is_per_key && !key.is_empty()).then(|| Value::Int(bucket.into())));
        let id = if key.is_empty() { bucket } else { self.by_key.find_or_insert(&key, || 0) };
        input.fill(self.totals.reach(id))?;
        input.fill(self.samples.reach(id)).map(|()| id)
    }

    pub fn clear(&mut self) {
        self.by_key.clear();
        self.totals.clear();
        self.samples.clear();
    }

    /// Appends the rows of those that pass `HAVING`, and counts them.
    pub fn write(&mut self, summary: &Summary, ids: &[u32], slides: bool, out: &mut Outbox) -> usize {
        let (mut results, mut rows, eval) = (std::mem::take(&mut out.batch.scratch), 0, &mut out.eval);
        for (at, &id) in ids.iter().enumerate() {
            if let Some(&[sooner, .., later]) = ids.get(at + 4..at + 9) {
                self.prefetch(later);
                self.prefetch_text(sooner);
            }
            for (total, aggregate) in self.totals[id].iter_mut().zip(summary.aggregates()) {
                total.append_result(aggregate.function, slides, &mut eval.faults, &mut results);
            }
            let group = Reading { event: &self.samples[id], previous: &[], results: &results };
            if summary.having.as_ref().is_none_or(|having| having.holds(&group, eval)) {
                summary.row.iter().for_each(|expr| expr.append(&group, eval, &mut out.batch.values));
                rows += 1;
            }
            clear_values(&mut results);
        }
        out.batch.scratch = results;
        rows
    }

    #[inline(always)]
    pub fn prefetch(&self, id: u32) {
        self.totals.prefetch(id);
        self.samples.prefetch(id);
    }

    #[inline(always)]
    pub fn prefetch_behind(&self, id: u32) {
        self.totals.get(id).iter().for_each(Accumulator::prefetch);
    }

    /// Fetches what the group's row is made of.
    #[inline(always)]
    pub fn prefetch_text(&self, id: u32) {
        self.prefetch_behind(id);
        self.samples.get(id).iter().for_each(Value::prefetch);
    }

    /// For a window with no `PER`.
    #[inline(always)]
    pub fn anticipate(&self, keys: &[Expr], upcoming: Upcoming, beside: impl Fn(u32), behind: impl Fn(u32)) {
        if upcoming.is_one() && self.by_key.len() < FEWEST_WORTH_PREFETCHING_ALONE {
            return;
        }
        let hashes = upcoming.hashes(keys);
        self.by_key.anticipate(hashes, |id| (self.totals.prefetch(id), beside(id)).1, |id, _| behind(id));
    }
}
