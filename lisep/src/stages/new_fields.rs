//! What becomes of the statements that use a type when it gains fields.
//!
//! Each goes on as it was planned. Only one with `*` and no state is planned again, if that does nothing but add columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use epl::same_name;

use super::builder::plan;
use super::changing::Changing;
use crate::data::Succession;
use crate::error::Error;
use crate::model::{Notice, NoticeKind};
use crate::plan::{Layout, Plan, Request};

/// Whether the name stands in the text with no qualifier.
fn has_bare(text: &str, name: &str) -> bool {
    text.split(|own: char| !(own.is_alphanumeric() || "_.".contains(own)))
        .any(|path| same_name(path.split('.').next().unwrap_or(path), name))
}

impl Changing<'_, '_> {
    /// Each layout comes with the number of fields that it had.
    pub(super) fn follow_new_fields(&mut self, widened: &[(Arc<Layout>, usize)]) {
        let users =
            widened.iter().flat_map(|(own, _)| self.catalog.readers(own.id).chain(self.catalog.writers(own.id)));
        let names = BTreeMap::from_iter(users.map(|plan| (plan.rank, plan.id.clone())));
        for id in names.into_values() {
            let Ok(old) = self.catalog.statement(&id).cloned() else { continue };
            let read = widened.iter().filter(|(own, _)| old.with_parts().any(|part| part.takes().contains(&own.id)));
            let mut new = read.flat_map(|(own, known)| &own.fields[*known..]).map(|field| &field.name);
            let outcome = match new.find(|name| has_bare(&old.text, name)) {
                Some(name) => Err(format!(
                    "its `{name}` could come to mean the new one; qualify or rename it before the statement is put again"
                )),
                None => self.plan_again(&old),
            };
            if let Err(reason) = outcome {
                let message = format!("it goes on without the new fields, since {reason}");
                self.gate.notify(Notice::new(NoticeKind::Warning, message).about(&id));
            }
        }
    }

    fn plan_again(&mut self, old: &Plan) -> Result<(), String> {
        let (single, role) = (Some(Some(old.id.clone())), Some(old.role));
        let request = Request { single, replaces: true, role, ..Request::new(&old.written.lock()) };
        let change = plan(self.catalog, &request).map_err(|error| match error {
            Error::Statement(mistake) => format!("with them, {}", mistake.message()),
            other => other.to_string(),
        })?;
        let Some(new) = change.plans.first() else { return Ok(()) };
        let columns = |plan: &Plan| plan.output.shape().map(|shape| shape.names.clone()).unwrap_or_default();
        if let Some(lost) = columns(old).into_iter().find(|name| !columns(new).contains(name)) {
            return Err(format!("with them, its column `{lost}` would get another name"));
        } else if old.has_state() {
            return Err("it keeps its state; refill it, or put it again warm, to have both".to_owned());
        }
        self.add(change, &request, Succession::Cold).map(drop).map_err(|error| error.to_string())
    }
}
