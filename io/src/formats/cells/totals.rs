//! Notices a spreadsheet's last row of totals, which would count everything twice.

use lisep::{Text, Value};

/// Fewer numbers often add up to the next by chance.
const FEWEST_ADDENDS: u64 = 3;
/// The cells may be rounded, while their total is not.
const TOLERANCE: f64 = 1e-3;
const LABELS: [&str; 4] = ["tota", "sum", "gesamt", "合計"];

#[derive(Default)]
pub struct Totals {
    /// Each column's sum so far, and how many of its numbers were not zero.
    sums: Vec<(f64, u64)>,
    /// The latest row's line and a column that it sums, if it does.
    latest: Option<(u64, Text)>,
}

impl Totals {
    pub fn add(&mut self, line: u64, fields: &[(Text, Value)]) {
        self.sums.resize(fields.len().max(self.sums.len()), (0.0, 0));
        let mut summed = None;
        for ((name, value), (sum, addends)) in fields.iter().zip(&mut self.sums) {
            let Some(number) = value.as_f64() else { continue };
            if (number - *sum).abs() < sum.abs() * TOLERANCE && *addends >= FEWEST_ADDENDS {
                summed = Some(name);
            }
            (*sum, *addends) = (*sum + number, *addends + u64::from(number != 0.0));
        }
        self.latest = summed.filter(|_| is_label(&fields[0].1)).map(|name| (line, name.clone()));
    }

    /// At the end of input: the line of the totals, and what to say of it.
    pub fn warning(&mut self) -> Option<(u64, String)> {
        let advice = "if it is a row of totals, remove it, since it counts as an event";
        self.latest
            .take()
            .map(|(line, name)| (line, format!("this row's `{name}` is the sum of those above; {advice}")))
    }
}

fn is_label(first: &Value) -> bool {
    first.is_null() || first.as_str().is_some_and(|text| LABELS.iter().any(|label| text.to_lowercase().contains(label)))
}
