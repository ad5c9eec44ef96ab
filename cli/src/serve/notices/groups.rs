//! Notices that say the same, counted together. Each kind has room of its own, so that a flood hides no other kind.

use std::collections::{HashMap, VecDeque};

use lisep::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

const GROUPS_OF_A_KIND: usize = 50;
const EXAMPLES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Rejected,
    Late,
    Dropped,
    Warning,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Example {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub message: String,
    /// The event as JSON, or the text that could not be read. It is cut at 2,000 characters.
    pub event: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Group {
    /// It stays the same while the server runs.
    id: u64,
    kind: Kind,
    statement: Option<String>,
    count: u64,
    #[schemars(with = "String")]
    first: Timestamp,
    /// The latest five, newest first.
    examples: VecDeque<Example>,
    #[serde(skip)]
    turn: u64,
}

#[derive(Default)]
pub struct Groups {
    by_kind: HashMap<Kind, HashMap<String, Group>>,
    turns: u64,
}

/// Without its numbers, and without what it quotes after the first name.
fn gist(reason: &str) -> String {
    let kept = reason.split('`').enumerate().filter(|(place, _)| place % 2 == 0 || *place == 1);

    kept.flat_map(|(place, part)| part.chars().filter(move |own| place == 1 || !matches!(own, '0'..='9' | '.' | '-')))
        .collect()
}

impl Groups {
    /// `subject` and `reason` together tell its group.
    pub fn add(&mut self, kind: Kind, statement: Option<&str>, (subject, reason): (&str, &str), example: Example) {
        self.turns += 1;
        let (groups, id) = (self.by_kind.entry(kind).or_default(), self.turns);
        let key = format!("{}\n{subject}\n{}", statement.unwrap_or_default(), gist(reason));
        let group = groups.entry(key).or_insert_with(|| {
            let statement = statement.map(str::to_owned);
            Group { id, kind, statement, count: 0, first: example.time, examples: VecDeque::new(), turn: 0 }
        });
        (group.count, group.turn) = (group.count + 1, id);
        group.examples.truncate(EXAMPLES - 1);
        group.examples.push_front(example);
        if groups.len() > GROUPS_OF_A_KIND {
            let oldest = groups.values().map(|own| own.turn).min();
            groups.retain(|_, own| Some(own.turn) != oldest);
        }
    }

    /// The one that began last comes first, so a repeat moves nothing.
    pub fn all(&self) -> Vec<Group> {
        let mut all = Vec::from_iter(self.by_kind.values().flat_map(HashMap::values).cloned());
        all.sort_by_key(|own| std::cmp::Reverse(own.id));
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(groups: &mut Groups, kind: Kind, reason: &str) {
        groups.add(kind, None, ("", reason), Example { time: Timestamp::now(), message: reason.into(), event: None });
    }

    #[test]
    fn values_and_times_do_not_part_a_group_and_fields_do() {
        let mut groups = Groups::default();
        for reason in [
            "field `t1` is declared FLOAT, and `hot` is not one",
            "field `t1` is declared FLOAT, and `n/a` is not one",
            "field `t2` is declared FLOAT, and `hot` is not one",
            "its time, 2025-01-01T00:00:00Z, had already passed",
            "its time, 2025-01-01T00:00:07.250Z, had already passed",
        ] {
            add(&mut groups, Kind::Rejected, reason);
        }
        assert_eq!(Vec::from_iter(groups.all().iter().map(|own| own.count)), [2, 1, 2]);
    }

    #[test]
    fn a_flood_of_one_kind_pushes_out_only_its_own_stalest() {
        let mut groups = Groups::default();
        add(&mut groups, Kind::Rejected, "rare");
        for length in 1..200 {
            add(&mut groups, Kind::Warning, "again");
            add(&mut groups, Kind::Warning, &"x".repeat(length));
        }
        let all = groups.all();
        assert_eq!(all.len(), GROUPS_OF_A_KIND + 1);
        let oldest = Vec::from_iter(all.iter().rev().take(2).map(|own| (own.count, own.examples.len())));
        assert_eq!(oldest, [(1, 1), (199, EXAMPLES)]);
    }
}
