//! What a statement is once it has been planned, and the catalog of all that the engine has been told.

mod adapter;
mod catalog;
mod change;
mod depths;
mod episode;
mod join;
mod key_proof;
mod layout;
mod missing;
mod output;
mod over;
mod partitioning;
mod pattern;
mod query;
mod reach;
pub mod row_pattern;
mod split;
mod statement;
mod summary;
mod tally;
mod watch;

pub use adapter::{AdapterPlan, Unnest};
pub use catalog::{Adaptation, Catalog, Entry, Rewind};
pub use change::{Change, Request, Schema};
pub use depths::depths;
pub use episode::{AlarmWindow, EpisodePlan};
pub use join::{Elements, JoinOrder, JoinPlan, JoinSource, JoinStep, Unmatched};
pub use key_proof::check_partition_key;
pub use layout::{Declared, Layout, NamedField, PrivateType, SharedName, TypeId, TypeNames, Visibility};
pub use missing::{missing_fields, missing_names};
pub use output::{Columns, Grouping, Label, OutputPlan};
pub use over::{Extent, OverPlan, PartitionPlan, Reach, RunningFrame, WindowCall};
pub use partitioning::{Demand, KeyField, Partitioning};
pub use pattern::{
    ContextPlan, Gap, GroupSpec, Hold, Holding, Interval, LeafSpec, NodeSpec, Outline, PartSpec, RulePlan, Scoping,
    Trigger,
};
pub use query::{QueryPlan, Range, SourcePlan, WindowKind};
pub use row_pattern::RowPatternPlan;
pub use split::{Split, Unsplit};
pub use statement::{Needs, Plan, RfidKind, RfidPlan, Role, Source};
pub use summary::Summary;
pub use tally::Tally;
pub use watch::{Path, Sought, Watch};
