//! The valid combinations that one arrival has completed in one node.

use epl::ast::Use;

use super::arena::Instance;

/// The candidates lie end to end, so that one costs no allocation and is never moved.
#[derive(Default)]
pub struct Found {
    numbers: Vec<u64>,
    parts: Vec<Instance>,
    /// Where each candidate starts and ends in those.
    spans: Vec<(usize, usize)>,
    /// Where the one that is being put together starts.
    open: usize,
}

pub struct Candidate<'a> {
    /// Per positive part, the number of its instance, or of its run's first. Candidates are ordered by these.
    pub numbers: &'a [u64],
    pub parts: &'a [Instance],
}

impl Found {
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Adds the next part to the open candidate.
    #[inline(always)]
    pub fn push(&mut self, number: u64, part: Instance) {
        self.numbers.push(number);
        self.parts.push(part);
    }

    #[inline]
    pub fn open_parts(&self) -> &[Instance] {
        &self.parts[self.open..]
    }

    #[inline]
    pub fn accept(&mut self) {
        self.spans.push((self.open, self.parts.len()));
        self.open = self.parts.len();
    }

    #[inline]
    pub fn abandon(&mut self) {
        self.numbers.truncate(self.open);
        self.parts.truncate(self.open);
    }

    /// Puts the candidates in order, and keeps those that the policy uses.
    #[inline]
    pub fn choose(&mut self, using: Use) {
        if self.spans.len() > 1 {
            self.spans.sort_by_key(|&(start, end)| &self.numbers[start..end]);
            match using {
                Use::First => self.spans.truncate(1),
                Use::Last => drop(self.spans.drain(..self.spans.len() - 1)),
                _ => {}
            }
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Candidate<'_>> {
        self.spans
            .iter()
            .map(|&(start, end)| Candidate { numbers: &self.numbers[start..end], parts: &self.parts[start..end] })
    }

    #[inline]
    pub fn clear(&mut self) {
        self.open = 0;
        self.spans.clear();
        self.numbers.clear();
        self.parts.clear();
    }
}
