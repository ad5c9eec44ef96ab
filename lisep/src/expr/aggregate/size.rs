//! What accumulators take of the heap, as the memory budget counts it.

use super::Accumulator;
use super::distinct::Distinct;
use crate::value::{Value, allocation, heap_bytes, list_of};

impl Accumulator {
    /// For one group's, which share their texts. In a window that slides, the events hold the distinct values too.
    #[inline]
    pub fn heap_bytes(totals: &[Self], slides: bool) -> usize {
        let is_trace = |value: &Value| value.as_record().is_some_and(|record| record.origin().is_some());
        let has_traces = totals.iter().filter_map(Self::first_candidate).any(is_trace);
        let bytes = |(at, own): (usize, &Self)| {
            let is_held_elsewhere = match own {
                _ if has_traces => !own.first_candidate().is_some_and(is_trace),
                Self::Repeated(..) | Self::Distinct(_) => slides,
                Self::Candidate(_, only) if only.is_counted() => {
                    totals[..at].iter().any(|other| other.first_candidate() == Some(only))
                }
                _ => false,
            };
            own.bytes_of_its_own() + if is_held_elsewhere { 0 } else { own.bytes_of_values() }
        };
        totals.iter().enumerate().map(bytes).sum()
    }

    pub(super) fn first_candidate(&self) -> Option<&Value> {
        match self {
            Self::Candidate(_, only) => Some(only),
            Self::Candidates(_, held) => held.front().map(|(_, value)| value),
            _ => None,
        }
    }

    fn bytes_of_values(&self) -> usize {
        match self {
            Self::Candidate(_, only) | Self::Repeated(_, only) => only.heap_bytes(),
            Self::Candidates(_, held) => heap_bytes(held.iter().map(|(_, value)| value)),
            Self::Distinct(all) => match &**all {
                Distinct::Few(counts) => heap_bytes(counts.iter().map(|(value, _)| value)),
                Distinct::Many(counts) => counts.iter().map(|(id, _)| heap_bytes(counts.key(id))).sum(),
            },
            _ => 0,
        }
    }

    fn bytes_of_its_own(&self) -> usize {
        /// For each of many distinct values, with its count and its place in a hash table.
        const COUNTED: usize = 46;
        fn boxed<T>(_: &T) -> usize {
            allocation(size_of::<T>())
        }
        match self {
            Self::Empty | Self::Count(_) | Self::Ints(..) | Self::Floats(..) => 0,
            Self::Candidate(..) | Self::Repeated(..) => 0,
            Self::Sum(sum) => boxed(&**sum),
            Self::Rare(rare) => boxed(&**rare) + rare.heap_bytes(),
            Self::Spread(spread) => boxed(&**spread) + spread.heap_bytes(),
            Self::SpreadOfPanes(spread) => boxed(&**spread) + spread.heap_bytes(),
            Self::Numbers(numbers) => boxed(&**numbers) + list_of::<f64>(numbers.len()),
            Self::Candidates(_, held) => boxed(&**held) + list_of::<(u32, Value)>(held.len()),
            Self::Distinct(all) => match &**all {
                Distinct::Few(counts) if counts.len() <= counts.inline_size() => boxed(&**all),
                Distinct::Few(counts) => boxed(&**all) + list_of::<(Value, u32)>(counts.len()),
                Distinct::Many(counts) => boxed(&**all) + counts.len() * COUNTED,
            },
        }
    }
}
