//! All of an engine's state as bytes, and an engine from those bytes.
//!
//! A snapshot is a message. It is begun at the entrance, between two events, and each stage adds its state as the
//! message passes, so no stage stops for longer than its own copy takes.
//!
//! ```text
//! settings | catalog | entrance | From | Join | Select | ListenersManager
//! ```

mod catalog;
mod codec;
mod settings;
mod values;

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

pub(crate) use codec::{Decoded, Decoder, Encoder, Malformed, Stored, checksum, saves, stored};
pub(crate) use settings::Settings;

use crate::flow::{ClauseManagerMessage, Evaluation, Inside, ItemKind, Reply};
use crate::ingest::Gate;
use crate::plan::Plan;
use crate::time::NO_TIME;
use crate::{Config, Engine, Error, Handle, Listener};

const MAGIC: &[u8; 8] = b"LiSEPsnp";
/// Of snapshots, and of all else in a data directory.
pub const FORMAT_VERSION: u32 = 2;

/// A snapshot on its way through the stages.
pub struct Snapshot {
    /// The statements and tables that it has, in order.
    pub plans: Vec<Arc<Plan>>,
    pub out: Encoder,
    pub reply: Reply<Vec<u8>>,
}

/// `magic | version | contents | checksum of all that`
pub fn seal(magic: &[u8; 8], contents: &[u8]) -> Vec<u8> {
    let mut sealed = [magic, &FORMAT_VERSION.to_le_bytes()[..], contents].concat();
    sealed.extend(checksum(&sealed).to_le_bytes());
    sealed
}

pub fn unseal<'a>(magic: &[u8; 8], what: &str, sealed: &'a [u8]) -> Result<Decoder<'a>, Error> {
    let parts = sealed
        .split_last_chunk()
        .and_then(|(all, sum)| Some((all, all.strip_prefix(magic)?.split_first_chunk()?, sum)));
    let Some((all, (version, contents), sum)) = parts else {
        return Err(Error::Damaged(format!("{what} is not LiSEP's, or is cut short")));
    };
    match u32::from_le_bytes(*version) {
        version if version > FORMAT_VERSION => Err(Error::Damaged(format!(
            "{what} has format version {version}, and this release reads up to {FORMAT_VERSION}; use a newer LiSEP"
        ))),
        _ if checksum(all) != u64::from_le_bytes(*sum) => {
            Err(Error::Damaged(format!("{what} is damaged: its checksum is wrong")))
        }
        version => Ok(Decoder::of_version(version, contents)),
    }
}

impl From<Malformed> for Error {
    fn from(_: Malformed) -> Self {
        Self::Damaged("the stored state is malformed".to_owned())
    }
}

impl Handle {
    /// All state as it stands after the events sent so far: statements, windows, partial matches, contexts, tables,
    /// deadlines and the reorder buffer. Their rows have been delivered when it returns. The engine goes on; if
    /// From has no thread, no later row has been delivered.
    ///
    /// ```
    /// use lisep::{Config, Engine};
    ///
    /// let engine = Engine::init(Config::default())?;
    /// engine.create_statement("SELECT SUM(n) AS total FROM A BATCH 2", [], Some("pairs"))?;
    /// engine.send_event("A", &serde_json::json!({"n": 1}))?;
    /// let bytes = engine.snapshot()?;
    ///
    /// let copy = Engine::restore(Config::default(), &bytes, [])?;
    /// let mut pairs = copy.subscribe("pairs", 10, lisep::WhenFull::Block)?;
    /// copy.send_event("A", &serde_json::json!({"n": 2}))?;
    /// assert_eq!(pairs.next().unwrap()["total"].as_i64(), Some(3));
    /// # Ok::<(), lisep::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`] in a listener.
    pub fn snapshot(&self) -> Result<Vec<u8>, Error> {
        self.snapshot_with(|gate| gate.check_open()).map(|(bytes, ())| bytes)
    }

    /// `beside` runs at the snapshot's place in the order of input.
    pub(crate) fn snapshot_with<T>(
        &self,
        beside: impl FnOnce(&mut Gate) -> Result<T, Error>,
    ) -> Result<(Vec<u8>, T), Error> {
        let shared = &*self.shared;
        if Inside::of(shared) {
            return Err(Error::WouldDeadlock);
        }
        let ((reply, answer), mut out) = (mpsc::channel(), Encoder::default());
        let catalog = shared.catalog.lock();
        let plans = catalog::save(&catalog, out.put(&Settings::of(&shared.config)));
        let mut gate = shared.entrance.lock(shared);
        let extra = beside(&mut gate)?;
        gate.save(&mut out);
        gate.post(ClauseManagerMessage::Evaluate(Evaluation::Snapshot(Box::new(Snapshot { plans, out, reply }))));
        drop((gate, catalog));
        if shared.is_driven_by_callers {
            // Unlike `drive`, a send rings no alarm, so no row from after the snapshot is delivered within this call.
            drop(self.from.send(ClauseManagerMessage::Evaluate(Evaluation::Barrier(mpsc::channel().0))));
        }
        let contents = answer.recv().unwrap_or_else(|_| Err(self.why_no_answer()))?;
        Ok((seal(MAGIC, &contents), extra))
    }

    /// Removes the statements that had expired, and lets the clock of a restored engine run.
    pub(crate) fn thaw(&self) -> Result<(), Error> {
        let mut expired = self.shared.catalog.lock().plans();
        expired.retain(|plan| plan.has_expired.load(Ordering::Relaxed));
        self.through_entrance(|gate| gate.freeze_clock(None));
        expired.iter().try_for_each(|plan| self.remove(&plan.id, Some(plan.serial)))?;
        self.through_entrance(|gate| gate.advance(ItemKind::Advance, NO_TIME));
        Ok(())
    }
}

impl Engine {
    /// An engine that goes on where a [`snapshot`](Handle::snapshot) was taken, with `listeners` on each statement.
    ///
    /// Threads, queues, limits and lateness may differ from the first engine's. Its host functions and actions must be
    /// registered again.
    ///
    /// # Errors
    /// [`Error::Damaged`] for bytes that are not a whole snapshot, or are a newer release's; [`Error::Invalid`] if
    /// `clock`, `zone`, `track_causes` or `optimise_patterns` differs.
    pub fn restore(
        config: Config,
        snapshot: &[u8],
        listeners: impl IntoIterator<Item = Listener>,
    ) -> Result<Self, Error> {
        let engine = Self::init(config)?;
        engine.load(snapshot, listeners.into_iter().collect()).inspect_err(|_| engine.abandon())?;
        engine.thaw().map(|()| engine)
    }

    /// Gives a new engine the state, and leaves its clock frozen.
    pub(crate) fn load(&self, snapshot: &[u8], listeners: Vec<Listener>) -> Result<(), Error> {
        let (shared, input) = (&*self.shared, &mut open(snapshot)?);
        input.get::<Settings>()?.check(&shared.config)?;
        shared.entrance.lock(shared).freeze_clock(Some(NO_TIME));
        let plans = catalog::load(self, input, listeners)?;
        self.wait_for_delivery()?;
        // The stages are at rest, and no one else has the engine yet.
        shared.entrance.lock(shared).load(input)?;
        let type_id = |name: &str| shared.type_names.lock().find(name).ok_or(Malformed);
        shared.detection.lock().load(&plans, &type_id, input)?;
        crate::stages::join::load(shared, &plans, input)?;
        crate::stages::select::load(shared, &plans, input)?;
        crate::stages::ListenersManager::load(&plans, input)?;
        if !input.is_at_end() {
            return Err(Malformed.into());
        }
        if shared.detection.lock().clock().waiting() > 0 && !shared.config.reorders() {
            return Err(Error::Invalid(
                "the stored state has events that wait for `lateness`, so that must be set".to_owned(),
            ));
        }
        Ok(())
    }
}

pub fn open(snapshot: &[u8]) -> Result<Decoder<'_>, Error> {
    unseal(MAGIC, "the snapshot", snapshot)
}
