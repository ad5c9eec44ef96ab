//! `WITH`, subqueries in `FROM`, `UNION ALL` and `MATCH_RECOGNIZE`. Each `SELECT` and row pattern in them is a part of the
//! statement: a plan of its own, whose rows are the events of a private type.

use std::mem::take;
use std::sync::Arc;

use epl::ast::{self, Item, Name, Origin};
use epl::{Diagnostic, Span};

use super::draft::{Draft, date};
use super::output::rename;
use super::select::{self, Destination};
use super::slips::clauses_after_a_union;
use super::{Planned, question, refuse, row_pattern};
use crate::plan::{Plan, Role, SourcePlan, TypeId, Visibility};
use crate::time::NEVER;
use crate::value::Shape;

const MOST_PARTS: usize = 256;

struct Composer<'d, 'a> {
    draft: &'d mut Draft<'a>,
    parts: Vec<Plan>,
    expires: i64,
}

/// The type that the branches of a subquery make together.
struct Rows<'n> {
    id: TypeId,
    /// As in `WITH name (columns)`.
    renamed: &'n [Name],
    /// Their places among the parts.
    branches: Vec<usize>,
}

pub fn plan(draft: &mut Draft, select: &ast::Select) -> Planned<Plan> {
    let mut dates = std::iter::once(select).chain(&select.union).flat_map(|branch| &branch.expires_on);
    let (expires_on, again) = (dates.next(), dates.next());
    if let Some(again) = again {
        return refuse(again.span, "a statement expires only once");
    }
    let mut composer = Composer { draft, parts: Vec::new(), expires: expires_on.map_or(Ok(NEVER), date)? };
    let plan = if select.union.is_empty() {
        composer.within(select, |composer| composer.branch(select, Destination::Listeners))?
    } else {
        let name = Name { text: "union".to_owned(), span: select.sources[0].event_type.span };
        let (mut branches, mut whole) = (select.clone(), all_of(name.clone(), select));
        if composer.draft.is_question {
            question::order_whole_union(composer.draft, &mut branches, &mut whole);
        }
        let id = composer.rows_of(&name, &[], &branches, true)?;
        composer.select(&whole, &[id], Destination::Listeners)?
    };
    let parts = composer.parts.into_iter().map(Arc::new).collect();
    draft.delayed_types.clear();
    Ok(Plan { parts, private_types: take(&mut draft.private_types), ..plan })
}

/// `SELECT * FROM name`, to where the statement's rows go.
fn all_of(name: Name, statement: &ast::Select) -> ast::Select {
    let projection = ast::Projection {
        into: statement.projection.into.clone(),
        distinct: false,
        items: vec![Item::All(None, name.span)],
    };
    ast::Select { projection, sources: vec![ast::Source::of(name, Origin::Type)], ..ast::Select::default() }
}

impl Composer<'_, '_> {
    /// With the names of its `WITH` in reach.
    fn within<T>(&mut self, select: &ast::Select, plan: impl FnOnce(&mut Self) -> Planned<T>) -> Planned<T> {
        let outer = self.draft.commons.len();
        for ast::Common { name, columns, select } in &select.with {
            if self.draft.commons[outer..].iter().any(|(known, _)| known.is(&name.text)) {
                return refuse(name.span, format!("WITH names `{}` twice", name.text));
            }
            let id = self.rows_of(name, columns, select, false)?;
            self.draft.commons.push((name.clone(), id));
            warn_of_recursion(self.draft, name, select);
        }
        let planned = plan(self);
        self.draft.commons.truncate(outer);
        planned
    }

    fn rows_of(&mut self, name: &Name, renamed: &[Name], select: &ast::Select, may_expire: bool) -> Planned<TypeId> {
        let mut rows = Rows { id: self.draft.private_type(name, Visibility::Private), renamed, branches: Vec::new() };
        self.add_branches(select, &mut rows, may_expire)?;
        // All run at the depth of the deepest, so that their rows come in their order.
        let mut reads: Vec<_> = rows.branches.iter().flat_map(|at| self.parts[*at].reads.iter().copied()).collect();
        reads.sort_unstable();
        reads.dedup();
        rows.branches.iter().for_each(|at| self.parts[*at].reads = reads.clone());
        Ok(rows.id)
    }

    fn add_branches(&mut self, select: &ast::Select, rows: &mut Rows, may_expire: bool) -> Planned<()> {
        if let Some(date) = select.expires_on.as_ref().filter(|_| !may_expire) {
            return Err(Diagnostic::error(date.span, "a subquery ends with its statement").help("put EXPIRES_ON last"));
        }
        self.draft.warnings.extend(clauses_after_a_union(self.draft.source, select));
        self.within(select, |composer| {
            composer.add_branch(select, rows)?;
            select
                .union
                .iter()
                .try_for_each(|branch| composer.add_branches(branch, rows, may_expire && branch.union.is_empty()))
        })
    }

    fn add_branch(&mut self, select: &ast::Select, rows: &mut Rows) -> Planned<()> {
        let (first, span) = (
            rows.branches.first().map(|at| self.parts[*at].output.shape().cloned()),
            select.sources[0].event_type.span,
        );
        let renamed = (!rows.renamed.is_empty()).then(|| Shape::of(rows.renamed.iter().map(|name| &*name.text)));
        let columns = first.clone().unwrap_or(renamed);
        let plan = self.branch(select, Destination::Subquery(rows.id, columns.as_ref()))?;
        match (&first, plan.output.shape()) {
            (None, Some(shape)) => self.draft.layout_mut(rows.id).fix_columns(shape),
            (Some(None), Some(_)) => {
                return Err(Diagnostic::error(
                    span,
                    "the first branch has `*` of an undeclared type, and this one has not",
                )
                .help("list the columns in both"));
            }
            _ => {}
        }
        let holds_back = |own: &Arc<SourcePlan>| {
            !(own.slides() || own.is_unwindowed()) || self.draft.delayed_types.contains(&own.event_type)
        };
        if plan.output.grouping.is_none() && plan.lone_source().is_some_and(holds_back) {
            self.draft.delayed_types.push(rows.id);
        }
        let (with, union) = Default::default();
        let projection = ast::Projection { into: None, ..select.projection.clone() };
        let text = ast::Select { with, union, projection, ..select.clone() }.to_string();
        rows.branches.push(self.parts.len());
        self.add_part(Plan { text, ..plan }, span)
    }

    fn add_part(&mut self, mut plan: Plan, span: Span) -> Planned<()> {
        let Some(place) = u8::try_from(self.parts.len()).ok() else {
            return refuse(
                span,
                format!("this statement has more subqueries and branches than the limit of {MOST_PARTS}"),
            );
        };
        self.draft.complete(&mut plan);
        self.parts.push(Plan { role: Role::Part(place), ..plan });
        Ok(())
    }

    fn matches_of(&mut self, source: &ast::Source, recognition: &ast::Recognition) -> Planned<TypeId> {
        let input = self.type_of(&recognition.input)?;
        let name = source.alias.clone().unwrap_or(Name { text: "MATCH_RECOGNIZE".to_owned(), span: recognition.span });
        let id = self.draft.private_type(&name, Visibility::Private);
        let renamed = (!source.columns.is_empty()).then(|| Shape::of(source.columns.iter().map(|name| &*name.text)));
        let mut plan = row_pattern::plan(self.draft, recognition, input, self.expires)?;
        renamed.iter().try_for_each(|names| rename(&mut plan.output, names, name.span))?;
        plan.output.shape().into_iter().for_each(|shape| self.draft.layout_mut(id).fix_columns(shape));
        self.draft.delayed_types.push(id);
        let produces = Some((id, self.draft.layout(id).name.clone()));
        self.add_part(Plan { produces, text: recognition.to_string(), ..plan }, recognition.span).map(|()| id)
    }

    fn branch(&mut self, select: &ast::Select, destination: Destination) -> Planned<Plan> {
        let types = select.sources.iter().map(|source| self.type_of(source)).collect::<Planned<Vec<_>>>()?;
        let patterns = select.sources.iter().filter_map(ast::Source::recognition);
        self.draft.warnings.extend(patterns.filter_map(|own| row_pattern::of_classifiers(select, own)));
        self.select(select, &types, destination)
    }

    fn select(&mut self, select: &ast::Select, types: &[TypeId], destination: Destination) -> Planned<Plan> {
        let batched = self.draft.is_question.then(|| question::as_batches(self.draft, select, types)).transpose()?;
        select::plan(self.draft, batched.as_ref().unwrap_or(select), types, destination, self.expires)
    }

    fn type_of(&mut self, source: &ast::Source) -> Planned<TypeId> {
        let name = source.alias.as_ref().unwrap_or(&source.event_type);
        match &source.origin {
            Origin::Type => self.draft.source_type(&source.event_type),
            Origin::Subquery(select) => self.rows_of(name, &source.columns, select, false),
            Origin::Matches(recognition) => self.matches_of(source, recognition),
            Origin::Unnest { has_ordinality, .. } => elements_type(self.draft, source, *has_ordinality),
        }
    }
}

/// The type of an `UNNEST`'s rows.
pub fn elements_type(draft: &mut Draft, source: &ast::Source, has_ordinality: bool) -> Planned<TypeId> {
    if let Some(extra) = source.columns.get(1 + usize::from(has_ordinality)) {
        return Err(Diagnostic::error(extra.span, "UNNEST gives one column, and WITH ORDINALITY one more")
            .help("name the element, and read its fields as `element.field`"));
    }
    let name = source.alias.as_ref().unwrap_or(&source.event_type);
    let named = |at: usize, otherwise| source.columns.get(at).map_or(otherwise, |column| &*column.text);
    let columns = [Some(named(0, &name.text)), has_ordinality.then(|| named(1, "ordinality"))];
    let id = draft.private_type(name, Visibility::Elements);
    draft.layout_mut(id).fix_columns(&Shape::of(columns.into_iter().flatten()));
    Ok(id)
}

/// Inside its own definition, a name is still the event type's.
fn warn_of_recursion(draft: &mut Draft, name: &Name, select: &ast::Select) {
    let later = select.union.iter().flat_map(|branch| &branch.sources);
    if let Some(own) = later.into_iter().find(|own| own.origin == Origin::Type && own.event_type.is(&name.text)) {
        let warning = Diagnostic::warning(
            own.event_type.span,
            format!("this is the event type `{}`, since WITH is never recursive", name.text),
        );
        draft.warnings.push(warning.help("give the WITH another name"));
    }
}
