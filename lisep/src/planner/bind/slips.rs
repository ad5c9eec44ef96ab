//! Expressions that run, and mean something else in other dialects.

use std::net::IpAddr;

use epl::ast::{self, ExprKind, Name, Operator};
use epl::{Diagnostic, Span};

use super::{Binder, Typed, instead_of_word};
use crate::expr::Expr;
use crate::value::Type;

impl Binder<'_, '_> {
    /// Backticks say that it is a field.
    pub(super) fn warn_of_foreign_word(&mut self, path: &[Name], bound: &Typed) {
        let of_variable = |name: &Name| {
            let own = &name.text;
            self.matching.as_ref()?.member_named(own)?;
            Some(format!(
                "`{own}.field` for the variable's last row, or FIRST({own}.field), COUNT({own}.*) or ARRAY_AGG({own}.field)"
            ))
        };
        if let ([name], Expr::Column(column)) = (path, &bound.expr)
            && let Some(meant) = of_variable(name).or(instead_of_word(&name.text)
                .filter(|meant| self.has_window_bounds || !meant.starts_with("WINDOW"))
                .map(str::to_owned))
            && self
                .members
                .get(usize::from(column.member))
                .is_some_and(|own| self.draft.declares(own.event_type, &name.text).is_none())
            && !self.draft.source[name.span.start..].starts_with('`')
        {
            let warning = Diagnostic::warning(name.span, format!("`{}` is read as a field", name.text));
            self.draft.warnings.push(warning.help(format!("write {meant}; if it is a field, put it in backticks")));
        }
    }

    /// For a column with no name of its own, or a key.
    pub fn warn_of_quoted_field(&mut self, expr: &ast::Expr) {
        self.draft.warnings.extend(self.doubt_of_quotes(expr, "this is the same in every row"));
    }

    /// `"k" = 'a'` compares two texts.
    pub(super) fn warn_of_quoted_name(&mut self, left: &ast::Expr, right: &ast::Expr) {
        use ExprKind::{Bool, Duration, Float, Int, Text, Timestamp};
        if [left, right]
            .iter()
            .all(|side| matches!(side.kind, Text(_) | Int(_) | Float(_) | Bool(_) | Duration(_) | Timestamp(_)))
        {
            let doubt =
                [left, right].into_iter().find_map(|side| self.doubt_of_quotes(side, "this compares two literals"));
            self.draft.warnings.extend(doubt);
        }
    }

    pub(super) fn warn_of_network(&mut self, choices: &[ast::Expr]) {
        let is_network = |text: &str| {
            text.split_once('/')
                .is_some_and(|(start, bits)| start.parse::<IpAddr>().is_ok() && bits.parse::<u8>().is_ok())
        };
        if let Some(own) = choices.iter().find(|own| matches!(&own.kind, ExprKind::Text(text) if is_network(text))) {
            let warning = Diagnostic::warning(own.span, "IN compares text, so no address is in this network");
            self.draft.warnings.push(warning.help("write IP_IN(address, ['10.0.0.0/8', …]); for the very text, use ="));
        }
    }

    pub(super) fn warn_of_part_of_a_difference(&mut self, time: &ast::Expr) {
        if let ExprKind::Binary(_, Operator::Subtract, less) = &time.kind
            && !less.contains(&|inner| matches!(inner.kind, ExprKind::Duration(_)))
            && matches!(less.kind, ExprKind::Path(_) | ExprKind::Call(_) | ExprKind::Timestamp(_))
        {
            let warning = Diagnostic::warning(time.span, "the difference of two times is a number, which has no parts");
            self.draft.warnings.push(warning.help("for seconds, write `(later - earlier) / 1 s`"));
        }
    }

    pub(super) fn warn_of_joined_lists(&mut self, sides: [&Typed; 2], span: Span) {
        if sides.iter().any(|side| side.value_type == Some(Type::List))
            && sides.iter().all(|side| side.value_type != Some(Type::Text))
        {
            let warning = Diagnostic::warning(span, "`||` makes text, even of lists");
            self.draft.warnings.push(warning.help("for one list, write CONCAT(a, b)"));
        }
    }

    fn doubt_of_quotes(&self, expr: &ast::Expr, outcome: &str) -> Option<Diagnostic> {
        let ExprKind::Text(text) = &expr.kind else { return None };
        self.draft.source[expr.span.start..].starts_with(['"', '“', '”']).then(|| {
            Diagnostic::warning(expr.span, format!("double quotes make text, so {outcome}"))
                .help(format!("a field's name goes bare or in backticks: `{text}`"))
        })
    }
}
