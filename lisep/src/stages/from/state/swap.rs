//! Taking statements' state out of an engine that has been run on the journal, and into the one that is live.
//!
//! ```text
//! begin_swap ─► old alarms close ─► new statements are stored ─► end_swap ─► new alarms are raised
//! ```

use std::sync::Arc;

use super::FromState;
use super::records::Parcel;
use super::snapshot::plans_of_node;
use crate::codec::{Decoded, Decoder, Malformed};
use crate::data::{Blob, Step, Swap};
use crate::model::{Notice, NoticeKind};
use crate::ops::Alarms;
use crate::plan::{Plan, Source};
use crate::stages::from::node::Node;
#[cfg(feature = "store")]
use crate::{codec::Encoder, data::Refill, data::Refilled};

fn with_parts(plan: &Arc<Plan>) -> Vec<Arc<Plan>> {
    plan.parts.iter().chain([plan]).cloned().collect()
}

/// An episode can go on under another alarm only if that has the same name and the same key fields.
fn identity_of_alarm(plan: &Plan) -> Option<Vec<String>> {
    let Source::Episode(alarm) = &plan.source else { return None };
    let keys = plan.output.shape()?.names.iter().take(alarm.per.len());
    Some(keys.chain(plan.produces.iter().map(|(_, name)| name)).map(|name| name.to_lowercase()).collect())
}

#[cfg(feature = "store")]
impl FromState {
    /// It is of no more use afterwards.
    pub fn give_up(&mut self, plans: &[Arc<Plan>], with_clock: bool, mark: u8) -> Refill {
        let clock = with_clock.then(|| {
            let mut out = Encoder::for_state();
            self.clock.save(&mut self.intakes, &mut out);
            (Blob(out.bytes), self.clock.now())
        });
        self.arrange();
        let statements = plans.iter().map(|plan| self.give_up_one(plan, mark)).collect();
        Refill { counters: (self.inputs.first_item, self.serial_offset), lineage: None, clock, statements }
    }

    fn give_up_one(&mut self, plan: &Arc<Plan>, mark: u8) -> Refilled {
        let alarms = self.operators_of::<Alarms>(plan.index);
        let active = alarms.flat_map(|own| Vec::from_iter(own.active_keys().map(<[_]>::to_vec))).collect();
        let (own, mut out) = (with_parts(plan), Encoder::default());
        let number = |plan: &Plan| own.iter().position(|part| part.index == plan.index);
        for part in &own {
            let Some(&depth) = self.level_of.get(part.index) else { continue };
            let mut node = self.levels[depth].remove(part.index);
            node[0].statements.iter().for_each(|plan| _ = self.level_of.set(plan.index, None));
            if node[0].statements.iter().any(|plan| number(plan).is_none()) {
                let mut others = self.node_from(Parcel::of(&mut node), 1, &node[0].statements, 0);
                self.narrow(&mut others, |plan| number(plan).is_none());
                self.put(depth, others);
                self.narrow(&mut node, |plan| number(plan).is_some());
            }
            out.list(node[0].statements.iter().filter_map(|plan| number(plan)), |number, out| _ = out.put(&number));
            Parcel::marked(&mut node, mark).save(&mut out);
        }
        Refilled { name: plan.id.to_string(), active, nodes: Blob(out.bytes) }
    }
}

impl FromState {
    pub fn begin_swap(&mut self, Swap { refill, plans }: &Swap) {
        self.arrange();
        for (place, plan) in plans {
            let old = self.plans.get(plan.index).and_then(|old| identity_of_alarm(old));
            let mut going_on = Default::default();
            if old.is_some() && old == identity_of_alarm(plan) {
                let keys = &refill.statements[*place].active;
                self.operators_of::<Alarms>(plan.index).for_each(|own| own.pass_on(keys, &mut going_on));
            }
            self.going_on.insert(plan.index, going_on);
        }
        let Some((Blob(clock), _)) = &refill.clock else { return };
        let find =
            |name: &str| self.layouts.values().find(|own| own.is_public() && *own.name == *name).map(|own| own.id);
        if self.clock.put_back(&|name| find(name).ok_or(Malformed), &mut Decoder::new(clock)).is_err() {
            self.report_unreadable(None);
        }
        // State that is ahead of the clock must take no event, not even an alarm's closing one.
        for plan in plans.iter().flat_map(|(_, plan)| plan.with_parts()) {
            if plan.is_alarm() {
                let levels = self.levels.iter_mut().flat_map(|shards| shards.levels());
                levels.for_each(|level| level.nodes.disconnect_statement(plan.index));
            } else {
                self.drop_state(plan);
            }
        }
        self.is_arranged = false;
    }

    pub fn end_swap(&mut self, Swap { refill, plans }: &Swap) {
        self.inputs.first_item = self.inputs.first_item.max(refill.counters.0);
        self.serial_offset = self.serial_offset.max(refill.counters.1);
        // After a rewind it has had the events that still wait.
        let since = if refill.clock.is_some() && self.clock.waiting() > 0 { self.first_arrival } else { 0 };
        let mut nodes = Vec::new();
        for (place, plan) in plans {
            let (own, going_on) = (with_parts(plan), self.going_on.remove(&plan.index).unwrap_or_default());
            let mut loaded = self.load_nodes(&own, &refill.statements[*place].nodes, since).unwrap_or_else(|_| {
                self.report_unreadable(Some(plan));
                own.iter().map(|plan| self.new_node(std::slice::from_ref(plan), since)).collect()
            });
            let alarms = loaded.iter_mut().flatten().filter_map(|part| part.operator_as::<Alarms>());
            alarms.for_each(|own| own.inherit(&going_on));
            own.iter().for_each(|plan| self.drop_state(plan));
            if let Source::Table(table, _) = plan.source {
                self.drop_copies_of(table);
            }
            nodes.append(&mut loaded);
        }
        self.settle_depths();
        self.adopt(nodes);
    }

    fn load_nodes(&mut self, plans: &[Arc<Plan>], Blob(bytes): &Blob, since: u64) -> Decoded<Vec<Vec<Node>>> {
        let (input, mut nodes) = (&mut Decoder::new(bytes), Vec::new());
        while !input.is_at_end() {
            let mut parts = self.new_node(&plans_of_node(plans, input)?, since);
            Parcel::load(input)?.unpack(&mut parts, self.follows_usage())?;
            nodes.push(parts);
        }
        Ok(nodes)
    }

    /// Only a journal that another release has left unfinished can bring this about.
    fn report_unreadable(&mut self, plan: Option<&Plan>) {
        let notice =
            Notice::new(NoticeKind::Limit, "the state that a refill had stored cannot be read, and is dropped");
        self.notices
            .push((Step::before(self.inputs.first_item), plan.iter().fold(notice, |own, plan| own.about(&plan.id))));
    }
}
