//! Asking about the state: a table's rows, an alarm's active keys, and a `SELECT` that an engine of its own runs once.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use epl::ast::Body;

use super::{Ending, Pipeline};
use crate::data::{ClauseManagerMessage, Payload};
use crate::error::Error;
use crate::expr::Impatient;
use crate::model::{Clock, DeclarationKind, Listener, NoticeKind, OwnedRow, listener};
use crate::plan::{Catalog, Plan, Request, Source, TypeId};
use crate::stages::Submission;
use crate::stages::builder::plan;
use crate::stages::from::FromState;
use crate::time::{NO_TIME, Timestamp};
use crate::value::Record;

const ROWS_BETWEEN_LOOKS: usize = 1024;

/// Of the hierarchies and the tables. These lose their `TIME`, since their rows are in effect already.
fn declarations_for_a_query(catalog: &Catalog) -> String {
    let is_wanted = |kind| matches!(kind, DeclarationKind::Table | DeclarationKind::Hierarchy);
    let wanted = catalog.declarations().into_iter().filter(|own| is_wanted(own.kind()));
    let text = |statement: epl::ast::Statement| match statement.body {
        Body::Type(table) => Body::Type(epl::ast::TypeDeclaration { time: None, ..*table }.into()).to_string() + ";",
        other => format!("{other};"),
    };
    wanted.flat_map(|own| epl::parse(own.text()).unwrap_or_default()).map(text).collect()
}

/// The tables that it searches, and those that it goes through.
fn tables_of(plan: &Plan) -> [BTreeSet<TypeId>; 2] {
    let [mut searched, mut streamed] = <[BTreeSet<TypeId>; 2]>::default();
    for part in plan.with_parts() {
        searched.extend(part.lookups.iter().map(|own| TypeId(own.table)));
        let Source::Query(query) = &part.source else { continue };
        let is_public = |id: &TypeId| plan.private_types.iter().all(|own| own.0 != *id);
        for source in query.sources.iter().filter(|own| is_public(&own.event_type)) {
            if source.is_table() { &mut searched } else { &mut streamed }.insert(source.event_type);
        }
    }
    [searched, streamed]
}

impl Pipeline {
    /// Behind the input so far, and between two changes.
    pub fn look<T: Send + 'static>(&self, look: impl FnOnce(&mut FromState) -> T + Send + 'static) -> Result<T, Error> {
        self.entrance.check_may_wait()?;
        let ((reply, answer), state) = (mpsc::channel(), Arc::clone(&self.from_state));
        let look = Box::new(move || drop(reply.send(Ok(look(&mut state.lock())))));
        self.post(ClauseManagerMessage::Evaluate(Payload::Look(look)))?;
        self.wait_for(answer)
    }

    /// Returns the rows and the warnings.
    pub fn query(&self, text: &str, timeout: Duration) -> Result<(Vec<OwnedRow>, Vec<String>), Error> {
        let deadline = Instant::now().checked_add(timeout);
        let engine = Self::start(self.config.without_clock(), None)?;
        let (rows, warnings) = (mpsc::channel(), mpsc::channel());
        let gather = listener(move |frame| frame.iter().for_each(|row| drop(rows.0.send(row.to_owned_row()))));
        let note = Listener::of_notices(move |notice| drop(warnings.0.send(notice.clone())));
        let request = Request { listeners: vec![gather], is_question: true, ..Request::new(text) };
        engine.post(ClauseManagerMessage::AddListener(None, note))?;

        let fed = self.feed(&engine, request, deadline);
        let patience = Impatient::after(deadline);
        let ended =
            engine.finish(if fed.is_ok() && !patience.is_overdue() { Ending::EndOfInput } else { Ending::Abandonment });
        let mut told = ended.and(fed)?;
        if patience.is_overdue() {
            return Err(Error::Invalid(format!("the query took longer than its limit of {timeout:?}")));
        }
        for notice in warnings.1.try_iter().filter(|own| own.event_type().is_none()) {
            match notice.kind() {
                NoticeKind::Limit => {
                    return Err(Error::Invalid(format!("the query is too large: {}", notice.message())));
                }
                _ => told.push(notice.message().to_owned()),
            }
        }
        Ok((rows.1.try_iter().collect(), told))
    }

    /// Gives the engine its statement and its tables' rows. Returns the statement's warnings.
    fn feed(&self, engine: &Self, request: Request, deadline: Option<Instant>) -> Result<Vec<String>, Error> {
        let declarations = declarations_for_a_query(&self.catalog.lock());
        engine.build(Request::new(&declarations))?;
        let catalog = engine.catalog.lock();
        let [searched, streamed] = plan(&catalog, &request)?.plans.first().map(tables_of).unwrap_or_default();
        let names: Vec<_> = searched.union(&streamed).map(|id| (*id, catalog.layouts[id].name.clone())).collect();
        drop(catalog);
        let ids = names.iter().map(|(id, name)| Ok((*id, self.catalog.lock().table(name)?)));
        let ids = ids.collect::<Result<Vec<_>, Error>>()?;
        let (tables, time) = self.look(move |from| {
            (Vec::from_iter(ids.iter().map(|(id, live)| (*id, from.table_records(*live)))), from.clock().now())
        })?;
        let is_by_events = self.config.clock == Clock::Event && time != NO_TIME;
        engine.entrance.lock().freeze_clock(Some(if is_by_events { time } else { Timestamp::now().as_micros() }));

        let patience = Impatient::after(deadline);
        let send = |wanted: &BTreeSet<TypeId>| {
            let wanted = tables.iter().filter(|(id, _)| wanted.contains(id));
            let pieces =
                wanted.flat_map(|(id, rows)| rows.chunks(ROWS_BETWEEN_LOOKS).map(|rows| (Submission::of(*id), rows)));
            pieces.take_while(|_| !patience.is_overdue()).try_for_each(|(how, rows): (_, &[Record])| {
                engine.through_entrance(|gate| rows.iter().try_for_each(|row| gate.send(row, &how)))
            })
        };
        send(&searched)?;
        let created = engine.build_one(request)?;
        send(&streamed)?;
        Ok(created.warnings().iter().map(|own| own.message().to_owned()).collect())
    }
}
