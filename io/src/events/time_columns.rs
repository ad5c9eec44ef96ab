//! Finding the time of records that have it under no usual name.

use lisep::{Text, TimeReader, Value};

use crate::event::Event;

/// Of the fields of `first`, the one that holds times throughout the sample, if no other does.
pub fn only_column_of_times<'a>(
    first: &Event,
    sample: impl Iterator<Item = &'a Event> + Clone,
    reader: &TimeReader,
) -> Option<Text> {
    const MOST_FIELDS: usize = 1000;
    // A number is as likely an id or an amount.
    let is_time = |value: &Value| match value.as_str() {
        Some(text) => {
            text.parse::<f64>().is_err()
                && !goes_on(text)
                && (reader.is_ambiguous(text) || reader.clone().read(value).is_ok())
        }
        None => matches!(value, Value::Timestamp(_)),
    };
    let holds = |name: &Text, fits: &dyn Fn(&Value) -> bool| {
        let values = sample
            .clone()
            .filter_map(|record| record.fields.iter().find(|(own, _)| own == name))
            .map(|(_, value)| value);
        let values: Vec<_> =
            values.filter(|value| !value.is_null() && value.as_str().is_none_or(|text| text.len() > 3)).collect();
        let misfits = values.iter().filter(|value| !fits(value)).nth(values.len().div_ceil(10).min(values.len() / 2));
        misfits.is_none() && values.iter().any(|value| fits(value))
    };
    let names = || first.fields.iter().take(MOST_FIELDS).map(|(name, _)| name);
    let mut columns = names().filter(|name| holds(name, &is_time));
    let only = columns.next().filter(|_| columns.next().is_none())?;
    // Alone, it would put each event at midnight.
    let is_a_date = holds(only, &|value| value.as_str().is_some_and(|text| !text.contains(':')));
    (!(is_a_date && names().any(|name| holds(name, &is_time_of_day)))).then(|| only.clone())
}

fn is_time_of_day(value: &Value) -> bool {
    let parts = value.as_str().and_then(|text| text.split_once(':'));
    parts.is_some_and(|(hour, rest)| hour.parse::<u8>().is_ok() && rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// Words after an offset are passed over when a time is read, so a whole line of a log would count as one.
fn goes_on(text: &str) -> bool {
    let is_of_a_time = |word: &str| {
        word.contains('/')
            || word.starts_with("m=")
            || !word.contains(char::is_lowercase)
            || ["am", "pm"].contains(&&*word.replace('.', ""))
    };
    let after_clock = text.split_whitespace().skip_while(|word| !word.contains(':')).skip(1);
    after_clock.enumerate().any(|(at, word)| at > 2 || !is_of_a_time(word))
}
