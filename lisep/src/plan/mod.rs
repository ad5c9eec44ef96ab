//! From a syntax tree to what each stage needs: names become slots, and mistakes become diagnostics.

mod bind;
mod catalog;
mod chains;
mod declare;
mod definition;
mod draft;
mod explain;
mod join;
mod missing;
mod output;
mod rule;
mod script;
mod select;
mod tally;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

pub use catalog::{Catalog, Change, Needs, Schema};
pub use definition::{EpisodePlan, RfidKind, RfidPlan};
pub use explain::explain;
pub use join::{JoinPlan, JoinStep, Unmatched};
pub use missing::{missing_fields, missing_types};
pub use output::{Columns, Grouping, GroupingMode, Label, OutputPlan};
pub use rule::{Gap, GroupSpec, Hold, LeafSpec, NodeSpec, Outline, RulePlan, Scoping, Trigger};
pub use script::{Request, plan_script};
pub use select::{QueryPlan, SourcePlan, WindowKind};
pub use tally::Tally;

use crate::StatementId;
use crate::api::rows::Heading;
use crate::expr::{Expr, HostFunction};
use crate::flow::{Route, Stage};
use crate::ingest::{Sought, TypeId};
use crate::value::Text;

type Planned<T> = Result<T, epl::Diagnostic>;

/// A compiled statement.
pub struct Plan {
    pub id: StatementId,
    /// Its place in every stage's table of clauses. Slots are reused.
    pub slot: u32,
    /// Its place in the order of creation, which a replacement inherits.
    pub rank: u64,
    /// Never reused, not even by a replacement.
    pub serial: u64,
    /// As printed, which is the same for texts that differ only in layout.
    pub text: String,
    pub written: Arc<str>,
    /// What its rows know of it.
    pub heading: Arc<Heading>,
    pub role: Role,
    /// Its events keep the start of what they were made from.
    pub is_definition: bool,
    pub source: Source,
    pub reads: Vec<TypeId>,
    pub produces: Option<(TypeId, Text)>,
    /// The slots that it names, to warn of those that no event fills.
    pub fields_named: Vec<missing::NamedField>,
    /// The same for the paths that it reads into them.
    pub paths_named: Vec<(TypeId, usize, Arc<Sought>)>,
    pub shared_names: Vec<missing::SharedName>,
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
    /// For `explain`: what each stage does.
    pub notes: Vec<(Stage, String)>,
    /// Also the last sequence number, which a replacement goes on from. Written only by the ListenersManager.
    pub rows_delivered: AtomicU64,
    /// It has reached its `EXPIRES_ON`, and is yet to be removed.
    pub has_expired: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Named,
    Unnamed,
    /// A table's rows, or a subscription to a type.
    Internal,
}

pub enum Source {
    Query(Arc<QueryPlan>),
    Rule(Arc<RulePlan>),
    Episode(Arc<EpisodePlan>),
    Rfid(Arc<RfidPlan>),
    Table(TypeId, Vec<usize>),
}

impl Plan {
    /// A statement with only a source and an output. Its identity is given when it joins the catalog.
    fn new(source: Source, reads: Vec<TypeId>, width: usize, output: OutputPlan) -> Self {
        Self {
            id: StatementId::from(""),
            slot: 0,
            rank: 0,
            serial: 0,
            text: String::new(),
            written: "".into(),
            heading: Arc::default(),
            role: Role::Unnamed,
            is_definition: false,
            source,
            reads,
            produces: None,
            fields_named: Vec::new(),
            paths_named: Vec::new(),
            shared_names: Vec::new(),
            join: None,
            condition: None,
            width,
            output,
            action: None,
            uses_time: false,
            needs: Needs::default(),
            notes: Vec::new(),
            rows_delivered: AtomicU64::new(0),
            has_expired: AtomicBool::new(false),
        }
    }

    /// Each type that it reads, with the one that it makes.
    fn links(&self) -> impl Iterator<Item = (TypeId, TypeId)> {
        self.produces.iter().flat_map(|(made, _)| self.reads.iter().map(|read| (*read, *made)))
    }

    pub fn has_last_count(&self) -> bool {
        matches!(&self.source, Source::Query(query) if query.sources.iter().any(|source| matches!(source.window, WindowKind::LastCount(_))))
    }

    /// Whether the rows that reach Select are already its output.
    pub fn selects_verbatim(&self) -> bool {
        let output = &self.output;
        // Only a join or a pattern can leave a whole event out, and Select makes an empty record of that.
        let is_one_event = self.width == 1 && self.join.is_none() && matches!(self.source, Source::Query(_));
        (is_one_event || matches!(output.columns, Columns::Fixed(_)))
            && output.grouping.is_none()
            && output.keeps_all_and_adds_nothing()
            && output.items.iter().cloned().eq((0..self.width).map(Expr::slot))
    }

    /// The routing table.
    #[inline]
    pub fn route(&self) -> Route {
        Route::default()
            .with(Stage::From, true)
            .with(Stage::Join, self.join.is_some())
            .with(Stage::Where, self.condition.is_some())
            .with(Stage::Select, true)
            .with(Stage::Order, !self.output.descending.is_empty() || self.output.limit.is_some())
            .with(Stage::Listeners, true)
    }
}
