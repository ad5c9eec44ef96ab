//! Lists, records and JSON.

use super::{Outcome, list, text, whole};
use crate::expr::built::{check_length, within_limit};
use crate::expr::{Accumulator, AggregateFunction, Faults};
use crate::value::{Value, compare_in_order, parse_json};

/// Places count from 1, or from -1 at the end.
pub fn index(within: &Value, place: &Value) -> Outcome {
    let skipped =
        |length: usize| whole(place).map(|at| usize::try_from(if at < 0 { length as i64 + at } else { at - 1 }).ok());
    Ok(match within {
        Value::Record(record) => record.get(text(place)?).cloned().into(),
        Value::Text(own) => skipped(own.chars().count())?
            .and_then(|at| own.chars().nth(at))
            .map(String::from)
            .unwrap_or_default()
            .into(),
        _ => skipped(list(within)?.len())?.and_then(|at| within.as_list()?.get(at)).cloned().into(),
    })
}

pub fn contains(elements: &[Value], wanted: &Value) -> Outcome {
    let mut orders = elements.iter().filter(|own| !own.is_null()).map(|own| own.compare(wanted));
    match orders.clone().any(|order| order.is_some_and(|order| order.is_eq())) {
        false if orders.clone().next().is_some() && orders.all(|order| order.is_none()) => Err(Faults::MISMATCH),
        found => Ok(found.into()),
    }
}

pub fn aggregate(elements: &Value, function: AggregateFunction) -> Outcome {
    let (mut total, mut faults) = (Accumulator::default(), Faults::default());
    list(elements)?.iter().for_each(|element| _ = total.push(function, element, None, &mut faults));
    let result = total.result(function, false, &mut faults);
    if faults.is_empty() { Ok(result) } else { Err(faults) }
}

pub fn sorted_lasts(entries: &[Value], descending: &[bool]) -> Outcome {
    let mut entries: Vec<&[Value]> = entries.iter().map(list).collect::<Result<_, _>>()?;
    entries.sort_by(|a, b| compare_in_order(a, b, descending));
    within_limit(entries.iter().filter_map(|entry| entry.last().cloned()).collect())
}

pub fn to_json(value: &Value) -> Outcome {
    let json = serde_json::to_string(value).map_err(|_| Faults::CAST)?;
    check_length(json.len()).map(|()| json.into())
}

/// What has been read as JSON already stays as it is.
pub fn from_json(value: &Value) -> Outcome {
    value.as_str().map_or(Ok(value.clone()), |json| parse_json(json).ok_or(Faults::CAST))
}
