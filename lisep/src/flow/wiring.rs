//! Starting, connecting and stopping the eight stages.
//!
//! The queues form no cycle: derived events return to From through a channel that never blocks, and what listeners
//! send goes through the entrance, which never makes them wait. So a full queue can slow the engine but not stop it.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{ClauseManagerMessage, Downstream, Route, Stage, StatementBuilderMessage, StatementManagerMessage, Tuner};
use crate::api::Shared;
use crate::api::config::cores;
use crate::stages::{self, FromClauseManager, ListenersManager};

pub type ClauseStage = seda::Stage<(Route, ClauseManagerMessage)>;

pub struct Stages {
    pub builder: seda::Stage<StatementBuilderMessage>,
    pub manager: seda::Stage<StatementManagerMessage>,
    pub from: seda::Stage<ClauseManagerMessage>,
    /// Join, Where, Select, Order and the ListenersManager.
    after_from: Arc<[ClauseStage]>,
    pub listeners: Arc<Mutex<ListenersManager>>,
}

impl Stages {
    pub fn start(shared: &Arc<Shared>) -> io::Result<Self> {
        let builder_of = |stage: Stage| {
            let config = &shared.config;
            seda::Builder::new(format!("lisep-{stage}"))
                .threads(config.threads_of(stage))
                .capacity(config.queue_of(stage))
        };
        let engine = Inside::key(shared);

        let listeners = Arc::new(Mutex::new(ListenersManager::new(Arc::clone(shared))));
        let state = Arc::clone(&listeners);
        let mut after_from = vec![builder_of(Stage::Listeners).serial(move |(_, message)| {
            let _inside = Inside::enter(engine);
            state.lock().handle(message);
        })?];
        let mut downstream = Downstream::default().behind(Stage::Listeners, after_from[0].sender());

        let clause_stages: [(_, stages::ClauseHandler); 4] = [
            (Stage::Order, stages::order::handle),
            (Stage::Select, stages::select::handle),
            (Stage::Where, stages::condition::handle),
            (Stage::Join, stages::join::handle),
        ];
        for (stage, handle) in clause_stages {
            let (shared, next) = (Arc::clone(shared), downstream.clone());
            let started = builder_of(stage).parallel(move |(route, message), turn| {
                let _inside = Inside::enter(engine);
                handle(&shared, message, &mut stages::Onward { turn, route, downstream: &next });
            })?;
            downstream = downstream.behind(stage, started.sender());
            after_from.insert(0, started);
        }

        let after_from: Arc<[ClauseStage]> = after_from.into();
        let tuner = shared.config.tunes_itself().then(|| Tuner::new(Arc::clone(&after_from), cores()));
        let mut manager = FromClauseManager::new(Arc::clone(shared), downstream, tuner);
        let from = builder_of(Stage::From).serial(move |message| {
            let _inside = Inside::enter(engine);
            manager.handle(message);
        })?;
        shared.entrance.connect(from.sender());

        let state = Arc::clone(shared);
        let manager = builder_of(Stage::Manager).serial(move |message| stages::manager::handle(&state, message))?;
        listeners.lock().connect(manager.sender());
        let (state, next) = (Arc::clone(shared), manager.sender());
        let builder =
            builder_of(Stage::Builder).serial(move |message| stages::builder::handle(&state, message, &next))?;
        Ok(Self { builder, manager, from, after_from, listeners })
    }

    /// In the order of [`Stage::ALL`].
    pub fn metrics(&self) -> Vec<seda::Metrics> {
        let first = [self.builder.metrics(), self.manager.metrics(), self.from.metrics()];
        first.into_iter().chain(self.after_from.iter().map(seda::Stage::metrics)).collect()
    }

    pub fn shut_down(&self) {
        self.builder.shutdown();
        self.manager.shutdown();
        self.from.shutdown();
        self.after_from.iter().for_each(seda::Stage::shutdown);
    }
}

thread_local! {
    static ENGINES_ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Marks a thread as working for an engine, so that a listener's calls know not to wait for that engine.
pub struct Inside(());

impl Inside {
    fn key(shared: &Shared) -> usize {
        std::ptr::from_ref(shared).addr()
    }

    // An engine may be dropped by another thread-local's destructor, after this one's has run.
    fn enter(engine: usize) -> Self {
        let _ = ENGINES_ENTERED.try_with(|entered| entered.borrow_mut().push(engine));
        Self(())
    }

    pub fn of(shared: &Shared) -> bool {
        ENGINES_ENTERED.try_with(|entered| entered.borrow().contains(&Self::key(shared))).unwrap_or(false)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        let _ = ENGINES_ENTERED.try_with(|entered| entered.borrow_mut().pop());
    }
}
