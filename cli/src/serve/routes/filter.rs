//! `where=`: a condition that rows must meet.

use axum::http::StatusCode;
use epl::same_name;
use lisep::{Condition, Handle, Record, Row, Value};

use super::Problem;
use super::problem::Reply;

const DESCRIBING: [&str; 3] = ["_type", "_seq", "_time"];

pub struct Filter {
    condition: Condition,
    /// The fields that it reads and no row has had, once there has been a row.
    unseen: Option<Vec<String>>,
}

impl Filter {
    /// `None` if there is no text. If the rows' `columns` are known, it may read no others.
    pub fn new(engine: &Handle, text: Option<&str>, columns: Option<Vec<String>>) -> Reply<Option<Self>> {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(None) };
        let condition = engine.condition(text)?;
        if let Some(columns) = columns
            && let Some(unknown) =
                condition.fields().find(|field| !is_among(field, columns.iter().map(|own| &**own).chain(DESCRIBING)))
        {
            let message = format!(
                "`where` reads `{unknown}`, and the rows have {}; text goes in single quotes",
                columns.join(", ")
            );
            return Err(Problem::new(StatusCode::BAD_REQUEST, message));
        }
        Ok(Some(Self { condition, unseen: None }))
    }

    pub fn passes(&mut self, record: &Record) -> bool {
        let unseen = self.unseen.get_or_insert_with(|| self.condition.fields().map(str::to_owned).collect());
        unseen.retain(|field| !is_among(field, record.iter().map(|(name, _)| name)));
        self.condition.holds(record)
    }

    pub fn passes_row(&mut self, row: Row) -> bool {
        let described = [Value::from(row.event_type()), (row.sequence() as i64).into(), row.time().into()];
        let columns =
            row.iter().filter(|(name, _)| !DESCRIBING.contains(name)).map(|(name, value)| (name, value.clone()));
        self.passes(&DESCRIBING.into_iter().zip(described).chain(columns).collect())
    }

    pub fn warnings(&self) -> Vec<String> {
        let unseen =
            self.unseen.iter().flatten().map(|field| format!("no row has had `{field}`; text goes in single quotes"));
        self.condition.warnings().iter().cloned().chain(unseen).map(|own| format!("`where`: {own}")).collect()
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
