//! State from earlier events: from the journal, or from the caller.

use super::Handle;
use crate::error::Error;
use crate::model::StatementInfo;
use crate::plan::Request;

impl Handle {
    /// As [`put_statement`](Self::put_statement), but a new or changed statement starts as if it had always run. It is
    /// refilled from the data directory, on this thread, while input goes on. Without one it starts empty.
    ///
    /// It gives no row for the past, and the old statement releases no partial window. An episode that is active in
    /// both goes on; one that only the old has is closed, and one that only the new has is raised.
    /// [`StatementInfo::state_change`] tells how far back the refill went.
    ///
    /// # Errors
    /// As `put_statement`, and [`Error::WouldDeadlock`] in a listener.
    pub fn put_statement_warm(&self, id: &str, text: &str) -> Result<StatementInfo, Error> {
        self.put_warm(self.request_to_put(id, text)?)
    }

    /// The same for a statement as it stands, as after a change that should have been warm. State from before the oldest
    /// stored event is lost.
    ///
    /// # Errors
    /// [`Error::Invalid`] without a data directory.
    #[cfg(feature = "store")]
    pub fn refill_statement(&self, id: &str) -> Result<StatementInfo, Error> {
        if !self.journal()?.outlives_the_engine() {
            return Err(Error::Invalid("there is no data directory to refill from".to_owned()));
        }
        let own = self.statement(id)?;
        self.put_warm(Request { is_forced: own.has_state(), ..self.request_to_put(id, own.text())? })
    }

    /// Runs a statement on the stored events, and changes nothing and calls no action. `on_rows` gets all its rows, or
    /// those of the last `period`, before this returns. The second part is false if `timeout` has ended it early.
    ///
    /// # Errors
    /// [`Error::Full`] if a refill or another try has taken all that time.
    #[cfg(feature = "store")]
    #[doc(hidden)]
    pub fn try_statement(
        &self,
        (id, text): (&str, &str),
        period: Option<std::time::Duration>,
        timeout: std::time::Duration,
        on_rows: impl FnMut(&crate::model::Rows) + Send + 'static,
    ) -> Result<(StatementInfo, bool), Error> {
        let deadline = std::time::Instant::now() + timeout;
        self.pipeline.try_out(self.journal()?, self.request_to_put(id, text)?, (period, deadline), on_rows)
    }

    fn put_warm(&self, request: Request) -> Result<StatementInfo, Error> {
        #[cfg(feature = "store")]
        if let Some(journal) = self.pipeline.entrance.journal.as_ref().filter(|own| own.outlives_the_engine()) {
            return self.pipeline.put_warm(journal, &request);
        }
        self.pipeline.build_one(request)
    }

    /// If the clock is more than `max_ahead` ahead of the system's time, puts it back to the newest event that was not.
    /// The statements and tables that go by time are refilled without the others, as by
    /// [`put_statement_warm`](Self::put_statement_warm), and those statements are returned. Row numbers go on.
    ///
    /// # Errors
    /// [`Error::Invalid`] without `max_ahead` or a journal.
    #[cfg(feature = "store")]
    pub fn rewind(&self) -> Result<Option<Vec<StatementInfo>>, Error> {
        self.pipeline.rewind(self.journal()?)
    }

    /// Builds state from the events that are sent while `send` runs, and gives no row for them. It does so once in the
    /// life of the state, and after that returns false without calling `send`.
    ///
    /// A data directory gets all of them or, after a kill, none.
    ///
    /// # Errors
    /// Those of `send`. The engine then takes no more input, since its state has only a part of the history.
    pub fn load_history<E: From<Error>>(&self, send: impl FnOnce() -> Result<(), E>) -> Result<bool, E> {
        self.pipeline.load_history(send)
    }

    /// Whether [`load_history`](Self::load_history) has been done.
    pub fn has_history(&self) -> bool {
        self.pipeline.catalog.lock().has_history
    }
}
