//! Window definitions and sort keys.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{not, opt, peek};
use nom::sequence::{delimited, preceded, terminated};

use super::duration::duration;
use super::error::expect;
use super::token::*;
use super::{Input, Parsed, expression};
use crate::ast::*;

pub fn sort_keys(input: Input<'_>) -> Parsed<'_, Vec<SortKey>> {
    let key = |input| {
        let direction = |i| choice(&[("ASC ASCENDING", false), ("DESC DESCENDING", true)], i);
        let nulls = preceded(keyword("NULLS"), |i| choice(&[("FIRST", true), ("LAST", false)], i));
        (expression, opt(direction), opt(nulls))
            .map(|(key, down, first)| SortKey { key, descending: down == Some(true), nulls_first: first == Some(true) })
            .parse(input)
    };
    list("something to sort by", key).parse(input)
}

pub fn over(input: Input<'_>) -> Parsed<'_, Over> {
    let named =
        preceded(not(clause_start), name).map(|base| Over { span: base.span, base: Some(base), ..Over::default() });
    preceded(keyword("OVER"), alt((definition, named))).parse(input)
}

pub fn definition(input: Input<'_>) -> Parsed<'_, Over> {
    let base = preceded(not(any_keyword("PARTITION ORDER ROWS RANGE GROUPS")), name);
    let partition_by = preceded((keyword("PARTITION"), expect("`BY`", keyword("BY"))), list("a key", expression));
    let order_by = preceded(clause("ORDER", expect("`BY`", keyword("BY"))), sort_keys);
    let body = (opt(base), opt(partition_by), opt(order_by), opt(frame));
    let end = expect("`PARTITION BY`, `ORDER BY`, `ROWS`, `RANGE` or `)`, in that order", symbol(")"));
    let (rest, ((base, partition_by, order_by, frame), span)) =
        spanned(delimited(symbol("("), body, end)).parse(input)?;
    let (partition_by, order_by) = (partition_by.unwrap_or_default(), order_by.unwrap_or_default());
    Ok((rest, Over { base, partition_by, order_by, frame, span }))
}

fn frame(input: Input<'_>) -> Parsed<'_, Frame> {
    let units = [("ROWS", FrameUnit::Rows), ("RANGE", FrameUnit::Range), ("GROUPS", FrameUnit::Groups)];
    let between = (preceded(keyword("BETWEEN"), bound), preceded(expect("`AND`", keyword("AND")), bound));
    let bounds = alt((between, bound.map(|start| (start, Bound::CurrentRow))));
    let excluded = alt((
        keywords("CURRENT", "ROW").map(|_| Some(Exclude::CurrentRow)),
        keywords("NO", "OTHERS").map(|_| None),
        |i| choice(&[("GROUP", Some(Exclude::Group)), ("TIES", Some(Exclude::Ties))], i),
    ));
    let exclude = preceded(keyword("EXCLUDE"), expect("`CURRENT ROW`, `GROUP`, `TIES` or `NO OTHERS`", excluded));
    spanned((|i| choice(&units, i), bounds, opt(exclude)))
        .map(|((unit, (start, end), exclude), span)| Frame { unit, start, end, exclude: exclude.flatten(), span })
        .parse(input)
}

fn bound(input: Input<'_>) -> Parsed<'_, Bound> {
    let literal = spanned(alt((duration.map(ExprKind::Duration), preceded(peek(number), numeric_literal))));
    let distance = alt((keyword("UNBOUNDED").map(|_| None), literal.map(|(kind, span)| Some(Expr { kind, span }))));
    let side = expect("`PRECEDING` or `FOLLOWING`", |i| choice(&[("PRECEDING", true), ("FOLLOWING", false)], i));
    let distant =
        (distance, side).map(|(by, is_before)| if is_before { Bound::Preceding(by) } else { Bound::Following(by) });
    let current = terminated(keyword("CURRENT"), expect("`ROW`", keyword("ROW"))).map(|_| Bound::CurrentRow);
    expect("a number, a duration, `UNBOUNDED` or `CURRENT ROW`", alt((current, distant))).parse(input)
}
