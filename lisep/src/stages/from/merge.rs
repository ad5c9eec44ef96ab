//! Putting the shards' frames into the order of the sequential model.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::data::{Batch, Frame, FrameKind, Search, Step, Tie};
use crate::value::Value;

/// What is left of one shard's frames, of which there is at least one.
struct Run<'a> {
    frames: &'a [Frame],
    ties: &'a [Tie],
    ranks: &'a [u64],
    shard: usize,
}

impl Run<'_> {
    fn tie(&self) -> Option<&Tie> {
        self.ties.get((self.frames[0].tie as usize).wrapping_sub(1))
    }
}

/// The first frame is the greatest.
impl Ord for Run<'_> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let (own, its) = (&self.frames[0], &other.frames[0]);
        let in_step = |frame: &Frame| (self.ranks[frame.statement as usize], frame.turn);
        its.step.cmp(&own.step).then_with(|| in_step(its).cmp(&in_step(own))).then_with(|| other.tie().cmp(&self.tie()))
    }
}

impl PartialOrd for Run<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run<'_> {}

/// Moves the frames up to a step from the shards' batches into `out`, and all their notices.
pub fn merge<'a>(shards: impl Iterator<Item = &'a mut Batch>, up_to: Step, ranks: &[u64], out: &mut Batch) {
    let mut shards: Vec<&mut Batch> = shards.collect();
    let (mut runs, mut contents) = (BinaryHeap::new(), Vec::<(&mut [Value], &mut [Option<Search>])>::new());
    for (shard, Batch { frames, values, searches, ties, troubles, notices, .. }) in
        shards.iter_mut().map(|own| &mut **own).enumerate()
    {
        out.troubles.append(troubles);
        out.notices.append(notices);
        let frames = &frames[..frames.partition_point(|frame| frame.step <= up_to)];
        runs.extend((!frames.is_empty()).then_some(Run { frames, ties, ranks, shard }));
        contents.push((values, searches));
    }
    while let Some(mut first) = runs.peek_mut() {
        let (frame, (values, searches)) = (&first.frames[0], &mut contents[first.shard]);
        match &frame.kind {
            FrameKind::Release(release) if release.is_part => {
                out.take_frame(frame, values, searches);
                out.join_last_parts();
            }
            _ => out.take_frame(frame, values, searches),
        }
        if first.frames.len() == 1 {
            PeekMut::pop(first);
        } else {
            first.frames = &first.frames[1..];
        }
    }
    drop(runs);
    shards.into_iter().for_each(|batch| keep_after(batch, up_to));
}

fn keep_after(batch: &mut Batch, step: Step) {
    let merged = batch.frames.partition_point(|frame| frame.step <= step);
    if merged == batch.frames.len() && batch.is_worth_keeping() {
        batch.clear();
    } else if merged > 0 {
        let mut rest = Batch::default();
        for frame in &batch.frames[merged..] {
            let tie = batch.ties.get((frame.tie as usize).wrapping_sub(1)).map(|tie| rest.ties.push(*tie));
            let frame = Frame { tie: tie.map_or(0, |()| rest.ties.len() as u32), ..*frame };
            rest.take_frame(&frame, &mut batch.values, &mut batch.searches);
        }
        *batch = rest;
    }
}
