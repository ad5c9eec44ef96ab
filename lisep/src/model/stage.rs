//! The stages, and the routing tables that skip those a statement has no clause for.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::error::Error;

/// One of LiSEP's eight stages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Parses and plans statements.
    Builder,
    /// Adds and removes statements.
    Manager,
    /// The clock, filters, windows and patterns.
    From,
    /// Joins.
    Join,
    /// `WHERE`, and a rule's `IF`.
    Where,
    /// Projection, aggregates, `HAVING`, `DISTINCT` and `ONCE`.
    Select,
    /// `ORDER BY` and `LIMIT`.
    Order,
    /// Calls listeners and actions, and feeds derived events back.
    Listeners,
}

impl Stage {
    /// In the order in which a statement and then its events pass them.
    pub const ALL: [Self; 8] =
        [Self::Builder, Self::Manager, Self::From, Self::Join, Self::Where, Self::Select, Self::Order, Self::Listeners];

    fn name(self) -> &'static str {
        ["builder", "manager", "from", "join", "where", "select", "order", "listeners"][self as usize]
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Stage {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let stage = Self::ALL.into_iter().find(|stage| stage.name().eq_ignore_ascii_case(name));
        stage.ok_or_else(|| {
            Error::Invalid(format!("`{name}` is not a stage; they are {}", Self::ALL.map(Self::name).join(", ")))
        })
    }
}

/// A set of stages, which are always visited in their fixed order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Route(u8);

impl Route {
    pub const NONE: Self = Self(0);

    pub const fn with(self, stage: Stage, is_needed: bool) -> Self {
        Self(self.0 | (is_needed as u8) << stage as u8)
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has(self, stage: Stage) -> bool {
        self.0 >> stage as u8 & 1 == 1
    }

    pub fn stages(self) -> impl Iterator<Item = Stage> {
        Stage::ALL.into_iter().filter(move |stage| self.has(*stage))
    }
}
