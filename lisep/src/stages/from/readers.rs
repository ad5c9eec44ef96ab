//! The operators' inputs that read one event type, and which of them an event passes.

use std::sync::Arc;

use crate::data::{Event, Outbox, Share};
use crate::expr::{Expr, hash_of_columns};
use crate::ops::{FilterIndex, Guard, Interest, Proof};
use crate::value::Value;

/// An index cannot be changed, only built. So new readers get a segment of their own, which joins the one before it
/// once that is no more than `RATIO` times its size. A change then rebuilds a few entries on average, and an event
/// visits a few segments at most.
const RATIO: usize = 8;
const ALWAYS_JOINED: usize = 32;

/// A node's rank, which readers are ordered by, and its number in its level.
pub type NodeKey = (u64, u32);

pub struct NewReader {
    pub node: NodeKey,
    pub port: u32,
    pub input: Interest,
    /// Its operator's [wish](crate::ops::Operator::wish).
    pub wish: Option<Expr>,
    pub share: Option<Sharing>,
}

/// The key that a split node reads the type by, and the part of those keys that is this shard's.
type Sharing = (Arc<[Expr]>, Share);

/// That of all, if they agree and the key is all columns.
fn common<'a>(mut all: impl Iterator<Item = Option<&'a Sharing>>) -> Option<Sharing> {
    all.next()?
        .filter(|(key, _)| {
            key.iter().all(|part| matches!(part, Expr::Column(_)))
                && all.all(|other| other.is_some_and(|(own, _)| own == key))
        })
        .cloned()
}

#[derive(Default)]
pub struct Readers {
    /// The largest first.
    segments: Vec<Segment>,
    pub guard: Option<Guard>,
    pub share: Option<Sharing>,
    using_time: usize,
    /// How many events have come, while some reader had no filter.
    pub offered: u64,
}

struct Segment {
    /// Ordered by node and port.
    inputs: Vec<Reader>,
    /// Each input's.
    nodes: Vec<NodeKey>,
    index: FilterIndex,
    guard: Option<Guard>,
    share: Option<Sharing>,
    gone: usize,
}

struct Reader {
    node: u32,
    port: u32,
    statement: u32,
    uses_time: bool,
    /// Its node has no other input of this type.
    is_alone: bool,
    is_gone: bool,
    proof: Proof,
    filter: Option<Box<Expr>>,
    /// The filter only says which events the index may leave out.
    is_a_wish: bool,
    share: Option<Box<Sharing>>,
}

/// Kept for its allocations.
#[derive(Default)]
pub struct Scratch {
    candidates: Vec<u32>,
    ports: Vec<u32>,
}

impl Readers {
    #[inline]
    pub fn has_any(&self) -> bool {
        !self.segments.is_empty()
    }

    #[inline]
    pub fn any_uses_time(&self) -> bool {
        self.using_time > 0
    }

    /// Unless the event's key is another shard's for all of them.
    #[inline(always)]
    pub fn may_own(&self, slots: &[Value]) -> bool {
        self.share.as_ref().is_none_or(|(key, share)| hash_of_columns(key, slots).is_none_or(|hash| share.has(hash)))
    }

    /// Its readers pass no event from now on, and are dropped by a later [`update`](Self::update).
    pub fn remove(&mut self, node: NodeKey) {
        for Segment { inputs, nodes, gone, .. } in &mut self.segments {
            let own = nodes.partition_point(|key| *key < node)..nodes.partition_point(|key| *key <= node);
            for reader in inputs[own].iter_mut().filter(|reader| !reader.is_gone) {
                self.using_time -= usize::from(reader.uses_time);
                (reader.is_gone, reader.proof, reader.is_a_wish) = (true, Proof::None, false);
                reader.filter = Some(Box::new(Expr::Constant(Value::Bool(false))));
                *gone += 1;
            }
        }
    }

    /// Takes the new inputs.
    pub fn update(&mut self, new: Vec<NewReader>) {
        self.using_time += new.iter().filter(|own| own.input.uses_time).count();
        let to_reader =
            |NewReader { node: key, port, input: Interest { statement, uses_time, filter, .. }, wish, share }| {
                let is_a_wish = wish.is_some();
                let (filter, proof) = (wish.or(filter).map(Box::new), Proof::None);
                (
                    key,
                    Reader {
                        node: key.1,
                        port,
                        statement,
                        uses_time,
                        is_alone: false,
                        is_gone: false,
                        proof,
                        filter,
                        is_a_wish,
                        share: share.map(Box::new),
                    },
                )
            };
        let mut readers: Vec<_> = new.into_iter().map(to_reader).collect();
        let worn = self.segments.iter().position(|own| own.gone * 2 >= own.inputs.len());
        readers.extend(self.segments.drain(worn.unwrap_or(self.segments.len())..).flat_map(Segment::into_readers));
        while !readers.is_empty()
            && let Some(last) =
                self.segments.pop_if(|last| last.inputs.len() <= ALWAYS_JOINED.max(readers.len() * RATIO))
        {
            readers.extend(last.into_readers());
        }
        self.segments.extend((!readers.is_empty()).then(|| Segment::new(readers)));
        self.guard = self.segments.iter().map(|own| own.guard).reduce(|a, b| a?.or(b?)).flatten();
        self.share = common(self.segments.iter().map(|own| own.share.as_ref()));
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
        for segment in &self.segments {
            segment.offer(event, scratch, out, &mut take);
        }
    }
}

impl Segment {
    fn new(mut readers: Vec<(NodeKey, Reader)>) -> Self {
        readers.sort_by_key(|(node, reader)| (*node, reader.port));
        let (nodes, mut inputs): (Vec<_>, Vec<_>) = readers.into_iter().unzip();
        let filters: Vec<_> = inputs.iter().map(|reader| reader.filter.as_deref()).collect();
        let ((index, proofs), guard) = (
            FilterIndex::new(&filters),
            Guard::of(inputs.iter().map(|reader| reader.filter.as_deref().filter(|_| !reader.is_a_wish))),
        );
        inputs.iter_mut().zip(proofs).for_each(|(reader, proof)| reader.proof = proof);
        for of_one_node in inputs.chunk_by_mut(|a, b| a.node == b.node) {
            of_one_node[0].is_alone = of_one_node.len() == 1;
        }
        let share = common(inputs.iter().map(|reader| reader.share.as_deref()));
        Self { inputs, nodes, index, guard, share, gone: 0 }
    }

    fn into_readers(self) -> impl Iterator<Item = (NodeKey, Reader)> {
        self.nodes.into_iter().zip(self.inputs).filter(|(_, reader)| !reader.is_gone)
    }

    #[inline(always)]
    fn offer(
        &self,
        event: &Event,
        scratch: &mut Scratch,
        out: &mut Outbox,
        take: &mut impl FnMut(usize, &[u32], &mut Outbox),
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
        let passes = self.is_a_wish || self.filter.as_ref().is_none_or(|filter| filter.holds(event, &mut out.eval));
        out.charge(self.statement);
        passes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::TypeId;

    /// Changes the readers, and returns how many entries were built anew for it.
    fn rebuilt(readers: &mut Readers, change: impl FnOnce(&mut Readers)) -> usize {
        let sizes = |readers: &Readers| readers.segments.iter().map(|own| own.inputs.len()).collect::<Vec<_>>();
        let before = sizes(readers);
        change(readers);
        let after = sizes(readers);
        assert!(after.len() <= 6);
        after.iter().skip(before.iter().zip(&after).take_while(|(a, b)| a == b).count()).sum()
    }

    #[test]
    fn a_change_rebuilds_a_few_entries_on_average() {
        const COUNT: u32 = 100_000;
        let (mut readers, mut entries) = (Readers::default(), 0);
        for node in 0..COUNT {
            let input = Interest { event_type: TypeId(0), filter: None, statement: node, uses_time: true };
            entries += rebuilt(&mut readers, |readers| {
                readers.update(vec![NewReader { node: (node.into(), node), port: 0, input, wish: None, share: None }])
            });
        }
        for node in 0..COUNT {
            assert!(readers.any_uses_time());
            readers.remove((node.into(), node));
            entries += rebuilt(&mut readers, |readers| readers.update(Vec::new()));
        }
        assert!(entries < 50 * COUNT as usize, "{entries}");
        assert!(readers.segments.is_empty() && !readers.any_uses_time());
    }
}
