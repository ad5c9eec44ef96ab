//! Values as few bytes, for temporary files.

use lisep::{Timestamp, Value};

#[inline(always)]
pub fn pack_number(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline(always)]
pub fn unpack_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            break;
        }
    }
    Some(number)
}

pub fn pack_text(text: &str, out: &mut Vec<u8>) {
    pack_number(text.len() as u64, out);
    out.extend(text.as_bytes());
}

pub fn unpack_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = unpack_number(bytes)? as usize;
    str::from_utf8(bytes.split_off(..length)?).ok()
}

fn pack_fields<'a>(fields: impl ExactSizeIterator<Item = (&'a str, &'a Value)>, out: &mut Vec<u8>) {
    pack_number(fields.len() as u64, out);
    for (name, value) in fields {
        pack_text(name, out);
        pack_value(value, out);
    }
}

pub fn pack_value(value: &Value, out: &mut Vec<u8>) {
    let mut tagged = |tag: u8, number: u64| {
        out.push(tag);
        pack_number(number, out);
    };
    match value {
        Value::Bool(truth) => tagged(b'b', u64::from(*truth)),
        Value::Int(int) => tagged(b'i', *int as u64),
        Value::Float(float) => tagged(b'f', float.to_bits()),
        Value::Timestamp(time) => tagged(b'd', time.as_micros() as u64),
        Value::List(list) => {
            tagged(b'l', list.len() as u64);
            list.iter().for_each(|element| pack_value(element, out));
        }
        Value::Text(text) => {
            out.push(b't');
            pack_text(text, out);
        }
        Value::Record(record) => {
            out.push(b'r');
            pack_fields(record.iter(), out);
        }
        _ => out.push(b'n'),
    }
}

pub fn unpack_value(bytes: &mut &[u8]) -> Option<Value> {
    unpack_tagged(*bytes.split_off_first()?, bytes)
}

pub fn unpack_tagged(tag: u8, bytes: &mut &[u8]) -> Option<Value> {
    Some(match tag {
        b'b' => (unpack_number(bytes)? == 1).into(),
        b'i' => (unpack_number(bytes)? as i64).into(),
        b'f' => f64::from_bits(unpack_number(bytes)?).into(),
        b'd' => Timestamp::from_micros(unpack_number(bytes)? as i64).into(),
        b'l' => (0..unpack_number(bytes)?).map(|_| unpack_value(bytes)).collect::<Option<_>>()?,
        b't' => unpack_text(bytes)?.into(),
        b'r' => (0..unpack_number(bytes)?)
            .map(|_| Some((unpack_text(bytes)?, unpack_value(bytes)?)))
            .collect::<Option<lisep::Record>>()?
            .into(),
        _ => Value::Null,
    })
}
