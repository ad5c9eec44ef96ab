//! Answering a subquery from its table's index.

use super::tables::Matches;
use super::{Accumulator, Aggregate, Answer, Column, Eval, Faults, Lookup, Row, key_of};
use crate::keyed::Key;
use crate::value::{Value, compare_in_order};

struct Candidate<'a>([&'a [Value]; 3]);

impl Row for Candidate<'_> {
    fn get(&self, column: Column) -> &Value {
        &self.0[usize::from(column.member)][column.slot as usize]
    }
}

impl Lookup {
    #[inline(never)]
    pub fn answer(&self, arguments: &[Value], eval: &mut Eval) -> Value {
        let tables = eval.tables.clone();
        let Some(index) = tables.as_ref().and_then(|tables| tables.index_of(self)) else { return Value::Null };
        let probe = key_of(&self.probe, &Candidate([&[], arguments, &[]]), eval);
        let (matches, memo) = index.matches(&probe, eval);
        let Some(memo) = memo else { return self.read(matches, arguments, eval) };
        let (answer, faults) = memo.get_or_init(|| {
            let before = std::mem::take(&mut eval.faults);
            (self.read(matches, arguments, eval), std::mem::replace(&mut eval.faults, before))
        });
        eval.faults = eval.faults.with(*faults);
        answer.clone()
    }

    fn read<'a>(&self, mut matches: Matches<'a>, arguments: &'a [Value], eval: &mut Eval) -> Value {
        let mut next = |eval: &mut Eval| {
            while let Some(row) =
                matches.next().filter(|_| !eval.gives_up()).map(|row| Candidate([row, arguments, &[]]))
            {
                if self.checks.as_ref().is_none_or(|checks| checks.holds(&row, eval)) {
                    return Some(row);
                }
            }
            None
        };
        match &self.answer {
            Answer::Exists => next(eval).is_some().into(),
            Answer::Only { item, is_distinct } => {
                let value: Value = next(eval).map(|row| item.value(&row, eval)).into();
                while let Some(other) = next(eval) {
                    if !(*is_distinct && item.value(&other, eval).is_same(&value)) {
                        return eval.fail(Faults::SEVERAL_ROWS);
                    }
                }
                value
            }
            Answer::First { item, order, descending } => {
                let mut best: Option<(Key, Candidate)> = None;
                while (best.is_none() || !order.is_empty())
                    && let Some(row) = next(eval)
                {
                    let key = key_of(order, &row, eval);
                    if best.as_ref().is_none_or(|(best, _)| compare_in_order(&key, best, descending).is_lt()) {
                        best = Some((key, row));
                    }
                }
                best.map(|(_, row)| item.value(&row, eval)).into()
            }
            Answer::Totals { item, aggregates } => {
                let mut totals = vec![Accumulator::default(); aggregates.len()];
                while let Some(row) = next(eval) {
                    for (total, Aggregate { function, argument }) in totals.iter_mut().zip(aggregates) {
                        total.push(*function, &argument.borrowed(&row, eval), None, &mut eval.faults);
                    }
                }
                let results = totals
                    .iter_mut()
                    .zip(aggregates)
                    .map(|(total, own)| total.result(own.function, false, &mut eval.faults));
                item.value(&Candidate([&[], arguments, &results.collect::<Vec<_>>()]), eval)
            }
        }
    }
}
