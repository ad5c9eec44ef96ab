//! What the engine has for Python. Posting never waits; senders wait instead, where Ctrl-C reaches them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use lisep::{Notice, NoticeKind, OwnedRow, Record, Value};
use lisep_io::{Input, place};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::objects::Objects;
use crate::threads::{BETWEEN_LOOKS, locked};

/// Senders wait while this much is undelivered.
const FULL: usize = 8192;
const TAKEN_AT_ONCE: usize = 256;

thread_local! {
    /// It runs callbacks, so it must never wait for them.
    pub static IS_A_COURIER: Cell<bool> = const { Cell::new(false) };
}

/// A number is that of the Python object that is to get it.
pub enum Mail {
    Row(u64, OwnedRow),
    Action(u64, Value),
    /// One of its statements has gone.
    End(u64),
    Notice(Box<Trouble>),
}

/// A notice, or a record that could not be read.
pub struct Trouble {
    pub kind: &'static str,
    pub message: String,
    pub statement: Option<String>,
    pub event_type: Option<String>,
    pub event: Value,
    pub tag: u64,
}

impl From<&Notice> for Trouble {
    fn from(notice: &Notice) -> Self {
        let as_it_came = |event: &Record| {
            event
                .iter()
                .filter(|(name, _)| *name != "_time")
                .map(|(name, value)| (name, value.clone()))
                .collect::<Record>()
        };
        Self {
            kind: match notice.kind() {
                NoticeKind::Rejected | NoticeKind::Skewed => "rejected",
                NoticeKind::Late => "late",
                NoticeKind::Limit => "limit",
                _ => "warning",
            },
            message: notice.message().to_owned(),
            statement: notice.statement().map(ToString::to_string),
            event_type: notice.event_type().map(str::to_owned),
            event: notice.event().map(as_it_came).into(),
            tag: notice.tag(),
        }
    }
}

impl Trouble {
    /// The fields of `lisep.Notice`.
    pub fn fields<'py>(&self, py: Python<'py>, objects: &Objects, inputs: &[Input]) -> PyResult<Bound<'py, PyAny>> {
        let (Self { kind, message, statement, event_type, event, .. }, (input, line)) = (self, place(inputs, self.tag));
        let place = (Some(input).filter(|name| !name.is_empty()), Some(line).filter(|line| *line > 0));
        (kind, message, statement, event_type, objects.value(py, event)?, place.0, place.1).into_bound_py_any(py)
    }
}

#[derive(Default)]
pub struct Mailbox {
    contents: Mutex<Contents>,
    has_mail: Condvar,
    has_room: Condvar,
    waiting: AtomicUsize,
    /// How often callbacks have given the engine more to do.
    pub echoes: AtomicU64,
}

#[derive(Default)]
struct Contents {
    mail: VecDeque<Mail>,
    posted: u64,
    is_closed: bool,
}

impl Mailbox {
    /// The courier may sleep on until the next [`ring`](Self::ring).
    pub fn put(&self, mail: impl IntoIterator<Item = Mail>) {
        let mut contents = locked(&self.contents);
        let before = contents.mail.len();
        contents.mail.extend(mail);
        contents.posted += (contents.mail.len() - before) as u64;
        self.waiting.store(contents.mail.len(), Relaxed);
    }

    pub fn ring(&self) {
        self.has_mail.notify_one();
    }

    pub fn post(&self, mail: Mail) {
        self.put([mail]);
        self.ring();
    }

    pub fn posted(&self) -> u64 {
        locked(&self.contents).posted
    }

    pub fn close(&self) {
        locked(&self.contents).is_closed = true;
        self.has_mail.notify_all();
        self.has_room.notify_all();
    }

    /// It may give none after `patience`. `None` once there will be no more.
    pub fn take(&self, patience: Duration) -> Option<Vec<Mail>> {
        let is_idle = |own: &mut Contents| own.mail.is_empty() && !own.is_closed;
        let waited = self.has_mail.wait_timeout_while(locked(&self.contents), patience, is_idle);
        let mut contents = waited.unwrap_or_else(PoisonError::into_inner).0;
        let count = contents.mail.len().min(TAKEN_AT_ONCE);
        let taken = Vec::from_iter(contents.mail.drain(..count));
        if self.waiting.swap(contents.mail.len(), Relaxed) > FULL / 2 && contents.mail.len() <= FULL / 2 {
            self.has_room.notify_all();
        }
        (count > 0 || !contents.is_closed).then_some(taken)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.waiting.load(Relaxed) >= FULL
    }

    /// For a while at most.
    pub fn wait_for_room(&self) -> Option<()> {
        let is_crowded = |own: &mut Contents| own.mail.len() > FULL / 2 && !own.is_closed;
        let waited = self.has_room.wait_timeout_while(locked(&self.contents), BETWEEN_LOOKS, is_crowded);
        (!waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()).then_some(())
    }
}

/// Those of a whole run, which become Python's objects only when they are asked for.
#[pyclass(frozen, module = "lisep._native")]
pub struct Notices {
    troubles: Vec<Trouble>,
    objects: Objects,
    inputs: Vec<Input>,
}

impl Notices {
    pub fn of(mailbox: &Mailbox, objects: &Objects, inputs: &[Input]) -> Self {
        let mail = std::mem::take(&mut locked(&mailbox.contents).mail).into_iter();
        let mut troubles =
            Vec::from_iter(mail.filter_map(|own| if let Mail::Notice(own) = own { Some(*own) } else { None }));
        // The reader's and the engine's have come side by side.
        troubles.sort_by_key(|trouble| (trouble.tag == 0, trouble.tag));
        Self { troubles, objects: objects.clone(), inputs: inputs.to_vec() }
    }
}

#[pymethods]
impl Notices {
    fn count(&self, kind: &str) -> usize {
        self.troubles.iter().filter(|trouble| trouble.kind == kind).count()
    }

    fn first<'py>(&self, py: Python<'py>, kind: &str, count: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let own = self.troubles.iter().filter(|trouble| trouble.kind == kind).take(count);
        own.map(|trouble| trouble.fields(py, &self.objects, &self.inputs)).collect()
    }
}
