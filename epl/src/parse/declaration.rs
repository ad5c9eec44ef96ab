//! The statements that declare types, tables and their first rows, contexts and hierarchies.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{opt, peek};
use nom::sequence::preceded;

use super::atom::value_type;
use super::duration::required_duration;
use super::error::expect;
use super::expr::sum;
use super::pattern::{context_name, trigger};
use super::source::column_names;
use super::token::*;
use super::{Input, Parsed, expression, required_expression};
use crate::ast::{Body, Context, Expr, Fill, Hierarchy, Name, Terminator, Type, TypeDeclaration};

pub fn declaration(input: Input<'_>) -> Parsed<'_, Body> {
    let kinds = alt((
        preceded(keyword("EVENT"), event).map(|event| Body::Type(Box::new(event))),
        preceded(keyword("TABLE"), table).map(|table| Body::Type(Box::new(table))),
        preceded(keyword("CONTEXT"), context).map(|context| Body::Context(Box::new(context))),
        preceded(keyword("HIERARCHY"), hierarchy).map(Body::Hierarchy),
    ));
    preceded(keyword("CREATE"), expect("`EVENT`, `TABLE`, `CONTEXT`, `HIERARCHY` or `STATEMENT`", kinds)).parse(input)
}

fn name_and_fields(input: Input<'_>) -> Parsed<'_, (Name, Vec<(Name, Type)>)> {
    let field = |input| (hyphenated_name, value_type).parse(input);
    (expect("a type's name", type_name), preceded(expect("`(`", symbol("(")), list_until_parenthesis("a field", field)))
        .parse(input)
}

fn event(input: Input<'_>) -> Parsed<'_, TypeDeclaration> {
    (name_and_fields, opt(clause("TIME", required_expression)))
        .map(|((name, fields), time)| TypeDeclaration { name, fields, time, key: Vec::new() })
        .parse(input)
}

fn table(input: Input<'_>) -> Parsed<'_, TypeDeclaration> {
    let time = || opt(clause("TIME", required_expression));
    let (rest, ((name, fields), early, key)) =
        (name_and_fields, time(), expect("`KEY`", clause("KEY", list("a field", key_path)))).parse(input)?;
    let (rest, time) = if early.is_some() { (rest, early) } else { time().parse(rest)? };
    Ok((rest, TypeDeclaration { name, fields, time, key }))
}

fn context(input: Input<'_>) -> Parsed<'_, Context> {
    let (rest, name) = context_name(input, "INITIATOR")?;
    let event = |input| expect("an event type", trigger).parse(input);
    let (rest, initiator) = expect("`INITIATOR`", clause("INITIATOR", event)).parse(rest)?;
    let after = preceded((keyword("AFTER"), peek(amount)), required_duration);
    let terminator = alt((after.map(Terminator::After), event.map(Terminator::Event)));
    let (rest, terminator) = expect("`TERMINATOR`", clause("TERMINATOR", terminator)).parse(rest)?;
    let (rest, discard) = opt(|i| choice(&[("DISCARD", true), ("DEFERRED", false)], i)).parse(rest)?;
    let (rest, key) = opt(clause("KEY", list("a field", key_path))).parse(rest)?;
    let attribute =
        |input| (hyphenated_name, preceded(expect("`=`", symbol("=")), expect("a value", sum))).parse(input);
    let (rest, attributes) = opt(clause("WITH", list("an attribute", attribute))).parse(rest)?;
    let (key, attributes) = (key.unwrap_or_default(), attributes.unwrap_or_default());
    Ok((rest, Context { name, initiator, terminator, discard: discard == Some(true), key, attributes }))
}

fn hierarchy(input: Input<'_>) -> Parsed<'_, Hierarchy> {
    let levels = preceded(expect("`(`", symbol("(")), list_until_parenthesis("a level", name));

    (expect("a name", name), levels, expect("`VALUES`", keyword("VALUES")), list("`(`", row))
        .map(|(name, levels, _, rows)| Hierarchy { name, levels, rows })
        .parse(input)
}

fn row(input: Input<'_>) -> Parsed<'_, Vec<Expr>> {
    preceded(symbol("("), list_until_parenthesis("a value", expression)).parse(input)
}

pub fn fill(input: Input<'_>) -> Parsed<'_, Fill> {
    (keywords("INSERT", "INTO"), type_name, column_names, keyword("VALUES"), list("`(`", row))
        .map(|(_, table, columns, _, rows)| Fill { table, columns, rows })
        .parse(input)
}
