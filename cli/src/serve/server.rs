//! What requests and connectors share.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use lisep::{Clock, Handle, Stats, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::clock_doubts::IgnoredTimes;
use super::edits::Edits;
use super::notices::Notices;
use super::settings::Limits;
use super::sink::Sink;

pub struct Server {
    pub engine: Handle,
    pub clock: Clock,
    pub is_durable: bool,
    pub token: Option<String>,
    pub limits: Limits,
    pub notices: Notices,
    pub edits: Edits,
    pub ignored_times: IgnoredTimes,
    /// The names of the rules file's statements, in lower case.
    pub filed: OnceLock<HashSet<String>>,
    /// When it started, and what the engine had counted by then, as in a recovery.
    pub start: (Timestamp, Stats),
    /// A statement is checked and changed under the one that its name hashes to.
    pub putting: [Mutex<()>; 32],
    pub sinks: Vec<Arc<Sink>>,
    /// Changes with each commit.
    pub commits: watch::Receiver<()>,
    pub stopping: watch::Receiver<bool>,
    /// For requests that bring events, and for the bytes of their bodies.
    pub turns: Arc<Semaphore>,
    pub body_bytes: Arc<Semaphore>,
    /// For queries and searches, each of which may keep a core busy.
    pub questions: Arc<Semaphore>,
}
