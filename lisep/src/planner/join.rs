//! Planning a join: which sources it has, and for each of them, in what order a new row looks up the others.

use epl::ast::{self, JoinKind, JoinSide, Origin};
use epl::{Diagnostic, Span};

use super::bind::{Binder, Member};
use super::draft::Draft;
use super::{Planned, refuse};
use crate::expr::Expr;
use crate::plan::{Elements, JoinOrder, JoinPlan, JoinSource, JoinStep, SourcePlan, TypeId, Unmatched};

const MOST_SOURCES: usize = 32;

/// The join clauses, with their sources resolved.
pub struct Joins<'a>(Vec<Clause<'a>>);

struct Clause<'a> {
    kind: JoinKind,
    /// SQL's syntax does not name it.
    left: Option<usize>,
    right: usize,
    on: Option<&'a ast::Expr>,
    span: Span,
}

/// The statement's sources, with a copy for each self-join, and its join clauses.
pub fn resolve<'a>(
    draft: &mut Draft,
    select: &'a ast::Select,
    types: &[TypeId],
) -> Planned<(Vec<Member>, Vec<&'a ast::Source>, Joins<'a>)> {
    let mut written: Vec<_> = select.sources.iter().collect();
    let (mut members, mut clauses) = (Vec::new(), Vec::new());
    for (right, source) in written.iter().enumerate() {
        let type_name = source.event_type.clone();
        let clause = |kind, on| Clause { kind, left: None, right, on, span: type_name.span };
        clauses.extend(source.join.as_ref().map(|(kind, on)| clause(*kind, on.as_ref())));
        // An element's alias names its column, so that `item.price` reads into the element.
        let names_a_column = matches!(source.origin, Origin::Unnest { .. }) && source.columns.is_empty();
        let aliases = source.alias.iter().filter(|_| !names_a_column).cloned().collect();
        let type_name = source.alias.clone().filter(|_| names_a_column).unwrap_or(type_name);
        members.push(Member::new(aliases, type_name, types[right]));
    }
    let mut is_renamed = vec![false; members.len()];
    for join in select.joins.iter().take(MOST_SOURCES * MOST_SOURCES) {
        let mut side = |side: &JoinSide, partner: Option<usize>| -> Planned<usize> {
            let found = Binder::new(draft, members.clone()).member_named(std::slice::from_ref(&side.source))?;
            let Some(alias) = &side.renamed else { return Ok(found) };
            if partner != Some(found) && !std::mem::replace(&mut is_renamed[found], true) {
                members[found].aliases.insert(0, alias.clone());
                return Ok(found);
            }
            members.push(Member { aliases: vec![alias.clone()], ..members[found].clone() });
            written.push(written[found]);
            is_renamed.push(true);
            Ok(members.len() - 1)
        };
        let left = side(&join.left, None)?;
        let (right, span) = (side(&join.right, Some(left))?, join.right.source.span);
        if left == right {
            return Err(Diagnostic::error(span, "a source joins itself under two names").help("write `o AS a, o AS b`"));
        }
        clauses.push(Clause { kind: join.kind, left: Some(left), right, on: join.on.as_ref(), span });
    }
    if members.len() > MOST_SOURCES || select.joins.len() > MOST_SOURCES * MOST_SOURCES {
        return refuse(members[0].name().span, format!("this join is larger than the limit of {MOST_SOURCES} sources"));
    }
    let aliases: Vec<_> = members.iter().flat_map(|member| &member.aliases).collect();
    if let Some((_, alias)) =
        aliases.iter().enumerate().find(|(at, alias)| aliases[..*at].iter().any(|other| other.is(&alias.text)))
    {
        return refuse(alias.span, format!("two sources are named `{}`", alias.text));
    }
    Ok((members, written, Joins(clauses)))
}

/// For each source that is an `UNNEST`, its list.
pub fn bind_lists(binder: &mut Binder, written: &[&ast::Source]) -> Planned<Vec<Option<Expr>>> {
    let bind = |(index, source): (usize, &&ast::Source)| {
        let Origin::Unnest { list, .. } = &source.origin else { return Ok(None) };
        if index == 0 {
            return Err(Diagnostic::error(source.event_type.span, "UNNEST opens a list of the source before it")
                .help("write `FROM T t, UNNEST(t.items) AS item`"));
        }
        binder.hidden = Some(((index..written.len()).collect(), "UNNEST reads only the sources before it"));
        let list = binder.expr(list)?;
        binder.hidden = None;
        if let Expr::Column(column) = list
            && !binder.is_elements(column.member.into())
        {
            binder.members[index].list =
                Some((binder.members[usize::from(column.member)].event_type, column.slot as usize));
        }
        Ok(Some(list))
    };
    written.iter().enumerate().map(bind).collect()
}

pub fn check_windows(written: &[&ast::Source], sources: &[SourcePlan]) -> Planned<()> {
    let streams: Vec<_> =
        written.iter().zip(sources).filter(|(_, source)| source.is_stream()).map(|(written, _)| written).collect();
    if streams.is_empty() {
        return Err(Diagnostic::error(written[0].event_type.span, "a table releases no rows on its own")
            .help("join it with a stream of events, in the same SELECT and by its own name"));
    }
    match streams.iter().find(|stream| stream.window.is_none() && streams.len() > 1) {
        Some(stream) => {
            Err(Diagnostic::error(stream.event_type.span, "where two streams meet, each needs its window written")
                .help("say how long its events can be joined: `LAST 10 min`, or `BATCH 1` for the latest only"))
        }
        None => Ok(()),
    }
}

/// The sources that an expression reads, a bit each.
fn sources_read(expr: &Expr) -> u64 {
    expr.columns().iter().fold(0, |read, column| read | 1 << column.member)
}

/// The right side of a left join.
#[derive(Clone)]
struct Outer {
    on: Vec<Expr>,
    /// The sources that must be bound before it.
    needs: u64,
    unmatched: Unmatched,
}

impl Joins<'_> {
    /// Each clause's right side, if it is a left join.
    pub fn outer_sides(&self) -> impl Iterator<Item = Option<usize>> {
        self.0.iter().map(|clause| (clause.kind == JoinKind::Left).then_some(clause.right))
    }

    /// Each clause's conditions.
    pub fn bind(&self, binder: &mut Binder) -> Planned<Vec<Vec<Expr>>> {
        let conjuncts = |clause: &Clause| {
            clause.on.iter().flat_map(|on| on.conjuncts()).map(|part| binder.condition(part)).collect()
        };
        self.0.iter().map(conjuncts).collect()
    }

    pub fn plan(
        &self,
        conditions: Vec<Vec<Expr>>,
        filter: Option<&Expr>,
        sources: &[SourcePlan],
        lists: Vec<Option<Expr>>,
    ) -> Planned<JoinPlan> {
        let describe = |(source, list): (&SourcePlan, Option<Expr>)| JoinSource {
            elements: list.map(|list| Elements { list, fetch: Vec::new() }),
            is_table: source.is_table(),
            has_bounds: source.has_bounds(),
            ..JoinSource::default()
        };
        let mut plan = JoinPlan { sources: sources.iter().zip(lists).map(describe).collect(), orders: Vec::new() };
        let (mut inner, mut outers) = (Vec::new(), vec![None; sources.len()]);
        for (clause, on) in self.0.iter().zip(conditions) {
            if clause.kind != JoinKind::Left {
                inner.extend(on);
                continue;
            }
            let others = on.iter().fold(0, |read, condition| read | sources_read(condition)) & !(1 << clause.right);
            let left = clause.left.unwrap_or(if others == 0 { 0 } else { others.trailing_zeros() as usize });
            let waits = sources[left].ages_events() && sources[clause.right].is_stream();
            plan.sources[left].reports_when_leaving |= waits;
            let unmatched = if waits { Unmatched::WhenItLeaves(left) } else { Unmatched::AtOnce };
            if outers[clause.right].replace(Outer { on, needs: others | 1 << left, unmatched }).is_some() {
                return refuse(clause.span, "this source is already the right side of a left join");
            }
        }
        // `FROM a, b WHERE a.k = b.k` is hashed too.
        if outers.iter().all(Option::is_none) {
            let is_joining =
                |condition: &&Expr| condition.equality().is_some() && sources_read(condition).count_ones() > 1;
            let reads_bounds =
                |condition: &&Expr| condition.contains(&|part| matches!(part, Expr::WindowStart | Expr::WindowEnd));
            let parts = filter.iter().flat_map(|filter| filter.conjuncts());
            inner.extend(parts.filter(|part| is_joining(part) && !reads_bounds(part)).cloned());
        }
        for (start, source) in sources.iter().enumerate() {
            let order = if !source.is_stream() {
                Some(JoinOrder::default())
            } else {
                search_order(&mut plan, start, inner.clone(), outers.clone())
            };
            let span = self.0.last().map_or(Span::default(), |clause| clause.span);
            plan.orders.push(order.ok_or_else(|| Diagnostic::error(span, "these left joins depend on each other"))?);
        }
        Ok(plan)
    }
}

/// The keys on which `source` can be looked up from the `bound` sources: its own side, and the other.
fn equalities(conditions: &[Expr], source: usize, bound: u64) -> (Vec<Expr>, Vec<Expr>) {
    let either_way =
        conditions.iter().filter_map(Expr::equality).flat_map(|(left, right)| [(left, right), (right, left)]);
    let usable =
        either_way.filter(|(own, other)| sources_read(own) == 1 << source && sources_read(other) & !bound == 0);
    usable.map(|(own, other)| (own.clone(), other.clone())).unzip()
}

fn search_order(
    plan: &mut JoinPlan,
    start: usize,
    mut inner: Vec<Expr>,
    mut outers: Vec<Option<Outer>>,
) -> Option<JoinOrder> {
    // A search that starts from the right side of a left join has found its partner or nothing.
    inner.extend(outers[start].take().into_iter().flat_map(|outer| outer.on));
    let mut bound = 1 << start;
    let decidable = |inner: &mut Vec<Expr>, bound: u64| {
        inner.extract_if(.., |condition| sources_read(condition) & !bound == 0).collect()
    };
    let mut order = JoinOrder { checks: decidable(&mut inner, bound), steps: Vec::new() };
    for _ in 1..plan.sources.len() {
        let is_ready = |source: &usize| {
            let of_list = plan.sources[*source].elements.as_ref().map_or(0, |own| sources_read(&own.list));
            bound >> source & 1 == 0
                && outers[*source].as_ref().map_or(of_list, |outer| outer.needs | of_list) & !bound == 0
        };
        let is_unnest = |source: usize| plan.sources[source].elements.is_some();
        let keys = |source: usize| {
            if is_unnest(source) {
                Default::default()
            } else {
                equalities(outers[source].as_ref().map_or(&inner, |outer| &outer.on), source, bound)
            }
        };
        let source = (0..plan.sources.len())
            .filter(is_ready)
            .min_by_key(|source| (keys(*source).0.is_empty(), !is_unnest(*source)))?;
        let (key, probe) = keys(source);
        let indexes = &mut plan.sources[source].indexes;
        let index = indexes.iter().position(|known| *known == key).unwrap_or(indexes.len());
        indexes.extend((index == indexes.len()).then_some(key));
        bound |= 1 << source;
        let (on, unmatched) =
            outers[source].take().map_or((Vec::new(), Unmatched::Never), |outer| (outer.on, outer.unmatched));
        order.steps.push(JoinStep { source, index, probe, on, checks: decidable(&mut inner, bound), unmatched });
    }
    Some(order)
}

pub fn describe_join(plan: &JoinPlan, members: &[Member]) -> Vec<String> {
    let name = |source: usize| &members[source].name().text;
    let step = |step: &JoinStep| match step.probe.len() {
        _ if plan.sources[step.source].elements.is_some() => {
            format!("goes through the elements of {}", name(step.source))
        }
        0 => format!("loops over {}", name(step.source)),
        1 => format!("looks up {} in a hash index", name(step.source)),
        parts => format!("looks up {} in a hash index of {parts} fields", name(step.source)),
    };
    let searches = plan.orders.iter().enumerate().filter(|(_, order)| !order.steps.is_empty());
    let steps = |order: &JoinOrder| order.steps.iter().map(step).collect::<Vec<_>>().join(", then ");
    searches.map(|(start, order)| format!("a new {} {}", name(start), steps(order))).collect()
}
