//! Taking the journal's inputs again, in a recovery or a refill.

use super::{Gate, Patience, Submission};
use crate::codec::Encoder;
use crate::data::{Blob, Input, ItemKind};
use crate::error::Error;
use crate::time::NEVER;
use crate::value::Record;

impl Gate<'_> {
    /// Changes to the catalog are not for it. Events and advances after `latest` are refused.
    pub fn replay(&mut self, input: &Input, latest: i64) -> Result<(), Error> {
        match input {
            Input::Event { event_type, time, tag, fields, adapter, horizon } => {
                let how = Submission { tag: *tag, adapter: *adapter, ..Submission::of(self.type_id(event_type)?) };
                let is_timed_row = self.state.intakes.get(how.event_type).is_some_and(|own| own.is_timed_table);
                let latest = horizon.unwrap_or(NEVER).min(if is_timed_row { NEVER } else { latest });
                match self.send_again(fields, &how, *time, latest) {
                    // Some of its rows may have been rejected the first time too.
                    Err(Error::Rejected(_)) if self.is_adapted(how.event_type) => Ok(()),
                    outcome => outcome,
                }
            }
            Input::Deletion { table, time, key } => {
                let how = Submission { kind: ItemKind::Delete, ..Submission::of(self.type_id(table)?) };
                self.send_again(key, &how, *time, latest)
            }
            Input::Rejected { event_type, fields } => self.type_id(event_type).map(|id| drop(self.time_of(id, fields))),
            Input::Advance(time) if *time <= latest => {
                self.freeze_clock(Some(*time));
                self.make_room(Patience::Wait).map(|()| self.advance(ItemKind::Advance, *time))
            }
            Input::Replacement { table, rows } => {
                self.make_room(Patience::Wait)?;
                self.type_id(table).map(|table| self.refill_table(table, rows.iter()))
            }
            _ => Ok(()),
        }
    }

    fn send_again(&mut self, fields: &Record, how: &Submission, time: i64, latest: i64) -> Result<(), Error> {
        self.freeze_clock(Some(time));
        self.state.horizon.fix(Some(latest));
        let outcome = self.send(fields, how);
        self.state.horizon.release();
        outcome
    }

    pub fn newest(&self) -> i64 {
        self.state.newest
    }

    pub fn put_clock_back(&mut self, time: i64) {
        self.state.newest = time;
        self.state.horizon.be_wary_again();
    }

    pub fn save_time_readers(&self, out: &mut Encoder) {
        self.state.intakes.save(out);
    }

    pub fn lineage(&self) -> Blob {
        let mut out = Encoder::default();
        self.state.lineage.save(&mut out);
        Blob(out.bytes)
    }
}
