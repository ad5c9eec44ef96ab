use std::fmt::{Display, Formatter, Result};

use super::{TypeName, clause, commas};
use crate::ast::*;

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "EVENT {}", self.pattern)?;
        clause(f, "IF", &self.condition)?;
        match &self.action {
            Some(Action::Select(projection)) => write!(f, " DO {projection}")?,
            Some(Action::Call(call)) => write!(f, " DO {call}")?,
            None => {}
        }
        clause(f, "ONCE", &self.once)
    }
}

impl Display for Definition {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} = ", TypeName(&self.name))?;
        match &self.body {
            Defined::Pattern(pattern) => pattern.fmt(f),
            Defined::Episode(episode) => episode.fmt(f),
            Defined::Rfid(rfid) => rfid.fmt(f),
        }
    }
}

impl Display for Episode {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        self.trigger.fmt(f)?;
        self.window.iter().try_for_each(|(length, having)| write!(f, " LAST {length} HAVING {having}"))?;
        clause(f, "FOR", self.lasting)?;
        // Bare, a word such as `NULL` would be a field's name.
        let key = |key: &Expr| {
            if matches!(key.kind, ExprKind::Null | ExprKind::Bool(_)) { format!("({key})") } else { key.to_string() }
        };
        clause(f, "PER", self.per.iter().map(key))?;
        clause(f, "IDLE", self.idle)?;
        clause(f, "UNTIL", &self.until)?;
        clause(f, "REPEAT EVERY", self.repeat)?;
        clause(f, "WITH", self.with.iter().map(|(name, value)| format!("{name} = {value}")))
    }
}

impl Display for Rfid {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let fields = self.fields.as_ref().map(|(tag, place)| format!(", {tag}, {place}")).unwrap_or_default();
        let input = TypeName(&self.input);
        match &self.kind {
            RfidKind::Stays { gap } => write!(f, "DCMPR({input}{fields})").and_then(|()| clause(f, "GAP", gap)),
            RfidKind::Paths { until, gap } => {
                write!(f, "PCMPR({input}{fields})")?;
                clause(f, "UNTIL", until)?;
                clause(f, "GAP", gap)
            }
            RfidKind::Groups { within } => write!(f, "GCMPR({input}{fields}) WITHIN {within}"),
        }
    }
}

impl Display for Trigger {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        TypeName(&self.event_type).fmt(f)?;
        self.condition.iter().try_for_each(|condition| write!(f, "({condition})"))
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let report = match self.report {
            Report::First => "",
            Report::Each => "EACH ",
            Report::Unmatched => "UNMATCHED ",
        };
        write!(f, "{report}{}", self.root)?;
        let equivalences = (!self.equivalences.is_empty()).then(|| format!("[{}]", commas(&self.equivalences)));
        clause(f, "WHERE", equivalences.into_iter().chain(self.conditions.iter().map(Expr::to_string)))?;
        clause(f, "CONTEXT", &self.context)?;
        clause(f, "KEY", &self.key)?;
        clause(f, "MODE", self.mode.map(|(mode, _)| mode))?;
        clause(f, "INTERVAL", &self.interval)?;
        clause(f, "AT", &self.at)
    }
}

impl Display for Interval {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Dates(from, until) => write!(f, "{from} AND {until}"),
            Self::Month(month) => f.write_str(MONTHS[usize::from(*month).clamp(1, 12) - 1]),
            Self::Every(length) => length.fmt(f),
        }
    }
}

impl Display for Node {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(if self.negated { "NOT " } else { "" })?;
        match &self.kind {
            NodeKind::Group(combinator, parts) => write!(f, "{combinator}({})", commas(parts))?,
            NodeKind::Operand(Operand { trigger, at_least, alias }) => {
                trigger.fmt(f)?;
                at_least.iter().try_for_each(|least| write!(f, "{{{least},}}"))?;
                alias.iter().try_for_each(|alias| write!(f, " {alias}"))?;
            }
        }
        clause(f, "USE", self.policy.using)?;
        clause(f, "CONSUME", self.policy.consume)?;
        clause(f, "CAPACITY", self.policy.capacity)?;
        clause(f, "AGING", &self.policy.aging)?;
        clause(f, "WITHIN", self.within)?;
        clause(f, "FOR", self.lasting)
    }
}
