//! RTE-CEP's rules, patterns and definitions.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{not, opt, peek};
use nom::multi::many1;
use nom::sequence::{delimited, preceded, terminated};

use super::atom::call;
use super::duration::required_duration;
use super::episode::episode;
use super::error::{expect, fail, nested, set};
use super::expr::{and_sign, equivalences};
use super::select::{once, projection};
use super::token::*;
use super::{Input, Parsed, required_expression};
use crate::Diagnostic;
use crate::ast::*;

/// Words that start a clause after a pattern's outermost node.
pub const PATTERN_CLAUSES: &str = "WHERE CONTEXT KEY MODE WITHIN INTERVAL AT IF DO ONCE USE CONSUME CAPACITY FOR";

pub fn rule(input: Input<'_>) -> Parsed<'_, Rule> {
    let unannounced = peek(alt((any_keyword("EACH UNMATCHED").map(drop), combinator.map(drop))));
    let (rest, ()) = alt((keyword("EVENT").map(drop), unannounced)).parse(input)?;
    let action = expect(
        "`SELECT`, `INSERT INTO` or a call",
        alt((projection.map(Action::Select), call.map(Box::new).map(Action::Call))),
    );
    (pattern, opt(clause("IF", required_expression)), opt(clause("DO", action)), opt(once))
        .map(|(pattern, condition, action, once)| Rule { pattern, condition, action, once })
        .parse(rest)
}

pub fn definition(input: Input<'_>) -> Parsed<'_, Definition> {
    let not_a_statement = not(any_keyword("SELECT INSERT CREATE EVENT EACH"));
    if let Ok((_, (_, first, more, _))) = (not_a_statement, type_name, many1(name), symbol("=")).parse(input) {
        let span = more.last().map_or(first.span, |last| first.span.to(last.span));
        let help = "join the words with `_`, or put the name in backticks";
        return fail(Diagnostic::error(span, "a name cannot hold a space").help(help));
    }
    let (rest, name) = terminated(type_name, symbol("=")).parse(input)?;
    let episode = |input| {
        let (rest, trigger) = preceded(not(combinator), trigger).parse(input)?;
        episode(rest, trigger, || (pattern, boundary).parse(input).is_ok())
    };
    let (rest, body) = alt((
        rfid.map(|rfid| Defined::Rfid(Box::new(rfid))),
        episode.map(|episode| Defined::Episode(Box::new(episode))),
        pattern.map(|pattern| Defined::Pattern(Box::new(pattern))),
    ))
    .parse(rest)?;
    Ok((rest, Definition { name, body }))
}

fn rfid(input: Input<'_>) -> Parsed<'_, Rfid> {
    let (rest, letter) =
        terminated(|i| choice(&[("DCMPR", 'D'), ("PCMPR", 'P'), ("GCMPR", 'G')], i), symbol("(")).parse(input)?;
    let field = |input| expect("a field", hyphenated_name).parse(input);
    let fields = (preceded(symbol(","), field), preceded(expect("`,` and the place's field", symbol(",")), field));
    let (rest, (input, fields, _)) =
        (expect("a type", type_name), opt(fields), expect("`)`", symbol(")"))).parse(rest)?;
    let gap = || opt(clause("GAP", required_duration));
    let (rest, kind) = match letter {
        'D' => gap().map(|gap| RfidKind::Stays { gap }).parse(rest)?,
        'P' => (opt(clause("UNTIL", required_expression)), gap())
            .map(|(until, gap)| RfidKind::Paths { until, gap })
            .parse(rest)?,
        _ => expect("`WITHIN`", clause("WITHIN", required_duration))
            .map(|within| RfidKind::Groups { within })
            .parse(rest)?,
    };
    Ok((rest, Rfid { input, fields, kind }))
}

pub fn trigger(input: Input<'_>) -> Parsed<'_, Trigger> {
    let condition = delimited(symbol("("), required_expression, expect("`)`", symbol(")")));
    (type_name, opt(condition)).map(|(event_type, condition)| Trigger { event_type, condition }).parse(input)
}

fn combinator(input: Input<'_>) -> Parsed<'_, Combinator> {
    let words = [("SEQ", Combinator::Seq), ("AND", Combinator::And), ("OR", Combinator::Or)];
    terminated(|i| choice(&words, i), symbol("(")).parse(input)
}

fn operand(input: Input<'_>, is_outermost: bool) -> Parsed<'_, Operand> {
    let braces = delimited(symbol("{"), count, expect("`,}`, as in `{3,}`", (symbol(","), symbol("}"))));
    let clauses = if is_outermost { PATTERN_CLAUSES } else { "WITHIN" };
    let alias = preceded((not(any_keyword(clauses)), not((keyword("FOR"), amount)), opt(keyword("AS"))), name);
    (trigger, opt(alt((symbol("+").map(|_| 1), braces))), opt(alias))
        .map(|(trigger, at_least, alias)| Operand { trigger, at_least, alias })
        .parse(input)
}

fn bare_node(input: Input<'_>, is_outermost: bool) -> Parsed<'_, Node> {
    let parts = |input| nested(input, list_until_parenthesis("an event type or an operator", part));
    let kind = alt((
        (combinator, parts).map(|(combinator, parts)| NodeKind::Group(combinator, parts)),
        (|i| operand(i, is_outermost)).map(NodeKind::Operand),
    ));
    spanned(kind)
        .map(|(kind, span)| Node { kind, negated: false, policy: Policy::default(), within: None, lasting: None, span })
        .parse(input)
}

fn part(input: Input<'_>) -> Parsed<'_, Node> {
    let (rest, negation) = opt(alt((keyword("NOT"), symbol("!")))).parse(input)?;
    let plain = |input| bare_node(input, false);
    let (mut rest, mut node) = match negation {
        Some(_) => alt((delimited(symbol("("), plain, expect("`)`", symbol(")"))), plain)).parse(rest)?,
        None => plain(rest)?,
    };
    node.negated = negation.is_some();
    let clause = |input, node: &mut Node| match keyword("FOR").parse(input) {
        Ok((rest, word)) => set(&mut node.lasting, word, required_duration(rest)),
        Err(_) => node_clause(input, node),
    };
    while let (after, Some(())) = opt(|i| clause(i, &mut node)).parse(rest)? {
        rest = after;
    }
    Ok((rest, node))
}

fn node_clause<'a>(input: Input<'a>, node: &mut Node) -> Parsed<'a, ()> {
    let (_, span) = any_keyword("USE CONSUME CAPACITY WITHIN").parse(input)?;
    let (rest, word) = name(input)?;
    if word.is("USE") {
        let uses = [("EACH", Use::Each), ("FIRST", Use::First), ("LAST", Use::Last), ("NEXT", Use::Next)];
        set(&mut node.policy.using, span, expect("`EACH`, `FIRST`, `LAST` or `NEXT`", |i| choice(&uses, i)).parse(rest))
    } else if word.is("CONSUME") {
        let ways = [("KEEP", Consume::Keep), ("DELETE", Consume::Delete)];
        set(&mut node.policy.consume, span, expect("`KEEP` or `DELETE`", |i| choice(&ways, i)).parse(rest))
    } else if word.is("CAPACITY") {
        let (rest, ()) = set(&mut node.policy.capacity, span, count(rest))?;
        let (rest, aging) = opt(preceded(keyword("AGING"), expect("a field", hyphenated_name))).parse(rest)?;
        node.policy.aging = aging;
        Ok((rest, ()))
    } else {
        set(&mut node.within, span, required_duration(rest))
    }
}

fn pattern(input: Input<'_>) -> Parsed<'_, Pattern> {
    let (rest, report) =
        opt(|i| choice(&[("EACH", Report::Each), ("UNMATCHED", Report::Unmatched)], i)).parse(input)?;
    let (mut rest, root) = expect("an event type, `SEQ`, `AND` or `OR`", |i| bare_node(i, true)).parse(rest)?;
    let (report, (equivalences, conditions, key)) = (report.unwrap_or(Report::First), Default::default());
    let mut pattern =
        Pattern { report, root, equivalences, conditions, context: None, key, mode: None, interval: None, at: None };
    while let (after, Some(())) = opt(preceded(opt(symbol(",")), |i| pattern_clause(i, &mut pattern))).parse(rest)? {
        rest = after;
    }
    Ok((rest, pattern))
}

fn pattern_clause<'a>(input: Input<'a>, pattern: &mut Pattern) -> Parsed<'a, ()> {
    let Ok((rest, span)) = any_keyword("WHERE CONTEXT KEY MODE INTERVAL AT").parse(input) else {
        return node_clause(input, &mut pattern.root);
    };
    let (_, word) = name(input)?;
    if word.is("WHERE") {
        tests(rest, pattern)
    } else if word.is("CONTEXT") {
        set(&mut pattern.context, span, context_name(rest, PATTERN_CLAUSES))
    } else if word.is("KEY") {
        list("a field", key_path).map(|fields| pattern.key.extend(fields)).parse(rest)
    } else if word.is("MODE") {
        let modes = [("IMMEDIATE", Mode::Immediate), ("DEFERRED", Mode::Deferred)];
        set(&mut pattern.mode, span, expect("`IMMEDIATE` or `DEFERRED`", spanned(|i| choice(&modes, i))).parse(rest))
    } else if word.is("INTERVAL") {
        set(&mut pattern.interval, span, interval(rest))
    } else {
        set(&mut pattern.at, span, date(rest))
    }
}

fn tests<'a>(mut input: Input<'a>, pattern: &mut Pattern) -> Parsed<'a, ()> {
    loop {
        let (rest, ()) = alt((
            equivalences.map(|fields| pattern.equivalences.extend(fields)),
            required_expression.map(|condition| pattern.conditions.push(condition)),
        ))
        .parse(input)?;
        match opt(alt((and_sign, terminated(list_comma, not((keyword("INTERVAL"), amount.or(text.map(drop))))))))
            .parse(rest)?
        {
            (rest, Some(_)) => input = rest,
            (rest, None) => return Ok((rest, ())),
        }
    }
}

/// Words, up to one of `stop_words`.
pub fn context_name<'a>(input: Input<'a>, stop_words: &'static str) -> Parsed<'a, Name> {
    let words = spanned(many1(preceded(not(any_keyword(stop_words)), type_name)));
    let joined = |words: Vec<Name>| words.into_iter().map(|word| word.text).collect::<Vec<_>>().join(" ");
    expect("a context's name", words).map(|(words, span)| Name { text: joined(words), span }).parse(input)
}

fn interval(input: Input<'_>) -> Parsed<'_, Interval> {
    let months: Vec<_> = MONTHS.into_iter().zip(1..).collect();
    let period = alt((
        (|i| choice(&months, i)).map(Interval::Month),
        (peek(text), date, expect("`AND`", keyword("AND")), date).map(|(_, a, _, b)| Interval::Dates(a, b)),
        preceded(peek(amount), required_duration).map(Interval::Every),
    ));
    expect("two dates, a month or a duration", period).parse(input)
}
