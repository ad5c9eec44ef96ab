//! What the engine has been told: its types, contexts, hierarchies and statements.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::AHashMap;

use super::rule::ContextPlan;
use super::{Plan, Role, Tally};
use crate::api::rows::Heading;
use crate::expr::Hierarchy;
use crate::ingest::{Layout, TypeId};
use crate::{Config, Declaration, DeclarationKind, Listener, StatementId, StatementInfo};

#[derive(Default)]
pub struct Catalog {
    pub layouts: BTreeMap<TypeId, Arc<Layout>>,
    /// These three are keyed by their names in lower case.
    pub contexts: AHashMap<String, Arc<ContextPlan>>,
    pub hierarchies: AHashMap<String, (Arc<Hierarchy>, String)>,
    by_name: AHashMap<String, u32>,
    slots: Vec<Option<Entry>>,
    free_slots: Vec<u32>,
    /// Per type, the slots of the statements that read it, and of those that make it.
    readers: AHashMap<TypeId, BTreeSet<u32>>,
    writers: AHashMap<TypeId, BTreeSet<u32>>,
    /// Per type, the types that statements make from it, and those that they make it from.
    made_from: AHashMap<TypeId, Tally<TypeId>>,
    sources_of: AHashMap<TypeId, Tally<TypeId>>,
    /// Each part of the statements' [`Needs`].
    needs: (Tally<bool>, Tally<bool>, Tally<i64>),
    pub last_serial: u64,
    /// How many `SELECT`s and rules have been created, for naming the next.
    pub numbered: u64,
}

pub struct Entry {
    pub plan: Arc<Plan>,
    pub listeners: Vec<Listener>,
}

/// What statements ask of the entrance.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    pub time: bool,
    pub causes: bool,
    /// How far back `->>` looks.
    pub ancestry: i64,
}

impl Needs {
    pub fn of(config: &Config) -> Self {
        Self { causes: config.track_causes, ..Self::default() }
    }
}

/// What the From stage must know before a change's statements.
pub struct Schema {
    pub layouts: Vec<Arc<Layout>>,
    pub needs: Needs,
    /// New statements see the events from this one on.
    pub first_arrival: u64,
}

/// A script, planned and checked. It takes effect whole, between two events.
#[derive(Default)]
pub struct Change {
    pub layouts: BTreeMap<TypeId, Layout>,
    pub contexts: AHashMap<String, Arc<ContextPlan>>,
    pub hierarchies: AHashMap<String, (Arc<Hierarchy>, String)>,
    /// Each replaces the statement of its name, if there is one.
    pub plans: Vec<Plan>,
    /// The script's statements in order, unchanged ones too.
    pub infos: Vec<StatementInfo>,
    pub numbered: u64,
}

impl Catalog {
    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.slots[*self.by_name.get(&name.to_lowercase())? as usize].as_ref()
    }

    pub fn find_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.slots[*self.by_name.get(&name.to_lowercase())? as usize].as_mut()
    }

    pub fn take_listeners(&mut self) -> Vec<Listener> {
        self.slots.iter_mut().flatten().flat_map(|entry| std::mem::take(&mut entry.listeners)).collect()
    }

    /// In the order of creation.
    pub fn plans(&self) -> Vec<Arc<Plan>> {
        let mut plans: Vec<_> = self.slots.iter().flatten().map(|entry| Arc::clone(&entry.plan)).collect();
        plans.sort_by_key(|plan| plan.rank);
        plans
    }

    /// In an order in which they can be made again.
    pub fn declarations(&self) -> Vec<Declaration> {
        let hierarchies =
            self.hierarchies.values().map(|(own, text)| Declaration::new(DeclarationKind::Hierarchy, &own.name, text));
        let types = self.layouts.values().filter_map(|layout| {
            let kind = if layout.table_key().is_some() { DeclarationKind::Table } else { DeclarationKind::Type };
            Some(Declaration::new(kind, &layout.name, &layout.declared.as_ref()?.text))
        });
        let contexts =
            self.contexts.values().map(|own| Declaration::new(DeclarationKind::Context, &own.name, &own.text));
        let mut all: Vec<_> = hierarchies.chain(types).chain(contexts).collect();
        all.sort_by(|a, b| (a.kind(), a.name()).cmp(&(b.kind(), b.name())));
        all
    }

    fn plans_in<'a>(&'a self, slots: Option<&'a BTreeSet<u32>>) -> impl Iterator<Item = &'a Arc<Plan>> {
        slots.into_iter().flatten().flat_map(|slot| &self.slots[*slot as usize]).map(|entry| &entry.plan)
    }

    pub fn readers(&self, event_type: TypeId) -> impl Iterator<Item = &Arc<Plan>> {
        self.plans_in(self.readers.get(&event_type))
    }

    pub fn writers(&self, event_type: TypeId) -> impl Iterator<Item = &Arc<Plan>> {
        self.plans_in(self.writers.get(&event_type))
    }

    pub fn made_from(&self, read: TypeId) -> impl Iterator<Item = TypeId> {
        self.made_from.get(&read).into_iter().flat_map(Tally::iter).map(|(made, _)| *made)
    }

    /// Each with the number of statements that make this type from it.
    pub fn sources_of(&self, made: TypeId) -> impl Iterator<Item = (TypeId, usize)> {
        self.sources_of.get(&made).into_iter().flat_map(Tally::iter).map(|(read, count)| (*read, *count))
    }

    /// The event types that statements read and none makes, in no order.
    pub fn input_types(&self) -> impl Iterator<Item = &Arc<Layout>> {
        let is_input =
            |id: TypeId| self.writers(id).next().is_none() && self.readers(id).any(|plan| plan.role != Role::Internal);
        let layouts = self.readers.keys().filter(move |id| is_input(**id)).map(|id| &self.layouts[id]);
        layouts.filter(|layout| layout.table_key().is_none())
    }

    pub fn needs(&self, config: &Config) -> Needs {
        let (time, causes, ancestry) = &self.needs;
        Needs {
            time: time.greatest() == Some(&true),
            causes: config.track_causes || causes.greatest() == Some(&true),
            ancestry: ancestry.greatest().copied().unwrap_or(0),
        }
    }

    /// Gives the plan its identity. A replacement takes over the slot, the rank and the listeners.
    pub fn add(&mut self, mut plan: Plan) -> Arc<Plan> {
        let replaced = self.remove(&plan.id);
        self.last_serial += 1;
        plan.serial = self.last_serial;
        plan.rank = replaced.as_ref().map_or(plan.serial, |old| old.plan.rank);
        plan.slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.by_name.insert(plan.id.to_lowercase(), plan.slot);
        plan.reads.iter().for_each(|read| _ = self.readers.entry(*read).or_default().insert(plan.slot));
        plan.produces.iter().for_each(|(made, _)| _ = self.writers.entry(*made).or_default().insert(plan.slot));
        for (read, made) in plan.links() {
            self.made_from.entry(read).or_default().add(made);
            self.sources_of.entry(made).or_default().add(read);
        }
        self.needs.0.add(plan.needs.time);
        self.needs.1.add(plan.needs.causes);
        self.needs.2.add(plan.needs.ancestry);
        plan.heading = Arc::new(Heading::of(&plan));
        let plan = Arc::new(plan);
        let listeners = replaced.map(|old| old.listeners).unwrap_or_default();
        self.slots[plan.slot as usize] = Some(Entry { plan: Arc::clone(&plan), listeners });
        plan
    }

    pub fn remove(&mut self, id: &StatementId) -> Option<Entry> {
        let slot = self.by_name.remove(&id.to_lowercase())?;
        let entry = self.slots[slot as usize].take()?;
        self.free_slots.push(slot);
        entry.plan.reads.iter().for_each(|read| _ = self.readers.entry(*read).or_default().remove(&slot));
        entry.plan.produces.iter().for_each(|(made, _)| _ = self.writers.entry(*made).or_default().remove(&slot));
        for (read, made) in entry.plan.links() {
            self.made_from.entry(read).or_default().remove(&made);
            self.sources_of.entry(made).or_default().remove(&read);
        }
        self.needs.0.remove(&entry.plan.needs.time);
        self.needs.1.remove(&entry.plan.needs.causes);
        self.needs.2.remove(&entry.plan.needs.ancestry);
        Some(entry)
    }
}
