//! What is asked once: a `SELECT` over tables, and a condition on rows.
//!
//! Such a `SELECT` is planned as any other. Its first table is read as a stream, and its streams as batches that only the end
//! of input releases.

use epl::ast::{self, Body, Name, Origin, Statement};
use epl::{Diagnostic, Span};

use super::bind::Binder;
use super::draft::Draft;
use super::slips::clauses_after_a_union;
use super::{Planned, refuse};
use crate::expr::Expr;
use crate::plan::{Catalog, Layout, TypeId, Visibility};

pub fn check(statements: &[Statement]) -> Planned<()> {
    let is_plain = |own: &Statement| matches!(&own.body, Body::Select(select) if select.projection.into.is_none());
    match statements.iter().enumerate().find(|(at, own)| *at > 0 || !is_plain(own)) {
        None if !statements.is_empty() => Ok(()),
        other => {
            refuse(other.map_or(Span::default(), |(_, own)| own.span), "a query is one SELECT, and changes nothing")
        }
    }
}

/// One branch, whose sources have these types.
pub fn as_batches(draft: &Draft, select: &ast::Select, types: &[TypeId]) -> Planned<ast::Select> {
    let windows = select.sources.iter().filter_map(|own| own.window.as_ref().map(|own| own.span));
    let patterns = select.sources.iter().filter_map(|own| own.recognition().map(|own| own.span));
    let timed = select.once.iter().map(|once| once.within.span).chain(select.expires_on.iter().map(|date| date.span));
    if let Some(span) = windows.chain(patterns).chain(timed).next() {
        return refuse(span, "a query reads all rows at once, so it has no window, pattern, ONCE or EXPIRES_ON");
    }
    let mut select = select.clone();
    for (at, (source, id)) in select.sources.iter_mut().zip(types).enumerate() {
        let (layout, span) = (draft.layout(*id), source.event_type.span);
        if layout.is_public() && layout.table_key().is_none() {
            let tables = draft.catalog.layouts.values().filter(|own| own.table_key().is_some()).map(|own| &*own.name);
            let error = Diagnostic::error(span, format!("`{}` is not a table", source.event_type.text));
            let help = "a query reads tables; to keep each key's latest event, INSERT INTO one";
            return Err(error.help(help).suggest(&source.event_type.text, tables));
        } else if layout.visibility == Visibility::Private || (at == 0 && source.origin == Origin::Type) {
            let (kind, (per, idle, offset)) = (ast::WindowKind::Batch(u64::MAX), Default::default());
            source.window =
                Some(ast::Window { kind, per, idle, offset, excluding_current: false, including_empty: false, span });
        }
    }
    Ok(select)
}

/// As in SQL, `ORDER BY` and `LIMIT` after a `UNION ALL` act on all its rows. This moves them to the `SELECT` of those.
pub fn order_whole_union(draft: &Draft, union: &mut ast::Select, whole: &mut ast::Select) {
    if clauses_after_a_union(draft.source, union).is_some()
        && let Some(last) = union.union.last_mut()
    {
        (whole.order_by, whole.limit) = (std::mem::take(&mut last.order_by), last.limit.take());
    }
}

/// Gives the slots of the fields that it reads too, and its warnings.
pub fn plan_condition(catalog: &Catalog, text: &str) -> Planned<(Expr, Layout, Vec<Diagnostic>)> {
    let (written, mut draft) = (epl::parse_condition(text)?, Draft::new(catalog, text, false));
    let name = Name { text: "the row".to_owned(), span: written.span };
    draft.is_question = true;
    let id = draft.private_type(&name, Visibility::Private);
    let condition = Binder::of_one(&mut draft, &name, id).condition(&written)?;
    if let Some(span) = draft.lookups.iter().map(|own| own.span).chain(draft.fired.iter().map(|own| own.1)).next() {
        return refuse(span, "this condition can read only its row");
    }
    Ok((condition, draft.layout(id).clone(), draft.warnings))
}
