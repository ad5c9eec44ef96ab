//! Starting, connecting and stopping the eight stages.
//!
//! The queues form no cycle: derived events return to From through a channel that never blocks, and what listeners
//! send goes through the entrance, which never makes them wait. So a full queue can slow the engine but not stop it.

mod calls;
mod catalog;
mod direct;
mod ending;
mod history;
mod pump;
mod question;
mod readings;
#[cfg(feature = "store")]
mod recovery;
#[cfg(feature = "store")]
mod refill;
#[cfg(feature = "store")]
mod rehearsal;
mod router;
mod snapshot;
#[cfg(feature = "store")]
mod tryout;
mod tuner;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use direct::{CLAUSE_STAGES, Direct};
pub use ending::Ending;
use parking_lot::Mutex;
use pump::Pump;
use router::{Routed, Router};
pub use snapshot::Opened;
use tuner::Tuner;

use super::builder::StatementBuilder;
use super::clause::{ClauseManager, Onward};
use super::condition::WhereClauseManager;
use super::entrance::Entrance;
use super::from::{CrewLoad, FromClauseManager, FromState};
use super::join::JoinClauseManager;
use super::listeners::{ListenersManager, OnExpiry};
use super::manager::StatementManager;
use super::order::OrderClauseManager;
use super::select::SelectClauseManager;
use crate::data::{ClauseManagerMessage, Exchanges, StatementBuilderMessage, StatementManagerMessage};
use crate::error::Error;
use crate::journal::Journal;
use crate::model::{Config, NoticeKind, Stage};
use crate::plan::Catalog;
use crate::time::Calendar;
use crate::value::TimeReader;

/// The running stages. Only the doors know it.
pub struct Pipeline {
    pub config: Arc<Config>,
    pub entrance: Arc<Entrance>,
    pub catalog: Arc<Mutex<Catalog>>,
    /// Held from the planning of a change until it is in the catalog. It is locked before the catalog.
    changing: Arc<Mutex<()>>,
    /// Held for all of a refill, and locked first.
    #[cfg(feature = "store")]
    refilling: Mutex<()>,
    /// Counts them, from a number that differs at each start.
    #[cfg(feature = "store")]
    refills: AtomicU64,
    pub exchanges: Arc<Exchanges>,
    builder: seda::Stage<StatementBuilderMessage>,
    manager: seda::Stage<StatementManagerMessage>,
    from: seda::Stage<ClauseManagerMessage>,
    to_from: seda::Sender<ClauseManagerMessage>,
    /// Join, Where, Select, Order and the ListenersManager.
    after_from: Arc<[seda::Stage<Routed>]>,
    /// The rest are the stages themselves, for readings, a restore and the end, none of which may wait in a queue.
    from_state: Arc<Mutex<FromState>>,
    pump: Arc<Mutex<Pump>>,
    /// Only where no stage from From on has a thread, and there is no journal to wait for.
    direct: Option<Direct>,
    crew: Arc<CrewLoad>,
    listeners: Arc<Mutex<ListenersManager>>,
    notices: Arc<[AtomicU64; NoticeKind::COUNT]>,
}

impl Pipeline {
    pub fn start(config: Config, journal: Option<Arc<Journal>>) -> Result<Arc<Self>, Error> {
        config.check()?;
        let started = Self::wire(config.time_reader()?, Arc::new(config), journal);
        started.map(Arc::new).map_err(|error| Error::Failed(format!("a stage could not start: {error}")))
    }

    fn wire(reader: TimeReader, config: Arc<Config>, journal: Option<Arc<Journal>>) -> io::Result<Self> {
        let pool = |stage: Stage| {
            let builder = seda::Builder::new(format!("lisep-{stage}"));
            builder.threads(config.threads_of(stage)).capacity(config.queue_of(stage))
        };
        let catalog = Catalog::new(&config, Calendar { zone: reader.zone().clone() });
        let entrance = Arc::new(Entrance::new(&catalog, reader.clone(), journal.clone()));
        let (catalog, changing, spares) = (Arc::new(Mutex::new(catalog)), Arc::default(), Arc::default());

        let stage = StatementManager { catalog: Arc::clone(&catalog), entrance: Arc::clone(&entrance) };
        let manager = pool(Stage::Manager).serial(move |message| stage.handle(message))?;
        let (stage, next) = (StatementBuilder(Arc::clone(&catalog)), manager.sender());
        // If a send fails, the caller learns of it from its reply channel.
        let builder = pool(Stage::Builder)
            .serial(move |message| drop(stage.handle(message).map(|planned| next.send(planned))))?;

        let on_expiry = remover(Arc::clone(&entrance), Arc::clone(&changing), manager.sender());
        let (listeners, mut router) = (ListenersManager::new(&spares, journal, on_expiry), Router::default());
        let (notices, listeners) = (Arc::clone(&listeners.notices), Arc::new(Mutex::new(listeners)));
        let (stage, engine, finished) = (Arc::clone(&listeners), Arc::clone(&entrance), Arc::clone(&router.finished));
        let mut after_from = vec![pool(Stage::Listeners).serial(move |(_, message): Routed| {
            let (_inside, is_finished) = (engine.enter(), !message.is_early_piece());
            stage.lock().handle(message);
            finished.fetch_add(is_finished.into(), Ordering::Release);
        })?];
        router.downstream = router.downstream.behind(Stage::Listeners, after_from[0].sender());

        let clauses: Arc<[Arc<dyn ClauseManager>]> = Arc::new([
            Arc::new(JoinClauseManager(Arc::clone(&spares))),
            Arc::new(WhereClauseManager::default()),
            Arc::new(SelectClauseManager::default()),
            Arc::new(OrderClauseManager::default()),
        ]);
        for (name, stage) in CLAUSE_STAGES.into_iter().zip(&*clauses).rev() {
            let (stage, engine, downstream) = (Arc::clone(stage), Arc::clone(&entrance), router.downstream.clone());
            let started = pool(name).parallel(move |(route, message), turn| {
                let _inside = engine.enter();
                stage.handle(message, &mut Onward { turn: Some(turn), next: &mut |own| downstream.pass(route, own) });
            })?;
            router.downstream = router.downstream.behind(name, started.sender());
            after_from.insert(0, started);
        }

        let (stage, after_from) = (FromClauseManager::new(&config, reader, &spares), Arc::from(after_from));
        let exchanges = Arc::clone(&listeners.lock().exchanges);
        stage.state.lock().exchanges = Arc::clone(&exchanges);
        let (from_state, crew) = (Arc::clone(&stage.state), stage.state.lock().crew_load());
        let mut pump = Pump::new(Arc::clone(&config), Arc::clone(&entrance), stage, router);
        pump.tuner = config.tunes_itself().then(|| Tuner::new(Arc::clone(&after_from), Arc::clone(&crew)));
        let pump = Arc::new(Mutex::new(pump));
        let stage = Arc::clone(&pump);
        // Its other threads are its crew.
        let from = pool(Stage::From)
            .threads(config.threads_of(Stage::From).min(1))
            .serial(move |message| stage.lock().handle(message))?;
        let has_threads = Stage::ALL.into_iter().any(|stage| stage >= Stage::From && config.threads_of(stage) > 0);
        let direct = (!has_threads && entrance.journal.is_none()).then(|| Direct::new(&clauses, &listeners));
        entrance.connect(Some(from.sender()));
        Ok(Self {
            to_from: from.sender(),
            config,
            entrance,
            catalog,
            changing,
            #[cfg(feature = "store")]
            refilling: Mutex::default(),
            #[cfg(feature = "store")]
            refills: crate::time::Timestamp::now().as_micros().unsigned_abs().into(),
            exchanges,
            builder,
            manager,
            from,
            after_from,
            from_state,
            pump,
            direct,
            crew,
            listeners,
            notices,
        })
    }

    /// In the order of [`Stage::ALL`].
    fn metrics(&self) -> impl Iterator<Item = (Stage, seda::Metrics)> {
        self.metrics_of_queues().map(|(stage, mut metrics)| {
            self.direct.iter().for_each(|direct| direct.add_to(stage, &mut metrics));
            if stage == Stage::From {
                self.crew.add_to(&mut metrics);
            }
            (stage, metrics)
        })
    }

    fn metrics_of_queues(&self) -> impl Iterator<Item = (Stage, seda::Metrics)> {
        let first = [self.builder.metrics(), self.manager.metrics(), self.from.metrics()];
        Stage::ALL.into_iter().zip(first.into_iter().chain(self.after_from.iter().map(seda::Stage::metrics)))
    }
}

fn remover(
    entrance: Arc<Entrance>,
    changing: Arc<Mutex<()>>,
    manager: seda::Sender<StatementManagerMessage>,
) -> OnExpiry {
    Box::new(move |plan| {
        // In a recovery, the journal tells where among the other changes the removal came.
        if entrance.lock().is_frozen() {
            return false;
        }
        let (_alone, (reply, answer)) = (changing.lock(), mpsc::channel());
        drop(manager.send(StatementManagerMessage::RemoveStatement(plan.id.clone(), Some(plan.serial), reply)));
        drop(answer.recv());
        true
    })
}
