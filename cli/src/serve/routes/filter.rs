//! `where=` and `search=`: a condition that rows must meet, and a text that they must have.

use std::borrow::Cow;

use axum::http::StatusCode;
use epl::same_name;
use lisep::{Condition, Handle, Record, Row, Value};

use super::Problem;
use super::problem::Reply;

const DESCRIBING: [&str; 3] = ["_type", "_seq", "_time"];

pub struct Filter {
    condition: Option<Condition>,
    /// In lower case.
    sought: Option<String>,
    /// The fields that it reads and no row has had, once there has been a row.
    unseen: Option<Vec<String>>,
}

impl Filter {
    /// `None` if both are empty. If the rows' `columns` are known, the condition may read no others.
    pub fn new(
        engine: &Handle,
        [condition, sought]: [&Option<String>; 2],
        columns: Option<Vec<String>>,
    ) -> Reply<Option<Self>> {
        let [condition, sought] = [condition, sought].map(|own| own.as_deref().filter(|text| !text.trim().is_empty()));
        let (condition, sought) =
            (condition.map(|text| engine.condition(text)).transpose()?, sought.map(str::to_lowercase));
        if let Some((columns, condition)) = columns.zip(condition.as_ref())
            && let Some(unknown) =
                condition.fields().find(|field| !is_among(field, columns.iter().map(|own| &**own).chain(DESCRIBING)))
        {
            let message = format!(
                "`where` reads `{unknown}`, and the rows have {}; text goes in single quotes",
                columns.join(", ")
            );
            return Err(Problem::new(StatusCode::BAD_REQUEST, message));
        }
        Ok((condition.is_some() || sought.is_some()).then_some(Self { condition, sought, unseen: None }))
    }

    pub fn passes(&mut self, record: &Record) -> bool {
        self.is_found_in(record.iter()) && self.meets_condition(|| Cow::Borrowed(record))
    }

    fn is_found_in<'a>(&self, mut fields: impl Iterator<Item = (&'a str, &'a Value)>) -> bool {
        let has = |value: &Value, sought: &str| match value.as_str() {
            Some(text) => text.to_lowercase().contains(sought),
            None => !value.is_null() && serde_json::json!(value).to_string().to_lowercase().contains(sought),
        };
        self.sought.as_ref().is_none_or(|sought| fields.any(|(_, value)| has(value, sought)))
    }

    fn meets_condition<'a>(&mut self, record: impl FnOnce() -> Cow<'a, Record>) -> bool {
        let Some(condition) = &mut self.condition else { return true };
        let (record, unseen) =
            (record(), self.unseen.get_or_insert_with(|| condition.fields().map(str::to_owned).collect()));
        unseen.retain(|field| !is_among(field, record.iter().map(|(name, _)| name)));
        condition.holds(&record)
    }

    pub fn passes_row(&mut self, row: Row) -> bool {
        let described = [Value::from(row.event_type()), (row.sequence() as i64).into(), row.time().into()];
        let columns =
            row.iter().filter(|(name, _)| !DESCRIBING.contains(name)).map(|(name, value)| (name, value.clone()));
        self.is_found_in(row.iter())
            && self.meets_condition(|| Cow::Owned(DESCRIBING.into_iter().zip(described).chain(columns).collect()))
    }

    pub fn warnings(&self) -> Vec<String> {
        let unseen =
            self.unseen.iter().flatten().map(|field| format!("no row has had `{field}`; text goes in single quotes"));
        self.condition
            .iter()
            .flat_map(Condition::warnings)
            .cloned()
            .chain(unseen)
            .map(|own| format!("`where`: {own}"))
            .collect()
    }
}

/// A column `a.b` makes a field `a`.
fn is_among<'a>(field: &str, mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| same_name(name, field) || name.split_once('.').is_some_and(|(start, _)| same_name(start, field)))
}

pub fn columns_of_statement(engine: &Handle, name: &str) -> Reply<Option<Vec<String>>> {
    Ok(engine.statement(name)?.columns().map(|names| names.map(str::to_owned).collect()))
}

pub fn fields_of_type(engine: &Handle, name: &str) -> Option<Vec<String>> {
    engine.declared_type(name).map(|own| own.fields().map(|(name, _)| name.to_owned()).collect())
}
