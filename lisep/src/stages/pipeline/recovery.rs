//! Starting an engine on a journal: its checkpoint, and then the inputs that came after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Ending, Opened, Pipeline};
use crate::codec::open_snapshot;
use crate::data::{Input, ItemKind};
use crate::error::Error;
use crate::journal::{Journal, Medium, Recovery, Storage, Stream};
use crate::model::{Config, Settings, StatementId};
use crate::plan::TypeId;
use crate::stages::{Patience, Submission};
use crate::time::NEVER;

impl Pipeline {
    /// Its clock is still frozen.
    pub fn recover(config: Config, storage: Storage, medium: Arc<dyn Medium>) -> Result<Arc<Self>, Error> {
        config.check()?;
        let empty =
            || Self::start(config.clone().all_threads(0), None)?.finish(Ending::Suspension)?.ok_or(Error::Closed);
        let (journal, recovery) = Journal::open(storage, medium, empty)?;
        let stored: Settings = open_snapshot(&recovery.snapshot)?.get()?;
        stored.check(&config)?;
        // The inputs must give the rows that they gave, so they are replayed under the settings that they had.
        let has_new_settings = stored != Settings::of(&config);
        let mut engine = Self::start(stored.applied_to(config.clone()), Some(Arc::clone(&journal)))?;
        let recovered = (|| {
            engine.load_with(Opened::of(&recovery.snapshot)?, &mut |read| journal.read_keys(read), true, Vec::new())?;
            journal.cut_off_torn_frame(&recovery)?;
            // Rows that had not reached the disk go there as they are made, as they would have.
            journal.start_writer()?;
            let (left_out, differs) = Replay::run(&engine, &journal, &recovery)?;
            if has_new_settings {
                let (state, next) = (engine.snapshot(false)?, Self::start(config, Some(Arc::clone(&journal)))?);
                drop(std::mem::replace(&mut engine, next).finish(Ending::Abandonment));
                engine.load(&state, Vec::new())?;
                engine.flush()?;
            }
            left_out.into_iter().for_each(|id| journal.add_input(&Input::RemoveStatement(id)));
            journal.end_recovery();
            journal.start_upkeep(engine.clone())?;
            if has_new_settings || differs { journal.checkpoint(&*engine, false) } else { Ok(()) }
        })();
        recovered.inspect_err(|_| {
            drop(engine.finish(Ending::Abandonment));
            drop(journal.close(&*engine, false));
        })?;
        Ok(engine)
    }
}

struct Replay<'a> {
    engine: &'a Pipeline,
    journal: &'a Journal,
    /// By their names in lower case: the statements that have been left out, while the journal still has them.
    left_out: BTreeMap<String, Option<StatementId>>,
    /// The types that they would have made.
    unmade: BTreeSet<TypeId>,
}

impl<'a> Replay<'a> {
    /// Returns the statements that the journal has yet to be told are gone, and whether the state is not what the
    /// journal alone would give.
    fn run(engine: &'a Pipeline, journal: &'a Journal, from: &Recovery) -> Result<(Vec<StatementId>, bool), Error> {
        let mut replay = Self { engine, journal, left_out: BTreeMap::new(), unmade: BTreeSet::new() };
        replay.leave_out()?;
        journal.replay(from, |input| {
            let outcome = replay.apply(input);
            journal.check()?;
            outcome.map_err(|error| {
                Error::Invalid(format!("the journal cannot be replayed with these functions and settings: {error}"))
            })
        })?;
        engine.flush()?;
        for name in journal.settings.left_out.iter().filter(|name| !replay.left_out.contains_key(&name.to_lowercase()))
        {
            log::warn!("{} has no statement `{name}` to leave out", journal.describe());
        }
        let differs = replay.number_on_from_the_journal() || !replay.left_out.is_empty();
        Ok((replay.left_out.into_values().flatten().collect(), differs))
    }

    fn leave_out(&mut self) -> Result<(), Error> {
        for name in &self.journal.settings.left_out {
            let plan = self.engine.catalog.lock().statement(name).cloned();
            if let Ok(plan) = plan {
                self.engine.remove(&plan.id, None)?;
                self.engine.flush()?;
                self.left_out.insert(plan.id.to_lowercase(), Some(plan.id.clone()));
                self.unmade.extend(plan.gives().map(|(made, _)| *made));
            }
        }
        self.note_starved();
        Ok(())
    }

    fn note_starved(&self) {
        let catalog = self.engine.catalog.lock();
        let (mut lacking, mut unvisited) = (BTreeSet::new(), Vec::from_iter(self.unmade.iter().copied()));
        while let Some(event_type) = unvisited.pop() {
            if lacking.insert(event_type) {
                self.journal.starved.lock().extend(catalog.readers(event_type).map(|plan| plan.rank));
                unvisited.extend(catalog.made_from(event_type));
            }
        }
    }

    fn apply(&mut self, input: &Input) -> Result<(), Error> {
        let engine = self.engine;
        let send = |name: &str, time, fields, kind, tag, (adapter, horizon): (_, Option<i64>)| {
            engine.through_entrance(|gate| {
                gate.freeze_clock(Some(time));
                let id = gate.type_id(name)?;
                let how = Submission { kind, tag, adapter, ..Submission::of(id) };
                match gate.with_horizon(horizon.unwrap_or(NEVER), |gate| gate.send(fields, &how)) {
                    // Some of its rows may have been rejected the first time too.
                    Err(Error::Rejected(_)) if gate.is_adapted(id) => Ok(()),
                    outcome => outcome,
                }
            })
        };
        match input {
            Input::Event { event_type, time, tag, fields, adapter, horizon } => {
                let identity = Journal::identity(event_type, fields);
                identity
                    .into_iter()
                    .filter(|_| adapter.is_none_or(|rank| rank == 0))
                    .for_each(|identity| self.journal.remember(identity));
                send(event_type, *time, fields, ItemKind::Event, *tag, (*adapter, *horizon))
            }
            Input::Deletion { table, time, key } => send(table, *time, key, ItemKind::Delete, 0, (None, None)),
            Input::Rejected { event_type, fields } => {
                engine.through_entrance(|gate| gate.type_id(event_type).map(|id| drop(gate.time_of(id, fields))))
            }
            Input::Advance(time) => engine.through_entrance(|gate| {
                gate.freeze_clock(Some(*time));
                gate.make_room(Patience::Wait).map(|()| gate.advance(ItemKind::Advance, *time))
            }),
            Input::Script { request, last_serial } => {
                engine.catalog.lock().last_serial = *last_serial;
                engine.build(request.clone()).and_then(|_| self.leave_out())
            }
            Input::RemoveStatement(id) => match self.left_out.get_mut(&id.to_lowercase()).and_then(Option::take) {
                Some(_) => Ok(()),
                None => engine.remove(id, None),
            },
            Input::RemoveDeclaration(kind, name) => engine.undeclare(*kind, name),
        }
    }

    /// A statement may have made other rows than it has stored, if one that fed it was left out, or an earlier release
    /// ran it. Tells whether any has.
    fn number_on_from_the_journal(&self) -> bool {
        let plans = self.engine.catalog.lock().plans();
        let starved = self.journal.starved.lock().clone();
        let behind = plans.iter().filter(|plan| {
            let stored = self.journal.count(&Stream::Statement(plan.rank));
            if starved.contains(&plan.rank) {
                plan.rows_delivered.store(stored, Ordering::Relaxed);
            }
            plan.rows_delivered.fetch_max(stored, Ordering::Relaxed) < stored
        });
        behind.count() > 0
    }
}
