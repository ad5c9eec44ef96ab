//! What the start has made of each statement's state.

use std::collections::BTreeMap;

use lisep::{StateChange, StatementId, StatementInfo};

use crate::stderr;

pub const NAMES_LISTED: usize = 20;

#[derive(Default)]
pub struct Fates(BTreeMap<StatementId, StateChange>);

impl Fates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn set(&mut self, id: &StatementId, change: StateChange) {
        self.0.insert(id.clone(), change);
    }

    pub fn set_from(&mut self, statement: &StatementInfo) {
        statement.state_change().into_iter().for_each(|change| self.set(statement.id(), change));
    }

    /// One line for each fate.
    pub fn tell(&self) {
        let mut by_fate = BTreeMap::<_, Vec<_>>::new();
        for (id, change) in &self.0 {
            let hint = if let StateChange::Empty { has_dropped_state: true, .. } = change {
                "; POST /v1/statements/NAME/refill mends that, and --warm would have"
            } else {
                ""
            };
            by_fate.entry(format!("{change}{hint}")).or_default().push(format!("`{id}`"));
        }
        for (fate, names) in by_fate {
            let rest =
                names.len().checked_sub(NAMES_LISTED).filter(|rest| *rest > 0).map(|rest| format!(" and {rest} more"));
            let (each, listed) =
                (if names.len() > 1 { "each of " } else { "" }, &names[..names.len().min(NAMES_LISTED)]);
            stderr::note(&format!("{each}{}{} {fate}", listed.join(", "), rest.unwrap_or_default()));
        }
    }
}
