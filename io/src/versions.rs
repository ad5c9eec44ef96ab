//! Noticing that a table's file is a history, of which a table with no `TIME` would keep only the end.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::event::Event;
use crate::session::Session;

/// The keys so far, as hashes.
#[derive(Default)]
pub struct Versions(HashSet<u64>, RandomState);

impl Versions {
    /// A warning, if the record has a time field and the key of an earlier one.
    pub fn check(&mut self, record: &Event, session: &Session) -> Option<String> {
        let known = &session.known.borrow()[record.event_type];
        let table = known.declared.as_ref().filter(|own| own.is_table() && !own.declares_time())?;
        let time = known.timestamps.iter().chain(&session.time_fields).find(|field| record.get(field).is_some())?;
        let key: Vec<_> = table.key().map(|field| record.get(field).map(ToString::to_string)).collect();
        (!self.0.insert(self.1.hash_one((record.event_type, key)))).then(|| {
            format!(
                "`{}` has had this key before, and keeps only its last row, whatever `{time}` says; for each row to take effect at its time, declare the table with `TIME {time}`",
                known.name
            )
        })
    }
}
