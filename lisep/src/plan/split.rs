//! How a statement's state is divided among From's threads.
//!
//! A [partition key](super::Partitioning) promises the same rows from separate engines. A split promises them in the
//! same order too, with the same notices, so it asks more. It may use expressions, and each statement has its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Layout, TypeId};
use crate::expr::Expr;

#[derive(Clone, Default, PartialEq)]
pub struct Split {
    /// For each type that it reads, the key. No result depends on events with two values of it.
    pub keys: Vec<(TypeId, Vec<Expr>)>,
    /// For each shelf of its operator, where the key's parts are in that shelf's keys.
    pub places: Vec<Vec<usize>>,
    /// The same for the keys of its `ONCE`.
    pub places_in_once: Vec<usize>,
}

/// Why a statement runs on one thread.
#[derive(Clone, Copy)]
pub struct Unsplit(pub &'static str);

impl Unsplit {
    pub const STATELESS: Self = Self("it keeps no state by key");
}

impl Split {
    #[inline]
    pub fn key_of(&self, event_type: TypeId) -> &[Expr] {
        self.keys.iter().find(|(own, _)| *own == event_type).map_or(&[], |(_, key)| key)
    }

    pub fn describe(&self, layouts: &BTreeMap<TypeId, Arc<Layout>>) -> String {
        let names_of = |(id, key): &(TypeId, Vec<Expr>)| {
            let name = |part: &Expr| match part {
                Expr::Column(column) => layouts[id].fields[column.slot as usize].name.to_string(),
                _ => "an expression".to_owned(),
            };
            key.iter().map(name).collect::<Vec<_>>().join(", ")
        };
        let mut names: Vec<_> = self.keys.iter().map(names_of).collect();
        names.dedup();
        names.join(" = ")
    }
}
