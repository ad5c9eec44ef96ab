//! The StatementManager: it keeps the catalog, and puts each change between two events.
//!
//! It never waits for the clause stages, so a listener can create and remove statements.

use std::sync::Arc;

use parking_lot::Mutex;

use super::changing::Changing;
use super::entrance::Entrance;
use crate::data::{ClauseManagerMessage, Input, StatementManagerMessage, Succession};
use crate::error::Error;
use crate::model::{DeclarationKind, StatementId, StatementInfo};
use crate::plan::{Catalog, Change, Layout, Plan, Request, RulePlan, Source};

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
        Changing { catalog: &mut catalog, gate: &mut self.entrance.lock() }.add(change, request, Succession::Cold)
    }

    fn remove(&self, id: &StatementId, serial: Option<u64>) -> Result<(), Error> {
        let mut catalog = self.catalog.lock();
        let removed =
            Changing { catalog: &mut catalog, gate: &mut self.entrance.lock() }.remove(id, serial, Succession::Cold);
        // A listener's destructor is the host's code, which must not run under the locks.
        drop(catalog);
        removed.map(drop)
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
