//! Compiling a pattern's nodes, with each constraint pushed down as far as it goes (RTE-CEP §6.2).

use std::ops::Range;
use std::sync::Arc;

use epl::ast::{self, Combinator, Consume, KeyPath, Name, Node, NodeKind, Use};
use epl::{Diagnostic, Span};

use super::check::parts;
use crate::expr::{Aspect, Column, Expr};
use crate::plan::{Gap, GroupSpec, LeafSpec, NodeSpec, Outline, PartSpec, Trigger};
use crate::planner::bind::{Binder, family};
use crate::planner::draft::positive;
use crate::planner::notes::filter_note;
use crate::planner::{Planned, refuse};
use crate::value::Type;

/// A condition over logical columns. Operands are numbered as they are written, negated ones too.
pub struct Condition {
    pub expr: Expr,
    pub operands: Vec<usize>,
    pub text: String,
    pub span: Span,
}

/// The operands, each with whether it lies under a `NOT` within `node`.
pub fn operands(node: &Node) -> Vec<(&ast::Operand, bool)> {
    match &node.kind {
        NodeKind::Operand(operand) => vec![(operand, false)],
        NodeKind::Group(_, parts) => parts
            .iter()
            .flat_map(|part| {
                operands(part).into_iter().map(|(operand, is_negated)| (operand, is_negated || part.negated))
            })
            .collect(),
    }
}

/// The numbers of the operands that a match of `node` has, if its first operand has the number `first`.
pub fn members(node: &Node, first: usize) -> Vec<usize> {
    operands(node).iter().zip(first..).filter(|((_, is_negated), _)| !is_negated).map(|(_, number)| number).collect()
}

pub struct Compiler<'b, 'd, 'a> {
    pub binder: &'b mut Binder<'d, 'a>,
    pub key: &'b [KeyPath],
    pub scope_key: &'b [KeyPath],
    /// For each field of the key, the first type that an operand has declared for it.
    pub key_types: Vec<Option<Type>>,
}

struct Part<'n> {
    node: &'n Node,
    operands: Range<usize>,
    members: Vec<usize>,
    place: usize,
    inner: Vec<Condition>,
    own: Vec<Condition>,
}

fn note_on(conditions: &[Condition], lead: &str) -> Option<String> {
    let texts: Vec<&str> = conditions.iter().map(|condition| condition.text.as_str()).collect();
    (!texts.is_empty()).then(|| format!("{lead} {}", texts.join(" AND ")))
}

/// How often a repetition must come.
fn at_least(node: &Node) -> Option<u64> {
    if let NodeKind::Operand(operand) = &node.kind { operand.at_least } else { None }
}

fn reads_a_run(expr: &Expr) -> bool {
    expr.contains(&|inner| matches!(inner, Expr::OverRun { .. } | Expr::Aspect(_, Aspect::Run)))
}

impl Compiler<'_, '_, '_> {
    pub fn node(
        &mut self,
        node: &Node,
        first: usize,
        bound: Option<i64>,
        conditions: Vec<Condition>,
        reports_unmatched: bool,
    ) -> Planned<(NodeSpec, Outline)> {
        let own_bound = node.within.as_ref().map(positive).transpose()?;
        let negation = if node.negated { "NOT " } else { "" };
        let NodeKind::Group(combinator, _) = &node.kind else {
            let member = &self.binder.members[first];
            let alias = member.aliases.first().map(|alias| format!(" {}", alias.text)).unwrap_or_default();
            let (name, label) = (member.name().text.clone(), format!("{negation}{}{alias}", member.type_name.text));
            let filter = note_on(&conditions, "filter:");
            let leaf = self.leaf(first, own_bound, conditions)?;
            let notes = filter.map(|note| note + filter_note(leaf.trigger.filter.as_ref())).into_iter().collect();
            return Ok((NodeSpec::Leaf(Arc::new(leaf)), Outline { name, label, notes, parts: Vec::new() }));
        };
        let within = own_bound.into_iter().chain(bound).min();
        let (mut parts, conditions) = self.distribute(node, first, conditions)?;
        let mut outline = Outline { label: format!("{negation}{combinator}"), ..Outline::default() };
        let pushed = if within == own_bound { "" } else { ", pushed down" };
        let duration = within.map(|micros| ast::Duration { micros, span: node.span });
        outline.notes.extend(duration.map(|duration| format!("WITHIN {duration}{pushed}")));
        outline.notes.extend(note_on(&conditions, "tests"));

        let places: Vec<(Vec<usize>, usize)> = parts.iter().map(|part| (part.members.clone(), part.place)).collect();
        let relocate = |conditions: Vec<Condition>| {
            conditions.into_iter().map(|condition| relocate(condition.expr, &places)).collect()
        };
        let positives = parts.iter().filter(|part| !part.node.negated).count();
        let (mut specs, mut positives_before) = (Vec::new(), 0);
        for part in &mut parts {
            let gap = part.node.negated.then(|| match positives_before {
                _ if *combinator == Combinator::And => Gap::Around,
                0 => Gap::Before,
                all if all == positives => Gap::After,
                some => Gap::Between(some - 1),
            });
            positives_before += usize::from(gap.is_none());
            let bound = within.filter(|_| part.node.lasting.is_none());
            let (spec, mut inner) =
                self.node(part.node, part.operands.start, bound, std::mem::take(&mut part.inner), false)?;
            inner.notes.extend(part.node.lasting.map(|lasting| format!("FOR {lasting} after the end")));
            inner.notes.extend(note_on(&part.own, "counts if"));
            outline.parts.push((part.place, inner));
            let at_least = at_least(part.node).map(|least| least as usize);
            let aging = node.policy.aging.as_ref().filter(|_| gap.is_none());
            let aging = aging.map(|field| self.aging(field, &part.members)).transpose()?;
            let conditions = relocate(std::mem::take(&mut part.own));
            specs.push((part.place, PartSpec { node: spec, gap, at_least, conditions, aging }));
        }
        specs.sort_by_key(|(place, _)| *place);
        let lasting = parts.last().and_then(|part| part.node.lasting);
        if let Some((lasting, _)) = lasting.zip(bound).filter(|(lasting, bound)| lasting.micros >= *bound) {
            let warning = Diagnostic::warning(
                lasting.span,
                "this absence outlasts the WITHIN of a node around it, so it never holds",
            );
            self.binder.draft.warnings.push(warning.help("make that WITHIN longer than this FOR"));
        }
        let group = GroupSpec {
            combinator: *combinator,
            parts: specs.into_iter().map(|(_, spec)| spec).collect(),
            positives,
            members: members(node, first).len(),
            conditions: relocate(conditions),
            using: node.policy.using.unwrap_or(Use::Each),
            deletes: node.policy.consume == Some(Consume::Delete),
            capacity: node.policy.capacity.map(|capacity| capacity as usize),
            within,
            absent_for: lasting.as_ref().map(positive).transpose()?,
            reports_unmatched,
        };
        Ok((NodeSpec::Group(Arc::new(group)), outline))
    }

    /// Gives each condition to the part that binds all it reads, and returns those that stay at this node.
    fn distribute<'n>(
        &self,
        node: &'n Node,
        first: usize,
        conditions: Vec<Condition>,
    ) -> Planned<(Vec<Part<'n>>, Vec<Condition>)> {
        let mut next_place = [0, parts(node).iter().filter(|part| !part.negated).count()];
        let mut start = first;
        let describe = |node: &'n Node| {
            let (operands, place) = (start..start + operands(node).len(), &mut next_place[usize::from(node.negated)]);
            (start, *place) = (operands.end, *place + 1);
            let (members, place) = (members(node, operands.start), *place - 1);
            Part { node, members, operands, place, inner: Vec::new(), own: Vec::new() }
        };
        let mut parts: Vec<Part> = parts(node).iter().map(describe).collect();
        let mut staying = Vec::new();
        for condition in conditions {
            let is_read = |part: &Part| condition.operands.iter().any(|operand| part.operands.contains(operand));
            let read: Vec<usize> = (0..parts.len()).filter(|part| is_read(&parts[*part])).collect();
            let is_run = |part: usize| at_least(parts[part].node).is_some();
            let is_special =
                |part: &&usize| parts[**part].node.negated || (is_run(**part) && !reads_a_run(&condition.expr));
            let is_hidden = |operand: &usize| !parts.iter().any(|part| part.members.contains(operand));
            match (&read[..], &read.iter().filter(is_special).collect::<Vec<_>>()[..]) {
                (&[only], _) if !(is_run(only) && reads_a_run(&condition.expr)) => parts[only].inner.push(condition),
                (_, [] | [_]) if condition.operands.iter().any(is_hidden) => {
                    return refuse(
                        condition.span,
                        "a condition on a negated alias may read only the positive parts of its own node",
                    );
                }
                (_, []) => staying.push(condition),
                (_, &[&special]) => parts[special].own.push(condition),
                _ => {
                    return refuse(condition.span, "a condition can read only one negated alias or repetition");
                }
            }
        }
        Ok((parts, staying))
    }

    fn leaf(&mut self, operand: usize, within: Option<i64>, conditions: Vec<Condition>) -> Planned<LeafSpec> {
        let event_type = self.binder.members[operand].event_type;
        for (key, first) in self.key.iter().zip(&mut self.key_types) {
            let (Some(own), field) = (self.binder.key_in(event_type, key)?.value_type, &key.dotted) else { continue };
            let first = *first.get_or_insert(own);
            if family(first) != family(own) {
                let clash = format!("is declared {first} in one type and {own} in another, so they never match");
                return refuse(field.span, format!("the key `{}` {clash}", field.text));
            }
        }
        let mut slot = |key| Ok(self.binder.key_in(event_type, key)?.expr);
        let key = self.key.iter().map(&mut slot).collect::<Planned<_>>()?;
        let scope_key = self.scope_key.iter().map(slot).collect::<Planned<_>>()?;

        let exprs = conditions.into_iter().map(|condition| relocate(condition.expr, &[(vec![operand], 0)]));
        let (filter, scoped) = exprs.partition(|expr| expr.columns().iter().all(|column| column.is_operand()));
        let trigger = Trigger { event_type, filter: Expr::all(filter), scope_key };
        Ok(LeafSpec { trigger, scoped: Expr::all(scoped), key, within })
    }

    /// A nested match goes by the first of its events that has the field.
    fn aging(&mut self, field: &Name, members: &[usize]) -> Planned<Expr> {
        let choices = members.iter().enumerate().map(|(member, operand)| {
            let (slot, _) = self.binder.draft.field(self.binder.members[*operand].event_type, field)?;
            Ok(Expr::Column(Column::of(member, slot)))
        });
        Ok(Expr::Coalesce(choices.collect::<Planned<_>>()?))
    }
}

/// Makes logical columns read the parts of a node, given each part's operands and place.
pub fn relocate(expr: Expr, parts: &[(Vec<usize>, usize)]) -> Expr {
    expr.relocated(|column| {
        let found = parts.iter().find_map(|(members, place)| {
            Some((place, members.iter().position(|operand| *operand == usize::from(column.member))?))
        });
        found.map_or(column, |(place, member)| Column { part: *place as u16, member: member as u16, ..column })
    })
}
