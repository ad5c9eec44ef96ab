//! Giving statements the state that they would have had: when one is changed, and when the clock is put back.
//!
//! A [`Rehearsal`] works the state out while input goes on. It then enters the engine and the journal as one input, so
//! a kill leaves all of it or none.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Pipeline;
use super::calls::no_answer;
use super::rehearsal::Rehearsal;
use crate::data::{ItemKind, Succession};
use crate::error::{Diagnostic, Error};
use crate::journal::Journal;
use crate::model::{Notice, NoticeKind, StatementInfo};
use crate::plan::{Catalog, Change, Plan, Request, Rewind, Role, Source};
use crate::stages::builder::plan;
use crate::stages::changing::Changing;
use crate::time::{NO_TIME, Timestamp, micros};

const MOST_TRIES: usize = 3;

/// All that a rehearsal has taken from the catalog. State that was worked out on another basis would not fit.
#[derive(PartialEq)]
struct Basis {
    serials: Vec<u64>,
    declarations: Vec<String>,
    slots: Vec<Vec<String>>,
}

impl Basis {
    fn of<'a>(catalog: &Catalog, statements: &[Arc<Plan>], new: impl Iterator<Item = &'a Plan>) -> Self {
        let layouts = new.flat_map(Plan::with_parts).flat_map(Plan::takes).filter_map(|id| catalog.layouts.get(id));
        Self {
            serials: statements.iter().map(|plan| plan.serial).collect(),
            declarations: catalog.declarations().iter().map(|own| own.text().to_owned()).collect(),
            slots: layouts.map(|own| own.fields.iter().map(|field| field.name.to_string()).collect()).collect(),
        }
    }

    fn of_change(catalog: &Catalog, change: &Change) -> (Self, Vec<Arc<Plan>>) {
        let mut feeders = catalog.feeders(&change.plans);
        feeders.retain(|own| change.plans.iter().all(|new| new.id != own.id));
        (Self::of(catalog, &feeders, change.plans.iter()), feeders)
    }

    fn of_all(catalog: &Catalog) -> Self {
        let mut plans = catalog.plans();
        plans.retain(|plan| plan.role.is_a_statement());
        Self::of(catalog, &plans, plans.iter().map(|plan| &**plan))
    }
}

/// Its state goes by the clock, if only in its copy of a table.
fn is_timed(plan: &Plan, catalog: &Catalog) -> bool {
    match plan.source {
        Source::Table(table, _) => catalog.layouts[&table].is_timed_table(),
        _ => plan.role != Role::Internal && plan.with_parts().any(|own| own.needs.time),
    }
}

impl Pipeline {
    /// On this thread, for a change that brings more than a script.
    pub(super) fn change_directly<T>(
        &self,
        change: impl FnOnce(&mut Changing) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (alone, mut catalog) = (self.changing.lock(), self.catalog.lock());
        let outcome = change(&mut Changing { catalog: &mut catalog, gate: &mut self.entrance.lock() });
        drop((catalog, alone));
        self.drive();
        outcome
    }

    /// `attempt` gives `None` if the catalog has changed meanwhile.
    fn refill<T>(&self, attempt: impl Fn() -> Result<Option<T>, Error>) -> Result<T, Error> {
        self.entrance.check_may_wait()?;
        let _alone = self.refilling.lock();
        let outcome = (0..MOST_TRIES).find_map(|_| attempt().transpose());
        outcome.unwrap_or_else(|| {
            Err(Error::Invalid("other statements kept changing during the refill; try again".to_owned()))
        })
    }

    pub fn put_warm(&self, journal: &Journal, request: &Request) -> Result<StatementInfo, Error> {
        self.refill(|| self.try_put_warm(journal, request))
    }

    fn try_put_warm(&self, journal: &Journal, request: &Request) -> Result<Option<StatementInfo>, Error> {
        let catalog = self.catalog.lock();
        let change = plan(&catalog, request)?;
        if !change.plans.iter().any(|plan| plan.role.is_a_statement()) {
            drop((change, catalog));
            return self.build_one(request.clone()).map(Some);
        }
        let (basis, feeders) = Basis::of_change(&catalog, &change);
        let mut rehearsal = Rehearsal::of(self, journal, &catalog, &feeders)?;
        drop((change, catalog));
        let id = rehearsal.engine.build_one(request.clone())?.id;
        let new = [Arc::clone(rehearsal.engine.catalog.lock().statement(&id)?)];
        if !new[0].has_state() {
            return self.build_one(request.clone()).map(Some);
        }
        let mut past = rehearsal.begin(&new, None)?;
        let live_time = self.from_state.lock().clock().now();

        self.change_directly(|changing| {
            let change = plan(changing.catalog, request)?;
            if Basis::of_change(changing.catalog, &change).0 != basis {
                return Ok(None);
            } else if !change.plans.iter().any(|plan| plan.role.is_a_statement()) {
                return Ok(changing.add(change, request, Succession::Cold)?.pop());
            }
            changing.gate.check_open()?;
            changing.gate.advance(ItemKind::Advance, NO_TIME);
            rehearsal.catch_up(&mut past)?;
            // The two clocks differ only if the statements that read times are not those of the past.
            let (newest, (_, rehearsed)) = (changing.gate.newest(), rehearsal.clock());
            if rehearsed > newest {
                changing.gate.advance(ItemKind::Advance, rehearsed);
            }
            let settled = if self.config.reorders() && rehearsed <= newest { live_time } else { newest.max(rehearsed) };
            rehearsal.advance_to(settled)?;
            if new[0].has_expired.load(Ordering::Relaxed) {
                // Only a warm change is replayed as forced.
                let request = &Request { is_forced: false, ..request.clone() };
                return Ok(changing.add(plan(changing.catalog, request)?, request, Succession::Cold)?.pop());
            }
            let (state, needs) = (rehearsal.state_of(&new[0], &past), rehearsal.engine.catalog.lock().needs());
            let had = changing.catalog.needs();
            let refill = rehearsal.give_up(&new, false, needs.ancestry > had.ancestry);
            let others_hold_events = self.config.reorders() || feeders.iter().any(|own| own.has_state());
            let lacks_causes = others_hold_events && ((needs.causes && !had.causes) || needs.ancestry > had.ancestry);
            let mut info = changing.add(change, request, Succession::Warm(refill))?.pop().ok_or_else(no_answer)?;
            let (text, span) = &new[0].partitioning.script;
            let warning = |message| Diagnostic::new(epl::Diagnostic::warning(*span, message), text);
            let lack = "the causes of events that wait now, in its feeders or for `lateness`, were not traced, so `->` and `->>` may miss those";
            info.warnings
                .extend(rehearsal.warnings().into_iter().chain(lacks_causes.then(|| lack.to_owned())).map(warning));
            Ok(Some(StatementInfo { state: Some(state), ..info }))
        })
    }

    /// `None` if the clock is not too far ahead.
    pub fn rewind(&self, journal: &Journal) -> Result<Option<Vec<StatementInfo>>, Error> {
        let unset = || Error::Invalid("a rewind needs `max_ahead`, which says what is too far ahead".to_owned());
        let max_ahead = self.config.max_ahead.map(micros).ok_or_else(unset)?;
        self.refill(|| {
            self.flush()?;
            let rewind = Rewind { inputs: journal.inputs_so_far(), at: Timestamp::now().as_micros(), max_ahead };
            let is_ahead = self.from_state.lock().clock().newest() > rewind.at + max_ahead;
            if is_ahead { Ok(self.try_rewind(journal, rewind)?.map(Some)) } else { Ok(Some(None)) }
        })
    }

    fn try_rewind(&self, journal: &Journal, rewind: Rewind) -> Result<Option<Vec<StatementInfo>>, Error> {
        let timed_in =
            |catalog: &Catalog| Vec::from_iter(catalog.plans().into_iter().filter(|plan| is_timed(plan, catalog)));
        let catalog = self.catalog.lock();
        let (basis, timed) = (Basis::of_all(&catalog), timed_in(&catalog));
        let feeders = catalog.feeders(timed.iter().map(|plan| &**plan));
        let mut rehearsal = Rehearsal::of(self, journal, &catalog, &[timed, feeders].concat())?;
        drop(catalog);
        let timed = timed_in(&rehearsal.engine.catalog.lock());
        let mut past = rehearsal.begin(&timed, Some(rewind))?;

        let of_tables = rehearsal.complete_tables(&timed, &past)?;

        self.change_directly(|changing| {
            if Basis::of_all(changing.catalog) != basis {
                return Ok(None);
            }
            changing.gate.check_open()?;
            let rewind = Rewind { inputs: journal.inputs_so_far(), at: Timestamp::now().as_micros(), ..rewind };
            rehearsal.catch_up(&mut past)?;
            rehearsal.advance_to(rehearsal.clock().1)?;
            let describe = |plan: &Arc<Plan>| {
                let own = changing.catalog.describe(changing.catalog.statement(&plan.id).ok()?);
                Some(StatementInfo { state: Some(rehearsal.state_of(plan, &past)), ..own })
            };
            let infos = timed.iter().filter(|plan| plan.has_state()).filter_map(describe).collect();
            changing.rewind(rewind, &rehearsal.give_up(&timed, true, true));
            let warnings = rehearsal.warnings().into_iter().chain(of_tables);
            warnings.for_each(|warning| changing.gate.notify(Notice::new(NoticeKind::Warning, warning)));
            changing.gate.advance(ItemKind::Advance, NO_TIME);
            Ok(Some(infos))
        })
    }
}
