//! The ListenersManager: it returns derived rows to From, restores the order of steps, and calls listeners.
//!
//! Each depth's frames come in a round of their own. Those of shallower depths are held until the deepest round has
//! reached their step, and are then delivered by step, depth and creation.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use super::Slots;
use crate::api::Shared;
use crate::api::listener::Held;
use crate::api::rows::Heading;
use crate::expr::Faults;
use crate::flow::{Batch, ClauseManagerMessage, Evaluation, Frame, FrameKind, Returned, StatementManagerMessage, Step};
use crate::plan::Plan;
use crate::snapshot::{Decoded, Decoder, Snapshot};
use crate::{Listener, Notice, NoticeKind, Rows};

pub struct ListenersManager {
    shared: Arc<Shared>,
    /// Told of expired statements. Dropped at the end, with the listeners, which may hold the engine in turn.
    manager: Option<seda::Sender<StatementManagerMessage>>,
    statements: Slots<Statement>,
    notice_listeners: Vec<Listener>,
    /// Per depth, its batches in order, and the next frame of the first.
    held: Vec<(VecDeque<Box<Batch>>, usize)>,
    /// Those that have been called since the last pause, and want to hear of the next.
    called: Vec<Listener>,
}

struct Statement {
    plan: Arc<Plan>,
    /// These are the plan's. With thousands of statements, fetching them through it would take most of a delivery.
    heading: Arc<Heading>,
    has_action: bool,
    listeners: Vec<Listener>,
    warned: Faults,
    has_reported_a_panic: bool,
}

impl ListenersManager {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            manager: None,
            statements: Slots::default(),
            notice_listeners: Vec::new(),
            held: Vec::new(),
            called: Vec::new(),
        }
    }

    pub fn connect(&mut self, manager: seda::Sender<StatementManagerMessage>) {
        self.manager = Some(manager);
    }

    /// Returns what it held, for the caller to drop outside the lock.
    pub fn disconnect(&mut self) -> Self {
        std::mem::replace(self, Self::new(Arc::clone(&self.shared)))
    }

    pub fn handle(&mut self, message: ClauseManagerMessage) {
        let is_early_piece =
            matches!(&message, ClauseManagerMessage::Evaluate(Evaluation::Frames(batch)) if batch.reached.is_none());
        self.act(message);
        for listener in std::mem::take(&mut self.called) {
            self.guard(None, || listener.pause());
        }
        self.shared.messages_finished.fetch_add(u64::from(!is_early_piece), Ordering::Release);
    }

    fn act(&mut self, message: ClauseManagerMessage) {
        match message {
            ClauseManagerMessage::Store(plan) => {
                let replaced = self.statements.set(plan.slot, None);
                replaced.iter().for_each(|old| {
                    plan.rows_delivered.store(old.plan.rows_delivered.load(Ordering::Relaxed), Ordering::Relaxed)
                });
                let listeners = replaced.map(|replaced| replaced.listeners).unwrap_or_default();
                let (heading, has_action) = (Arc::clone(&plan.heading), plan.action.is_some());
                self.statements.set(
                    plan.slot,
                    Some(Statement {
                        plan,
                        heading,
                        has_action,
                        listeners,
                        warned: Faults::default(),
                        has_reported_a_panic: false,
                    }),
                );
            }
            ClauseManagerMessage::Revoke(slot) => {
                let _removed = self.statements.set(slot, None);
                #[cfg(feature = "store")]
                if let Some((store, removed)) = self
                    .shared
                    .store
                    .as_ref()
                    .zip(_removed.filter(|removed| removed.plan.role != crate::plan::Role::Internal))
                {
                    store.journal.close_stream(removed.plan.rank);
                }
            }
            ClauseManagerMessage::Evaluate(Evaluation::Snapshot(snapshot)) => Self::complete(*snapshot),
            ClauseManagerMessage::AddListener(slot, listener) => {
                self.listeners_of(slot).into_iter().for_each(|all| all.push(listener.clone()))
            }
            ClauseManagerMessage::RemoveListener(slot, listener) => {
                self.listeners_of(slot).into_iter().for_each(|all| all.retain(|own| *own != listener))
            }
            ClauseManagerMessage::OnExpireEvent(slot) => self.expire(slot),
            ClauseManagerMessage::Evaluate(Evaluation::Frames(batch)) => self.take(batch),
            ClauseManagerMessage::Evaluate(Evaluation::Barrier(reply)) => drop(reply.send(Ok(()))),
            ClauseManagerMessage::Evaluate(_) => {}
        }
    }

    fn complete(Snapshot { plans, mut out, reply }: Snapshot) {
        for plan in plans {
            out.put(&plan.rows_delivered.load(Ordering::Relaxed)).put(&plan.has_expired.load(Ordering::Relaxed));
        }
        drop(reply.send(Ok(out.bytes)));
    }

    pub fn load(plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<()> {
        for plan in plans {
            plan.rows_delivered.store(input.get()?, Ordering::Relaxed);
            plan.has_expired.store(input.get()?, Ordering::Relaxed);
        }
        Ok(())
    }

    fn listeners_of(&mut self, slot: Option<u32>) -> Option<&mut Vec<Listener>> {
        match slot {
            Some(slot) => self.statements.get_mut(slot).map(|statement| &mut statement.listeners),
            None => Some(&mut self.notice_listeners),
        }
    }

    fn take(&mut self, mut batch: Box<Batch>) {
        for (slot, faults) in std::mem::take(&mut batch.faults) {
            let Some(statement) = self.statements.get_mut(slot) else { continue };
            batch.notices.extend(statement.warned.absorb(faults).map(|notice| notice.about(&statement.plan.id)));
        }
        let notices = std::mem::take(&mut batch.notices);
        if let Some(way_back) = batch.way_back.take() {
            drop(way_back.send(self.derived_rows(&batch)));
        }
        if batch.is_deepest {
            let mut locked = None;
            for frame in &batch.frames {
                if !self.held.is_empty() {
                    self.deliver_held(frame.step, &mut locked);
                }
                self.deliver(frame, &batch, &mut locked);
            }
            batch.reached.into_iter().for_each(|reached| self.deliver_held(reached, &mut locked));
            self.shared.spares.give(batch);
        } else if !batch.frames.is_empty() {
            self.held.resize_with(self.held.len().max(batch.depth + 1), Default::default);
            self.held[batch.depth].0.push_back(batch);
        }
        notices.into_iter().for_each(|notice| self.notify(&notice));
    }

    fn derived_rows(&self, batch: &Batch) -> Returned {
        let mut returned = Returned { frames: Vec::new(), values: Vec::new(), rows_held: 0 };
        for frame in batch.frames.iter().filter(|frame| frame.rows > 0) {
            returned.rows_held += frame.rows as usize;
            if let Some(Statement { plan, .. }) =
                self.statements.get(frame.statement).filter(|statement| statement.plan.produces.is_some())
            {
                let start = returned.values.len();
                returned.values.extend_from_slice(&batch.values[frame.range(plan.output.width())]);
                returned.frames.push(Frame { start, end: returned.values.len(), ..*frame });
            }
        }
        returned
    }

    #[inline]
    fn deliver_held(&mut self, up_to: Step, locked: &mut Option<Held>) {
        let earliest = |held: &[(VecDeque<Box<Batch>>, usize)]| {
            held.iter()
                .enumerate()
                .filter_map(|(depth, (batches, next))| Some((batches.front()?.frames[*next].step, depth)))
                .min()
        };
        while let Some((_, depth)) = earliest(&self.held).filter(|(step, _)| *step <= up_to) {
            let (Some(batch), next) = (self.held[depth].0.pop_front(), self.held[depth].1) else { return };
            self.deliver(&batch.frames[next], &batch, locked);
            self.held[depth].1 = (next + 1) % batch.frames.len();
            if next + 1 < batch.frames.len() {
                self.held[depth].0.push_front(batch)
            } else {
                self.shared.spares.give(batch)
            }
        }
    }

    /// No listener stays locked while other code of the host runs.
    #[inline(always)]
    fn deliver(&mut self, frame: &Frame, batch: &Batch, locked: &mut Option<Held>) {
        if matches!(frame.kind, FrameKind::Expired) {
            *locked = None;
            return self.act(ClauseManagerMessage::OnExpireEvent(frame.statement));
        }
        let Some(Statement { plan, heading, has_action, listeners, .. }) =
            self.statements.get(frame.statement).filter(|_| frame.rows > 0)
        else {
            return;
        };
        let before = plan.rows_delivered.load(Ordering::Relaxed);
        plan.rows_delivered.store(before + u64::from(frame.rows), Ordering::Relaxed);
        let time = frame.step.time;
        let rows = Rows { heading, time, sequence: before + 1, values: &batch.values[frame.range(heading.width)] };
        #[cfg(feature = "store")]
        let journal =
            self.shared.store.as_ref().filter(|_| plan.role != crate::plan::Role::Internal).map(|store| &store.journal);
        #[cfg(feature = "store")]
        let rows = match journal.map_or(0, |journal| journal.had_before_recovery(&rows)) {
            0 => rows,
            had if had == rows.len() => return,
            had => Rows { sequence: rows.sequence + had as u64, values: &rows.values[had * heading.width..], ..rows },
        };
        let mut panic = None;
        if *has_action && let Some(action) = &plan.action {
            *locked = None;
            for row in &rows {
                panic = catch_unwind(AssertUnwindSafe(|| (action.body)(row.values()[1].as_list().unwrap_or_default())))
                    .err()
                    .or(panic);
            }
        }
        for listener in listeners {
            panic = catch_unwind(AssertUnwindSafe(|| listener.rows(&rows, locked))).err().or(panic);
            if listener.wants_pauses() && !self.called.contains(listener) {
                self.called.push(listener.clone());
            }
        }
        // Last, so that a row on disk shows that its action has run.
        #[cfg(feature = "store")]
        journal.into_iter().for_each(|journal| journal.add_rows(&rows));
        if let Some(panic) = panic {
            *locked = None;
            self.report_panic(Some(frame.statement), &*panic);
        }
    }

    /// The name is freed first, so that a listener can give it to the next statement.
    fn expire(&mut self, slot: u32) {
        let Some(Statement { plan, listeners, .. }) = self.statements.get(slot) else { return };
        plan.has_expired.store(true, Ordering::Relaxed);
        // In a recovery, the journal tells where among the other changes the removal came.
        if self.shared.entrance.lock(&self.shared).is_frozen() {
            return;
        }
        let (plan, listeners) = (Arc::clone(plan), listeners.clone());
        if let Some(manager) = &self.manager {
            let _alone = self.shared.changing.lock();
            let (reply, answer) = mpsc::channel();
            drop(manager.send(StatementManagerMessage::RemoveStatement(plan.id.clone(), Some(plan.serial), reply)));
            drop(answer.recv());
        }
        listeners.iter().for_each(|listener| self.guard(Some(slot), || listener.expired(&plan.id)));
    }

    fn notify(&mut self, notice: &Notice) {
        self.shared.count(notice.kind());
        if self.notice_listeners.is_empty() {
            log::warn!("{notice}");
        }
        for listener in &self.notice_listeners {
            if catch_unwind(AssertUnwindSafe(|| listener.notice(notice))).is_err() {
                self.shared.count(NoticeKind::Panic);
            }
        }
    }

    fn guard(&mut self, slot: Option<u32>, call: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(call)) {
            self.report_panic(slot, &*panic);
        }
    }

    /// Every panic is counted, and a statement's first is described.
    #[cold]
    fn report_panic(&mut self, slot: Option<u32>, panic: &(dyn std::any::Any + Send)) {
        let reason = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        let mut notice = Notice::new(
            NoticeKind::Panic,
            format!("a listener or an action panicked: {}", reason.unwrap_or("no reason given")),
        );
        if let Some(statement) = slot.and_then(|slot| self.statements.get_mut(slot)) {
            if std::mem::replace(&mut statement.has_reported_a_panic, true) {
                return self.shared.count(NoticeKind::Panic);
            }
            notice = notice.about(&statement.plan.id);
        }
        self.notify(&notice);
    }
}
