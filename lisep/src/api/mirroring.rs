//! For a program that keeps a table as another system has it. None of it is journaled, or part of the public interface.

use super::Handle;
use crate::error::Error;
use crate::value::Record;

#[doc(hidden)]
impl Handle {
    /// The row as the table would store it, unless it would be rejected.
    pub fn as_table_row(&self, table: &str, row: Record) -> Result<Option<Record>, Error> {
        let table = self.pipeline.catalog.lock().table(table)?;
        self.pipeline.look(move |from| from.as_table_record(table, &row))
    }

    /// The latest row of that key, even if it still waits for its time. Those that wait are searched one by one.
    pub fn latest_table_row(&self, table: &str, key: Record) -> Result<Option<Record>, Error> {
        let fields = self.declared_type(table).map_or_else(Vec::new, |own| own.key().map(str::to_owned).collect());
        let table = self.pipeline.catalog.lock().table(table)?;
        self.pipeline.look(move |from| from.table_record(table, &key, &fields))
    }

    /// Of the rows that wait for their time, drops those that are not to be kept.
    pub fn retain_waiting_rows(
        &self,
        table: &str,
        keeps: impl Fn(&Record) -> bool + Send + 'static,
    ) -> Result<(), Error> {
        let table = self.pipeline.catalog.lock().table(table)?;
        self.pipeline.look(move |from| from.retain_waiting_rows(table, keeps))
    }
}
