use std::fmt::{Display, Formatter, Result};

use super::{Joined, clause, commas, quote};
use crate::ast::*;
use crate::parse::{is_one_of, is_plain_name};

struct Variable<'a>(&'a Name);

impl Display for Variable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let text = &self.0.text;
        let is_bare = is_plain_name(text) && *text == text.to_uppercase() && !is_one_of("PERMUTE PATTERN", text);
        if is_bare { f.write_str(text) } else { f.write_str(&quote(text, "\"")) }
    }
}

impl Display for Recognition {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} MATCH_RECOGNIZE ({})", self.input, Clauses(self).to_string().trim_start())
    }
}

struct Clauses<'a>(&'a Recognition);

impl Display for Clauses<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self(own) = self;
        clause(f, "PARTITION BY", &own.partition_by)?;
        clause(f, "ORDER BY", &own.order_by)?;
        clause(f, "MEASURES", own.measures.iter().map(|(measure, name)| format!("{measure} AS {name}")))?;
        f.write_str(match own.rows {
            RowsPerMatch::One => "",
            RowsPerMatch::All => " ALL ROWS PER MATCH",
            RowsPerMatch::AllOmittingEmpty => " ALL ROWS PER MATCH OMIT EMPTY MATCHES",
            RowsPerMatch::AllWithUnmatched => " ALL ROWS PER MATCH WITH UNMATCHED ROWS",
        })?;
        clause(f, "AFTER MATCH", (own.skip != Skip::PastLastRow).then_some(&own.skip))?;
        write!(f, " PATTERN ({})", own.pattern)?;
        clause(f, "WITHIN", own.within)?;
        let subset = |(name, members): &(Name, Vec<Name>)| {
            format!("{} = ({})", Variable(name), commas(members.iter().map(Variable)))
        };
        clause(f, "SUBSET", own.subsets.iter().map(subset))?;
        clause(
            f,
            "DEFINE",
            own.definitions.iter().map(|(name, condition)| format!("{} AS {condition}", Variable(name))),
        )
    }
}

impl Display for Skip {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::PastLastRow => f.write_str("SKIP PAST LAST ROW"),
            Self::ToNextRow => f.write_str("SKIP TO NEXT ROW"),
            Self::ToFirst(name) => write!(f, "SKIP TO FIRST {}", Variable(name)),
            Self::ToLast(name) => write!(f, "SKIP TO LAST {}", Variable(name)),
        }
    }
}

/// How tightly a pattern holds together.
fn binding(pattern: &RowPattern) -> u8 {
    match &pattern.kind {
        RowPatternKind::Choice(_) => 0,
        RowPatternKind::Sequence(parts) if !parts.is_empty() => 1,
        RowPatternKind::Repeated(..) => 2,
        _ => 3,
    }
}

impl Display for RowPattern {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let inside = |part: &Self| if binding(part) > binding(self) { part.to_string() } else { format!("({part})") };
        match &self.kind {
            RowPatternKind::Variable(name) => Variable(name).fmt(f),
            RowPatternKind::Start => f.write_str("^"),
            RowPatternKind::End => f.write_str("$"),
            RowPatternKind::Sequence(parts) if parts.is_empty() => f.write_str("()"),
            RowPatternKind::Sequence(parts) => Joined(parts.iter().map(inside), " ").fmt(f),
            RowPatternKind::Choice(parts) => Joined(parts.iter().map(inside), " | ").fmt(f),
            RowPatternKind::Permute(parts) => write!(f, "PERMUTE({})", commas(parts)),
            RowPatternKind::Excluded(inner) => write!(f, "{{- {inner} -}}"),
            RowPatternKind::Repeated(inner, quantifier) => write!(f, "{}{quantifier}", inside(inner)),
        }
    }
}

impl Display for Quantifier {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match (self.fewest, self.most) {
            (0, None) => f.write_str("*"),
            (1, None) => f.write_str("+"),
            (0, Some(1)) => f.write_str("?"),
            (fewest, None) => write!(f, "{{{fewest},}}"),
            (fewest, Some(most)) if fewest == most => write!(f, "{{{most}}}"),
            (fewest, Some(most)) => write!(f, "{{{fewest},{most}}}"),
        }?;
        f.write_str(if self.is_greedy { "" } else { "?" })
    }
}
