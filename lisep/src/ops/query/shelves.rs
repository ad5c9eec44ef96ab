//! A query's state by key: each source is a shelf, and a bucket goes with the rows that the join holds for it.

use std::any::Any;

use ahash::AHashMap;

use super::Query;
use super::joining::clause_of;
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::expr::Expr;
use crate::keyed::{Key, Register};
use crate::ops::Shelves;
use crate::ops::window::{PerKey, Sliding};
use crate::value::Value;

impl Shelves for Query {
    fn shelves(&self) -> usize {
        self.query.sources.len()
    }

    fn keys(&mut self, shelf: usize) -> Option<&mut dyn Register> {
        self.windows.get_mut(shelf)?.shelf_mut()?.keys(0)
    }

    fn weigh(&self, shelf: usize, id: u32, now: i64) -> usize {
        let (window, joining) = (&self.windows[shelf], self.joining.as_ref());
        let rows = joining.zip(window.key_of(id)).map_or(0, |(own, key)| own.join.side(shelf).bytes_of(id, key));
        rows + window.shelf().map_or(0, |own| own.weigh(0, id, now))
    }

    fn save_key(&self, shelf: usize, id: u32, out: &mut Encoder) {
        self.windows[shelf].shelf().into_iter().for_each(|own| own.save_key(0, id, out));
        self.joining.iter().for_each(|own| own.join.side(shelf).save(id, out));
    }

    fn load_key(&mut self, shelf: usize, key: &[Value], input: &mut Decoder) -> Decoded<u32> {
        let id = self.windows[shelf].shelf_mut().ok_or(Malformed)?.load_key(0, key, input)?;
        if let Some(own) = &mut self.joining {
            own.join.side_mut(shelf).load(id, &clause_of(&self.plan).sources[shelf].indexes, input)?;
        }
        Ok(id)
    }

    fn forget(&mut self, shelf: usize, ids: &[u32]) {
        self.windows[shelf].shelf_mut().into_iter().for_each(|own| own.forget(0, ids));
        self.joining.iter_mut().for_each(|own| ids.iter().for_each(|id| own.join.discard(shelf, *id)));
    }
}

impl Query {
    /// Version 1 of the format has the join's rows apart from the windows, and no implied `PER`.
    pub fn load_join_of_version_1(&mut self, input: &mut Decoder) -> Decoded<()> {
        let join = &mut self.joining.as_mut().ok_or(Malformed)?.join;
        join.load_version_1(input)?;
        let sources = self.windows.iter_mut().zip(&self.query.sources).enumerate();
        for (at, (window, source)) in sources.filter(|(_, (_, source))| source.has_implied_per) {
            let window: &mut PerKey<Sliding> = (&mut **window as &mut dyn Any).downcast_mut().ok_or(Malformed)?;
            let old = window.take_buckets();
            let times: AHashMap<u64, i64> =
                old.iter().flat_map(|old| old.events.iter()).map(|&(time, number)| (number, time)).collect();
            let place = |part: &Expr| source.fetch.iter().position(|own| own == part).ok_or(Malformed);
            let places: Vec<usize> = source.per.iter().map(place).collect::<Decoded<_>>()?;
            join.side_mut(at).sort_into_buckets(|number, row| {
                let (key, time): (Key, _) =
                    (places.iter().map(|place| row[*place].clone()).collect(), *times.get(&number)?);
                window
                    .adopt(&key, 0, |bucket, _, ()| {
                        bucket.events.push_back((time, number));
                        Ok(())
                    })
                    .ok()
            });
        }
        Ok(())
    }
}
