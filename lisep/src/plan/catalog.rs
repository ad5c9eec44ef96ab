//! What the engine has been told: its types, contexts, hierarchies and statements.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ahash::AHashMap;

use super::{ContextPlan, Layout, Needs, Plan, Role, Tally, TypeId, TypeNames};
use crate::codec::stored;
use crate::error::Error;
use crate::expr::Hierarchy;
use crate::keyed::Keyed;
use crate::model::{Config, Declaration, DeclarationKind, Listener, StatementId, StatementInfo};
use crate::time::Calendar;
use crate::value::Record;

#[derive(Default)]
pub struct Catalog {
    pub config: Arc<Config>,
    pub calendar: Calendar,
    /// The entrance adds to them too.
    pub type_names: Arc<TypeNames>,
    pub layouts: BTreeMap<TypeId, Arc<Layout>>,
    /// These three are keyed by their names in lower case.
    pub contexts: AHashMap<String, Arc<ContextPlan>>,
    pub hierarchies: AHashMap<String, (Arc<Hierarchy>, String)>,
    /// By table and key, the rows that `INSERT … VALUES` has first and last declared. Declaring the last again does nothing.
    pub declared_rows: BTreeMap<TypeId, Keyed<[Record; 2]>>,
    by_name: AHashMap<String, u32>,
    entries: Vec<Option<Entry>>,
    free_indexes: Vec<u32>,
    /// Per type, the indexes of the statements that read it, and of those that make it.
    readers: AHashMap<TypeId, BTreeSet<u32>>,
    writers: AHashMap<TypeId, BTreeSet<u32>>,
    /// Per type, the types that statements make from it, and those that they make it from.
    made_from: AHashMap<TypeId, Tally<TypeId>>,
    sources_of: AHashMap<TypeId, Tally<TypeId>>,
    /// The types that adapters take.
    adapted: Tally<TypeId>,
    /// Each part of the statements' [`Needs`].
    needs: (Tally<bool>, Tally<bool>, Tally<i64>),
    pub last_serial: u64,
    /// How many `SELECT`s and rules have been created, for naming the next.
    pub numbered: u64,
    pub rewinds: Vec<Rewind>,
    pub has_history: bool,
}

/// The clock has been put back. No refill is to take the events that had sent it ahead.
#[derive(Clone, Copy, PartialEq)]
pub struct Rewind {
    /// The journal's inputs and the system's time, when it was.
    pub inputs: u64,
    pub at: i64,
    pub max_ahead: i64,
}

stored!(Rewind { inputs, at, max_ahead });

#[cfg(feature = "store")]
impl Rewind {
    /// The latest time that it leaves to the input of this number.
    pub fn limit_for(&self, input: u64, written_at: i64) -> i64 {
        if input < self.inputs { written_at.min(self.at).saturating_add(self.max_ahead) } else { i64::MAX }
    }
}

pub struct Entry {
    pub plan: Arc<Plan>,
    pub listeners: Vec<Listener>,
}

/// What the entrance does with the events of a type that adapters take.
pub struct Adaptation {
    /// In the order of creation.
    pub adapters: Vec<Arc<Plan>>,
    /// Another statement reads them, so they have a time and move the clock.
    pub is_timed: bool,
    /// It does, or a subscription.
    pub is_wanted: bool,
    /// An adapter makes them.
    pub is_chained: bool,
}

impl Catalog {
    pub fn new(config: &Arc<Config>, calendar: Calendar) -> Self {
        Self { config: Arc::clone(config), calendar, ..Self::default() }
    }

    /// One that users may name.
    pub fn statement(&self, name: &str) -> Result<&Arc<Plan>, Error> {
        let plan = self.find(name).map(|entry| &entry.plan).filter(|plan| plan.role != Role::Internal);
        plan.ok_or_else(|| Error::UnknownStatement(name.to_owned()))
    }

    pub fn describe(&self, plan: &Plan) -> StatementInfo {
        plan.describe(|id| &self.layouts[&id])
    }

    pub fn layout_named(&self, name: &str) -> Option<&Arc<Layout>> {
        self.layouts.get(&self.type_names.find(name)?)
    }

    pub fn table(&self, name: &str) -> Result<TypeId, Error> {
        let table = self.layout_named(name).filter(|layout| layout.table_key().is_some());
        table.map(|layout| layout.id).ok_or_else(|| Error::Invalid(format!("`{name}` is not a table")))
    }

    pub fn find(&self, name: &str) -> Option<&Entry> {
        self.entries[*self.by_name.get(&name.to_lowercase())? as usize].as_ref()
    }

    pub fn find_mut(&mut self, name: &str) -> Option<&mut Entry> {
        self.entries[*self.by_name.get(&name.to_lowercase())? as usize].as_mut()
    }

    pub fn take_listeners(&mut self) -> Vec<Listener> {
        self.entries.iter_mut().flatten().flat_map(|entry| std::mem::take(&mut entry.listeners)).collect()
    }

    /// In the order of creation.
    pub fn plans(&self) -> Vec<Arc<Plan>> {
        let mut plans = self.plans_and_parts();
        plans.retain(|plan| !matches!(plan.role, Role::Part(_)));
        plans
    }

    pub fn plans_and_parts(&self) -> Vec<Arc<Plan>> {
        let mut plans: Vec<_> = self.entries.iter().flatten().map(|entry| Arc::clone(&entry.plan)).collect();
        plans.sort_by_key(|plan| plan.order());
        plans
    }

    pub fn set_layout(&mut self, layout: &Arc<Layout>) {
        let rows = self.declared_rows.get_mut(&layout.id).into_iter().flat_map(Keyed::values_mut).flatten();
        rows.for_each(|row| _ = layout.widen(row));
        self.layouts.insert(layout.id, Arc::clone(layout));
    }

    /// Tells whether the row is news.
    pub fn declare_row(&mut self, table: TypeId, row: &Record) -> bool {
        let key = self.layouts.get(&table).map(|layout| layout.identity_of(row)).unwrap_or_default();
        let rows = self.declared_rows.entry(table).or_default();
        let (before, id) = (rows.len(), rows.find_or_insert(&key, || [row.clone(), row.clone()]));
        rows.len() > before || std::mem::replace(&mut rows[id][1], row.clone()) != *row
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

    fn plans_in<'a>(&'a self, indexes: Option<&'a BTreeSet<u32>>) -> impl Iterator<Item = &'a Arc<Plan>> {
        indexes.into_iter().flatten().flat_map(|index| &self.entries[*index as usize]).map(|entry| &entry.plan)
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
        layouts.filter(|layout| layout.table_key().is_none() && layout.is_public())
    }

    pub fn adaptations(&self) -> AHashMap<TypeId, Arc<Adaptation>> {
        let describe = |id: TypeId| {
            let (mut adapters, others): (Vec<_>, Vec<_>) =
                self.readers(id).cloned().partition(|own| own.adapter().is_some());
            adapters.sort_by_key(|plan| plan.rank);
            let is_timed = others.iter().any(|plan| plan.role != Role::Internal);
            Adaptation {
                adapters,
                is_timed,
                is_wanted: !others.is_empty(),
                is_chained: self.writers(id).next().is_some(),
            }
        };
        self.adapted.iter().map(|(id, _)| (*id, Arc::new(describe(*id)))).collect()
    }

    pub fn needs(&self) -> Needs {
        let (time, causes, ancestry) = &self.needs;
        Needs {
            time: time.greatest() == Some(&true),
            causes: self.config.track_causes || causes.greatest() == Some(&true),
            ancestry: ancestry.greatest().copied().unwrap_or(0),
        }
    }

    /// Gives the plan its identity. A replacement takes over the index, the rank and the listeners.
    pub fn add(&mut self, mut plan: Plan) -> Arc<Plan> {
        let replaced = self.remove(&plan.id);
        self.last_serial += 1;
        plan.serial = self.last_serial;
        plan.rank = replaced.as_ref().map_or(plan.serial, |old| old.plan.rank);
        plan.index = self.free_index();
        self.by_name.insert(plan.id.to_lowercase(), plan.index);
        let own = |part: Arc<Plan>| {
            let part = Arc::into_inner(part).expect("a new plan has its parts to itself");
            let index = self.free_index();
            self.enter(Plan { index, serial: plan.serial, rank: plan.rank, ..part }, Vec::new())
        };
        plan.parts = std::mem::take(&mut plan.parts).into_iter().map(own).collect();
        self.enter(plan, replaced.map(|old| old.listeners).unwrap_or_default())
    }

    fn free_index(&mut self) -> u32 {
        self.free_indexes.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        })
    }

    fn enter(&mut self, mut plan: Plan, listeners: Vec<Listener>) -> Arc<Plan> {
        plan.takes().iter().for_each(|read| _ = self.readers.entry(*read).or_default().insert(plan.index));
        plan.gives().iter().for_each(|(made, _)| _ = self.writers.entry(*made).or_default().insert(plan.index));
        for (read, made) in plan.links() {
            self.made_from.entry(read).or_default().add(made);
            self.sources_of.entry(made).or_default().add(read);
        }
        plan.adapter().into_iter().for_each(|adapter| self.adapted.add(adapter.from));
        self.needs.0.add(plan.needs.time);
        self.needs.1.add(plan.needs.causes);
        self.needs.2.add(plan.needs.ancestry);
        plan.heading = Arc::new(plan.make_heading());
        let plan = Arc::new(plan);
        self.entries[plan.index as usize] = Some(Entry { plan: Arc::clone(&plan), listeners });
        plan
    }

    pub fn remove(&mut self, id: &StatementId) -> Option<Entry> {
        let plan = Arc::clone(&self.find(id)?.plan);
        self.by_name.remove(&id.to_lowercase());
        for private in &plan.private_types {
            self.layouts.remove(&private.0);
            self.readers.remove(&private.0);
        }
        plan.parts.iter().for_each(|part| drop(self.withdraw(part.index)));
        self.withdraw(plan.index)
    }

    fn withdraw(&mut self, index: u32) -> Option<Entry> {
        let entry = self.entries[index as usize].take()?;
        self.free_indexes.push(index);
        entry.plan.takes().iter().for_each(|read| _ = self.readers.get_mut(read).map(|readers| readers.remove(&index)));
        entry.plan.gives().iter().for_each(|(made, _)| _ = self.writers.entry(*made).or_default().remove(&index));
        for (read, made) in entry.plan.links() {
            self.made_from.entry(read).or_default().remove(&made);
            self.sources_of.entry(made).or_default().remove(&read);
        }
        entry.plan.adapter().into_iter().for_each(|adapter| self.adapted.remove(&adapter.from));
        self.needs.0.remove(&entry.plan.needs.time);
        self.needs.1.remove(&entry.plan.needs.causes);
        self.needs.2.remove(&entry.plan.needs.ancestry);
        Some(entry)
    }
}
