//! The StatementBuilder: text to plans and routing tables.

use crate::api::Shared;
use crate::flow::{StatementBuilderMessage, StatementManagerMessage};
use crate::plan::plan_script;
use crate::{Diagnostic, Error};

pub fn handle(shared: &Shared, message: StatementBuilderMessage, manager: &seda::Sender<StatementManagerMessage>) {
    let StatementBuilderMessage::BuildStatement(request, reply) = message;
    let planned = plan_script(shared, &shared.catalog.lock(), &request);
    // If either send fails, the caller learns of it from its reply channel.
    match planned {
        Ok(change) => drop(manager.send(StatementManagerMessage::AddStatement(Box::new(change), request, reply))),
        Err(mistake) => drop(reply.send(Err(Error::Statement(Box::new(Diagnostic::new(mistake, &request.text)))))),
    }
}
