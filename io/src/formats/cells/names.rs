//! The columns of a format whose records name their fields.

use std::collections::HashMap;

use lisep::Text;

use super::row::MOST_COLUMNS;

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
