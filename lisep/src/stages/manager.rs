//! The StatementManager: it keeps the catalog, and puts each change between two events.
//!
//! It never waits for the clause stages, so a listener can create and remove statements.

use std::sync::Arc;

use parking_lot::Mutex;

use super::entrance::Entrance;
use crate::data::{ClauseManagerMessage, Input, ItemKind, StatementManagerMessage};
use crate::error::Error;
use crate::model::{DeclarationKind, StatementId, StatementInfo};
use crate::plan::{Catalog, Change, Layout, Plan, Request, Role, RulePlan, Source};
use crate::time::NO_TIME;

/// The catalog is locked before the entrance.
pub struct StatementManager {
    pub catalog: Arc<Mutex<Catalog>>,
    pub entrance: Arc<Entrance>,
}

impl StatementManager {
    pub fn handle(&self, message: StatementManagerMessage) {
        match message {
            StatementManagerMessage::AddStatement(change, request, reply) => {
                drop(reply.send(self.add(*change, &request)))
            }
            StatementManagerMessage::RemoveDeclaration(kind, name, reply) => {
                drop(reply.send(self.undeclare(kind, &name)))
            }
            StatementManagerMessage::RemoveStatement(id, serial, reply) => drop(reply.send(self.remove(&id, serial))),
        }
    }

    fn add(&self, change: Change, request: &Request) -> Result<Vec<StatementInfo>, Error> {
        let mut catalog = self.catalog.lock();
        let mut gate = self.entrance.lock();
        gate.check_open()?;
        if !request.is_internal() {
            gate.check_writable()?;
        }
        if change.plans.iter().any(|plan| catalog.find(&plan.id).is_some()) {
            // The journal must have the time of the hand-over before the change.
            gate.advance(ItemKind::Advance, NO_TIME);
        }
        if !request.is_internal() {
            gate.record(|| Input::Script { request: request.clone(), last_serial: catalog.last_serial });
        }
        let layouts: Vec<_> = change.layouts.into_values().map(Arc::new).collect();
        catalog.layouts.extend(layouts.iter().map(|layout| (layout.id, Arc::clone(layout))));
        catalog.contexts.extend(change.contexts);
        catalog.hierarchies.extend(change.hierarchies);
        catalog.numbered = change.numbered;

        let (mut plans, mut old_parts) = (Vec::new(), Vec::new());
        for plan in change.plans {
            if let Some(replaced) = catalog.find(&plan.id) {
                replaced.plan.with_parts().for_each(|own| gate.hand_over(own.index));
                old_parts.extend(replaced.plan.parts.iter().map(|part| part.index));
            }
            plans.push(catalog.add(plan));
        }
        old_parts.into_iter().for_each(|index| gate.post(ClauseManagerMessage::Revoke(index)));
        gate.set_adapters(catalog.adaptations());
        gate.change_schema(layouts, catalog.needs());
        let with_parts = plans.iter().flat_map(|plan| plan.parts.iter().chain([plan]));
        with_parts.for_each(|plan| gate.post(ClauseManagerMessage::Store(Arc::clone(plan))));
        for info in &change.infos {
            let Some(entry) = catalog.find_mut(info.id()) else { continue };
            for listener in &request.listeners {
                entry.listeners.push(listener.clone());
                gate.post(ClauseManagerMessage::AddListener(Some(entry.plan.index), listener.clone()));
            }
        }
        gate.fill(change.rows.iter().filter(|(table, row)| catalog.declare_row(*table, row)));
        Ok(change.infos)
    }

    fn remove(&self, id: &StatementId, serial: Option<u64>) -> Result<(), Error> {
        let mut catalog = self.catalog.lock();
        let is_meant = |plan: &Plan| serial.map_or(plan.role != Role::Internal, |serial| serial == plan.serial);
        let index = catalog.find(id).map(|entry| &entry.plan).filter(|plan| is_meant(plan)).map(|plan| plan.index);
        let index = index.ok_or_else(|| Error::UnknownStatement(id.to_string()))?;
        let mut gate = self.entrance.lock();
        if serial.is_none() {
            gate.check_open()?;
            gate.check_writable()?;
        }
        let removed = catalog.remove(id);
        if removed.as_ref().is_some_and(|entry| entry.plan.role != Role::Internal) {
            gate.record(|| Input::RemoveStatement(id.clone()));
        }
        let parts = removed.iter().flat_map(|entry| &entry.plan.parts).map(|part| part.index);
        parts.chain([index]).for_each(|index| gate.post(ClauseManagerMessage::Revoke(index)));
        gate.set_adapters(catalog.adaptations());
        gate.change_schema(Vec::new(), catalog.needs());
        // A listener's destructor is the host's code, which must not run under these locks.
        drop((gate, catalog));
        drop(removed);
        Ok(())
    }

    fn undeclare(&self, kind: DeclarationKind, name: &str) -> Result<(), Error> {
        let mut catalog = self.catalog.lock();
        let key = name.to_lowercase();
        if !catalog.declarations().iter().any(|known| known.kind() == kind && known.name().to_lowercase() == key) {
            return Err(Error::Invalid(format!("`{name}` is not declared as that")));
        }
        let event_type =
            catalog.type_names.find(name).filter(|_| matches!(kind, DeclarationKind::Type | DeclarationKind::Table));
        let (rows, user) = match (kind, event_type) {
            (_, Some(id)) => {
                let all = catalog.readers(id).chain(catalog.writers(id)).cloned();
                let (rows, users): (Vec<_>, Vec<_>) = all.partition(|plan| matches!(plan.source, Source::Table(..)));
                let contexts = catalog
                    .contexts
                    .values()
                    .filter(|context| context.triggers().any(|trigger| trigger.event_type == id));
                let context = contexts.map(|context| context.name.clone()).min();
                (rows, users.first().map(|plan| plan.id.to_string()).or(context))
            }
            (DeclarationKind::Context, _) => {
                let is_meant = |rule: &RulePlan| rule.scoping.context.iter().any(|own| own.name.to_lowercase() == key);
                let is_in_it = |plan: &&Arc<Plan>| matches!(&plan.source, Source::Rule(rule) if is_meant(rule));
                (Vec::new(), catalog.plans().iter().find(is_in_it).map(|plan| plan.id.to_string()))
            }
            _ => return Err(Error::Invalid("a hierarchy cannot be removed".to_owned())),
        };
        if let Some(user) = user {
            return Err(Error::Invalid(format!("`{name}` is in use by `{user}`; remove that first")));
        }
        let mut gate = self.entrance.lock();
        gate.check_open()?;
        gate.check_writable()?;
        gate.record(|| Input::RemoveDeclaration(kind, name.to_owned()));
        for plan in rows {
            catalog.remove(&plan.id);
            gate.post(ClauseManagerMessage::Revoke(plan.index));
        }
        match event_type.map(|id| Arc::new(Layout::new(id, name))) {
            Some(undeclared) => {
                catalog.declared_rows.remove(&undeclared.id);
                catalog.layouts.insert(undeclared.id, Arc::clone(&undeclared));
                gate.change_schema(vec![undeclared], catalog.needs());
            }
            None => drop(catalog.contexts.remove(&key)),
        }
        Ok(())
    }
}
