//! The StatementBuilder: text to plans and routing tables.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::data::{StatementBuilderMessage, StatementManagerMessage};
use crate::error::{Diagnostic, Error};
use crate::plan::{Catalog, Change, Request};
use crate::planner::plan_script;

/// It only reads the catalog, which is the StatementManager's.
pub struct StatementBuilder(pub Arc<Mutex<Catalog>>);

impl StatementBuilder {
    /// A mistake goes straight back to the caller.
    pub fn handle(&self, message: StatementBuilderMessage) -> Option<StatementManagerMessage> {
        let StatementBuilderMessage::BuildStatement(request, reply) = message;
        let change = plan(&self.0.lock(), &request).map_err(|mistake| drop(reply.send(Err(mistake)))).ok()?;
        Some(StatementManagerMessage::AddStatement(Box::new(change), request, reply))
    }
}

pub fn plan(catalog: &Catalog, request: &Request) -> Result<Change, Error> {
    plan_script(catalog, request).map_err(|mistake| Error::Statement(Diagnostic::new(mistake, &request.text).into()))
}
