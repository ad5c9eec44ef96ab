//! LiSEP's `SELECT` statements.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{not, opt, peek};
use nom::multi::many0;
use nom::sequence::{preceded, terminated};

use super::error::{blank, expect, fail};
use super::expr::{expr, required_expr, sum};
use super::token::*;
use super::{Input, Parsed};
use crate::ast::*;
use crate::{Diagnostic, nearest};

pub fn select(input: Input<'_>) -> Parsed<'_, Select> {
    let (rest, projection) = projection(input)?;
    let (rest, early_order) = opt(order_by).parse(rest)?;
    let (rest, _) = expect("`,` or `FROM`", clause("FROM", blank)).parse(rest)?;
    let mut expires_on = None;
    let (rest, sources) = sources(rest, &mut expires_on)?;
    let (rest, joins) = many0(join).parse(rest)?;
    let (rest, condition) = opt(clause("WHERE", required_expr)).parse(rest)?;
    let (rest, group_by) = opt(clause("GROUP", preceded(by, list("an expression", expr)))).parse(rest)?;
    let (rest, having) = opt(clause("HAVING", required_expr)).parse(rest)?;
    let (rest, once) = opt(once).parse(rest)?;
    let (rest, order_by) = if early_order.is_some() { (rest, early_order) } else { opt(order_by).parse(rest)? };
    let (rest, limit) = opt(clause("LIMIT", count)).parse(rest)?;
    let (rest, ()) = expiry(rest, &mut expires_on)?;
    // These are large, and a script may have thousands of statements.
    let (mut sources, mut joins) = (sources, joins);
    sources.shrink_to_fit();
    joins.shrink_to_fit();
    let (group_by, order_by) = (group_by.unwrap_or_default(), order_by.unwrap_or_default());
    Ok((rest, Select { projection, sources, joins, condition, group_by, having, once, order_by, limit, expires_on }))
}

fn by(input: Input<'_>) -> Parsed<'_, crate::Span> {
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
    let label = expect("a column name", alt((name, text.map(|(text, span)| Name { text, span }))));
    alt((
        spanned(terminated(opt(terminated(type_name, symbol("."))), symbol("*"))).map(|(of, span)| Item::All(of, span)),
        (expr, opt(preceded(keyword("AS"), label))).map(|(expr, label)| Item::Expr(expr, label)),
    ))
    .parse(input)
}

fn order_by(input: Input<'_>) -> Parsed<'_, Vec<SortKey>> {
    let key = |input| {
        let direction = |i| choice(&[("ASC ASCENDING", false), ("DESC DESCENDING", true)], i);
        (expr, opt(direction))
            .map(|(key, descending)| SortKey { key, descending: descending == Some(true) })
            .parse(input)
    };
    clause("ORDER", preceded(by, list("something to sort by", key))).parse(input)
}

pub fn once(input: Input<'_>) -> Parsed<'_, Once> {
    let per = opt(preceded(keyword("PER"), list("a key", expr))).map(Option::unwrap_or_default);
    let body = (per, expect("`WITHIN`", clause("WITHIN", required_duration)));
    clause("ONCE", body).map(|(per, within)| Once { per, within }).parse(input)
}

fn expiry<'a>(input: Input<'a>, expires_on: &mut Option<Date>) -> Parsed<'a, ()> {
    match opt(clause("EXPIRES_ON", date)).parse(input)? {
        (_, Some(date)) if expires_on.is_some() => fail(Diagnostic::error(date.span, "a statement expires only once")),
        (rest, date) => {
            *expires_on = expires_on.take().or(date);
            Ok((rest, ()))
        }
    }
}

fn sources<'a>(mut input: Input<'a>, expires_on: &mut Option<Date>) -> Parsed<'a, Vec<Source>> {
    let mut sources = Vec::new();
    let mut joined = None;
    loop {
        let (rest, mut source) = expect("an event type", source).parse(input)?;
        let (rest, ()) = expiry(rest, expires_on)?;
        let (rest, join) = match joined {
            Some(kind) => on(rest, kind).map(|(rest, on)| (rest, Some((kind, on))))?,
            None => (rest, None),
        };
        source.join = join;
        sources.push(source);
        let (rest, ()) = expiry(rest, expires_on)?;
        match opt(alt((sql_join.map(Some), list_comma.map(|_| None)))).parse(rest)? {
            (rest, Some(next)) => (input, joined) = (rest, next),
            (rest, None) => return Ok((rest, sources)),
        }
    }
}

fn sql_join(input: Input<'_>) -> Parsed<'_, JoinKind> {
    let kind = |i| choice(&[("INNER", JoinKind::Inner), ("LEFT", JoinKind::Left), ("CROSS", JoinKind::Cross)], i);
    let words = (opt(symbol(",")), opt(terminated(kind, opt(keyword("OUTER")))), keyword("JOIN"));
    words.map(|(_, kind, _)| kind.unwrap_or(JoinKind::Inner)).parse(input)
}

fn on(input: Input<'_>, kind: JoinKind) -> Parsed<'_, Option<Expr>> {
    match kind {
        JoinKind::Cross => Ok((input, None)),
        _ => expect("`ON`", clause("ON", required_expr)).map(Some).parse(input),
    }
}

fn join(input: Input<'_>) -> Parsed<'_, Join> {
    let kinds = [("INNER_JOIN", JoinKind::Inner), ("LEFT_JOIN", JoinKind::Left), ("CROSS_JOIN", JoinKind::Cross)];
    let side = |input| {
        (expect("a source's alias", preceded(not(keyword("ON")), type_name)), opt(explicit_alias))
            .map(|(source, renamed)| JoinSide { source, renamed })
            .parse(input)
    };
    let (rest, (_, kind, left, _, right)) =
        (opt(symbol(",")), |i| choice(&kinds, i), side, opt(symbol(",")), side).parse(input)?;
    on(rest, kind).map(|(rest, on)| (rest, Join { kind, left, right, on }))
}

fn explicit_alias(input: Input<'_>) -> Parsed<'_, Name> {
    preceded(keyword("AS"), expect("an alias", name)).parse(input)
}

fn alias(input: Input<'_>) -> Parsed<'_, Name> {
    alt((explicit_alias, preceded(not(clause_start), name))).parse(input)
}

fn source(input: Input<'_>) -> Parsed<'_, Source> {
    let (rest, (event_type, alias)) = (type_name, opt(alias)).parse(input)?;
    // `FROM R BTCH 5`: the misspelt keyword has been taken for an alias.
    if let Some(alias) = &alias
        && let Some(meant) = nearest(&alias.text, RESERVED.split_whitespace())
        && preceded(not(clause_start), alt((number.map(drop), name.map(drop)))).parse(rest).is_ok()
    {
        let message = format!("`{}` is not a keyword", alias.text);
        return fail(Diagnostic::error(alias.span, message).help(format!("did you mean `{meant}`?")));
    }
    let (rest, (window, filter)) = (opt(window), opt(clause("FILTER", required_expr))).parse(rest)?;
    Ok((rest, Source { event_type, alias, window, filter, join: None }))
}

fn window(input: Input<'_>) -> Parsed<'_, Window> {
    let per = preceded(keyword("PER"), (required_expr, many0(another_key), opt(clause("IDLE", required_duration))));
    let excluding = preceded(keyword("EXCLUDING"), expect("`CURRENT`", keyword("CURRENT")));
    let (rest, ((kind, per, excluding), span)) = spanned((window_kind, opt(per), opt(excluding))).parse(input)?;
    let (per, idle) = per.map_or((Vec::new(), None), |(first, more, idle)| ([vec![first], more].concat(), idle));
    Ok((rest, Window { kind, per, idle, excluding_current: excluding.is_some(), span }))
}

/// After `PER k,` a name starts the next source if an alias or a window follows it.
fn another_key(input: Input<'_>) -> Parsed<'_, Expr> {
    let implicit_alias = preceded(not(any_keyword("IDLE EXCLUDING AND OR NOT IS IN LIKE REGEXP BETWEEN")), alias);
    let follower = alt((any_keyword("BATCH WHEN LAST TUMBLE HOP SESSION").map(drop), implicit_alias.map(drop)));
    let next_source = (not(any_keyword("CASE NOT")), type_name, peek(follower));
    preceded((list_comma, not(next_source)), required_expr).parse(input)
}

fn window_kind(input: Input<'_>) -> Parsed<'_, WindowKind> {
    let hop = (required_duration, expect("`EVERY`", keyword("EVERY")), required_duration);
    alt((
        preceded(keyword("BATCH"), count).map(WindowKind::Batch),
        preceded(keyword("WHEN"), when),
        preceded(keyword("LAST"), alt((duration.map(WindowKind::LastTime), count.map(WindowKind::LastCount)))),
        preceded(keyword("TUMBLE"), required_duration).map(WindowKind::Tumble),
        preceded(keyword("HOP"), hop).map(|(length, _, every)| WindowKind::Hop { length, every }),
        preceded(keyword("SESSION"), required_duration).map(WindowKind::Session),
    ))
    .parse(input)
}

fn when(input: Input<'_>) -> Parsed<'_, WindowKind> {
    let range = alt((
        (keyword("WITHIN"), date, expect("`AND`", keyword("AND")), date).map(|(_, a, _, b)| (Some(a), Some(b))),
        preceded(keyword("STARTING_FROM"), date).map(|from| (Some(from), None)),
        preceded(keyword("ENDING_ON"), date).map(|until| (None, Some(until))),
    ));
    let range = expect("`WITHIN`, `STARTING_FROM` or `ENDING_ON`", range);
    (count, range, opt(preceded(keyword("USING"), expect("a field", sum))))
        .map(|(size, (from, until), using)| WindowKind::When { size, from, until, using })
        .parse(input)
}
