//! A second engine, with no threads and no listeners, that runs some statements on the journal until it has caught up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;

use super::catalog::save_catalog;
use super::{Ending, Pipeline};
use crate::codec::{Decoder, Encoder};
use crate::data::{ClauseManagerMessage, Input, ItemKind, Refill};
use crate::error::Error;
use crate::journal::{Journal, Past, Stream, Stretch};
use crate::keyed::Keyed;
use crate::model::{DeclarationKind, Listener, NoticeKind, StateChange};
use crate::plan::{Catalog, Plan, Rewind, Source, TypeId};
use crate::time::{DAY, NEVER, NO_TIME, Timestamp, micros};
use crate::value::Record;

/// With so few inputs to go, senders can wait for the rest.
const NEARLY_CAUGHT_UP: u64 = 2000;
/// Input that comes faster than it is replayed must wait some time.
const MOST_PASSES: usize = 16;
const MOST_DOUBTS: usize = 10;

pub struct Rehearsal<'a> {
    live: &'a Pipeline,
    journal: &'a Journal,
    pub engine: Arc<Pipeline>,
    /// The types that its statements take, and the tables among them.
    wanted: BTreeSet<TypeId>,
    tables: BTreeSet<TypeId>,
    /// The tables that start as they are now, since retention has taken their older rows.
    guessed: BTreeSet<TypeId>,
    has_guessed_wrong: bool,
    rewinds: Vec<Rewind>,
    inputs_at_start: u64,
    /// The live clock has taken none of those after this time.
    latest_at_start: i64,
    since: Option<i64>,
    events: u64,
    rejected: u64,
    first_rejection: Option<String>,
    /// The live engine has told of late events, if it goes by time.
    has_told_of_late: bool,
    noticed: Arc<Mutex<Noticed>>,
}

#[derive(Default)]
struct Noticed {
    first_limit: Option<String>,
    late: u64,
    doubts: Vec<String>,
}

impl<'a> Rehearsal<'a> {
    /// It has all declarations, and these statements. Adapters come too, since their rows move the clock.
    pub fn of(live: &'a Pipeline, journal: &'a Journal, catalog: &Catalog, plans: &[Arc<Plan>]) -> Result<Self, Error> {
        let (ranks, mut stored) = (BTreeSet::from_iter(plans.iter().map(|plan| plan.rank)), Encoder::default());
        save_catalog(catalog, |plan| ranks.contains(&plan.rank) || plan.adapter().is_some(), &mut stored);
        live.entrance.lock().save_time_readers(&mut stored);

        let (engine, rewinds) = (Pipeline::start(live.config.for_rehearsal(), None)?, catalog.rewinds.clone());
        let own = Self {
            live,
            journal,
            engine,
            wanted: BTreeSet::new(),
            tables: BTreeSet::new(),
            guessed: BTreeSet::new(),
            has_guessed_wrong: false,
            rewinds,
            inputs_at_start: 0,
            latest_at_start: NEVER,
            since: None,
            events: 0,
            rejected: 0,
            first_rejection: None,
            has_told_of_late: catalog.needs().time,
            noticed: Arc::default(),
        };

        let (noticed, input) = (Arc::clone(&own.noticed), &mut Decoder::new(&stored.bytes));
        let listener = Listener::of_notices(move |notice| {
            let mut noticed = noticed.lock();
            match notice.kind() {
                NoticeKind::Limit => _ = noticed.first_limit.get_or_insert_with(|| notice.to_string()),
                NoticeKind::Late => noticed.late += 1,
                NoticeKind::Warning if noticed.doubts.len() < MOST_DOUBTS => noticed.doubts.push(notice.to_string()),
                _ => {}
            }
        });
        own.engine.entrance.lock().freeze_clock(Some(NO_TIME));
        own.engine.post(ClauseManagerMessage::AddListener(None, listener))?;
        own.engine.load_catalog(input, Vec::new())?;
        own.engine.entrance.lock().load_time_readers(input)?;
        Ok(own)
    }

    /// How far back these plans and those that feed them need events.
    pub fn reach_of(&self, plans: &[Arc<Plan>]) -> Option<i64> {
        let catalog = self.engine.catalog.lock();
        let feeders = catalog.feeders(plans.iter().map(|plan| &**plan));
        let fills_table =
            |plan: &Arc<Plan>| plan.gives().is_some_and(|(id, _)| catalog.layouts[id].table_key().is_some());
        let margin = (!feeders.iter().any(fills_table)).then(|| micros(self.live.config.lateness) + 1)?;
        feeders.iter().chain(plans).try_fold(margin, |sum, plan| sum.checked_add(plan.reach()?))
    }

    /// Replays nearly all. A `rewind` leaves events out, and the clock that it would end at is not known.
    pub fn begin(&mut self, plans: &[Arc<Plan>], rewind: Option<Rewind>) -> Result<Past<'a>, Error> {
        let mut past = self.open(plans, self.reach_of(plans), rewind)?;
        for _ in 0..MOST_PASSES {
            if self.replay(&mut past, || Ok(()))? < NEARLY_CAUGHT_UP {
                break;
            }
        }
        Ok(past)
    }

    /// Replays what is stored by now, while `go_on` lets it. Returns how many inputs that was.
    pub fn replay(&mut self, past: &mut Past, go_on: impl Fn() -> Result<(), Error>) -> Result<u64, Error> {
        self.journal.sync()?;
        past.read(|stretch| {
            self.live.entrance.lock().check_open().and_then(|()| go_on())?;
            self.take(stretch)
        })
    }

    /// The journal from `reach` before the live clock, with the tables ready for it.
    pub fn open(&mut self, plans: &[Arc<Plan>], reach: Option<i64>, rewind: Option<Rewind>) -> Result<Past<'a>, Error> {
        let inputs = self.journal.inputs_so_far();
        self.live.flush()?;
        let from = self.live.from_state.lock();
        let (now, newest) = (from.clock().now(), from.clock().newest());
        drop(from);
        let plausible = Timestamp::now().as_micros() + self.live.config.max_ahead.map_or(DAY, micros);
        (self.inputs_at_start, self.latest_at_start) = (inputs, newest.max(plausible));
        self.rewinds.extend(rewind.map(|own| Rewind { inputs: u64::MAX, ..own }));
        let reach = reach.filter(|_| rewind.is_none());

        let catalog = self.engine.catalog.lock();
        let feeders = catalog.feeders(plans.iter().map(|plan| &**plan));
        self.wanted.extend(feeders.iter().chain(plans).flat_map(|plan| plan.with_parts()).flat_map(Plan::takes));
        self.tables.extend(self.wanted.iter().filter(|id| catalog.layouts[id].table_key().is_some()));
        let names: Vec<_> = self.tables.iter().map(|id| catalog.layouts[id].name.clone()).collect();
        drop(catalog);
        let streams = names.iter().map(|name| Stream::of_type(name)).collect();
        let past = self.journal.past(reach.map_or(NO_TIME, |reach| now.saturating_sub(reach)), streams)?;
        for (&table, name) in self.tables.iter().zip(&names) {
            if past.streams_cut.contains(&Stream::of_type(name)) {
                let live = self.live_rows(name)?;
                self.engine.through_entrance(|gate| gate.fill(live.iter().map(|row| (table, row))));
                self.guessed.insert(table);
            } else {
                self.reset_table(table, past.lost_until.is_some());
            }
        }

        Ok(past)
    }

    fn live_rows(&self, name: &str) -> Result<Vec<Record>, Error> {
        let table = self.live.catalog.lock().table(name);
        table.map_or(Ok(Vec::new()), |table| self.live.look(move |from| from.table_records(table)))
    }

    /// Leaves it the rows that `VALUES` has declared, which count from before the first event.
    fn reset_table(&self, table: TypeId, with_the_last: bool) {
        let catalog = self.engine.catalog.lock();
        let declared = catalog.declared_rows.get(&table).into_iter().flat_map(Keyed::iter);
        self.engine.entrance.lock().refill_table(table, declared.map(|(_, rows)| &rows[usize::from(with_the_last)]));
    }

    /// A table that is to take the live one's place gets the keys that the journal has not given it, as of a feeder that has gone.
    /// Returns a warning for each that has lost rows all the same.
    pub fn complete_tables(&self, plans: &[Arc<Plan>], past: &Past) -> Result<Vec<String>, Error> {
        let mut warnings = Vec::new();
        for plan in plans {
            let Source::Table(table, key) = &plan.source else { continue };
            let name = self.engine.catalog.lock().layouts[table].name.clone();
            let key_of = |row: &Record| Vec::from_iter(key.iter().map(|slot| row.values()[*slot].clone()));
            let keep_the_missing = |rows: &mut Vec<Record>| {
                let (table, mut known) = (*table, Keyed::default());
                self.engine
                    .look(move |from| from.table_records(table))?
                    .iter()
                    .for_each(|row| _ = known.is_new(&key_of(row)));
                rows.retain(|row| known.find(&key_of(row)).is_none());
                Ok::<_, Error>(())
            };
            let mut rows = self.live_rows(&name)?;
            keep_the_missing(&mut rows)?;
            self.engine.through_entrance(|gate| gate.fill(rows.iter().map(|row| (*table, row))));
            keep_the_missing(&mut rows)?;
            if !rows.is_empty() && past.streams_cut.contains(&Stream::of_type(&name)) {
                let count = rows.len();
                warnings.push(format!("table `{name}`: {count} of its keys have only a future row, and retention has taken any earlier one; load those again"));
            }
        }
        Ok(warnings)
    }

    fn take(&mut self, Stretch { first, written_at, inputs, is_early, newest_before }: Stretch) -> Result<(), Error> {
        let engine = Arc::clone(&self.engine);
        let mut gate = engine.entrance.lock();
        if newest_before != NO_TIME {
            gate.replay(&Input::Advance(newest_before - micros(engine.config.lateness)), NEVER)?;
        }
        for (input, number) in inputs.iter().zip(first..) {
            let (name, time) = match input {
                Input::Event { event_type: name, time, .. } | Input::Deletion { table: name, time, .. } => {
                    (Some(&**name), *time)
                }
                Input::Replacement { table, .. } => (Some(&**table), NO_TIME),
                Input::RemoveDeclaration(DeclarationKind::Table, name) => (Some(&**name), NO_TIME),
                Input::Advance(time) => (None, *time),
                Input::Script { rows, .. } => {
                    let rows = rows
                        .iter()
                        .map(|(name, row)| Ok((gate.type_id(name)?, row)))
                        .collect::<Result<Vec<_>, Error>>()?;
                    gate.fill(rows.into_iter().filter(|(table, _)| self.tables.contains(table)));
                    continue;
                }
                _ => continue,
            };
            let id = name.map(|name| gate.type_id(name)).transpose()?;
            let table = id.filter(|id| self.tables.contains(id));
            match (input, table) {
                (Input::RemoveDeclaration(..), Some(table)) => {
                    drop(gate);
                    self.reset_table(table, false);
                    gate = engine.entrance.lock();
                }
                (Input::Replacement { .. } | Input::Deletion { .. }, None) => continue,
                (_, None) if is_early => continue,
                _ => {}
            }
            if let Some(table) = table.filter(|table| self.guessed.contains(table)) {
                // The guess is wrong for the events before an update, and right from a replacement on.
                self.has_guessed_wrong |= self.events > 0;
                self.guessed.retain(|own| *own != table || !matches!(input, Input::Replacement { .. }));
            }
            let limits = self.rewinds.iter().map(|own| own.limit_for(number, written_at));
            let latest =
                limits.fold(if number < self.inputs_at_start { self.latest_at_start } else { NEVER }, i64::min);
            let is_counted = id.is_some_and(|id| self.wanted.contains(&id)) && time <= latest;
            match gate.replay(input, latest) {
                Ok(()) if is_counted && table.is_none() => {
                    self.events += 1;
                    self.since.get_or_insert(if time == NO_TIME { written_at } else { time });
                }
                Err(Error::Rejected(reason)) if is_counted => {
                    self.rejected += 1;
                    self.first_rejection.get_or_insert(reason);
                }
                Err(Error::Rejected(_)) => {}
                outcome => outcome?,
            }
        }
        drop(gate);
        engine.drive();
        Ok(())
    }

    /// Replays the rest. The live entrance must be locked.
    pub fn catch_up(&mut self, past: &mut Past) -> Result<(), Error> {
        self.journal.sync()?;
        past.read(|stretch| self.take(stretch))?;
        self.engine.flush()
    }

    /// Its time, and the newest that it has taken.
    pub fn clock(&self) -> (i64, i64) {
        let from = self.engine.from_state.lock();
        (from.clock().now(), from.clock().newest())
    }

    pub fn advance_to(&self, time: i64) -> Result<(), Error> {
        if time > self.clock().0 {
            self.engine.through_entrance(|gate| {
                gate.freeze_clock(Some(time));
                gate.advance(ItemKind::Advance, time)
            });
        }
        self.engine.flush()
    }

    pub fn state_of(&self, plan: &Arc<Plan>, past: &Past) -> StateChange {
        self.state_within(self.reach_of(std::slice::from_ref(plan)), plan, past)
    }

    pub fn state_within(&self, reach: Option<i64>, plan: &Arc<Plan>, past: &Past) -> StateChange {
        let start = reach.map_or(NO_TIME, |reach| self.clock().0.saturating_sub(reach));
        let reads_tables =
            |plan: &Arc<Plan>| plan.with_parts().flat_map(Plan::takes).any(|id| self.tables.contains(id));
        let is_guessed = self.has_guessed_wrong
            && self.engine.catalog.lock().feeders([&**plan]).iter().chain([plan]).any(reads_tables);
        let is_cut_short = is_guessed || past.lost_until.is_some_and(|lost| lost >= start);
        StateChange::Refilled { since: self.since.and_then(Timestamp::from_micros), events: self.events, is_cut_short }
    }

    pub fn warnings(&self) -> Vec<String> {
        let unusable = self
            .first_rejection
            .as_ref()
            .map(|reason| format!("{} of the stored events could not be used; of the first: {reason}", self.rejected));
        let noticed = self.noticed.lock();
        let limit = noticed.first_limit.as_ref().map(|first| format!("the replay met a limit: {first}"));
        let late = (noticed.late > 0 && !self.has_told_of_late)
            .then(|| format!("{} of the stored events were late, and it skipped them; see `lateness`", noticed.late));
        unusable.into_iter().chain(limit).chain(late).collect()
    }

    /// What its statements have warned of as they ran.
    pub fn doubts(&self) -> Vec<String> {
        self.noticed.lock().doubts.clone()
    }

    pub fn give_up(&self, plans: &[Arc<Plan>], with_clock: bool, with_lineage: bool) -> Arc<Refill> {
        // It differs from those of the refills just before it.
        let mark = (self.live.refills.fetch_add(1, Ordering::Relaxed) % 255 + 1) as u8;
        let lineage = with_lineage.then(|| self.engine.entrance.lock().lineage());
        Arc::new(Refill { lineage, ..self.engine.from_state.lock().give_up(plans, with_clock, mark) })
    }
}

impl Drop for Rehearsal<'_> {
    fn drop(&mut self) {
        drop(self.engine.finish(Ending::Abandonment));
    }
}
