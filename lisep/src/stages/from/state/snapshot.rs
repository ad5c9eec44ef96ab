//! The From stage's part of a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;

use super::FromState;
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::ops::{OldGroups, OldWindow, Operator, Pool, SlidingWindow, own_operator};
use crate::plan::{Plan, Source, TypeId};
use crate::stages::from::nodes::Node;

/// A statement, the first event that it sees, and its window.
type Unadopted = (Arc<Plan>, u64, OldWindow);

impl FromState {
    pub fn save(&mut self, plans: &[Arc<Plan>], out: &mut Encoder) {
        self.arrange();
        self.levels.iter_mut().for_each(|level| level.nodes.count_events());
        self.intakes.save(out.put(&self.first_item));
        self.clock.save(&mut self.intakes, out);
        let numbers: AHashMap<u32, usize> =
            plans.iter().enumerate().map(|(number, plan)| (plan.index, number)).collect();
        let nodes = self.levels.iter().flat_map(|level| level.nodes.iter());
        let mut nodes: Vec<_> = nodes.filter(|node| numbers.contains_key(&node.statements[0].index)).collect();
        nodes.sort_by_key(|node| numbers[&node.statements[0].index]);
        out.list(nodes, |node, out| {
            out.list(&node.statements, |plan, out| _ = out.put(&numbers[&plan.index]));
            node.operator.save(out.put(&node.since));
        });
    }

    /// Puts loaded operators in the place of the empty ones that the plans were stored with. It returns the windows of version 1 of
    /// the format, which must be [adopted](Self::adopt) together with their groups.
    pub fn load(
        &mut self,
        plans: &[Arc<Plan>],
        type_id: &dyn Fn(&str) -> Decoded<TypeId>,
        input: &mut Decoder,
    ) -> Decoded<Vec<Unadopted>> {
        self.first_item = input.get()?;
        for _ in 0..input.number()? {
            self.intakes.load(type_id(input.text()?)?, input)?;
        }
        self.clock.load(type_id, input)?;
        (self.levels, self.level_of, self.newcomers, self.is_arranged) = Default::default();
        self.depths.settle();
        let mut old = Vec::new();
        let nodes: Vec<Option<Node>> = input.list(|input| {
            let own: Vec<Arc<Plan>> = input.list(|input| plans.get(input.get::<usize>()?).cloned().ok_or(Malformed))?;
            let as_rule = |plan: &Arc<Plan>| match &plan.source {
                Source::Rule(rule) => Ok((Arc::clone(plan), Arc::clone(rule))),
                _ => Err(Malformed),
            };
            let (first, since) = (own.first().ok_or(Malformed)?, input.get()?);
            if let Some(window) = OldWindow::read(first, &self.config, input)? {
                old.push((Arc::clone(first), since, window));
                return Ok(None);
            }
            let mut operator: Box<dyn Operator> = match own_operator(first, &self.config) {
                Some(operator) => operator,
                None if first.sliding_source().is_some() => Box::new(SlidingWindow::new(&own, &self.config)),
                None => Box::new(Pool::new(&own.iter().map(as_rule).collect::<Decoded<Vec<_>>>()?, &self.config)),
            };

            operator.load(input)?;
            Ok(Some(Node::new(operator, own, since)))
        })?;
        nodes.into_iter().flatten().for_each(|node| self.put_at_its_depth(node));
        Ok(old)
    }

    /// Ends a [`load`](Self::load). The groups are by index.
    pub fn adopt(&mut self, windows: Vec<Unadopted>, groups: &BTreeMap<u32, OldGroups>) -> Decoded<()> {
        for (plan, since, window) in windows {
            let operator =
                window.into_operator(groups.get(&plan.index).unwrap_or(&OldGroups::default()), &self.config)?;
            self.put_at_its_depth(Node::new(operator, vec![plan], since));
        }
        self.arrange();
        Ok(())
    }
}
