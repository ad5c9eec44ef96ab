//! Running a statement on the journal to see its rows, with no effect on the live engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pipeline;
use super::rehearsal::Rehearsal;
use crate::error::{Diagnostic, Error};
use crate::expr::Impatient;
use crate::journal::Journal;
use crate::model::{Clock, Rows, StatementInfo, listener};
use crate::plan::{Request, missing_names};
use crate::stages::builder::plan;
use crate::time::{NO_TIME, Timestamp, micros};

impl Pipeline {
    /// The second part tells whether it got to the end of the journal before `deadline`.
    pub fn try_out(
        &self,
        journal: &Journal,
        request: Request,
        (period, deadline): (Option<Duration>, Instant),
        mut on_rows: impl FnMut(&Rows) + Send + 'static,
    ) -> Result<(StatementInfo, bool), Error> {
        self.entrance.check_may_wait()?;
        let _alone = self.refilling.try_lock_until(deadline).ok_or(Error::Full)?;
        let catalog = self.catalog.lock();
        let request = Request { is_forced: true, ..request };
        let mut change = plan(&catalog, &request)?;
        let mut feeders = catalog.feeders(&change.plans);
        feeders.retain(|own| change.plans.iter().all(|new| new.id != own.id));
        let mut rehearsal = Rehearsal::of(self, journal, &catalog, &feeders)?;
        drop(catalog);

        // The live clock stands still while no statement needs it.
        let now = match self.config.clock {
            Clock::Event => self.from_state.lock().clock().now(),
            _ => Timestamp::now().as_micros(),
        };
        let start = period.map_or(NO_TIME, |period| now.saturating_sub(micros(period)));
        // What is made after the deadline may rest on searches that gave up.
        let gather = listener(move |rows| {
            if (rows.time >= start || rows.time == NO_TIME) && Instant::now() < deadline {
                on_rows(rows);
            }
        });
        let built = rehearsal.engine.build_one(Request { listeners: vec![gather], ..request })?;
        let tried = [Arc::clone(rehearsal.engine.catalog.lock().statement(&built.id)?)];
        let reach = period.zip(rehearsal.reach_of(&tried)).and_then(|(period, own)| own.checked_add(micros(period)));
        let mut past = rehearsal.open(&tried, reach, None)?;
        let patience = Impatient::after(Some(deadline));
        match rehearsal.replay(&mut past, || if patience.is_overdue() { Err(Error::Full) } else { Ok(()) }) {
            Err(Error::Full) => {}
            outcome => outcome.and_then(|_| rehearsal.advance_to(now))?,
        }
        let is_whole = !patience.is_overdue();

        // The live catalog has all the statements that a warning of its text may be about.
        let mut info = change.infos.pop().unwrap_or(built);
        let missing = missing_names(&rehearsal.engine.catalog.lock(), false);
        let (text, span) = &tried[0].partitioning.script;
        let warning = |message| Diagnostic::new(epl::Diagnostic::warning(*span, message), text);
        let told =
            rehearsal.warnings().into_iter().chain(rehearsal.doubts()).chain(missing.iter().map(ToString::to_string));
        info.warnings.extend(told.map(warning));
        Ok((StatementInfo { state: Some(rehearsal.state_within(reach, &tried[0], &past)), ..info }, is_whole))
    }
}
