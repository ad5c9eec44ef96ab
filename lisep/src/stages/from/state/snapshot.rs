//! The From stage's part of a snapshot.

use std::sync::Arc;

use ahash::AHashMap;

use super::FromState;
use super::budget::Budget;
use super::records::{RecordReader, RecordWriter, load_rests, save_rests};
use super::saving::Chain;
use crate::codec::{Decoded, Decoder, Malformed};
use crate::data::{KeyRecords, Saving, Snapshot};
use crate::error::Error;
use crate::ops::can_share;
use crate::plan::{Plan, Source, TypeId};
use crate::stages::from::node::Node;

fn count_keys<'a>(parts: impl IntoIterator<Item = &'a mut Node>) -> usize {
    let mut count = 0;
    parts.into_iter().for_each(|part| part.for_each_register(|keys| count += keys.count()));
    count
}

/// The statements of a stored node.
pub fn plans_of_node(plans: &[Arc<Plan>], input: &mut Decoder) -> Decoded<Vec<Arc<Plan>>> {
    let own: Vec<_> = input.list(|input| plans.get(input.get::<usize>()?).cloned().ok_or(Malformed))?;
    if can_share(&own) { Ok(own) } else { Err(Malformed) }
}

impl FromState {
    pub fn save(&mut self, Snapshot { plans, saving, head, keys, sink, link, .. }: &mut Snapshot) {
        self.arrange();
        let numbers: AHashMap<u32, usize> =
            plans.iter().enumerate().map(|(number, plan)| (plan.index, number)).collect();
        let mut nodes = Self::nodes(&mut self.levels);
        nodes.retain(|parts| numbers.contains_key(&parts[0].statements[0].index));

        let mut gather = |piece: &[u8]| keys.extend_from_slice(piece);
        let mut writer = RecordWriter::new(sink.as_deref_mut().map_or(&mut gather as _, |sink| sink as _));
        let mut parts: Vec<&mut Node> = nodes.iter_mut().flatten().map(|part| &mut **part).collect();
        let mut chain = Chain::default();
        match *saving {
            Saving::Whole => parts.into_iter().for_each(|part| writer.all_keys(part)),
            Saving::HeadOnly => {}
            Saving::Changes | Saving::NewChain => {
                match self.chain.filter(|_| *saving == Saving::Changes) {
                    Some(known) => chain = known,
                    None => parts.iter_mut().for_each(|part| part.for_each_register(|keys| keys.unsave())),
                }
                chain.save(&mut parts, &mut writer);
                (self.chain, *link) = (Some(chain), (chain.number, chain.kept.0 - 1));
            }
        }
        writer.flush();
        // Whoever writes the pieces need not wait for the later stages.
        *sink = None;

        self.intakes.save(head.put(&self.inputs.first_item));
        self.clock.save(&mut self.intakes, head);
        head.put(&(self.serial_offset, self.last_node_id)).put(&self.budget).put(&chain);
        head.list(nodes, |mut parts, out| {
            out.list(&parts[0].statements, |plan, out| _ = out.put(&numbers[&plan.index]));
            out.put(&(parts[0].id, parts[0].since, count_keys(parts.iter_mut().map(|part| &mut **part))));
            save_rests(parts, out);
        });
    }

    /// What all versions of the format start with. It drops the empty nodes that the plans were stored with.
    pub(super) fn load_clock(&mut self, type_id: &dyn Fn(&str) -> Decoded<TypeId>, input: &mut Decoder) -> Decoded<()> {
        self.inputs.first_item = input.get()?;
        for _ in 0..input.number()? {
            self.intakes.load(type_id(input.text()?)?, input)?;
        }
        (self.levels, self.level_of, self.newcomers, self.narrowed, self.is_arranged) = Default::default();
        self.depths.settle();
        self.clock.load(type_id, input)
    }

    pub fn load(
        &mut self,
        plans: &[Arc<Plan>],
        type_id: &dyn Fn(&str) -> Decoded<TypeId>,
        input: &mut Decoder,
        records: KeyRecords,
    ) -> Result<(), Error> {
        self.load_clock(type_id, input)?;
        let ((serial_offset, last_node_id), budget, chain) = input.get::<(_, Option<Budget>, Chain)>()?;
        self.budget = self.budget.map(|own| budget.filter(|stored| stored.limit == own.limit).unwrap_or(own));
        self.inputs.tables_are_full = self.budget.is_some_and(|budget| budget.tables_are_full);
        self.chain = Some(chain.restarted()).filter(|_| records.are_kept && chain.number > 0);

        let (mut places, mut counts) = (AHashMap::new(), Vec::new());
        let mut nodes: Vec<Vec<Node>> = input.list(|input| {
            let (own, (id, since, keys)) = (plans_of_node(plans, input)?, input.get::<(_, _, usize)>()?);
            let mut parts = self.new_node(&own, since);
            parts.iter_mut().for_each(|part| part.id = id);
            places.insert(id, counts.len());
            counts.push(keys);
            load_rests(&mut parts, input).map(|()| parts)
        })?;
        (self.serial_offset, self.last_node_id) = (serial_offset, last_node_id);

        let mut reader = RecordReader::default();
        (reader.follows_usage, reader.are_kept) = (self.follows_usage(), self.chain.is_some());
        reader.seen = (chain.kept.0 > 1).then(Default::default);
        let mut targets: Vec<&mut [Node]> = nodes.iter_mut().map(Vec::as_mut_slice).collect();
        (records.for_each_piece)(&mut |piece| reader.read(piece, &mut targets, |id| places.get(&id).copied()))?;
        if nodes.iter_mut().map(count_keys).ne(counts) {
            return Err(Error::Damaged("the stored state lacks some of its keys".to_owned()));
        }
        self.adopt(nodes);
        Ok(())
    }

    /// Ends a load.
    pub(super) fn adopt(&mut self, mut nodes: Vec<Vec<Node>>) {
        nodes.sort_by_key(|parts| !matches!(parts[0].statements[0].source, Source::Table(..)));
        for mut parts in nodes {
            self.copy_tables_into(&mut parts);
            self.put_at_its_depth(parts);
        }
        self.arrange();
    }
}
