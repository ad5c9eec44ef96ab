//! Planning a script: its declarations first, then its statements in order, then the checks on the whole.

use std::sync::Arc;

use ahash::AHashSet;
use epl::ast::{Body, Statement};
use epl::{Diagnostic, Span};

use super::chains::check_chains;
use super::draft::Draft;
use super::{Planned, adapter, compose, declare, definition, question, refuse, rule, script_slips};
use crate::model::{StateChange, StatementId};
use crate::plan::{Catalog, Change, Declared, Plan, Request, Role, TypeId};

pub fn plan_script(catalog: &Catalog, request: &Request) -> Planned<Change> {
    let statements = epl::parse(&request.text)?;
    let mut draft = Draft::new(catalog, &request.text, request.is_internal());
    draft.is_question = request.is_question;
    if request.is_question {
        question::check(&statements)?;
    }
    let runnable = declare::all(&mut draft, &statements)?;
    let hidden = hide_later_fields(&mut draft, &request.fields_known);
    if request.single.is_some() && runnable.len() != 1 {
        let span = runnable.get(1).map_or(Span::default(), |second| second.span);
        let error =
            Diagnostic::error(span, format!("expected one SELECT, rule or definition, found {}", runnable.len()));
        return Err(error.help("give each statement on its own; declarations may come before it"));
    }

    let written: AHashSet<String> =
        runnable.iter().filter_map(|each| written_name(each)).map(|name| name.to_lowercase()).collect();
    let (mut taken, mut spans) = (AHashSet::new(), vec![Span::default(); draft.change.plans.len()]);
    for statement in runnable {
        let given = request.single.clone().flatten().or(statement.name.as_ref().map(|name| name.text.as_str().into()));
        draft.change.numbered += u64::from(!matches!(statement.body, Body::Definition(_)) && !request.is_internal());
        let internal = request.is_internal().then(|| format!("subscription {}", catalog.last_serial).as_str().into());
        let id = internal
            .or(given.clone())
            .unwrap_or_else(|| default_name(&draft, statement, |name| written.contains(name) || taken.contains(name)));
        let existing = catalog.find(&id).map(|entry| &entry.plan);
        if !taken.insert(id.to_lowercase()) || (existing.is_some() && !request.replaces) {
            let span = statement.name.as_ref().map_or(statement.span, |name| name.span);
            return refuse(span, format!("there is already a statement named `{id}`"));
        }

        let mut plan = match &statement.body {
            Body::Select(select) => compose::plan(&mut draft, select)?,
            Body::Adapter(select) => adapter::plan(&mut draft, select)?,
            Body::Rule(rule) => rule::plan_rule(&mut draft, rule)?,
            Body::Definition(definition) => definition::plan(&mut draft, definition)?,
            _ => continue,
        };
        (plan.id, plan.text) = (id, statement.body.to_string());
        plan.role = request.role.unwrap_or(if given.is_some() { Role::Named } else { Role::Unnamed });
        *plan.written.get_mut() = as_written(request, statement, statements.len() == 1).into();
        plan.partitioning.script = (Arc::clone(&request.text), statement.span);
        for part in plan.parts.iter_mut().filter_map(Arc::get_mut) {
            (part.id, part.partitioning.script) = (plan.id.clone(), plan.partitioning.script.clone());
        }
        plan.is_definition = matches!(statement.body, Body::Definition(_));
        draft.complete(&mut plan);
        plan.fields_known = fields_known(&draft, &plan);
        if let Some(old) = existing.filter(|old| old.gives().map(|own| own.0) != plan.gives().map(|own| own.0)) {
            let warn =
                |loss| Diagnostic::warning(statement.span, format!("it no longer makes the same type, and {loss}"));
            draft.warnings.extend(catalog.warning_of_losing(old).map(warn));
        }
        let mut info = plan.describe(|id| draft.layout(id));
        info.warnings =
            draft.warnings.drain(..).map(|warning| crate::error::Diagnostic::new(warning, &request.text)).collect();
        let is_changed = existing.is_none_or(|old| request.is_forced || differs(old, &plan));
        let has_dropped_state = existing.is_some_and(|old| old.has_state());
        info.state = Some(if is_changed { StateChange::Empty { has_dropped_state } } else { StateChange::Kept });
        draft.change.infos.push(info);
        if is_changed {
            draft.change.plans.push(plan);
            spans.push(statement.span);
        } else {
            plan.private_types.iter().for_each(|private| drop(draft.change.layouts.remove(&private.0)));
        }
    }
    check_chains(&draft, &spans)?;
    script_slips::warn(&mut draft, &spans, &request.text);
    hidden.into_iter().for_each(|(id, whole)| draft.layout_mut(id).declared = Some(whole));
    Ok(draft.change)
}

/// The comments around a statement that comes alone are its own.
fn as_written<'a>(request: &'a Request, statement: &Statement, is_alone: bool) -> &'a str {
    let (text, Span { start, end }) = (&*request.text, statement.span);
    let has_last_word = text[end..].contains(|own: char| own != ';' && !own.is_whitespace());
    match (is_alone && request.single.is_some(), has_last_word) {
        (true, true) => text.trim(),
        (true, false) => text[..end].trim_start(),
        (false, _) => &text[start..end],
    }
}

/// Printing drops the spelling that names a column, so the columns are compared too.
fn differs(old: &Plan, new: &Plan) -> bool {
    old.text != new.text
        || old.with_parts().map(|own| &own.output.columns).ne(new.with_parts().map(|own| &own.output.columns))
        || old.adapter().map(|own| &own.shape) != new.adapter().map(|own| &own.shape)
}

fn fields_known(draft: &Draft, plan: &Plan) -> Vec<(TypeId, usize)> {
    let used = plan.with_parts().flat_map(|own| own.takes().iter().copied().chain(own.gives().map(|(made, _)| *made)));
    let counts = used.filter_map(|id| Some((id, draft.layout(id).declared.as_ref()?.types.len())));
    Vec::from_iter(std::collections::BTreeMap::from_iter(counts))
}

/// Stored state fits only the plan that it was made by, in which `*` had fewer columns and a name fewer meanings.
/// Returns the whole declarations.
fn hide_later_fields(draft: &mut Draft, known: &[(TypeId, usize)]) -> Vec<(TypeId, Arc<Declared>)> {
    let hide = |&(id, fields): &(TypeId, usize)| {
        let whole = draft.layout(id).declared.clone().filter(|whole| whole.types.len() > fields)?;
        draft.layout_mut(id).declared = Some(Arc::new(whole.narrowed(fields)));
        Some((id, whole))
    };
    known.iter().filter_map(hide).collect()
}

fn written_name(statement: &Statement) -> Option<&str> {
    let defined = if let Body::Definition(definition) = &statement.body { Some(&definition.name) } else { None };
    statement.name.as_ref().or(defined).map(|name| name.text.as_str())
}

fn default_name(draft: &Draft, statement: &Statement, is_taken: impl Fn(&str) -> bool) -> StatementId {
    let is_free = |name: &String| !is_taken(name) && draft.catalog.find(name).is_none();
    let numbered = || (draft.change.numbered..).map(|number| format!("s{number}")).find(is_free).unwrap_or_default();
    written_name(statement).map_or_else(numbered, str::to_owned).as_str().into()
}
