//! A statement, with what each stage needs to run it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{
    AdapterPlan, Columns, EpisodePlan, Holding, JoinPlan, Layout, NamedField, OutputPlan, OverPlan, Partitioning,
    PrivateType, QueryPlan, RowPatternPlan, RulePlan, SharedName, Sought, SourcePlan, Split, TypeId, Unsplit,
};
use crate::expr::{Expr, Lookup};
use crate::model::{Config, Heading, HostFunction, Route, Stage, StatementId, StatementInfo};
use crate::time::NEVER;
use crate::value::Text;

/// A compiled statement.
#[derive(Default)]
pub struct Plan {
    pub id: StatementId,
    /// Its place in every stage's table of statements. A later statement may get it again.
    pub index: u32,
    /// Its place in the order of creation, which a replacement inherits.
    pub rank: u64,
    /// Never reused, not even by a replacement.
    pub serial: u64,
    /// As printed, which is the same for texts that differ only in layout.
    pub text: String,
    /// A change of layout or comments alone changes just this.
    pub written: Mutex<Arc<str>>,
    /// What its rows know of it.
    pub heading: Arc<Heading>,
    pub role: Role,
    /// Its subqueries and the branches of its `UNION ALL`, each after those that it reads. They have its id and its rank.
    pub parts: Vec<Arc<Plan>>,
    pub private_types: Vec<PrivateType>,
    /// Its subqueries over tables.
    pub lookups: Vec<Arc<Lookup>>,
    /// The types that its `FIRED`s name, and where.
    pub fired: Vec<(TypeId, epl::Span)>,
    /// A column with the name of a time field, that reads the elements of an `UNNEST`.
    pub time_from_elements: Option<Text>,
    /// Its events keep the start of what they were made from.
    pub is_definition: bool,
    pub source: Source,
    /// These two are as From sees them, which for an adapter is not what it [takes](Self::takes) and gives.
    pub reads: Vec<TypeId>,
    pub produces: Option<(TypeId, Text)>,
    /// The slots that it names, to warn of those that no event fills.
    pub fields_named: Vec<NamedField>,
    /// The same for the paths that it reads into them.
    pub paths_named: Vec<(TypeId, usize, Arc<Sought>)>,
    pub shared_names: Vec<SharedName>,
    /// The declared types that it reads or makes, and how many fields each had. It is planned again as if it had no more.
    pub fields_known: Vec<(TypeId, usize)>,
    pub join: Option<JoinPlan>,
    /// `WHERE` or `IF`.
    pub condition: Option<Expr>,
    /// Of the rows between Join and Select.
    pub width: usize,
    pub output: OutputPlan,
    pub action: Option<Arc<HostFunction>>,
    /// It sits out the steps of late events.
    pub uses_time: bool,
    pub needs: Needs,
    pub partitioning: Partitioning,
    /// `None` if it has no state.
    pub split: Option<Result<Split, Unsplit>>,
    /// For `explain`: what each stage does.
    pub notes: Vec<(Stage, String)>,
    /// Also the last sequence number, which a replacement goes on from. Written only by the ListenersManager.
    pub rows_delivered: AtomicU64,
    /// If it has replaced another since the engine started, the number of its own first row. Written as the above.
    pub first_row: AtomicU64,
    /// It has reached its `EXPIRES_ON`, and is yet to be removed.
    pub has_expired: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Role {
    Named,
    #[default]
    Unnamed,
    /// A table's rows, or a subscription to a type.
    Internal,
    /// The part of a statement with this place among its parts.
    Part(u8),
}

impl Role {
    pub fn is_a_statement(self) -> bool {
        matches!(self, Self::Named | Self::Unnamed)
    }
}

pub enum Source {
    Query(Arc<QueryPlan>),
    Rule(Arc<RulePlan>),
    RowPattern(Arc<RowPatternPlan>),
    Episode(Arc<EpisodePlan>),
    Rfid(Arc<RfidPlan>),
    Table(TypeId, Vec<usize>),
    Adapter(Arc<AdapterPlan>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Query(Arc::default())
    }
}

pub struct RfidPlan {
    pub event_type: TypeId,
    /// The slots of the tag and the place.
    pub tag: usize,
    pub place: usize,
    /// `GAP` or `WITHIN`.
    pub limit: Option<i64>,
    pub kind: RfidKind,
}

pub enum RfidKind {
    Stays,
    Paths { until: Option<Expr>, dwell: Expr },
    Groups,
}

/// What statements ask of the entrance.
#[derive(Debug, Clone, Copy, Default)]
pub struct Needs {
    pub time: bool,
    pub causes: bool,
    /// How far back `->>` looks.
    pub ancestry: i64,
}

impl Needs {
    pub fn of(config: &Config) -> Self {
        Self { causes: config.track_causes, ..Self::default() }
    }
}

impl Plan {
    /// The end of a period, or of the input, can make each of its keys give a row.
    pub fn can_end_all_keys_at_once(&self) -> bool {
        match &self.source {
            Source::Query(query) => {
                query.sources.iter().any(|own| own.is_stream() && !(own.slides() || own.is_unwindowed()))
            }
            Source::Rule(rule) => rule.scoping.interval.is_some(),
            Source::Rfid(_) | Source::RowPattern(_) => true,
            Source::Episode(_) | Source::Table(..) | Source::Adapter(_) => false,
        }
    }

    /// It may give rows, or test conditions, in a step that no input event has begun.
    pub fn acts_at_deadlines(&self) -> bool {
        self.can_end_all_keys_at_once()
            || match &self.source {
                Source::Query(query) => {
                    self.join.as_ref().is_some_and(JoinPlan::has_left_join)
                        && query.sources.iter().any(|own| own.ages_events())
                }
                Source::Rule(rule) => {
                    rule.root.waits() || rule.root.reports_unmatched() || !matches!(rule.hold, Holding::None)
                }
                other => matches!(other, Source::Episode(_)),
            }
    }

    /// A statement with only a source and an output. Its identity is given when it joins the catalog.
    pub fn new(source: Source, reads: Vec<TypeId>, width: usize, output: OutputPlan) -> Self {
        Self { source, reads, width, output, ..Self::default() }
    }

    pub fn adapter(&self) -> Option<&Arc<AdapterPlan>> {
        if let Source::Adapter(adapter) = &self.source { Some(adapter) } else { None }
    }

    /// The types that it makes its rows from.
    pub fn takes(&self) -> &[TypeId] {
        self.adapter().map_or(&self.reads, |adapter| std::slice::from_ref(&adapter.from))
    }

    /// The type that its rows become.
    pub fn gives(&self) -> Option<&(TypeId, Text)> {
        self.adapter().map(|adapter| &adapter.into).or(self.produces.as_ref())
    }

    /// Each type that it takes, with the one that it gives.
    pub fn links(&self) -> impl Iterator<Item = (TypeId, TypeId)> {
        self.gives().into_iter().flat_map(|(made, _)| self.takes().iter().map(|read| (*read, *made)))
    }

    /// Its parts, and then itself.
    pub fn with_parts(&self) -> impl Iterator<Item = &Self> {
        self.parts.iter().map(|part| &**part).chain([self])
    }

    /// Its `EXPIRES_ON`, and whether it first takes what its subqueries release at that instant.
    pub fn expiry(&self) -> (i64, bool) {
        match &self.source {
            Source::Query(query) => (query.expires, query.expires_last),
            Source::RowPattern(pattern) => (pattern.expires, pattern.expires_last),
            _ => (NEVER, false),
        }
    }

    /// As its rank, but different for each of its parts.
    pub fn order(&self) -> u64 {
        self.rank << 9 | if let Role::Part(place) = self.role { place.into() } else { 256 }
    }

    pub fn is_alarm(&self) -> bool {
        matches!(self.source, Source::Episode(_))
    }

    pub fn over(&self) -> Option<&Arc<OverPlan>> {
        if let Source::Query(query) = &self.source { query.over.as_ref() } else { None }
    }

    pub fn describe<'a>(&self, layout_of: impl Fn(TypeId) -> &'a Layout) -> StatementInfo {
        let reads: BTreeSet<_> = self.with_parts().flat_map(|plan| plan.takes().iter().copied()).collect();
        let counts_events = |plan: &Self| match &plan.source {
            Source::Query(query) => query.sources.iter().any(|own| own.counts_events()),
            other => matches!(other, Source::RowPattern(_)),
        };
        StatementInfo {
            id: self.id.clone(),
            is_named: self.role == Role::Named,
            reads: reads.into_iter().map(layout_of).filter(|own| own.is_public()).map(|own| own.name.clone()).collect(),
            produces: self.gives().map(|(_, name)| name.clone()),
            columns: self.adapter().map_or(self.output.shape(), |own| own.shape.as_ref()).map(|own| own.names.clone()),
            is_adapter: self.adapter().is_some(),
            uses_time: self.with_parts().any(|plan| plan.needs.time),
            counts_events: self.with_parts().any(counts_events),
            text: Arc::clone(&self.written.lock()),
            is_alarm: self.is_alarm(),
            rank: self.rank,
            first_row: self.first_row.load(Ordering::Relaxed),
            route: self.with_parts().map(Self::route).fold(Route::default(), Route::union),
            warnings: Vec::new(),
            has_state: self.has_state(),
            state: None,
        }
    }

    pub fn make_heading(&self) -> Heading {
        Heading {
            statement: self.id.clone(),
            rank: self.rank,
            produces: self.gives().map(|(_, name)| name.clone()),
            columns: self.output.shape().cloned(),
            width: self.output.width(),
            has_causes: !self.output.causes.is_empty(),
        }
    }

    /// Whether the rows that reach Select are already its output.
    pub fn selects_verbatim(&self) -> bool {
        let output = &self.output;
        // Only a join or a pattern can leave a whole event out, and Select makes an empty record of that.
        let is_one_event = self.width == 1 && self.join.is_none() && matches!(self.source, Source::Query(_));
        let adds_nothing = output.grouping.is_none() && output.sort_keys.is_empty() && output.causes.is_empty();
        self.is_finished_by_from()
            || ((is_one_event || matches!(output.columns, Columns::Fixed(_)))
                && adds_nothing
                && output.keeps_all()
                && output.items.iter().cloned().eq((0..self.width).map(Expr::slot)))
    }

    pub fn split(&self) -> Result<&Split, Unsplit> {
        self.split.as_ref().map_or(Err(Unsplit::STATELESS), |split| split.as_ref().map_err(|reason| *reason))
    }

    /// The split of statements which share an operator.
    pub fn common_split(plans: &[Arc<Self>]) -> Result<Split, Unsplit> {
        let mut common = plans[0].split().cloned()?;
        for plan in &plans[1..] {
            let own = plan.split().ok().filter(|own| own.places == common.places);
            let own =
                own.ok_or(Unsplit("it shares its state with a statement that cannot be split in the same way"))?;
            let new: Vec<_> = own.keys.iter().filter(|(id, _)| common.key_of(*id).is_empty()).cloned().collect();
            common.keys.extend(new);
        }
        Ok(common)
    }

    /// `ONCE` and tables are state, and all state is From's. So From does all that comes before them too.
    pub fn is_finished_by_from(&self) -> bool {
        self.output.is_made_by_from || self.output.once.is_some() || self.output.needs_from
    }

    /// Its source, if it has only one.
    pub fn lone_source(&self) -> Option<&Arc<SourcePlan>> {
        let Source::Query(query) = &self.source else { return None };
        query.sources.first().filter(|_| query.sources.len() == 1)
    }

    /// Its only source if that slides, and its expiry.
    pub fn sliding_source(&self) -> Option<(&Arc<SourcePlan>, i64)> {
        let Source::Query(query) = &self.source else { return None };
        Some((self.lone_source().filter(|source| source.slides())?, query.expires))
    }

    fn has_condition_in_from(&self) -> bool {
        let has_one =
            |own: &Arc<SourcePlan>| own.condition.is_some() || own.summary.iter().any(|own| own.condition.is_some());
        self.lone_source().is_some_and(has_one) || self.over().is_some_and(|over| over.condition.is_some())
    }

    /// The stages of its route that From has left work for.
    pub fn stages_with_work(&self) -> Route {
        let has_work = |stage: &Stage| match stage {
            Stage::Join if self.over().is_some() || !self.lookups.is_empty() || !self.fired.is_empty() => false,
            Stage::Join => !self.is_finished_by_from() && self.join.as_ref().is_some_and(JoinPlan::has_nested_loop),
            Stage::Where => !self.is_finished_by_from() && self.condition.is_some(),
            Stage::Select => !self.selects_verbatim(),
            _ => true,
        };
        self.route().stages().filter(has_work).fold(Route::default(), |route, stage| route.with(stage, true))
    }

    /// The routing table.
    pub fn route(&self) -> Route {
        Route::default()
            .with(Stage::From, true)
            .with(Stage::Join, self.join.is_some())
            .with(Stage::Where, self.condition.is_some() || self.has_condition_in_from())
            .with(Stage::Select, true)
            .with(Stage::Order, !self.output.descending.is_empty() || self.output.limit.is_some())
            .with(Stage::Listeners, true)
    }
}
