//! Numbers as cells spell them.

use lisep::Value;

use crate::options::Decimal;

/// Empty, or a spelling of "no value".
pub fn is_missing(cell: &str) -> bool {
    const SPELLINGS: [&str; 16] =
        ["", "NA", "N/A", "#N/A", "NaN", "-NaN", "null", "None", "nil", "-", "--", "?", "\\N", "inf", "-inf", "<NA>"];
    cell.len() <= 4
        && !cell.starts_with(|c: char| c.is_ascii_digit())
        && SPELLINGS.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The number that a cell plainly is. What only looks like one, such as `007`, `+4420…`, `12E4` or twenty digits,
/// is an id, and would lose something as a number.
#[inline]
pub fn plain(cell: &str, decimal: Decimal) -> Option<Value> {
    let (mark, grouping) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let unsigned = cell.strip_prefix(['-', '+', '−']).unwrap_or(cell);
    let (mantissa, exponent) =
        unsigned.split_once(['e', 'E']).map_or((unsigned, None), |(mantissa, exponent)| (mantissa, Some(exponent)));
    let (whole, fraction) =
        mantissa.split_once(mark).map_or((mantissa, None), |(whole, fraction)| (whole, Some(fraction)));
    let is_plain_exponent = |exponent: &str| {
        exponent
            .strip_prefix(['-', '+'])
            .map_or(is_digits(exponent) && (fraction.is_some() || whole.len() == 1), is_digits)
    };
    let is_separator = |c: char| c == grouping || " \u{a0}\u{202f}'’".contains(c);
    let is_grouped = || {
        whole
            .split(is_separator)
            .enumerate()
            .all(|(at, group)| is_digits(group) && (group.len() == 3 || (at == 0 && group.len() < 3)))
    };
    let is_plain = (is_digits(whole) || (whole.is_empty() && fraction.is_some()) || is_grouped())
        && !(whole.len() > 1 && whole.starts_with('0'))
        && !(cell.starts_with('+') && fraction.is_none() && whole.len() > 6)
        && fraction.is_none_or(is_digits)
        && exponent.is_none_or(is_plain_exponent);
    if !is_plain {
        return None;
    }
    let parse = |text: &str| {
        if fraction.is_none() && exponent.is_none() {
            text.parse().ok().map(Value::Int)
        } else {
            text.parse::<f64>().ok().map(Value::from)
        }
    };
    if cell.is_ascii() && (is_digits(whole) || whole.is_empty()) && (decimal == Decimal::Point || fraction.is_none()) {
        return parse(cell);
    }
    parse(&cell.replace(is_separator, "").replace(mark, ".").replace('−', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_and_ids_are_not() {
        let numbers: [(&str, Value); 6] = [
            ("-12", (-12).into()),
            ("0.5", 0.5.into()),
            ("1,234.5", 1234.5.into()),
            ("1.5E3", 1500.0.into()),
            ("1e-3", 0.001.into()),
            ("−3", (-3).into()),
        ];
        numbers.into_iter().for_each(|(cell, number)| assert_eq!(plain(cell, Decimal::Point), Some(number), "{cell}"));
        for id in [
            "007",
            "06200004E4",
            "62000004E4",
            "+442071234567",
            "99999999999999999999",
            "1,23",
            "1.2.3",
            "e5",
            "-",
            ".",
        ] {
            assert_eq!(plain(id, Decimal::Point), None, "{id}");
        }
        assert_eq!(plain("1.234,5", Decimal::Comma), Some(1234.5.into()));
    }
}
