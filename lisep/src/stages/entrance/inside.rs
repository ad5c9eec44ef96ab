//! Which threads are working for an engine, so that a listener's calls know not to wait for that engine.

use std::cell::RefCell;

use super::Entrance;
use crate::error::Error;

thread_local! {
    /// Engines are known by the addresses of their entrances.
    static ENGINES_ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Marks this thread until it is dropped.
pub struct Inside(());

impl Entrance {
    // An engine may be dropped by another thread-local's destructor, after this one's has run.
    pub fn enter(&self) -> Inside {
        let _ = ENGINES_ENTERED.try_with(|entered| entered.borrow_mut().push(std::ptr::from_ref(self).addr()));
        Inside(())
    }

    pub fn is_called_from_inside(&self) -> bool {
        ENGINES_ENTERED.try_with(|entered| entered.borrow().contains(&std::ptr::from_ref(self).addr())).unwrap_or(false)
    }

    pub fn check_may_wait(&self) -> Result<(), Error> {
        if self.is_called_from_inside() { Err(Error::WouldDeadlock) } else { Ok(()) }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        let _ = ENGINES_ENTERED.try_with(|entered| entered.borrow_mut().pop());
    }
}
