//! The From stage's part of a snapshot.

use std::sync::Arc;

use ahash::AHashMap;

use super::{Detection, Node};
use crate::ingest::TypeId;
use crate::ops::pattern::Pool;
use crate::ops::{self, Operator};
use crate::plan::{Plan, Source};
use crate::snapshot::{Decoded, Decoder, Encoder, Malformed};

impl Detection {
    pub fn save(&mut self, plans: &[Arc<Plan>], out: &mut Encoder) {
        self.arrange();
        self.intakes.save(out.put(&self.first_item));
        self.clock.save(&mut self.intakes, out);
        let numbers: AHashMap<u32, usize> =
            plans.iter().enumerate().map(|(number, plan)| (plan.slot, number)).collect();
        let nodes =
            self.levels.iter().flat_map(|level| &level.nodes).filter(|node| numbers.contains_key(&node.statements[0]));
        out.list(nodes, |node, out| {
            out.list(&node.statements, |slot, out| _ = out.put(&numbers[slot]));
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
        self.disarrange();
        self.new_rules.clear();
        self.unarranged = input.list(|input| {
            let own: Vec<Arc<Plan>> = input.list(|input| plans.get(input.get::<usize>()?).cloned().ok_or(Malformed))?;
            let as_rule = |plan: &Arc<Plan>| match &plan.source {
                Source::Rule(rule) => Ok((Arc::clone(plan), Arc::clone(rule))),
                _ => Err(Malformed),
            };
            let mut operator: Box<dyn Operator> = match ops::own_operator(own.first().ok_or(Malformed)?, &self.config) {
                Some(operator) => operator,
                None => Box::new(Pool::new(&own.iter().map(as_rule).collect::<Decoded<Vec<_>>>()?, &self.config)),
            };
            let since = input.get()?;
            operator.load(input)?;
            Ok(Node::new(operator, own.iter().map(|plan| plan.slot).collect(), since))
        })?;
        self.arrange();
        Ok(())
    }
}
