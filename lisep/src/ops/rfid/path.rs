//! `PCMPR`: a tag's stays become a path.

use std::sync::{Arc, LazyLock};

use super::{Read, Summary};
use crate::codec::stored;
use crate::data::{Outbox, Position};
use crate::plan::{RfidKind, RfidPlan};
use crate::value::{Record, Shape, Value, heap_bytes, list_of};

/// Places, and the milliseconds spent at each.
#[derive(Default)]
pub struct Path(Vec<[Value; 2]>);

stored!(Path { 0 });

impl Summary for Path {
    fn add(&mut self, plan: &RfidPlan, read: &Read, out: &mut Outbox) -> bool {
        let RfidKind::Paths { until, dwell } = &plan.kind else {
            unreachable!("an operator is built for its own kind")
        };
        self.0.push([read.place.clone(), dwell.value(read.event, &mut out.eval)]);
        until.as_ref().is_some_and(|until| until.holds(read.event, &mut out.eval))
    }

    fn size(&self) -> usize {
        self.0.len()
    }

    fn heap_bytes(&self) -> usize {
        list_of::<[Value; 2]>(self.0.len()) + heap_bytes(self.0.as_flattened())
    }

    fn into_fields(self, tag: Value, _: Position) -> Vec<Value> {
        static LEG: LazyLock<Arc<Shape>> = LazyLock::new(|| Shape::of(["Loc", "D"]));
        vec![tag, self.0.into_iter().map(|leg| Value::from(Record::new(Arc::clone(&LEG), leg))).collect()]
    }
}
