//! Expressions, from the loosest operator to the tightest.

use nom::Parser;
use nom::branch::alt;
use nom::character::complete::{char, one_of};
use nom::combinator::{not, opt, value};
use nom::multi::{many0, many1, separated_list1};
use nom::sequence::{delimited, preceded, terminated};

use super::atom::{atom, value_type};
use super::error::{blank, expect, fail, nested, no_match};
use super::token::*;
use super::{Input, Parsed, expression, required_expression, subquery};
use crate::ast::{Expr, ExprKind, KeyPath, Operator, Select};
use crate::{Diagnostic, Span};

/// A chain such as `a + b + …` nests without parentheses, and everything that walks the tree recurses.
const MAX_HEIGHT: usize = 200;

pub fn disjunction(input: Input<'_>) -> Parsed<'_, Expr> {
    junction(input, conjunction, or_sign, ExprKind::Or)
}

fn or_sign(input: Input<'_>) -> Parsed<'_, Span> {
    alt((keyword("OR"), terminated(symbol("|"), not(char('|'))))).parse(input)
}

pub fn and_sign(input: Input<'_>) -> Parsed<'_, Span> {
    alt((keyword("AND"), symbol("&&"), symbol("&"))).parse(input)
}

fn conjunction(input: Input<'_>) -> Parsed<'_, Expr> {
    // In a pattern's WHERE, `AND` may lead on to a `[…]` list instead.
    junction(input, negation, |i| terminated(and_sign, not(equivalences)).parse(i), ExprKind::And)
}

/// A pattern's `[a, b]`, which unlike a list is compared with nothing.
pub fn equivalences(input: Input<'_>) -> Parsed<'_, Vec<KeyPath>> {
    let fields = delimited(symbol("["), separated_list1(symbol(","), key_path), symbol("]"));
    let goes_on = alt((preceded(blank, one_of("=<>![")).map(drop), any_keyword("IN IS NOT").map(drop)));
    terminated(fields, not(goes_on)).parse(input)
}

fn junction<'a>(
    input: Input<'a>,
    operand: fn(Input<'a>) -> Parsed<'a, Expr>,
    sign: fn(Input<'a>) -> Parsed<'a, Span>,
    join: fn(Vec<Expr>) -> ExprKind,
) -> Parsed<'a, Expr> {
    let (rest, first) = operand(input)?;
    let (rest, mut parts) = many0(preceded(sign, expect("a condition", operand))).parse(rest)?;
    let Some(span) = parts.last().map(|last| first.span.to(last.span)) else { return Ok((rest, first)) };
    parts.insert(0, first);
    Ok((rest, Expr { kind: join(parts), span }))
}

fn negation(input: Input<'_>) -> Parsed<'_, Expr> {
    match opt(alt((keyword("NOT"), symbol("!")))).parse(input)? {
        (rest, Some(sign)) => prefixed(rest, sign, negation, ExprKind::Not),
        (_, None) => comparison(input),
    }
}

fn prefixed<'a>(
    input: Input<'a>,
    sign: Span,
    operand: fn(Input<'a>) -> Parsed<'a, Expr>,
    wrap: fn(Box<Expr>) -> ExprKind,
) -> Parsed<'a, Expr> {
    let (rest, inner) = nested(input, expect("an expression", operand))?;
    Ok((rest, Expr { span: sign.to(inner.span), kind: wrap(Box::new(inner)) }))
}

enum Test {
    Binary(Operator, Expr),
    IsNull,
    In(Vec<Expr>),
    InSubquery(Box<Select>),
    Between(Expr, Expr),
}

fn comparison(input: Input<'_>) -> Parsed<'_, Expr> {
    let (rest, (left, left_span)) = spanned(sum).parse(input)?;
    let (rest, Some((negated, test))) = opt(test).parse(rest)? else { return Ok((rest, left)) };
    let left = Box::new(left);
    let kind = match test {
        Test::Binary(operator, right) => ExprKind::Binary(left, operator, Box::new(right)),
        Test::IsNull => ExprKind::IsNull(left),
        Test::In(choices) => ExprKind::In(left, choices),
        Test::InSubquery(select) => ExprKind::InSubquery(left, select),
        Test::Between(low, high) => ExprKind::Between(left, Box::new(low), Box::new(high)),
    };
    let span = Span { start: left_span.start, end: rest.location_offset() };
    let tested = Expr { kind, span };
    Ok((rest, if negated { Expr { kind: ExprKind::Not(Box::new(tested)), span } } else { tested }))
}

fn test(input: Input<'_>) -> Parsed<'_, (bool, Test)> {
    use Operator::*;
    let operand = |input| expect("a value", sum).parse(input);
    let signs = [
        ("->>", CausesIndirectly),
        ("->", Causes),
        ("<=", LessOrEqual),
        (">=", GreaterOrEqual),
        ("<>", NotEqual),
        ("!=", NotEqual),
        ("==", Equal),
        ("=", Equal),
        ("<", Less),
        (">", Greater),
    ];
    if let (rest, Some(operator)) = opt(|i| sign(&signs, i)).parse(input)? {
        return operand(rest).map(|(rest, right)| (rest, (false, Test::Binary(operator, right))));
    }
    let negated = || opt(keyword("NOT")).map(|not| not.is_some());
    let truth = spanned(|i| choice(&[("TRUE", true), ("FALSE", false)], i));
    let state = alt((
        keyword("NULL").map(|_| (false, Test::IsNull)),
        preceded(keywords("DISTINCT", "FROM"), operand).map(|right| (false, Test::Binary(IsDistinctFrom, right))),
        truth.map(|(truth, span)| (true, Test::Binary(IsDistinctFrom, Expr { kind: ExprKind::Bool(truth), span }))),
    ));
    let is = preceded(keyword("IS"), (negated(), expect("`NULL`, `TRUE`, `FALSE` or `DISTINCT FROM`", state)));
    let words = [
        ("IN", InList),
        ("LIKE", Like),
        ("ILIKE", ILike),
        ("REGEXP", Regexp),
        ("BEFORE", Before),
        ("OVERLAPS", Overlaps),
    ];
    let worded = alt((
        preceded((keyword("IN"), not((symbol("("), symbol("(")))), subquery).map(Test::InSubquery),
        preceded((keyword("IN"), symbol("(")), list_until_parenthesis("a value", expression)).map(Test::In),
        (keyword("BETWEEN"), operand, expect("`AND`", and_sign), operand).map(|(_, a, _, b)| Test::Between(a, b)),
        (|i| choice(&words, i), operand).map(|(operator, right)| Test::Binary(operator, right)),
    ));
    alt((is.map(|(negated, (inverts, test))| (negated != inverts, test)), (negated(), worded))).parse(input)
}

fn sign<'a>(signs: &[(&'static str, Operator)], input: Input<'a>) -> Parsed<'a, Operator> {
    let (input, ()) = blank(input)?;
    match signs.iter().find(|(text, _)| input.starts_with(text)) {
        Some((text, operator)) => value(*operator, symbol(text)).parse(input),
        None => no_match(input),
    }
}

pub fn sum(input: Input<'_>) -> Parsed<'_, Expr> {
    chain(input, product, &[("+", Operator::Add), ("-", Operator::Subtract), ("||", Operator::Concat)])
}

fn product(input: Input<'_>) -> Parsed<'_, Expr> {
    chain(input, unary, &[("*", Operator::Multiply), ("/", Operator::Divide), ("%", Operator::Remainder)])
}

fn chain<'a>(
    input: Input<'a>,
    operand: fn(Input<'a>) -> Parsed<'a, Expr>,
    signs: &[(&'static str, Operator)],
) -> Parsed<'a, Expr> {
    let (mut input, (mut left, first)) = spanned(operand).parse(input)?;
    let mut height = None;
    while let (rest, Some(operator)) = opt(preceded(not(symbol("->")), |i| sign(signs, i))).parse(input)? {
        let (rest, right) = expect("a value", operand).parse(rest)?;
        let span = Span { start: first.start, end: rest.location_offset() };
        height = Some(1 + height.unwrap_or_else(|| left.height()).max(right.height()));
        if height > Some(MAX_HEIGHT) {
            return too_high(right.span);
        }
        left = Expr { kind: ExprKind::Binary(Box::new(left), operator, Box::new(right)), span };
        input = rest;
    }
    Ok((input, left))
}

fn unary(input: Input<'_>) -> Parsed<'_, Expr> {
    if let (rest, Some((atom, span))) = opt(spanned(atom)).parse(input)? {
        return suffixed(rest, atom, span);
    }
    let (rest, minus) = symbol("-").parse(input)?;
    prefixed(rest, minus, unary, ExprKind::Negate)
}

/// `.field`, `[index]` and `::type`.
fn suffixed<'a>(mut input: Input<'a>, mut inner: Expr, first: Span) -> Parsed<'a, Expr> {
    let mut height = None;
    loop {
        let (rest, kind) = if let (rest, Some(path)) = opt(many1(preceded(char('.'), name))).parse(input)? {
            (rest, ExprKind::Member(Box::new(inner), path))
        } else if let (rest, Some(_)) = opt(symbol("[")).parse(input)? {
            let (rest, index) = terminated(required_expression, expect("`]`", symbol("]"))).parse(rest)?;
            height = height.max(Some(index.height())).filter(|_| height.is_some());
            (rest, ExprKind::Index(Box::new(inner), Box::new(index)))
        } else if let (rest, Some(to)) = opt(preceded(symbol("::"), value_type)).parse(input)? {
            (rest, ExprKind::Cast(Box::new(inner), to))
        } else {
            return Ok((input, inner));
        };
        (input, inner) = (rest, Expr { kind, span: Span { start: first.start, end: rest.location_offset() } });
        height = Some(height.map_or_else(|| inner.height(), |below: usize| below + 1));
        if height > Some(MAX_HEIGHT) {
            return too_high(inner.span);
        }
    }
}

fn too_high<'a, T>(span: Span) -> Parsed<'a, T> {
    fail(Diagnostic::error(span, format!("this expression is nested deeper than the limit of {MAX_HEIGHT} operators")))
}
