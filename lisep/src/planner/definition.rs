//! Planning `Name = …`: named patterns, episodes and the RFID operators.

use std::sync::Arc;

use epl::ast::{self, Defined, Name};

use super::bind::Binder;
use super::draft::{Draft, positive};
use super::keys::{demand, of_operator};
use super::{Planned, episode, rule};
use crate::expr::{Expr, Operator};
use crate::model::Stage;
use crate::plan::{OutputPlan, Partitioning, Plan, RfidKind, RfidPlan, Source};
use crate::value::Shape;

pub fn plan(draft: &mut Draft, definition: &ast::Definition) -> Planned<Plan> {
    let (source, partitioning, shape) = match &definition.body {
        Defined::Pattern(pattern) => return rule::plan_definition(draft, &definition.name, pattern),
        Defined::Episode(written) => episode::plan(draft, written)?,
        Defined::Rfid(operator) => rfid(draft, operator)?,
    };

    let reads = vec![partitioning.members[0].1];
    let key = match &source {
        Source::Episode(episode) => episode.per.clone(),
        Source::Rfid(rfid) => vec![Expr::slot(if let RfidKind::Groups = rfid.kind { rfid.place } else { rfid.tag })],
        _ => Vec::new(),
    };
    let split = Some(super::split::of_key(reads[0], &key, None, "it has no PER"));
    let mut plan =
        Plan { partitioning, split, ..Plan::new(source, reads, shape.names.len() + 1, OutputPlan::passing(shape)) };
    plan.produces = Some(Binder::new(draft, Vec::new()).target(&definition.name)?);
    plan.notes = vec![(Stage::From, definition.to_string())];
    if let Source::Episode(episode) = &plan.source {
        plan.notes.extend(episode::describe(episode).map(|note| (Stage::From, note)));
    }
    plan.uses_time = true;
    Ok(plan)
}

fn rfid(draft: &mut Draft, operator: &ast::Rfid) -> Planned<(Source, Partitioning, Arc<Shape>)> {
    let event_type = draft.read_type(&operator.input)?;
    let name = |text: &str| Name { text: text.to_owned(), span: operator.input.span };
    let (tag, place) = operator.fields.clone().unwrap_or_else(|| (name("EPC"), name("Loc")));
    let (key, mend) = match operator.kind {
        ast::RfidKind::Groups { .. } => ((&*place.text, "Loc"), "key the job by the place"),
        _ => ((&*tag.text, "EPC"), "key the job by the tag"),
    };
    let partitioning = of_operator(event_type, demand("this operator", operator.input.span, mend), &[key]);
    let (tag, place) = (draft.field(event_type, &tag)?.0, draft.field(event_type, &place)?.0);
    let (kind, limit, columns) = match &operator.kind {
        ast::RfidKind::Stays { gap } => (RfidKind::Stays, gap.as_ref(), vec!["EPC", "Loc", "T1", "T2", "reads"]),
        ast::RfidKind::Groups { within } => (RfidKind::Groups, Some(within), vec!["gid", "Loc", "T", "EPCs"]),
        ast::RfidKind::Paths { until, gap } => {
            let until = until
                .as_ref()
                .map(|until| Binder::of_one(draft, &operator.input, event_type).condition(until))
                .transpose()?;
            let mut read = |field| draft.field(event_type, &name(field)).map(|(slot, _)| Box::new(Expr::slot(slot)));
            let dwell = Expr::Arithmetic(read("T2")?, Operator::Subtract, read("T1")?);
            (RfidKind::Paths { until, dwell }, gap.as_ref(), vec!["EPC", "path"])
        }
    };
    let plan = RfidPlan { event_type, tag, place, limit: limit.map(positive).transpose()?, kind };
    Ok((Source::Rfid(Arc::new(plan)), partitioning, Shape::of(columns)))
}
