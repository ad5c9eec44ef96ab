use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Notice, Rows, StatementId};

/// A function to call with each frame of rows.
///
/// ```
/// let print = lisep::listener(|rows| println!("{rows:?}")).on_expire(|id| println!("{id} has expired"));
/// ```
pub fn listener(on_rows: impl FnMut(&Rows<'_>) + Send + 'static) -> Listener {
    Listener { on_rows: Arc::new(Mutex::new(on_rows)), on_expire: None, on_pause: None, on_notice: None }
}

type Callback<F> = Arc<Mutex<F>>;
pub(crate) type LockedListener = parking_lot::ArcMutexGuard<parking_lot::RawMutex, OnRows>;
type OnRows = dyn FnMut(&Rows<'_>) + Send;
type OnExpire = dyn FnMut(&StatementId) + Send;
type OnNotice = dyn FnMut(&Notice) + Send;

/// What a statement calls with its rows; see [`listener`].
///
/// An engine calls its listeners one at a time, in the order of its results, so a slow one holds up the rest.
/// Clones are the same listener: add one to several statements to get their rows in order, or use one to remove it.
/// Through a [`Handle`](crate::Handle), a listener may send events, and create and remove statements.
#[derive(Clone)]
#[must_use]
pub struct Listener {
    on_rows: Callback<OnRows>,
    on_expire: Option<Callback<OnExpire>>,
    on_pause: Option<Callback<dyn FnMut() + Send>>,
    on_notice: Option<Callback<OnNotice>>,
}

impl Listener {
    /// Also calls `on_expire` when a statement has reached its `EXPIRES_ON`, after its last rows. Its name is free
    /// by then.
    pub fn on_expire(self, on_expire: impl FnMut(&StatementId) + Send + 'static) -> Self {
        Self { on_expire: Some(Arc::new(Mutex::new(on_expire))), ..self }
    }

    /// Also calls `on_pause` once the rows that were ready have been delivered: the moment to flush a buffer.
    pub fn on_pause(self, on_pause: impl FnMut() + Send + 'static) -> Self {
        Self { on_pause: Some(Arc::new(Mutex::new(on_pause))), ..self }
    }

    pub(crate) fn of_notices(on_notice: impl FnMut(&Notice) + Send + 'static) -> Self {
        Self { on_notice: Some(Arc::new(Mutex::new(on_notice))), ..listener(|_| {}) }
    }

    /// Gives a listener equal to this one, for as long as this one lives.
    pub(crate) fn downgrade(&self) -> impl FnOnce() -> Option<Self> + Send + use<> {
        let on_rows = Arc::downgrade(&self.on_rows);
        move || Some(Self { on_rows: on_rows.upgrade()?, on_expire: None, on_pause: None, on_notice: None })
    }

    /// `locked` keeps the listener locked for the next frame, which most often goes to the same one.
    #[inline]
    pub(crate) fn rows(&self, rows: &Rows, locked: &mut Option<LockedListener>) {
        if !locked.as_ref().is_some_and(|locked| Arc::ptr_eq(LockedListener::mutex(locked), &self.on_rows)) {
            *locked = None;
        }
        locked.get_or_insert_with(|| self.on_rows.lock_arc())(rows);
    }

    pub(crate) fn expired(&self, id: &StatementId) {
        self.on_expire.iter().for_each(|call| call.lock()(id));
    }

    #[inline]
    pub(crate) fn wants_pauses(&self) -> bool {
        self.on_pause.is_some()
    }

    pub(crate) fn pause(&self) {
        self.on_pause.iter().for_each(|call| call.lock()());
    }

    pub(crate) fn notice(&self, notice: &Notice) {
        self.on_notice.iter().for_each(|call| call.lock()(notice));
    }
}

impl PartialEq for Listener {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.on_rows, &other.on_rows)
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Listener")
    }
}
