//! The values of a key's expressions.

use super::{Eval, Expr, Row};
use crate::keyed::Key;
use crate::value::{Value, hash_values};

/// The hash of a key whose parts are all columns, for fetching its state ahead.
#[inline(always)]
pub fn hash_of_columns(exprs: &[Expr], slots: &[Value]) -> Option<u64> {
    let part = |expr: &Expr| if let Expr::Column(column) = expr { slots.get(column.slot as usize) } else { None };
    match exprs {
        [only] => Some(hash_values([part(only)?])),
        _ => exprs.iter().all(|expr| part(expr).is_some()).then(|| hash_values(exprs.iter().filter_map(part))),
    }
}

#[inline(never)]
pub fn key_of<R: Row + ?Sized>(exprs: &[Expr], row: &R, eval: &mut Eval) -> Key {
    let mut key = Key::new();
    for expr in exprs {
        key.push(expr.value(row, eval));
    }
    key
}

/// Lends the key to `then`. A key of one column, which most are, is not copied.
#[inline(always)]
pub fn with_key<R: Row + ?Sized, T>(
    exprs: &[Expr],
    row: &R,
    eval: &mut Eval,
    then: impl FnOnce(&[Value], &mut Eval) -> T,
) -> T {
    let mut computed = None;
    let key = match exprs {
        [] => &[],
        [Expr::Column(column)] => std::slice::from_ref(row.get(*column)),
        _ => &computed.insert(key_of(exprs, row, eval))[..],
    };
    then(key, eval)
}
