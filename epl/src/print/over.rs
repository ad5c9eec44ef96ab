use std::fmt::{Display, Formatter, Result};

use super::commas;
use crate::ast::{Bound, Exclude, Frame, Over};

impl Display for Over {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let clauses = [
            self.base.as_ref().map(ToString::to_string),
            (!self.partition_by.is_empty()).then(|| format!("PARTITION BY {}", commas(&self.partition_by))),
            (!self.order_by.is_empty()).then(|| format!("ORDER BY {}", commas(&self.order_by))),
            self.frame.as_ref().map(ToString::to_string),
        ];
        write!(f, "({})", clauses.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

impl Display for Frame {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match &self.end {
            Bound::CurrentRow => write!(f, "{} {}", self.unit, self.start)?,
            end => write!(f, "{} BETWEEN {} AND {end}", self.unit, self.start)?,
        }
        f.write_str(match self.exclude {
            None => "",
            Some(Exclude::CurrentRow) => " EXCLUDE CURRENT ROW",
            Some(Exclude::Group) => " EXCLUDE GROUP",
            Some(Exclude::Ties) => " EXCLUDE TIES",
        })
    }
}

impl Display for Bound {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (distance, side) = match self {
            Self::CurrentRow => return f.write_str("CURRENT ROW"),
            Self::Preceding(distance) => (distance, "PRECEDING"),
            Self::Following(distance) => (distance, "FOLLOWING"),
        };
        match distance {
            Some(distance) => write!(f, "{distance} {side}"),
            None => write!(f, "UNBOUNDED {side}"),
        }
    }
}
