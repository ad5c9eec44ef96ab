//! Words, symbols and literals.

use nom::branch::alt;
use nom::bytes::complete::{tag, take_while, take_while1};
use nom::character::complete::{char, digit0, digit1, one_of, satisfy};
use nom::combinator::{eof, not, opt, peek, recognize, verify};
use nom::multi::{many0, many0_count, separated_list1};
use nom::sequence::{preceded, terminated};
use nom::{Input as _, Parser};

use super::error::{Fault, blank, expect, fail, is_name_char, no_match, to_the_end};
use super::{Input, Parsed};
use crate::ast::{Date, ExprKind, KeyPath, Name};
use crate::{Diagnostic, Span};

/// Words that start a clause wherever an alias could stand. `ORDER` and `GROUP` do so only before `BY`.
pub const RESERVED: &str = "SELECT INSERT CREATE FROM WHERE FILTER HAVING ONCE LIMIT EXPIRES_ON ON AS JOIN INNER LEFT CROSS \
    INNER_JOIN LEFT_JOIN CROSS_JOIN BATCH WHEN LAST TUMBLE HOP SESSION PER";

fn is_name_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub fn is_plain_name(text: &str) -> bool {
    text.starts_with(is_name_start) && text.chars().all(is_name_char)
}

pub fn is_one_of(words: &str, text: &str) -> bool {
    words.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case(text))
}

pub fn spanned<'a, T>(
    mut parser: impl Parser<Input<'a>, Output = T, Error = Fault>,
) -> impl FnMut(Input<'a>) -> Parsed<'a, (T, Span)> {
    move |input| {
        let (input, ()) = blank(input)?;
        let (rest, parsed) = parser.parse(input)?;
        Ok((rest, (parsed, Span { start: input.location_offset(), end: rest.location_offset() })))
    }
}

pub fn symbol<'a>(text: &'static str) -> impl FnMut(Input<'a>) -> Parsed<'a, Span> {
    move |input| spanned(tag(text)).map(|(_, span)| span).parse(input)
}

fn word(input: Input<'_>) -> Parsed<'_, Input<'_>> {
    recognize((satisfy(is_name_start), take_while(is_name_char))).parse(input)
}

pub fn keyword<'a>(text: &'static str) -> impl FnMut(Input<'a>) -> Parsed<'a, Span> {
    any_keyword(text)
}

/// Any of the space-separated `words`.
pub fn any_keyword<'a>(words: &'static str) -> impl FnMut(Input<'a>) -> Parsed<'a, Span> {
    move |input| spanned(verify(word, |found: &Input| is_one_of(words, found))).map(|(_, span)| span).parse(input)
}

pub fn keywords<'a>(first: &'static str, second: &'static str) -> impl FnMut(Input<'a>) -> Parsed<'a, Span> {
    move |input| (keyword(first), keyword(second)).map(|(first, second)| first.to(second)).parse(input)
}

/// One of several keywords, each standing for a value.
pub fn choice<'a, T: Copy>(options: &[(&'static str, T)], input: Input<'a>) -> Parsed<'a, T> {
    let (rest, found) = preceded(blank, word).parse(input)?;
    options.iter().find(|(words, _)| is_one_of(words, &found)).map_or(no_match(input), |(_, value)| Ok((rest, *value)))
}

/// Text between quotes of one family, in which a doubled quote stands for itself.
fn quoted<'a>(input: Input<'a>, quotes: &[char]) -> Parsed<'a, String> {
    let Some(opening) = input.chars().next().filter(|c| quotes.contains(c)) else { return no_match(input) };
    // Inside plain quotes a typographic one is only an apostrophe.
    let closes = |c: char| c == opening || (!opening.is_ascii() && quotes.contains(&c));
    let mut text = String::new();
    let mut chars = input.fragment().char_indices().skip(1).peekable();
    while let Some((at, c)) = chars.next() {
        if closes(c) && chars.next_if(|(_, next)| *next == c).is_none() {
            return Ok((input.take_from(at + c.len_utf8()), text));
        }
        text.push(c);
    }
    fail(Diagnostic::error(to_the_end(input), "this quote is never closed").help("end it with the same kind of quote"))
}

pub fn text(input: Input<'_>) -> Parsed<'_, (String, Span)> {
    spanned(alt((|i| quoted(i, &['\'', '‘', '’']), |i| quoted(i, &['"', '“', '”'])))).parse(input)
}

pub fn date(input: Input<'_>) -> Parsed<'_, Date> {
    expect("a date in quotes", text).map(|(text, span)| Date { text, span }).parse(input)
}

fn named<'a>(input: Input<'a>, bare: impl Parser<Input<'a>, Output = Input<'a>, Error = Fault>) -> Parsed<'a, Name> {
    let either = alt((bare.map(|found| found.fragment().to_string()), |i| quoted(i, &['`'])));
    spanned(either).map(|(text, span)| Name { text, span }).parse(input)
}

pub fn name(input: Input<'_>) -> Parsed<'_, Name> {
    named(input, word)
}

fn joined_words<'a>(input: Input<'a>, joiners: &'static str) -> Parsed<'a, Name> {
    named(input, recognize((word, many0_count((one_of(joiners), take_while1(is_name_char))))))
}

/// A name where no arithmetic can stand, so it may hold hyphens.
pub fn hyphenated_name(input: Input<'_>) -> Parsed<'_, Name> {
    joined_words(input, "-")
}

pub fn key_path(input: Input<'_>) -> Parsed<'_, KeyPath> {
    separated_list1(char('.'), hyphenated_name).map(KeyPath::of).parse(input)
}

pub fn type_name(input: Input<'_>) -> Parsed<'_, Name> {
    joined_words(input, "-.")
}

/// The start of a clause of a `SELECT`.
pub fn clause_start(input: Input<'_>) -> Parsed<'_, Span> {
    alt((any_keyword(RESERVED), keywords("ORDER GROUP", "BY"))).parse(input)
}

/// The start of a clause where a name could stand too: `limit` is a field, `LIMIT 3` a clause.
pub fn sure_clause_start(input: Input<'_>) -> Parsed<'_, Span> {
    alt((
        any_keyword("FROM WHERE HAVING EXPIRES_ON INNER_JOIN LEFT_JOIN CROSS_JOIN"),
        keywords("ORDER GROUP", "BY"),
        keywords("INNER LEFT CROSS", "JOIN OUTER"),
        keywords("ONCE", "PER WITHIN"),
        terminated(any_keyword("LIMIT WITHIN IDLE CAPACITY"), amount),
        terminated(keyword("AT"), text),
        terminated(any_keyword("FILTER JOIN IF DO CONTEXT KEY MODE USE CONSUME"), (not(infix_word), name)),
    ))
    .parse(input)
}

/// The start of a count or a duration.
pub fn amount(input: Input<'_>) -> Parsed<'_, ()> {
    alt((number.map(drop), (keyword("INTERVAL"), alt((number.map(drop), text.map(drop)))).map(drop))).parse(input)
}

/// The end of a statement or a subquery, or of an entry of a list.
pub fn boundary(input: Input<'_>) -> Parsed<'_, ()> {
    preceded(blank, alt((eof.map(drop), one_of(";,)").map(drop)))).parse(input)
}

/// One of the words that are names too, where an alias could not stand.
pub fn soft_clause_start(input: Input<'_>) -> Parsed<'_, Span> {
    let after_an_alias = alt((
        boundary,
        sure_clause_start.map(drop),
        any_keyword("FILTER JOIN ON").map(drop),
        preceded(any_keyword("BATCH WHEN LAST TUMBLE HOP SESSION"), amount),
    ));
    alt((
        terminated(keyword("QUALIFY"), not(after_an_alias)),
        terminated(keyword("WINDOW"), (name, keyword("AS"), symbol("("))),
        terminated(keyword("UNION"), alt((any_keyword("ALL SELECT DISTINCT"), symbol("(")))),
    ))
    .parse(input)
}

fn infix_word(input: Input<'_>) -> Parsed<'_, Span> {
    alt((clause_start, any_keyword("AND OR IS IN LIKE REGEXP BETWEEN ASC DESC WITHIN IF DO"))).parse(input)
}

/// A comma that a list goes on after, unlike the comma that may stand before a clause.
pub fn list_comma(input: Input<'_>) -> Parsed<'_, Span> {
    terminated(symbol(","), not(sure_clause_start)).parse(input)
}

pub fn list<'a, T>(
    what: &'static str,
    item: impl Fn(Input<'a>) -> Parsed<'a, T> + Copy,
) -> impl FnMut(Input<'a>) -> Parsed<'a, Vec<T>> {
    move |input| {
        let (rest, first) = expect(what, item).parse(input)?;
        let (rest, mut items) = many0(preceded(list_comma, expect(what, item))).parse(rest)?;
        items.insert(0, first);
        items.shrink_to_fit();
        Ok((rest, items))
    }
}

/// The rest of a list whose `(` has been read.
pub fn list_until_parenthesis<'a, T>(
    what: &'static str,
    item: impl Fn(Input<'a>) -> Parsed<'a, T> + Copy,
) -> impl FnMut(Input<'a>) -> Parsed<'a, Vec<T>> {
    move |mut input| {
        let mut items = Vec::new();
        loop {
            let (rest, next) = expect(what, item).parse(input)?;
            items.push(next);
            let (rest, comma) = opt(symbol(",")).parse(rest)?;
            if comma.is_none() {
                return expect("`,` or `)`", symbol(")")).parse(rest).map(|(rest, _)| (rest, items));
            }
            input = rest;
        }
    }
}

/// `word`, which a stray comma may precede, and then `body`.
pub fn clause<'a, T>(
    word: &'static str,
    body: impl Parser<Input<'a>, Output = T, Error = Fault>,
) -> impl Parser<Input<'a>, Output = T, Error = Fault> {
    preceded((opt(symbol(",")), keyword(word)), body)
}

pub fn number(input: Input<'_>) -> Parsed<'_, (Input<'_>, Span)> {
    let mantissa = alt((recognize((digit1, opt((char('.'), digit0)))), recognize((char('.'), digit1))));
    spanned(recognize((mantissa, opt((one_of("eE"), opt(one_of("+-")), digit1))))).parse(input)
}

/// A number, with the minus sign that may touch it, so that the least integer can be written.
pub fn numeric_literal(input: Input<'_>) -> Parsed<'_, ExprKind> {
    let (rest, (digits, span)) =
        spanned(recognize((opt(char('-')), peek(one_of("0123456789.")), number))).parse(input)?;
    if let Ok(int) = digits.parse() {
        return Ok((rest, ExprKind::Int(int)));
    }
    match digits.parse::<f64>() {
        Ok(float) if float.is_finite() && digits.contains(['.', 'e', 'E']) => Ok((rest, ExprKind::Float(float))),
        _ => fail(Diagnostic::error(span, "this number is too large").help("an id this long goes in quotes")),
    }
}

pub fn count(input: Input<'_>) -> Parsed<'_, u64> {
    let (rest, (digits, span)) = expect("a number", number).parse(input)?;
    match digits.parse() {
        Ok(count) => Ok((rest, count)),
        Err(_) => fail(Diagnostic::error(span, "expected a whole number, of at most 19 digits")),
    }
}
