//! Chains of statements that feed one another.

use std::collections::BTreeSet;

use ahash::AHashMap;
use epl::Span;

use super::draft::Draft;
use super::{Planned, refuse};
use crate::plan::{Catalog, Plan, TypeId};

/// Each depth is a round through the stages, and a level of recursion in From.
const LONGEST_CHAIN: usize = 200;

/// Refuses cycles and overlong chains, looking only at the types that the new statements are connected to.
pub fn check_chains(draft: &Draft, spans: &[Span]) -> Planned<()> {
    let (new, catalog) = (&draft.change.plans, draft.catalog);
    let (replaced, new_sources, path, lengths_to, lengths_from) = Default::default();
    let mut chains = Chains { catalog, replaced, new_sources, path, lengths_to, lengths_from };
    for plan in new {
        plan.with_parts()
            .flat_map(Plan::links)
            .for_each(|(read, made)| _ = chains.new_sources.entry(made).or_default().insert(read));
        for link in catalog.find(&plan.id).iter().flat_map(|old| old.plan.with_parts()).flat_map(Plan::links) {
            *chains.replaced.entry(link).or_default() += 1;
        }
    }
    for (plan, span) in new.iter().zip(spans).flat_map(|(own, span)| own.with_parts().map(move |plan| (plan, span))) {
        let Some(&(made, _)) = plan.gives() else { continue };
        let message = match chains.length_through(plan.takes().iter().copied(), made) {
            Ok(length) if length + chains.length_from(made, 0) <= LONGEST_CHAIN => continue,
            Err(cycle) if cycle.len() <= LONGEST_CHAIN => {
                let names: Vec<_> = cycle.iter().rev().map(|id| draft.layout(*id).name.to_string()).collect();
                format!("these statements form a cycle: {}", names.join(" feeds "))
            }
            _ => format!("this makes a chain of statements longer than the limit of {LONGEST_CHAIN}"),
        };
        return refuse(*span, message);
    }
    Ok(())
}

struct Chains<'a> {
    catalog: &'a Catalog,
    /// How many of the catalog's statements with each link are about to go.
    replaced: AHashMap<(TypeId, TypeId), usize>,
    new_sources: AHashMap<TypeId, BTreeSet<TypeId>>,
    path: Vec<TypeId>,
    lengths_to: AHashMap<TypeId, usize>,
    lengths_from: AHashMap<TypeId, usize>,
}

impl Chains<'_> {
    /// The longest chain that makes this type, or the types of a cycle on the way.
    fn length_to(&mut self, made: TypeId) -> Result<usize, Vec<TypeId>> {
        if let Some(length) = self.lengths_to.get(&made) {
            return Ok(*length);
        }
        if let Some(start) =
            self.path.iter().position(|seen| *seen == made).or((self.path.len() > LONGEST_CHAIN).then_some(0))
        {
            return Err([&self.path[start..], &[made]].concat());
        }
        let stays = |(read, count): &(TypeId, usize)| self.replaced.get(&(*read, made)) != Some(count);
        let old = self.catalog.sources_of(made).filter(stays).map(|(read, _)| read);
        let reads: Vec<TypeId> = old.chain(self.new_sources.get(&made).into_iter().flatten().copied()).collect();
        let length = self.length_through(reads.into_iter(), made)?;
        self.lengths_to.insert(made, length);
        Ok(length)
    }

    /// The same, of the chains whose last statement reads one of these types.
    fn length_through(&mut self, mut reads: impl Iterator<Item = TypeId>, made: TypeId) -> Result<usize, Vec<TypeId>> {
        self.path.push(made);
        let length = reads.try_fold(0, |longest, read| self.length_to(read).map(|length| longest.max(length + 1)));
        self.path.pop();
        length
    }

    /// The longest chain of existing statements that this type feeds.
    fn length_from(&mut self, read: TypeId, depth: usize) -> usize {
        if let Some(length) = self.lengths_from.get(&read).or((depth > LONGEST_CHAIN).then_some(&depth)) {
            return *length;
        }
        let length = self.catalog.made_from(read).map(|made| 1 + self.length_from(made, depth + 1)).max().unwrap_or(0);
        self.lengths_from.insert(read, length);
        length
    }
}
