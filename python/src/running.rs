//! An engine with all that the package keeps beside it, and how it is started and called.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lisep::{Archive, Clock, Config, Engine, Error, Listener, Stage, StatementId, Storage, Text, Value};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::{InvalidError, raised};
use crate::functions::Caller;
use crate::mailbox::{IS_A_COURIER, Mail, Mailbox};
use crate::objects::Objects;
use crate::settings::config_of;
use crate::threads::{Home, aside, has_lost_threads, locked, wait_for};

/// A full queue takes the engine longer than this to empty.
const BETWEEN_TRIES: Duration = Duration::from_micros(100);

/// `lisep._settings.Setup`.
#[derive(FromPyObject)]
pub struct Setup {
    json: String,
    senders_time_field: Option<String>,
    functions: Vec<(String, Py<PyAny>)>,
    /// Each with its number.
    actions: Vec<(String, u64)>,
    on_error: Py<PyAny>,
    data: Option<PathBuf>,
    snapshot: Option<PyBackedBytes>,
}

pub struct Running {
    pub engine: Engine,
    pub mailbox: Arc<Mailbox>,
    pub caller: Arc<Caller>,
    pub home: Arc<Home>,
    /// By the number of what gets their rows.
    listeners: Mutex<HashMap<u64, (Listener, Vec<StatementId>)>>,
    pub has_threads: bool,
    has_functions: bool,
}

/// Whether a data directory has the event clock, if there is one.
#[pyfunction]
pub fn stored_clock(directory: PathBuf) -> Option<bool> {
    Archive::open(directory).ok().map(|archive| archive.clock() == Clock::Event)
}

impl Running {
    pub fn start(py: Python, setup: Setup) -> PyResult<Arc<Self>> {
        let Setup { json, senders_time_field, functions, actions, on_error, data, snapshot } = setup;
        let mut config = config_of(&json)?.senders_time_field(senders_time_field);
        if has_lost_threads() && data.is_some() {
            return Err(InvalidError::new_err(
                "a process that was forked while an engine ran cannot open a data directory; fork first, or spawn it",
            ));
        } else if has_lost_threads() {
            config = config.all_threads(0);
        }
        let objects = Objects::new(config.time_reader().map_err(raised)?.zone());
        let caller = Arc::new(Caller { objects, on_error, is_abandoned: false.into() });
        let (mailbox, has_functions) = (Arc::<Mailbox>::default(), !functions.is_empty());
        for (name, function) in functions {
            config = config.function(&name, caller.wrap(name.clone(), function));
        }
        for (name, number) in actions {
            let mailbox = Arc::clone(&mailbox);
            config = config.action(&name, move |own| mailbox.post(Mail::Action(number, own.iter().cloned().collect())));
        }
        let home = Arc::new(Home::here());
        home.check_may_call()?;
        let start = move || {
            let (engine, for_notices) = (open(config, data.as_deref(), snapshot.as_deref())?, Arc::clone(&mailbox));
            engine.add_notice_listener(move |notice| for_notices.post(Mail::Notice(Box::new(notice.into()))))?;
            let has_threads = engine.stats().stages.iter().any(|own| own.stage == Stage::From && own.threads > 0);
            Ok(Arc::new(Self {
                engine,
                mailbox,
                caller,
                home,
                listeners: Mutex::default(),
                has_threads,
                has_functions,
            }))
        };
        aside(py, start)?.map_err(raised)
    }

    pub fn objects(&self) -> &Objects {
        &self.caller.objects
    }

    pub fn enter(&self) -> PyResult<()> {
        self.home.check_may_call()
    }

    /// A call that may give rows.
    pub fn note_input(&self) {
        if IS_A_COURIER.get() {
            self.mailbox.echoes.fetch_add(1, Relaxed);
        }
    }

    /// For any call that may take long.
    pub fn call<T: Send + 'static>(
        self: &Arc<Self>,
        py: Python,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let own = self.enter().map(|()| Arc::clone(self))?;
        aside(py, move || work(&own))?.map_err(raised)
    }

    /// For one that is made often, and waits at most for room.
    pub fn give(&self, py: Python, work: impl FnOnce(&Engine) -> Result<(), Error> + Send) -> PyResult<()> {
        self.enter()?;
        self.note_input();
        py.detach(|| work(&self.engine)).map_err(raised)
    }

    pub fn send(&self, py: Python, event_type: &str, fields: &[(Text, Value)]) -> PyResult<()> {
        self.note_input();
        if self.mailbox.is_full() && !IS_A_COURIER.get() {
            wait_for(py, || self.mailbox.wait_for_room())?;
        }
        let send = || self.engine.sender(event_type)?.try_send_fields(fields);
        // Putting it in the queue takes less time than getting the GIL back might. But a function may wait for the GIL with
        // the queue locked.
        let mut outcome = if self.has_threads && !self.has_functions { send() } else { py.detach(send) };
        if matches!(outcome, Err(Error::Full)) {
            let retry = || {
                std::thread::sleep(BETWEEN_TRIES);
                Some(send()).filter(|outcome| !matches!(outcome, Err(Error::Full)))
            };
            outcome = wait_for(py, retry)?;
        }
        outcome.map_err(raised)
    }

    /// Sends these statements' rows to the mailbox.
    pub fn listen(&self, number: u64, statements: Vec<StatementId>) -> Result<(), Error> {
        let [for_rows, for_pauses, for_ends] = [(); 3].map(|()| Arc::clone(&self.mailbox));
        let post =
            lisep::listener(move |rows| for_rows.put(rows.iter().map(|row| Mail::Row(number, row.to_owned_row()))));
        let post = post.on_pause(move || for_pauses.ring()).on_expire(move |_| for_ends.post(Mail::End(number)));
        locked(&self.listeners).insert(number, (post.clone(), statements.clone()));
        statements.iter().try_for_each(|id| self.engine.add_statement_listener(id, post.clone()))
    }

    pub fn stop_listening(&self, number: u64) {
        let Some((listener, statements)) = locked(&self.listeners).remove(&number) else { return };
        // The statement or the engine may have gone first.
        statements.iter().for_each(|id| drop(self.engine.remove_statement_listener(id, &listener)));
    }

    /// Its listeners hear of that after its last rows.
    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let id = self.engine.statement(name)?.id().clone();
        self.engine.remove_statement(&id).and_then(|()| self.engine.flush())?;
        for (number, (_, statements)) in &mut *locked(&self.listeners) {
            statements.extract_if(.., |own| *own == id).for_each(|_| self.mailbox.post(Mail::End(*number)));
        }
        Ok(())
    }

    pub fn stop<T>(&self, how: impl FnOnce(&Engine) -> Result<T, Error>) -> Result<T, Error> {
        let outcome = how(&self.engine);
        self.mailbox.close();
        self.home.leave();
        outcome
    }
}

fn open(config: Config, data: Option<&Path>, snapshot: Option<&[u8]>) -> Result<Engine, Error> {
    match (data, snapshot) {
        (Some(_), Some(_)) => Err(Error::Invalid("give `data` or `snapshot`, not both".to_owned())),
        (Some(directory), None) => Engine::open(config, Storage::directory(directory)),
        (None, Some(snapshot)) => Engine::restore(config, snapshot, []),
        (None, None) => Engine::init(config),
    }
}
