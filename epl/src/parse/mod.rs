//! Text to syntax tree, with nom.
//!
//! Each token parser skips the blanks before it. Once a keyword has settled which construct is being read, a
//! failure is final and says what was expected, so there is little backtracking and errors point at the spot.

mod advice;
mod atom;
mod declaration;
mod duration;
mod episode;
mod error;
mod expr;
mod over;
mod pattern;
mod row_pattern;
mod select;
mod source;
mod token;

use nom::branch::alt;
use nom::combinator::{opt, peek};
use nom::multi::many0_count;
use nom::sequence::{preceded, terminated};
use nom::{Input as _, Parser};

use crate::ast::{Body, Expr, Select, Statement};
use crate::{Diagnostic, Span};
use error::{Fault, blank, expect, nested, unexpected};
pub(crate) use pattern::PATTERN_CLAUSES;
pub(crate) use token::{RESERVED, is_one_of, is_plain_name};
use token::{keyword, keywords, spanned, symbol, type_name};

/// The longest statement that [`parse`] reads. A script may hold any number of them.
pub const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// How deep parentheses, calls and pattern operators may nest.
pub const MAX_NESTING: u32 = 64;

/// The text that is left.
type Input<'a> = nom_locate::LocatedSpan<&'a str, Place>;
type Parsed<'a, T> = nom::IResult<Input<'a>, T, Fault>;

/// Where in the grammar the parser is.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: u32,
    /// `RUNNING`, `FINAL` and `A.*` can stand in an expression.
    is_in_row_pattern: bool,
}

/// Parses statements separated by `;`.
///
/// # Errors
/// The first mistake.
pub fn parse(source: &str) -> Result<Vec<Statement>, Diagnostic> {
    let mut statements = Vec::new();
    match script(Input::from(source), &mut statements) {
        Ok(_) => Ok(statements),
        Err(fault) => {
            let start = statements.last().map_or(0, |last| last.span.end);
            let parses = |text: &str| first_statement(Input::from(text)).is_ok();
            Err(advice::improve(error::finish(fault, source), source, start, parses))
        }
    }
}

/// Parses a duration such as `10 min` or `1.5s`.
///
/// # Errors
/// If the text is anything else.
pub fn parse_duration(text: &str) -> Result<std::time::Duration, Diagnostic> {
    let end = expect("the end", preceded(blank, nom::combinator::eof));
    match (duration::required_duration, end).parse(Input::from(text)) {
        Ok((_, (duration, _))) => Ok(std::time::Duration::from_micros(duration.micros.unsigned_abs())),
        Err(fault) => Err(error::finish(fault, text)),
    }
}

/// Parses an expression on its own.
///
/// # Errors
/// If the text is anything else.
pub fn parse_condition(text: &str) -> Result<Expr, Diagnostic> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("this condition is longer than the limit of {MAX_STATEMENT_BYTES} bytes");
        return Err(Diagnostic::error(Span::default(), message));
    }
    let end = expect("the end of the condition", preceded(blank, nom::combinator::eof));
    match (expect("a condition", expression), end).parse(Input::from(text)) {
        Ok((_, (condition, _))) => Ok(condition),
        Err(fault) => Err(error::finish(fault, text)),
    }
}

fn first_statement(input: Input<'_>) -> Parsed<'_, Statement> {
    preceded(many0_count(symbol(";")), bounded_statement).parse(input)
}

fn script<'a>(mut input: Input<'a>, statements: &mut Vec<Statement>) -> Parsed<'a, ()> {
    loop {
        (input, _) = blank(input)?;
        if let (rest, Some(_)) = opt(symbol(";")).parse(input)? {
            input = rest;
        } else if input.is_empty() {
            return Ok((input, ()));
        } else {
            let (rest, statement) = bounded_statement(input)?;
            statements.push(statement);
            input = rest;
        }
    }
}

/// Shows the parser only as much text as a statement may have, so that refusing a huge one is quick.
fn bounded_statement(input: Input<'_>) -> Parsed<'_, Statement> {
    let start = input.location_offset();
    let visible = (0..=input.len().min(MAX_STATEMENT_BYTES)).rfind(|&at| input.is_char_boundary(at)).unwrap_or(0);
    let outcome = statement(input.take(visible));
    let reached = match &outcome {
        Ok((rest, _)) => rest.location_offset(),
        Err(fault) => error::reach(fault),
    };
    // A word that the limit cuts in two fails a little before it.
    if visible < input.len() && reached + 256 >= start + visible {
        let message = format!("this statement is longer than the limit of {MAX_STATEMENT_BYTES} bytes");
        return error::fail(Diagnostic::error(Span { start, end: start }, message));
    }
    outcome.map(|(_, statement)| (input.take_from(reached - start), statement))
}

fn statement(input: Input<'_>) -> Parsed<'_, Statement> {
    let naming =
        preceded(keywords("CREATE", "STATEMENT"), (expect("a name", type_name), expect("`AS`", keyword("AS"))));
    let body = alt((
        select::adapter.map(|select| Body::Adapter(Box::new(select))),
        pattern::definition.map(|definition| Body::Definition(Box::new(definition))),
        declaration::fill.map(Body::Fill),
        select::select.map(|select| Body::Select(Box::new(select))),
        declaration::declaration,
        pattern::rule.map(|rule| Body::Rule(Box::new(rule))),
    ));
    let body = expect("a statement: `SELECT`, `INSERT INTO`, `EVENT`, `CREATE` or `Name = …`", body);
    let (rest, ((name, body), span)) = spanned((opt(naming), body)).parse(input)?;
    let (rest, _) = blank(rest)?;
    if !rest.is_empty() && !rest.starts_with(';') {
        return Err(unexpected(rest, "another clause or `;`"));
    }
    Ok((rest, Statement { name: name.map(|(name, _)| name), body, span }))
}

/// The grammar recurses only through this and [`subquery`], which keep to the limit of nesting.
fn expression(input: Input<'_>) -> Parsed<'_, Expr> {
    nested(input, expr::disjunction)
}

fn required_expression(input: Input<'_>) -> Parsed<'_, Expr> {
    expect("an expression", expression).parse(input)
}

/// In parentheses.
fn subquery(input: Input<'_>) -> Parsed<'_, Box<Select>> {
    let start = alt((
        keyword("SELECT"),
        keywords("WITH", "RECURSIVE"),
        terminated(keyword("WITH"), (token::name, source::column_names, keyword("AS"))),
    ));
    let (rest, _) = terminated(symbol("("), peek((many0_count(symbol("(")), start))).parse(input)?;
    terminated(
        |i| nested(i, select::select).map(|(rest, own)| (rest, Box::new(own))),
        expect("another clause or `)`", symbol(")")),
    )
    .parse(rest)
}
