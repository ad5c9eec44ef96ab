//! The engine's calls. Each only converts, and passes on.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lisep::{Error, Feed, Record, StatementInfo, Value};
use lisep_io::hosting;
use pyo3::prelude::*;

use crate::cursor::Cursor;
use crate::errors::{InvalidError, RejectedError, raised, raised_in};
use crate::mailbox::{IS_A_COURIER, Mail};
use crate::objects::Keys;
use crate::running::{Running, Setup};
use crate::stats::{of_statements, of_stats};
use crate::threads::BETWEEN_LOOKS;
use crate::values::{Fields, add_fields, value_of};

type Object<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "lisep._native")]
pub struct Engine {
    pub own: Arc<Running>,
    has_why: bool,
    is_closing: AtomicBool,
}

impl Drop for Engine {
    fn drop(&mut self) {
        // The last reference would wait for threads that are gone, or that wait for the GIL.
        if !self.own.home.is_here() {
            std::mem::forget(Arc::clone(&self.own));
        } else if !*self.is_closing.get_mut() {
            Python::try_attach(|py| py.detach(|| drop(self.own.stop(lisep::Engine::clean_up))));
        }
    }
}

impl Engine {
    fn fields(&self, event: &Object) -> PyResult<Fields> {
        self.own.enter()?;
        let rejection = |reason| RejectedError::new_err(Error::Rejected(reason).to_string());
        let mut fields = Vec::with_capacity(8);
        add_fields(event, &self.own.objects().zone, &mut fields)?.map(|()| fields).map_err(rejection)
    }

    /// Makes a change, and describes its statements.
    fn change<'py>(
        &self,
        py: Python<'py>,
        origin: &str,
        work: impl FnOnce(&lisep::Engine) -> Result<Vec<StatementInfo>, Error> + Send + 'static,
    ) -> PyResult<Object<'py>> {
        self.own.note_input();
        let statements =
            self.own.call(py, |own| Ok(work(&own.engine)))?.map_err(|failure| raised_in(origin, failure))?;
        self.own.objects().value(py, &of_statements(&statements, origin))
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python, setup: Setup, has_why: bool) -> PyResult<Self> {
        Ok(Self { own: Running::start(py, setup)?, has_why, is_closing: false.into() })
    }

    fn create<'py>(&self, py: Python<'py>, text: String, origin: &str, name: Option<String>) -> PyResult<Object<'py>> {
        self.change(py, origin, move |engine| match name {
            None => engine.create_statements(&text, []),
            Some(name) => {
                Ok(vec![engine.statement_with_warnings(&engine.create_statement(&text, [], Some(&name))?)?])
            }
        })
    }

    /// `trial` has been given the same text.
    fn update<'py>(&self, py: Python<'py>, text: String, origin: &str, trial: &Self) -> PyResult<Object<'py>> {
        let statements = trial.own.engine.statements();
        self.change(py, origin, move |engine| {
            hosting::update(engine, &text, &statements, false).map(|done| done.others)
        })
    }

    fn put<'py>(&self, py: Python<'py>, name: String, text: String, origin: &str, warm: bool) -> PyResult<Object<'py>> {
        self.change(py, origin, move |engine| {
            Ok(vec![if warm { engine.put_statement_warm(&name, &text) } else { engine.put_statement(&name, &text) }?])
        })
    }

    fn remove(&self, py: Python, name: String) -> PyResult<()> {
        self.own.note_input();
        self.own.call(py, move |own| own.remove(&name))
    }

    fn statements<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.own.objects().value(py, &self.own.call(py, |own| Ok(of_statements(&own.engine.statements(), "")))?)
    }

    fn declares_time(&self, py: Python) -> PyResult<bool> {
        self.own.call(py, |own| Ok(hosting::declares_time(&own.engine)))
    }

    fn time_fields(&self) -> Vec<&str> {
        self.own.engine.config().time_fields()
    }

    fn is_table(&self, py: Python, name: &str) -> PyResult<bool> {
        self.own.enter().map(|()| py.detach(|| self.own.engine.declared_type(name)).is_some_and(|own| own.is_table()))
    }

    fn fields_of(&self, py: Python, table: String) -> PyResult<Vec<(String, String)>> {
        self.own.call(py, move |own| {
            let declared = own.engine.declared_type(&table).filter(lisep::TypeInfo::is_table);
            let table = declared.ok_or_else(|| Error::Invalid(format!("`{table}` is not a table")))?;
            Ok(table.fields().map(|(name, keyword)| (name.to_owned(), keyword.to_owned())).collect())
        })
    }

    fn send(&self, py: Python, event_type: &str, event: &Object) -> PyResult<()> {
        self.own.send(py, event_type, &self.fields(event)?)
    }

    fn advance(&self, py: Python, time: &Object) -> PyResult<()> {
        let (engine, value) = (&self.own.engine, value_of(time, &self.own.objects().zone)?);
        let written = value.as_str().and_then(|text| text.parse().ok());
        let time = written.map_or_else(|| engine.config().time_reader()?.read(&value), Ok).map_err(raised)?;
        self.own.give(py, |engine| engine.advance_time(time))
    }

    fn delete(&self, py: Python, table: &str, key: &Object) -> PyResult<()> {
        let key = Record::from_iter(self.fields(key)?);
        self.own.give(py, |engine| engine.delete_row(table, &key))
    }

    fn replace_rows(&self, py: Python, table: String, rows: Vec<Object>) -> PyResult<Vec<(usize, String)>> {
        let rows = rows.iter().map(|row| self.fields(row).map(Record::from_iter)).collect::<PyResult<Vec<_>>>()?;
        self.own.note_input();
        self.own.call(py, move |own| own.engine.replace_rows(&table, rows))
    }

    fn table<'py>(&self, py: Python<'py>, name: String) -> PyResult<Vec<Object<'py>>> {
        self.own.objects().records(py, self.own.call(py, move |own| own.engine.settled_table_rows(&name))?)
    }

    fn active<'py>(&self, py: Python<'py>, name: String) -> PyResult<Vec<Object<'py>>> {
        self.own.objects().records(py, self.own.call(py, move |own| own.engine.active(&name))?)
    }

    fn query<'py>(&self, py: Python<'py>, select: String, seconds: f64) -> PyResult<(Vec<Object<'py>>, Vec<String>)> {
        let timeout = Duration::try_from_secs_f64(seconds.min(1e9))
            .map_err(|error| InvalidError::new_err(format!("timeout: {error}")))?;
        let answer = self.own.call(py, move |own| own.engine.query(&select, timeout))?;
        let record = |row: &lisep::OwnedRow| row.as_row().iter().map(|(name, value)| (name, value.clone())).collect();
        let warnings = answer.warnings.iter().map(ToString::to_string).collect();
        Ok((self.own.objects().records(py, answer.rows.iter().map(record).collect())?, warnings))
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.own.objects().value(py, &self.own.call(py, |own| Ok(of_stats(&own.engine.stats())))?)
    }

    fn explain(&self, py: Python) -> PyResult<String> {
        self.own.call(py, |own| Ok(own.engine.explain()))
    }

    fn snapshot(&self, py: Python) -> PyResult<Vec<u8>> {
        self.own.call(py, |own| own.engine.snapshot())
    }

    fn sync(&self, py: Python) -> PyResult<()> {
        self.own.call(py, |own| own.engine.sync())
    }

    /// Returns how much mail there has been, and how much input callbacks had given before it began.
    fn flush(&self, py: Python) -> PyResult<(u64, u64)> {
        let echoes = self.echoes();
        self.own.call(py, move |own| own.engine.flush().map(|()| (own.mailbox.posted(), echoes)))
    }

    fn echoes(&self) -> u64 {
        self.own.mailbox.echoes.load(Relaxed)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        self.own.call(py, |own| own.stop(lisep::Engine::clean_up))
    }

    fn suspend(&self, py: Python) -> PyResult<Vec<u8>> {
        self.own.call(py, |own| own.stop(lisep::Engine::suspend))
    }

    fn posted(&self) -> u64 {
        self.own.mailbox.posted()
    }

    fn close_soon(&self) -> PyResult<()> {
        if !self.own.home.is_here() {
            return Ok(());
        }
        let own = Arc::clone(&self.own);
        std::thread::Builder::new().spawn(move || drop(own.stop(lisep::Engine::clean_up)))?;
        self.is_closing.store(true, SeqCst);
        Ok(())
    }

    /// The same, when its results are no longer wanted. A data directory still keeps them.
    fn abandon(&self) -> PyResult<()> {
        self.own.caller.is_abandoned.store(!self.own.engine.has_journal(), SeqCst);
        self.close_soon()
    }

    /// Returns how many statements that name means. With none, it means those that `lisep run` prints.
    fn listen(&self, py: Python, number: u64, name: Option<String>) -> PyResult<usize> {
        self.own.call(py, move |own| {
            let all = own.engine.statements();
            let refusal = |reason: String| Error::Invalid(reason.replace("--show: ", ""));
            let (shown, _) = hosting::shown(&all, name.as_slice()).map_err(refusal)?;
            if shown.is_empty() {
                return Err(Error::Invalid("there is no statement yet; add one first".to_owned()));
            }
            own.listen(number, shown.iter().map(|statement| statement.id().clone()).collect()).map(|()| shown.len())
        })
    }

    fn stop_listening(&self, py: Python, number: u64) -> PyResult<()> {
        self.own.enter().map(|()| py.detach(|| self.own.stop_listening(number)))
    }

    fn resume(&self, py: Python, subscription: String, statement: String) -> PyResult<Cursor> {
        let cursor = self.own.call(py, move |own| match own.engine.has_journal() {
            true => own.engine.resume(&subscription, Feed::Statement(&statement)),
            false => Err(Error::Invalid("only an engine with `data` keeps rows to resume from".to_owned())),
        })?;
        let (objects, home) = (self.own.objects().clone(), Arc::clone(&self.own.home));
        Ok(Cursor { cursor: Mutex::new(cursor), next: Mutex::default(), objects, has_why: self.has_why, home })
    }

    /// Waits for mail: each piece has the number of what it is for, where 0 is for notices. `None` once there is no more.
    fn take<'py>(&self, py: Python<'py>) -> PyResult<Option<Vec<(u64, Object<'py>)>>> {
        let (own, objects) = (&self.own, self.own.objects());
        own.enter()?;
        IS_A_COURIER.set(true);
        let wait = || {
            // With no threads, deadlines fire only when the engine is called.
            drop((!own.has_threads).then(|| own.engine.poll()));
            own.mailbox.take(if own.has_threads { 20 * BETWEEN_LOOKS } else { BETWEEN_LOOKS })
        };
        let mut keys = Keys::default();
        let unpack = |mail: Mail| match mail {
            Mail::Row(number, row) => Ok((number, objects.row(py, row.as_row(), self.has_why, &mut keys)?.into_any())),
            Mail::Action(number, arguments) => Ok((number, objects.value(py, &arguments)?)),
            Mail::End(number) => Ok((number, objects.value(py, &Value::Null)?)),
            Mail::Notice(trouble) => Ok((0, trouble.fields(py, objects, &[])?)),
        };
        py.detach(wait).map(|mail| mail.into_iter().map(unpack).collect()).transpose()
    }
}
