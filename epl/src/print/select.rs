use std::fmt::{Display, Formatter, Result};

use super::expr::operand;
use super::{TypeName, clause, commas};
use crate::ast::*;

impl Display for Select {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (index, Common { name, columns, select }) in self.with.iter().enumerate() {
            let (lead, end) =
                (if index == 0 { "WITH " } else { "" }, if index + 1 == self.with.len() { "" } else { "," });
            write!(f, "{lead}{name}{} AS ({select}){end} ", in_parentheses(columns))?;
        }
        write!(f, "{} FROM ", self.projection)?;
        for (index, source) in self.sources.iter().enumerate() {
            match &source.join {
                Some((kind, on)) => write!(f, " {kind} JOIN {source}").and_then(|()| clause(f, "ON", on))?,
                None => write!(f, "{}{source}", if index == 0 { "" } else { ", " })?,
            }
        }
        for Join { kind, left, right, on } in &self.joins {
            write!(f, " {kind}_JOIN {left}, {right}")?;
            clause(f, "ON", on)?;
        }
        clause(f, "WHERE", &self.condition)?;
        clause(f, "GROUP BY", &self.group_by)?;
        clause(f, "HAVING", &self.having)?;
        clause(f, "WINDOW", self.windows.iter().map(|(name, over)| format!("{name} AS {over}")))?;
        clause(f, "QUALIFY", &self.qualify)?;
        clause(f, "ONCE", &self.once)?;
        clause(f, "ORDER BY", &self.order_by)?;
        clause(f, "LIMIT", self.limit)?;
        clause(f, "EXPIRES_ON", &self.expires_on)?;
        self.union.iter().try_for_each(|branch| {
            let is_plain = branch.with.is_empty()
                && branch.union.is_empty()
                && branch.order_by.is_empty()
                && branch.limit.is_none();
            if is_plain { write!(f, " UNION ALL {branch}") } else { write!(f, " UNION ALL ({branch})") }
        })
    }
}

pub(super) fn in_parentheses(names: &[Name]) -> String {
    if names.is_empty() { String::new() } else { format!("({})", commas(names)) }
}

impl Display for Projection {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if let Some(into) = &self.into {
            write!(f, "INSERT INTO {} ", TypeName(into))?;
        }
        write!(f, "SELECT {}{}", if self.distinct { "DISTINCT " } else { "" }, commas(&self.items))
    }
}

impl Display for Item {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::All(None, _) => f.write_str("*"),
            Self::All(Some(source), _) => write!(f, "{}.*", TypeName(source)),
            Self::Expr(expr, label) => expr.fmt(f).and_then(|()| clause(f, "AS", label)),
        }
    }
}

impl Display for Source {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.origin {
            Origin::Type => TypeName(&self.event_type).fmt(f)?,
            Origin::Subquery(select) => write!(f, "({select})")?,
            Origin::Matches(recognition) => recognition.fmt(f)?,
            Origin::Unnest { list, has_ordinality } => {
                write!(f, "UNNEST({list}){}", if *has_ordinality { " WITH ORDINALITY" } else { "" })?
            }
        }
        self.alias.iter().try_for_each(|alias| write!(f, " {alias}{}", in_parentheses(&self.columns)))?;
        self.window.iter().try_for_each(|window| write!(f, " {window}"))?;
        clause(f, "FILTER", &self.filter)
    }
}

impl Display for Window {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.kind {
            WindowKind::Batch(size) => write!(f, "BATCH {size}")?,
            WindowKind::When { size, from, until, using } => {
                write!(f, "WHEN {size}")?;
                match (from, until) {
                    (Some(from), Some(until)) => write!(f, " WITHIN {from} AND {until}")?,
                    _ => clause(f, "STARTING_FROM", from).and_then(|()| clause(f, "ENDING_ON", until))?,
                }
                clause(f, "USING", using.iter().map(operand))?;
            }
            WindowKind::LastCount(size) => write!(f, "LAST {size}")?,
            WindowKind::LastTime(length) => write!(f, "LAST {length}")?,
            WindowKind::Tumble(length) => write!(f, "TUMBLE {length}")?,
            WindowKind::Hop { length, every } => write!(f, "HOP {length} EVERY {every}")?,
            WindowKind::Session(gap) => write!(f, "SESSION {gap}")?,
        }
        clause(f, "OFFSET", self.offset)?;
        clause(f, "PER", &self.per)?;
        clause(f, "IDLE", self.idle)?;
        f.write_str(if self.including_empty { " INCLUDING EMPTY" } else { "" })?;
        f.write_str(if self.excluding_current { " EXCLUDING CURRENT" } else { "" })
    }
}

impl Display for JoinSide {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        TypeName(&self.source).fmt(f)?;
        clause(f, "AS", &self.renamed)
    }
}

impl Display for Once {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        if !self.per.is_empty() {
            write!(f, "PER {} ", commas(&self.per))?;
        }
        write!(f, "WITHIN {}", self.within)
    }
}

impl Display for SortKey {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}{}", self.key, if self.descending { " DESC" } else { "" })?;
        f.write_str(if self.nulls_first { " NULLS FIRST" } else { "" })
    }
}
