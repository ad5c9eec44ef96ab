//! The filters that have one kind of test on one slot.

use std::collections::BTreeMap;

use aho_corasick::Anchored;
use aho_corasick::automaton::Automaton;
use aho_corasick::dfa::DFA;
use aho_corasick::nfa::contiguous::NFA;
use smallvec::SmallVec;

use super::Guard;
use super::cover::AtomKind;
use crate::expr::Test;
use crate::keyed::Keyed;
use crate::value::Value;

/// Up to this many bytes of needles, the quickest automaton takes a few megabytes at most.
const MOST_BYTES_FOR_A_TABLE: usize = 16_000;

/// A filter's number. Its guard is right here, so that most events that fail it never fetch the filter from memory.
pub type Member = (u32, Guard);

pub enum Lookup {
    Equal(Keyed<SmallVec<[Member; 1]>>),
    /// Ascending.
    AtLeast(Vec<(Value, Member)>),
    AtMost(Vec<(Value, Member)>),
    Between(Vec<Interval>),
    Has(Box<Search>),
}

/// They are ascending by `low`, and the middle one of any run is the root of a tree over it.
pub struct Interval {
    low: f64,
    high: f64,
    highest_below: f64,
    member: Member,
}

enum Finder {
    Quick(DFA),
    Small(NFA),
}

pub struct Search {
    finder: Finder,
    /// By needle, those that want it anywhere, and those that want it at the start.
    members: Vec<[Vec<Member>; 2]>,
    /// How far into a text a needle can be of interest.
    reach: usize,
}

impl Lookup {
    /// The atoms must be of one kind. `None` if there are too many needles.
    pub fn new(atoms: &[(Member, AtomKind)]) -> Option<Self> {
        let constants = || {
            atoms.iter().flat_map(|(member, kind)| {
                let all = if let AtomKind::Compared(_, constants) = kind { &constants[..] } else { &[] };
                all.iter().map(|constant| ((*constant).clone(), *member))
            })
        };
        Some(match atoms.first()?.1 {
            AtomKind::Compared(Test::Equal, _) => {
                let mut by_value = Keyed::default();
                for (constant, member) in constants() {
                    let id = by_value.find_or_insert(&[constant], SmallVec::new);
                    by_value[id].push(member);
                }
                Self::Equal(by_value)
            }
            AtomKind::Compared(test, _) => {
                let mut bounds: Vec<_> = constants().collect();
                bounds.sort_by(|a, b| a.0.sort_order(&b.0));
                if test == Test::AtLeast { Self::AtLeast(bounds) } else { Self::AtMost(bounds) }
            }
            AtomKind::Between(..) => {
                let interval = |(member, kind): &(Member, AtomKind)| match *kind {
                    AtomKind::Between(low, high) => Some(Interval { low, high, highest_below: high, member: *member }),
                    _ => None,
                };
                let mut intervals: Vec<_> = atoms.iter().filter_map(interval).collect();
                intervals.sort_by(|a, b| a.low.total_cmp(&b.low));
                Interval::plant(&mut intervals);
                Self::Between(intervals)
            }
            AtomKind::Has(_) => Self::Has(Box::new(Search::new(atoms)?)),
        })
    }

    /// Calls `each` for the filters whose test the value may pass.
    #[inline(always)]
    pub fn find(&self, value: &Value, mut each: impl FnMut(&Member)) {
        let in_range = match self {
            Self::Equal(by_value) => {
                return by_value
                    .find(std::slice::from_ref(value))
                    .into_iter()
                    .flat_map(|id| &by_value[id])
                    .for_each(each);
            }
            Self::AtLeast(bounds) if bounds[0].0.sort_order(value).is_gt() => return,
            Self::AtLeast(bounds) => &bounds[..bounds.partition_point(|(bound, _)| bound.sort_order(value).is_le())],
            Self::AtMost(bounds) => &bounds[bounds.partition_point(|(bound, _)| bound.sort_order(value).is_lt())..],
            Self::Between(intervals) => return Interval::stab(intervals, value.as_f64().unwrap_or(0.0), &mut each),
            Self::Has(search) => return search.find(value.as_str().unwrap_or_default(), &mut each),
        };
        in_range.iter().for_each(|(_, member)| each(member));
    }
}

impl Interval {
    /// Returns the highest end of all.
    fn plant(run: &mut [Self]) -> f64 {
        let (before, rest) = run.split_at_mut(run.len() / 2);
        let Some((root, after)) = rest.split_first_mut() else { return f64::NEG_INFINITY };
        root.highest_below = root.high.max(Self::plant(before)).max(Self::plant(after));
        root.highest_below
    }

    fn stab(mut run: &[Self], number: f64, each: &mut impl FnMut(&Member)) {
        while let (before, [root, after @ ..]) = run.split_at(run.len() / 2)
            && root.highest_below >= number
        {
            if root.low > number {
                run = before;
                continue;
            }
            Self::stab(before, number, each);
            if number <= root.high {
                each(&root.member);
            }
            run = after;
        }
    }
}

impl Search {
    fn new(atoms: &[(Member, AtomKind)]) -> Option<Self> {
        /// A part of a needle will do, and bounds how many can end at one byte.
        const LONGEST: usize = 64;
        let (mut by_needle, mut reach) = (BTreeMap::<&[u8], [Vec<Member>; 2]>::new(), 0);
        for (member, kind) in atoms {
            let AtomKind::Has(needles) = kind else { continue };
            for needle in needles.any_of.iter().map(|needle| &needle[..needle.len().min(LONGEST)]) {
                by_needle.entry(needle).or_default()[usize::from(needles.are_at_start)].push(*member);
                reach = reach.max(if needles.are_at_start { needle.len() } else { usize::MAX });
            }
        }
        let is_small = by_needle.keys().map(|needle| needle.len()).sum::<usize>() <= MOST_BYTES_FOR_A_TABLE;
        let finder = match is_small {
            true => Finder::Quick(DFA::builder().prefilter(false).build(by_needle.keys()).ok()?),
            false => Finder::Small(NFA::builder().prefilter(false).build(by_needle.keys()).ok()?),
        };
        Some(Self { finder, members: by_needle.into_values().collect(), reach })
    }

    #[inline(never)]
    fn find(&self, text: &str, each: &mut impl FnMut(&Member)) {
        let text = &text.as_bytes()[..text.len().min(self.reach)];
        match &self.finder {
            Finder::Quick(automaton) => self.find_with(automaton, text, each),
            Finder::Small(automaton) => self.find_with(automaton, text, each),
        }
    }

    #[inline(always)]
    fn find_with(&self, automaton: &impl Automaton, text: &[u8], each: &mut impl FnMut(&Member)) {
        let Ok(mut state) = automaton.start_state(Anchored::No) else { return };
        let mut found = SmallVec::<[(u32, bool); 8]>::new();
        // No needle starts before the first byte that leaves the start.
        let start = state;
        let skipped = text.iter().take_while(|byte| automaton.next_state(Anchored::No, start, **byte) == start).count();
        for (byte, end) in text[skipped..].iter().zip(skipped + 1..) {
            state = automaton.next_state(Anchored::No, state, *byte);
            if !automaton.is_match(state) {
                continue;
            }
            // A long text may have one needle any number of times.
            if found.len() > 4 * self.members.len() {
                found.sort_unstable();
                found.dedup();
            }
            for needle in (0..automaton.match_len(state)).map(|at| automaton.match_pattern(state, at)) {
                found.push((needle.as_u32(), false));
                if automaton.pattern_len(needle) == end {
                    found.push((needle.as_u32(), true));
                }
            }
        }
        if found.len() > 2 {
            found.sort_unstable();
            found.dedup();
        }
        found
            .iter()
            .flat_map(|(needle, at_start)| &self.members[*needle as usize][usize::from(*at_start)])
            .for_each(each);
    }
}
