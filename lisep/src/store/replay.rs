//! Giving an engine the inputs that came after its checkpoint.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::frame::{Place, Scanner};
use super::ledger::{Stream, Summary};
use super::{Journal, Store, records};
use crate::flow::ItemKind;
use crate::ingest::{Input, Submission, TypeId};
use crate::plan::Role;
use crate::{Error, Handle, StatementId};

pub struct Replay<'a> {
    engine: &'a Handle,
    store: &'a Store,
    /// By their names in lower case: the statements that have been left out, while the journal still has them.
    left_out: BTreeMap<String, Option<StatementId>>,
    /// The types that they would have made.
    unmade: BTreeSet<TypeId>,
}

pub struct Replayed {
    /// The journal has yet to be told that these are gone.
    pub left_out: Vec<StatementId>,
    /// The state is not what the journal alone would give.
    pub differs: bool,
}

impl<'a> Replay<'a> {
    /// The engine's state has seen the first `inputs_seen` of all inputs.
    pub fn run(
        engine: &'a Handle,
        store: &'a Store,
        frames: Range<Place>,
        inputs_seen: u64,
    ) -> Result<Replayed, Error> {
        let mut replay = Self { engine, store, left_out: BTreeMap::new(), unmade: BTreeSet::new() };
        replay.leave_out()?;
        let mut scanner = Scanner::new(&store.medium, frames.start);
        let has_news = |summary: &Summary| summary.inputs.1 > 0 && summary.inputs.0 + summary.inputs.1 > inputs_seen;
        while let Some(frame) = scanner.next_before(frames.end, has_news)? {
            if frame.body.is_empty() {
                continue;
            }
            let inputs = records::inputs(&frame.body).map_err(|_| scanner.damage_at(frame.place))?;
            for input in inputs.into_iter().skip(inputs_seen.saturating_sub(frame.summary.inputs.0) as usize) {
                let outcome = replay.apply(&input);
                store.journal.check()?;
                outcome.map_err(|error| {
                    Error::Invalid(format!("the journal cannot be replayed with these functions and settings: {error}"))
                })?;
            }
        }
        engine.flush()?;
        for name in store.settings.left_out.iter().filter(|name| !replay.left_out.contains_key(&name.to_lowercase())) {
            log::warn!("{} has no statement `{name}` to leave out", store.medium.describe(""));
        }
        let differs = replay.number_on_from_the_journal() || !replay.left_out.is_empty();
        Ok(Replayed { left_out: replay.left_out.into_values().flatten().collect(), differs })
    }

    fn leave_out(&mut self) -> Result<(), Error> {
        for name in &self.store.settings.left_out {
            let plan = self.engine.shared.catalog.lock().find(name).map(|entry| Arc::clone(&entry.plan));
            if let Some(plan) = plan.filter(|plan| plan.role != Role::Internal) {
                self.engine.remove_statement(&plan.id)?;
                self.engine.flush()?;
                self.left_out.insert(plan.id.to_lowercase(), Some(plan.id.clone()));
                self.unmade.extend(plan.produces.iter().map(|(made, _)| *made));
            }
        }
        self.note_starved();
        Ok(())
    }

    fn note_starved(&self) {
        let catalog = self.engine.shared.catalog.lock();
        let (mut lacking, mut unvisited) = (BTreeSet::new(), Vec::from_iter(self.unmade.iter().copied()));
        while let Some(event_type) = unvisited.pop() {
            if lacking.insert(event_type) {
                self.store.journal.starved.lock().extend(catalog.readers(event_type).map(|plan| plan.rank));
                unvisited.extend(catalog.made_from(event_type));
            }
        }
    }

    fn apply(&mut self, input: &Input) -> Result<(), Error> {
        let engine = self.engine;
        let send = |name: &str, time, fields, how| {
            engine.through_entrance(|gate| {
                gate.freeze_clock(Some(time));
                gate.type_id(name).and_then(|id| gate.send(id, fields, how))
            })
        };
        match input {
            Input::Event { event_type, time, tag, fields } => {
                let identity = Journal::identity(event_type, fields);
                identity.into_iter().for_each(|identity| self.store.journal.remember(identity));
                send(event_type, *time, fields, Submission { tag: *tag, ..Submission::EVENT })
            }
            Input::Deletion { table, time, key } => {
                send(table, *time, key, Submission { kind: ItemKind::Delete, ..Submission::EVENT })
            }
            Input::Rejected { event_type, fields } => {
                engine.sender(event_type).map(|sender| drop(sender.time_of(fields)))
            }
            Input::Advance(time) => engine.through_entrance(|gate| {
                gate.freeze_clock(Some(*time));
                gate.make_room(Submission::EVENT.patience).map(|()| gate.advance(ItemKind::Advance, *time))
            }),
            Input::Script { request, last_serial } => {
                engine.shared.catalog.lock().last_serial = *last_serial;
                engine.build(request.clone()).and_then(|_| self.leave_out())
            }
            Input::RemoveStatement(id) => match self.left_out.get_mut(&id.to_lowercase()).and_then(Option::take) {
                Some(_) => Ok(()),
                None => engine.remove_statement(id),
            },
            Input::RemoveDeclaration(kind, name) => engine.remove_declaration(*kind, name),
        }
    }

    /// A statement may have made other rows than it has stored, if one that fed it was left out, or an earlier release
    /// ran it. Tells whether any has.
    fn number_on_from_the_journal(&self) -> bool {
        let plans = self.engine.shared.catalog.lock().plans();
        let (state, starved) = (self.store.journal.state.lock(), self.store.journal.starved.lock());
        let behind = plans.iter().filter(|plan| {
            let stored = state.ledger.count(&Stream::Statement(plan.rank));
            if starved.contains(&plan.rank) {
                plan.rows_delivered.store(stored, Ordering::Relaxed);
            }
            plan.rows_delivered.fetch_max(stored, Ordering::Relaxed) < stored
        });
        behind.count() > 0
    }
}
