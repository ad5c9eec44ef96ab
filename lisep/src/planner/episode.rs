//! Planning an episode or an alarm.

use std::mem::replace;
use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{self, Episode, ExprKind, KeyPath, Name};

use super::bind::{Binder, Fetches, Typed};
use super::draft::{Draft, positive};
use super::keys::{demand, of_operator};
use super::notes::filter_note;
use super::{Planned, refuse};
use crate::expr::{Aggregate, Column, Expr};
use crate::plan::{AlarmWindow, EpisodePlan, Label, Partitioning, Source, Summary};
use crate::value::{Shape, Type, same_name};

/// They follow the `PER` fields. Only `REPEAT` adds the last.
const OWN_COLUMNS: [(&str, Type); 4] =
    [("active", Type::Bool), ("since", Type::Timestamp), ("latest", Type::Record), ("repeats", Type::Int)];

pub fn plan(draft: &mut Draft, written: &Episode) -> Planned<(Source, Partitioning, Arc<Shape>)> {
    let Episode { trigger, window, lasting, .. } = written;
    let event_type = draft.read_type(&trigger.event_type)?;
    draft.keep_whole(event_type);
    let mut binder = Binder::of_one(draft, &trigger.event_type, event_type);
    let filter = trigger.condition.as_ref().map(|condition| binder.condition(condition)).transpose()?;
    let key = |key: &ast::Expr| match &key.kind {
        ExprKind::Path(path) if path.len() == 1 => Ok(binder.key_in(event_type, &KeyPath::of(path.clone()))?.expr),
        _ => binder.expr(key),
    };
    let per = written.per.iter().map(key).collect::<Planned<Vec<_>>>()?;
    let columns = columns(&binder, written)?;

    binder.members[0].aliases.push(Name { text: "latest".to_owned(), span: trigger.event_type.span });
    binder.aggregates =
        window.as_ref().map(|_| Vec::new()).ok_or("an aggregate needs a window: write `LAST 5 min HAVING …`");
    let mut with = with_columns(&mut binder, written)?;
    let having = window.as_ref().map(|(_, having)| binder.condition(having)).transpose()?;
    if let Some(until) = written.until.as_ref().filter(|until| matches!(until.kind, ExprKind::Duration(_))) {
        return Err(Diagnostic::error(until.span, "UNTIL takes a condition")
            .help("to clear only after a calm time, use a window: `LAST 5 min HAVING MAX(temp) > 8`"));
    }
    let mut until = written.until.as_ref().map(|until| binder.condition(until)).transpose()?;
    if let Some(span) = binder.uses_ancestry {
        return refuse(span, "`->>` needs a rule with WITHIN, which says how far back it looks");
    }
    let aggregates = replace(&mut binder.aggregates, Err("")).unwrap_or_default();
    let (mut condition, window) = match window.as_ref().zip(having) {
        Some(((length, _), having)) => {
            let needs_no_events = until.is_none()
                && !having.changes_with_time()
                && with.iter().chain([&having]).all(|own| only_asks_if_empty(own, &aggregates));
            (Some(having), Some(AlarmWindow { filter, length: positive(length)?, aggregates, needs_no_events }))
        }
        None => (filter, None),
    };
    let lasts = lasting.map_or(0, |own| own.micros);
    let needed =
        window.as_ref().zip(condition.as_ref()).and_then(|(window, having)| silence_needed(window, having, lasts));
    if let Some(idle) = written.idle.filter(|idle| needed.is_some_and(|needed| idle.micros <= needed)) {
        let warning =
            Diagnostic::warning(idle.span, "a silent key is forgotten before this alarm could be raised for it");
        draft.warnings.push(warning.help("make IDLE longer than LAST and FOR together"));
    }
    let mut sample = Fetches::default();
    let tests = condition.iter_mut().chain(&mut until).filter(|_| window.is_some());
    with.iter_mut().chain(tests).for_each(|expr| lay_out(expr, &mut sample));

    let duration = |own: &Option<ast::Duration>| own.as_ref().map(positive).transpose();
    let (repeat, idle) = (duration(&written.repeat)?, duration(&written.idle)?);
    let plan = EpisodePlan {
        event_type,
        per,
        window,
        sample: sample.0,
        condition,
        until,
        with,
        lasting: duration(lasting)?.unwrap_or(0),
        repeat,
        idle,
    };

    let path =
        |key: &ast::Expr| if let ExprKind::Path(path) = &key.kind { Some(KeyPath::of(path.clone())) } else { None };
    let paths: Vec<_> =
        written.per.iter().zip(&columns).filter_map(|(key, column)| Some((path(key)?, column))).collect();
    let fields: Vec<_> = paths.iter().map(|(path, column)| (&*path.dotted.text, &***column)).collect();
    let span = lasting.map_or(trigger.event_type.span, |lasting| lasting.span);
    let partitioning = of_operator(event_type, demand("this episode", span, "add PER KEY_FIELD"), &fields);
    Ok((Source::Episode(Arc::new(plan)), partitioning, Shape::of(columns.iter().map(String::as_str))))
}

/// How long a key must be quiet, if only an empty window meets the condition.
fn silence_needed(window: &AlarmWindow, having: &Expr, lasting: i64) -> Option<i64> {
    let asks_for_none = |test: &&Expr| test.test_of_emptiness(&window.aggregates) == Some(true);
    having.conjuncts().iter().any(asks_for_none).then_some(window.length + lasting)
}

fn own_columns(written: &Episode) -> &'static [(&'static str, Type)] {
    &OWN_COLUMNS[..3 + usize::from(written.repeat.is_some())]
}

fn columns(binder: &Binder, written: &Episode) -> Planned<Vec<String>> {
    let labels: Vec<_> = written.per.iter().map(|key| binder.label_of(key)).collect();
    let own = || own_columns(written).iter().map(|(name, _)| *name);
    let name_of = |label: &Label| {
        let name = label.name.as_deref().unwrap_or_default();
        let uses =
            labels.iter().flat_map(|other| other.name.as_deref()).chain(own()).filter(|other| same_name(other, name));
        label.qualifier.as_ref().filter(|_| uses.count() > 1).map_or(name.to_owned(), |start| format!("{start}.{name}"))
    };
    let mut names: Vec<String> = labels.iter().map(name_of).chain(own().map(str::to_owned)).collect();
    let mut taken: ahash::AHashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
    for (name, _) in &written.with {
        if !taken.insert(name.text.to_lowercase()) || ["_type", "_time"].contains(&&*name.text) {
            return Err(Diagnostic::error(name.span, format!("its events already have `{}`", name.text))
                .help("choose another name"));
        }
        names.push(name.text.clone());
    }
    Ok(names)
}

/// They may read the alarm's own columns. Those that are only aggregates can then be named in its conditions.
fn with_columns(binder: &mut Binder, written: &Episode) -> Planned<Vec<Expr>> {
    // `latest` is an alias here. The others stand as window functions' results, which nothing else has.
    let own = own_columns(written).iter().zip(written.per.len()..).filter(|((name, _), _)| *name != "latest");
    binder.columns = own.map(|((name, kind), slot)| ((*name).to_owned(), Typed::of(Expr::Over(slot), *kind))).collect();
    let values = written.with.iter().map(|(_, value)| binder.typed(value)).collect::<Planned<Vec<_>>>()?;
    let is_total =
        |own: &Expr| own.contains(&|inner| matches!(inner, Expr::Aggregate(_))) && !own.has_window_function();
    let totals = written.with.iter().zip(&values).filter(|(_, value)| is_total(&value.expr));
    binder.columns = totals.map(|((name, _), value)| (name.text.clone(), value.clone())).collect();
    Ok(values.into_iter().map(|value| value.expr).collect())
}

fn only_asks_if_empty(expr: &Expr, aggregates: &[Aggregate]) -> bool {
    let mut holds_inside = !matches!(expr, Expr::Aggregate(_));
    expr.for_each_child(|child| holds_inside &= only_asks_if_empty(child, aggregates));
    holds_inside || expr.test_of_emptiness(aggregates).is_some()
}

fn lay_out(expr: &mut Expr, sample: &mut Fetches) {
    sample.flatten(expr);
    expr.rewrite(&mut |inner| match *inner {
        Expr::Aggregate(number) => Some(Expr::Column(Column::of(Summary::RESULTS.into(), number))),
        Expr::Over(slot) => Some(Expr::Column(Column::of(Summary::PREVIOUS.into(), slot))),
        _ => None,
    });
}

/// For `explain`.
pub fn describe(plan: &EpisodePlan) -> Option<String> {
    let window = plan.window.as_ref()?;
    let held = match window.needs_no_events {
        true => "keeps only each key's newest event, and tests when one comes or the window empties",
        false => "aggregates as events enter and leave each key's window, and tests each time",
    };
    let filter = window.filter.as_ref().map(|filter| format!("; its filter{} comes first", filter_note(Some(filter))));
    Some(format!("{held}{}", filter.unwrap_or_default()))
}
