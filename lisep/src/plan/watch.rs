//! Whether any event has had the paths that statements read into a field.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use parking_lot::Mutex;

use crate::value::{Text, Type, Value};

pub struct Path {
    /// After the field's own name.
    pub names: Arc<[Text]>,
    /// The field is cast to a record first.
    pub is_in_text: bool,
}

/// In rising order of what is known.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum Outcome {
    Untried,
    Missed,
    /// The field was text that holds JSON.
    MissedInJsonText,
    Found,
}

/// It is kept by the statements that read the path.
pub struct Sought {
    pub path: Path,
    outcome: AtomicU8,
}

impl Sought {
    pub fn outcome(&self) -> Outcome {
        use Outcome::*;
        [Untried, Missed, MissedInJsonText, Found][usize::from(self.outcome.load(Ordering::Relaxed))]
    }

    fn look_in(&self, value: &Value) -> Outcome {
        let Path { names, is_in_text } = &self.path;
        let looks_like_json = || value.as_str().is_some_and(|text| text.trim_start().starts_with(['{', '[']));
        let outcome = match is_in_text {
            true if value.convert(Type::Record).is_some_and(|record| record.has(names)) => Outcome::Found,
            false if value.has(names) => Outcome::Found,
            false if looks_like_json() => Outcome::MissedInJsonText,
            _ => Outcome::Missed,
        };
        self.outcome.fetch_max(outcome as u8, Ordering::Relaxed);
        outcome
    }
}

/// A path's names, and whether it leads into JSON text.
type PathKey = (Vec<String>, bool);

/// One field's paths that have not been found yet.
#[derive(Default)]
pub struct Watch {
    unfound: Mutex<AHashMap<PathKey, Weak<Sought>>>,
    has_any: AtomicBool,
    /// An event had a plain value in the field, and keys that start with its name and a dot.
    pub has_hidden_keys: AtomicBool,
}

impl Watch {
    pub fn seek(&self, path: Path) -> Arc<Sought> {
        let mut unfound = self.unfound.lock();
        self.has_any.store(true, Ordering::Relaxed);
        let key = (path.names.iter().map(ToString::to_string).collect(), path.is_in_text);
        unfound.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let sought = Arc::new(Sought { path, outcome: AtomicU8::new(Outcome::Untried as u8) });
            unfound.insert(key, Arc::downgrade(&sought));
            sought
        })
    }

    #[inline]
    pub fn look_in(&self, value: &Value) {
        if self.has_any.load(Ordering::Relaxed) && !value.is_null() && !value.as_list().is_some_and(<[_]>::is_empty) {
            let mut unfound = self.unfound.lock();
            unfound.retain(|_, sought| sought.upgrade().is_some_and(|sought| sought.look_in(value) != Outcome::Found));
            self.has_any.store(!unfound.is_empty(), Ordering::Relaxed);
        }
    }
}
