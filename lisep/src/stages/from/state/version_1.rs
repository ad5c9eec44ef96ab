//! Version 1 of the stored format has each operator whole, and after them what Join and Select held. It is put together
//! into nodes as they are today, whose keys then go to their shards as any others do.

use std::any::Any;
use std::sync::Arc;

use ahash::AHashMap;

use super::FromState;
use super::records::Parcel;
use super::snapshot::plans_of_node;
use crate::codec::{Decoded, Decoder, Malformed};
use crate::keyed::Keyed;
use crate::ops::{OldGroups, OldWindow, Query, operator_for};
use crate::plan::{Plan, SourcePlan, TypeId};
use crate::stages::from::node::Node;

/// Its operators number events on their own, and never got this far.
const FIRST_SERIAL: u64 = 1 << 48;

impl FromState {
    pub fn load_version_1(
        &mut self,
        plans: &[Arc<Plan>],
        type_id: &dyn Fn(&str) -> Decoded<TypeId>,
        input: &mut Decoder,
    ) -> Decoded<()> {
        self.load_clock(type_id, input)?;
        self.serial_offset = FIRST_SERIAL;
        let (mut nodes, mut places, mut windows) = (Vec::new(), AHashMap::new(), AHashMap::new());
        for _ in 0..input.number()? {
            let (own, since) = (plans_of_node(plans, input)?, input.get()?);
            let mut node = Node::new(operator_for(&own, &self.config), &own, None, (0, since));
            match OldWindow::read(&own[0], &self.config, input)? {
                Some(window) => drop(windows.insert(own[0].index, window)),
                None => node.operator.load_version_1(input)?,
            }
            places.extend(own.iter().map(|plan| (plan.index, nodes.len())));
            nodes.push(node);
        }
        let place_of = |plan: &Plan| places.get(&plan.index).copied().ok_or(Malformed);
        for plan in plans {
            input.expect(plan.join.is_some())?;
            if plan.join.is_some() {
                let operator: &mut dyn Any = &mut *nodes[place_of(plan)?].operator;
                operator.downcast_mut::<Query>().ok_or(Malformed)?.load_join_of_version_1(input)?;
            }
        }
        for plan in plans {
            let had_groups = |own: &Arc<SourcePlan>| own.summary.iter().any(|summary| summary.was_kept_by_select);
            let (node, is_stored) =
                (&mut nodes[place_of(plan)?], plan.output.once.is_some() || plan.lone_source().is_some_and(had_groups));
            input.expect(is_stored)?;
            let groups: OldGroups = if is_stored { input.get()? } else { OldGroups::default() };
            match node.onces.iter_mut().find(|once| once.plan.index == plan.index) {
                Some(once) => once.load_version_1(input)?,
                None if is_stored => drop(input.get::<(Keyed<()>, Vec<(i64, u32)>)>()?),
                None => {}
            }
            if let Some(window) = windows.remove(&plan.index) {
                node.operator = window.into_operator(&groups, &self.config)?;
            }
        }
        let renewed = nodes.into_iter().map(|old| {
            let mut parts = self.new_node(&old.statements, old.since);
            Parcel::of(&mut [old]).unpack(&mut parts, self.follows_usage()).map(|()| parts)
        });
        renewed.collect::<Decoded<_>>().map(|nodes| self.adopt(nodes))
    }
}
