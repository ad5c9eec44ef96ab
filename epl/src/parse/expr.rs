//! Expressions, from the loosest operator to the tightest.

use nom::Parser;
use nom::branch::alt;
use nom::character::complete::char;
use nom::combinator::{not, opt, peek, value};
use nom::multi::{many0, many1};
use nom::sequence::{delimited, preceded, terminated};

use super::error::{blank, expect, fail, nested, no_match};
use super::token::*;
use super::{Input, Parsed};
use crate::ast::{Call, Expr, ExprKind, Operator, Type};
use crate::{Diagnostic, Span};

/// A chain such as `a + b + …` nests without parentheses, and everything that walks the tree recurses.
const MAX_HEIGHT: usize = 200;

pub fn expr(input: Input<'_>) -> Parsed<'_, Expr> {
    nested(input, |input| junction(input, conjunction, or_sign, ExprKind::Or))
}

pub fn required_expr(input: Input<'_>) -> Parsed<'_, Expr> {
    expect("an expression", expr).parse(input)
}

fn or_sign(input: Input<'_>) -> Parsed<'_, Span> {
    alt((keyword("OR"), terminated(symbol("|"), not(char('|'))))).parse(input)
}

pub fn and_sign(input: Input<'_>) -> Parsed<'_, Span> {
    alt((keyword("AND"), symbol("&&"), symbol("&"))).parse(input)
}

fn conjunction(input: Input<'_>) -> Parsed<'_, Expr> {
    // In a pattern's WHERE, `AND` may lead on to a `[…]` list instead.
    junction(input, negation, |i| terminated(and_sign, not(symbol("["))).parse(i), ExprKind::And)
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
    let is_null = delimited(keyword("IS"), negated(), expect("`NULL`", keyword("NULL")));
    let words = [("IN", InList), ("LIKE", Like), ("REGEXP", Regexp), ("BEFORE", Before), ("OVERLAPS", Overlaps)];
    let worded = alt((
        preceded((keyword("IN"), symbol("(")), list_until_parenthesis("a value", expr)).map(Test::In),
        (keyword("BETWEEN"), operand, expect("`AND`", and_sign), operand).map(|(_, a, _, b)| Test::Between(a, b)),
        (|i| choice(&words, i), operand).map(|(operator, right)| Test::Binary(operator, right)),
    ));
    alt((is_null.map(|negated| (negated, Test::IsNull)), (negated(), worded))).parse(input)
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
            let message = format!("this expression is nested deeper than the limit of {MAX_HEIGHT} operators");
            return fail(Diagnostic::error(right.span, message));
        }
        left = Expr { kind: ExprKind::Binary(Box::new(left), operator, Box::new(right)), span };
        input = rest;
    }
    Ok((input, left))
}

fn unary(input: Input<'_>) -> Parsed<'_, Expr> {
    if let (rest, Some(_)) = opt(symbol("(")).parse(input)? {
        return terminated(required_expr, expect("`)`", symbol(")"))).parse(rest);
    }
    if let (rest, Some((kind, span))) = opt(spanned(atom)).parse(input)? {
        return Ok((rest, Expr { kind, span }));
    }
    let (rest, minus) = symbol("-").parse(input)?;
    prefixed(rest, minus, unary, ExprKind::Negate)
}

fn atom(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let constants = [("NULL", None), ("TRUE", Some(true)), ("FALSE", Some(false))];
    alt((
        duration.map(ExprKind::Duration),
        preceded(not((char('-'), duration)), numeric_literal),
        text.map(|(text, _)| ExprKind::Text(text)),
        (|i| choice(&constants, i)).map(|truth| truth.map_or(ExprKind::Null, ExprKind::Bool)),
        case,
        cast,
        preceded(not(keyword("FROM")), alt((call.map(ExprKind::Call), path))),
    ))
    .parse(input)
}

fn path(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let (rest, first) = preceded(not(any_keyword("WHERE SELECT")), name).parse(input)?;
    let (rest, mut names) = many0(preceded(char('.'), name)).parse(rest)?;
    names.insert(0, first);
    Ok((rest, ExprKind::Path(names)))
}

fn case(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let (rest, _) = (keyword("CASE"), peek(keyword("WHEN"))).parse(input)?;
    let arm = (preceded(keyword("WHEN"), required_expr), preceded(expect("`THEN`", keyword("THEN")), required_expr));
    let otherwise = opt(preceded(keyword("ELSE"), required_expr.map(Box::new)));
    let body = terminated((many1(arm), otherwise), expect("`WHEN`, `ELSE` or `END`", keyword("END")));
    body.map(|(arms, otherwise)| ExprKind::Case(arms, otherwise)).parse(rest)
}

fn cast(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let body = (required_expr, expect("`AS`", keyword("AS")), value_type, expect("`)`", symbol(")")));
    let (rest, ((inner, _, to, _), span)) = spanned(preceded((keyword("CAST"), symbol("(")), body)).parse(input)?;
    let (rest, path) = many0(preceded(char('.'), name)).parse(rest)?;
    let kind = ExprKind::Cast(Box::new(inner), to);
    Ok((rest, if path.is_empty() { kind } else { ExprKind::Call(Call::of_path(Expr { kind, span }, path)) }))
}

pub fn value_type(input: Input<'_>) -> Parsed<'_, Type> {
    let types = [
        ("BOOL BOOLEAN", Type::Bool),
        ("INT INTEGER", Type::Int),
        ("FLOAT DOUBLE", Type::Float),
        ("TEXT STRING", Type::Text),
        ("TIMESTAMP", Type::Timestamp),
        ("LIST", Type::List),
        ("RECORD", Type::Record),
    ];
    expect("a type (BOOL, INT, FLOAT, TEXT, TIMESTAMP, LIST or RECORD)", |i| choice(&types, i)).parse(input)
}

pub fn call(input: Input<'_>) -> Parsed<'_, Call> {
    let (rest, name) = terminated(name, symbol("(")).parse(input)?;
    if let (rest, Some(star)) = opt(terminated(opt(symbol("*")), symbol(")"))).parse(rest)? {
        return Ok((rest, Call { name, distinct: false, star: star.is_some(), args: Vec::new() }));
    }
    let (rest, distinct) = opt(keyword("DISTINCT")).parse(rest)?;
    let (rest, args) = list_until_parenthesis("an argument", expr).parse(rest)?;
    Ok((rest, Call { name, distinct: distinct.is_some(), star: false, args }))
}
