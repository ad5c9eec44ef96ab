//! Syntax tree to text. The text parses back to an equal tree.

mod expr;
mod over;
mod pattern;
mod row_pattern;
mod select;

use std::fmt::{Display, Formatter, Result};

use crate::ast::*;
use crate::parse::{PATTERN_CLAUSES, RESERVED, is_one_of, is_plain_name};

/// Items with a separator between them.
struct Joined<I>(I, &'static str);

fn commas<I>(items: I) -> Joined<I> {
    Joined(items, ", ")
}

impl<I: IntoIterator<Item: Display> + Clone> Display for Joined<I> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (index, item) in self.0.clone().into_iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { self.1 })?;
        }
        Ok(())
    }
}

/// Writes ` WORD a, b`, or nothing if there are no items.
fn clause<I: IntoIterator<Item: Display> + Clone>(f: &mut Formatter<'_>, word: &str, items: I) -> Result {
    match items.clone().into_iter().next() {
        Some(_) => write!(f, " {word} {}", commas(items)),
        None => Ok(()),
    }
}

fn quote(text: &str, mark: &str) -> String {
    format!("{mark}{}{mark}", text.replace(mark, &mark.repeat(2)))
}

/// Whether a name could be misread as a keyword somewhere.
fn is_keyword(text: &str) -> bool {
    const OTHERS: &str = "NULL TRUE FALSE NOT AND OR IS IN LIKE REGEXP BETWEEN BEFORE OVERLAPS CASE CAST THEN ELSE END \
        DISTINCT EACH UNMATCHED EVENT SEQ DCMPR PCMPR GCMPR BY IDLE EXCLUDING INITIATOR AFTER \
        ARRAY UNNEST QUALIFY UNION ROWS RANGE GROUPS PARTITION";
    [RESERVED, PATTERN_CLAUSES, OTHERS].iter().any(|words| is_one_of(words, text))
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if is_plain_name(&self.text) && !is_keyword(&self.text) {
            f.write_str(&self.text)
        } else {
            f.write_str(&quote(&self.text, "`"))
        }
    }
}

/// A name where dots and hyphens need no backticks.
struct TypeName<'a>(&'a Name);

impl Display for TypeName<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let mut words = self.0.text.split(['.', '-']);
        let is_plain = words.next().is_some_and(|first| is_plain_name(first) && !is_keyword(first));
        if is_plain && words.all(is_plain_name) {
            f.write_str(&self.0.text)
        } else {
            f.write_str(&quote(&self.0.text, "`"))
        }
    }
}

impl Display for Date {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(&quote(&self.text, "'"))
    }
}

impl Display for Duration {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match UNITS.iter().find(|(_, unit)| self.micros % unit == 0 && self.micros != 0) {
            Some((name, unit)) => write!(f, "{} {name}", self.micros / unit),
            None => write!(f, "{} ms", self.micros as f64 / 1000.0),
        }
    }
}

impl Display for Period {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Fixed(duration) => duration.fmt(f),
            Self::Calendar(count, unit, _) => {
                write!(f, "{count} {}{}", format!("{unit:?}").to_lowercase(), if *count == 1 { "" } else { "s" })
            }
        }
    }
}

impl Display for KeyPath {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Joined(&self.names, ".").fmt(f)
    }
}

/// Prints enums whose variants are named after their keywords.
macro_rules! print_as_keyword {
    ($($name:ty),*) => {$(
        impl Display for $name {
            fn fmt(&self, f: &mut Formatter<'_>) -> Result {
                f.write_str(&format!("{self:?}").to_uppercase())
            }
        }
    )*};
}
print_as_keyword!(Type, JoinKind, Combinator, Use, Consume, Mode, FrameUnit);

impl Display for Statement {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Some(name) = &self.name {
            write!(f, "CREATE STATEMENT {} AS ", TypeName(name))?;
        }
        self.body.fmt(f)
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Select(select) => select.fmt(f),
            Self::Adapter(select) => write!(f, "ON INPUT {select}"),
            Self::Rule(rule) => rule.fmt(f),
            Self::Definition(definition) => definition.fmt(f),
            Self::Type(declaration) => declaration.fmt(f),
            Self::Context(context) => context.fmt(f),
            Self::Hierarchy(Hierarchy { name, levels, rows }) => {
                write!(f, "CREATE HIERARCHY {name} ({}) {}", commas(levels), values(rows))
            }
            Self::Fill(Fill { table, columns, rows }) => {
                write!(f, "INSERT INTO {}{} {}", TypeName(table), select::in_parentheses(columns), values(rows))
            }
        }
    }
}

fn values(rows: &[Vec<Expr>]) -> String {
    format!("VALUES {}", commas(rows.iter().map(|row| format!("({})", commas(row)))))
}

impl Display for TypeDeclaration {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let kind = if self.key.is_empty() { "EVENT" } else { "TABLE" };
        let fields = self.fields.iter().map(|(name, value_type)| format!("{name} {value_type}"));
        write!(f, "CREATE {kind} {} ({})", TypeName(&self.name), commas(fields))?;
        clause(f, "KEY", &self.key)?;
        clause(f, "TIME", &self.time)
    }
}

impl Display for Context {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "CREATE CONTEXT {} INITIATOR {} TERMINATOR ", self.name, self.initiator)?;
        match &self.terminator {
            Terminator::Event(trigger) => trigger.fmt(f)?,
            Terminator::After(duration) => write!(f, "AFTER {duration}")?,
        }
        f.write_str(if self.discard { " DISCARD" } else { "" })?;
        clause(f, "KEY", &self.key)?;
        clause(f, "WITH", self.attributes.iter().map(|(name, value)| format!("{name} = {}", expr::operand(value))))
    }
}
