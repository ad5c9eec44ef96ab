//! `DCMPR`: a tag's reads at one place become a stay.

use super::{Read, Summary};
use crate::codec::stored;
use crate::data::{Outbox, Position};
use crate::plan::RfidPlan;
use crate::value::Value;

#[derive(Default)]
pub struct Stay {
    place: Value,
    first: i64,
    last: i64,
    reads: i64,
}

stored!(Stay { place, first, last, reads });

impl Summary for Stay {
    fn is_ended_by(&self, read: &Read) -> bool {
        self.reads > 0 && !self.place.is_same(read.place)
    }

    fn add(&mut self, _: &RfidPlan, read: &Read, out: &mut Outbox) -> bool {
        if self.reads == 0 {
            (self.place, self.first) = (read.place.clone(), out.now);
        }
        self.last = out.now;
        self.reads += 1;
        false
    }

    fn size(&self) -> usize {
        1
    }

    fn heap_bytes(&self) -> usize {
        self.place.heap_bytes()
    }

    fn into_fields(self, tag: Value, _: Position) -> Vec<Value> {
        vec![tag, self.place, Value::instant(self.first), Value::instant(self.last), self.reads.into()]
    }
}
