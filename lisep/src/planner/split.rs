//! Finding the key by which a statement's state is held and [split](Split). It reads a `SELECT`'s expressions before they
//! are laid out in flat rows.

use epl::ast::Combinator;

use super::pushdown::has_independent_groups;
use crate::expr::{Column, Expr};
use crate::plan::{
    Holding, JoinPlan, LeafSpec, NodeSpec, OutputPlan, OverPlan, RulePlan, SourcePlan, Split, TypeId, Unsplit,
    WindowKind,
};
use crate::time::NEVER;

type Found = Result<Split, Unsplit>;

/// An expression that could be a part of the key.
struct Part {
    /// In the events of each type.
    exprs: Vec<(TypeId, Expr)>,
    /// What it is equal to in a statement's combined rows, where that matters.
    in_rows: Vec<Expr>,
    /// In the keys of each shelf.
    places: Vec<usize>,
    place_in_once: Option<usize>,
}

fn on_the_event(expr: &Expr) -> Expr {
    expr.clone().relocated(|column| Column::of(0, column.slot as usize))
}

/// Every thread works it out, from the event alone.
fn can_route(expr: &Expr) -> bool {
    let is_foreign = |inner: &Expr| matches!(inner, Expr::Aspect(..) | Expr::WindowStart | Expr::WindowEnd);
    !expr.columns().is_empty() && !expr.contains(&is_foreign) && !expr.calls_the_host() && !expr.changes_with_time()
}

fn once_keys(output: &OutputPlan) -> &[Expr] {
    output.once.as_ref().map_or(&[], |(keys, _)| keys)
}

fn assemble(mut parts: Vec<Part>, has_once: bool, keyless: &'static str) -> Found {
    let agrees = |part: &Part| {
        part.exprs.iter().all(|(id, own)| part.exprs.iter().all(|(its, other)| id != its || own == other))
    };
    parts.retain(|part| agrees(part) && part.exprs.iter().all(|(_, expr)| can_route(expr)));
    if parts.is_empty() {
        return Err(Unsplit(keyless));
    }
    parts.retain(|part| !has_once || part.place_in_once.is_some());
    let first = parts.first().ok_or(Unsplit("its ONCE PER does not name its key"))?;
    let key = |at: usize| (first.exprs[at].0, parts.iter().map(|part| part.exprs[at].1.clone()).collect());
    let is_first_of_its_type = |at: &usize| first.exprs[..*at].iter().all(|(id, _)| *id != first.exprs[*at].0);
    Ok(Split {
        keys: (0..first.exprs.len()).filter(is_first_of_its_type).map(key).collect(),
        places: (0..first.places.len()).map(|at| parts.iter().map(|part| part.places[at]).collect()).collect(),
        places_in_once: parts.iter().filter_map(|part| part.place_in_once).collect(),
    })
}

/// For an operator with one shelf, which has this key.
pub fn of_key(event_type: TypeId, key: &[Expr], once: Option<&[Expr]>, keyless: &'static str) -> Found {
    let part = |(place, expr): (usize, &Expr)| Part {
        exprs: vec![(event_type, expr.clone())],
        in_rows: Vec::new(),
        places: vec![place],
        place_in_once: once.and_then(|once| once.iter().position(|own| own == expr)),
    };
    assemble(key.iter().enumerate().map(part).collect(), once.is_some(), keyless)
}

/// The clauses of a `SELECT` after its `FROM`.
#[derive(Clone, Copy)]
pub struct Rest<'a> {
    pub condition: Option<&'a Expr>,
    pub over: Option<&'a OverPlan>,
    pub output: &'a OutputPlan,
    /// It has a subquery or `FIRED`.
    pub needs_from: bool,
}

/// It also gives a join's windows the `PER` that its equalities imply.
pub fn of_select(sources: &mut [SourcePlan], join: Option<&JoinPlan>, rest: Rest, expires: i64) -> Option<Found> {
    let holds_nothing = sources.iter().all(|own| own.is_unwindowed() || matches!(own.window, WindowKind::Elements))
        && join.is_none_or(|join| join.streams() == 1);
    let (output, has_once) = (rest.output, rest.output.once.is_some());
    let found = match (join.filter(|_| !holds_nothing), rest.over) {
        (Some(join), over) => of_join(sources, join, output).and_then(|mut parts| {
            let keyless =
                "its sources are not all held by the field that joins them, as a window's PER or a table's KEY";
            over.into_iter().for_each(|over| keep_to_partitions(&mut parts, over));
            assemble(
                parts,
                has_once,
                over.map_or(keyless, |_| "its tables' KEYs and its PARTITION BYs have no field in common"),
            )
        }),
        (None, Some(over)) => {
            let shelves = if join.is_some() { sources.len() } else { 0 };
            let mut parts = of_lone_stream(sources, &over.partitions[0].key, shelves, output);
            keep_to_partitions(&mut parts, over);
            assemble(parts, has_once, "no field of its events is in every PARTITION BY")
        }
        _ if holds_nothing && !has_once => return None,
        _ if holds_nothing => {
            assemble(of_lone_stream(sources, once_keys(output), sources.len(), output), true, "its ONCE has no PER")
        }
        _ => of_window(&sources[0], rest),
    };
    Some(found.and_then(|split| if expires == NEVER { Ok(split) } else { Err(Unsplit("it has EXPIRES_ON")) }))
}

/// For a stream with no window, and its `UNNEST`s. So many shelves are theirs, and stay empty.
fn of_lone_stream(sources: &[SourcePlan], key: &[Expr], shelves: usize, output: &OutputPlan) -> Vec<Part> {
    let part = |expr: &Expr| Part {
        exprs: vec![(sources[0].event_type, expr.clone())],
        in_rows: vec![expr.clone()],
        places: vec![0; shelves],
        place_in_once: once_keys(output).iter().position(|own| own == expr),
    };
    key.iter().filter(|expr| expr.columns().iter().all(|column| column.member == 0)).map(part).collect()
}

/// Each `PARTITION BY` is one more shelf.
fn keep_to_partitions(parts: &mut Vec<Part>, over: &OverPlan) {
    parts.retain_mut(|part| {
        let places = over.partitions.iter().map(|own| own.key.iter().position(|expr| part.in_rows.contains(expr)));
        places.collect::<Option<Vec<_>>>().map(|places| part.places.extend(places)).is_some()
    });
}

fn of_window(source: &SourcePlan, Rest { condition, output, needs_from, .. }: Rest) -> Found {
    let once = output.once.as_ref().map(|(keys, _)| &keys[..]);
    let key = match has_independent_groups(source, condition, output) {
        Some(_) if source.is_periodic() && output.distinct && once.is_some() => {
            return Err(Unsplit("its DISTINCT compares all groups before its ONCE"));
        }
        Some(_)
            if source.is_periodic()
                && (output.distinct || !output.windows.is_empty())
                && (once.is_some() || needs_from) =>
        {
            return Err(Unsplit("it compares all groups before its ONCE, subquery or FIRED"));
        }
        Some(keys) => keys,
        None if source.has_overlaps() && output.grouping.is_none() => {
            return Err(Unsplit("its HOP has no aggregates"));
        }
        None => source.per.clone(),
    };
    of_key(source.event_type, &key, once, "its window has no PER, and holds all keys together")
}

/// For each field of the first stream that equalities tie to one of every other source: those fields, by source.
fn tied_fields(sources: &[SourcePlan], join: &JoinPlan) -> Vec<Vec<Expr>> {
    let root = sources.iter().position(SourcePlan::is_stream).unwrap_or(0);
    let steps = &join.orders[root].steps;
    let follow = |start: &Expr| {
        let mut fields = vec![None; sources.len()];
        fields[root] = Some(start.clone());
        for step in steps {
            let mut pairs = step.probe.iter().zip(&join.sources[step.source].indexes[step.index]);
            let (_, own) = pairs.find(|(probe, _)| fields.iter().flatten().any(|known| known == *probe))?;
            fields[step.source] = Some(own.clone());
        }
        fields.into_iter().map(|field| field.filter(|field| matches!(field, Expr::Column(_)))).collect()
    };
    steps.iter().take(1).flat_map(|step| &step.probe).filter_map(follow).collect()
}

fn of_join(sources: &mut [SourcePlan], join: &JoinPlan, output: &OutputPlan) -> Result<Vec<Part>, Unsplit> {
    let tied = tied_fields(sources, join);
    for (at, source) in sources.iter_mut().enumerate() {
        source.tied = tied.iter().map(|fields| fields[at].clone()).collect();
        if source.ages_events() && source.per.is_empty() && source.idle.is_none() && !tied.is_empty() {
            (source.per, source.has_implied_per) = (source.tied.clone(), true);
        }
    }
    let streams: Vec<_> = sources.iter().filter(|source| source.is_stream()).collect();
    let only_passes = |source: &SourcePlan| source.is_unwindowed() && streams.len() == 1;
    let releases_at_once = |source: &&SourcePlan| {
        source.idle.is_none() && (source.slides() || matches!(source.window, WindowKind::Batch { size: 1, .. }))
    };
    if tied.is_empty() && join.has_unnest() {
        return Err(Unsplit("it has an UNNEST; in a subquery of its own, that leaves the rest free to split"));
    } else if tied.is_empty() {
        return Err(Unsplit("no one top-level field is equal in all of its sources"));
    } else if !streams.iter().all(releases_at_once) {
        return Err(Unsplit("its join makes one frame of what all keys release together"));
    } else if !only_passes(streams[0])
        && (join.has_left_join() || output.limit.is_some() || output.grouping.is_some() || !output.windows.is_empty())
    {
        return Err(Unsplit("it joins windows and has a LEFT JOIN, aggregates or a LIMIT"));
    }
    let part = |fields: &Vec<Expr>| {
        let place = |(source, field): (&SourcePlan, &Expr)| match &source.window {
            WindowKind::Table(key) => key.iter().position(|slot| Expr::slot(*slot) == on_the_event(field)),
            _ if only_passes(source) => Some(0),
            _ => source.per.iter().position(|own| own == field),
        };
        // A left join leaves its right side's fields NULL.
        let sure = || sources.iter().zip(fields).filter(|(source, _)| !(source.is_table() && join.has_left_join()));
        Some(Part {
            exprs: sources.iter().zip(fields).map(|(source, field)| (source.event_type, on_the_event(field))).collect(),
            in_rows: sure().map(|(_, field)| field.clone()).collect(),
            places: sources.iter().zip(fields).map(place).collect::<Option<_>>()?,
            place_in_once: once_keys(output).iter().position(|key| sure().any(|(_, field)| field == key)),
        })
    };
    Ok(tied.iter().filter_map(part).collect())
}

/// The operands of every match, by member, if each is always one event.
fn sure_operands(node: &NodeSpec) -> Option<Vec<&LeafSpec>> {
    match node {
        NodeSpec::Leaf(leaf) => Some(vec![leaf]),
        NodeSpec::Group(group) if group.combinator == Combinator::Or || group.reports_unmatched => None,
        NodeSpec::Group(group) => {
            let positives = group.parts[..group.positives].iter();
            let all = positives.map(|part| sure_operands(&part.node).filter(|_| part.at_least.is_none()));
            all.collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
    }
}

pub fn of_rule(rule: &RulePlan, output: &OutputPlan) -> Found {
    let (scoping, leaves, operands) = (&rule.scoping, rule.root.leaves(), sure_operands(&rule.root));
    match (&rule.hold, &scoping.context) {
        (_, Some(context)) if context.key.is_empty() => return Err(Unsplit("its context has no KEY")),
        (Holding::None, _) | (Holding::UntilTerminator, Some(_)) => {}
        _ => return Err(Unsplit("it holds the matches of all keys back together")),
    }
    let names = scoping.context.as_ref().map_or(&scoping.key, |context| &context.key);
    let part = |at: usize| {
        let of_leaf = |leaf: &LeafSpec| match scoping.context {
            Some(_) => leaf.trigger.scope_key[at].clone(),
            None => leaf.key[at].clone(),
        };
        let triggers = scoping.context.iter().flat_map(|context| context.triggers());
        let exprs = triggers.map(|trigger| (trigger.event_type, trigger.scope_key[at].clone()));
        let is_it = |key: &Expr| {
            let Expr::Column(in_row) = key else { return false };
            let Expr::Column(column) = rule.fetch[in_row.slot as usize] else { return false };
            match operands.iter().flatten().nth(column.member.into()) {
                Some(leaf) => of_leaf(leaf) == Expr::slot(column.slot as usize),
                None => {
                    column.member == Column::KEY && scoping.key[column.slot as usize].dotted.is(&names[at].dotted.text)
                }
            }
        };
        Part {
            exprs: exprs.chain(leaves.iter().map(|leaf| (leaf.trigger.event_type, of_leaf(leaf)))).collect(),
            in_rows: Vec::new(),
            // Under a context, its key follows the rule's own.
            places: vec![at + if scoping.context.is_some() { scoping.key.len() } else { 0 }, at],
            place_in_once: once_keys(output).iter().position(is_it),
        }
    };
    assemble((0..names.len()).map(part).collect(), output.once.is_some(), "it has no WHERE [key]")
}
