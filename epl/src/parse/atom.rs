//! What stands between an expression's operators: literals, names, calls and the bracketed forms.

use nom::Parser;
use nom::branch::alt;
use nom::character::complete::char;
use nom::combinator::{cond, not, opt, peek};
use nom::multi::{many0, many1, separated_list0};
use nom::sequence::{delimited, preceded, terminated};

use super::duration::duration;
use super::error::{Fault, expect, no_match};
use super::over::{over, sort_keys};
use super::token::*;
use super::{Input, Parsed, Place, expression, required_expression, subquery};
use crate::ast::{Call, Date, Expr, ExprKind, Name, Type};

pub fn atom(input: Input<'_>) -> Parsed<'_, Expr> {
    if let (rest, Some(_)) = opt(terminated(symbol("("), not(keyword("SELECT")))).parse(input)? {
        return terminated(required_expression, closing(")")).parse(rest);
    }
    let constants = [("NULL", None), ("TRUE", Some(true)), ("FALSE", Some(false))];
    let kind = alt((
        duration.map(ExprKind::Duration),
        preceded(not((char('-'), duration)), numeric_literal),
        text.map(|(text, _)| ExprKind::Text(text)),
        (|i| choice(&constants, i)).map(|truth| truth.map_or(ExprKind::Null, ExprKind::Bool)),
        subquery.map(ExprKind::Subquery),
        nested_value,
        worded,
        preceded(not(keyword("FROM")), alt((call.map(|call| ExprKind::Call(Box::new(call))), path))),
    ));
    spanned(kind).map(|(kind, span)| Expr { kind, span }).parse(input)
}

fn closing<'a>(bracket: &'static str) -> impl Parser<Input<'a>, Output = crate::Span, Error = Fault> {
    let what = match bracket {
        ")" => "`)`",
        "]" => "`,` or `]`",
        _ => "`,` or `}`",
    };
    expect(what, symbol(bracket))
}

fn path(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let (rest, first) = preceded(not(any_keyword("WHERE SELECT")), name).parse(input)?;
    let (rest, mut names) = many0(preceded(char('.'), name)).parse(rest)?;
    names.insert(0, first);
    Ok((rest, ExprKind::Path(names)))
}

/// A name, or text in its place.
pub fn label(input: Input<'_>) -> Parsed<'_, Name> {
    alt((name, text.map(|(text, span)| Name { text, span }))).parse(input)
}

fn nested_value(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let field = (label, preceded(expect("`:`", symbol(":")), required_expression));
    let elements = separated_list0(symbol(","), expression);
    alt((
        delimited((opt(keyword("ARRAY")), symbol("[")), elements, closing("]")).map(ExprKind::List),
        delimited(symbol("{"), separated_list0(symbol(","), field), closing("}")).map(ExprKind::Record),
    ))
    .parse(input)
}

/// The forms that start with a word, which is a name where the rest does not follow.
fn worded(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let (rest, word) =
        preceded(peek(any_keyword("CASE CAST TRY_CAST EXTRACT EXISTS TIMESTAMP DATE")), name).parse(input)?;
    match word.text.to_uppercase().as_str() {
        "CASE" => case(rest),
        "CAST" => {
            let body = (required_expression, expect("`AS`", keyword("AS")), value_type);
            let cast = delimited(symbol("("), body, closing(")"));
            cast.map(|(inner, _, to)| ExprKind::Cast(Box::new(inner), to)).parse(rest)
        }
        "TRY_CAST" => {
            let (rest, mut args) = preceded(symbol("("), separated_list0(symbol(","), expression)).parse(rest)?;
            let (rest, to) = terminated(opt(preceded(keyword("AS"), value_type)), closing(")")).parse(rest)?;
            Ok(match to {
                Some(to) if args.len() == 1 => (rest, ExprKind::TryCast(Box::new(args.remove(0)), to)),
                _ => (rest, ExprKind::Call(Box::new(Call::of(word, args)))),
            })
        }
        "EXTRACT" => {
            let extract = delimited(symbol("("), (label, keyword("FROM"), required_expression), closing(")"));
            extract.map(|(part, _, time)| ExprKind::Extract(part, Box::new(time))).parse(rest)
        }
        "EXISTS" => subquery.map(ExprKind::Exists).parse(rest),
        _ => text.map(|(text, span)| ExprKind::Timestamp(Date { text, span })).parse(rest),
    }
}

fn case(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let (rest, value) = alt((peek(keyword("WHEN")).map(|_| None), case_operand.map(Some))).parse(input)?;
    let arm = (
        preceded(keyword("WHEN"), required_expression),
        preceded(expect("`THEN`", keyword("THEN")), required_expression),
    );
    let otherwise = opt(preceded(keyword("ELSE"), required_expression.map(Box::new)));
    let (rest, (arms, otherwise)) =
        terminated((many1(arm), otherwise), expect("`WHEN`, `ELSE` or `END`", keyword("END"))).parse(rest)?;
    Ok(match value {
        Some(value) => (rest, ExprKind::CaseOf(Box::new(value), arms, otherwise)),
        None => (rest, ExprKind::Case(arms, otherwise)),
    })
}

/// `case` may be a field, so this is only a trial. It counts as many levels, or trials within trials would multiply.
fn case_operand(input: Input<'_>) -> Parsed<'_, Expr> {
    const LEVELS: u32 = 24;
    let is_after_a_field = alt((symbol("-"), any_keyword("AND OR IN THEN ELSE LIKE")));
    let mut operand = delimited(not(is_after_a_field), expression, peek(keyword("WHEN")));
    match operand.parse(input.map_extra(|place| Place { depth: place.depth + LEVELS, ..place })) {
        Ok((rest, value)) => Ok((rest.map_extra(|_| input.extra), value)),
        Err(_) => no_match(input),
    }
}

pub fn value_type(input: Input<'_>) -> Parsed<'_, Type> {
    let types = [
        ("BOOL BOOLEAN", Type::Bool),
        ("INT INTEGER BIGINT SMALLINT", Type::Int),
        ("FLOAT DOUBLE REAL", Type::Float),
        ("TEXT STRING VARCHAR", Type::Text),
        ("TIMESTAMP TIMESTAMPTZ", Type::Timestamp),
        ("LIST", Type::List),
        ("RECORD", Type::Record),
    ];
    let word = expect("a type (BOOL, INT, FLOAT, TEXT, TIMESTAMP, LIST or RECORD)", |i| choice(&types, i));
    let sized = terminated(any_keyword("VARCHAR TIMESTAMP"), (symbol("("), count, closing(")"))).map(drop);
    terminated(peek(word), alt((sized, keywords("DOUBLE", "PRECISION").map(drop), name.map(drop)))).parse(input)
}

fn argument(input: Input<'_>) -> Parsed<'_, Expr> {
    let lambda = spanned((delimited(keyword("LAMBDA"), name, symbol(":")), required_expression));
    alt((lambda.map(|((name, body), span)| Expr { kind: ExprKind::Lambda(name, Box::new(body)), span }), expression))
        .parse(input)
}

/// `FINAL` or `RUNNING`, either of which is a field unless a function follows.
fn finality(input: Input<'_>) -> Parsed<'_, bool> {
    let after_a_field = any_keyword("AND OR NOT IN LIKE ILIKE REGEXP BETWEEN WHEN THEN ELSE FROM FOR WHERE PATTERN");
    let function = peek((not(after_a_field), name, symbol("(")));
    terminated(|i| choice(&[("FINAL", true), ("RUNNING", false)], i), function).parse(input)
}

pub fn call(input: Input<'_>) -> Parsed<'_, Call> {
    let is_in_row_pattern = input.extra.is_in_row_pattern;
    let (rest, (is_final, name)) =
        terminated((cond(is_in_row_pattern, opt(finality)), name), symbol("(")).parse(input)?;
    let mut call = Call { is_final: is_final == Some(Some(true)), ..Call::of(name, Vec::new()) };
    let variable =
        spanned(alt((self::name.map(|own| ExprKind::Path(vec![own])), text.map(|(own, _)| ExprKind::Text(own)))));
    let star = terminated(cond(is_in_row_pattern, opt(terminated(variable, char('.')))), symbol("*"));
    let rest = match opt(terminated(opt(star), symbol(")"))).parse(rest)? {
        (rest, Some(star)) => {
            call.star = star.is_some();
            call.args.extend(star.flatten().flatten().map(|(kind, span)| Expr { kind, span }));
            rest
        }
        (_, None) => arguments(rest, &mut call)?.0,
    };
    let filter = delimited((keyword("FILTER"), symbol("("), keyword("WHERE")), required_expression, closing(")"));
    // Before a `)` it belongs to the call around this one.
    let own_nulls = terminated(nulls, not(symbol(")")));
    let (rest, (nulls, filter, over)) = (opt(own_nulls), opt(filter), opt(over)).parse(rest)?;
    Ok((rest, Call { ignores_nulls: call.ignores_nulls || nulls == Some(true), filter, over, ..call }))
}

/// Whether they are ignored.
fn nulls(input: Input<'_>) -> Parsed<'_, bool> {
    terminated(|i| choice(&[("IGNORE", true), ("RESPECT", false)], i), keyword("NULLS")).parse(input)
}

fn arguments<'a>(input: Input<'a>, call: &mut Call) -> Parsed<'a, ()> {
    let (mut rest, distinct) = opt(keyword("DISTINCT")).parse(input)?;
    call.distinct = distinct.is_some();
    let words = if call.name.is("SUBSTRING") { "FROM FOR" } else { "" };
    loop {
        let (after, next) = expect("an argument", argument).parse(rest)?;
        call.args.push(next);
        let word = words.split(' ').nth(call.args.len() - 1).unwrap_or_default();
        match opt(alt((symbol(","), keyword(word)))).parse(after)? {
            (after, Some(_)) => rest = after,
            (after, None) => {
                let ending = (opt(preceded(keywords("ORDER", "BY"), sort_keys)), opt(nulls));
                let (rest, (order_by, nulls)) = terminated(ending, expect("`,` or `)`", symbol(")"))).parse(after)?;
                (call.order_by, call.ignores_nulls) = (order_by.unwrap_or_default(), nulls == Some(true));
                return Ok((rest, ()));
            }
        }
    }
}
