//! The everyday calls on a running engine. Each only passes on to the part that does the work.

use std::sync::Arc;

use serde::Serialize;

use super::subscription::{channel, row_channel};
use super::{EventSender, Subscription, WhenFull};
use crate::data::{ClauseManagerMessage, ItemKind};
use crate::error::Error;
use crate::model::{
    Clock, Declaration, DeclarationKind, Listener, Notice, StatementId, StatementInfo, Stats, TypeInfo,
};
use crate::ops::explain;
use crate::plan::{Request, Role};
use crate::stages::{Patience, Pipeline, Submission, record_of};
use crate::time::Timestamp;
use crate::value::Record;

/// A way to an [`Engine`](crate::Engine), for any thread or listener. It is cheap to clone, and does not keep the
/// engine running: once that has been cleaned up, calls fail with [`Error::Closed`].
///
/// Calls take effect in the order they are made: a statement or a listener sees exactly the events sent after the
/// call that added it and before the call that removed it.
#[derive(Clone)]
pub struct Handle {
    pub(super) pipeline: Arc<Pipeline>,
}

impl Handle {
    /// Creates one `SELECT`, rule or definition, which declarations may precede. Its name is `id`, else the one
    /// in its text, else `s1`, `s2` and so on.
    ///
    /// # Errors
    /// [`Error::Statement`], with the place of the mistake.
    pub fn create_statement(
        &self,
        text: &str,
        listeners: impl IntoIterator<Item = Listener>,
        id: Option<&str>,
    ) -> Result<StatementId, Error> {
        let (single, listeners) = (Some(id.map(StatementId::from)), listeners.into_iter().collect());
        let request = Request { single, listeners, ..Request::new(text) };
        let created = self.pipeline.build_one(request)?;
        created.warnings().iter().for_each(|warning| log::warn!("{warning}"));
        Ok(created.id)
    }

    /// Creates all of a script or none of it, with `listeners` on each statement. Returns the statements, apart
    /// from declarations. Rules that are created before the same event share their common parts.
    pub fn create_statements(
        &self,
        script: &str,
        listeners: impl IntoIterator<Item = Listener>,
    ) -> Result<Vec<StatementInfo>, Error> {
        self.pipeline.build(Request { listeners: listeners.into_iter().collect(), ..Request::new(script) })
    }

    /// Puts a statement in the place of another, between two events, and keeps its listeners.
    ///
    /// The old one first releases its partial batches and open windows, and closes its active episodes. If the text
    /// differs only in layout and comments, or has a mistake, the old one runs on with its state.
    pub fn replace_statement(&self, id: &str, text: &str) -> Result<StatementInfo, Error> {
        self.pipeline.catalog.lock().statement(id)?;
        self.put_statement(id, text)
    }

    /// Creates a statement with this id, or [replaces](Self::replace_statement) the one that has it.
    pub fn put_statement(&self, id: &str, text: &str) -> Result<StatementInfo, Error> {
        self.pipeline.build_one(self.request_to_put(id, text)?)
    }

    pub(super) fn request_to_put(&self, id: &str, text: &str) -> Result<Request, Error> {
        let known = self.pipeline.catalog.lock().find(id).map(|entry| (entry.plan.id.clone(), entry.plan.role));
        let id = match known {
            Some((_, Role::Internal)) => {
                return Err(Error::Invalid(format!("the name `{id}` is in use by the engine")));
            }
            Some((own, _)) => own,
            None => id.into(),
        };
        Ok(Request { single: Some(Some(id)), replaces: true, ..Request::new(text) })
    }

    /// Removes a statement and drops its state. Rows of events sent before this call are still delivered, and its active
    /// episodes are closed. If others read what it made, there is a notice.
    pub fn remove_statement(&self, id: &str) -> Result<(), Error> {
        self.pipeline.remove(&id.into(), None)
    }

    /// Removes an event type's declaration, a table with its rows, or a context.
    ///
    /// # Errors
    /// [`Error::Invalid`] if there is none, or if something uses it.
    pub fn remove_declaration(&self, kind: DeclarationKind, name: &str) -> Result<(), Error> {
        self.pipeline.undeclare(kind, name)
    }

    /// The statements, in the order of their creation.
    pub fn statements(&self) -> Vec<StatementInfo> {
        let catalog = self.pipeline.catalog.lock();
        let plans = catalog.plans().into_iter().filter(|plan| plan.role != Role::Internal);
        plans.map(|plan| catalog.describe(&plan)).collect()
    }

    /// The statement of this name.
    pub fn statement(&self, id: &str) -> Result<StatementInfo, Error> {
        let catalog = self.pipeline.catalog.lock();
        catalog.statement(id).map(|plan| catalog.describe(plan))
    }

    /// The declared event types, tables, contexts and hierarchies, by kind and name.
    pub fn declarations(&self) -> Vec<Declaration> {
        self.pipeline.catalog.lock().declarations()
    }

    /// A table's rows, in the order of their last update. Call [`flush`](Self::flush) first to see all updates so far.
    pub fn table_rows(&self, table: &str) -> Result<Vec<Record>, Error> {
        let table = self.pipeline.catalog.lock().table(table)?;
        Ok(self.pipeline.table_rows(table))
    }

    /// The statements that read the type which this one makes.
    pub fn dependants(&self, id: &str) -> Result<Vec<StatementId>, Error> {
        let catalog = self.pipeline.catalog.lock();
        Ok(catalog.dependants(catalog.statement(id)?))
    }

    /// Adds a listener to a statement.
    pub fn add_statement_listener(&self, id: &str, listener: Listener) -> Result<(), Error> {
        self.pipeline.change_listeners(id, |listeners, index| {
            listeners.push(listener.clone());
            Ok(ClauseManagerMessage::AddListener(Some(index), listener))
        })
    }

    /// Removes a listener, given a clone of it.
    pub fn remove_statement_listener(&self, id: &str, listener: &Listener) -> Result<(), Error> {
        self.pipeline.change_listeners(id, |listeners, index| {
            if !listeners.contains(listener) {
                return Err(Error::Invalid(format!("`{id}` does not have this listener")));
            }
            listeners.retain(|own| own != listener);
            Ok(ClauseManagerMessage::RemoveListener(Some(index), listener.clone()))
        })
    }

    /// Calls `on_notice`, as a listener, for each rejected or late event, dropped state, warning and panic.
    pub fn add_notice_listener(&self, on_notice: impl FnMut(&Notice) + Send + 'static) -> Result<(), Error> {
        self.pipeline.post(ClauseManagerMessage::AddListener(None, Listener::of_notices(on_notice)))
    }

    /// Sends a struct or a map as an event of a type, as [`EventSender::send`] does.
    pub fn send_event<T: Serialize + ?Sized>(&self, event_type: &str, event: &T) -> Result<(), Error> {
        self.pipeline.with_one_event(|gate| {
            let how = Submission::of(gate.type_id(event_type)?);
            gate.send(event, &how)
        })
    }

    /// As [`send_event`](Self::send_event), but fails with [`Error::Full`] rather than wait for room.
    pub fn try_send_event<T: Serialize + ?Sized>(&self, event_type: &str, event: &T) -> Result<(), Error> {
        self.pipeline.with_one_event(|gate| {
            let how = Submission { patience: Patience::None, ..Submission::of(gate.type_id(event_type)?) };
            gate.send(event, &how)
        })
    }

    /// The quickest way to send events of one type.
    pub fn sender(&self, event_type: &str) -> Result<EventSender, Error> {
        let event_type = self.pipeline.entrance.lock().type_id(event_type)?;
        Ok(EventSender { pipeline: Arc::clone(&self.pipeline), event_type })
    }

    /// Deletes the table's row whose key fields equal those of `key`, if there is one.
    pub fn delete_row<T: Serialize + ?Sized>(&self, table: &str, key: &T) -> Result<(), Error> {
        self.pipeline.catalog.lock().table(table)?;
        self.sender(table)?.delete(key)
    }

    /// Gives a table these rows and no others, between two events. Returns the places of the rows that were rejected, as
    /// for having no key, and the reasons. If that is all of them, the table stays as it was.
    pub fn replace_rows<T: Serialize>(
        &self,
        table: &str,
        rows: impl IntoIterator<Item = T>,
    ) -> Result<Vec<(usize, String)>, Error> {
        let rows = rows.into_iter().map(|row| record_of(&row)).collect();
        self.pipeline.catalog.lock().table(table)?;
        self.pipeline.through_entrance(|gate| gate.replace_rows(table, rows))
    }

    /// Moves the event clock forward to `time`, which fires the deadlines up to it and makes older events late.
    pub fn advance_time(&self, time: Timestamp) -> Result<(), Error> {
        if self.pipeline.config.clock == Clock::System {
            return Err(Error::Invalid("only the event clock can be advanced; set `clock` to `event`".to_owned()));
        }
        self.pipeline.through_entrance(|gate| {
            gate.make_room(Patience::Wait)
                .and_then(|()| gate.check_writable())
                .map(|()| gate.advance(ItemKind::Advance, time.as_micros()))
        })
    }

    /// Waits until the events sent so far, and those that listeners send in answer, have been processed and their
    /// rows delivered. It releases no partial window, and no event that waits for `lateness`.
    ///
    /// # Errors
    /// [`Error::WouldDeadlock`] in a listener.
    pub fn flush(&self) -> Result<(), Error> {
        self.pipeline.flush()
    }

    /// Where the From stage has no thread, fires the deadlines that are due, on this one. Otherwise it does nothing.
    pub fn poll(&self) -> Result<(), Error> {
        self.pipeline.through_entrance(|gate| gate.check_open())
    }

    /// The declaration of a type or a table, if it has one.
    pub fn declared_type(&self, name: &str) -> Option<TypeInfo> {
        self.pipeline.catalog.lock().layout_named(name)?.describe()
    }

    /// For people to read: each statement's route through the stages, its key, its indexes, and what it shares.
    pub fn explain(&self) -> String {
        explain(&self.pipeline.catalog.lock())
    }

    /// A reading, which costs time in proportion to the state. It does not wait for queued events or for listeners:
    /// call [`flush`](Self::flush) first for exact figures.
    pub fn stats(&self) -> Stats {
        self.pipeline.stats()
    }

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
        self.pipeline.snapshot(false)
    }

    /// A statement's rows from now on, through a channel of `capacity` rows.
    pub fn subscribe(&self, id: &str, capacity: usize, when_full: WhenFull) -> Result<Subscription, Error> {
        let (listener, subscription) = row_channel(capacity, when_full);
        // Only the engine may keep the listener alive, or the channel would never end.
        let (handle, statement, weak) = (self.clone(), StatementId::from(id), listener.downgrade());
        self.add_statement_listener(id, listener)?;
        Ok(subscription.on_drop(move || {
            weak().into_iter().for_each(|own| drop(handle.remove_statement_listener(&statement, &own)))
        }))
    }

    /// The events of a type from now on, sent or derived, each as a row of all its fields.
    pub fn subscribe_to_type(
        &self,
        event_type: &str,
        capacity: usize,
        when_full: WhenFull,
    ) -> Result<Subscription, Error> {
        let (listener, subscription) = row_channel(capacity, when_full);
        let text = format!("SELECT * FROM `{}`", event_type.replace('`', "``"));
        let request = Request { listeners: vec![listener], role: Some(Role::Internal), ..Request::new(&text) };
        let (id, pipeline) = (self.pipeline.build_one(request)?.id, Arc::clone(&self.pipeline));
        let serial = pipeline.catalog.lock().find(&id).map(|entry| entry.plan.serial);
        Ok(subscription.on_drop(move || drop(pipeline.remove(&id, serial))))
    }

    /// The engine's notices from now on: rejected and late events, dropped state, warnings and panics.
    pub fn subscribe_to_notices(&self, capacity: usize, when_full: WhenFull) -> Result<Subscription<Notice>, Error> {
        let (inlet, subscription) = channel(capacity, when_full);
        let listener = Listener::of_notices(move |notice| inlet.send(notice.clone()));
        let (handle, weak) = (self.clone(), listener.downgrade());
        self.pipeline.post(ClauseManagerMessage::AddListener(None, listener))?;
        let remove = move |own| drop(handle.pipeline.post(ClauseManagerMessage::RemoveListener(None, own)));
        Ok(subscription.on_drop(move || weak().into_iter().for_each(remove)))
    }
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
