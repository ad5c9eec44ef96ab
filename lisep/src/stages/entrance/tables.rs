//! Rows that enter a table together, and are no events: only `TIME` gives them a time.

use super::{Gate, Patience, State, Submission};
use crate::data::{ClauseManagerMessage, Events, Incoming, Input, Payload};
use crate::error::Error;
use crate::plan::TypeId;
use crate::time::NO_TIME;
use crate::value::Record;

impl Gate<'_> {
    /// They must be known to fit. The journal is not told.
    pub fn fill<'r>(&mut self, rows: impl Iterator<Item = (TypeId, &'r Record)>) {
        for (table, row) in rows {
            self.state.seal_if_full(self.entrance);
            let State { open, intakes, needs, .. } = &mut *self.state;
            let (Some(intake), start) = (intakes.get(table), open.values.len()) else { continue };
            intake.write_fields(row.shape(), row.values(), true, open);
            let Ok(item) = intake.finish(start, false, open) else { continue };
            item.time = if intake.is_timed_table { item.time } else { NO_TIME };
            if needs.causes {
                self.trace(0);
            }
            self.state.announce();
        }
        self.state.seal(self.entrance);
    }

    /// Rejects a row that does not fit its table, or has no key.
    pub fn check_row<T: Incoming + ?Sized>(&mut self, row: &T, how: &Submission) -> Result<(), Error> {
        let State { intakes, horizon, .. } = &mut *self.state;
        let intake = intakes.get(how.event_type).expect("a type gets its intake with its id");
        let mut scratch = Events::default();
        let written = row.write(intake, true, &mut scratch);
        let flaw = written
            .and_then(|()| {
                let time = intake.finish(0, intake.is_timed_table, &mut scratch)?.time;
                horizon.check(if intake.is_timed_table { time } else { NO_TIME }).map(drop)
            })
            .err()
            .or_else(|| {
                let is_blank =
                    |slot: &&usize| scratch.values[**slot].is_null() || scratch.values[**slot].as_str() == Some("");
                let blank = intake.layout.table_key()?.iter().find(is_blank)?;
                Some(format!("it has no `{}`, which is in the table's KEY", intake.layout.fields[*blank].name))
            });
        flaw.map_or(Ok(()), |reason| Err(self.reject(self.state.open.values.len(), row, how, reason)))
    }

    /// Returns the places of the rows that were rejected, and the reasons. If that is all of them, nothing is changed.
    pub fn replace_rows(
        &mut self,
        table: &str,
        rows: Vec<Result<Record, String>>,
    ) -> Result<Vec<(usize, String)>, Error> {
        self.make_room(Patience::Wait)?;
        self.journal().map_or(Ok(true), |journal| journal.admits(None, !self.entrance.is_called_from_inside()))?;
        let (how, mut good, mut rejected) = (Submission::of(self.type_id(table)?), Vec::new(), Vec::new());
        for (place, row) in rows.into_iter().enumerate() {
            let row = row.map_err(|reason| self.reject(self.state.open.values.len(), &(), &how, reason));
            match row.and_then(|row| self.check_row(&row, &how).map(|()| row)) {
                Ok(row) => good.push(row),
                Err(Error::Rejected(reason)) => rejected.push((place, reason)),
                Err(other) => return Err(other),
            }
        }
        if rejected.is_empty() || !good.is_empty() {
            self.record(|| Input::Replacement { table: table.into(), rows: good.clone() });
            self.refill_table(how.event_type, good.iter());
        }
        Ok(rejected)
    }

    pub fn refill_table<'r>(&mut self, table: TypeId, rows: impl Iterator<Item = &'r Record>) {
        self.post(ClauseManagerMessage::Evaluate(Payload::Emptying(table)));
        self.fill(rows.map(|row| (table, row)));
    }
}
