//! A type that nothing has declared, made or sent, whose name suggests that something else was meant.

use ahash::AHashMap;

use super::draft::Draft;
use crate::plan::{Layout, Plan};

/// Among more types than this, a likeness says little and takes long to find.
const MOST_COMPARED: usize = 300;
const SHORTEST_COMPARED: usize = 5;

pub struct Names<'d> {
    draft: &'d Draft<'d>,
    /// The script's statements, in lower case.
    statements: AHashMap<String, &'d Plan>,
    /// The streams that are declared, or have had events.
    types: Vec<&'d Layout>,
}

impl<'d> Names<'d> {
    pub fn of(draft: &'d Draft<'d>) -> Self {
        let (stored, new) = (&draft.catalog.layouts, &draft.change.layouts);
        let most = if stored.len() + new.len() <= MOST_COMPARED { MOST_COMPARED } else { 0 };
        let all = stored.values().map(|own| &**own).chain(new.values()).take(most);
        let all = all.filter(|own| {
            own.is_public() && own.table_key().is_none() && (own.declared.is_some() || own.has_arrived.is_set())
        });
        let statements = draft.change.plans.iter().map(|plan| (plan.id.to_lowercase(), plan)).collect();
        Self { draft, statements, types: all.collect() }
    }

    /// With what to write.
    pub fn doubt(&self, reader: &Plan, read: &Layout) -> Option<(String, String)> {
        let name = &*read.name;
        let uses = |plan: &Plan, id| {
            plan.with_parts().any(|own| own.links().any(|(_, made)| made == id) || own.takes().contains(&id))
        };
        let is_unrelated = |own: &Plan| !uses(own, read.id) && reader.gives().is_none_or(|(made, _)| !uses(own, *made));
        let namesake = self.statements.get(&name.to_lowercase()).copied();
        if namesake.or_else(|| Some(&*self.draft.catalog.find(name)?.plan)).is_some_and(is_unrelated) {
            return Some((
                format!("this reads events of a type `{name}`, and not the rows of the statement of that name"),
                format!("for its rows, start that statement with `INSERT INTO {name}`"),
            ));
        }
        let meant = &self.types.iter().find(|own| may_be_a_slip(name, &own.name) && !uses(reader, own.id))?.name;
        Some((
            format!("no `{name}` is declared, and none has come"),
            format!("did you mean `{meant}`? If not, declare it with CREATE EVENT"),
        ))
    }
}

/// A letter more, less or misplaced. Names that differ by a number or in their last letter are as a rule siblings.
fn may_be_a_slip(name: &str, other: &str) -> bool {
    let [name, other] = [name, other].map(|own| Vec::from_iter(own.chars().flat_map(char::to_lowercase)));
    let start = name.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let (name_rest, other_rest) = (&name[start..], &other[start..]);
    let end = name_rest.iter().rev().zip(other_rest.iter().rev()).take_while(|(a, b)| a == b).count();
    let differing = [name_rest, other_rest].map(|rest| &rest[..rest.len() - end]);
    name.len() >= SHORTEST_COMPARED
        && differing.concat().iter().all(|own| own.is_alphabetic())
        && match differing {
            [[], [_]] | [[_], []] => true,
            [[_], [_]] => end > 0,
            [[a, b], [c, d]] => (a, b) == (d, c),
            _ => false,
        }
}
