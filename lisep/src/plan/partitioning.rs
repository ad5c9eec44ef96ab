//! A statement's partition key: a field such that no result depends on events with two values of it.
//!
//! Events with different values can then be run apart. A statement may have several such fields, so its plan lists
//! what each clause demands of one. The proof is cautious: what it cannot show, it refuses.

use std::collections::BTreeMap;
use std::sync::Arc;

use epl::Span;

use super::{Label, Layout, TypeId};
use crate::value::{Text, same_name};

/// A field in each of these sources or operands. With no name, whichever of their fields holds the key.
#[derive(Clone)]
pub struct KeyField {
    pub members: std::ops::Range<usize>,
    pub name: Option<Text>,
}

/// A clause that brings events together, and the ways in which it can keep to a key. Any one will do.
#[derive(Clone, Default)]
pub struct Demand {
    pub clause: &'static str,
    pub span: Span,
    /// What to write, with `KEY_FIELD` for the key.
    pub mend: &'static str,
    /// One of these holds the key in the events themselves.
    pub per: Vec<KeyField>,
    /// One of these holds it in the combined rows.
    pub in_rows: Vec<KeyField>,
    /// Equalities tie this member's key to the root's.
    pub tied: Option<usize>,
}

#[derive(Default)]
pub struct Partitioning {
    /// The name and the type of each source, operand and trigger.
    pub members: Vec<(Text, TypeId)>,
    /// A member that every row has.
    pub root: usize,
    /// In a row, the second field is equal to the first, or is not there.
    pub ties: Vec<(KeyField, KeyField)>,
    pub demands: Vec<Demand>,
    /// Each column, and the field that it copies.
    pub columns: Vec<(Label, Option<KeyField>)>,
    /// The text that the spans are in, and the statement's own.
    pub script: (Arc<str>, Span),
}

/// Per member, the fields that hold the key. `None` for a table that every partition has whole.
type Holders = Vec<Option<Vec<Text>>>;

impl KeyField {
    fn is_in(&self, holders: &Holders) -> bool {
        let is_meant = |own: &Text| self.name.as_ref().is_none_or(|name| same_name(name, own));
        holders[self.members.clone()].iter().all(|fields| fields.iter().flatten().any(is_meant))
    }
}

impl Partitioning {
    /// Adds the fields that ties make equal. One of a member's `own` brings the others with it.
    fn follow_ties(&self, mut known: Holders, own: &Holders) -> Holders {
        while let Some((_, to)) = self.ties.iter().find(|(from, to)| from.is_in(&known) && !to.is_in(&known)) {
            for member in to.members.clone() {
                let others = own[member].iter().flatten().filter(|_| to.is_in(own));
                known[member].get_or_insert_default().extend(to.name.iter().chain(others).cloned());
            }
        }
        known
    }

    /// The columns that hold the key, or the first clause that does not keep to it.
    pub fn check(&self, own: &Holders) -> Result<Vec<Text>, &Demand> {
        let of_root = own.iter().enumerate().map(|(member, fields)| fields.clone().filter(|_| member == self.root));
        let (tied, in_rows) = (self.follow_ties(of_root.collect(), own), self.follow_ties(own.clone(), own));
        let is_tied = |member: usize| {
            let has = |field| tied[member].iter().flatten().any(|known| same_name(known, field));
            own[member].as_ref().is_none_or(|fields| fields.iter().any(|field| has(field)))
        };
        let is_met = |demand: &Demand| {
            demand.per.iter().any(|field| field.is_in(own))
                || demand.in_rows.iter().any(|field| field.is_in(&in_rows))
                || demand.tied.is_some_and(is_tied)
        };
        self.demands.iter().find(|demand| !is_met(demand)).map_or_else(|| Ok(self.key_columns(&in_rows)), Err)
    }

    fn key_columns(&self, in_rows: &Holders) -> Vec<Text> {
        let holds_key = |field: &Option<KeyField>| field.as_ref().is_some_and(|field| field.is_in(in_rows));
        let mut names = Vec::new();
        for (at, (label, field)) in self.columns.iter().enumerate().filter(|(_, (_, field))| holds_key(field)) {
            // Of two columns with one name either may be read, and a collision with a whole event may rename one.
            let is_sure = |name: &&Text| {
                self.columns.iter().enumerate().all(|(other, (its, field))| match &its.name {
                    Some(its) => !same_name(its, name) || (label.name.is_some() && holds_key(field)),
                    None => other == at || label.qualifier.is_none(),
                })
            };
            let of_whole = field.iter().filter(|_| label.name.is_none()).flat_map(|all| &in_rows[all.members.start]);
            names.extend(label.name.iter().chain(of_whole.flatten()).filter(is_sure).cloned());
        }
        names
    }

    /// For people: each field that would do, with those that it equals in the other members.
    pub fn describe(&self, layouts: &BTreeMap<TypeId, Arc<Layout>>) -> String {
        let is_stream = |id: &TypeId| layouts[id].is_divided();
        let none: Holders = self.members.iter().map(|(_, id)| is_stream(id).then(Vec::new)).collect();
        let Err(first) = self.check(&none) else { return "any, since each event is taken alone".to_owned() };
        let demanded = self.demands.iter().flat_map(|demand| demand.per.iter().chain(&demand.in_rows));
        let mut keys = Vec::new();
        for field in demanded.chain(self.ties.iter().map(|(from, _)| from)).filter(|field| field.name.is_some()) {
            let mut own = none.clone();
            own[field.members.clone()].iter_mut().flatten().for_each(|fields| fields.extend(field.name.clone()));
            own =
                self.follow_ties(own, &none).into_iter().zip(&none).map(|(own, none)| none.as_ref().and(own)).collect();
            let pairs = self.members.iter().zip(&own);
            let all: Vec<_> = pairs.filter_map(|(member, own)| Some((&member.0, own.as_ref()?.first()?))).collect();
            let key = match all.first() {
                Some((_, first)) if all.iter().all(|(_, name)| name == first) => first.to_string(),
                _ => all.iter().map(|(member, name)| format!("{member}.{name}")).collect::<Vec<_>>().join(" = "),
            };
            keys.extend((self.check(&own).is_ok() && !keys.contains(&key)).then_some(key));
        }
        match self.demands.iter().find(|own| own.per.is_empty() && own.in_rows.is_empty() && own.tied.is_none()) {
            _ if !keys.is_empty() => keys.join(", or "),
            hopeless => format!("none, because of {}", hopeless.unwrap_or(first).clause),
        }
    }
}
