//! JSON text as values.

use jiter::{Jiter, NumberAny, NumberInt, Peek};
use lisep::{Text, Value};

use crate::event::Event;

const DEEPEST: usize = 100;

/// Reads the object that `text` starts with, and returns its length.
#[inline]
pub fn parse_record(text: &[u8], record: &mut Event) -> Result<usize, String> {
    let mut parser = Jiter::new(text).with_allow_inf_nan();
    let outcome = match parser.peek() {
        Ok(Peek::Object) => read_fields(&mut parser, 0, &mut record.fields),
        _ => Err("it is not a JSON object".to_owned()),
    };
    outcome.map(|()| parser.current_index()).inspect_err(|_| record.fields.clear())
}

pub fn parse_whole_line(line: &[u8], record: &mut Event) -> bool {
    let mut parser = Jiter::new(line).with_allow_inf_nan();
    matches!(parser.peek(), Ok(Peek::Object))
        && read_fields(&mut parser, 0, &mut record.fields).is_ok()
        && parser.finish().is_ok()
}

fn describe(error: jiter::JiterError) -> String {
    match error.error_type.to_string() {
        reason if reason.starts_with("EOF") => "the JSON is cut off".to_owned(),
        reason => format!("the JSON is invalid at character {}: {reason}", error.index + 1),
    }
}

/// Writes over `fields`, the last record's as a rule, whose names this one most often repeats.
fn read_fields(parser: &mut Jiter, depth: usize, fields: &mut Vec<(Text, Value)>) -> Result<(), String> {
    let (mut next_name, mut count) = (parser.known_object().map_err(describe)?, 0);
    while let Some(name) = next_name {
        let mut place = count;
        if fields.get(place).is_none_or(|(known, _)| **known != *name) {
            let name = Text::from(name);
            fields.truncate(count);
            // Of a repeated name the last counts, as in most readers. Very wide objects are not searched.
            place = fields.iter().take(256).position(|(known, _)| *known == name).unwrap_or(count);
            fields.extend((place == count).then_some((name, Value::Null)));
        }
        count += usize::from(place == count);
        let next = parser.peek().map_err(describe)?;
        read_value(parser, next, depth + 1, &mut fields[place].1)?;
        next_name = parser.next_key().map_err(describe)?;
    }
    fields.truncate(count);
    Ok(())
}

/// The value is made in its place. Returned, it would be put together on the stack, and stall the read that moves it.
#[inline(always)]
fn read_value(parser: &mut Jiter, next: Peek, depth: usize, place: &mut Value) -> Result<(), String> {
    *place = Value::Null;
    let mut put = |value: Value| std::mem::forget(std::mem::replace(place, value));
    let start = parser.current_index();
    match next {
        Peek::String => put(parser.known_str().map_err(describe)?.into()),
        _ if depth > DEEPEST => return Err(format!("it is nested deeper than the limit of {DEEPEST} levels")),
        Peek::Null => parser.known_null().map_err(describe)?,
        Peek::True | Peek::False => put(parser.known_bool(next).map_err(describe)?.into()),
        Peek::Object | Peek::Array => put(nested(parser, next, depth)?),
        _ => match parser.known_number(next) {
            Ok(NumberAny::Int(NumberInt::Int(int))) => put(int.into()),
            Ok(NumberAny::Float(float)) => put(float.into()),
            #[allow(unreachable_patterns, reason = "another crate may turn jiter's big integers on")]
            Ok(_) => put(long_number(parser.slice_to_current(start))),
            Err(_) => put(long_number(parser.next_number_bytes().map_err(describe)?)),
        },
    }
    Ok(())
}

fn nested(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Value, String> {
    let (mut fields, mut elements) = (Vec::new(), Vec::new());
    if next == Peek::Object {
        return read_fields(parser, depth, &mut fields).map(|()| lisep::Record::from_iter(fields).into());
    }
    let mut next = parser.known_array().map_err(describe)?;
    while let Some(current) = next {
        elements.push(value(parser, current, depth + 1)?);
        next = parser.array_step().map_err(describe)?;
    }
    Ok(elements.into_iter().collect())
}

fn value(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Value, String> {
    let mut value = Value::Null;
    read_value(parser, next, depth, &mut value).map(|()| value)
}

/// An integer beyond 64 bits is likelier an id than a quantity, and text keeps all its digits.
fn long_number(digits: &[u8]) -> Value {
    let digits = str::from_utf8(digits).unwrap_or_default();
    match digits.parse::<i64>() {
        Ok(int) => int.into(),
        Err(_) if digits.bytes().skip(1).all(|byte| byte.is_ascii_digit()) => digits.into(),
        Err(_) => digits.parse::<f64>().ok().into(),
    }
}

/// One whole JSON value, as the readers understand it, or why it is none.
pub fn parse_json(text: &[u8]) -> Result<Value, String> {
    let mut parser = Jiter::new(text).with_allow_inf_nan();
    let next = parser.peek().map_err(describe)?;
    let value = value(&mut parser, next, 1)?;
    parser.finish().map(|()| value).map_err(describe)
}
