//! Binding a subquery in an expression, which reads a table.

use std::mem::{replace, take};

use epl::ast::{self, Item, Name, Operator, Origin};
use epl::{Diagnostic, Span};

use super::names::descend;
use super::{Binder, Fetches, Member, Typed, push_sort_key, within_size};
use crate::expr::{Aggregate, Answer, Column, Expr, Lookup};
use crate::plan::KeyField;
use crate::planner::Planned;
use crate::planner::draft::TableRead;

/// While a subquery is being bound, its table is the member of this number, plus one for each subquery around it.
const FIRST_TABLE: usize = 60_000;

/// A subquery's clauses, over logical columns.
#[derive(Clone)]
struct Clauses {
    table: Member,
    conditions: Vec<Expr>,
    /// `None` for `*`.
    item: Option<Typed>,
    aggregates: Vec<Aggregate>,
    order: (Vec<Expr>, Vec<bool>),
    span: Span,
}

fn check_form(select: &ast::Select, span: Span) -> Planned<()> {
    let source = &select.sources[0];
    let lacking = [
        (
            source.origin != Origin::Type,
            "UNNEST, MATCH_RECOGNIZE or a subquery in its FROM",
            "for a list, write `x IN list` or LIST_FILTER",
        ),
        (select.sources.len() > 1 || !select.joins.is_empty(), "a join", "put one subquery inside another"),
        (
            !select.with.is_empty() || !select.union.is_empty(),
            "WITH or UNION ALL",
            "write a subquery for each table, with OR between them",
        ),
        (
            !select.group_by.is_empty() || select.having.is_some(),
            "GROUP BY or HAVING",
            "pick the group in WHERE: `(SELECT COUNT(*) FROM T WHERE T.key = e.key) > 3`",
        ),
        (select.qualify.is_some() || !select.windows.is_empty(), "window functions", "write ORDER BY and LIMIT 1"),
        (select.limit.is_some_and(|limit| limit != 1), "a LIMIT other than 1", "leave it out"),
        (
            source.window.is_some() || select.once.is_some() || select.expires_on.is_some(),
            "a window, ONCE or EXPIRES_ON",
            "it reads a table as it stands; for a stream, write a join or a function with OVER",
        ),
    ];
    match lacking.iter().find(|(is_there, ..)| *is_there) {
        Some((_, what, help)) => {
            Err(Diagnostic::error(span, format!("a subquery in an expression cannot have {what}")).help(*help))
        }
        None => Ok(()),
    }
}

impl Binder<'_, '_> {
    /// Which of the subqueries around the expression it belongs to.
    pub(super) fn table_of(&self, column: Column) -> Option<usize> {
        usize::from(column.member).checked_sub(FIRST_TABLE).filter(|_| column.is_operand())
    }

    pub(super) fn field_of_table(&mut self, path: &[Name]) -> Planned<Option<Typed>> {
        for at in (0..self.tables.len()).rev() {
            let (name, id) = (self.tables[at].name(), self.tables[at].event_type);
            let qualifier = name.text.split('.').count().min(path.len() - 1);
            let is_qualified = name.is(&Vec::from_iter(path[..qualifier].iter().map(|own| &*own.text)).join("."));
            if is_qualified || self.declared_start(id, path).is_some() {
                let ((slot, value_type), rest) =
                    self.field_on(id, &path[if is_qualified { qualifier } else { 0 }..])?;
                let field =
                    Typed { expr: Expr::Column(Column::of(FIRST_TABLE + at, slot)), value_type, is_declared: true };
                return descend(field, rest).map(Some);
            }
        }
        Ok(None)
    }

    fn clauses(&mut self, select: &ast::Select, needs_item: bool, span: Span) -> Planned<Clauses> {
        check_form(select, span)?;
        let ast::Source { event_type: name, alias, filter, .. } = &select.sources[0];
        let table = Member::new(alias.iter().cloned().collect(), name.clone(), self.draft.source_type(name)?);
        if self.draft.layout(table.event_type).table_key().is_none() {
            return Err(Diagnostic::error(name.span, format!("a subquery in an expression reads a table, and `{}` is not one", name.text))
                .help("declare it with CREATE TABLE … KEY; for a stream's events, write a join, or a function with OVER such as `AVG(x) OVER (RANGE 1 h PRECEDING)`"));
        }
        self.tables.push(table.clone());
        let conditions =
            filter.iter().chain(&select.condition).flat_map(ast::Expr::conjuncts).map(|own| self.condition(own));
        let conditions = conditions.collect::<Planned<Vec<_>>>()?;
        if conditions.iter().filter_map(Expr::equality).any(|(a, b)| a == b && a.column().is_some()) {
            let warning = Diagnostic::warning(span, "this subquery compares a field of its table with itself");
            self.draft.warnings.push(warning.help("name the outer field by its source's alias, as in `e.key`"));
        }

        let outer =
            (replace(&mut self.aggregates, Ok(Vec::new())), replace(&mut self.tables_to_aggregate, self.tables.len()));
        let (windows, columns) = (
            replace(&mut self.windows, Err("a window function cannot stand in a subquery over a table")),
            take(&mut self.columns),
        );
        let fields = self.draft.layout(table.event_type).fields.len();
        let item = match &select.projection.items[..] {
            [Item::Expr(item, _)] => Some(self.typed(item)?),
            [Item::All(..)] if fields == 1 => {
                Some(Typed::unknown(Expr::Column(Column::of(FIRST_TABLE + self.tables.len() - 1, 0))))
            }
            _ if needs_item => {
                return Err(Diagnostic::error(span, "this subquery must have one column")
                    .help("for several values, select a record: {'a': a, 'b': b}"));
            }
            _ => None,
        };
        let mut order = (Vec::new(), Vec::new());
        for sort in &select.order_by {
            let label = select
                .projection
                .items
                .iter()
                .find_map(|own| if let Item::Expr(_, label) = own { label.as_ref() } else { None });
            let names_item = match &sort.key.kind {
                ast::ExprKind::Path(path) => path.len() == 1 && label.is_some_and(|label| label.is(&path[0].text)),
                kind => *kind == ast::ExprKind::Int(1),
            };
            let key = item.clone().filter(|_| names_item).map_or_else(|| self.typed(&sort.key), Ok)?;
            push_sort_key(key.expr, sort, &mut order.0, &mut order.1);
        }
        let aggregates = replace(&mut self.aggregates, outer.0).unwrap_or_default();
        (self.tables_to_aggregate, self.windows, self.columns) = (outer.1, windows, columns);
        self.tables.pop();
        if !aggregates.is_empty() && item.as_ref().is_some_and(|item| self.reads_table(&item.expr)) {
            return Err(Diagnostic::error(span, "this subquery has an aggregate beside a field of one row")
                .help("put the field in an aggregate too"));
        }
        Ok(Clauses { table, conditions, item, aggregates, order, span })
    }

    /// That of the subquery that has just been bound.
    fn reads_table(&self, expr: &Expr) -> bool {
        expr.columns().into_iter().any(|column| self.table_of(column) == Some(self.tables.len()))
    }

    pub(super) fn exists(&mut self, select: &ast::Select, span: Span) -> Planned<Typed> {
        let own = self.clauses(select, false, span)?;
        Ok(Typed::truth(if own.aggregates.is_empty() {
            self.lookup(&own, Answer::Exists, true)
        } else {
            Expr::of(true)
        }))
    }

    pub(super) fn scalar_subquery(&mut self, select: &ast::Select, span: Span) -> Planned<Typed> {
        let own = self.clauses(select, true, span)?;
        let Typed { expr: item, value_type, is_declared } = own.item.clone().unwrap_or(Typed::unknown(Expr::NULL));
        let answer = match own.order.clone() {
            _ if !own.aggregates.is_empty() => Answer::Totals { item, aggregates: own.aggregates.clone() },
            (order, descending) if select.limit.is_some() => Answer::First { item, order, descending },
            _ => Answer::Only { item, is_distinct: select.projection.distinct },
        };
        Ok(Typed { expr: self.lookup(&own, answer, true), value_type, is_declared })
    }

    pub(super) fn in_subquery(&mut self, value: &ast::Expr, select: &ast::Select, span: Span) -> Planned<Typed> {
        let is_total = |own: &Item| matches!(own, Item::Expr(item, _) if self.draft.aggregates(item));
        let is_one_row = select.limit.is_some() || select.projection.items.iter().any(is_total);
        let bound = self.typed(value)?;
        if is_one_row {
            let only = self.scalar_subquery(select, span)?;
            let is_it = self.comparable(bound, value.span, &only)?.compare(Operator::Equal, only.expr);
            within_size(&is_it, 2, span)?;
            return Ok(Typed::truth(Expr::And(vec![self.exists(select, span)?.expr, is_it])));
        }
        let own = self.clauses(select, true, span)?;
        let Some(item) = own.item.clone().filter(|item| self.reads_table(&item.expr)) else {
            let fields =
                Vec::from_iter(self.draft.layout(own.table.event_type).fields.iter().map(|field| &*field.name))
                    .join(", ");
            return Err(Diagnostic::error(span, "this subquery's column reads no field of its table")
                .help(format!("its fields are {fields}")));
        };
        let value = self.comparable(bound, value.span, &item)?;
        own.conditions.iter().chain([&value, &item.expr]).try_for_each(|part| within_size(part, 3, span))?;
        let mut with = |more: Option<Expr>, is_the_search| {
            let conditions = own.conditions.iter().cloned().chain(more).collect();
            self.lookup(&Clauses { conditions, ..own.clone() }, Answer::Exists, is_the_search)
        };
        let arms = vec![
            (with(Some(item.expr.clone().compare(Operator::Equal, value.clone())), true), Expr::of(true)),
            (Expr::And(vec![value.tested_for_null(), with(None, false)]), Expr::NULL),
            (with(Some(item.expr.tested_for_null()), false), Expr::NULL),
        ];
        Ok(Typed::truth(Expr::Case(arms, Box::new(Expr::of(false)))))
    }

    /// What it reads of anything but its table becomes its arguments. `is_the_search` is false for one that only tells
    /// false from unknown.
    fn lookup(&mut self, own: &Clauses, mut answer: Answer, is_the_search: bool) -> Expr {
        let (mut arguments, mut conditions) = (Fetches::default(), own.conditions.clone());
        let mut localise = |expr: &mut Expr, has_totals: bool| {
            let is_inner = |inner: &Expr| match inner {
                Expr::Column(column) => self.table_of(*column) == Some(self.tables.len()),
                Expr::Parameter(level) => usize::from(*level) >= self.parameters.len(),
                _ => has_totals && matches!(inner, Expr::Aggregate(_)),
            };
            expr.rewrite(&mut |inner| {
                let column = match inner {
                    Expr::Constant(_) | Expr::DateText(..) => return None,
                    _ if !inner.contains(&is_inner) => Column::of(Lookup::ARGUMENTS, arguments.place(inner)),
                    Expr::Column(column) => Column::of(Lookup::ROW, column.slot as usize),
                    Expr::Aggregate(number) => Column::of(Lookup::TOTALS, *number),
                    _ => return None,
                };
                Some(Expr::Column(column))
            });
        };
        conditions.iter_mut().for_each(|condition| localise(condition, false));
        let mut others = Vec::new();
        match &mut answer {
            Answer::Exists => {}
            Answer::Only { item, .. } => others.push(item),
            Answer::First { item, order, .. } => others.extend(order.iter_mut().chain([item])),
            Answer::Totals { item, aggregates } => {
                others.extend(aggregates.iter_mut().map(|own| &mut own.argument).chain([item]))
            }
        }
        others.iter_mut().for_each(|expr| localise(expr, true));
        let is_steady = |own: &Expr| {
            !own.changes_with_time()
                && !own.calls_the_host()
                && own.columns().iter().all(|column| usize::from(column.member) != Lookup::ARGUMENTS)
        };
        let has_steady_answer = others.iter().all(|own| is_steady(own));
        let has_steady_index = !conditions.iter().any(Expr::calls_the_host);

        let reads_only = |expr: &Expr, member: usize| {
            !expr.changes_with_time() && expr.columns().iter().all(|own| usize::from(own.member) == member)
        };
        let filter = Expr::all(conditions.extract_if(.., |own| reads_only(own, Lookup::ROW)).collect());
        let (mut key, mut probe) = (Vec::new(), Vec::new());
        conditions.retain(|condition| {
            let mut sides = condition.equality().into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
            let usable =
                sides.find(|(own, other)| reads_only(own, Lookup::ROW) && reads_only(other, Lookup::ARGUMENTS));
            usable.map(|(own, other)| (key.push(own.clone()), probe.push(other.clone()))).is_none()
        });
        let layout = self.draft.layout(own.table.event_type);
        let tie = |(part, probe): (&Expr, &Expr)| {
            let &Expr::Column(outer) = &arguments.0[probe.column()?.slot as usize] else { return None };
            let (member, field) = (usize::from(outer.member), &layout.fields[part.column()?.slot as usize]);
            let name = self.draft.layout(self.members.get(member)?.event_type).fields[outer.slot as usize].name.clone();
            Some((KeyField { members: member..member + 1, name: Some(name) }, field.name.clone()))
        };
        let ties = is_the_search.then(|| key.iter().zip(&probe).filter_map(tie).collect());
        let reads_many_rows =
            !conditions.is_empty() || !matches!(answer, Answer::Exists | Answer::Only { is_distinct: false, .. });
        let is_steady = has_steady_answer
            && has_steady_index
            && conditions.iter().all(is_steady)
            && (reads_many_rows || arguments.0.is_empty());
        let (table, table_key, checks) =
            (layout.id.0, layout.table_key().unwrap_or_default().to_vec(), Expr::all(conditions));
        let lookup = Lookup { table, table_key, filter, key, probe, checks, answer, is_steady, index: 0 }.indexed();
        self.draft.lookups.push(TableRead { lookup: lookup.clone(), span: own.span, ties });
        Expr::Lookup(lookup, arguments.0)
    }
}
