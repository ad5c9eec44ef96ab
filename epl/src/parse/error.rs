//! Turning a parser's failure into a diagnostic, which points at the next word.

use nom::error::{ErrorKind, ParseError};
use nom::{Err, Input as _, Parser};

use super::{Input, MAX_NESTING, Parsed};
use crate::{Diagnostic, Span, nearest};

#[derive(Debug)]
pub enum Fault {
    /// This parser does not apply here; another may.
    NoMatch(usize),
    Final(Box<Diagnostic>),
}

impl ParseError<Input<'_>> for Fault {
    fn from_error_kind(input: Input<'_>, _: ErrorKind) -> Self {
        Self::NoMatch(input.location_offset())
    }

    fn append(_: Input<'_>, _: ErrorKind, other: Self) -> Self {
        other
    }
}

pub fn no_match<T>(input: Input<'_>) -> Parsed<'_, T> {
    Err(Err::Error(Fault::NoMatch(input.location_offset())))
}

pub fn fail<'a, T>(diagnostic: Diagnostic) -> Parsed<'a, T> {
    Err(Err::Failure(Fault::Final(Box::new(diagnostic))))
}

/// Makes the absence of what `parser` reads a final error.
pub fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<Input<'a>, Output = T, Error = Fault>,
) -> impl FnMut(Input<'a>) -> Parsed<'a, T> {
    move |input| match parser.parse(input) {
        Err(Err::Error(_)) => Err(unexpected(input, what)),
        outcome => outcome,
    }
}

/// Fills a clause's place, which must still be empty.
pub fn set<'a, T>(place: &mut Option<T>, word: Span, parsed: Parsed<'a, T>) -> Parsed<'a, ()> {
    let (rest, value) = parsed?;
    match place.replace(value) {
        Some(_) => fail(Diagnostic::error(word, "this clause is given twice")),
        None => Ok((rest, ())),
    }
}

/// Runs `parser` one level deeper, within the limit that keeps recursion off the end of the stack.
pub fn nested<'a, T>(mut input: Input<'a>, parser: impl FnOnce(Input<'a>) -> Parsed<'a, T>) -> Parsed<'a, T> {
    if input.extra.depth >= MAX_NESTING {
        let at = input.location_offset();
        let message = format!("this is nested deeper than the limit of {MAX_NESTING} levels");
        return fail(Diagnostic::error(Span { start: at, end: at }, message));
    }
    input.extra.depth += 1;
    let (mut rest, parsed) = parser(input)?;
    rest.extra.depth -= 1;
    Ok((rest, parsed))
}

pub fn unexpected(input: Input<'_>, what: &str) -> Err<Fault> {
    let rest = match blank(input) {
        Ok((rest, ())) => rest,
        Err(fault) => return fault,
    };
    let word = rest.find(|c| !is_name_char(c)).unwrap_or(rest.len());
    let found = &rest[..word.max(rest.chars().next().map_or(0, char::len_utf8))];
    let start = if found.is_empty() { input.location_offset() } else { rest.location_offset() };
    let shown = match found.chars().take(40).collect::<String>() {
        text if text.is_empty() => "the end of the text".to_owned(),
        text => format!("`{text}`"),
    };
    let mut diagnostic =
        Diagnostic::error(Span { start, end: start + found.len() }, format!("expected {what}, found {shown}"));
    diagnostic.help = likely_fix(found, what);
    Err::Failure(Fault::Final(Box::new(diagnostic)))
}

pub fn with_help(fault: Err<Fault>, help: &str) -> Err<Fault> {
    fault.map(|own| match own {
        Fault::Final(diagnostic) => Fault::Final(Box::new(diagnostic.help(help))),
        other => other,
    })
}

const KEYWORDS: &str = "SELECT INSERT CREATE EVENT TABLE FROM WHERE FILTER BATCH WHEN LAST TUMBLE HOP SESSION EVERY \
    GROUP HAVING ORDER LIMIT ONCE WITHIN INNER_JOIN LEFT_JOIN CROSS_JOIN EXPIRES_ON STARTING_FROM ENDING_ON USING \
    ASCENDING DESCENDING EXCLUDING CONTEXT INTERVAL CONSUME CAPACITY INITIATOR TERMINATOR HIERARCHY TIMESTAMP FLOAT \
    QUALIFY PARTITION PRECEDING FOLLOWING UNBOUNDED MEASURES PATTERN SUBSET DEFINE INCLUDING REPEAT UNTIL";

fn likely_fix(found: &str, expected: &str) -> Option<String> {
    match nearest(found, KEYWORDS.split_whitespace()) {
        _ if ["m", "w", "us", "hr", "hrs"].contains(&found) => {
            Some("the units of time are `ms`, `s`, `min`, `h` and `d`".to_owned())
        }
        _ if ["week", "weeks", "month", "months", "year", "years"].contains(&found) => {
            Some("only TUMBLE and HOP go by the calendar; elsewhere count days, as in `7 d`".to_owned())
        }
        Some(keyword) if !keyword.eq_ignore_ascii_case(found) => Some(format!("did you mean `{keyword}`?")),
        Some(keyword) if expected.contains(';') => {
            Some(format!("`{keyword}` cannot stand here: check the order of the clauses, or put a `;` before it"))
        }

        _ if found == "=" && expected.starts_with("a statement") => {
            Some("a name with a space in it goes in backticks".to_owned())
        }
        _ => None,
    }
}

/// How far into the text the parser got.
pub fn reach(fault: &Err<Fault>) -> usize {
    match fault {
        Err::Error(Fault::Final(diagnostic)) | Err::Failure(Fault::Final(diagnostic)) => diagnostic.span.end,
        Err::Error(Fault::NoMatch(at)) | Err::Failure(Fault::NoMatch(at)) => *at,
        Err::Incomplete(_) => 0,
    }
}

pub fn finish(fault: Err<Fault>, source: &str) -> Diagnostic {
    let at = reach(&fault).min(source.len());
    match fault {
        Err::Error(Fault::Final(diagnostic)) | Err::Failure(Fault::Final(diagnostic)) => *diagnostic,
        _ => Diagnostic::error(Span { start: at, end: at }, "this cannot be read"),
    }
}

pub fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// White space and comments.
pub fn blank(input: Input<'_>) -> Parsed<'_, ()> {
    let mut rest = *input.fragment();
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if rest.starts_with("--") {
            rest = &rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..];
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let Some(end) = comment.find("*/") else {
                let span = to_the_end(input.take_from(input.len() - rest.len()));
                return fail(Diagnostic::error(span, "this comment is never closed").help("end it with `*/`"));
            };
            rest = &comment[end + 2..];
        } else {
            return Ok((input.take_from(input.len() - rest.len()), ()));
        }
    }
}

pub fn to_the_end(input: Input<'_>) -> Span {
    Span { start: input.location_offset(), end: input.location_offset() + input.len() }
}
