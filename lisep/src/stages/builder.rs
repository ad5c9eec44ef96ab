//! The StatementBuilder: text to plans and routing tables.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::data::{StatementBuilderMessage, StatementManagerMessage};
use crate::error::{Diagnostic, Error};
use crate::plan::Catalog;
use crate::planner::plan_script;

/// It only reads the catalog, which is the StatementManager's.
pub struct StatementBuilder(pub Arc<Mutex<Catalog>>);

impl StatementBuilder {
    /// A mistake goes straight back to the caller.
    pub fn handle(&self, message: StatementBuilderMessage) -> Option<StatementManagerMessage> {
        let StatementBuilderMessage::BuildStatement(request, reply) = message;
        let planned = plan_script(&self.0.lock(), &request);
        let refuse = |mistake| drop(reply.send(Err(Error::Statement(Diagnostic::new(mistake, &request.text).into()))));
        let change = planned.map_err(refuse).ok()?;
        Some(StatementManagerMessage::AddStatement(Box::new(change), request, reply))
    }
}
