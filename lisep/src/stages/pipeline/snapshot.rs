//! All of an engine's state as bytes, and an engine from those bytes.
//!
//! A snapshot is a message. It is begun at the entrance, between two events, and each stage adds its state as the
//! message passes, so no stage stops for longer than its own copy takes.
//!
//! ```text
//! settings | catalog | entrance | From | Join | Select | ListenersManager
//! ```

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use super::Pipeline;
use crate::codec::{Decoded, Decoder, Encoder, Malformed, open_snapshot, seal_snapshot};
use crate::data::{ClauseManagerMessage, ItemKind, Payload, Snapshot};
use crate::error::Error;
use crate::journal::Snapshots;
use crate::model::{Listener, Settings};
use crate::plan::{Catalog, Layout, Plan, Request, Role, Source, TypeNames};
use crate::stages::listeners::ListenersManager;
use crate::time::NO_TIME;

impl Snapshots for Pipeline {
    fn snapshot(&self, is_last: bool, beside: &mut dyn FnMut()) -> Result<Vec<u8>, Error> {
        self.entrance.check_may_wait()?;
        let ((reply, answer), mut out) = (mpsc::channel(), Encoder::default());
        let catalog = self.catalog.lock();
        let plans = save_catalog(&catalog, out.put(&Settings::of(&self.config)));
        let mut gate = self.entrance.lock();
        if !is_last {
            gate.check_open()?;
        }
        beside();
        gate.save(&mut out);
        gate.post(ClauseManagerMessage::Evaluate(Payload::Snapshot(Box::new(Snapshot { plans, out, reply }))));
        if self.entrance.is_driven_by_callers {
            gate.count_a_message();
        }
        drop((gate, catalog));
        if self.entrance.is_driven_by_callers {
            // Unlike `drive`, a send rings no alarm, so no row from after the snapshot is delivered within this call.
            drop(self.to_from.send(ClauseManagerMessage::Evaluate(Payload::Barrier(mpsc::channel().0))));
        }
        self.wait_for(answer).map(|contents| seal_snapshot(&contents))
    }
}

impl Pipeline {
    /// Gives a new engine the state, and leaves its clock frozen.
    pub fn load(&self, snapshot: &[u8], listeners: Vec<Listener>) -> Result<(), Error> {
        let input = &mut open_snapshot(snapshot)?;
        input.get::<Settings>()?.check(&self.config)?;
        self.entrance.lock().freeze_clock(Some(NO_TIME));
        let plans = self.load_catalog(input, listeners)?;
        self.wait_for_delivery()?;
        // The stages are at rest, and no one else has the engine yet.
        self.entrance.lock().load(input)?;
        let names = Arc::clone(&self.catalog.lock().type_names);
        let old_windows = self.from_state.lock().load(&plans, &|name| names.find(name).ok_or(Malformed), input)?;
        self.clauses.iter().try_for_each(|stage| stage.load(&plans, input))?;
        let old_groups = self.select.load(&plans, input)?;
        self.from_state.lock().adopt(old_windows, &old_groups)?;
        ListenersManager::load(&plans, input)?;
        if !input.is_at_end() {
            return Err(Malformed.into());
        }
        if self.from_state.lock().clock().waiting() > 0 && !self.config.reorders() {
            return Err(Error::Invalid(
                "the stored state has events that wait for `lateness`, so that must be set".to_owned(),
            ));
        }
        Ok(())
    }

    /// Removes the statements that had expired, and lets the clock of a restored engine run.
    pub fn thaw(&self) -> Result<(), Error> {
        let mut expired = self.catalog.lock().plans();
        expired.retain(|plan| plan.has_expired.load(Ordering::Relaxed));
        self.through_entrance(|gate| gate.freeze_clock(None));
        expired.iter().try_for_each(|plan| self.remove(&plan.id, Some(plan.serial)))?;
        self.through_entrance(|gate| gate.advance(ItemKind::Advance, NO_TIME));
        Ok(())
    }

    fn load_catalog(&self, input: &mut Decoder, listeners: Vec<Listener>) -> Result<Vec<Arc<Plan>>, Error> {
        // Stored events are laid out by slot, so fields must have the slots that they had.
        let layouts: Vec<_> = input.list(|input| load_layout(&self.catalog.lock().type_names, input))?;
        self.catalog.lock().layouts.extend(layouts.iter().map(|layout| (layout.id, Arc::clone(layout))));
        let needs = self.catalog.lock().needs();
        self.through_entrance(|gate| gate.change_schema(layouts.clone(), needs));
        self.build(Request::new(&input.get::<Vec<String>>()?.join(";\n")))?;
        let mut names: Vec<String> = input.get()?;
        for _ in 0..input.number()? {
            let (name, is_named, rank) = input.get::<(String, bool, u64)>()?;
            self.catalog.lock().last_serial = rank.checked_sub(1).ok_or(Malformed)?;
            let (single, role) =
                (Some(Some(name.as_str().into())), Some(if is_named { Role::Named } else { Role::Unnamed }));
            self.build(Request { single, role, listeners: listeners.clone(), ..Request::new(input.text()?) })?;
            names.push(name);
        }
        let mut catalog = self.catalog.lock();
        (catalog.last_serial, catalog.numbered) = input.get()?;
        names.iter().map(|name| Ok(Arc::clone(&catalog.find(name).ok_or(Malformed)?.plan))).collect()
    }
}

/// The catalog is stored as text, and planned again when it is loaded.
///
/// Returns the plans whose state is stored: the tables', then the statements' in their order.
fn save_catalog(catalog: &Catalog, out: &mut Encoder) -> Vec<Arc<Plan>> {
    out.list(catalog.layouts.values(), |layout, out| {
        let fields = layout.fields.iter().filter(|_| layout.declared.is_none());
        out.put(&layout.name).list(fields, |field, out| _ = out.put(&field.name).put(&field.has_arrived.is_set()));
        out.put(&layout.is_read);
    });
    out.list(catalog.declarations(), |declaration, out| _ = out.text(declaration.text()));
    let (tables, mut statements): (Vec<_>, Vec<_>) =
        catalog.plans().into_iter().partition(|plan| matches!(plan.source, Source::Table(..)));
    statements.retain(|plan| plan.role != Role::Internal);
    out.list(&tables, |plan, out| _ = out.text(&plan.id));
    out.list(&statements, |plan, out| {
        _ = out.text(&plan.id).put(&(plan.role == Role::Named)).put(&plan.rank).text(&plan.written)
    });
    out.put(&catalog.last_serial).put(&catalog.numbered);
    [tables, statements].concat()
}

fn load_layout(names: &TypeNames, input: &mut Decoder) -> Decoded<Arc<Layout>> {
    let name = input.text()?;
    let mut layout = Layout::new(names.id(name).map_err(|_| Malformed)?, name);
    for (name, has_arrived) in input.get::<Vec<(String, bool)>>()? {
        let slot = layout.add_field(&name);
        if has_arrived {
            layout.fields[slot].has_arrived.set();
        }
    }
    layout.is_read = input.get()?;
    Ok(Arc::new(layout))
}
