//! What each row of a partial match was taken as. Partial matches share the start that they have in common.

use smallvec::SmallVec;

use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::keyed::NONE;
use crate::plan::row_pattern::Label;

/// The rows from this place on have this label, up to the next run's.
#[derive(Clone, Copy)]
pub struct Run {
    /// The run before it, or `NONE`.
    before: u32,
    from: u32,
    label: Label,
}

stored!(Run { before, from, label });
stored!(Label { variable, is_excluded });

/// A partial match is known by its last run.
#[derive(Default)]
pub struct History {
    pub runs: SmallVec<[Run; 3]>,
    /// How many were in use when the others were last dropped.
    in_use: u32,
}

impl History {
    /// The last run of the partial match that goes on from `last` with this row.
    #[inline(always)]
    pub fn extend(&mut self, last: u32, place: u32, label: Label) -> u32 {
        self.runs.push(Run { before: last, from: place, label });
        self.runs.len() as u32 - 1
    }

    /// The last first.
    fn back_from(&self, last: u32) -> impl Iterator<Item = &Run> {
        std::iter::successors(self.runs.get(last as usize), |run| self.runs.get(run.before as usize))
    }

    pub fn spell_out(&self, last: u32, length: u32, labels: &mut Vec<Label>) {
        labels.resize(length as usize, Label::default());
        self.back_from(last).fold(length, |end, run| {
            labels[run.from as usize..end as usize].fill(run.label);
            run.from
        });
    }

    pub fn are_alike(&self, own: u32, other: u32) -> bool {
        let labels = |last| self.back_from(last).map(|run| (run.from, run.label));
        own == other || labels(own).eq(labels(other))
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if self.runs.spilled() && self.runs.capacity() > 64 {
            self.runs = SmallVec::new();
        }
        self.runs.clear();
        self.in_use = 0;
    }

    #[inline(always)]
    pub fn is_worth_tidying(&self) -> bool {
        self.runs.len() > 2 * self.in_use as usize + 32
    }

    /// Drops the runs that none of these last ones leads to, and renumbers them.
    #[cold]
    pub fn tidy(&mut self, mut lasts: Vec<&mut u32>) {
        let mut numbers = vec![NONE; self.runs.len()];
        for last in &lasts {
            let mut at = **last;
            while numbers.get(at as usize) == Some(&NONE) {
                numbers[at as usize] = 0;
                at = self.runs[at as usize].before;
            }
        }
        let renumbered = |numbers: &[u32], old: u32| numbers.get(old as usize).copied().unwrap_or(NONE);
        self.in_use = 0;
        for at in 0..self.runs.len() {
            if numbers[at] != NONE {
                self.runs[self.in_use as usize] =
                    Run { before: renumbered(&numbers, self.runs[at].before), ..self.runs[at] };
                (numbers[at], self.in_use) = (self.in_use, self.in_use + 1);
            }
        }
        self.runs.truncate(self.in_use as usize);
        lasts.iter_mut().for_each(|last| **last = renumbered(&numbers, **last));
    }
}

impl Stored for History {
    fn put(&self, out: &mut Encoder) {
        out.all(self.runs.iter()).put(&self.in_use);
    }

    fn get(input: &mut Decoder) -> Decoded<Self> {
        Ok(Self { runs: input.list(Decoder::get)?, in_use: input.get()? })
    }
}

/// Those of one match.
#[derive(Clone, Copy)]
pub enum Labels<'a> {
    Listed(&'a [Label]),
    Shared { history: &'a History, last: u32, length: u32 },
}

impl Labels<'_> {
    pub fn at(self, place: u32) -> Option<Label> {
        match self {
            Self::Listed(labels) => labels.get(place as usize).copied(),
            Self::Shared { history, last, length } => {
                history.back_from(last).find(|run| run.from <= place).filter(|_| place < length).map(|run| run.label)
            }
        }
    }
}
