//! From a syntax tree to a plan: names become slots, and mistakes become diagnostics.

mod adapter;
mod bind;
mod chains;
mod compose;
mod declare;
mod definition;
mod draft;
mod episode;
mod fill;
mod join;
mod keys;
mod notes;
mod output;
mod over;
mod periods;
mod pushdown;
mod question;
mod row_pattern;
mod rule;
mod script;
mod script_slips;
mod select;
mod slips;
mod split;
mod strangers;

pub use question::plan_condition;
pub use script::plan_script;

type Planned<T> = Result<T, epl::Diagnostic>;

fn refuse<T>(span: epl::Span, message: impl Into<String>) -> Planned<T> {
    Err(epl::Diagnostic::error(span, message))
}
