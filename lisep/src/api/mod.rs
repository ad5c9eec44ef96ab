//! The public surface, and the state that it shares with the stages.

pub mod config;
pub mod engine;
pub mod error;
pub mod handle;
pub mod listener;
pub mod notice;
pub mod rows;
pub mod sender;
pub mod statement;
pub mod stats;
pub mod subscription;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use crate::flow::Spares;
use crate::ingest::{Entrance, TypeNames};
use crate::plan::Catalog;
use crate::stages::join::Joins;
use crate::stages::select::Selects;
use crate::stages::{Clauses, Detection};
use crate::time::{Calendar, TimeReader};
use crate::{Config, Error, NoticeKind, Stage};

/// Locks are taken in the order of these fields, and none is held while a listener runs.
pub struct Shared {
    pub config: Arc<Config>,
    pub calendar: Calendar,
    /// From has no thread, so it runs on the threads that call the engine.
    pub is_driven_by_callers: bool,
    /// Held from the planning of a change until it is in the catalog.
    pub changing: Mutex<()>,
    pub catalog: Mutex<Catalog>,
    pub entrance: Entrance,
    pub type_names: Mutex<TypeNames>,
    pub detection: Mutex<Detection>,
    pub joins: Mutex<Joins>,
    pub conditions: Clauses,
    pub selects: Selects,
    pub orders: Clauses,
    pub spares: Spares,
    #[cfg(feature = "store")]
    pub store: Option<Arc<crate::store::Store>>,
    /// How many of From's messages the ListenersManager has finished.
    pub messages_finished: AtomicU64,
    /// Join has several threads, so nested loops are worth setting aside for them.
    pub join_has_helpers: AtomicBool,
    pub notices: [AtomicU64; NoticeKind::COUNT],
}

impl Shared {
    pub(crate) fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        let (reader, config) = (TimeReader::new(&config)?, Arc::new(config));
        Ok(Self {
            calendar: Calendar { zone: reader.zone().clone() },
            is_driven_by_callers: config.threads_of(Stage::From) == 0,
            changing: Mutex::default(),
            catalog: Mutex::default(),
            entrance: Entrance::new(&config, reader.clone()),
            type_names: Mutex::default(),
            detection: Mutex::new(Detection::new(&config, reader)),
            joins: Mutex::default(),
            conditions: Clauses::default(),
            selects: Selects::default(),
            orders: Clauses::default(),
            spares: Spares::default(),
            #[cfg(feature = "store")]
            store: None,
            messages_finished: AtomicU64::default(),
            join_has_helpers: (config.threads_of(Stage::Join) > 1).into(),
            notices: Default::default(),
            config,
        })
    }

    pub fn count(&self, kind: NoticeKind) {
        self.notices[kind as usize].fetch_add(1, Ordering::Relaxed);
    }

    fn counted(&self, kind: NoticeKind) -> u64 {
        self.notices[kind as usize].load(Ordering::Relaxed)
    }
}
