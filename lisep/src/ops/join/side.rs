//! The rows that one source of a join holds, with its indexes.

use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::expr::{Eval, Expr, with_key};
use crate::keyed::{FEWEST_WORTH_PREFETCHING, LOOK_AHEAD, Slots, hash_key, make_room};
use crate::prefetch::{prefetch, prefetch_ends};
use crate::value::{Value, bytes_of_events, clear_values, heap_bytes};

/// Rows are known by their place, which is reused after they leave.
#[derive(Clone, Default)]
pub struct Side {
    width: usize,
    values: Vec<Value>,
    pub rows: Vec<RowState>,
    free: Vec<u32>,
    /// Per bucket of the window, its rows.
    buckets: Vec<Chain>,
    indexes: Vec<Index>,
}

#[derive(Clone, Copy, Default)]
pub struct RowState {
    /// In the source's order of arrival.
    pub number: u64,
    /// The frame in which it was released.
    pub released_in: u64,
    pub has_had_partner: bool,
    pub bucket: u32,
    next_in_bucket: u32,
}

#[derive(Clone, Copy, Default)]
struct Chain {
    oldest: u32,
    newest: u32,
    len: u32,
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

impl Side {
    /// Oldest first.
    fn rows_of(&self, bucket: u32) -> impl ExactSizeIterator<Item = u32> {
        let Chain { oldest: mut next, len, .. } = self.buckets.get(bucket as usize).copied().unwrap_or_default();
        (0..len).map(move |_| {
            let after = self.rows[next as usize].next_in_bucket;
            std::mem::replace(&mut next, after)
        })
    }

    #[inline(always)]
    fn append(&mut self, bucket: u32, place: u32) {
        if self.buckets.len() <= bucket as usize {
            make_room(&mut self.buckets, 1);
            self.buckets.resize(bucket as usize + 1, Chain::default());
        }
        let chain = &mut self.buckets[bucket as usize];
        *if chain.len == 0 { &mut chain.oldest } else { &mut self.rows[chain.newest as usize].next_in_bucket } = place;
        (chain.newest, chain.len) = (place, chain.len + 1);
    }

    fn all_rows(&self) -> impl Iterator<Item = u32> {
        (0..self.buckets.len() as u32).flat_map(|bucket| self.rows_of(bucket))
    }

    /// What so many rows take beside their text.
    fn bytes_of_rows(&self, rows: usize) -> usize {
        // An index has a link for each, and a slot in its table.
        let indexed = self.indexes.len() * (size_of::<Option<Link>>() + 16);
        rows * (self.width * size_of::<Value>() + size_of::<RowState>() + indexed)
    }

    pub fn bytes_of(&self, bucket: u32, key: &[Value]) -> usize {
        let rows = self.rows_of(bucket);
        let fixed = size_of::<Chain>() + self.bytes_of_rows(rows.len());
        let texts = rows.map(|place| bytes_of_events(self.row(place))).sum::<usize>();
        // The key's text is that of the first row.
        fixed + texts.saturating_sub(heap_bytes(key))
    }

    /// Each row is a bucket, and has the table's own text.
    pub fn bytes_as_table(&self) -> usize {
        self.len() * size_of::<Chain>() + self.bytes_of_rows(self.len())
    }

    pub fn save(&self, bucket: u32, out: &mut Encoder) {
        out.put(&self.rows_of(bucket).len());
        for place in self.rows_of(bucket) {
            let RowState { released_in, has_had_partner, .. } = self.rows[place as usize];
            out.put(&(released_in, has_had_partner)).all(self.row(place).iter());
        }
    }

    pub fn load(&mut self, bucket: u32, keys: &[Vec<Expr>], input: &mut Decoder) -> Decoded<()> {
        let mut row = vec![Value::Null; self.width];
        for _ in 0..input.number()? {
            let (released_in, has_had_partner) = input.get()?;
            input.fill(&mut row)?;
            let place = self.add(bucket, &mut row, released_in, keys, &mut Eval::default());
            self.rows[place as usize].has_had_partner = has_had_partner;
        }
        Ok(())
    }

    /// It builds no index, so it can then only be saved.
    pub fn load_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        let state = |(number, released_in, has_had_partner)| RowState {
            number,
            released_in,
            has_had_partner,
            ..RowState::default()
        };
        self.values = input.get()?;
        self.rows = input.list(|input| input.get().map(state))?;
        let buckets: Vec<Vec<u32>>;
        (self.free, buckets) = input.get()?;
        self.indexes.iter().try_for_each(|_| input.get::<u8>().map(drop))?;
        let is_whole =
            |place: &u32| (*place as usize) < self.rows.len() && self.rows.len() * self.width <= self.values.len();
        if !buckets.iter().flatten().all(is_whole) {
            return Err(Malformed);
        }
        buckets
            .into_iter()
            .zip(0..)
            .for_each(|(rows, bucket)| rows.into_iter().for_each(|place| self.append(bucket, place)));
        Ok(())
    }

    /// Puts each row into the bucket that `bucket_of` gives for its number and values, if any.
    pub fn sort_into_buckets(&mut self, mut bucket_of: impl FnMut(u64, &[Value]) -> Option<u32>) {
        let places: Vec<_> = self.all_rows().collect();
        self.buckets.clear();
        for place in places {
            if let Some(bucket) = bucket_of(self.rows[place as usize].number, self.row(place)) {
                self.append(bucket, place);
            }
        }
    }

    pub fn new(width: usize, indexes: usize) -> Self {
        Self { width, indexes: vec![Index::default(); indexes], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.rows.len() - self.free.len()
    }

    pub fn without_a_partner(&self) -> usize {
        self.all_rows().filter(|place| !self.rows[*place as usize].has_had_partner).count()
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
        let state = RowState {
            number: row[0].as_i64().unwrap_or(0) as u64,
            released_in: frame,
            has_had_partner: false,
            bucket,
            next_in_bucket: 0,
        };
        if let Some(reused) = self.rows.get_mut(place as usize) {
            *reused = state;
            self.values[place as usize * self.width..][..self.width].swap_with_slice(row);
        } else {
            make_room(&mut self.rows, 1);
            make_room(&mut self.values, self.width);
            self.rows.push(state);
            self.values.extend(row.iter_mut().map(std::mem::take));
        }
        self.append(bucket, place);
        place
    }

    /// Takes the bucket's oldest row out of the indexes, if it is before number `keep_from`. It stays readable
    /// until it is freed.
    #[inline]
    pub fn evict(&mut self, bucket: u32, keep_from: u64) -> Option<u32> {
        let chain = self.buckets.get_mut(bucket as usize).filter(|chain| chain.len > 0)?;
        let place = Some(chain.oldest).filter(|place| self.rows[*place as usize].number < keep_from)?;
        (chain.oldest, chain.len) = (self.rows[place as usize].next_in_bucket, chain.len - 1);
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
        let is_only = self.buckets.get(bucket as usize).is_some_and(|chain| chain.len as usize == self.len());
        if is_only {
            self.buckets[bucket as usize].len = 0;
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

    /// Fetches what these buckets' next evictions read, a step more for each that is sooner.
    #[inline]
    pub fn prefetch_evictions(&self, [latest, later, sooner]: [u32; 3]) {
        let oldest =
            |bucket: u32| self.buckets.get(bucket as usize).filter(|chain| chain.len > 0).map(|chain| chain.oldest);
        prefetch(self.buckets.as_ptr().wrapping_add(latest as usize));
        oldest(later).into_iter().for_each(|place| self.prefetch(place));
        if let Some(place) = oldest(sooner) {
            for index in &self.indexes {
                index.links[place as usize].iter().for_each(|link| index.rings.prefetch(link.hash));
            }
        }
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

    /// Keys that cannot be equal are never compared, yet `'7'` against `7` deserves its warning.
    #[inline]
    pub fn has_other_kinds(&self, index: usize, key: &[Value]) -> bool {
        key.first().is_some_and(|part| !part.is_null() && self.indexes[index].ranks_seen & !(1 << part.rank()) != 0)
    }

    /// The rows that may have this key.
    #[inline]
    pub fn candidates(&self, index: usize, key: &[Value]) -> impl Iterator<Item = u32> + use<'_> {
        let (index, hash) = (&self.indexes[index], hash_key(key));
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
            make_room(&mut self.links, 1);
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
