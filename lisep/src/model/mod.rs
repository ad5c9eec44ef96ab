//! The plain data that users see: settings, rows, notices, listeners and readings.

mod config;
mod host;
mod listener;
mod notice;
mod rows;
mod settings;
mod spelled;
mod stage;
mod statement;
mod stats;

pub(crate) use config::cores;
pub use config::{Clock, Config, Late};
pub use host::HostFunction;
pub(crate) use host::known_by_name;
pub(crate) use listener::LockedListener;
pub use listener::{Listener, listener};
pub use notice::{Notice, NoticeKind};
pub(crate) use rows::Heading;
pub use rows::{Cause, OwnedRow, Row, RowIter, Rows};
pub use settings::Settings;
pub use stage::{Route, Stage};
pub use statement::{Declaration, DeclarationKind, StateChange, StatementId, StatementInfo, TypeInfo};
pub use stats::{OperandStats, StageStats, StatementStats, Stats};
