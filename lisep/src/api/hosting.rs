//! What the project's own crates ask of an engine. It is no part of the promised API.

use super::Handle;
use crate::error::{Diagnostic, Error};
use crate::model::{Config, Notice, StatementInfo};
use crate::plan::{Request, check_partition_key, missing_names};
use crate::stages::plan;

#[doc(hidden)]
impl Handle {
    /// The settings that the engine was started with.
    pub fn config(&self) -> &Config {
        &self.pipeline.config
    }

    /// The statement of this name, with the warnings that its text would draw now.
    pub fn statement_with_warnings(&self, id: &str) -> Result<StatementInfo, Error> {
        let own = self.statement(id)?;
        let request = Request { is_forced: true, ..self.request_to_put(id, own.text())? };
        let planned = plan(&self.pipeline.catalog.lock(), &request).ok().and_then(|mut change| change.infos.pop());
        Ok(StatementInfo { warnings: planned.map(|info| info.warnings).unwrap_or_default(), ..own })
    }

    /// The event types that statements read and none makes, by name. Tables are not among them.
    pub fn input_types(&self) -> Vec<String> {
        let mut names: Vec<_> = self.pipeline.catalog.lock().input_types().map(|own| own.name.to_string()).collect();
        names.sort_unstable();
        names
    }

    /// Whether a statement or a declaration names this type.
    pub fn knows_type(&self, name: &str) -> bool {
        self.pipeline.catalog.lock().layout_named(name).is_some()
    }

    /// Warnings of the types and fields that statements read, and that no event has had so far.
    pub fn missing_names(&self) -> Vec<Notice> {
        let has_input = self.pipeline.entrance.lock().counts().accepted > 0;
        missing_names(&self.pipeline.catalog.lock(), has_input)
    }

    /// The fields of a type that statements have named, or that it declares.
    pub fn fields_read(&self, event_type: &str) -> Vec<String> {
        let catalog = self.pipeline.catalog.lock();
        let fields = catalog.layout_named(event_type).into_iter().flat_map(|layout| &layout.fields);
        fields.map(|field| field.name.to_string()).collect()
    }

    /// The same, if the type's other fields would go unseen, in rows, causes and storage alike.
    pub fn only_fields_seen(&self, event_type: &str) -> Option<Vec<String>> {
        let catalog = self.pipeline.catalog.lock();
        let keeps_all = catalog.needs().causes || self.pipeline.entrance.journal.is_some() || self.config().reorders();
        let layout =
            catalog.layout_named(event_type).filter(|own| !(keeps_all || own.keeps_whole || own.declared.is_some()))?;
        Some(layout.fields.iter().map(|field| field.name.to_string()).collect())
    }

    /// Whether it journals events, with all the fields that they came with.
    pub fn has_journal(&self) -> bool {
        self.pipeline.entrance.journal.is_some()
    }

    /// For each statement whose rows could depend on events with two values of the field `key`, the clause at fault. If
    /// there is none, engines that divide the input by that field, and each have all of its tables, give the rows of one.
    pub fn check_partition_key(&self, key: &str) -> Vec<Diagnostic> {
        check_partition_key(&self.pipeline.catalog.lock(), key)
    }
}
