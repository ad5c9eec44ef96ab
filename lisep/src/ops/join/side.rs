//! The rows that one source of a join holds, with its indexes.

use std::collections::VecDeque;

use crate::codec::{Decoded, Decoder, Encoder, Malformed, stored};
use crate::expr::{Eval, Expr, Faults, with_key};
use crate::keyed::{FEWEST_WORTH_PREFETCHING, LOOK_AHEAD, Slots, hash_key};
use crate::prefetch::prefetch_ends;
use crate::value::{Value, clear_values};

/// Rows are known by their place, which is reused after they leave.
#[derive(Clone, Default)]
pub struct Side {
    width: usize,
    values: Vec<Value>,
    pub rows: Vec<RowState>,
    free: Vec<u32>,
    /// Per bucket of the window, its rows, oldest first.
    buckets: Vec<VecDeque<u32>>,
    indexes: Vec<Index>,
}

#[derive(Clone, Copy, Default)]
pub struct RowState {
    /// In the source's order of arrival.
    pub number: u64,
    /// The frame in which it was released.
    pub released_in: u64,
    pub has_had_partner: bool,
}

/// Rows whose keys hash alike form a ring. With no key, all rows form one.
#[derive(Clone, Default)]
struct Index {
    /// The first row of each.
    rings: Slots,
    /// `None` for a row whose key has a `NULL`, which joins nothing.
    links: Vec<Option<Link>>,
    /// A bit for each kind of value that the key's first part has had.
    ranks_seen: u8,
}

#[derive(Clone, Copy)]
struct Link {
    hash: u64,
    previous: u32,
    next: u32,
}

stored!(RowState { number, released_in, has_had_partner });

impl Side {
    pub fn save(&self, out: &mut Encoder) {
        out.put(&self.values).put(&self.rows).put(&self.free).put(&self.buckets);
        self.indexes.iter().for_each(|index| _ = out.put(&index.ranks_seen));
    }

    /// The indexes are built again, since hashes differ from one process to the next.
    pub fn load(&mut self, keys: &[Vec<Expr>], input: &mut Decoder) -> Decoded<()> {
        ((self.values, self.rows), (self.free, self.buckets)) = input.get()?;
        for (index, key) in self.indexes.iter_mut().zip(keys) {
            index.ranks_seen = input.get()?;
            index.links.resize(self.rows.len(), None);
            for &place in self.buckets.iter().flatten() {
                let row = self.values.get(place as usize * self.width..).ok_or(Malformed)?;
                with_key(key, row, &mut Eval::default(), |key, _| index.link(place, key));
            }
        }
        Ok(())
    }

    pub fn new(width: usize, indexes: usize) -> Self {
        Self { width, indexes: vec![Index::default(); indexes], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.rows.len() - self.free.len()
    }

    pub fn without_a_partner(&self) -> usize {
        self.buckets.iter().flatten().filter(|place| !self.rows[**place as usize].has_had_partner).count()
    }

    #[inline]
    pub fn row(&self, place: u32) -> &[Value] {
        &self.values[place as usize * self.width..][..self.width]
    }

    /// Moves a row in. Its first value is its sequence number.
    #[inline]
    pub fn add(&mut self, bucket: u32, row: &mut [Value], frame: u64, keys: &[Vec<Expr>], eval: &mut Eval) -> u32 {
        let place = self.free.pop().unwrap_or(self.rows.len() as u32);
        for (index, key) in self.indexes.iter_mut().zip(keys) {
            with_key(key, &*row, eval, |key, _| index.link(place, key));
        }
        let state =
            RowState { number: row[0].as_i64().unwrap_or(0) as u64, released_in: frame, has_had_partner: false };
        if let Some(reused) = self.rows.get_mut(place as usize) {
            *reused = state;
            self.values[place as usize * self.width..][..self.width].swap_with_slice(row);
        } else {
            self.rows.push(state);
            self.values.extend(row.iter_mut().map(std::mem::take));
        }
        if self.buckets.len() <= bucket as usize {
            self.buckets.resize_with(bucket as usize + 1, VecDeque::new);
        }
        self.buckets[bucket as usize].push_back(place);
        place
    }

    /// Takes the bucket's oldest row out of the indexes, if it is before number `keep_from`. It stays readable
    /// until it is freed.
    #[inline]
    pub fn evict(&mut self, bucket: u32, keep_from: u64) -> Option<u32> {
        let queue = self.buckets.get_mut(bucket as usize)?;
        let place = queue.front().copied().filter(|place| self.rows[*place as usize].number < keep_from)?;
        queue.pop_front();
        if queue.len() > FEWEST_WORTH_PREFETCHING {
            let (sooner, later) = (queue[4], queue[8]);
            self.prefetch(later);
            self.row(sooner).iter().for_each(Value::prefetch);
            for index in &self.indexes {
                index.links[sooner as usize].iter().for_each(|link| index.rings.prefetch(link.hash));
            }
        }
        self.indexes.iter_mut().for_each(|index| index.unlink(place));
        Some(place)
    }

    #[inline]
    pub fn free(&mut self, place: u32) {
        self.values[place as usize * self.width..][..self.width].iter_mut().for_each(|value| value.set(Value::Null));
        self.free.push(place);
    }

    /// Lets all rows go at once, if they are all in this bucket.
    pub fn clear_if_only(&mut self, bucket: u32) -> bool {
        let is_only = self.buckets.get(bucket as usize).is_some_and(|queue| queue.len() == self.len());
        if is_only {
            self.buckets[bucket as usize].clear();
            clear_values(&mut self.values);
            self.rows.clear();
            self.free.clear();
            for index in &mut self.indexes {
                index.rings.clear();
                index.links.clear();
            }
        }
        is_only
    }

    pub fn shrink_if_empty(&mut self) {
        if self.len() == 0 && self.rows.capacity() > 1024 {
            *self = Self::new(self.width, self.indexes.len());
        }
    }

    #[inline(always)]
    fn prefetch(&self, place: u32) {
        prefetch_ends(self.row(place));
        prefetch_ends(&self.rows[place as usize..][..1]);
        self.indexes.iter().for_each(|index| prefetch_ends(&index.links[place as usize..][..1]));
    }

    /// Fetches from memory the first row for each of these hashes, all side by side.
    pub fn anticipate(&self, index: usize, hashes: impl Iterator<Item = u64>) {
        let rings = &self.indexes[index].rings;
        if rings.len() >= FEWEST_WORTH_PREFETCHING {
            let (mut all, mut count) = ([0; LOOK_AHEAD], 0);
            for (own, hash) in all.iter_mut().zip(hashes) {
                rings.prefetch(hash);
                (*own, count) = (hash, count + 1);
            }
            let firsts = || all[..count].iter().filter_map(|hash| rings.find(*hash, |_| true));
            firsts().for_each(|place| self.prefetch(place));
            firsts().for_each(|place| self.row(place).iter().for_each(Value::prefetch));
        }
    }

    /// The rows that may have this key.
    #[inline]
    pub fn candidates(&self, index: usize, key: &[Value], eval: &mut Eval) -> impl Iterator<Item = u32> + use<'_> {
        let index = &self.indexes[index];
        // Keys that cannot be equal are never compared, yet `'7'` against `7` deserves its warning.
        if key.first().is_some_and(|part| !part.is_null() && index.ranks_seen & !(1 << part.rank()) != 0) {
            eval.fail(Faults::MISMATCH);
        }
        let hash = hash_key(key);
        // The row is fetched while its link is awaited.
        let first = index.rings.find(hash, |place| {
            if self.rows.len() >= FEWEST_WORTH_PREFETCHING {
                self.prefetch(place);
            }
            index.has_hash(place, hash)
        });
        std::iter::successors(first, move |place| {
            index.links[*place as usize].map(|link| link.next).filter(|next| Some(*next) != first)
        })
    }
}

impl Index {
    #[inline(always)]
    fn has_hash(&self, place: u32, hash: u64) -> bool {
        self.links[place as usize].is_some_and(|link| link.hash == hash)
    }

    fn link_mut(&mut self, place: u32) -> &mut Link {
        self.links[place as usize].as_mut().expect("a ring holds only linked rows")
    }

    #[inline]
    fn link(&mut self, place: u32, key: &[Value]) {
        if self.links.len() <= place as usize {
            self.links.resize(place as usize + 1, None);
        }
        if key.iter().any(Value::is_null) {
            return;
        }
        self.ranks_seen |= key.first().map_or(0, |part| 1 << part.rank());
        let hash = hash_key(key);
        let first = self.rings.find(hash, |place| self.has_hash(place, hash)).unwrap_or_else(|| {
            self.rings.insert(hash, place);
            place
        });
        let last = self.links[first as usize].map_or(place, |link| link.previous);
        self.links[place as usize] = Some(Link { hash, previous: last, next: first });
        if first != place {
            self.link_mut(last).next = place;
            self.link_mut(first).previous = place;
        }
    }

    #[inline]
    fn unlink(&mut self, place: u32) {
        let Some(Link { hash, previous, next }) = self.links[place as usize].take() else { return };
        if next == place {
            return self.rings.remove(hash, place);
        }
        self.rings.replace(hash, place, next);
        self.link_mut(previous).next = next;
        self.link_mut(next).previous = previous;
    }
}
