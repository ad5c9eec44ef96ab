//! `->` and `->>`, on the traces of two events.

use ahash::AHashSet;

use crate::value::{Record, Value};

fn id(event: &Record) -> Option<&Value> {
    event.origin().map(|origin| &origin.id).filter(|id| !id.is_null())
}

/// Whether `cause` is in the causality vector of `effect`.
pub fn causes(cause: &Record, effect: &Record) -> bool {
    effect.origin().is_some_and(|origin| {
        origin.causes.iter().any(|own| own.is_same_event(cause))
            || id(cause).is_some_and(|id| origin.named_causes.iter().any(|named| named.is_same(id)))
    })
}

/// Whether `cause` leads to `effect` through at least one other event.
pub fn causes_indirectly(cause: &Record, effect: &Record) -> bool {
    let mut visited = AHashSet::new();
    let mut unvisited = vec![effect];
    while let Some(event) = unvisited.pop() {
        let Some(origin) = event.origin() else { continue };
        if id(cause).is_some_and(|id| origin.ancestors.iter().any(|(ancestor, _)| ancestor.is_same(id))) {
            return true;
        }
        for between in origin.causes.iter().filter(|between| visited.insert(between.identity())) {
            if causes(cause, between) {
                return true;
            }
            unvisited.push(between);
        }
    }
    false
}
