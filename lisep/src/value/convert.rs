//! Changing a value's type. Timestamps are read by `time::TimeReader`, which knows the zone.

use super::{Type, Value, json};

impl Value {
    /// The conversion of a declared field, which loses nothing: `'3'` and `3.0` become an `INT`, `1.5` does not.
    pub(crate) fn convert(&self, to: Type) -> Option<Value> {
        match (self, to) {
            _ if self.value_type().is_none_or(|own| own == to) => Some(self.clone()),
            (Self::Float(_), Type::Int) => self.as_i64().map(Self::Int),
            (Self::Int(int), Type::Float) => Some(Self::Float(*int as f64)),
            (Self::Bool(truth), Type::Int | Type::Float) => Self::Int(i64::from(*truth)).convert(to),
            (Self::Int(_) | Self::Float(_), Type::Bool) => match self.as_i64()? {
                flag @ (0 | 1) => Some(Self::Bool(flag == 1)),
                _ => None,
            },
            (Self::Text(text), Type::Bool) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "t" | "yes" | "y" => Some(Self::Bool(true)),
                "false" | "f" | "no" | "n" => Some(Self::Bool(false)),
                other => parse_number(other)?.convert(to),
            },
            (Self::Text(text), Type::Int | Type::Float) => parse_number(text)?.convert(to),
            (Self::Text(text), Type::Record | Type::List) => json::parse(text)?.convert(to),
            (Self::Bool(_) | Self::Int(_) | Self::Float(_) | Self::Timestamp(_), Type::Text) => {
                Some(self.to_string().into())
            }
            _ => None,
        }
    }

    /// `CAST`, which may also lose a fraction.
    pub(crate) fn cast(&self, to: Type) -> Option<Value> {
        match (self, to) {
            (Self::Float(float), Type::Int) => Self::Float(float.trunc()).convert(to),
            (Self::Text(text), Type::Int) => parse_number(text)?.cast(to),
            (Self::Timestamp(time), Type::Int) => Some(Self::Int(time.as_micros().div_euclid(1000))),
            (Self::Timestamp(time), Type::Float) => Some(Self::Float(time.as_micros() as f64 / 1000.0)),
            (Self::Int(_) | Self::Float(_), Type::Bool) => Some(Self::Bool(self.as_f64() != Some(0.0))),
            (Self::List(_) | Self::Record(_), Type::Text) => Some(self.to_string().into()),
            _ => self.convert(to),
        }
    }
}

fn parse_number(text: &str) -> Option<Value> {
    let text = text.trim();
    // `9007199254740993.0` must not go through a float on its way to an integer.
    let whole =
        text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|b| b == b'0')).map_or(text, |(whole, _)| whole);
    whole.parse().map(Value::Int).ok().or_else(|| text.parse::<f64>().ok().map(Value::from))
}
