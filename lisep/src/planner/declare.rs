//! Declarations: event types, tables, contexts and hierarchies. Repeating one unchanged does nothing, and a type or a
//! table may gain fields.

use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{self, Body, KeyPath, Name, Statement, Terminator};

use super::bind::Binder;
use super::draft::{Draft, positive};
use super::{Planned, fill, refuse};
use crate::expr::{Eval, Hierarchy};
use crate::keyed::Keyed;
use crate::model::Clock;
use crate::plan::{ContextPlan, Declared, Layout, OutputPlan, Plan, Role, Source, Trigger, TypeId};
use crate::value::{Shape, Value};

/// Takes in a script's declarations, wherever they stand, and returns its other statements.
pub fn all<'a>(draft: &mut Draft, statements: &'a [Statement]) -> Planned<Vec<&'a Statement>> {
    let is_runnable = |statement: &&Statement| {
        matches!(statement.body, Body::Select(_) | Body::Adapter(_) | Body::Rule(_) | Body::Definition(_))
    };
    let (runnable, mut declarations): (Vec<_>, Vec<_>) = statements.iter().partition(is_runnable);
    declarations.sort_by_key(|statement| matches!(statement.body, Body::Context(_) | Body::Fill(_)));
    for statement in declarations {
        if let Some(name) = &statement.name {
            return refuse(name.span, "a declaration has its own name, and cannot be named as a statement");
        }
        let text = statement.body.to_string();
        match &statement.body {
            Body::Type(declaration) => event_type(draft, declaration, text)?,
            Body::Context(declaration) => context(draft, declaration, text)?,
            Body::Hierarchy(declaration) => hierarchy(draft, declaration, text)?,
            Body::Fill(rows) => fill::add(draft, rows)?,
            _ => {}
        }
        if let Some(read) = draft.lookups.first() {
            return refuse(read.span, "a subquery cannot stand in a declaration");
        } else if let Some((_, span)) = draft.fired.first() {
            return refuse(*span, "FIRED cannot stand in a declaration");
        } else if std::mem::take(&mut draft.reads_the_clock) {
            return refuse(statement.span, "NOW() cannot stand in a declaration");
        }
    }
    fill::keep_last_of_each_key(draft);
    draft.fields_named.clear();
    draft.paths_named.clear();
    Ok(runnable)
}

/// Whether the declaration is new. It is an error if it contradicts an earlier one.
fn is_new(name: &Name, earlier: Option<&String>, text: &str) -> Planned<bool> {
    match earlier {
        Some(earlier) if earlier != text => {
            Err(Diagnostic::error(name.span, format!("`{}` is already declared differently", name.text))
                .help(format!("it stands as {earlier}")))
        }
        _ => Ok(earlier.is_none()),
    }
}

fn refuse_repeats<'a>(names: impl Iterator<Item = &'a Name>) -> Planned<()> {
    let mut seen = ahash::AHashSet::new();
    match names.into_iter().find(|name| !seen.insert(&name.text)) {
        Some(name) => refuse(name.span, format!("`{}` is listed twice", name.text)),
        None => Ok(()),
    }
}

fn event_type(draft: &mut Draft, declaration: &ast::TypeDeclaration, text: String) -> Planned<()> {
    let name = &declaration.name;
    let id = draft.type_id(name)?;
    if let Some(earlier) = draft.layout(id).declared.clone() {
        return if earlier.text == text { Ok(()) } else { add_fields(draft, id, declaration, &earlier) };
    }
    let in_context =
        draft.catalog.contexts.values().any(|context| context.triggers().any(|trigger| trigger.event_type == id));
    let user = draft.catalog.readers(id).chain(draft.catalog.writers(id)).next().map(|plan| format!("`{}`", plan.id));
    if let Some(user) = user.or(in_context.then(|| "a context".to_owned())) {
        return Err(Diagnostic::error(name.span, format!("{user} already uses `{}` undeclared", name.text))
            .help("declare a type before its statements"));
    }
    refuse_repeats(declaration.fields.iter().map(|(name, _)| name))?;

    let mut layout = Layout::new(id, &name.text);
    declaration.fields.iter().for_each(|(name, _)| _ = layout.add_field(&name.text));
    let shape = Shape::of(layout.fields.iter().map(|field| field.name.clone()));
    let types: Vec<_> = declaration.fields.iter().map(|(_, value_type)| *value_type).collect();
    let declared = |time, key| {
        Some(Arc::new(Declared { shape: shape.clone(), types: types.clone(), time, key, text: text.clone() }))
    };
    layout.declared = declared(None, Vec::new());
    draft.change.layouts.insert(id, layout);

    if let Some(time) = declaration.time.as_ref().filter(|_| draft.catalog.config.clock == Clock::System) {
        let error =
            Diagnostic::error(time.span, "TIME needs the event clock, and this engine runs on the system clock");
        return Err(error.help("set `clock` to `event` in the configuration"));
    }
    let time = declaration.time.as_ref().map(|time| Binder::of_one(draft, name, id).field_expr(time)).transpose()?;
    let slot = |key: &KeyPath| match draft.declares(id, &key.dotted.text) {
        Some(false) if key.names.len() > 1 => {
            Err(Diagnostic::error(key.dotted.span, "a table's KEY names whole fields")
                .help(format!("declare `{}` as a field, in backticks", key.dotted.text)))
        }
        _ => Ok(draft.field(id, &key.dotted)?.0),
    };
    let key: Vec<usize> = declaration.key.iter().map(slot).collect::<Planned<_>>()?;
    draft.layout_mut(id).declared = declared(time, key.clone());
    if !key.is_empty() {
        draft.layout_mut(id).is_read = true;
        let rows = Plan::new(Source::Table(id, key), vec![id], 0, OutputPlan::passing(Shape::of::<&str>([])));
        let id = format!("table {}", name.text).as_str().into();
        draft.change.plans.push(Plan { id, text, role: Role::Internal, ..rows });
    }
    Ok(())
}

/// They go last wherever they are written, since slots never move.
fn add_fields(draft: &mut Draft, id: TypeId, declaration: &ast::TypeDeclaration, earlier: &Declared) -> Planned<()> {
    let standing =
        epl::parse(&earlier.text)?.pop().and_then(|own| if let Body::Type(own) = own.body { Some(own) } else { None });
    let Some(mut whole) = standing.filter(|standing| declaration.extends(standing)) else {
        return Err(Diagnostic::error(
            declaration.name.span,
            format!("`{}` is already declared differently", declaration.name.text),
        )
        .help(format!("it can only gain fields, and stands as {}", earlier.text)));
    };
    refuse_repeats(declaration.fields.iter().map(|(name, _)| name))?;
    let is_new = |name: &Name| earlier.shape.names.iter().all(|known| **known != name.text);
    whole.fields.extend(declaration.fields.iter().filter(|(name, _)| is_new(name)).cloned());
    let slot_of = |(name, _): &(Name, _)| whole.fields.iter().position(|(own, _)| own.text == name.text);
    draft.written_orders.insert(id, declaration.fields.iter().filter_map(slot_of).collect());

    let layout = draft.layout_mut(id);
    whole.fields[earlier.types.len()..].iter().for_each(|(name, _)| _ = layout.add_field(&name.text));
    let shape = Shape::of(layout.fields.iter().map(|field| field.name.clone()));
    let (types, time, key) =
        (whole.fields.iter().map(|(_, own)| *own).collect(), earlier.time.clone(), earlier.key.clone());
    layout.declared = Some(Arc::new(Declared { shape, types, time, key, text: Body::Type(whole).to_string() }));
    Ok(())
}

fn constant(draft: &mut Draft, expr: &ast::Expr) -> Planned<Value> {
    Ok(Binder::new(draft, Vec::new()).expr(expr)?.value(&[][..], &mut Eval::default()))
}

fn context(draft: &mut Draft, declaration: &ast::Context, text: String) -> Planned<()> {
    if !is_new(&declaration.name, draft.context(&declaration.name).map(|context| &context.text), &text)? {
        return Ok(());
    }
    refuse_repeats(declaration.attributes.iter().map(|(name, _)| name))?;
    let mut trigger = |trigger: &ast::Trigger| -> Planned<Trigger> {
        let event_type = draft.read_type(&trigger.event_type)?;
        let filter = trigger
            .condition
            .as_ref()
            .map(|condition| Binder::of_one(draft, &trigger.event_type, event_type).condition(condition));
        let scope_key =
            declaration.key.iter().map(|key| Ok(Binder::new(draft, Vec::new()).key_in(event_type, key)?.expr));
        Ok(Trigger { event_type, scope_key: scope_key.collect::<Planned<_>>()?, filter: filter.transpose()? })
    };
    let initiator = trigger(&declaration.initiator)?;
    let (terminator, lasts) = match &declaration.terminator {
        Terminator::Event(event) => (Some(trigger(event)?), None),
        Terminator::After(duration) => (None, Some(positive(duration)?)),
    };
    let attributes = declaration.attributes.iter().map(|(name, value)| Ok((name.clone(), constant(draft, value)?)));
    let attributes = attributes.collect::<Planned<_>>()?;
    let (name, discards, key) = (declaration.name.text.clone(), declaration.discard, declaration.key.clone());
    let context = ContextPlan { name, initiator, terminator, lasts, discards, key, attributes, text };
    draft.change.contexts.insert(declaration.name.text.to_lowercase(), Arc::new(context));
    Ok(())
}

fn hierarchy(draft: &mut Draft, declaration: &ast::Hierarchy, text: String) -> Planned<()> {
    let ast::Hierarchy { name, levels, rows } = declaration;
    if !is_new(name, draft.hierarchy(name).map(|(_, text)| text), &text)? {
        return Ok(());
    }
    refuse_repeats(levels.iter())?;
    let mut above = Keyed::<Vec<Value>>::default();
    for row in rows {
        if row.len() != levels.len() {
            return refuse(
                row[0].span,
                format!("this row has {} values, and `{}` has {} levels", row.len(), name.text, levels.len()),
            );
        }
        let values = row.iter().map(|value| constant(draft, value)).collect::<Planned<Vec<_>>>()?;
        for (level, value) in values.iter().enumerate().filter(|(_, value)| !value.is_null()) {
            let id = above.find_or_insert(std::slice::from_ref(value), || vec![Value::Null; levels.len()]);
            for (upper, (known, new)) in
                above[id].iter_mut().zip(&values).enumerate().skip(level).filter(|(_, (_, new))| !new.is_null())
            {
                if !known.is_null() && !known.is_same(new) {
                    let message = format!(
                        "`{value}` cannot be under both `{known}` and `{new}` at level `{}`",
                        levels[upper].text
                    );
                    return refuse(row[level].span, message);
                }
                *known = new.clone();
            }
        }
    }
    let levels = levels.iter().map(|level| level.text.as_str().into()).collect();
    let hierarchy = Hierarchy { name: name.text.clone(), levels, above };
    draft.change.hierarchies.insert(name.text.to_lowercase(), (Arc::new(hierarchy), text));
    Ok(())
}
