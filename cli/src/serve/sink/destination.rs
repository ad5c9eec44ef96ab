//! What a sink sends its rows to.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::value::RawValue;

/// As JSON, which is also how it is kept if it is set aside.
#[derive(Clone)]
pub struct Row {
    pub sequence: u64,
    pub json: String,
}

#[derive(Clone)]
pub enum Failure {
    /// No message can be made of the row.
    Unfit(String),
    /// The other side will not take this row, and may take the next.
    Refused(String),
    /// It takes no row for now, and may have said for how long.
    Unavailable(String, Option<Duration>),
}

pub trait Destination: Send {
    fn rows_at_a_time(&self) -> usize;

    /// What became of each row, or of the first ones at least.
    fn deliver(&mut self, rows: &[Row]) -> Vec<Result<(), Failure>>;
}

impl Failure {
    pub fn reason(&self) -> &str {
        let (Self::Unfit(reason) | Self::Refused(reason) | Self::Unavailable(reason, _)) = self;
        reason
    }
}

impl Row {
    /// Its JSON, in which a record's fields keep their order.
    pub fn column(&self, name: &str) -> Result<&str, Failure> {
        let columns: BTreeMap<String, &RawValue> = serde_json::from_str(&self.json).unwrap_or_default();
        let found = columns.into_iter().find(|(own, _)| epl::same_name(own, name));
        found.map(|(_, value)| value.get()).ok_or_else(|| Failure::Unfit(format!("it has no column `{name}`")))
    }

    /// A text as it is, and any other value as JSON.
    pub fn text_of(&self, column: &str) -> Result<String, Failure> {
        match self.column(column)? {
            "null" => Err(Failure::Unfit(format!("its column `{column}` is NULL"))),
            json => Ok(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
        }
    }

    pub fn body(&self, column: Option<&str>) -> Result<String, Failure> {
        column.map_or_else(|| Ok(self.json.clone()), |column| self.text_of(column))
    }
}
