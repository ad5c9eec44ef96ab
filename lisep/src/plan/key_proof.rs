//! Following one key from the input through all statements. In derived types it may change its name.

use std::collections::BTreeMap;

use ahash::{AHashMap, AHashSet};

use super::depths::depths_from_input;
use super::{Catalog, Layout, Plan, Role, TypeId};
use crate::error::Diagnostic;
use crate::model::TypeInfo;
use crate::value::{Text, same_name};

/// For each statement that does not keep to the key, the reason.
pub fn check_partition_key(catalog: &Catalog, key: &str) -> Vec<Diagnostic> {
    let mut plans = catalog.plans_and_parts();
    plans.retain(|plan| plan.role != Role::Internal);
    let mut in_order: Vec<_> = depths_from_input(&plans).into_iter().zip(&plans).collect();
    in_order.sort_by_key(|(depth, _)| *depth);
    let (mut derived, mut refusals) = (AHashMap::<TypeId, Vec<Text>>::new(), BTreeMap::new());
    // By type, the adapter at which the key was lost on the way to it.
    let mut losers = AHashMap::<TypeId, &Plan>::new();
    let mut made_at_deadlines = AHashSet::new();
    for (_, plan) in in_order {
        // One deadline's step has the events of all keys.
        let is_timed =
            plan.acts_at_deadlines() || plan.partitioning.members.iter().any(|(_, id)| made_at_deadlines.contains(id));
        let fired = plan.fired.iter().find(|(id, _)| is_timed && made_at_deadlines.contains(id));
        made_at_deadlines.extend(plan.gives().filter(|_| is_timed).map(|(made, _)| *made));
        let of_input = |layout: &Layout| {
            let has_key = layout.declared.as_ref().is_none_or(|declared| declared.shape.position(key).is_some());
            layout.is_divided().then(|| Vec::from_iter(has_key.then(|| key.into())))
        };
        let (own, made) = (&plan.partitioning, plan.gives().map(|(made, _)| *made));
        let holders =
            own.members.iter().map(|(_, id)| derived.get(id).cloned().or_else(|| of_input(&catalog.layouts[id])));
        let table = made.and_then(|made| catalog.layouts[&made].describe()).filter(TypeInfo::is_table);
        let proof = match (own.check(&holders.collect()), table) {
            (Ok(columns), Some(table)) if !table.key().any(|part| columns.iter().any(|own| same_name(own, part))) => {
                Err((own.script.1, "this table's KEY", "add KEY_FIELD to it"))
            }
            (Ok(columns), _) => fired.map_or(Ok(columns), |(_, span)| {
                Err((*span, "this FIRED, at a deadline,", "join the two types on KEY_FIELD instead"))
            }),
            (Err(demand), _) => Err((demand.span, demand.clause, demand.mend)),
        };
        let loser = own.members.iter().find_map(|(_, id)| losers.get(id).copied());
        let columns = proof.unwrap_or_else(|(span, clause, mend)| {
            if let Some(adapter) = loser {
                refusals.entry(adapter.rank).or_insert_with(|| changes_the_key(adapter, plan, key));
                return vec![key.into()];
            }
            let message = format!("{clause} can bring together events with different values of `{key}`");
            let refusal = epl::Diagnostic::error(span, message).help(mend.replace("KEY_FIELD", key));
            refusals.entry(plan.rank).or_insert_with(|| Diagnostic::new(refusal, &own.script.0));
            vec![key.into()]
        });
        if let Some(made) = made {
            let loser = loser.or(plan.adapter().map(|_| &**plan)).filter(|_| columns.is_empty());
            losers.extend(loser.map(|adapter| (made, adapter)));
            derived.entry(made).and_modify(|known| known.retain(|own| columns.contains(own))).or_insert(columns);
        }
    }
    refusals.into_values().collect()
}

fn changes_the_key(adapter: &Plan, reader: &Plan, key: &str) -> Diagnostic {
    let (script, span) = &adapter.partitioning.script;
    let message = format!("this adapter does not pass on the input's `{key}`, which `{}` must keep to", reader.id);
    let help =
        format!("if each message has one `{key}`, select that field; if not, run the adapter alone as a first job");
    Diagnostic::new(epl::Diagnostic::error(*span, message).help(help), script)
}
