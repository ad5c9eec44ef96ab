//! The engine's settings.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde::Deserialize;

use super::{HostFunction, Stage, spelled};
use crate::error::Error;
use crate::value::{TimeReader, TimeUnit, Value};

const MOST_THREADS: usize = 1024;
const MAX_DERIVED_EVENTS: usize = 10_000_000;
/// Beyond this, From's threads wait for the one that merges their rows.
const MOST_SHARDS_BY_DEFAULT: usize = 16;
const TIME_FIELDS: [&str; 5] = ["_time", "timestamp", "@timestamp", "time", "ts"];

/// Where an event's time comes from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Clock {
    /// Its arrival. Deadlines fire with no further input.
    #[default]
    System,
    /// Its time field. The clock follows the events, so a replay gives the live result.
    Event,
}

/// What becomes of an event that is older than the event clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Late {
    /// Statements that use time skip it, and it is reported.
    #[default]
    Skip,
    /// Every statement takes it as if it had the clock's time. It is only counted.
    Now,
}

/// An engine's settings. It also deserializes, with the names of these methods as keys, and durations as text.
///
/// ```
/// use std::time::Duration;
/// use lisep::{Clock, Config, Stage};
///
/// let config = Config::default().clock(Clock::Event).lateness(Duration::from_secs(5)).threads(Stage::Join, 4);
/// ```
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Config {
    /// `None` is `auto`.
    #[serde(deserialize_with = "spelled::threads")]
    threads: Option<BTreeMap<Stage, usize>>,
    #[serde(deserialize_with = "spelled::per_stage")]
    queue: BTreeMap<Stage, usize>,
    pub(crate) chunk: usize,
    pub(crate) queue_memory: usize,
    pub(crate) listener_queue: usize,
    pub(crate) clock: Clock,
    #[serde(deserialize_with = "spelled::duration")]
    pub(crate) lateness: Duration,
    #[serde(deserialize_with = "spelled::some_duration")]
    pub(crate) max_skew: Option<Duration>,
    #[serde(deserialize_with = "spelled::some_duration")]
    pub(crate) max_ahead: Option<Duration>,
    pub(crate) late: Late,
    #[serde(deserialize_with = "spelled::some_duration")]
    pub(crate) idle: Option<Duration>,
    pub(crate) zone: String,
    pub(crate) time_field: Option<String>,
    #[serde(skip)]
    pub(crate) senders_time_field: Option<String>,
    pub(crate) time_format: Option<String>,
    pub(crate) time_unit: Option<TimeUnit>,
    pub(crate) track_causes: bool,
    pub(crate) optimise_patterns: bool,
    pub(crate) max_window_events: usize,
    pub(crate) max_join_rows: usize,
    pub(crate) max_matches: usize,
    pub(crate) max_instances: usize,
    pub(crate) max_derived_events: usize,
    #[serde(deserialize_with = "spelled::some_size")]
    pub(crate) max_memory: Option<usize>,
    pub(crate) accept_any_action: bool,
    #[serde(skip)]
    pub(crate) functions: Vec<Arc<HostFunction>>,
    #[serde(skip)]
    pub(crate) actions: Vec<Arc<HostFunction>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            threads: Some(BTreeMap::new()),
            queue: BTreeMap::new(),
            chunk: 2048,
            queue_memory: 16 << 20,
            listener_queue: 65_536,
            clock: Clock::System,
            lateness: Duration::ZERO,
            max_skew: None,
            max_ahead: None,
            late: Late::Skip,
            idle: None,
            zone: "UTC".to_owned(),
            time_field: None,
            senders_time_field: None,
            time_format: None,
            time_unit: None,
            track_causes: false,
            optimise_patterns: true,
            max_window_events: 10_000_000,
            max_join_rows: 1_000_000,
            max_matches: 10_000,
            max_instances: 1_000_000,
            max_derived_events: MAX_DERIVED_EVENTS,
            max_memory: None,
            accept_any_action: false,
            functions: Vec::new(),
            actions: Vec::new(),
        }
    }
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $kind:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: $kind) -> Self {
            self.$name = $name.into();
            self
        }
    )*};
}

impl Config {
    /// A stage's threads. With 0 it runs on the thread of the stage before it, or for From, of the sender.
    ///
    /// From splits keyed state over its threads, and by default has one for each core but the sender's, up to 16. From
    /// two cores up Join has one, unless From has none, and from four the ListenersManager.
    pub fn threads(mut self, stage: Stage, threads: usize) -> Self {
        self.threads.get_or_insert_default().insert(stage, threads);
        self
    }

    /// The same for every stage. With 0 the engine has no threads: listeners have run when a send returns, and
    /// deadlines on a quiet stream fire on [`poll`](crate::Handle::poll).
    pub fn all_threads(self, threads: usize) -> Self {
        Stage::ALL.into_iter().fold(self, |config, stage| config.threads(stage, threads))
    }

    /// Lets the engine move threads to the stage that is the bottleneck, and size its chunks, as the load changes.
    /// It replaces any fixed numbers of threads. In a file it is `threads = "auto"`.
    pub fn auto_threads(self) -> Self {
        Self { threads: None, ..self }
    }

    /// How many messages may wait for a stage; by default 8 for From, and 4 for the others.
    pub fn queue(mut self, stage: Stage, messages: usize) -> Self {
        self.queue.insert(stage, messages);
        self
    }

    /// The same for every stage.
    pub fn all_queues(self, messages: usize) -> Self {
        Stage::ALL.into_iter().fold(self, |config, stage| config.queue(stage, messages))
    }

    setters! {
        /// The most events in one message to From; by default 2,048.
        chunk: usize;
        /// Under [`auto_threads`](Self::auto_threads), chunks are sized so that those that wait for From take no
        /// more bytes than this, apart from long text and nested values; by default 16 MiB.
        queue_memory: usize;
        /// How many events listeners may send beyond a full queue, since they cannot wait; by default 65,536.
        listener_queue: usize;
        /// By default the system's.
        clock: Clock;
        /// How long events wait for older ones, under the event clock; by default not at all.
        lateness: Duration;
        /// An event further than this beyond the newest is rejected, unless the next one bears it out.
        max_skew: Duration;
        /// An event further than this ahead of the system's time is rejected.
        max_ahead: Duration;
        /// By default, statements that use time skip a late event.
        late: Late;
        /// Once input has paused this long, the event clock runs on at wall speed.
        idle: Duration;
        /// For days, months, daily times and times written without a zone: an IANA name or an offset. By default UTC.
        zone: &str;
        /// The unit of numeric times. By default the size of a field's first number tells.
        time_unit: TimeUnit;
        /// Keeps with each row the events behind it, for [`Row::causes`](crate::Row::causes).
        track_causes: bool;
        /// The sharing and indexing of patterns; on by default. Results are the same without.
        optimise_patterns: bool;
        /// The most events that the window of one key keeps values of; by default 10,000,000.
        max_window_events: usize;
        /// The most rows in one frame of a join; by default 1,000,000.
        max_join_rows: usize;
        /// The most matches that one event may complete in one node, beyond one for each instance that the node
        /// holds; by default 10,000.
        max_matches: usize;
        /// The most instances that one part of a pattern holds for one key; by default 1,000,000.
        max_instances: usize;
        /// The most events and rows that one input event gives rise to through statements that feed others; by default
        /// 10,000,000.
        max_derived_events: usize;
        /// The bytes that all state may take; by default there is no bound. At 80% there is a notice, and tables stop
        /// growing if they alone take that much. At the bound, the largest statement forgets its longest-quiet keys.
        max_memory: usize;
        /// Lets `DO name(…)` name an action that is not registered. It then only gives its row.
        accept_any_action: bool;
    }

    /// The time field of types that declare no `TIME`. By default it is the first of `_time`, `timestamp`,
    /// `@timestamp`, `time` and `ts` that an event has.
    pub fn time_field(self, field: &str) -> Self {
        Self { time_field: Some(field.to_owned()), ..self }
    }

    /// For the command, which copies this field into `_time` itself. Only warnings depend on it.
    #[doc(hidden)]
    pub fn senders_time_field(self, field: Option<String>) -> Self {
        Self { senders_time_field: field, ..self }
    }

    /// The `strftime` format of times, where the usual spellings do not serve.
    pub fn time_format(self, format: &str) -> Self {
        Self { time_format: Some(format.to_owned()), ..self }
    }

    /// Registers a function for statements to call. It never gets a `NULL`: the call then gives `NULL`. It may run
    /// on any of the engine's threads, more than once for a row, and must not call the engine.
    pub fn function(mut self, name: &str, function: impl Fn(&[Value]) -> Value + Send + Sync + 'static) -> Self {
        self.functions.push(Arc::new(HostFunction { name: name.to_owned(), body: Box::new(function) }));
        self
    }

    /// Registers an action for `DO name(…)`. It runs as a listener does.
    pub fn action(mut self, name: &str, action: impl Fn(&[Value]) + Send + Sync + 'static) -> Self {
        let body = move |arguments: &[Value]| {
            action(arguments);
            Value::Null
        };
        self.actions.push(Arc::new(HostFunction { name: name.to_owned(), body: Box::new(body) }));
        self
    }

    /// Whether [`clock`](Self::clock) is [`Clock::Event`].
    #[doc(hidden)]
    pub fn has_event_clock(&self) -> bool {
        self.clock == Clock::Event
    }

    /// What [`lateness`](Self::lateness), [`late`](Self::late) and [`idle`](Self::idle) have been set to.
    #[doc(hidden)]
    pub fn tolerances(&self) -> (Duration, Late, Option<Duration>) {
        (self.lateness, self.late, self.idle)
    }

    /// What [`max_memory`](Self::max_memory) has been set to.
    #[doc(hidden)]
    pub fn memory_budget(&self) -> Option<usize> {
        self.max_memory
    }

    /// The fields in which an event's time is sought, in that order.
    #[doc(hidden)]
    pub fn time_fields(&self) -> Vec<&str> {
        self.time_field.as_deref().map_or(TIME_FIELDS.into(), |field| vec![field])
    }

    /// A reader with this zone, time format and time unit. It fails if the zone is unknown.
    #[doc(hidden)]
    pub fn time_reader(&self) -> Result<TimeReader, Error> {
        TimeReader::new(&self.zone, self.time_format.clone(), self.time_unit)
    }

    /// For an engine that works something out for this one, on the caller's thread, and must act on nothing.
    pub(crate) fn for_rehearsal(&self) -> Self {
        let plain = Self { actions: Vec::new(), max_ahead: None, idle: None, threads: None, ..self.clone() };
        self.actions.iter().fold(plain.all_threads(0), |config, action| config.action(&action.name, |_| {}))
    }

    /// For an engine that takes a table's rows as they come, whatever their times.
    #[doc(hidden)]
    pub fn without_clock(&self) -> Self {
        let (clock, lateness, late, max_skew, max_memory, track_causes) = Default::default();
        let plain = Self { clock, lateness, late, max_skew, max_memory, track_causes, ..self.for_rehearsal() };
        plain.max_window_events(u32::MAX as usize / 2)
    }

    /// As the events have them before a sender has found their time.
    pub(crate) fn senders_time_fields(&self) -> Vec<&str> {
        self.senders_time_field.as_deref().map_or_else(|| self.time_fields(), |field| vec![field])
    }

    pub(crate) fn threads_of(&self, stage: Stage) -> usize {
        let by_default = || match stage {
            Stage::From if self.tunes_itself() => 1,
            Stage::From => (cores() - 1).clamp(1, MOST_SHARDS_BY_DEFAULT),
            Stage::Join => usize::from(cores() >= 2 && self.threads_of(Stage::From) > 0),
            Stage::Listeners => usize::from(cores() >= 4),
            _ => 0,
        };
        self.threads.as_ref().and_then(|threads| threads.get(&stage)).copied().unwrap_or_else(by_default)
    }

    /// Into how many parts From's state is split.
    pub(crate) fn shards(&self) -> usize {
        match self.threads_of(Stage::From) {
            _ if self.counts_derived_events_closely() => 1,
            _ if self.tunes_itself() => cores().min(MOST_SHARDS_BY_DEFAULT),
            threads => threads.max(1),
        }
    }

    /// Each shard counts them on its own, so a limit that is there to be met takes one shard.
    pub(crate) fn counts_derived_events_closely(&self) -> bool {
        self.max_derived_events < MAX_DERIVED_EVENTS
    }

    pub(crate) fn tunes_itself(&self) -> bool {
        self.threads.is_none()
    }

    pub(crate) fn queue_of(&self, stage: Stage) -> usize {
        self.queue.get(&stage).copied().unwrap_or(if stage == Stage::From { 8 } else { 4 })
    }

    pub(crate) fn reorders(&self) -> bool {
        !self.lateness.is_zero() || self.max_skew.is_some()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let limits =
            [self.max_window_events, self.max_join_rows, self.max_matches, self.max_instances, self.max_derived_events];
        let complaint = if self.chunk == 0 || self.queue.values().any(|size| *size == 0) {
            "`chunk` and `queue` must be at least 1".to_owned()
        } else if limits.iter().any(|limit| !(1..=u32::MAX as usize / 2).contains(limit)) {
            format!("a `max_…` limit must be from 1 to {}", u32::MAX / 2)
        } else if self.max_memory.is_some_and(|bytes| bytes < 1000) {
            "`max_memory` is in bytes, and must be at least 1,000".to_owned()
        } else if self.threads.iter().flat_map(BTreeMap::values).any(|threads| *threads > MOST_THREADS) {
            format!("a stage can have at most {MOST_THREADS} threads")
        } else if self.clock == Clock::System
            && (self.reorders() || self.idle.or(self.max_ahead).is_some() || self.late != Late::Skip)
        {
            "`lateness`, `late`, `max_skew`, `max_ahead` and `idle` need the event clock; set `clock` to `event`"
                .to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(complaint))
    }
}

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(num_cpus::get);
    *CORES
}
