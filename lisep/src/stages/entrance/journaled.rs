//! With a data directory an event goes into the journal too, in the same order as into the chunks.

use super::{Gate, Patience, Submission};
use crate::data::{Incoming, Input, ItemKind};
use crate::error::Error;
use crate::journal::Journal;
use crate::time::NO_TIME;
use crate::value::{Record, Value};

pub fn record_of<T: Incoming + ?Sized>(event: &T) -> Result<Record, String> {
    match event.to_value()? {
        Value::Record(fields) => Ok(fields),
        Value::Null => Ok(Record::new(Default::default(), [])),
        _ => Err("an event must be a struct or a map".to_owned()),
    }
}

impl Gate<'_> {
    #[inline(never)]
    pub(super) fn send_journaled<T: Incoming + ?Sized>(
        &mut self,
        journal: &Journal,
        event: &T,
        how: &Submission,
    ) -> Result<(), Error> {
        let start = self.state.open.values.len();
        let fields = record_of(event).map_err(|reason| self.reject(start, event, how, reason))?;
        let event_type =
            self.state.intakes.get(how.event_type).expect("a type gets its intake with its id").layout.name.clone();
        let identity =
            Journal::identity(&event_type, &fields).filter(|_| how.kind == ItemKind::Event && !how.is_a_row());
        if !journal.admits(identity, how.patience == Patience::Wait)? {
            self.state.counts.duplicates += 1;
            return Ok(());
        }
        // An event is stored as it came, and adapted again in a recovery. It has a time here if that is worth doing.
        let ((outcome, time), horizon) = if self.must_adapt(how) {
            self.state.horizon.fix(None);
            let sent = self.send_adapting(&fields, how);
            (sent, self.state.horizon.release())
        } else {
            let outcome = self.send_now::<false, _>(&fields, how);
            let time = outcome.is_ok().then(|| self.state.open.items.last().map_or(NO_TIME, |item| item.time));
            ((outcome, time), None)
        };
        let input = match (how.kind, time) {
            (_, None) => Input::Rejected { event_type, fields },
            (ItemKind::Delete, Some(time)) => Input::Deletion { table: event_type, time, key: fields },
            (_, Some(time)) => {
                Input::Event { event_type, time, tag: how.lasting_tag(), fields, adapter: how.adapter, horizon }
            }
        };
        journal.add_input(&input, self.state.newest);
        identity.into_iter().filter(|_| time.is_some()).for_each(|identity| journal.remember(identity));
        outcome
    }
}
