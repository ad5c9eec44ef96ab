//! The entrance of an engine that has a data directory: what it accepts goes into the journal, in the same order.

use super::Gate;
use crate::Error;
use crate::ingest::Input;

#[cfg(not(feature = "store"))]
impl Gate<'_> {
    pub fn check_writable(&self) -> Result<(), Error> {
        Ok(())
    }

    pub fn record(&self, _: impl FnOnce() -> Input) {}
}

#[cfg(feature = "store")]
use {
    super::{Patience, Submission},
    crate::flow::ItemKind,
    crate::ingest::TypeId,
    crate::store::Journal,
    crate::{Record, Value},
};

#[cfg(feature = "store")]
impl<'a> Gate<'a> {
    #[inline]
    pub(super) fn journal(&self) -> Option<&'a Journal> {
        self.shared.store.as_ref().filter(|_| self.state.frozen.is_none()).map(|store| &store.journal)
    }

    pub fn check_writable(&self) -> Result<(), Error> {
        self.journal().map_or(Ok(()), Journal::check)
    }

    pub fn record(&self, input: impl FnOnce() -> Input) {
        if let Some(journal) = self.journal() {
            journal.add_input(&input());
        }
    }

    #[inline(never)]
    pub(super) fn send_journaled(
        &mut self,
        id: TypeId,
        event: Result<Value, String>,
        how: Submission,
    ) -> Result<(), Error> {
        let Some(journal) = self.journal() else { return Ok(()) };
        let fields = match event {
            Ok(Value::Record(fields)) => Ok(fields),
            Ok(Value::Null) => Ok(Record::new(Default::default(), [])),
            Ok(_) => Err("an event must be a struct or a map".to_owned()),
            Err(reason) => Err(reason),
        };
        let start = self.state.open.values.len();
        let fields = fields.map_err(|reason| self.reject(id, start, None, how.tag, reason))?;
        let event_type = self.state.intakes.get(id).expect("a type gets its intake with its id").layout.name.clone();
        let identity = Journal::identity(&event_type, &fields).filter(|_| how.kind == ItemKind::Event);
        if !journal.admits(identity, how.patience == Patience::Wait)? {
            return Ok(());
        }
        let outcome = self.send_now(id, &fields, how);
        let time = self.state.open.items.last().map_or(crate::time::NO_TIME, |item| item.time);
        journal.add_input(&match how.kind {
            _ if outcome.is_err() => Input::Rejected { event_type, fields },
            ItemKind::Delete => Input::Deletion { table: event_type, time, key: fields },
            _ => Input::Event { event_type, time, tag: how.tag, fields },
        });
        identity.into_iter().filter(|_| outcome.is_ok()).for_each(|identity| journal.remember(identity));
        outcome
    }
}
