//! Running the `ON INPUT` statements on an event, and sending their rows after it.

use std::sync::Arc;

use ahash::AHashMap;

use super::{Gate, State, Submission, present};
use crate::data::{Events, Incoming, ItemKind};
use crate::error::Error;
use crate::expr::{Eval, Faults};
use crate::model::{Clock, Notice};
use crate::ops::adapt;
use crate::plan::{Adaptation, TypeId};
use crate::time::NO_TIME;
use crate::value::{Record, Text, Value};

#[derive(Default)]
pub struct Adapters {
    by_type: AHashMap<TypeId, Arc<Adaptation>>,
    /// By serial, what each has warned of.
    faults: AHashMap<u64, Faults>,
    scratch: Events,
}

/// An adapter's row.
pub struct AdaptedRow {
    pub rank: u64,
    pub event_type: (TypeId, Text),
    pub fields: Record,
}

impl Adapters {
    pub fn is_empty(&self) -> bool {
        self.by_type.is_empty()
    }

    #[inline]
    pub fn are_only_readers(&self, event_type: TypeId) -> bool {
        !self.is_empty() && self.by_type.get(&event_type).is_some_and(|own| !own.is_timed)
    }
}

impl Gate<'_> {
    pub fn set_adapters(&mut self, by_type: AHashMap<TypeId, Arc<Adaptation>>) {
        let is_there = |serial: u64| by_type.values().flat_map(|own| &own.adapters).any(|plan| plan.serial == serial);
        self.state.adapters.faults.retain(|serial, _| is_there(*serial));
        self.state.adapters.by_type = by_type;
    }

    #[inline]
    pub fn is_adapted(&self, event_type: TypeId) -> bool {
        !self.state.adapters.is_empty() && self.state.adapters.by_type.contains_key(&event_type)
    }

    #[inline]
    pub(super) fn must_adapt(&self, how: &Submission) -> bool {
        self.is_adapted(how.event_type) && how.adapter.is_none() && how.kind == ItemKind::Event
    }

    /// Gives the first rejection, and unless the event itself could not be read, its time or else the newest.
    #[inline(never)]
    pub(super) fn send_adapting<T: Incoming + ?Sized>(
        &mut self,
        event: &T,
        how: &Submission,
    ) -> (Result<(), Error>, Option<i64>) {
        // All its rows get one reading of the system clock, which is the one that the journal has.
        let (frozen, is_system) = (self.state.frozen, self.entrance.clock == Clock::System);
        self.state.frozen = frozen.or(is_system.then(|| present(None)));
        let (outcome, own) = self.send_with_rows(event, how, &mut { self.entrance.most_rows });
        let now = std::mem::replace(&mut self.state.frozen, frozen).filter(|_| is_system);
        (outcome, own.map(|own| now.unwrap_or(if own == NO_TIME { self.state.newest } else { own })))
    }

    fn send_with_rows<T: Incoming + ?Sized>(
        &mut self,
        event: &T,
        how: &Submission,
        allowance: &mut usize,
    ) -> (Result<(), Error>, Option<i64>) {
        let (rows, time) = match self.rows_of(how.event_type, event, allowance) {
            Ok(found) => found,
            Err(reason) => return (Err(self.reject(self.state.open.values.len(), event, how, reason)), None),
        };
        let is_wanted = how.is_a_row() || self.state.adapters.by_type[&how.event_type].is_wanted;
        let mut outcome = if is_wanted { self.send_now::<false, T>(event, how) } else { Ok(()) };
        for AdaptedRow { rank, event_type: (event_type, _), fields } in rows {
            self.state.seal_if_full(self.entrance);
            let how = Submission { event_type, adapter: Some(rank), ..*how };
            outcome = outcome.and(match self.is_adapted(event_type) {
                true => self.send_with_rows(&fields, &how, allowance).0,
                false => self.send_now::<false, _>(&fields, &how),
            });
        }
        (outcome, Some(time))
    }

    /// The rows that the adapters of its type make of an event. Nothing is sent.
    pub fn adapt<T: Incoming + ?Sized>(&mut self, event_type: TypeId, event: &T) -> Result<Vec<AdaptedRow>, Error> {
        if !self.is_adapted(event_type) {
            return Ok(Vec::new());
        }
        self.check_open()?;
        let found = self.rows_of(event_type, event, &mut { self.entrance.most_rows });
        found.map(|(rows, _)| rows).map_err(Error::Rejected)
    }

    /// Also gives the event's own time.
    fn rows_of<T: Incoming + ?Sized>(
        &mut self,
        event_type: TypeId,
        event: &T,
        allowance: &mut usize,
    ) -> Result<(Vec<AdaptedRow>, i64), String> {
        let State { intakes, adapters: Adapters { by_type, faults, scratch }, .. } = &mut *self.state;
        let (intake, adaptation) =
            (intakes.get(event_type).expect("a type gets its intake with its id"), &by_type[&event_type]);
        scratch.clear();
        event.write(intake, false, scratch)?;
        let time = intake.finish_as_written(0, scratch)?;
        let (mut rows, mut warnings, mut without_a_list) = (Vec::new(), Vec::new(), None);
        for (plan, adapter) in adaptation.adapters.iter().filter_map(|plan| Some((plan, plan.adapter()?))) {
            let (mut eval, limit) = (Eval::default(), self.entrance.most_rows);
            let mut found =
                |fields| rows.push(AdaptedRow { rank: plan.rank, event_type: adapter.into.clone(), fields });
            let lacks_a_list = adapt(adapter, scratch.event(0, 0), &mut eval, allowance, &mut found)
                .ok_or_else(|| format!("`{}` would make more than {limit} rows of it (`max_join_rows`)", plan.id))?;
            without_a_list = without_a_list.or(lacks_a_list.then_some(plan));
            if !eval.faults.is_empty() {
                warnings
                    .extend(faults.entry(plan.serial).or_default().absorb(eval.faults).map(|own| own.about(&plan.id)));
            }
        }
        if let Some(plan) = without_a_list.filter(|_| rows.is_empty() && !adaptation.is_timed) {
            let about = |own: Notice| {
                let record = event.to_value().ok().as_ref().and_then(Value::as_record).cloned();
                own.about(&plan.id).of_event(Some(intake.layout.name.clone()), record, 0)
            };
            warnings.extend(faults.entry(plan.serial).or_default().absorb(Faults::NO_LIST).map(about));
        }
        let is_too_deep = |row: &AdaptedRow| row.fields.values().iter().any(|own| own.depth() > Value::DEEPEST_DERIVED);
        if adaptation.is_chained && rows.iter().any(is_too_deep) {
            return Err("its rows are nested too deeply".to_owned());
        }
        warnings.into_iter().for_each(|warning| self.notify(warning));
        Ok((rows, time))
    }
}
