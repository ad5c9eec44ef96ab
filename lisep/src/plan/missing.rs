//! Names that statements read and no event has had. Most are misspelt.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::watch::Outcome;
use super::{Catalog, Layout, Plan, SharedName, Sought, TypeId};
use crate::model::{Notice, NoticeKind};

pub fn missing_fields(plan: &Plan, layouts: &BTreeMap<TypeId, Arc<Layout>>) -> Vec<Notice> {
    let named: BTreeSet<_> = plan.fields_named.iter().collect();
    let fields = named.into_iter().filter_map(|named| {
        let layout = layouts.get(&named.event_type)?;
        let (field, has_arrived) = (&layout.fields[named.slot], |slot: usize| layout.fields[slot].has_arrived.is_set());
        (field.was_sought.is_set() && !has_arrived(named.slot) && !named.unless.is_some_and(has_arrived))
            .then(|| format!("no `{}` event has had a field `{}`", layout.name, field.name))
    });
    let paths = plan.paths_named.iter().filter_map(|(id, slot, sought)| missing_path(layouts.get(id)?, *slot, sought));
    let mut messages = fields.collect::<Vec<_>>();
    messages.dedup();
    messages.extend(plan.shared_names.iter().filter_map(|name| missing_in_all(name, layouts)).collect::<BTreeSet<_>>());
    messages.extend(paths.collect::<BTreeSet<_>>());
    messages.into_iter().map(|message| Notice::new(NoticeKind::Warning, message).about(&plan.id)).collect()
}

fn missing_in_all(name: &SharedName, layouts: &BTreeMap<TypeId, Arc<Layout>>) -> Option<String> {
    let mut message = None;
    for (id, slot, sought) in name {
        let layout = layouts.get(id)?;
        let field = Some(&layout.fields[*slot]).filter(|field| field.was_sought.is_set())?;
        if field.has_arrived.is_set() {
            message = Some(missing_path(layout, *slot, sought.as_ref()?)?);
        } else {
            message.get_or_insert_with(|| format!("no event of its sources has had a field `{}`", field.name));
        }
    }
    message
}

fn missing_path(layout: &Layout, slot: usize, sought: &Sought) -> Option<String> {
    let field = &layout.fields[slot].name;
    let path = sought.path.names.iter().fold(field.to_string(), |path, name| format!("{path}.{name}"));
    if layout.fields[slot].watch.as_ref().is_some_and(|watch| watch.has_hidden_keys.load(Ordering::Relaxed)) {
        let advice = format!("for a key of that name, write `{path}` in backticks");
        return Some(format!("`{}` events with a plain `{field}` give NULL for `{path}`; {advice}", layout.name));
    }
    let advice = match sought.outcome() {
        Outcome::Untried | Outcome::Found => return None,
        Outcome::Missed => String::new(),
        Outcome::MissedInJsonText => format!("; `{field}` is JSON in text, so declare or CAST it as RECORD"),
    };
    Some(format!("no `{}` event has had a field `{path}`{advice}", layout.name))
}

/// `has_input`: whether any event has come.
pub fn missing_names(catalog: &Catalog, has_input: bool) -> Vec<Notice> {
    // Only the fields' flags outlive a restart.
    let has_arrived =
        |layout: &Layout| layout.has_arrived.is_set() || layout.fields.iter().any(|field| field.has_arrived.is_set());
    let absent = catalog.input_types().filter(|layout| has_input && !has_arrived(layout));
    let message = |name| format!("statements read `{name}`, and only events of other types have come");
    let names: BTreeSet<&str> = absent.map(|layout| &*layout.name).collect();
    let types = names.into_iter().map(|name| Notice::new(NoticeKind::Warning, message(name)));
    types.chain(catalog.plans_and_parts().iter().flat_map(|plan| missing_fields(plan, &catalog.layouts))).collect()
}
