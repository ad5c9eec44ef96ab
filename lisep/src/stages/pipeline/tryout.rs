//! Running a statement on the journal to see its rows, with no effect on the live engine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Pipeline;
use super::rehearsal::Rehearsal;
use crate::error::{Diagnostic, Error};
use crate::journal::Journal;
use crate::model::{Listener, StatementInfo};
use crate::plan::Request;
use crate::stages::builder::plan;
use crate::time::micros;

impl Pipeline {
    /// The second part tells whether it got to the end of the journal before `deadline`.
    pub fn try_out(
        &self,
        journal: &Journal,
        (request, listener): (Request, Listener),
        period: Option<Duration>,
        deadline: Instant,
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

        let built = rehearsal.engine.build_one(Request { listeners: vec![listener], ..request })?;
        let tried = [Arc::clone(rehearsal.engine.catalog.lock().statement(&built.id)?)];
        let period = period.map(micros);
        let mut past = rehearsal.open(&tried, period, None)?;
        let live_time = self.from_state.lock().clock().now();
        let is_whole =
            match rehearsal.replay(&mut past, || if Instant::now() < deadline { Ok(()) } else { Err(Error::Full) }) {
                Err(Error::Full) => false,
                outcome => outcome.map(|_| true)?,
            };
        if is_whole { rehearsal.advance_to(live_time) } else { rehearsal.engine.flush() }?;

        // The live catalog has all the statements that a warning may be about.
        let mut info = change.infos.pop().unwrap_or(built);
        let (text, span) = &tried[0].partitioning.script;
        let warning = |message| Diagnostic::new(epl::Diagnostic::warning(*span, message), text);
        info.warnings.extend(rehearsal.warnings().into_iter().map(warning));
        Ok((StatementInfo { state: Some(rehearsal.state_within(period, &tried[0], &past)), ..info }, is_whole))
    }
}
