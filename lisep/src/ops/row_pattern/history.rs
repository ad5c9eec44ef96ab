//! What each row of a partial match was taken as. Partial matches share the start that they have in common. Where there
//! is only one, its earlier labels move into the rows themselves, so that the history needs no allocation.

use smallvec::SmallVec;

use crate::codec::{Decoded, Decoder, Encoder, Stored, stored};
use crate::keyed::NONE;
use crate::plan::row_pattern::Label;
use crate::value::Value;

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

/// A held row's first value: its serial number, and the label that it has been given.
#[derive(Clone, Copy)]
pub struct Header(i64);

impl Header {
    const LABEL_BITS: u32 = 9;

    #[inline(always)]
    pub fn of(value: &Value) -> Self {
        Self(if let Value::Int(bits) = value { *bits } else { 0 })
    }

    #[inline(always)]
    pub fn value(serial: u64, label: Label) -> Value {
        Value::Int((serial << Self::LABEL_BITS) as i64 | i64::from(label.variable) << 1 | i64::from(label.is_excluded))
    }

    #[inline(always)]
    pub fn serial(self) -> u64 {
        self.0 as u64 >> Self::LABEL_BITS
    }

    #[inline(always)]
    pub fn label(self) -> Label {
        Label { variable: (self.0 as u16 & ((1 << Self::LABEL_BITS) - 1)) >> 1, is_excluded: self.0 & 1 == 1 }
    }
}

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

    /// Returns the place of the first row that it has a label for. Those before it have their own.
    pub fn spell_out(&self, last: u32, length: u32, mut set: impl FnMut(u32, Label)) -> u32 {
        self.back_from(last).fold(length, |end, run| {
            (run.from..end).for_each(|place| set(place, run.label));
            run.from
        })
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.runs.len() >= self.runs.inline_size()
    }

    /// Keeps only this run, whose number it returns, and gives the labels before it to their rows.
    pub fn move_into_rows(&mut self, last: u32, set: impl FnMut(u32, Label)) -> u32 {
        let Some(&run) = self.runs.get(last as usize) else { return last };
        self.spell_out(run.before, run.from, set);
        (self.runs, self.in_use) = (smallvec::smallvec![Run { before: NONE, ..run }], 0);
        0
    }

    pub fn are_alike(&self, own: u32, other: u32) -> bool {
        let labels = |last| self.back_from(last).map(|run| (run.from, run.label));
        own == other || labels(own).eq(labels(other))
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if self.runs.spilled() {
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
    /// `of_row` gives the label that a row has itself.
    pub fn at(self, place: u32, of_row: impl FnOnce() -> Label) -> Option<Label> {
        match self {
            Self::Listed(labels) => labels.get(place as usize).copied(),
            Self::Shared { history, last, length } => (place < length)
                .then(|| history.back_from(last).find(|run| run.from <= place).map_or_else(of_row, |run| run.label)),
        }
    }
}
