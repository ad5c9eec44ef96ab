//! Episodes, and the clauses that make alarms of them.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{opt, peek};
use nom::sequence::{preceded, terminated};

use super::duration::required_duration;
use super::error::{expect, fail, no_match, set};
use super::token::*;
use super::{Input, Parsed, required_expression};
use crate::Diagnostic;
use crate::ast::{Duration, Episode, Expr, ExprKind, Name, Trigger};

const CLAUSES: &str = "LAST HAVING FOR PER IDLE UNTIL REPEAT WITH";

#[derive(Default)]
struct Clauses {
    last: Option<Duration>,
    having: Option<Expr>,
    lasting: Option<Duration>,
    per: Option<Vec<Expr>>,
    idle: Option<Duration>,
    until: Option<Expr>,
    repeat: Option<Duration>,
    with: Option<Vec<(Name, Expr)>>,
}

/// What follows the trigger. Its first word may be an alias instead, which `is_a_pattern` tells.
pub fn episode(mut input: Input<'_>, trigger: Trigger, is_a_pattern: impl FnOnce() -> bool) -> Parsed<'_, Episode> {
    if let Ok((_, (word, _, _))) =
        (any_keyword("WHERE FILTER"), super::expression, any_keyword("FOR LAST PER")).parse(input)
    {
        let help = format!("write it in parentheses, as in `{}(temp > 8)`", trigger.event_type.text);
        return fail(Diagnostic::error(word, "an alarm's condition follows its type").help(help));
    }
    let (_, first) = any_keyword(CLAUSES).parse(input)?;
    if is_a_pattern() {
        return no_match(input);
    }
    let mut clauses = Clauses::default();
    while let (rest, Some(())) = opt(|i| episode_clause(i, &mut clauses)).parse(input)? {
        input = rest;
    }
    let Clauses { last, having, lasting, per, idle, until, repeat, with } = clauses;
    let refuse = |span, message: &str, help: &str| fail(Diagnostic::error(span, message).help(help));
    if let Ok((_, word)) = any_keyword("GROUP PARTITION BY").parse(input) {
        return refuse(word, "an alarm names its key with PER", "write `PER device`");
    } else if let Ok((_, word)) = any_keyword("CONTEXT").parse(input) {
        return refuse(
            word,
            "an alarm has no CONTEXT",
            "define its input with a rule that has one: `Inside = EACH Reading CONTEXT name`",
        );
    }
    let window = match (last, having) {
        (Some(last), None) => {
            return refuse(
                last.span,
                "this window needs a HAVING",
                "say when the alarm holds, as in `HAVING COUNT(*) = 0`",
            );
        }
        (None, Some(having)) => {
            let help = "write `LAST 5 min` before it; a condition on each event goes in parentheses after the type";
            return refuse(having.span, "HAVING needs a window", help);
        }
        (None, None) if lasting.is_none() => {
            let help = "write `FOR 10 min`, or `FOR 1 ms` to be told at once; or `LAST 5 min HAVING …`";
            return refuse(first, "an episode needs FOR or HAVING", help);
        }
        (last, having) => last.zip(having),
    };
    let (per, with) = (per.unwrap_or_default(), with.unwrap_or_default());
    Ok((input, Episode { trigger, window, lasting, per, idle, until, repeat, with }))
}

fn episode_clause<'a>(input: Input<'a>, own: &mut Clauses) -> Parsed<'a, ()> {
    let (rest, word) = preceded(peek(any_keyword(CLAUSES)), name).parse(input)?;
    let column = |i| (hyphenated_name, preceded(expect("`=`", symbol("=")), required_expression)).parse(i);
    match word.text.to_uppercase().as_str() {
        "LAST" => set(&mut own.last, word.span, required_duration(rest)),
        "HAVING" => set(&mut own.having, word.span, required_expression(rest)),
        "FOR" => set(&mut own.lasting, word.span, required_duration(rest)),
        "PER" => set(&mut own.per, word.span, list("a field", key).parse(rest)),
        "IDLE" => set(&mut own.idle, word.span, required_duration(rest)),
        "UNTIL" => set(&mut own.until, word.span, required_expression(rest)),
        "REPEAT" => set(
            &mut own.repeat,
            word.span,
            preceded(expect("`EVERY`", keyword("EVERY")), required_duration).parse(rest),
        ),
        _ => set(&mut own.with, word.span, list("`name = expression`", column).parse(rest)),
    }
}

/// A lone name is a field, even if it has hyphens or is a keyword.
fn key(input: Input<'_>) -> Parsed<'_, Expr> {
    let field = terminated(hyphenated_name, peek(alt((boundary, any_keyword(CLAUSES).map(drop)))));
    alt((field.map(|name| Expr { span: name.span, kind: ExprKind::Path(vec![name]) }), super::expression)).parse(input)
}
