//! What each clause demands of a partition key. It reads expressions before they are laid out in flat rows.

use epl::Span;
use epl::ast::{self, Combinator, NodeKind, Use};

use super::bind::Binder;
use crate::expr::{Aspect, Column, Expr};
use crate::plan::{
    Columns, Demand, KeyField, Label, OutputPlan, Partitioning, SourcePlan, TypeId, WindowCall, WindowKind,
};
use crate::value::{Text, same_name};

struct Keys<'k, 'd, 'a> {
    binder: &'k Binder<'d, 'a>,
    /// The members that a row may lack: the right sides of left joins, and negated operands.
    optional: Vec<usize>,
    plan: Partitioning,
}

pub fn demand(clause: &'static str, span: Span, mend: &'static str) -> Demand {
    Demand { clause, span, mend, ..Demand::default() }
}

fn named(members: std::ops::Range<usize>, name: &str) -> KeyField {
    KeyField { members, name: Some(name.into()) }
}

impl<'k, 'd, 'a> Keys<'k, 'd, 'a> {
    fn new(binder: &'k Binder<'d, 'a>, mut optional: Vec<usize>, is_no_stream: impl Fn(usize) -> bool) -> Self {
        let root =
            (0..binder.members.len()).min_by_key(|own| (is_no_stream(*own), optional.contains(own))).unwrap_or(0);
        optional.retain(|member| *member != root);
        let members = binder.members.iter().map(|own| (own.name().text.as_str().into(), own.event_type)).collect();
        Self { binder, optional, plan: Partitioning { members, root, ..Partitioning::default() } }
    }

    /// The field that the expression is, if it is just that.
    fn field(&self, expr: &Expr) -> Option<KeyField> {
        let members = &self.binder.members;
        match expr {
            Expr::Column(Column { member: Column::KEY, slot, .. }) => {
                Some(named(0..members.len(), &self.binder.pattern.as_ref()?.key[*slot as usize].dotted.text))
            }
            Expr::Column(column) | Expr::Aspect(column, Aspect::Run) => {
                let member = usize::from(column.member);
                let layout = self.binder.draft.layout(members.get(member)?.event_type);
                Some(named(member..member + 1, &layout.fields[column.slot as usize].name))
            }
            Expr::OneOf(choices) => self.field(choices.first()?),
            // `Type.field` of an undeclared type, which could have a field that is named after it.
            Expr::Case(arms, _) => {
                let [(Expr::IsNull(namesake), field)] = &arms[..] else { return None };
                let KeyField { members: own, name } = self.field(namesake)?;
                let type_name = members[own.start].type_name.text.split('.').next()?;
                self.field(field).filter(|_| name.is_some_and(|name| same_name(&name, type_name)))
            }
            _ => None,
        }
    }

    /// The same, or all fields of a whole event, if every row has it.
    fn sure(&self, expr: &Expr, may_be_whole: bool) -> Option<KeyField> {
        let whole = |member| KeyField { members: member..member + 1, name: None };
        let field = match expr {
            Expr::Aspect(column, Aspect::Whole) if may_be_whole => whole(column.member.into()),
            _ => self.field(expr)?,
        };
        Some(field).filter(|own| own.members.len() > 1 || !self.optional.contains(&own.members.start))
    }

    fn in_rows(&self, exprs: &[Expr]) -> Vec<KeyField> {
        exprs.iter().filter_map(|expr| self.sure(expr, true)).collect()
    }

    /// Its equalities tie those members that `may_tie` allows.
    fn tie(&mut self, condition: &Expr, may_tie: impl Fn(usize) -> bool) {
        for (a, b) in condition.conjuncts().into_iter().filter_map(Expr::equality) {
            let ties = self.field(a).zip(self.field(b)).into_iter().flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)]);
            self.plan.ties.extend(ties.filter(|(_, to)| to.members.len() == 1 && may_tie(to.members.start)));
        }
    }

    fn tie_all(&mut self, of: impl Fn(Span) -> Demand) {
        for (member, own) in self.binder.members.iter().enumerate().filter(|(member, _)| *member != self.plan.root) {
            self.plan.demands.push(Demand { tied: Some(member), ..of(own.name().span) });
        }
    }

    fn finish(mut self, output: &OutputPlan, once: Option<&ast::Once>) -> Partitioning {
        if let Some(((keys, _), once)) = output.once.as_ref().zip(once) {
            let once = demand("this ONCE", once.within.span, "write ONCE PER KEY_FIELD");
            self.plan.demands.push(Demand { in_rows: self.in_rows(keys), ..once });
        }
        let labels = match &output.columns {
            Columns::Fixed(shape) => shape.names.iter().map(Label::of).collect(),
            Columns::Varying(labels) => labels.clone(),
        };
        let column = |(label, item): (Label, _)| (label.clone(), self.sure(item, label.name.is_none()));
        self.plan.columns = labels.into_iter().zip(&output.items).map(column).collect();
        self.plan
    }
}

/// A `SELECT`, as far as its key goes.
pub struct Selection<'a> {
    pub select: &'a ast::Select,
    pub sources: Vec<(&'a ast::Source, &'a SourcePlan)>,
    /// Each join's conditions, with its right side if it is a left join.
    pub joins: Vec<(Option<usize>, &'a [Expr])>,
    pub condition: Option<&'a Expr>,
    pub aggregation: Option<Span>,
}

pub fn of_select(binder: &Binder, own: Selection, output: &OutputPlan) -> Partitioning {
    let Selection { select, sources, joins, condition, aggregation } = own;
    let outer: Vec<usize> = joins.iter().filter_map(|(right, _)| *right).collect();
    let mut keys = Keys::new(binder, outer.clone(), |member| !sources[member].1.is_stream());
    // A left join keeps the rows that fail its ON, so that ties only its right side.
    for (right, on) in joins {
        on.iter().for_each(|on| keys.tie(on, |to| right.map_or(!outer.contains(&to), |right| to == right)));
    }
    condition.filter(|_| outer.is_empty() && sources.len() > 1).into_iter().for_each(|own| keys.tie(own, |_| true));
    keys.tie_all(|span| demand("this join", span, "join the sources on equal values of KEY_FIELD"));

    let (add_per, first) = ("add PER KEY_FIELD to its window", select.sources[0].event_type.span);
    let is_joined = sources.iter().filter(|(_, source)| source.is_stream()).count() > 1;
    let grouped = aggregation.zip(output.grouping.as_ref()).map(|(span, grouping)| Demand {
        in_rows: keys.in_rows(&grouping.keys),
        ..demand("this aggregation", span, "add KEY_FIELD to GROUP BY")
    });
    let over = |call: &WindowCall| Demand {
        in_rows: keys.in_rows(&call.partition),
        ..demand("this OVER", call.span, "add KEY_FIELD to its PARTITION BY")
    };
    let mut of_frames: Vec<_> = output.windows.iter().map(over).map(Some).collect();
    let on_the_stream = of_frames.iter().flatten().filter(|_| binder.is_on_a_stream).cloned().collect::<Vec<_>>();
    of_frames.extend([
        grouped.clone(),
        select.order_by.first().map(|sort| demand("this ORDER BY", sort.key.span, add_per)),
        select.limit.map(|_| demand("the LIMIT on this source", first, add_per)),
        output.distinct.then(|| Demand {
            in_rows: keys.in_rows(&output.items),
            ..demand("the DISTINCT on this source", first, "select KEY_FIELD too")
        }),
    ]);
    keys.plan.demands.extend(on_the_stream);
    for (span, source) in sources.iter().filter_map(|(written, own)| Some((written.window.as_ref()?.span, own))) {
        let is_periodic = matches!(source.window, WindowKind::Periodic(_));
        let needs_per = match source.window {
            WindowKind::Batch { size: 1, .. } if !is_joined => continue,
            WindowKind::Periodic(_) | WindowKind::LastTime(_) => source.idle.is_some(),
            _ => true,
        };
        let of_window = [
            needs_per.then(|| demand("this window", span, "add PER KEY_FIELD to it")),
            source.previous.first().map(|_| demand("this PREV", span, add_per)),
            grouped
                .clone()
                .map(|own| Demand { mend: "add KEY_FIELD to GROUP BY, or PER KEY_FIELD to its window", ..own }),
        ];
        let per: Vec<_> = source.per.iter().filter_map(|expr| keys.field(expr)).collect();
        let unless_per = of_window.iter().chain(of_frames.iter().filter(|_| is_periodic)).flatten();
        keys.plan.demands.extend(unless_per.map(|own| Demand { per: per.clone(), ..own.clone() }));
        // A join makes one frame of what all keys release at one instant. Beside a table, sorting that frame is let pass:
        // it changes only the order between keys.
        if sources.len() > 1 && (source.has_bounds() || source.idle.is_some()) {
            let of_frames = of_frames.iter().flatten().filter(|own| is_joined || own.clause != "this ORDER BY");
            keys.plan.demands.extend(of_frames.cloned());
        }
    }
    keys.finish(output, select.once.as_ref())
}

pub fn of_rule(
    binder: &Binder,
    rule: &ast::Rule,
    (conditions, negated): (&[Expr], Vec<usize>),
    reports_once: bool,
    output: &OutputPlan,
) -> Partitioning {
    let (pattern, root, operands) = (&rule.pattern, &rule.pattern.root, binder.members.len());
    let (mut keys, names) = (Keys::new(binder, negated.clone(), |_| false), binder.pattern.iter());
    if let Some((context, name)) = names.clone().find_map(|own| own.context.as_ref()).zip(pattern.context.as_ref()) {
        keys.plan.members.extend(context.triggers().map(|trigger| ("context".into(), trigger.event_type)));
        let per = context.key.iter().map(|field| named(0..keys.plan.members.len(), &field.dotted.text)).collect();
        keys.plan.demands.push(Demand { per, ..demand("this context", name.span, "declare it with KEY KEY_FIELD") });
    }
    let per: Vec<_> = names.flat_map(|own| &own.key).map(|field| named(0..operands, &field.dotted.text)).collect();
    let unless_per = |clause, mend| Demand { per: per.clone(), ..demand(clause, root.span, mend) };
    keys.plan
        .demands
        .extend(reports_once.then(|| unless_per("reporting only the first match", "add EACH, or WHERE [KEY_FIELD]")));
    let whole = unless_per("this pattern", "add WHERE [KEY_FIELD]");
    // Equalities do too, in one node, as long as nothing but they decides what a match is made of.
    let is_single = |part: &ast::Node| matches!(&part.kind, NodeKind::Operand(operand) if operand.at_least.is_none());
    let has_one_choice = root.policy.capacity.is_none() && (root.policy.using != Some(Use::Next) || operands == 2);
    match &root.kind {
        _ if is_choice(root) => {}
        NodeKind::Group(_, parts) if has_one_choice && parts.iter().all(is_single) => {
            for condition in conditions {
                let absent = condition.columns().iter().map(|own| own.member.into()).find(|own| negated.contains(own));
                keys.tie(condition, |to| absent.is_none_or(|absent| to == absent));
            }
            keys.tie_all(|_| whole.clone());
        }
        _ => keys.plan.demands.push(whole),
    }
    keys.finish(output, rule.once.as_ref())
}

/// Whether each event of it is a match by itself.
fn is_choice(node: &ast::Node) -> bool {
    match &node.kind {
        NodeKind::Operand(_) => true,
        NodeKind::Group(combinator, parts) => *combinator == Combinator::Or && parts.iter().all(is_choice),
    }
}

/// For an operator whose state is divided by these fields, which its rows have under these names.
pub fn of_operator(event_type: TypeId, demand: Demand, fields: &[(&str, &str)]) -> Partitioning {
    let columns: Vec<_> =
        fields.iter().map(|(field, column)| (Label::of(&(*column).into()), Some(named(0..1, field)))).collect();
    let demands = vec![Demand { per: columns.iter().flat_map(|(_, field)| field.clone()).collect(), ..demand }];
    Partitioning { members: vec![(Text::from(""), event_type)], demands, columns, ..Partitioning::default() }
}
