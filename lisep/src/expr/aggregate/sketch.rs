//! The approximate aggregates. Both are counts by a 64-bit code, which values and whole panes can leave again. Their
//! results are a function of the values alone, so they are the same on every run.

use std::collections::BTreeMap;

use twox_hash::XxHash3_64;

use crate::codec::stored;
use crate::value::Value;

/// With so many of the least hashes, the estimate's standard error is 1.6%.
const MOST_HASHES: usize = 4096;
const MOST_BINS: usize = 2048;
const SIGN: u64 = 1 << 63;

#[derive(Clone, Default)]
pub struct Sketch {
    counts: BTreeMap<u64, u64>,
    /// For quantiles: how many of a float's last bits its bin's code lacks.
    coarseness: u32,
    /// For distinct values: only the least hashes are there.
    is_a_sample: bool,
}

stored!(Sketch { counts, coarseness, is_a_sample });

/// Equal for values that are one key, in every process.
fn stable_hash(value: &Value) -> u64 {
    let of_all = |all: &mut dyn Iterator<Item = u64>| all.flat_map(u64::to_le_bytes).collect::<Vec<_>>();
    let hash = |bytes: &[u8]| XxHash3_64::oneshot_with_seed(value.rank().into(), bytes);
    match value {
        Value::Text(text) => hash(text.bytes()),
        Value::Int(_) | Value::Float(_) => {
            hash(&value.as_i64().unwrap_or_else(|| value.as_f64().unwrap_or_default().to_bits() as i64).to_le_bytes())
        }
        Value::Timestamp(time) => hash(&time.as_micros().to_le_bytes()),
        Value::List(list) => hash(&of_all(&mut list.iter().map(stable_hash))),
        Value::Record(record) => {
            let fields = record.iter().filter(|(_, value)| !value.is_null());
            let fields = fields.map(|(name, value)| XxHash3_64::oneshot_with_seed(stable_hash(value), name.as_bytes()));
            hash(&fields.fold(0, u64::wrapping_add).to_le_bytes())
        }
        _ => hash(&[u8::from(value.as_bool() == Some(true))]),
    }
}

/// It rises with the number.
fn code_of(number: f64) -> u64 {
    if number < 0.0 { !number.to_bits() } else { number.to_bits() | SIGN }
}

impl Sketch {
    fn take_out(&mut self, code: u64, times: u64) {
        match self.counts.get_mut(&code) {
            Some(count) if *count > times => *count -= times,
            _ => drop(self.counts.remove(&code)),
        }
    }

    /// A window that slides holds its events anyway, so there all hashes are kept.
    pub fn add_hash(&mut self, value: &Value, slides: bool) {
        let hash = stable_hash(value);
        if !self.is_a_sample || self.counts.last_key_value().is_some_and(|(greatest, _)| hash < *greatest) {
            *self.counts.entry(hash).or_default() += 1;
        }
        if !slides && self.counts.len() > MOST_HASHES {
            self.is_a_sample = self.counts.pop_last().is_some();
        }
    }

    pub fn remove_hash(&mut self, value: &Value) {
        self.take_out(stable_hash(value), 1);
    }

    pub fn distinct(&self) -> i64 {
        let greatest = match self.counts.len() {
            MOST_HASHES => self.counts.keys().next_back(),
            _ => self.counts.keys().nth(MOST_HASHES - 1),
        };
        match greatest.filter(|_| self.is_a_sample) {
            Some(greatest) => ((MOST_HASHES - 1) as f64 * (u64::MAX as f64 / *greatest as f64)).round() as i64,
            None => self.counts.len() as i64,
        }
    }

    pub fn add_number(&mut self, number: f64) {
        *self.counts.entry(code_of(number) >> self.coarseness).or_default() += 1;
        self.keep_to_the_bins();
    }

    pub fn remove_number(&mut self, number: f64) {
        self.take_out(code_of(number) >> self.coarseness, 1);
    }

    pub fn keep_to_the_bins(&mut self) {
        while self.counts.len() > MOST_BINS {
            self.coarsen(self.coarseness + 1);
        }
    }

    fn coarsen(&mut self, to: u32) {
        if to > self.coarseness {
            let by = to - std::mem::replace(&mut self.coarseness, to);
            for (code, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(code >> by).or_default() += count;
            }
        }
    }

    /// As `PERCENTILE`, with each number in the middle of its bin.
    pub fn quantile(&self, fraction: f64) -> Option<f64> {
        let place = fraction * self.counts.values().sum::<u64>().checked_sub(1)? as f64;
        let number_at = |place: f64| {
            let mut passed = 0;
            let (bin, _) = self.counts.iter().find(|(_, count)| (passed += *count, passed as f64 > place).1)?;
            let code = (bin << self.coarseness) | ((1 << self.coarseness) >> 1);
            let number = f64::from_bits(if code & SIGN == 0 { !code } else { code ^ SIGN });
            Some(if number.is_subnormal() && self.coarseness > 0 { 0.0 } else { number })
        };
        let (below, above) = (number_at(place.floor())?, number_at(place.ceil())?);
        Some(if below == above { below } else { below * (1.0 - place.fract()) + above * place.fract() })
    }

    pub fn enter(&mut self, pane: &Self) {
        self.coarsen(pane.coarseness);
        self.is_a_sample |= pane.is_a_sample;
        for (code, count) in &pane.counts {
            *self.counts.entry(code >> (self.coarseness - pane.coarseness)).or_default() += count;
        }
    }

    pub fn leave(&mut self, pane: &Self) {
        let by = self.coarseness.saturating_sub(pane.coarseness);
        pane.counts.iter().for_each(|(code, count)| self.take_out(code >> by, *count));
    }

    pub fn heap_bytes(&self) -> usize {
        // A tree's nodes are about two thirds full, and there is always one.
        self.counts.len().max(8) * 3 * size_of::<u64>()
    }
}
