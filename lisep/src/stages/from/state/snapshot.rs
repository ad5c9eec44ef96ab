//! The From stage's part of a snapshot.

use std::sync::Arc;

use ahash::AHashMap;

use super::FromState;
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::ops::{Operator, Pool, own_operator};
use crate::plan::{Plan, Source, TypeId};
use crate::stages::from::nodes::Node;

impl FromState {
    pub fn save(&mut self, plans: &[Arc<Plan>], out: &mut Encoder) {
        self.arrange();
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

    /// Puts loaded operators in the place of the empty ones that the plans were stored with.
    pub fn load(
        &mut self,
        plans: &[Arc<Plan>],
        type_id: &dyn Fn(&str) -> Decoded<TypeId>,
        input: &mut Decoder,
    ) -> Decoded<()> {
        self.first_item = input.get()?;
        for _ in 0..input.number()? {
            self.intakes.load(type_id(input.text()?)?, input)?;
        }
        self.clock.load(type_id, input)?;
        (self.levels, self.level_of, self.new_rules, self.is_arranged) = Default::default();
        self.depths.settle();
        let nodes: Vec<Node> = input.list(|input| {
            let own: Vec<Arc<Plan>> = input.list(|input| plans.get(input.get::<usize>()?).cloned().ok_or(Malformed))?;
            let as_rule = |plan: &Arc<Plan>| match &plan.source {
                Source::Rule(rule) => Ok((Arc::clone(plan), Arc::clone(rule))),
                _ => Err(Malformed),
            };
            let mut operator: Box<dyn Operator> = match own_operator(own.first().ok_or(Malformed)?, &self.config) {
                Some(operator) => operator,
                None => Box::new(Pool::new(&own.iter().map(as_rule).collect::<Decoded<Vec<_>>>()?, &self.config)),
            };
            let since = input.get()?;
            operator.load(input)?;
            Ok(Node::new(operator, own, since))
        })?;
        nodes.into_iter().for_each(|node| self.put_at_its_depth(node));
        self.arrange();
        Ok(())
    }
}
