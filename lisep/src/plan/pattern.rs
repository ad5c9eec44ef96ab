//! A compiled rule. Its nodes hold no names, so that equal sub-patterns of different rules are equal here.

use std::sync::Arc;

use epl::ast::{Combinator, KeyPath, Name, Use};

use super::TypeId;
use crate::expr::{Aspect, Expr};
use crate::time::{Calendar, NEVER, Timetable};
use crate::value::Value;

pub struct RulePlan {
    pub scoping: Arc<Scoping>,
    pub root: NodeSpec,
    /// The row that a match becomes.
    pub fetch: Vec<Expr>,
    /// Without `EACH`: one match per partition.
    pub reports_once: bool,
    /// The `IF` of such a rule, which decides which match that is.
    pub condition: Option<Expr>,
    pub hold: Holding,
    /// Per type, how many of its slots the rule may read, and whether it reads the whole record.
    pub kept: Vec<(TypeId, usize, bool)>,
    pub outline: Outline,
}

impl RulePlan {
    /// The slots that it reads of the events that it holds, of whichever type.
    pub fn slots_read(&self) -> Vec<usize> {
        fn add(expr: &Expr, slots: &mut Vec<usize>) {
            match expr {
                Expr::Column(column) | Expr::Aspect(column, Aspect::Run) if column.is_operand() => {
                    slots.push(column.slot as usize)
                }
                _ => expr.for_each_child(|child| add(child, slots)),
            }
        }
        let (mut exprs, mut nodes, mut slots) = (Vec::from_iter(&self.fetch), vec![&self.root], Vec::new());
        while let Some(node) = nodes.pop() {
            match node {
                NodeSpec::Leaf(leaf) => exprs.extend(&leaf.scoped),
                NodeSpec::Group(group) => {
                    exprs.extend(
                        group
                            .parts
                            .iter()
                            .flat_map(|part| part.conditions.iter().chain(&part.aging))
                            .chain(&group.conditions),
                    );
                    nodes.extend(group.parts.iter().map(|part| &part.node));
                }
            }
        }
        exprs.into_iter().for_each(|expr| add(expr, &mut slots));
        slots
    }
}

/// What divides a rule's events.
#[derive(Default)]
pub struct Scoping {
    pub context: Option<Arc<ContextPlan>>,
    pub key: Vec<KeyPath>,
    pub interval: Option<Interval>,
    /// Equal for rules that divide their events alike.
    pub signature: String,
}

pub struct ContextPlan {
    pub name: String,
    pub initiator: Trigger,
    pub terminator: Option<Trigger>,
    pub lasts: Option<i64>,
    pub discards: bool,
    pub key: Vec<KeyPath>,
    pub attributes: Vec<(Name, Value)>,
    pub text: String,
}

impl ContextPlan {
    pub fn triggers(&self) -> impl Iterator<Item = &Trigger> {
        std::iter::once(&self.initiator).chain(&self.terminator)
    }
}

#[derive(Debug)]
pub struct Trigger {
    pub event_type: TypeId,
    pub filter: Option<Expr>,
    /// The context's global key, in this type's slots.
    pub scope_key: Vec<Expr>,
}

#[derive(Debug)]
pub enum Interval {
    Dates(i64, i64),
    Month(Calendar, u8),
    Every(Timetable),
}

impl Interval {
    pub fn period_around(&self, time: i64) -> Option<(i64, i64)> {
        match self {
            Self::Dates(start, end) => (*start..*end).contains(&time).then_some((*start, *end)),
            Self::Month(calendar, month) => calendar.month_around(time, *month),
            Self::Every(timetable) => Some(timetable.around(time)),
        }
    }
}

/// `AT` and `MODE DEFERRED`.
pub enum Holding {
    None,
    UntilTerminator,
    At(i64),
    Daily(Calendar, jiff::civil::Time),
}

/// What happens to one match.
pub enum Hold {
    No,
    Until(i64),
    /// Its `AT` date has passed.
    Missed,
}

impl Holding {
    #[inline]
    pub fn until(&self, now: i64) -> Hold {
        match self {
            Self::None => Hold::No,
            Self::UntilTerminator => Hold::Until(NEVER),
            Self::At(time) if *time > now => Hold::Until(*time),
            Self::At(_) => Hold::Missed,
            Self::Daily(calendar, time) => Hold::Until(calendar.next_daily(now, *time)),
        }
    }
}

#[derive(Debug)]
pub enum NodeSpec {
    Leaf(Arc<LeafSpec>),
    Group(Arc<GroupSpec>),
}

#[derive(Debug)]
pub struct LeafSpec {
    pub trigger: Trigger,
    /// The conditions that read the context or the key, which are not known before the partition is.
    pub scoped: Option<Expr>,
    pub key: Vec<Expr>,
    pub within: Option<i64>,
}

#[derive(Debug)]
pub struct GroupSpec {
    pub combinator: Combinator,
    /// The positive parts in order, then the negated ones.
    pub parts: Vec<PartSpec>,
    pub positives: usize,
    /// The positive operands inside it.
    pub members: usize,
    pub conditions: Vec<Expr>,
    pub using: Use,
    pub deletes: bool,
    pub capacity: Option<usize>,
    /// Its own or an enclosing node's, whichever is less.
    pub within: Option<i64>,
    /// The `FOR` of its last parts: they are to be absent for so long after the end, whatever `within` is.
    pub absent_for: Option<i64>,
    pub reports_unmatched: bool,
}

#[derive(Debug)]
pub struct PartSpec {
    pub node: NodeSpec,
    /// For a negated part, where it must not be.
    pub gap: Option<Gap>,
    pub at_least: Option<usize>,
    /// Which instances count against a match, or belong to a run.
    pub conditions: Vec<Expr>,
    /// The `AGING` field of an instance of this part.
    pub aging: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Gap {
    Before,
    /// Between that positive part and the next.
    Between(usize),
    After,
    /// In an `AND`.
    Around,
}

impl Gap {
    pub fn looks_ahead(self) -> bool {
        matches!(self, Self::After | Self::Around)
    }
}

impl GroupSpec {
    /// Its matches wait for an absence's deadline.
    pub fn waits(&self) -> bool {
        self.parts.iter().any(|part| part.gap.is_some_and(Gap::looks_ahead))
    }

    /// For how long at most a match waits. `None` if it is until its period or its context instance ends.
    pub fn longest_wait(&self) -> Option<i64> {
        self.absent_for.or(self.within)
    }

    pub fn has_repetition(&self) -> bool {
        self.parts.iter().any(|part| part.at_least.is_some())
    }

    /// Only time takes away its parts' instances.
    pub fn only_reads(&self) -> bool {
        !self.deletes && self.capacity.is_none() && self.using != Use::Next
    }
}

impl NodeSpec {
    /// Equal for nodes that give the same instances.
    pub fn signature(&self) -> String {
        format!("{self:?}")
    }

    pub fn members(&self) -> usize {
        if let Self::Group(group) = self { group.members } else { 1 }
    }

    pub fn reports_unmatched(&self) -> bool {
        matches!(self, Self::Group(group) if group.reports_unmatched)
    }

    /// A deadline can complete it.
    pub fn waits(&self) -> bool {
        matches!(self, Self::Group(group) if group.waits() || group.parts.iter().any(|part| part.node.waits()))
    }

    pub fn leaves(&self) -> Vec<&LeafSpec> {
        match self {
            Self::Leaf(leaf) => vec![leaf],
            Self::Group(group) => group.parts.iter().flat_map(|part| part.node.leaves()).collect(),
        }
    }

    pub fn event_types(&self) -> Vec<TypeId> {
        self.leaves().iter().map(|leaf| leaf.trigger.event_type).collect()
    }
}

/// A node as it was written, for `stats` and `explain`.
#[derive(Default)]
pub struct Outline {
    /// An operand's alias or type.
    pub name: String,
    pub label: String,
    pub notes: Vec<String>,
    /// Each with its place among the node's parts.
    pub parts: Vec<(usize, Outline)>,
}
