//! The ListenersManager: it returns derived rows to From, restores the order of steps, and calls listeners.
//!
//! Each depth's frames come in a round of their own. Those of shallower depths are held until the deepest round has
//! reached their step, and are then delivered by step, depth and creation.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::per_statement::PerStatement;
use crate::codec::{Decoded, Decoder};
use crate::data::{
    Batch, ClauseManagerMessage, Exchanges, Frame, FrameKind, Payload, Phase, Returned, Snapshot, Spares, Step, Trouble,
};
use crate::expr::{Faults, KeyKinds};
use crate::journal::Journal;
use crate::model::{Heading, Listener, LockedListener, Notice, NoticeKind, Rows};
use crate::plan::{Plan, Role};

/// Removes a statement that has expired, and tells whether its listeners are to hear of that.
pub type OnExpiry = Box<dyn Fn(&Plan) -> bool + Send>;

#[derive(Default)]
pub struct ListenersManager {
    spares: Arc<Spares>,
    journal: Option<Arc<Journal>>,
    on_expiry: Option<OnExpiry>,
    /// By kind. They can be read while a listener is running.
    pub notices: Arc<[AtomicU64; NoticeKind::COUNT]>,
    statements: PerStatement<Statement>,
    notice_listeners: Vec<Listener>,
    /// Per depth, its batches in order, and the next frame of the first.
    held: Vec<(VecDeque<Box<Batch>>, usize)>,
    /// These two wait for the end of their chunk, since they come in an order that depends on batches and shards.
    troubles: Vec<Trouble>,
    untold: Vec<(Step, Notice)>,
    /// Those that have been called since the last pause, and want to hear of the next.
    called: Vec<Listener>,
    pub exchanges: Arc<Exchanges>,
    is_silent: bool,
}

struct Statement {
    plan: Arc<Plan>,
    /// These are the plan's. With thousands of statements, fetching them through it would take most of a delivery.
    heading: Arc<Heading>,
    has_action: bool,
    listeners: Vec<Listener>,
    warned: Faults,
    key_kinds: KeyKinds,
    has_reported_a_panic: bool,
}

impl ListenersManager {
    pub fn new(spares: &Arc<Spares>, journal: Option<Arc<Journal>>, on_expiry: OnExpiry) -> Self {
        Self { spares: Arc::clone(spares), journal, on_expiry: Some(on_expiry), ..Self::default() }
    }

    pub fn handle(&mut self, message: ClauseManagerMessage) {
        self.act(message);
        if self.called.is_empty() {
            return;
        }
        for listener in std::mem::take(&mut self.called) {
            self.guard(None, || listener.pause());
        }
    }

    fn act(&mut self, message: ClauseManagerMessage) {
        match message {
            ClauseManagerMessage::Store(plan) => {
                let replaced = self.statements.set(plan.index, None);
                replaced.iter().for_each(|old| {
                    let rows = old.plan.rows_delivered.load(Ordering::Relaxed);
                    plan.rows_delivered.store(rows, Ordering::Relaxed);
                    plan.first_row.store(rows + 1, Ordering::Relaxed);
                });
                let listeners = replaced.map(|replaced| replaced.listeners).unwrap_or_default();
                let (heading, has_action) = (Arc::clone(&plan.heading), plan.action.is_some());
                let (index, (warned, key_kinds)) = (plan.index, Default::default());
                let statement =
                    Statement { plan, heading, has_action, listeners, warned, key_kinds, has_reported_a_panic: false };
                self.statements.set(index, Some(statement));
            }
            ClauseManagerMessage::Revoke(index) => {
                let removed = self.statements.set(index, None).filter(|removed| removed.plan.role.is_a_statement());
                if let Some((journal, removed)) = self.journal.as_ref().zip(removed) {
                    journal.close_stream(removed.plan.rank);
                }
            }
            ClauseManagerMessage::Evaluate(Payload::Snapshot(snapshot)) => Self::complete(snapshot),
            ClauseManagerMessage::AddListener(index, listener) => {
                self.listeners_of(index).into_iter().for_each(|all| all.push(listener.clone()))
            }
            ClauseManagerMessage::RemoveListener(index, listener) => {
                self.listeners_of(index).into_iter().for_each(|all| all.retain(|own| *own != listener))
            }
            ClauseManagerMessage::OnExpireEvent(index) => self.expire(index),
            ClauseManagerMessage::Evaluate(Payload::Frames(batch)) => self.take(batch),
            ClauseManagerMessage::Evaluate(Payload::Barrier(reply)) => drop(reply.send(Ok(()))),
            ClauseManagerMessage::Evaluate(Payload::Silence(is_silent)) => self.is_silent = is_silent,
            ClauseManagerMessage::Evaluate(_) => {}
        }
    }

    fn complete(mut snapshot: Box<Snapshot>) {
        for plan in &snapshot.plans {
            snapshot
                .head
                .put(&plan.rows_delivered.load(Ordering::Relaxed))
                .put(&plan.has_expired.load(Ordering::Relaxed));
        }
        if let Some(reply) = snapshot.reply.take() {
            drop(reply.send(Ok(snapshot)));
        }
    }

    pub fn load(plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<()> {
        for plan in plans {
            plan.rows_delivered.store(input.get()?, Ordering::Relaxed);
            plan.has_expired.store(input.get()?, Ordering::Relaxed);
        }
        Ok(())
    }

    fn listeners_of(&mut self, index: Option<u32>) -> Option<&mut Vec<Listener>> {
        match index {
            Some(index) => self.statements.get_mut(index).map(|statement| &mut statement.listeners),
            None => Some(&mut self.notice_listeners),
        }
    }

    fn take(&mut self, mut batch: Box<Batch>) {
        self.troubles.append(&mut batch.troubles);
        self.untold.append(&mut batch.notices);
        let ends_chunk = batch.ends_chunk;
        if let Some(way_back) = batch.way_back.take() {
            drop(way_back.send(self.derived_rows(&batch)));
        }
        if batch.is_deepest {
            let (mut locked, has_held) = (None, !self.held.is_empty());
            for frame in &batch.frames {
                if has_held {
                    self.deliver_held(&frame.step, &mut locked);
                }
                self.deliver(frame, &batch, &mut locked);
            }
            batch.reached.iter().filter(|_| has_held).for_each(|reached| self.deliver_held(reached, &mut locked));
            self.spares.give(batch);
        } else if !batch.frames.is_empty() {
            self.held.resize_with(self.held.len().max(batch.depth + 1), Default::default);
            self.held[batch.depth].0.push_back(batch);
        }
        if ends_chunk && !(self.troubles.is_empty() && self.untold.is_empty()) {
            self.tell_in_order();
        }
    }

    /// By step, and in a step by statement.
    #[cold]
    fn tell_in_order(&mut self) {
        let (mut troubles, mut notices) = (std::mem::take(&mut self.troubles), Vec::new());
        troubles.sort_by_key(|own| (own.step, own.statement));
        for together in troubles.chunk_by(|a, b| (a.step, a.statement) == (b.step, b.statement)) {
            let Some(statement) = self.statements.get_mut(together[0].statement) else { continue };
            let mut faults = together.iter().fold(Faults::default(), |all, own| all.with(own.faults));
            together.iter().for_each(|own| _ = statement.key_kinds.add(own.key_kinds));
            if statement.key_kinds.is_mixed() {
                faults = faults.with(if statement.plan.join.is_some() { Faults::MISMATCH } else { Faults::MIXED_KEY });
            }
            notices
                .extend(statement.warned.absorb(faults).map(|own| (together[0].step, own.about(&statement.plan.id))));
        }
        notices.append(&mut self.untold);
        fn place((step, notice): &(Step, Notice)) -> (Step, Option<(usize, &str)>, Option<&str>) {
            // Those of the end of input are in order already. Only a limit can be met for several keys in one step.
            let statement = notice.statement().filter(|_| *step != Step::LAST).map(|id| (id.len(), &**id));
            (*step, statement, (notice.kind() == NoticeKind::Limit).then(|| notice.message()))
        }
        notices.sort_by(|a, b| place(a).cmp(&place(b)));
        // Each shard and batch tells of a jump of the clock.
        notices
            .dedup_by(|a, b| a.0 == Step::before(a.0.item) && a.1.kind() == NoticeKind::Limit && place(a) == place(b));
        notices.iter().for_each(|(_, notice)| self.notify(notice));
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
    fn deliver_held(&mut self, up_to: &Step, locked: &mut Option<LockedListener>) {
        let mut held = std::mem::take(&mut self.held);
        loop {
            let (mut earliest, mut bound) = (None, up_to);
            // The shallowest wins a tie.
            for (depth, (batches, next)) in held.iter().enumerate().rev() {
                if let Some(step) = batches.front().map(|batch| &batch.frames[*next].step).filter(|step| *step <= bound)
                {
                    (earliest, bound) = (Some(depth), step);
                }
            }
            let Some((batches, next)) = earliest.map(|depth| &mut held[depth]) else { break };
            self.deliver(&batches[0].frames[*next], &batches[0], locked);
            *next += 1;
            if *next == batches[0].frames.len() {
                *next = 0;
                batches.pop_front().into_iter().for_each(|batch| self.spares.give(batch));
            }
        }
        self.held = held;
    }

    /// No listener stays locked while other code of the host runs.
    #[inline(always)]
    fn deliver(&mut self, frame: &Frame, batch: &Batch, locked: &mut Option<LockedListener>) {
        if matches!(frame.kind, FrameKind::Expired) {
            *locked = None;
            return self.act(ClauseManagerMessage::OnExpireEvent(frame.statement));
        }
        let Some(Statement { plan, heading, has_action, listeners, .. }) =
            self.statements.get(frame.statement).filter(|_| frame.rows > 0 && !self.is_silent)
        else {
            return;
        };
        let before = plan.rows_delivered.load(Ordering::Relaxed);
        plan.rows_delivered.store(before + u64::from(frame.rows), Ordering::Relaxed);
        let time = frame.step.time;
        let rows = Rows { heading, time, sequence: before + 1, values: &batch.values[frame.range(heading.width)] };
        let journal = self.journal.as_ref().filter(|_| plan.role.is_a_statement());

        let rows = match journal.map_or(0, |journal| journal.had_before_recovery(&rows)) {
            0 => rows,
            had if had == rows.len() => return,
            had => Rows { sequence: rows.sequence + had as u64, values: &rows.values[had * heading.width..], ..rows },
        };
        if self.exchanges.want_any_rows() && frame.step.phase == Phase::Input && plan.role.is_a_statement() {
            self.exchanges.note_rows(frame.step.item, &rows);
        }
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

        journal.into_iter().for_each(|journal| journal.add_rows(&rows));
        if let Some(panic) = panic {
            *locked = None;
            self.report_panic(Some(frame.statement), &*panic);
        }
    }

    /// The name is freed first, so that a listener can give it to the next statement.
    fn expire(&mut self, index: u32) {
        let whole = self.statements.get(index).filter(|own| !matches!(own.plan.role, Role::Part(_)));
        let Some(Statement { plan, listeners, .. }) = whole else { return };
        plan.has_expired.store(true, Ordering::Relaxed);
        if self.on_expiry.as_ref().is_none_or(|remove| remove(plan)) {
            let (id, listeners) = (plan.id.clone(), listeners.clone());
            listeners.iter().for_each(|listener| self.guard(Some(index), || listener.expired(&id)));
        }
    }

    fn count(&self, kind: NoticeKind) {
        self.notices[kind as usize].fetch_add(1, Ordering::Relaxed);
    }

    fn notify(&mut self, notice: &Notice) {
        self.count(notice.kind());
        if Exchanges::may_have(notice.tag()) {
            self.exchanges.note(notice);
        }
        if self.notice_listeners.is_empty() {
            log::warn!("{notice}");
        }
        for listener in &self.notice_listeners {
            if catch_unwind(AssertUnwindSafe(|| listener.notice(notice))).is_err() {
                self.count(NoticeKind::Panic);
            }
        }
    }

    fn guard(&mut self, index: Option<u32>, call: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(call)) {
            self.report_panic(index, &*panic);
        }
    }

    /// Every panic is counted, and a statement's first is described.
    #[cold]
    fn report_panic(&mut self, index: Option<u32>, panic: &(dyn std::any::Any + Send)) {
        let reason = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        let mut notice = Notice::new(
            NoticeKind::Panic,
            format!("a listener or an action panicked: {}", reason.unwrap_or("no reason given")),
        );
        if let Some(statement) = index.and_then(|index| self.statements.get_mut(index)) {
            if std::mem::replace(&mut statement.has_reported_a_panic, true) {
                return self.count(NoticeKind::Panic);
            }
            notice = notice.about(&statement.plan.id);
        }
        self.notify(&notice);
    }
}
