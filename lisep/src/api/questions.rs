//! Asking about the state, and sifting rows.

use std::sync::Arc;
use std::time::Duration;

use super::{Answer, Handle};
use crate::data::{Events, Intakes};
use crate::error::{Diagnostic, Error};
use crate::expr::{Eval, Expr, Faults};
use crate::plan::Layout;
use crate::planner::plan_condition;
use crate::time::Timestamp;
use crate::value::Record;

impl Handle {
    /// Runs a `SELECT` once over the tables, as they are after the events sent so far. It runs on this thread, on a
    /// copy, so input goes on.
    ///
    /// ```
    /// use std::time::Duration;
    /// use lisep::{Config, Engine};
    ///
    /// let engine = Engine::init(Config::default())?;
    /// engine.create_statements("CREATE TABLE Stock (item TEXT, n INT) KEY item; INSERT INTO Stock VALUES ('a', 2), ('b', 3)", [])?;
    /// let answer = engine.query("SELECT SUM(n) AS total FROM Stock", Duration::from_secs(5))?;
    /// assert_eq!(answer.rows[0]["total"].as_i64(), Some(5));
    /// # Ok::<(), lisep::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Statement`]; [`Error::Invalid`] if it takes longer than `timeout`, or a join passes `max_join_rows`.
    pub fn query(&self, select: &str, timeout: Duration) -> Result<Answer, Error> {
        self.pipeline.query(select, timeout).map(|(rows, warnings)| Answer { rows, warnings, ..Answer::default() })
    }

    /// For each key that an alarm has active, the fields of the event that it would give now. The oldest come first.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the statement is no alarm, and [`Error::WouldDeadlock`] in a listener.
    pub fn active(&self, id: &str) -> Result<Vec<Record>, Error> {
        let plan = Arc::clone(self.pipeline.catalog.lock().statement(id)?);
        if !plan.is_alarm() {
            return Err(Error::Invalid(format!("`{id}` is not an alarm or an episode, so it has no active keys")));
        }
        self.pipeline.look(move |from| from.active_rows(&plan))
    }

    /// As [`table_rows`](Self::table_rows), but it waits for the input so far, and never sees half of a replacement.
    #[doc(hidden)]
    pub fn settled_table_rows(&self, table: &str) -> Result<Vec<Record>, Error> {
        let table = self.pipeline.catalog.lock().table(table)?;
        self.pipeline.look(move |from| from.table_records(table))
    }

    /// A condition as after `WHERE`, with this engine's functions and zone.
    ///
    /// # Errors
    /// [`Error::Statement`], with the place of the mistake.
    #[doc(hidden)]
    pub fn condition(&self, text: &str) -> Result<Condition, Error> {
        let planned = plan_condition(&self.pipeline.catalog.lock(), text);
        let (expr, layout, warnings) =
            planned.map_err(|mistake| Error::Statement(Diagnostic::new(mistake, &text.into()).into()))?;
        let (mut intakes, layout) = (Intakes::for_timed(self.config().time_reader()?), Arc::new(layout));
        intakes.set(Arc::clone(&layout));
        let warnings = warnings.into_iter().map(|own| own.message).collect();
        Ok(Condition { expr, layout, intakes, scratch: Events::default(), faults: Faults::default(), warnings })
    }
}

/// A test of records; see [`Handle::condition`].
#[doc(hidden)]
pub struct Condition {
    expr: Expr,
    layout: Arc<Layout>,
    intakes: Intakes,
    scratch: Events,
    faults: Faults,
    warnings: Vec<String>,
}

impl Condition {
    /// Whether it is true, rather than false or `NULL`. `NOW()` is the system's time.
    pub fn holds(&mut self, record: &Record) -> bool {
        let intake = self.intakes.get(self.layout.id).expect("it has its own type");
        self.scratch.clear();
        intake.write_fields(record.shape(), record.values(), false, &mut self.scratch);
        let mut eval = Eval::default();
        eval.now = Timestamp::now().as_micros();
        let holds =
            intake.finish(0, false, &mut self.scratch).is_ok() && self.expr.holds(&self.scratch.event(0, 0), &mut eval);
        self.warnings.extend(self.faults.absorb(eval.faults).map(|own| own.message().to_owned()));
        holds
    }

    /// The fields that it reads.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.layout.fields.iter().map(|field| &*field.name)
    }

    /// Likely slips in its text, and the bad reasons for which it has been `NULL` so far.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl std::fmt::Debug for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Condition").finish_non_exhaustive()
    }
}
