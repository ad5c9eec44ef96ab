//! Statements that are sound alone, and mislead beside those that feed them.

use std::cell::LazyCell;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use epl::ast::{Combinator, Duration};
use epl::{Diagnostic, Span};

use super::adapter;
use super::draft::Draft;
use super::strangers::Names;
use crate::expr::{Eval, Expr};
use crate::model::Clock;
use crate::plan::{
    Columns, EpisodePlan, GroupSpec, LeafSpec, NodeSpec, OverPlan, PartSpec, Plan, Source, Summary, TypeId,
};
use crate::value::{Value, same_name};

/// `spans` are those of the script's plans.
pub fn warn(draft: &mut Draft, spans: &[Span], script: &Arc<str>) {
    let uses_time = draft.catalog.needs().time || draft.change.plans.iter().any(|plan| plan.needs.time);
    let mut writers = Writers { draft, new: AHashMap::new() };
    for plan in draft.change.plans.iter().flat_map(Plan::with_parts) {
        plan.produces.iter().for_each(|(made, _)| writers.new.entry(*made).or_default().push(plan));
    }
    let timed = draft.change.plans.iter().flat_map(Plan::with_parts).filter(|plan| plan.needs.time);
    let timed: AHashSet<_> = timed.flat_map(|plan| plan.reads.iter().copied()).collect();
    let known = LazyCell::new(|| Names::of(draft));
    let mut found = AHashMap::new();
    for (plan, span) in draft.change.plans.iter().zip(spans) {
        let mut slips: Vec<(String, String)> = Vec::new();
        match &plan.source {
            Source::Adapter(own) => {
                slips.extend(adapter::slips(draft, own, uses_time).map(|(slip, help)| (slip, help.into())))
            }
            Source::Episode(episode) => slips.extend(writers.misses_departures(episode)),
            Source::Rule(rule) => writers.check_groups(plan, &rule.root, &mut slips),
            _ => {}
        }
        slips.extend(plan.with_parts().filter_map(|own| writers.loses_times_of_elements(own, &timed)));
        slips.extend(
            plan.with_parts().flat_map(Plan::takes).find_map(|read| writers.reads_no_type(plan, *read, &known)),
        );
        let slips = slips.into_iter().map(|(slip, help)| Diagnostic::warning(*span, slip).help(help));
        let fired =
            plan.with_parts().flat_map(|own| &own.fired).filter_map(|(id, span)| writers.check_fired(*id, *span));
        let all: Vec<_> = slips.chain(fired).map(|own| crate::error::Diagnostic::new(own, script)).collect();
        found.extend((!all.is_empty()).then(|| (plan.id.clone(), all)));
    }
    draft.change.infos.iter_mut().for_each(|info| info.warnings.extend(found.remove(&info.id).unwrap_or_default()));
}

struct Writers<'d, 'a> {
    draft: &'d Draft<'a>,
    /// The script's, by the type that they derive.
    new: AHashMap<TypeId, Vec<&'d Plan>>,
}

impl<'d> Writers<'d, '_> {
    fn of(&self, made: TypeId) -> impl Iterator<Item = &'d Plan> {
        let new = self.new.get(&made).map_or(&[][..], Vec::as_slice);
        let is_kept = move |old: &&Plan| old.produces.is_some() && new.iter().all(|own| own.id != old.id);
        new.iter().copied().chain(self.draft.catalog.writers(made).map(|plan| &**plan).filter(is_kept))
    }

    fn name(&self, id: TypeId) -> &'d str {
        &self.draft.layout(id).name
    }

    /// A statement that makes this type, directly or through those that only `pass_on` its events.
    fn find(
        &self,
        made: TypeId,
        is_it: impl Fn(&Plan) -> bool,
        pass_on: impl Fn(&Plan) -> Option<TypeId>,
    ) -> Option<&'d Plan> {
        let (mut unvisited, mut seen) = (vec![made], AHashSet::new());
        while let Some(made) = unvisited.pop() {
            for plan in self.of(made) {
                if is_it(plan) {
                    return Some(plan);
                }
                unvisited.extend(pass_on(plan).filter(|read| seen.insert(*read)));
            }
        }
        None
    }

    fn check_fired(&self, made: TypeId, span: Span) -> Option<Diagnostic> {
        let name = self.name(made);
        match self.of(made).next().map(|plan| &plan.source) {
None => Some(Diagnostic::warning(span, format!("no statement derives `{name}`, so this is never true"))
.help("FIRED takes the name of a definition, or the type of an ordinary INSERT INTO")),
Some(Source::Episode(_)) => Some(Diagnostic::warning(span, format!("this is also true when `{name}` clears, and false while it merely goes on"))
.help(format!("for its raising alone, ask of `Raised = EACH {name}(active)`; for its state, INSERT its key and `active` INTO a table"))),
_ => None,
}
    }

    /// `timed` are the types that the script's statements read with a use for their time.
    fn loses_times_of_elements(&self, plan: &Plan, timed: &AHashSet<TypeId>) -> Option<(String, String)> {
        let (field, (made, _)) = plan.time_from_elements.as_ref().zip(plan.produces.as_ref())?;
        (timed.contains(made) && self.draft.catalog.config.clock == Clock::Event).then(|| {
            (
                format!("these rows all get the time of the event that has the list, whatever their `{field}` says"),
                "for each to have its own, make it an adapter: `ON INPUT INSERT INTO Type SELECT …`".to_owned(),
            )
        })
    }

    fn reads_no_type(
        &self,
        plan: &Plan,
        read: TypeId,
        known: &LazyCell<Names<'d>, impl FnOnce() -> Names<'d>>,
    ) -> Option<(String, String)> {
        let layout = self.draft.layout(read);
        let is_new = self.draft.catalog.readers(read).next().is_none() && !layout.has_arrived.is_set();
        let is_unfed = layout.is_public() && layout.declared.is_none() && self.of(read).next().is_none();
        (is_new && is_unfed && plan.role.is_a_statement()).then(|| known.doubt(plan, layout))?
    }

    fn misses_departures(&self, episode: &EpisodePlan) -> Option<(String, String)> {
        let slides = |plan: &Plan| {
            let is_total = |summary: &Arc<Summary>| summary.grouping.is_some();
            plan.lone_source().is_some_and(|own| own.ages_events() && own.summary.iter().any(is_total))
                || plan.over().map(|own| &**own).is_some_and(OverPlan::uses_time)
        };
        let pass_on = |plan: &Plan| plan.lone_source().filter(|own| own.is_unwindowed()).map(|own| own.event_type);
        let writer = self.find(episode.event_type, slides, pass_on).filter(|_| episode.window.is_none())?;
        Some((
            format!(
                "`{}` gives no row when events merely leave its window, so this can be raised after a short burst, and never clear",
                writer.id
            ),
            "put the window in the alarm: `Name = Type LAST 1 min HAVING COUNT(*) >= 3 FOR 5 min PER key`".to_owned(),
        ))
    }

    /// The first type in this part whose events start before they are made.
    fn lasting_type(&self, part: &PartSpec) -> Option<TypeId> {
        let lasts = |plan: &Plan| match &plan.source {
            Source::Rule(rule) => plan.is_definition && matches!(rule.root, NodeSpec::Group(_)),
            other => matches!(other, Source::Episode(_) | Source::Rfid(_)),
        };
        let pass_on = |plan: &Plan| match &plan.source {
            Source::Rule(rule) if plan.is_definition => rule.root.event_types().first().copied(),
            _ => None,
        };
        part.node.event_types().into_iter().find(|id| self.find(*id, lasts, pass_on).is_some())
    }

    fn check_groups(&self, plan: &Plan, node: &NodeSpec, slips: &mut Vec<(String, String)>) {
        let NodeSpec::Group(group) = node else { return };
        slips.extend(if group.absent_for.is_some() {
            self.waits_after_each(plan, group)
        } else {
            self.counts_from_the_start(group)
        });
        let in_order = group.parts[..group.positives].windows(2).filter(|_| group.combinator == Combinator::Seq);
        slips.extend(in_order.filter_map(|pair| self.follows_its_raising(&pair[0].node, &pair[1].node)));
        group.parts.iter().for_each(|part| self.check_groups(plan, &part.node, slips));
    }

    fn follows_its_raising(&self, first: &NodeSpec, second: &NodeSpec) -> Option<(String, String)> {
        let (NodeSpec::Leaf(first), NodeSpec::Leaf(second)) = (first, second) else { return None };
        let id = Some(first.trigger.event_type).filter(|id| *id == second.trigger.event_type)?;
        let keys = self.of(id).find_map(|plan| match (&plan.source, &plan.output.columns) {
            (Source::Episode(episode), Columns::Fixed(shape)) => shape.names.get(..episode.per.len()),
            _ => None,
        })?;
        let fields = &self.draft.layout(id).fields;
        let active = fields.iter().position(|field| field.name.eq_ignore_ascii_case("active"))?;
        let is_for_closings = |leaf: &LeafSpec| {
            let mut tests = leaf.trigger.filter.iter().flat_map(Expr::conjuncts);
            tests.any(|test| {
                matches!(test.columns()[..], [only] if only.slot as usize == active)
                    && !test.holds(&vec![Value::Bool(true); fields.len()][..], &mut Eval::default())
            })
        };
        let fixed = |leaf: &LeafSpec| -> Vec<_> {
            let sides = leaf.trigger.filter.iter().flat_map(Expr::conjuncts).filter_map(Expr::equality);
            let fixed =
                sides.flat_map(|(left, right)| [(left, right), (right, left)]).filter_map(|sides| match sides {
                    (Expr::Column(column), Expr::Constant(value)) => Some((column.slot as usize, value.clone())),
                    _ => None,
                });
            fixed.filter(|(slot, _)| keys.iter().any(|key| same_name(key, &fields[*slot].name))).collect()
        };
        let others = fixed(second);
        let is_another_key = fixed(first).iter().any(|own| others.iter().any(|other| own.0 == other.0 && own != other));
        let name = self.name(id);
        (is_for_closings(second) && !is_for_closings(first) && !is_another_key).then(|| (
            format!("all events of one `{name}` start at `since`, so in a SEQ its closing event never follows its raising"),
            format!("`{name}(NOT active)` alone has `since`; for both, write `AND({name}(active) a, {name}(NOT active) b) WHERE a.since = b.since`"),
        ))
    }

    fn counts_from_the_start(&self, group: &GroupSpec) -> Option<(String, String)> {
        let awaited = group.parts.iter().find(|part| part.gap.is_some_and(|gap| gap.looks_ahead()));
        let awaited = awaited
            .or(group.parts.get(1).filter(|_| group.reports_unmatched && group.combinator == Combinator::Seq))?;
        let lasting = [0, group.positives - 1]
            .into_iter()
            .take(if group.waits() { 2 } else { 1 })
            .find_map(|at| self.lasting_type(&group.parts[at]))?;
        let (lasting, awaited) = (self.name(lasting), self.name(awaited.node.event_types()[0]));
        let within = Duration { micros: group.within?, span: Span::default() };
        Some((
            format!(
                "WITHIN counts from when a `{lasting}` began, and not from when it was reported, so this can come early or never"
            ),
            format!("to count from the report, end a SEQ with `NOT {awaited} FOR {within}`"),
        ))
    }

    /// An alarm gives several events, of which only the first is usually meant.
    fn waits_after_each(&self, plan: &Plan, group: &GroupSpec) -> Option<(String, String)> {
        let NodeSpec::Leaf(leaf) = &group.parts[group.positives - 1].node else { return None };
        let id = leaf.trigger.event_type;
        let Source::Episode(episode) = &self.of(id).next()?.source else { return None };
        let named = plan.fields_named.iter().filter(|own| own.event_type == id);
        let names = |field: &str| {
            named.clone().any(|own| self.draft.layout(id).fields[own.slot].name.eq_ignore_ascii_case(field))
        };
        let also = match (names("active"), episode.repeat.is_none() || names("repeats")) {
            (true, true) => return None,
            (false, _) => "when it clears",
            (_, false) => "at each reminder",
        };
        let (name, first) = (self.name(id), if episode.repeat.is_some() { " AND repeats = 0" } else { "" });
        Some((
            format!("this also starts to wait {also}, since `{name}` gives an event then too"),
            format!("write `{name}(active{first})`"),
        ))
    }
}
