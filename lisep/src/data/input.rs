//! What passes the entrance, as a journal sees it. Results are a function of these, in order.

use std::sync::Arc;

use super::{Refill, Succession};
use crate::model::{DeclarationKind, StatementId};
use crate::plan::{Request, Rewind};
use crate::value::{Record, Text};

pub enum Input {
    Event {
        event_type: Text,
        time: i64,
        tag: u64,
        fields: Record,
        /// If the sender ran the adapters: the rank of the one that made it, or 0.
        adapter: Option<u64>,
        /// If the engine ran them, and `max_ahead` rejected rows: the time that those were after.
        horizon: Option<i64>,
    },
    Deletion {
        table: Text,
        time: i64,
        key: Record,
    },
    /// It may still have shown the unit or the date order of a time field.
    Rejected {
        event_type: Text,
        fields: Record,
    },

    Advance(i64),
    /// `last_serial` is the catalog's before it, which subscriptions move too.
    Script {
        request: Request,
        last_serial: u64,
        succession: Succession,
        /// What its `VALUES` have changed, for refills, which do not run it.
        rows: Vec<(Text, Record)>,
    },
    RemoveStatement(StatementId, Succession),
    /// All of a table's rows.
    Replacement {
        table: Text,
        rows: Vec<Record>,
    },
    Rewind(Rewind, Arc<Refill>),
    RemoveDeclaration(DeclarationKind, String),
}
