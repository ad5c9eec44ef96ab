//! The StatementManager: it keeps the catalog, and puts each change between two events.
//!
//! It never waits for the clause stages, so a listener can create and remove statements.

use std::sync::Arc;

use crate::api::Shared;
use crate::flow::{ClauseManagerMessage, StatementManagerMessage};
use crate::plan::{Change, Role};
use crate::{Error, StatementId, StatementInfo};

pub fn handle(shared: &Shared, message: StatementManagerMessage) {
    match message {
        StatementManagerMessage::AddStatement(change, reply) => drop(reply.send(add(shared, *change))),
        StatementManagerMessage::RemoveStatement(id, serial, reply) => drop(reply.send(remove(shared, &id, serial))),
    }
}

fn add(shared: &Shared, change: Change) -> Result<Vec<StatementInfo>, Error> {
    let mut catalog = shared.catalog.lock();
    let mut gate = shared.entrance.lock(shared);
    gate.check_open()?;
    let layouts: Vec<_> = change.layouts.into_values().map(Arc::new).collect();
    catalog.layouts.extend(layouts.iter().map(|layout| (layout.id, Arc::clone(layout))));
    catalog.contexts.extend(change.contexts);
    catalog.hierarchies.extend(change.hierarchies);
    catalog.numbered = change.numbered;

    let mut plans = Vec::new();
    for plan in change.plans {
        if let Some(replaced) = catalog.find(&plan.id) {
            gate.retire(replaced.plan.slot);
        }
        plans.push(catalog.add(plan));
    }
    gate.change_schema(layouts, catalog.needs(&shared.config));
    plans.into_iter().for_each(|plan| gate.post(ClauseManagerMessage::Store(plan)));
    for info in &change.infos {
        let Some(entry) = catalog.find_mut(info.id()) else { continue };
        for listener in &change.listeners {
            entry.listeners.push(listener.clone());
            gate.post(ClauseManagerMessage::AddListener(Some(entry.plan.slot), listener.clone()));
        }
    }
    Ok(change.infos)
}

fn remove(shared: &Shared, id: &StatementId, serial: Option<u64>) -> Result<(), Error> {
    let mut catalog = shared.catalog.lock();
    let is_meant =
        |plan: &crate::plan::Plan| serial.map_or(plan.role != Role::Internal, |serial| serial == plan.serial);
    let slot = catalog.find(id).map(|entry| &entry.plan).filter(|plan| is_meant(plan)).map(|plan| plan.slot);
    let slot = slot.ok_or_else(|| Error::UnknownStatement(id.to_string()))?;
    let mut gate = shared.entrance.lock(shared);
    if serial.is_none() {
        gate.check_open()?;
    }
    let removed = catalog.remove(id);
    gate.post(ClauseManagerMessage::Revoke(slot));
    gate.change_schema(Vec::new(), catalog.needs(&shared.config));
    // A listener's destructor is the host's code, which must not run under these locks.
    drop((gate, catalog));
    drop(removed);
    Ok(())
}
