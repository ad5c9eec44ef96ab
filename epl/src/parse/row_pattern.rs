//! `MATCH_RECOGNIZE`.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{not, opt, peek};
use nom::multi::{many0, many1, separated_list1};
use nom::sequence::{delimited, preceded, terminated};

use super::atom::label;
use super::duration::required_duration;
use super::error::{Fault, expect, fail, nested, unexpected, with_help};
use super::over::sort_keys;
use super::token::*;
use super::{Input, Parsed, Place, expression, required_expression};
use crate::ast::*;
use crate::{Diagnostic, Span};

/// The keyword, which is a name unless the clause's parenthesis follows.
pub fn start(input: Input<'_>) -> Parsed<'_, Span> {
    terminated(keyword("MATCH_RECOGNIZE"), symbol("(")).parse(input)
}

/// What follows the [`start`].
pub fn recognition(text: Input<'_>, input: Source, span: Span) -> Parsed<'_, Recognition> {
    let by = || expect("`BY`", keyword("BY"));
    let partition_by = opt(preceded((keyword("PARTITION"), by()), list("a key", expression)));
    let (rest, (partition_by, order_by)) =
        (partition_by, opt(preceded((keyword("ORDER"), by()), sort_keys))).parse(text)?;
    let rest = rest.map_extra(|place| Place { is_in_row_pattern: true, ..place });
    let measures = opt(preceded(keyword("MEASURES"), entries(measure)));
    let (rest, (measures, rows, skip)) = (measures, opt(rows_per_match), opt(skip)).parse(rest)?;
    let clauses = "`PARTITION BY`, `ORDER BY`, `MEASURES`, `ONE ROW` or `ALL ROWS PER MATCH`, `AFTER MATCH SKIP` and `PATTERN`, in that order";
    let (rest, pattern) = preceded(expect(clauses, keyword("PATTERN")), expect("`(`", group)).parse(rest)?;
    let (rest, within) = opt(preceded(keyword("WITHIN"), required_duration)).parse(rest)?;
    let (rest, subsets) = opt(preceded(keyword("SUBSET"), entries(subset))).parse(rest)?;
    let (rest, definitions) = opt(preceded(keyword("DEFINE"), entries(definition))).parse(rest)?;
    let end = if definitions.is_some() { "`,` or `)`" } else { "`WITHIN`, `SUBSET`, `DEFINE` or `)`, in that order" };
    let (rest, _) = (no_bound, expect(end, symbol(")")), no_bound).parse(rest)?;
    let recognition = Recognition {
        input,
        partition_by: partition_by.unwrap_or_default(),
        order_by: order_by.unwrap_or_default(),
        measures: measures.unwrap_or_default(),
        rows: rows.unwrap_or_default(),
        skip: skip.unwrap_or_default(),
        pattern,
        within,
        subsets: subsets.unwrap_or_default(),
        definitions: definitions.unwrap_or_default(),
        span,
    };
    Ok((rest.map_extra(|_| text.extra), recognition))
}

/// Unlike in a [`list`], an entry may start with any word.
fn entries<'a, T>(entry: fn(Input<'a>) -> Parsed<'a, T>) -> impl Parser<Input<'a>, Output = Vec<T>, Error = Fault> {
    separated_list1(symbol(","), entry)
}

fn no_bound(input: Input<'_>) -> Parsed<'_, ()> {
    match opt(terminated(keyword("WITHIN"), amount)).parse(input)? {
        (_, Some(span)) => {
            fail(Diagnostic::error(span, "WITHIN cannot stand here").help("write it right after `PATTERN (…)`"))
        }
        (_, None) => Ok((input, ())),
    }
}

fn closing<'a>(what: &'static str, bracket: &'static str) -> impl Parser<Input<'a>, Output = Span, Error = Fault> {
    let help = "a PATTERN has variables with spaces between them, `|`, `( )`, quantifiers, PERMUTE, `{- -}`, `^` and `$`; conditions go in DEFINE";
    let end = move |input| symbol(bracket).parse(input).map_err(|_| with_help(unexpected(input, what), help));
    preceded(no_bound, end)
}

fn next_clause(input: Input<'_>) -> Parsed<'_, Span> {
    let pattern = terminated(keyword("PATTERN"), symbol("("));
    alt((keywords("ONE", "ROW"), keywords("ALL", "ROWS MATCHES"), keywords("AFTER", "MATCH"), pattern)).parse(input)
}

fn measure(input: Input<'_>) -> Parsed<'_, (Expr, Name)> {
    let named = alt((preceded(keyword("AS"), expect("a column name", label)), preceded(not(next_clause), name)));
    (expect("a measure", preceded(not(next_clause), expression)), expect("`AS` and a name for the measure", named))
        .parse(input)
}

fn rows_per_match(input: Input<'_>) -> Parsed<'_, RowsPerMatch> {
    use RowsPerMatch::*;
    let per_match = || expect("`PER MATCH`", keywords("PER", "MATCH"));
    let of_empty = |i| choice(&[("SHOW", All), ("OMIT", AllOmittingEmpty)], i);
    let option = alt((
        terminated(of_empty, expect("`EMPTY MATCHES`", keywords("EMPTY", "MATCHES"))),
        (keyword("WITH"), expect("`UNMATCHED ROWS`", keywords("UNMATCHED", "ROWS"))).map(|_| AllWithUnmatched),
    ));
    alt((
        (keywords("ONE", "ROW"), per_match()).map(|_| One),
        preceded((keywords("ALL", "ROWS"), per_match()), opt(option)).map(|option| option.unwrap_or(All)),
    ))
    .parse(input)
}

fn skip(input: Input<'_>) -> Parsed<'_, Skip> {
    let target = || preceded(not(alt((next_clause, keywords("CURRENT", "ROW")))), variable);
    let to = alt((
        keywords("NEXT", "ROW").map(|_| Skip::ToNextRow),
        preceded(keyword("FIRST"), target()).map(Skip::ToFirst),
        preceded(keyword("LAST"), target()).map(Skip::ToLast),
        target().map(Skip::ToLast),
    ));
    let place = alt((
        (keyword("PAST"), keywords("LAST", "ROW")).map(|_| Skip::PastLastRow),
        preceded(keyword("TO"), expect("`NEXT ROW`, `FIRST`, `LAST` or a variable", to)),
    ));
    let words = (keywords("AFTER", "MATCH"), expect("`SKIP`", keyword("SKIP")));
    preceded(words, expect("`PAST LAST ROW` or `TO`", place)).parse(input)
}

fn variable(input: Input<'_>) -> Parsed<'_, Name> {
    let is_quoted = peek(alt((symbol("\""), symbol("“"))));
    let bare = name.map(|own| Name { text: own.text.to_uppercase(), ..own });
    alt((preceded(is_quoted, label), bare)).parse(input)
}

fn subset(input: Input<'_>) -> Parsed<'_, (Name, Vec<Name>)> {
    let members = preceded(expect("`(`", symbol("(")), list_until_parenthesis("a variable", variable));
    (expect("a name", variable), preceded(expect("`=`", symbol("=")), members)).parse(input)
}

fn definition(input: Input<'_>) -> Parsed<'_, (Name, Expr)> {
    (expect("a variable", variable), preceded(expect("`AS`", keyword("AS")), required_expression)).parse(input)
}

fn group(input: Input<'_>) -> Parsed<'_, RowPattern> {
    let empty = (symbol("("), symbol(")"))
        .map(|(open, close)| RowPattern { kind: RowPatternKind::Sequence(Vec::new()), span: open.to(close) });
    alt((empty, delimited(symbol("("), pattern, closing("more of the pattern, or `)`", ")")))).parse(input)
}

fn pattern(input: Input<'_>) -> Parsed<'_, RowPattern> {
    let joined = |(mut parts, span): (Vec<RowPattern>, Span), kind: fn(_) -> _| {
        if parts.len() == 1 { parts.remove(0) } else { RowPattern { kind: kind(parts), span } }
    };
    let sequence = |input| {
        expect("a variable or `(`", spanned(many1(repeated)))
            .map(|own| joined(own, RowPatternKind::Sequence))
            .parse(input)
    };
    let choices = (sequence, many0(preceded(symbol("|"), sequence)))
        .map(|(first, others)| std::iter::once(first).chain(others).collect());
    nested(input, |input| spanned(choices).map(|own| joined(own, RowPatternKind::Choice)).parse(input))
}

fn repeated(input: Input<'_>) -> Parsed<'_, RowPattern> {
    let (rest, ((inner, quantifier), span)) = spanned((primary, opt(quantifier))).parse(input)?;
    let Some(quantifier) = quantifier else { return Ok((rest, inner)) };
    if quantifier.most.is_some_and(|most| most < quantifier.fewest) {
        return fail(
            Diagnostic::error(span, "this asks for more repeats than it allows").help("the lower bound comes first"),
        );
    }
    Ok((rest, RowPattern { kind: RowPatternKind::Repeated(Box::new(inner), quantifier), span }))
}

fn primary(input: Input<'_>) -> Parsed<'_, RowPattern> {
    let kind = alt((
        symbol("^").map(|_| RowPatternKind::Start),
        symbol("$").map(|_| RowPatternKind::End),
        delimited(symbol("{-"), pattern, closing("more of the pattern, or `-}`", "-}"))
            .map(|inner| RowPatternKind::Excluded(Box::new(inner))),
        preceded((keyword("PERMUTE"), symbol("(")), list_until_parenthesis("a pattern", pattern))
            .map(RowPatternKind::Permute),
        preceded(not((keyword("WITHIN"), amount)), variable).map(RowPatternKind::Variable),
    ));
    alt((group, spanned(kind).map(|(kind, span)| RowPattern { kind, span }))).parse(input)
}

fn quantifier(input: Input<'_>) -> Parsed<'_, Quantifier> {
    let bound = || opt(preceded(peek(number), count));
    let range = (bound(), preceded(symbol(","), bound())).map(|(fewest, most)| (fewest.unwrap_or(0), most));
    let counts = alt((range, count.map(|exactly| (exactly, Some(exactly)))));
    let bounds = alt((
        symbol("*").map(|_| (0, None)),
        symbol("+").map(|_| (1, None)),
        symbol("?").map(|_| (0, Some(1))),
        delimited((not(symbol("{-")), symbol("{")), counts, expect("`}`", symbol("}"))),
    ));
    (bounds, opt(symbol("?")))
        .map(|((fewest, most), reluctant)| Quantifier { fewest, most, is_greedy: reluctant.is_none() })
        .parse(input)
}
