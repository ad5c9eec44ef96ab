use std::sync::{Arc, mpsc};

use serde::Serialize;

use super::Shared;
use crate::flow::{
    ClauseManagerMessage, Evaluation, Inside, ItemKind, Reply, Stages, StatementBuilderMessage, StatementManagerMessage,
};
use crate::ingest::{Gate, Patience, Submission};
use crate::plan::{self, Request, Role};
use crate::{
    Clock, Declaration, DeclarationKind, Error, EventSender, Listener, Notice, Record, StatementId, StatementInfo,
    Timestamp, TypeInfo,
};

/// Listeners that answer every event with another would keep `flush` waiting for ever.
const MOST_FLUSH_ROUNDS: usize = 10_000;

/// A way to an [`Engine`](crate::Engine), for any thread or listener. It is cheap to clone, and does not keep the
/// engine running: once that has been cleaned up, calls fail with [`Error::Closed`].
///
/// Calls take effect in the order they are made: a statement or a listener sees exactly the events sent after the
/// call that added it and before the call that removed it.
#[derive(Clone)]
pub struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(super) stages: Arc<Stages>,
    pub(crate) from: seda::Sender<ClauseManagerMessage>,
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
        let request = Request {
            single: Some(id.map(StatementId::from)),
            listeners: listeners.into_iter().collect(),
            ..Request::new(text)
        };
        let created = self.build(request)?;
        created.iter().flat_map(StatementInfo::warnings).for_each(|warning| log::warn!("{warning}"));
        created.first().map(|info| info.id().clone()).ok_or_else(stage_failed)
    }

    /// Creates all of a script or none of it, with `listeners` on each statement. Returns the statements, apart
    /// from declarations. Rules that are created before the same event share their common parts.
    pub fn create_statements(
        &self,
        script: &str,
        listeners: impl IntoIterator<Item = Listener>,
    ) -> Result<Vec<StatementInfo>, Error> {
        self.build(Request { listeners: listeners.into_iter().collect(), ..Request::new(script) })
    }

    /// Puts a statement in the place of another, between two events, and keeps its listeners.
    ///
    /// The old one first releases its partial batches and open windows. If the text differs only in layout and
    /// comments, or has a mistake, the old one runs on with its state.
    pub fn replace_statement(&self, id: &str, text: &str) -> Result<StatementInfo, Error> {
        let is_known = self.shared.catalog.lock().find(id).is_some_and(|entry| entry.plan.role != Role::Internal);
        if is_known { self.put_statement(id, text) } else { Err(Error::UnknownStatement(id.to_owned())) }
    }

    /// Creates a statement with this id, or [replaces](Self::replace_statement) the one that has it.
    pub fn put_statement(&self, id: &str, text: &str) -> Result<StatementInfo, Error> {
        let known = self.shared.catalog.lock().find(id).map(|entry| (entry.plan.id.clone(), entry.plan.role));
        let id = match known {
            Some((_, Role::Internal)) => {
                return Err(Error::Invalid(format!("the name `{id}` is in use by the engine")));
            }
            Some((own, _)) => own,
            None => id.into(),
        };
        self.build(Request { single: Some(Some(id)), replaces: true, ..Request::new(text) })?
            .pop()
            .ok_or_else(stage_failed)
    }

    /// Removes a statement and drops its state. Rows of events sent before this call are still delivered.
    pub fn remove_statement(&self, id: &str) -> Result<(), Error> {
        self.remove(&id.into(), None)
    }

    /// Removes an event type's declaration, a table with its rows, or a context.
    ///
    /// # Errors
    /// [`Error::Invalid`] if there is none, or if something uses it.
    pub fn remove_declaration(&self, kind: DeclarationKind, name: &str) -> Result<(), Error> {
        self.change(|reply| {
            drop(self.stages.manager.sender().send(StatementManagerMessage::RemoveDeclaration(
                kind,
                name.to_owned(),
                reply,
            )))
        })
    }

    /// The statements, in the order of their creation.
    pub fn statements(&self) -> Vec<StatementInfo> {
        let catalog = self.shared.catalog.lock();
        let plans = catalog.plans().into_iter().filter(|plan| plan.role != Role::Internal);
        plans.map(|plan| StatementInfo::of(&plan, |id| catalog.layouts[&id].name.clone())).collect()
    }

    /// The statement of this name.
    #[doc(hidden)]
    pub fn statement(&self, id: &str) -> Result<StatementInfo, Error> {
        let catalog = self.shared.catalog.lock();
        let entry = catalog.find(id).filter(|entry| entry.plan.role != Role::Internal);
        let entry = entry.ok_or_else(|| Error::UnknownStatement(id.to_owned()))?;
        Ok(StatementInfo::of(&entry.plan, |id| catalog.layouts[&id].name.clone()))
    }

    /// The event type that statements read and none makes, if there is just one.
    #[doc(hidden)]
    pub fn only_input_type(&self) -> Option<String> {
        let catalog = self.shared.catalog.lock();
        let mut types = catalog.input_types();
        types.next().filter(|_| types.next().is_none()).map(|layout| layout.name.to_string())
    }

    /// Warnings of the types and fields that statements read, and that no event has had so far.
    #[doc(hidden)]
    pub fn missing_names(&self) -> Vec<Notice> {
        let catalog = self.shared.catalog.lock();
        let has_input = self.shared.entrance.lock(&self.shared).counts().accepted > 0;
        let types = if has_input { plan::missing_types(&catalog) } else { Vec::new() };
        let fields = catalog.plans().into_iter().flat_map(|own| plan::missing_fields(&own, &catalog.layouts));
        types.into_iter().chain(fields).collect()
    }

    /// The fields of a type that statements have named, or that it declares.
    #[doc(hidden)]
    pub fn fields_read(&self, event_type: &str) -> Vec<String> {
        let id = self.shared.type_names.lock().find(event_type);
        let catalog = self.shared.catalog.lock();
        let layout = id.and_then(|id| catalog.layouts.get(&id));
        layout.iter().flat_map(|layout| &layout.fields).map(|field| field.name.to_string()).collect()
    }

    /// The declared event types, tables, contexts and hierarchies, by kind and name.
    pub fn declarations(&self) -> Vec<Declaration> {
        self.shared.catalog.lock().declarations()
    }

    /// A table's rows, in the order of their last update. Call [`flush`](Self::flush) first to see all updates so far.
    pub fn table_rows(&self, table: &str) -> Result<Vec<Record>, Error> {
        let id = self.shared.type_names.lock().find(table);
        let rows = id
            .filter(|_| self.declared_type(table).is_some_and(|declared| declared.is_table()))
            .map(|id| self.shared.detection.lock().table_records(id));
        rows.ok_or_else(|| Error::Invalid(format!("`{table}` is not a table")))
    }

    /// Adds a listener to a statement.
    pub fn add_statement_listener(&self, id: &str, listener: Listener) -> Result<(), Error> {
        self.change_listeners(id, |listeners, slot| {
            listeners.push(listener.clone());
            Ok(ClauseManagerMessage::AddListener(Some(slot), listener))
        })
    }

    /// Removes a listener, given a clone of it.
    pub fn remove_statement_listener(&self, id: &str, listener: &Listener) -> Result<(), Error> {
        self.change_listeners(id, |listeners, slot| {
            if !listeners.contains(listener) {
                return Err(Error::Invalid(format!("`{id}` does not have this listener")));
            }
            listeners.retain(|own| own != listener);
            Ok(ClauseManagerMessage::RemoveListener(Some(slot), listener.clone()))
        })
    }

    /// Calls `on_notice`, as a listener, for each rejected or late event, dropped state, warning and panic.
    pub fn add_notice_listener(&self, on_notice: impl FnMut(&Notice) + Send + 'static) -> Result<(), Error> {
        self.post(ClauseManagerMessage::AddListener(None, Listener::of_notices(on_notice)))
    }

    /// Sends a struct or a map as an event of a type, as [`EventSender::send`] does.
    pub fn send_event<T: Serialize + ?Sized>(&self, event_type: &str, event: &T) -> Result<(), Error> {
        self.through_entrance(|gate| gate.type_id(event_type).and_then(|id| gate.send(id, event, Submission::EVENT)))
    }

    /// As [`send_event`](Self::send_event), but fails with [`Error::Full`] rather than wait for room.
    pub fn try_send_event<T: Serialize + ?Sized>(&self, event_type: &str, event: &T) -> Result<(), Error> {
        let how = Submission { patience: Patience::None, ..Submission::EVENT };
        self.through_entrance(|gate| gate.type_id(event_type).and_then(|id| gate.send(id, event, how)))
    }

    /// The quickest way to send events of one type.
    pub fn sender(&self, event_type: &str) -> Result<EventSender, Error> {
        let event_type = self.shared.entrance.lock(&self.shared).type_id(event_type)?;
        Ok(EventSender { handle: self.clone(), event_type })
    }

    /// Deletes the table's row whose key fields equal those of `key`, if there is one.
    pub fn delete_row<T: Serialize + ?Sized>(&self, table: &str, key: &T) -> Result<(), Error> {
        if !self.declared_type(table).is_some_and(|declared| declared.is_table()) {
            return Err(Error::Invalid(format!("`{table}` is not a table")));
        }
        self.sender(table)?.delete(key)
    }

    /// Moves the event clock forward to `time`, which fires the deadlines up to it and makes older events late.
    pub fn advance_time(&self, time: Timestamp) -> Result<(), Error> {
        if self.shared.config.clock == Clock::System {
            return Err(Error::Invalid("only the event clock can be advanced; set `clock` to `event`".to_owned()));
        }
        self.through_entrance(|gate| {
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
        let gate = || self.shared.entrance.lock(&self.shared);
        gate().set_flushing(true);
        let mut rounds = (0..MOST_FLUSH_ROUNDS)
            .map(|_| self.wait_for_delivery().map(|before| gate().counts().from_listeners == before));
        let outcome = rounds.find(|is_quiet| !matches!(is_quiet, Ok(false)));
        gate().set_flushing(false);
        outcome.transpose().map(drop)
    }

    /// Where the From stage has no thread, fires the deadlines that are due, on this one. Otherwise it does nothing.
    pub fn poll(&self) -> Result<(), Error> {
        self.through_entrance(|gate| gate.check_open())
    }

    /// The declaration of a type or a table, if it has one.
    pub fn declared_type(&self, name: &str) -> Option<TypeInfo> {
        let id = self.shared.type_names.lock().find(name)?;
        TypeInfo::of(self.shared.catalog.lock().layouts.get(&id)?)
    }

    /// For people to read: each statement's route through the stages, its indexes, and what it shares.
    pub fn explain(&self) -> String {
        plan::explain(&self.shared.catalog.lock(), &self.shared.config)
    }

    #[inline]
    pub(crate) fn through_entrance<R>(&self, enter: impl FnOnce(&mut Gate) -> R) -> R {
        // Returning the outcome from here, with nothing after it, spares the common case a copy.
        if !self.shared.is_driven_by_callers {
            return enter(&mut self.shared.entrance.lock(&self.shared));
        }
        let outcome = enter(&mut self.shared.entrance.lock(&self.shared));
        self.drive();
        outcome
    }

    /// Runs a threadless From stage. In a listener that is left to the call that the listener is inside.
    #[inline]
    pub(crate) fn drive(&self) {
        if self.shared.is_driven_by_callers && !Inside::of(&self.shared) {
            self.from.run_queued();
        }
    }

    pub(super) fn post(&self, message: ClauseManagerMessage) -> Result<(), Error> {
        self.through_entrance(|gate| gate.check_open().map(|()| gate.post(message)))
    }

    /// Returns how much listeners had sent by the start of the wait.
    pub(crate) fn wait_for_delivery(&self) -> Result<u64, Error> {
        if Inside::of(&self.shared) {
            return Err(Error::WouldDeadlock);
        }
        let (reply, answer) = mpsc::channel();
        let before = self.through_entrance(|gate| {
            gate.post(ClauseManagerMessage::Evaluate(Evaluation::Barrier(reply)));
            gate.counts().from_listeners
        });
        answer.recv().unwrap_or_else(|_| Err(self.why_no_answer())).map(|()| before)
    }

    pub(crate) fn why_no_answer(&self) -> Error {
        self.shared.entrance.lock(&self.shared).check_open().err().unwrap_or_else(stage_failed)
    }

    /// Sends a request to the StatementBuilder or the StatementManager, and waits for the answer.
    fn change<T>(&self, send: impl FnOnce(Reply<T>)) -> Result<T, Error> {
        let (reply, answer) = mpsc::channel();
        let alone = self.shared.changing.lock();
        send(reply);
        let outcome = answer.recv().unwrap_or_else(|_| Err(self.why_no_answer()));
        drop(alone);
        self.drive();
        outcome
    }

    pub(crate) fn build(&self, request: Request) -> Result<Vec<StatementInfo>, Error> {
        self.change(|reply| {
            drop(self.stages.builder.sender().send(StatementBuilderMessage::BuildStatement(request, reply)))
        })
    }

    pub(crate) fn remove(&self, id: &StatementId, serial: Option<u64>) -> Result<(), Error> {
        // A listener's destructor may call the engine, so the last reference must outlive the change's lock.
        let _listeners = self.shared.catalog.lock().find(id).map(|entry| entry.listeners.clone());
        self.change(|reply| {
            drop(self.stages.manager.sender().send(StatementManagerMessage::RemoveStatement(id.clone(), serial, reply)))
        })
    }

    fn change_listeners(
        &self,
        id: &str,
        change: impl FnOnce(&mut Vec<Listener>, u32) -> Result<ClauseManagerMessage, Error>,
    ) -> Result<(), Error> {
        let mut catalog = self.shared.catalog.lock();
        let mut gate = self.shared.entrance.lock(&self.shared);
        gate.check_open()?;
        let entry = catalog
            .find_mut(id)
            .filter(|entry| entry.plan.role != Role::Internal)
            .ok_or_else(|| Error::UnknownStatement(id.to_owned()))?;
        gate.post(change(&mut entry.listeners, entry.plan.slot)?);
        drop((gate, catalog));
        self.drive();
        Ok(())
    }

    /// Creates a statement that selects all of a type, and returns its id and serial number.
    pub(super) fn watch_type(&self, event_type: &str, listener: Listener) -> Result<(StatementId, u64), Error> {
        let text = format!("SELECT * FROM `{}`", event_type.replace('`', "``"));
        let created =
            self.build(Request { listeners: vec![listener], role: Some(Role::Internal), ..Request::new(&text) })?;
        let id = created.first().map(|info| info.id().clone()).ok_or_else(stage_failed)?;
        let serial = self.shared.catalog.lock().find(&id).map(|entry| entry.plan.serial).ok_or_else(stage_failed)?;
        Ok((id, serial))
    }
}

fn stage_failed() -> Error {
    Error::Failed("a stage gave no answer; this is a bug in LiSEP".to_owned())
}

impl std::fmt::Debug for Handle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
