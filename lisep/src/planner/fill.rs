//! `INSERT INTO Table VALUES`.

use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{self, Fill};

use super::bind::Binder;
use super::draft::Draft;
use super::{Planned, refuse};
use crate::expr::Eval;
use crate::keyed::Keyed;
use crate::value::{Record, Type, Value};

pub fn add(draft: &mut Draft, Fill { table, columns, rows }: &Fill) -> Planned<()> {
    let id = draft.type_id(table)?;
    let Some(declared) = draft.layout(id).declared.clone().filter(|declared| !declared.key.is_empty()) else {
        return Err(Diagnostic::error(table.span, format!("VALUES fills a table, and `{}` is not one", table.text))
            .help("declare it with CREATE TABLE Name (…) KEY field; events come from the input"));
    };
    let all = || draft.written_orders.get(&id).cloned().unwrap_or_else(|| (0..declared.types.len()).collect());
    let mut slots: Vec<usize> = if columns.is_empty() { all() } else { Vec::new() };
    for column in columns {
        match draft.field(id, column)?.0 {
            slot if slots.contains(&slot) => return refuse(column.span, format!("`{}` is listed twice", column.text)),
            slot => slots.push(slot),
        }
    }
    if let Some(slot) = declared.key.iter().find(|slot| !slots.contains(slot)) {
        return refuse(
            table.span,
            format!("the columns lack `{}`, which is in the table's KEY", declared.shape.names[*slot]),
        );
    }
    for row in rows {
        if row.len() != slots.len() {
            return refuse(row[0].span, format!("this row has {} values for {} columns", row.len(), slots.len()));
        }
        let mut values = vec![Value::Null; declared.types.len()];
        for (written, slot) in row.iter().zip(&slots) {
            values[*slot] = value(draft, written, (&declared.shape.names[*slot], declared.types[*slot]))?;
        }
        draft.change.rows.push((id, Record::new(Arc::clone(&declared.shape), values)));
    }
    Ok(())
}

fn value(draft: &mut Draft, written: &ast::Expr, (field, to): (&str, Type)) -> Planned<Value> {
    let (mut expr, mut eval) = (Binder::new(draft, Vec::new()).expr(written)?, Eval::default());
    if to == Type::Timestamp {
        expr = expr.cast(to, &draft.catalog.calendar);
    }
    let value = expr.value(&[][..], &mut eval).convert(to).filter(|_| eval.faults.is_empty());
    value.ok_or_else(|| Diagnostic::error(written.span, format!("`{field}` is declared {to}, and this is not one")))
}

/// Otherwise the script would change such a row each time that it is run.
pub fn keep_last_of_each_key(draft: &mut Draft) {
    let (mut rows, mut seen) = (std::mem::take(&mut draft.change.rows), ahash::AHashMap::<_, Keyed<()>>::new());
    rows.reverse();
    rows.retain(|(table, row)| seen.entry(*table).or_default().is_new(&draft.layout(*table).identity_of(row)));
    rows.reverse();
    draft.change.rows = rows;
}
