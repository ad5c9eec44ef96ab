//! The tables that subqueries read, each with an index for every way in which it is searched.
//!
//! Every shard of every depth has its own, which takes the table's updates in their steps. The rows themselves are shared.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::{Eval, Faults, KeyKinds, Lookup, key_of};
use crate::keyed::{Key, Keyed, NONE, Strided};
use crate::value::{Record, Value, heap_bytes};

#[derive(Default)]
pub struct TableCopies(BTreeMap<u32, TableCopy>);

struct TableCopy {
    key: Vec<usize>,
    /// Each with its number in update order.
    rows: Keyed<(u64, Record)>,
    updates: u64,
    indexes: BTreeMap<u128, Index>,
}

struct Index {
    lookup: Arc<Lookup>,
    /// The oldest and the newest row of each key.
    chains: Keyed<(u32, u32)>,
    /// By row.
    links: Strided<Link>,
    /// What indexing has met, which is told to whoever searches.
    kinds: KeyKinds,
    faults: Faults,
    /// By chain, if the answers are steady.
    memos: Strided<Memo>,
}

type Memo = OnceLock<(Value, Faults)>;

#[derive(Clone, Copy, Default)]
struct Link {
    chain: u32,
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
pub struct IndexedTable<'a>(&'a TableCopy, &'a Index);

/// In update order.
pub struct Matches<'a>(IndexedTable<'a>, u32);

impl TableCopies {
    /// Leaves the indexes that these need. `rows_of` gives a table's rows in update order.
    pub fn serve(&mut self, lookups: &[Arc<Lookup>], rows_of: impl Fn(u32) -> Vec<Record>) {
        let mut old = std::mem::take(&mut self.0);
        let mut spare: BTreeMap<_, _> = old.values_mut().flat_map(|copy| std::mem::take(&mut copy.indexes)).collect();
        for lookup in lookups {
            let new = || TableCopy::of(&lookup.table_key, rows_of(lookup.table));
            let TableCopy { rows, indexes, .. } =
                self.0.entry(lookup.table).or_insert_with(|| old.remove(&lookup.table).unwrap_or_else(new));
            indexes
                .entry(lookup.index)
                .or_insert_with(|| spare.remove(&lookup.index).unwrap_or_else(|| Index::of(lookup, rows)));
        }
    }

    #[inline]
    pub fn has(&self, table: u32) -> bool {
        self.0.contains_key(&table)
    }

    pub fn remove(&mut self, table: u32) {
        self.0.remove(&table);
    }

    /// The row with the key that these fields have.
    pub fn row(&self, table: u32, fields: &[Value]) -> Option<&Record> {
        let copy = self.0.get(&table)?;
        Some(&copy.rows[copy.rows.find(&copy.key_of(fields))?].1)
    }

    /// Without a row it deletes the one with that key.
    pub fn update(&mut self, table: u32, fields: &[Value], row: Option<Record>) {
        self.0.get_mut(&table).into_iter().for_each(|copy| copy.update(fields, row.clone()));
    }

    pub fn index_of(&self, lookup: &Lookup) -> Option<IndexedTable<'_>> {
        let copy = self.0.get(&lookup.table)?;
        Some(IndexedTable(copy, copy.indexes.get(&lookup.index)?))
    }

    /// Their text is the table's own.
    pub fn bytes(&self) -> usize {
        fn of_keys<T>(map: &Keyed<T>) -> usize {
            map.iter().map(|(id, _)| map.bytes_of(id) - heap_bytes(map.key(id))).sum()
        }
        let of_copy = |copy: &TableCopy| {
            let of_index = |Index { chains, memos, .. }: &Index| {
                of_keys(chains) + copy.rows.len() * size_of::<Link>() + chains.len() * memos.width() * size_of::<Memo>()
            };
            let records =
                copy.rows.iter().map(|(_, (_, row))| row.heap_bytes().saturating_sub(heap_bytes(row.values())));
            of_keys(&copy.rows) + records.chain(copy.indexes.values().map(of_index)).sum::<usize>()
        };
        self.0.values().map(of_copy).sum()
    }
}

impl TableCopy {
    fn of(key: &[usize], rows: Vec<Record>) -> Self {
        let mut copy = Self { key: key.to_vec(), rows: Keyed::default(), updates: 0, indexes: BTreeMap::new() };
        rows.iter().for_each(|row| copy.update(row.values(), Some(row.clone())));
        copy
    }

    fn key_of(&self, fields: &[Value]) -> Key {
        self.key.iter().map(|slot| fields[*slot].clone()).collect()
    }

    fn update(&mut self, fields: &[Value], row: Option<Record>) {
        let key = self.key_of(fields);
        if let Some(id) = self.rows.find(&key) {
            self.indexes.values_mut().for_each(|index| index.unlink(id));
            self.rows.remove(id);
        }
        if let Some(row) = row {
            self.updates += 1;
            let id = self.rows.find_or_insert(&key, || (self.updates, row));
            self.indexes.values_mut().for_each(|index| index.link(id, self.rows[id].1.values()));
        }
    }
}

impl Index {
    fn of(lookup: &Arc<Lookup>, rows: &Keyed<(u64, Record)>) -> Self {
        let (chains, kinds, faults) = Default::default();
        let memos = Strided::new(lookup.is_steady.into());
        let mut index = Self { lookup: Arc::clone(lookup), chains, links: Strided::new(1), kinds, faults, memos };
        rows.ids_by(|(number, _)| *number).into_iter().for_each(|id| index.link(id, rows[id].1.values()));
        index
    }

    fn link(&mut self, id: u32, row: &[Value]) {
        let mut eval = Eval::default();
        let passes = self.lookup.filter.as_ref().is_none_or(|filter| filter.holds(row, &mut eval));
        let key =
            passes.then(|| key_of(&self.lookup.key, row, &mut eval)).filter(|key| !key.iter().any(Value::is_null));
        self.faults = self.faults.with(eval.faults);
        let Some(key) = key else { return self.links.reach(id)[0].chain = NONE };
        self.kinds.add(KeyKinds::of(&key));
        let chain = self.chains.find_or_insert(&key, || (id, NONE));
        self.memos.reach(chain).fill_with(Memo::new);
        let previous = std::mem::replace(&mut self.chains[chain].1, id);
        self.links.reach(id)[0] = Link { chain, previous, next: NONE };
        self.links.get_mut(previous).iter_mut().for_each(|link| link.next = id);
    }

    fn unlink(&mut self, id: u32) {
        let Link { chain, previous, next } = self.links[id][0];
        let Some((oldest, newest)) = self.chains.get_mut(chain) else { return };
        self.memos.get_mut(chain).fill_with(Memo::new);
        *self.links.get_mut(previous).first_mut().map_or(oldest, |link| &mut link.next) = next;
        *self.links.get_mut(next).first_mut().map_or(newest, |link| &mut link.previous) = previous;
        if (previous, next) == (NONE, NONE) {
            self.chains.remove(chain);
        }
    }
}

impl<'a> IndexedTable<'a> {
    pub fn matches(self, key: &[Value], eval: &mut Eval) -> (Matches<'a>, Option<&'a Memo>) {
        let Index { ref chains, mut kinds, faults, .. } = *self.1;
        kinds.add(KeyKinds::of(key));
        eval.faults = eval.faults.with(if kinds.is_mixed() { faults.with(Faults::MISMATCH) } else { faults });
        let Some(chain) = chains.find(key) else { return (Matches(self, NONE), None) };
        (Matches(self, chains[chain].0), self.1.memos.get(chain).first())
    }
}

impl<'a> Iterator for Matches<'a> {
    type Item = &'a [Value];

    fn next(&mut self) -> Option<Self::Item> {
        let Self(IndexedTable(copy, index), id) = *self;
        self.1 = index.links.get(id).first()?.next;
        Some(copy.rows[id].1.values())
    }
}
