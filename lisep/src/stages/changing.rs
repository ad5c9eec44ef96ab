//! What the StatementManager sends through the entrance when statements come, go or take over from others.

use std::sync::Arc;

use super::entrance::Gate;
use crate::data::{ClauseManagerMessage, Input, ItemKind, Payload, Refill, Succession, Swap};
use crate::error::Error;
use crate::model::{Notice, NoticeKind, StatementId, StatementInfo};
use crate::plan::{Catalog, Change, Entry, Layout, Plan, Request, Role};
use crate::time::NO_TIME;

/// With both locked, all that it does falls between the same two events.
pub struct Changing<'a, 'g> {
    pub catalog: &'a mut Catalog,
    pub gate: &'a mut Gate<'g>,
}

impl Changing<'_, '_> {
    pub fn add(
        &mut self,
        change: Change,
        request: &Request,
        succession: Succession,
    ) -> Result<Vec<StatementInfo>, Error> {
        let Self { catalog, gate } = self;
        gate.check_open()?;
        if !request.is_internal() {
            gate.check_writable()?;
        }
        let refill = if let Succession::Warm(refill) = &succession { Some(refill) } else { None };
        let replaced: Vec<_> =
            change.plans.iter().filter_map(|plan| Some(Arc::clone(&catalog.find(&plan.id)?.plan))).collect();
        // The journal must have the time of the hand-over before the change. A refill has been brought up to it.
        if !replaced.is_empty() && refill.is_none() {
            gate.advance(ItemKind::Advance, NO_TIME);
        }

        let layouts: Vec<_> = change.layouts.into_values().map(Arc::new).collect();
        let gain = |new: &Arc<Layout>| {
            let old = catalog
                .layouts
                .get(&new.id)
                .filter(|old| old.declared.is_some() && old.fields.len() < new.fields.len())?;
            Some((Arc::clone(new), old.fields.len()))
        };
        let widened: Vec<_> = layouts.iter().filter_map(gain).collect();
        layouts.iter().for_each(|layout| catalog.set_layout(layout));
        let rows: Vec<_> = change.rows.into_iter().filter(|(table, row)| catalog.declare_row(*table, row)).collect();
        if !request.is_internal() {
            gate.record(|| Input::Script {
                request: request.clone(),
                last_serial: catalog.last_serial,
                succession: succession.clone(),
                rows: rows.iter().map(|(table, row)| (catalog.layouts[table].name.clone(), row.clone())).collect(),
            });
        }
        catalog.contexts.extend(change.contexts);
        catalog.hierarchies.extend(change.hierarchies);
        catalog.numbered = change.numbered;
        let plans: Vec<_> = change.plans.into_iter().map(|plan| catalog.add(plan)).collect();

        let swap = refill.map(|refill| self.begin_swap(refill));
        let Self { catalog, gate } = self;
        for old in &replaced {
            let hands_over = match succession {
                Succession::Silent => !old.is_alarm(),
                Succession::Cold => true,
                // The events of its open windows are in the new one's.
                Succession::Warm(_) => old.is_alarm(),
            };
            old.with_parts().filter(|_| hands_over).for_each(|own| gate.give_turn(ItemKind::HandOver, own.index));
        }
        replaced.iter().flat_map(|old| &old.parts).for_each(|part| gate.post(ClauseManagerMessage::Revoke(part.index)));
        gate.set_adapters(catalog.adaptations());
        gate.change_schema(layouts, catalog.needs());
        let with_parts = plans.iter().flat_map(|plan| plan.parts.iter().chain([plan]));
        with_parts.for_each(|plan| gate.post(ClauseManagerMessage::Store(Arc::clone(plan))));
        for info in &change.infos {
            let Some(entry) = catalog.find_mut(info.id()) else { continue };
            *entry.plan.written.lock() = Arc::clone(&info.text);
            for listener in &request.listeners {
                entry.listeners.push(listener.clone());
                gate.post(ClauseManagerMessage::AddListener(Some(entry.plan.index), listener.clone()));
            }
        }
        gate.fill(rows.iter().map(|(table, row)| (*table, row)));
        swap.into_iter().for_each(|swap| self.end_swap(swap));
        // A recovery finds those changes in the journal.
        if !self.gate.is_frozen() {
            self.follow_new_fields(&widened);
        }
        Ok(change.infos)
    }

    /// With a serial number, only that very statement is removed.
    pub fn remove(
        &mut self,
        id: &StatementId,
        serial: Option<u64>,
        succession: Succession,
    ) -> Result<Option<Entry>, Error> {
        let Self { catalog, gate } = self;
        let is_meant = |plan: &Plan| serial.map_or(plan.role != Role::Internal, |serial| serial == plan.serial);
        let plan = catalog.find(id).map(|entry| Arc::clone(&entry.plan)).filter(|plan| is_meant(plan));
        let plan = plan.ok_or_else(|| Error::UnknownStatement(id.to_string()))?;
        if serial.is_none() {
            gate.check_open()?;
            gate.check_writable()?;
        }
        if plan.is_alarm() && matches!(succession, Succession::Cold) {
            gate.advance(ItemKind::Advance, NO_TIME);
            gate.give_turn(ItemKind::HandOver, plan.index);
        }
        let removed = catalog.remove(id);
        if plan.role != Role::Internal {
            gate.record(|| Input::RemoveStatement(id.clone(), succession));
        }
        plan.with_parts().for_each(|own| gate.post(ClauseManagerMessage::Revoke(own.index)));
        gate.set_adapters(catalog.adaptations());
        gate.change_schema(Vec::new(), catalog.needs());
        if let Some(warning) = catalog.warning_of_losing(&plan).filter(|_| serial.is_none() && !gate.is_frozen()) {
            gate.notify(
                Notice::new(NoticeKind::Warning, format!("it has been removed, and {warning}")).about(&plan.id),
            );
        }
        Ok(removed)
    }

    #[cfg(feature = "store")]
    pub fn rewind(&mut self, rewind: crate::plan::Rewind, refill: &Arc<Refill>) {
        self.gate.record(|| Input::Rewind(rewind, Arc::clone(refill)));
        self.catalog.rewinds.push(rewind);
        refill.clock.iter().for_each(|(_, time)| self.gate.put_clock_back(*time));
        self.gate.change_schema(Vec::new(), self.catalog.needs());
        let swap = self.begin_swap(refill);
        let alarms = swap.plans.iter().filter(|(_, plan)| plan.is_alarm());
        alarms.for_each(|(_, plan)| self.gate.give_turn(ItemKind::HandOver, plan.index));
        self.end_swap(swap);
    }

    /// A recovery may have left some of the statements out.
    fn begin_swap(&mut self, refill: &Arc<Refill>) -> Arc<Swap> {
        let names = refill.statements.iter().map(|own| &own.name).enumerate();
        let plans = names.filter_map(|(place, name)| Some((place, Arc::clone(&self.catalog.find(name)?.plan))));
        let swap = Arc::new(Swap { refill: Arc::clone(refill), plans: plans.collect() });
        self.gate.post(ClauseManagerMessage::Evaluate(Payload::BeginSwap(Arc::clone(&swap))));
        swap
    }

    fn end_swap(&mut self, swap: Arc<Swap>) {
        swap.refill.lineage.iter().for_each(|lineage| self.gate.adopt_lineage(&lineage.0));
        self.gate.post(ClauseManagerMessage::Evaluate(Payload::EndSwap(Arc::clone(&swap))));
        swap.plans.iter().for_each(|(_, plan)| self.gate.give_turn(ItemKind::TakeOver, plan.index));
    }
}
