//! State per key.

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::codec::{Decoded, Decoder, Encoder, Malformed, Stored};
use crate::value::{Value, hash_values, same_values};

pub type Key = SmallVec<[Value; 2]>;

/// A map from keys to entries that also have small ids, by which timers and later stages name them.
///
/// Ids are reused. They depend only on the order of insertions and removals, never on hashes.
#[derive(Clone)]
pub struct Keyed<T> {
    ids: HashTable<u32>,
    entries: Vec<Option<Entry<T>>>,
    free: Vec<u32>,
}

#[derive(Clone)]
struct Entry<T> {
    key: OwnKey,
    value: T,
}

#[derive(Clone)]
enum OwnKey {
    One(Value),
    Other(Box<[Value]>),
}

impl From<&[Value]> for OwnKey {
    fn from(key: &[Value]) -> Self {
        if let [only] = key { Self::One(only.clone()) } else { Self::Other(key.into()) }
    }
}

impl std::ops::Deref for OwnKey {
    type Target = [Value];

    #[inline(always)]
    fn deref(&self) -> &[Value] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Other(parts) => parts,
        }
    }
}

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Self { ids: HashTable::new(), entries: Vec::new(), free: Vec::new() }
    }
}

#[inline(always)]
fn occupied<T>(entries: &[Option<Entry<T>>], id: u32) -> &Entry<T> {
    entries[id as usize].as_ref().expect("an id is used only while its entry lives")
}

impl<T> Keyed<T> {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    pub fn find(&self, key: &[Value]) -> Option<u32> {
        self.find_hashed(hash_values(key), key)
    }

    #[inline(always)]
    fn find_hashed(&self, hash: u64, key: &[Value]) -> Option<u32> {
        // The table's own `find` would call the comparison, and this inlines it.
        let mut alike = self.ids.iter_hash(hash);
        loop {
            let id = *alike.next()?;
            if same_values(&occupied(&self.entries, id).key, key) {
                return Some(id);
            }
        }
    }

    #[inline(always)]
    pub fn find_or_insert(&mut self, key: &[Value], make: impl FnOnce() -> T) -> u32 {
        // All keys of one map are equally long, so with none there is only one entry.
        if key.is_empty() && matches!(self.entries.first(), Some(Some(_))) {
            return 0;
        }
        let hash = hash_values(key);
        match self.find_hashed(hash, key) {
            Some(id) => id,
            None => self.insert(hash, key, make),
        }
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, key: &[Value], make: impl FnOnce() -> T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.entries[id as usize] = Some(Entry { key: key.into(), value: make() });
        self.ids.insert_unique(hash, id, |id| hash_values(&occupied(&self.entries, *id).key));
        id
    }

    #[inline(never)]
    pub fn remove(&mut self, id: u32) -> T {
        let entry = self.entries[id as usize].take().expect("an entry is removed once");
        if let Ok(found) = self.ids.find_entry(hash_values(&entry.key), |own| *own == id) {
            found.remove();
        }
        self.free.push(id);
        if self.ids.is_empty() {
            self.clear();
        }
        entry.value
    }

    /// Small allocations are kept for reuse, and large ones given back.
    pub fn clear(&mut self) {
        if self.entries.capacity() > 1024 {
            *self = Self::default();
        }
        self.ids.clear();
        self.entries.clear();
        self.free.clear();
    }

    pub fn key(&self, id: u32) -> &[Value] {
        &occupied(&self.entries, id).key
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.entries.get(id as usize)?.as_ref().map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut T> {
        self.entries.get_mut(id as usize)?.as_mut().map(|entry| &mut entry.value)
    }

    #[inline]
    pub fn key_and_mut(&mut self, id: u32) -> (&[Value], &mut T) {
        let entry = self.entries[id as usize].as_mut().expect("an id is used only while its entry lives");
        (&entry.key, &mut entry.value)
    }

    /// By id, which is the order of insertion if nothing has been removed.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.entries.iter().zip(0..).filter_map(|(entry, id)| Some((id, &entry.as_ref()?.value)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().flatten().map(|entry| &mut entry.value)
    }

    /// All ids, ordered by what `rank` gives.
    pub fn ids_by<K: Ord>(&self, rank: impl Fn(&T) -> K) -> Vec<u32> {
        let mut ids: Vec<_> = self.iter().map(|(id, _)| id).collect();
        ids.sort_by_key(|id| rank(&self[*id]));
        ids
    }
}

/// Ids are kept, since timers and later stages hold them.
impl<T> Keyed<T> {
    pub fn save_with(&self, out: &mut Encoder, mut save: impl FnMut(&T, &mut Encoder)) {
        out.put(&self.entries.len());
        for entry in &self.entries {
            out.put(&entry.is_some());
            entry.iter().for_each(|entry| save(&entry.value, out.all(entry.key.iter())));
        }
        out.put(&self.free);
    }

    pub fn load_with(input: &mut Decoder, mut load: impl FnMut(&mut Decoder) -> Decoded<T>) -> Decoded<Self> {
        let entries: Vec<_> = input.list(|input| {
            input
                .get::<bool>()?
                .then(|| {
                    Ok::<_, Malformed>(Entry { key: input.list::<_, Key>(Value::get)?[..].into(), value: load(input)? })
                })
                .transpose()
        })?;
        let (mut ids, hash) = (HashTable::new(), |id: &u32| hash_values(&occupied(&entries, *id).key));
        for id in (0..entries.len() as u32).filter(|id| entries[*id as usize].is_some()) {
            ids.insert_unique(hash(&id), id, hash);
        }
        Ok(Self { ids, entries, free: input.get()? })
    }
}

impl<T: Stored> Stored for Keyed<T> {
    fn put(&self, out: &mut Encoder) {
        self.save_with(out, T::put);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Self::load_with(input, T::get)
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

    #[inline]
    fn index(&self, id: u32) -> &T {
        &occupied(&self.entries, id).value
    }
}

impl<T> IndexMut<u32> for Keyed<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        self.key_and_mut(id).1
    }
}

/// For a message: ` of key 'a', 3`, or nothing if there is no key.
pub fn describe_key(key: &[Value]) -> String {
    let parts: Vec<String> = key.iter().map(|part| part.to_string().chars().take(60).collect()).collect();
    if parts.is_empty() { String::new() } else { format!(" of key `{}`", parts.join("`, `")) }
}
