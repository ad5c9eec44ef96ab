//! The operators' inputs that read one event type, and which of them an event passes.

use crate::expr::Expr;
use crate::flow::{Event, Outbox};
use crate::ops::Input;
use crate::ops::filter_index::{FilterIndex, Guard, Proof};

#[derive(Default)]
pub struct Readers {
    /// Ordered by node and port.
    inputs: Vec<Reader>,
    index: FilterIndex,
    pub guard: Option<Guard>,
    pub any_uses_time: bool,
}

struct Reader {
    node: u32,
    port: u32,
    statement: u32,
    uses_time: bool,
    /// Its node has no other input of this type.
    is_alone: bool,
    proof: Proof,
    filter: Option<Box<Expr>>,
}

/// Kept for its allocations.
#[derive(Default)]
pub struct Scratch {
    candidates: Vec<u32>,
    ports: Vec<u32>,
}

impl Readers {
    /// From each input with its node and port, in the order of those.
    pub fn new(inputs: Vec<(u32, u32, Input)>) -> Self {
        let filters: Vec<_> = inputs.iter().map(|(.., input)| input.filter.as_ref()).collect();
        let ((index, proofs), guard) = (FilterIndex::new(&filters), Guard::of(filters.iter().copied()));
        let to_reader = |((node, port, input), proof): ((_, _, Input), _)| {
            let Input { statement, uses_time, filter, .. } = input;
            Reader { node, port, statement, uses_time, is_alone: false, proof, filter: filter.map(Box::new) }
        };
        let mut inputs: Vec<_> = inputs.into_iter().zip(proofs).map(to_reader).collect();
        for of_one_node in inputs.chunk_by_mut(|a, b| a.node == b.node) {
            of_one_node[0].is_alone = of_one_node.len() == 1;
        }
        Self { any_uses_time: inputs.iter().any(|reader| reader.uses_time), inputs, index, guard }
    }

    /// Calls `take` for each node that has ports whose filters the event passes, with those ports.
    #[inline(always)]
    pub fn offer(
        &self,
        event: &Event,
        scratch: &mut Scratch,
        out: &mut Outbox,
        mut take: impl FnMut(usize, &[u32], &mut Outbox),
    ) {
        let candidates = self.index.candidates(event.slots, &mut scratch.candidates);
        let (ports, mut numbers) = (&mut scratch.ports, candidates.numbers.iter());
        while let Some(number) = numbers.next() {
            let reader = &self.inputs[*number as usize];
            let passes = !(out.step.is_late && reader.uses_time)
                && ((candidates.are_found_by_value && reader.proof.holds(event.slots)) || reader.evaluate(event, out));
            let passed = if reader.is_alone {
                if !passes {
                    continue;
                }
                std::slice::from_ref(&reader.port)
            } else {
                ports.extend(passes.then_some(reader.port));
                let node_has_more =
                    numbers.as_slice().first().is_some_and(|next| self.inputs[*next as usize].node == reader.node);
                if node_has_more || ports.is_empty() {
                    continue;
                }
                &ports[..]
            };
            take(reader.node as usize, passed, out);
            ports.clear();
        }
    }
}

impl Reader {
    #[inline(never)]
    fn evaluate(&self, event: &Event, out: &mut Outbox) -> bool {
        let passes = self.filter.as_ref().is_none_or(|filter| filter.holds(event, &mut out.eval));
        out.charge(self.statement);
        passes
    }
}
