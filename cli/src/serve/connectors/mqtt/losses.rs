//! Noticing messages that a broker has dropped. MQTT does not tell, but Mosquitto numbers them before it drops them.

/// After so many numbers in a row, the broker is taken to count up.
const RUN: u32 = 20;

#[derive(Default)]
pub struct Losses {
    last: Option<u16>,
    run: u32,
    /// It has gone back, so it uses numbers again, or draws them.
    is_unordered: bool,
}

impl Losses {
    /// How many numbers were left out before this one.
    pub fn before(&mut self, id: u16) -> u32 {
        let Some(last) = self.last.replace(id) else { return 0 };
        // They go from 1 to 65,535, and round.
        let gap = (u32::from(id) + 2 * 65_535 - u32::from(last) - 1) % 65_535;
        self.is_unordered |= id <= last && gap > 49_152;
        self.run = if gap == 0 || self.run >= RUN { (self.run + 1).min(RUN) } else { 0 };
        if self.is_unordered || self.run < RUN { 0 } else { gap }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(ids: impl IntoIterator<Item = u16>) -> u32 {
        let mut losses = Losses::default();
        ids.into_iter().map(|id| losses.before(id)).sum()
    }

    #[test]
    fn only_a_gap_in_a_long_count_is_a_loss() {
        assert_eq!(lost((1..=30).chain([41, 42, 44])), 11);
        assert_eq!(lost((65_500..=65_535).chain(1..9)), 0);
        assert_eq!(lost((65_500..=65_534).chain([2])), 2);
        assert_eq!(lost((1..=30).chain([1, 2, 31])), 0);
        assert_eq!(lost((1..=30).chain([55_031])), 55_000);
        assert_eq!(lost([1, 2, 51, 52]), 0);
    }
}
