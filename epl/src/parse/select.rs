//! `SELECT` statements and subqueries.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{eof, not, opt, peek, verify};
use nom::multi::many0;
use nom::sequence::{delimited, preceded, terminated};

use super::atom::label;
use super::duration::required_duration;
use super::error::{blank, expect, fail};
use super::over::{definition, sort_keys};
use super::source::{column_names, expiry, join, sources};
use super::token::*;
use super::{Input, Parsed, expression, required_expression, subquery};
use crate::ast::*;
use crate::{Diagnostic, Span};

pub fn select(input: Input<'_>) -> Parsed<'_, Select> {
    let target =
        || opt(preceded(keyword("INSERT"), preceded(expect("`INTO`", keyword("INTO")), expect("a type", type_name))));
    let (rest, (into, with)) = (target(), opt(with)).parse(input)?;
    let (rest, into) = if into.is_none() && with.is_some() { target().parse(rest)? } else { (rest, into) };
    let (rest, mut select) =
        if into.is_some() || with.is_some() { expect("`SELECT`", union).parse(rest)? } else { union(rest)? };
    select.with.splice(..0, with.into_iter().flatten());
    select.projection.into = into;
    Ok((rest, select))
}

pub fn adapter(input: Input<'_>) -> Parsed<'_, Select> {
    let inserts = peek(keyword("INSERT"));
    preceded(keywords("ON", "INPUT"), expect("`INSERT INTO`", preceded(inserts, select))).parse(input)
}

fn with(input: Input<'_>) -> Parsed<'_, Vec<Common>> {
    let common = |input| {
        (name, column_names, expect("`AS`", keyword("AS")), expect("a `SELECT` in parentheses", subquery))
            .map(|(name, columns, _, select)| Common { name, columns, select: *select })
            .parse(input)
    };
    preceded(keyword("WITH"), list("a name", common)).parse(input)
}

fn union(input: Input<'_>) -> Parsed<'_, Select> {
    let branch = |input| alt((subquery.map(|own| *own), branch)).parse(input);
    let (rest, mut first) = branch(input)?;
    let (rest, others) = many0(preceded(keywords("UNION", "ALL"), expect("`SELECT`", branch))).parse(rest)?;
    first.union.extend(others);
    Ok((rest, first))
}

fn branch(input: Input<'_>) -> Parsed<'_, Select> {
    let (rest, projection) = preceded(peek(keyword("SELECT")), projection).parse(input)?;
    let (rest, early_order) = opt(order_by).parse(rest)?;
    if let Ok((end, _)) = alt((symbol(";").map(drop), (blank, eof).map(drop))).parse(rest) {
        let at = Span { start: rest.location_offset(), end: end.location_offset() };
        return fail(
            Diagnostic::error(at, "expected `,` or `FROM`")
                .help("rows are made of events, so every SELECT names a type after FROM"),
        );
    }
    let (rest, _) = expect("`,` or `FROM`", clause("FROM", blank)).parse(rest)?;
    let mut expires_on = None;
    let (rest, mut sources) = sources(rest, &mut expires_on)?;
    let (rest, mut joins) = many0(join).parse(rest)?;
    let (rest, condition) = opt(clause("WHERE", required_expression)).parse(rest)?;
    let (rest, group_by) = opt(clause("GROUP", preceded(by, list("an expression", expression)))).parse(rest)?;
    let (rest, having) = opt(clause("HAVING", required_expression)).parse(rest)?;
    let (rest, (windows, qualify)) = (opt(windows), opt(clause("QUALIFY", required_expression))).parse(rest)?;
    let (rest, windows) = if windows.is_some() { (rest, windows) } else { opt(self::windows).parse(rest)? };
    let (rest, once) = opt(once).parse(rest)?;
    let (rest, order_by) = if early_order.is_some() { (rest, early_order) } else { opt(order_by).parse(rest)? };
    let (rest, limit) = opt(clause("LIMIT", count)).parse(rest)?;
    let (rest, ()) = expiry(rest, &mut expires_on)?;
    // These are large, and a script may have thousands of statements.
    sources.shrink_to_fit();
    joins.shrink_to_fit();
    let (group_by, order_by, windows) =
        (group_by.unwrap_or_default(), order_by.unwrap_or_default(), windows.unwrap_or_default());
    let (with, union) = Default::default();
    Ok((
        rest,
        Select {
            with,
            projection,
            sources,
            joins,
            condition,
            group_by,
            having,
            windows,
            qualify,
            once,
            order_by,
            limit,
            expires_on,
            union,
        },
    ))
}

fn windows(input: Input<'_>) -> Parsed<'_, Vec<(Name, Over)>> {
    let named = |input| (name, preceded(expect("`AS`", keyword("AS")), expect("`(`", definition))).parse(input);
    preceded(keyword("WINDOW"), list("a window's name", named)).parse(input)
}

fn by(input: Input<'_>) -> Parsed<'_, Span> {
    expect("`BY`", keyword("BY")).parse(input)
}

pub fn projection(input: Input<'_>) -> Parsed<'_, Projection> {
    let target =
        (expect("`INTO`", keyword("INTO")), expect("a type", type_name), expect("`SELECT`", keyword("SELECT")));
    let head =
        alt((preceded(keyword("INSERT"), target).map(|(_, into, _)| Some(into)), keyword("SELECT").map(|_| None)));
    (head, opt(keyword("DISTINCT")), list("something to select", item))
        .map(|(into, distinct, items)| Projection { into, distinct: distinct.is_some(), items })
        .parse(input)
}

fn item(input: Input<'_>) -> Parsed<'_, Item> {
    let mut all = opt(spanned(terminated(opt(terminated(type_name, symbol("."))), symbol("*"))));
    if let (rest, Some((of, span))) = all.parse(input)? {
        return Ok((rest, Item::All(of, span)));
    }
    let (rest, expr) = expression(input)?;
    // Between two bare names, a comma is likelier to be missing.
    let is_bare = matches!(&expr.kind, ExprKind::Path(path) if path.len() == 1);
    let ends_item = peek(alt((boundary, sure_clause_start.map(drop))));
    let unannounced = verify(delimited(not(clause_start), name, ends_item), |own: &Name| {
        // `1_000` is no number with an alias.
        !is_bare && own.span.start > expr.span.end
    });
    let (rest, label) = opt(alt((preceded(keyword("AS"), expect("a column name", label)), unannounced))).parse(rest)?;
    Ok((rest, Item::Expr(expr, label)))
}

fn order_by(input: Input<'_>) -> Parsed<'_, Vec<SortKey>> {
    clause("ORDER", preceded(by, sort_keys)).parse(input)
}

pub fn once(input: Input<'_>) -> Parsed<'_, Once> {
    let per = opt(preceded(keyword("PER"), list("a key", expression))).map(Option::unwrap_or_default);
    let body = (per, expect("`WITHIN`", clause("WITHIN", required_duration)));
    clause("ONCE", body).map(|(per, within)| Once { per, within }).parse(input)
}
