//! LiSEP's eight stages (its §5.3). Each is a thin shell: it looks up a statement's operator, and passes the result on.

pub mod builder;
pub mod condition;
mod from;
pub mod join;
mod listeners;
pub mod manager;
pub mod order;
pub mod select;

use std::sync::Arc;

pub use from::{Detection, FromClauseManager};
pub use listeners::ListenersManager;
use parking_lot::{RwLock, RwLockReadGuard};

use crate::api::Shared;
use crate::flow::{Batch, ClauseManagerMessage, Downstream, Evaluation, Route, Stage};
use crate::plan::Plan;
use crate::snapshot::{Decoded, Decoder, Encoder};

pub type ClauseHandler = fn(&Shared, ClauseManagerMessage, &mut Onward);

/// The way on from a stage that may have several threads. Messages leave in the order they came.
pub struct Onward<'a, 't> {
    pub turn: &'a mut seda::Turn<'t>,
    pub route: Route,
    pub downstream: &'a Downstream,
}

impl Onward<'_, '_> {
    fn pass(&mut self, message: ClauseManagerMessage) {
        self.turn.wait();
        self.downstream.pass(self.route, message);
    }

    fn pass_frames(&mut self, batch: Box<Batch>) {
        self.pass(ClauseManagerMessage::Evaluate(Evaluation::Frames(batch)));
    }

    /// Runs `section` after the earlier messages' sections, and before the later ones'.
    fn in_order<R>(&mut self, section: impl FnOnce(&mut Onward) -> R) -> R {
        self.turn.in_order(|turn| section(&mut Onward { turn, route: self.route, downstream: self.downstream }))
    }
}

/// Something per statement, by slot.
pub struct Slots<T>(Vec<Option<T>>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Slots<T> {
    #[inline]
    pub fn get(&self, slot: u32) -> Option<&T> {
        self.0.get(slot as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> Option<&mut T> {
        self.0.get_mut(slot as usize)?.as_mut()
    }

    pub fn set(&mut self, slot: u32, value: Option<T>) -> Option<T> {
        if self.0.len() <= slot as usize {
            self.0.resize_with(slot as usize + 1, || None);
        }
        std::mem::replace(&mut self.0[slot as usize], value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    fn add_to_snapshot(&self, message: &mut ClauseManagerMessage, save: impl Fn(&T, &mut Encoder)) {
        if let ClauseManagerMessage::Evaluate(Evaluation::Snapshot(snapshot)) = message {
            for own in snapshot.plans.iter().map(|plan| self.get(plan.slot)) {
                snapshot.out.list(own, &save);
            }
        }
    }

    fn load(
        &mut self,
        plans: &[Arc<Plan>],
        input: &mut Decoder,
        load: impl Fn(&mut T, &mut Decoder) -> Decoded<()>,
    ) -> Decoded<()> {
        plans.iter().try_for_each(|plan| {
            let own = self.get_mut(plan.slot);
            input.expect(own.is_some())?;
            own.map_or(Ok(()), |own| load(own, input))
        })
    }

    /// Applies `STORE` or `REVOKE`. A statement is stored only if `clause` gives something for it.
    fn manage(&mut self, message: &ClauseManagerMessage, clause: impl FnOnce(&Arc<Plan>) -> Option<T>) {
        match message {
            ClauseManagerMessage::Store(plan) => drop(self.set(plan.slot, clause(plan))),
            ClauseManagerMessage::Revoke(slot) => drop(self.set(*slot, None)),
            _ => {}
        }
    }
}

/// The statements that have a clause for a stage. A batch is evaluated against them as they stood at its turn.
#[derive(Default)]
pub struct Clauses(RwLock<Slots<Arc<Plan>>>);

impl Clauses {
    /// It must be let go before waiting for a turn, since a later change waits for it.
    fn read(&self) -> RwLockReadGuard<'_, Slots<Arc<Plan>>> {
        self.0.read()
    }

    fn manage(&self, stage: Stage, message: &ClauseManagerMessage) {
        if matches!(message, ClauseManagerMessage::Store(_) | ClauseManagerMessage::Revoke(_)) {
            self.0.write().manage(message, |plan| plan.route().has(stage).then(|| Arc::clone(plan)));
        }
    }

    /// The whole of a stage that keeps no state between frames.
    fn handle(
        &self,
        stage: Stage,
        message: ClauseManagerMessage,
        onward: &mut Onward,
        evaluate: impl FnOnce(&Slots<Arc<Plan>>, &mut Batch),
    ) {
        if let ClauseManagerMessage::Evaluate(Evaluation::Frames(mut batch)) = message {
            evaluate(&onward.in_order(|_| self.read()), &mut batch);
            onward.pass_frames(batch);
        } else {
            onward.in_order(|_| self.manage(stage, &message));
            onward.pass(message);
        }
    }
}
