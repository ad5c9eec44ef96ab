//! Saving only what has changed, for hosts that store the state themselves.

use super::{Engine, Handle};
use crate::data::{PieceReader, Saving};
use crate::error::Error;
use crate::journal::Snapshots;
use crate::model::{Config, Listener};
use crate::stages::Opened;

/// What [`Handle::snapshot_changes`] gives.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Changes {
    /// To be stored.
    pub bytes: Vec<u8>,
    /// How many of the changes before it, counting back, a restore needs too. Once it is stored, older ones can go.
    pub builds_on: usize,
}

impl Handle {
    /// As [`snapshot`](Self::snapshot), with only the keys that have changed since the last call, or since
    /// [`Engine::restore_changes`]. The first call on any other engine has all. Each also has some keys that have not
    /// changed, so that old changes are needed no more.
    ///
    /// None may be lost: after a failure to store one, go back to those that were stored.
    ///
    /// ```
    /// use lisep::{Config, Engine};
    ///
    /// let engine = Engine::init(Config::default())?;
    /// engine.create_statement("SELECT k, COUNT(*) AS n FROM A LAST 100 PER k", [], Some("counts"))?;
    /// let mut stored = Vec::new();
    /// for k in (0..1000).chain([7]) {
    ///     engine.send_event("A", &serde_json::json!({"k": k}))?;
    ///     let changes = engine.snapshot_changes()?;
    ///     stored.truncate(changes.builds_on);
    ///     stored.insert(0, changes.bytes);
    /// }
    ///
    /// let copy = Engine::restore_changes(Config::default(), &stored, [])?;
    /// assert_eq!(copy.stats().statements[0].keys, 1000);
    /// # Ok::<(), lisep::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`] in a listener, and [`Error::Invalid`] for an engine that keeps a journal.
    pub fn snapshot_changes(&self) -> Result<Changes, Error> {
        if self.pipeline.entrance.journal.is_some() {
            return Err(Error::Invalid("an engine from `Engine::open` saves its changes itself".to_owned()));
        }
        let (bytes, builds_on) = self.pipeline.save(Saving::Changes, None, false, &mut || ())?;
        Ok(Changes { bytes, builds_on })
    }
}

impl Engine {
    /// As [`restore`](Self::restore), from [changes](Handle::snapshot_changes), the newest first. It reads no more of
    /// them than the newest builds on, which may also be a whole snapshot.
    ///
    /// # Errors
    /// As [`restore`](Self::restore), and [`Error::Damaged`] if one is missing or out of place.
    pub fn restore_changes(
        config: Config,
        newest_first: impl IntoIterator<Item = impl AsRef<[u8]>>,
        listeners: impl IntoIterator<Item = Listener>,
    ) -> Result<Self, Error> {
        let missing = || Error::Damaged("some of the stored changes are missing, or out of order".to_owned());
        let mut stored = newest_first.into_iter();
        let newest = stored.next().ok_or_else(missing)?;
        let newest = Opened::of(newest.as_ref())?;
        let (number, builds_on) = newest.link;
        let mut older_keys = |read: PieceReader| {
            (1..=builds_on).try_for_each(|back| {
                let older = stored.next().ok_or_else(missing)?;
                let older = Opened::of(older.as_ref())?;
                if older.link.0.checked_add(back) == Some(number) { Ok(read(older.keys)?) } else { Err(missing()) }
            })
        };
        Self::loaded(config, |new| new.load_with(newest, &mut older_keys, true, listeners.into_iter().collect()))
    }
}
