//! What follows `FROM`: sources, their windows and their joins.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{not, opt, peek};
use nom::multi::{many0, separated_list1};
use nom::sequence::{delimited, preceded, terminated};

use super::duration::{duration, required_duration, required_period};
use super::error::{expect, fail, no_match, set};
use super::expr::sum;
use super::token::*;
use super::{Input, Parsed, required_expression, row_pattern, subquery};
use crate::ast::*;
use crate::{Diagnostic, nearest};

pub fn expiry<'a>(input: Input<'a>, expires_on: &mut Option<Date>) -> Parsed<'a, ()> {
    match opt(clause("EXPIRES_ON", date)).parse(input)? {
        (_, Some(date)) if expires_on.is_some() => fail(Diagnostic::error(date.span, "a statement expires only once")),
        (rest, date) => {
            *expires_on = expires_on.take().or(date);
            Ok((rest, ()))
        }
    }
}

pub fn sources<'a>(mut input: Input<'a>, expires_on: &mut Option<Date>) -> Parsed<'a, Vec<Source>> {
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
        _ => expect("`ON`", clause("ON", required_expression)).map(Some).parse(input),
    }
}

pub fn join(input: Input<'_>) -> Parsed<'_, Join> {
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
    alt((explicit_alias, preceded((not(clause_start), not(soft_clause_start)), name))).parse(input)
}

pub fn column_names(input: Input<'_>) -> Parsed<'_, Vec<Name>> {
    let names = delimited(symbol("("), separated_list1(symbol(","), name), symbol(")"));
    opt(names).map(Option::unwrap_or_default).parse(input)
}

fn unnest(input: Input<'_>) -> Parsed<'_, Origin> {
    let list = delimited(
        (opt(keyword("LATERAL")), keyword("UNNEST"), symbol("(")),
        required_expression,
        expect("`)`", symbol(")")),
    );
    (list, opt(keywords("WITH", "ORDINALITY")))
        .map(|(list, ordinality)| Origin::Unnest { list: Box::new(list), has_ordinality: ordinality.is_some() })
        .parse(input)
}

fn origin(input: Input<'_>) -> Parsed<'_, (Name, Origin)> {
    let made = spanned(alt((
        subquery.map(|select| ("subquery", Origin::Subquery(select))),
        unnest.map(|own| ("unnest", own)),
    )));
    let made = made.map(|((word, origin), span)| (Name { text: word.to_owned(), span }, origin));
    alt((made, type_name.map(|name| (name, Origin::Type)))).parse(input)
}

fn source(input: Input<'_>) -> Parsed<'_, Source> {
    let (rest, (event_type, origin)) = origin(input)?;
    let (rest, source) = after_origin(rest, event_type, origin)?;
    let (rest, Some(span)) = opt(row_pattern::start).parse(rest)? else { return Ok((rest, source)) };
    let event_type = source.event_type.clone();
    let (rest, recognition) = row_pattern::recognition(rest, source, span)?;
    after_origin(rest, event_type, Origin::Matches(Box::new(recognition)))
}

fn after_origin(input: Input<'_>, event_type: Name, origin: Origin) -> Parsed<'_, Source> {
    let (rest, alias) = opt(preceded(not(row_pattern::start), alias)).parse(input)?;
    let (rest, columns) =
        if alias.is_some() && origin != Origin::Type { column_names(rest)? } else { (rest, Vec::new()) };
    // `FROM R BTCH 5`: the misspelt keyword has been taken for an alias.
    if let Some(alias) = &alias
        && let Some(meant) = nearest(&alias.text, RESERVED.split_whitespace())
        && preceded(
            (not(clause_start), not(soft_clause_start), not(row_pattern::start)),
            alt((number.map(drop), name.map(drop))),
        )
        .parse(rest)
        .is_ok()
    {
        let message = format!("`{}` is not a keyword", alias.text);
        return fail(Diagnostic::error(alias.span, message).help(format!("did you mean `{meant}`?")));
    }
    let (rest, (window, filter)) = (opt(window), opt(clause("FILTER", required_expression))).parse(rest)?;
    Ok((rest, Source { event_type, origin, alias, columns, window, filter, join: None }))
}

fn window(input: Input<'_>) -> Parsed<'_, Window> {
    let (mut rest, (kind, mut span)) = spanned(window_kind).parse(input)?;
    let (mut per, mut offset, mut excluding, mut including) = (None, None, None, None);
    let mut clause = |input| {
        let (rest, word) = preceded(peek(any_keyword("PER OFFSET EXCLUDING INCLUDING")), name).parse(input)?;
        let mut keys = (required_expression, many0(another_key), opt(clause("IDLE", required_duration)));
        match word.text.to_uppercase().as_str() {
            "PER" => set(&mut per, word.span, keys.parse(rest)),
            "EXCLUDING" => set(&mut excluding, word.span, expect("`CURRENT`", keyword("CURRENT")).parse(rest)),
            "INCLUDING" => set(&mut including, word.span, expect("`EMPTY`", keyword("EMPTY")).parse(rest)),
            _ if matches!(kind, WindowKind::Tumble(_) | WindowKind::Hop { .. }) => {
                set(&mut offset, word.span, required_period(rest))
            }
            _ => no_match(input),
        }
    };
    while let (after, Some(((), more))) = opt(spanned(&mut clause)).parse(rest)? {
        (rest, span) = (after, span.to(more));
    }
    let (per, idle) = per.map_or((Vec::new(), None), |(first, more, idle)| ([vec![first], more].concat(), idle));
    let (excluding_current, including_empty) = (excluding.is_some(), including.is_some());
    Ok((rest, Window { kind, per, idle, offset, excluding_current, including_empty, span }))
}

/// After `PER k,` a name starts the next source if an alias or a window follows it.
fn another_key(input: Input<'_>) -> Parsed<'_, Expr> {
    let goes_on = alt((
        any_keyword("IDLE EXCLUDING AND OR NOT IS IN LIKE REGEXP BETWEEN"),
        keywords("INCLUDING", "EMPTY"),
        terminated(keyword("OFFSET"), amount),
    ));
    let implicit_alias = preceded(not(goes_on), alias);
    let follower = alt((any_keyword("BATCH WHEN LAST TUMBLE HOP SESSION").map(drop), implicit_alias.map(drop)));
    let of_a_type = (not(any_keyword("CASE NOT")), type_name, peek(follower)).map(drop);
    let next_source =
        alt((of_a_type, (keyword("UNNEST"), symbol("(")).map(drop), (symbol("("), keyword("SELECT")).map(drop)));
    preceded((list_comma, not(next_source)), required_expression).parse(input)
}

fn window_kind(input: Input<'_>) -> Parsed<'_, WindowKind> {
    let hop = (required_period, expect("`EVERY`", keyword("EVERY")), required_period);
    alt((
        preceded(keyword("BATCH"), count).map(WindowKind::Batch),
        preceded(keyword("WHEN"), when),
        preceded(keyword("LAST"), alt((duration.map(WindowKind::LastTime), count.map(WindowKind::LastCount)))),
        preceded(keyword("TUMBLE"), required_period).map(WindowKind::Tumble),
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
