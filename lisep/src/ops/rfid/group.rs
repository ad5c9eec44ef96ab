//! `GCMPR`: the tags read together at one place become a group.

use super::{Read, Summary};
use crate::codec::stored;
use crate::data::{Outbox, Position};
use crate::keyed::Keyed;
use crate::plan::RfidPlan;
use crate::value::Value;

/// Of a map's arrays.
const FIRST_ALLOCATIONS: usize = 128;

#[derive(Default)]
pub struct Group(Keyed<()>);

stored!(Group { 0 });

impl Summary for Group {
    const IS_TIMED_FROM_THE_START: bool = true;

    fn key<'a>(read: &Read<'a>) -> &'a Value {
        read.place
    }

    fn add(&mut self, _: &RfidPlan, read: &Read, _: &mut Outbox) -> bool {
        self.0.is_new(std::slice::from_ref(read.tag));
        false
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn heap_bytes(&self) -> usize {
        self.0.iter().map(|(id, ())| self.0.bytes_of(id)).sum::<usize>() + FIRST_ALLOCATIONS
    }

    fn into_fields(self, place: Value, began: Position) -> Vec<Value> {
        let mut tags: Vec<Value> = self.0.iter().map(|(id, ())| self.0.key(id)[0].clone()).collect();
        tags.sort_by(Value::sort_order);
        vec![group_id(&tags).into(), place, Value::instant(began.time), tags.into_iter().collect()]
    }
}

/// 128-bit FNV-1a over each tag's kind, length and text. Users store these ids, so the recipe must not change.
fn group_id(sorted_tags: &[Value]) -> String {
    let spelt = sorted_tags.iter().map(|tag| {
        let text = tag.as_i64().map_or_else(|| tag.to_string(), |whole| whole.to_string());
        format!("{}{}:{text}", if tag.as_str().is_some() { 't' } else { 'v' }, text.len())
    });
    let mix = |hash: u128, byte: u8| (hash ^ u128::from(byte)).wrapping_mul(0x0100_0000_0000_0000_0000_013b);
    format!("{:032x}", spelt.flat_map(String::into_bytes).fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d, mix))
}
