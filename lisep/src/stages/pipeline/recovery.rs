//! Starting an engine on a journal: its checkpoint, and then the inputs that came after it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Ending, Opened, Pipeline};
use crate::codec::open_snapshot;
use crate::data::{Input, Succession};
use crate::error::Error;
use crate::journal::{Journal, Medium, Recovery, Storage, Stream};
use crate::model::{Config, Settings, StatementId};
use crate::plan::TypeId;
use crate::stages::builder::plan;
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
            left_out.into_iter().for_each(|id| {
                journal.add_input(&Input::RemoveStatement(id, Succession::Silent), engine.entrance.lock().newest())
            });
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
                self.remove(&plan.id, &Succession::Silent)?;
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

    fn remove(&self, id: &StatementId, succession: &Succession) -> Result<(), Error> {
        self.engine.change_directly(|changing| changing.remove(id, None, succession.clone()).map(drop))
    }

    fn apply(&mut self, input: &Input) -> Result<(), Error> {
        let engine = self.engine;
        if let Input::Event { event_type, fields, adapter: None | Some(0), .. } = input {
            Journal::identity(event_type, fields).into_iter().for_each(|identity| self.journal.remember(identity));
        }
        match input {
            Input::Script { request, last_serial, succession, .. } => {
                engine.change_directly(|changing| {
                    changing.catalog.last_serial = *last_serial;
                    changing.add(plan(changing.catalog, request)?, request, succession.clone())
                })?;
                self.leave_out()
            }
            Input::RemoveStatement(id, succession) => {
                match self.left_out.get_mut(&id.to_lowercase()).and_then(Option::take) {
                    Some(_) => Ok(()),
                    None => self.remove(id, succession),
                }
            }
            Input::RemoveDeclaration(kind, name) => engine.undeclare(*kind, name),
            Input::Rewind(rewind, refill) => engine.change_directly(|changing| {
                changing.rewind(*rewind, refill);
                Ok(())
            }),
            _ => engine.through_entrance(|gate| gate.replay(input, NEVER)),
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
