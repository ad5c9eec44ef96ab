//! The names of columns.

use std::collections::{HashMap, HashSet};

use lisep::Text;

use super::row::MOST_COLUMNS;

/// A repeated name becomes `name_2`, of which `tell` hears, and an empty one `column7`.
pub fn distinct_names(written: &[&str], tell: impl Fn(&str, &str)) -> Vec<String> {
    let (mut taken, mut used): (HashSet<String>, _) =
        (written.iter().map(|name| (*name).to_owned()).collect(), HashSet::new());
    let distinct = |(index, name): (usize, &&str)| {
        let own = if name.is_empty() { format!("column{}", index + 1) } else { (*name).to_owned() };
        if used.insert(own.clone()) {
            return own;
        }
        let numbered = (2..).map(|number| format!("{name}_{number}")).find(|candidate| taken.insert(candidate.clone()));
        numbered.inspect(|numbered| tell(name, numbered)).unwrap_or_default()
    };
    written.iter().enumerate().map(distinct).collect()
}

/// Those of a format whose records name their fields.
#[derive(Default)]
pub struct Names {
    pub all: Vec<Text>,
    columns: HashMap<String, usize>,
}

impl Names {
    pub fn column(&mut self, name: &str) -> Result<usize, String> {
        if let Some(column) = self.columns.get(name) {
            return Ok(*column);
        } else if self.all.len() >= MOST_COLUMNS {
            return Err(format!("the records have more different fields than the limit of {MOST_COLUMNS}"));
        }
        self.all.push(name.into());
        self.columns.insert(name.to_owned(), self.all.len() - 1);
        Ok(self.all.len() - 1)
    }
}
