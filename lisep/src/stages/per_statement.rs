//! A stage's table of statements.

use std::sync::Arc;

use crate::data::ClauseManagerMessage;
use crate::plan::Plan;

/// Something per statement, by index.
pub struct PerStatement<T>(Vec<Option<T>>);

impl<T> Default for PerStatement<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerStatement<T> {
    #[inline]
    pub fn get(&self, index: u32) -> Option<&T> {
        self.0.get(index as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        self.0.get_mut(index as usize)?.as_mut()
    }

    pub fn set(&mut self, index: u32, value: Option<T>) -> Option<T> {
        if self.0.len() <= index as usize {
            self.0.resize_with(index as usize + 1, || None);
        }
        std::mem::replace(&mut self.0[index as usize], value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    /// Applies `STORE` or `REVOKE`. A statement is stored only if `clause` gives something for it.
    pub fn manage(&mut self, message: &ClauseManagerMessage, clause: impl FnOnce(&Arc<Plan>) -> Option<T>) {
        match message {
            ClauseManagerMessage::Store(plan) => drop(self.set(plan.index, clause(plan))),
            ClauseManagerMessage::Revoke(index) => drop(self.set(*index, None)),
            _ => {}
        }
    }
}

impl<T> PerStatement<(Arc<Plan>, T)> {
    /// That of this very statement, and not of one that had its index before or after.
    pub fn of(&self, plan: &Plan) -> Option<&T> {
        self.get(plan.index).filter(|(owner, _)| owner.serial == plan.serial).map(|(_, own)| own)
    }
}
