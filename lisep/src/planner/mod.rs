//! From a syntax tree to a plan: names become slots, and mistakes become diagnostics.

mod bind;
mod chains;
mod declare;
mod definition;
mod draft;
mod join;
mod keys;
mod notes;
mod pushdown;
mod rule;
mod script;
mod select;
mod split;

pub use script::plan_script;

type Planned<T> = Result<T, epl::Diagnostic>;

fn refuse<T>(span: epl::Span, message: impl Into<String>) -> Planned<T> {
    Err(epl::Diagnostic::error(span, message))
}
