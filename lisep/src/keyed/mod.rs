//! State per key, in dense arrays.

mod slab;
mod slots;
mod strided;
mod usage;

use std::ops::{Index, IndexMut};

pub use slab::{NONE, Slab};
pub use slots::Slots;
use smallvec::SmallVec;
pub use strided::{Strided, make_room};
pub use usage::{Register, Usage};

use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};
use crate::prefetch::prefetch_whole;
use crate::value::{Value, hash_values, heap_bytes, same_values};

pub type Key = SmallVec<[Value; 2]>;

/// How many keys are fetched from memory side by side.
pub const LOOK_AHEAD: usize = 64;
/// Fewer keys than this stay in the cache.
pub const FEWEST_WORTH_PREFETCHING: usize = 2048;
/// The same for one event, whose key and state are small.
pub const FEWEST_WORTH_PREFETCHING_ALONE: usize = 16 * FEWEST_WORTH_PREFETCHING;

/// A map from keys to entries that also have small ids, by which timers and later stages name them. Its keys are all
/// equally long.
///
/// Ids are reused. They depend only on the order of insertions and removals, never on hashes.
#[derive(Clone)]
pub struct Keyed<T> {
    ids: Slots,
    keys: Strided<Value>,
    entries: Vec<Option<T>>,
    free: Vec<u32>,
    usage: Option<Box<Usage>>,
}

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self { ids: Slots::default(), keys: Strided::default(), entries: Vec::new(), free: Vec::new(), usage: None }
    }
}

impl<T> Keyed<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    pub fn find(&self, key: &[Value]) -> Option<u32> {
        self.find_hashed(hash_key(key), key)
    }

    #[inline(always)]
    fn find_hashed(&self, hash: u64, key: &[Value]) -> Option<u32> {
        self.ids.find(
            hash,
            #[inline(always)]
            |id| same_values(&self.keys[id], key),
        )
    }

    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &[Value], make: impl FnOnce() -> T) -> u32 {
        // With no key there is only one entry.
        if key.is_empty() && self.len() > 0 {
            return 0;
        }
        let hash = hash_key(key);
        match self.find_hashed(hash, key) {
            Some(id) => id,
            None => self.insert(hash, key, make),
        }
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, key: &[Value], make: impl FnOnce() -> T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            make_room(&mut self.entries, 1);
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.entries[id as usize] = Some(make());
        self.name(id, hash, key);
        id
    }

    #[inline(always)]
    fn name(&mut self, id: u32, hash: u64, key: &[Value]) {
        if self.keys.width() != key.len() {
            assert!(self.len() == 0, "the keys of one map are equally long");
            self.keys = Strided::new(key.len());
        }
        self.keys.reach(id).iter_mut().zip(key).for_each(|(own, part)| own.assign(part));
        self.ids.insert(hash, id);
    }

    #[inline(never)]
    pub fn remove(&mut self, id: u32) -> T {
        let entry = self.entries[id as usize].take().expect("an entry is removed once");
        self.ids.remove(hash_key(&self.keys[id]), id);
        self.usage.iter_mut().for_each(|usage| usage.note_removal(id, &self.keys[id]));
        self.keys[id].iter_mut().for_each(|part| part.set(Value::Null));
        self.free.push(id);
        if self.len() == 0 {
            self.clear();
        }
        entry
    }

    /// Small allocations are kept for reuse, and large ones given back.
    pub fn clear(&mut self) {
        if self.entries.capacity() > 1024 {
            *self = Self { usage: self.usage.take(), ..Self::default() };
            self.usage.iter_mut().for_each(|usage| usage.shrink());
        }
        self.ids.clear();
        self.keys.clear();
        self.entries.clear();
        self.free.clear();
    }

    /// Fetches from memory what finding the keys with these hashes will read. `beside` is to fetch what else goes by
    /// an id, and `behind` what that points to. Each pass waits for memory once, and not once for each key.
    #[inline(always)]
    pub fn anticipate(&self, hashes: impl Iterator<Item = u64>, beside: impl Fn(u32), mut behind: impl FnMut(u32, &T)) {
        if self.len() < FEWEST_WORTH_PREFETCHING {
            return;
        }
        let (mut all, mut count) = ([0; LOOK_AHEAD], 0);
        for (own, hash) in all.iter_mut().zip(hashes) {
            self.ids.prefetch(hash);
            (*own, count) = (hash as u32, count + 1);
        }
        let mut found = 0;
        for at in 0..count {
            if let Some(id) = self.ids.find(all[at].into(), |_| true) {
                self.prefetch(id);
                beside(id);
                (all[found], found) = (id, found + 1);
            }
        }
        for &id in &all[..found] {
            self.keys[id].iter().for_each(Value::prefetch);
            behind(id, &self[id]);
        }
    }

    #[inline(always)]
    pub fn prefetch(&self, id: u32) {
        self.keys.prefetch(id);
        self.prefetch_entry(id);
        self.usage.iter().for_each(|usage| usage.prefetch(id));
    }

    /// The event of this serial number has used the entry, and may have changed it.
    #[inline(always)]
    pub fn touch(&mut self, id: u32, serial: u64) {
        self.usage.iter_mut().for_each(|usage| usage.touch(id, serial));
    }

    /// Something other than an event of its own has changed the entry.
    #[inline(always)]
    pub fn note_change(&mut self, id: u32) {
        self.usage.iter_mut().for_each(|usage| usage.note_change(id));
    }

    /// What the key and the entry take, without what the entry points to.
    #[inline]
    pub fn bytes_of(&self, id: u32) -> usize {
        /// In the hash table, on average, and in the usage.
        const OVERHEAD: usize = 18 + 8;
        OVERHEAD + size_of::<Option<T>>() + size_of_val(&self.keys[id]) + heap_bytes(&self.keys[id])
    }

    #[inline(always)]
    pub fn prefetch_entry(&self, id: u32) {
        if let Some(entry) = self.entries.get(id as usize) {
            prefetch_whole(entry);
        }
    }

    /// Fetches what removing the entry will read. It should have been [prefetched](Self::prefetch) itself.
    #[inline(always)]
    pub fn prefetch_removal(&self, id: u32) {
        if self.get(id).is_some() {
            self.ids.prefetch(hash_key(&self.keys[id]));
            self.keys[id].iter().for_each(Value::prefetch);
        }
    }

    #[inline(always)]
    pub fn key(&self, id: u32) -> &[Value] {
        &self.keys[id]
    }

    #[inline(always)]
    pub fn get(&self, id: u32) -> Option<&T> {
        self.entries.get(id as usize)?.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.entries.get_mut(id as usize)?.as_mut()
    }

    #[inline(always)]
    pub fn key_and_mut(&mut self, id: u32) -> (&[Value], &mut T) {
        (&self.keys[id], self.entries[id as usize].as_mut().expect("an id is used only while its entry lives"))
    }

    /// By id, which is the order of insertion if nothing has been removed.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.entries.iter().zip(0..).filter_map(|(entry, id)| Some((id, entry.as_ref()?)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().flatten()
    }

    /// All ids, ordered by what `rank` gives.
    pub fn ids_by<K: Ord>(&self, rank: impl Fn(&T) -> K) -> Vec<u32> {
        let mut ids: Vec<_> = self.iter().map(|(id, _)| id).collect();
        ids.sort_by_key(|id| rank(&self[*id]));
        ids
    }
}

impl<T> Register for Keyed<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn end(&self) -> u32 {
        self.entries.len() as u32
    }

    fn key_of(&self, id: u32) -> Option<&[Value]> {
        self.get(id).map(|_| &self.keys[id])
    }

    fn last_use(&self, id: u32) -> u64 {
        self.usage.as_ref().map_or(0, |usage| usage.last_use(id))
    }

    fn note_change_of(&mut self, id: u32) {
        if self.get(id).is_some() {
            self.note_change(id);
        }
    }

    fn usage(&mut self) -> &mut Usage {
        self.usage.get_or_insert_default()
    }
}

/// A key of one part, which most are, gets code with no loop.
#[inline(always)]
pub fn hash_key(key: &[Value]) -> u64 {
    if let [only] = key { hash_values([only]) } else { hash_longer_key(key) }
}

#[inline(never)]
fn hash_longer_key(key: &[Value]) -> u64 {
    hash_values(key)
}

impl<T> Keyed<T> {
    /// Reads a whole map, with its ids. `load` may change an entry's key.
    pub fn load_with(
        input: &mut Decoder,
        mut load: impl FnMut(u32, &mut Key, &mut Decoder) -> Decoded<T>,
    ) -> Decoded<Self> {
        let mut keyed = Self::default();
        for id in 0..input.get()? {
            let mut key: Option<Key> = input.get::<bool>()?.then(|| input.list(Value::get)).transpose()?;
            keyed.entries.push(key.as_mut().map(|key| load(id, key, input)).transpose()?);
            if let Some(key) = &key {
                if keyed.len() > 0 && key.len() != keyed.keys.width() {
                    return Err(Malformed);
                }
                keyed.name(id, hash_key(key), key);
            }
        }
        Ok(Self { free: input.get()?, ..keyed })
    }
}

impl<T: Stored> Stored for Keyed<T> {
    fn put(&self, out: &mut Encoder) {
        out.put(&self.entries.len());
        for (entry, id) in self.entries.iter().zip(0..) {
            out.put(&entry.is_some());
            entry.iter().for_each(|entry| entry.put(out.all(self.keys[id].iter())));
        }
        out.put(&self.free);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Self::load_with(input, |_, _, input| input.get())
    }
}

impl Keyed<()> {
    /// Adds the key, and tells whether it was missing.
    pub fn is_new(&mut self, key: &[Value]) -> bool {
        let before = self.len();
        self.find_or_insert(key, || ());
        self.len() > before
    }
}

impl<T> Index<u32> for Keyed<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        self.get(id).expect("an id is used only while its entry lives")
    }
}

impl<T> IndexMut<u32> for Keyed<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut T {
        self.get_mut(id).expect("an id is used only while its entry lives")
    }
}

/// For a message: ` of key 'a', 3`, or nothing if there is no key.
pub fn describe_key(key: &[Value]) -> String {
    let parts: Vec<String> = key.iter().map(|part| part.to_string().chars().take(60).collect()).collect();
    if parts.is_empty() { String::new() } else { format!(" of key `{}`", parts.join("`, `")) }
}

/// An order of keys that is the same in every process.
pub fn compare_keys(own: &[Value], other: &[Value]) -> std::cmp::Ordering {
    own.iter()
        .zip(other)
        .map(|(own, other)| own.sort_order(other))
        .find(|order| order.is_ne())
        .unwrap_or(std::cmp::Ordering::Equal)
}
