//! Avro's binary form. Bytes become base64, as in Kafka Connect's JSON.
//!
//! The `apache-avro` crate drops the attributes in which Debezium names its types, and bounds neither depth nor work.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lisep::{Record, Value};

use super::avro_schema::{Kind, Schema};
use super::logical::Conversion;

const DEEPEST: usize = 100;
/// Some values take no byte, so a short message could stand for any number of them.
const VALUES_A_BYTE: usize = 8;
const FREE_VALUES: usize = 10_000;

struct Input<'a, 'b> {
    schema: &'a Schema,
    bytes: &'a [u8],
    values_left: usize,
    conversion: &'a mut Conversion<'b>,
}

pub fn read(schema: &Schema, bytes: &[u8], conversion: &mut Conversion) -> Result<Value, String> {
    let mut input = Input { schema, bytes, values_left: FREE_VALUES + VALUES_A_BYTE * bytes.len(), conversion };
    let value = input.value(schema.root, "", 0)?;
    if input.bytes.is_empty() { Ok(value) } else { Err("it is longer than its schema says".to_owned()) }
}

impl<'a> Input<'a, '_> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], String> {
        Ok(self.bytes.split_off(..count).ok_or("it is shorter than its schema says")?)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        Ok(self.take(N)?.try_into().expect("so many were taken"))
    }

    fn whole(&mut self) -> Result<i64, String> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let [byte] = self.array()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
            }
        }
        Err("it has a number of over 64 bits".to_owned())
    }

    fn count(&mut self) -> Result<usize, String> {
        Ok(self.whole()?.try_into().map_err(|_| "it has a negative length or choice")?)
    }

    fn sized(&mut self) -> Result<&'a [u8], String> {
        self.count().and_then(|count| self.take(count))
    }

    fn text(&mut self) -> Result<&'a str, String> {
        Ok(str::from_utf8(self.sized()?).map_err(|_| "it has a text that is not UTF-8")?)
    }

    fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, String> {
        Ok(choices.get(self.count()?).ok_or("it has a choice that its schema lacks")?)
    }

    fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        loop {
            let count = self.whole()?;
            match count {
                0 => return Ok(items),
                // The block's size follows, for readers that skip it.
                ..0 => _ = self.whole()?,
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| item(self).map(|own| items.push(own)))?;
        }
    }

    fn value(&mut self, place: usize, field: &str, depth: usize) -> Result<Value, String> {
        self.values_left = self.values_left.checked_sub(1).ok_or("it stands for too many values for its size")?;
        if depth > DEEPEST {
            return Err(format!("it is nested deeper than the limit of {DEEPEST} levels"));
        }
        let ((kind, logical), deeper) = (&self.schema.types[place], depth + 1);
        let value = match kind {
            Kind::Null => Value::Null,
            Kind::Boolean => (self.array()? != [0]).into(),
            Kind::Whole => self.whole()?.into(),
            // By its digits, or 0.1 would become 0.10000000149.
            Kind::Float => f32::from_le_bytes(self.array()?).to_string().parse::<f64>().ok().into(),
            Kind::Double => f64::from_le_bytes(self.array()?).into(),
            Kind::Bytes => STANDARD.encode(self.sized()?).into(),
            Kind::Fixed(size) => STANDARD.encode(self.take(*size)?).into(),
            Kind::Text => self.text()?.into(),
            Kind::Enum(symbols) => self.choice(symbols)?.clone(),
            Kind::Union(choices) => self.choice(choices).and_then(|own| self.value(*own, field, deeper))?,
            Kind::Array(items) => self.blocks(|own| own.value(*items, field, deeper))?.into_iter().collect(),
            Kind::Map(values) => {
                Record::from_iter(self.blocks(|own| Ok((own.text()?, own.value(*values, field, deeper)?)))?).into()
            }
            Kind::Record(fields) => {
                let fields = fields.iter().map(|(name, own)| Ok((name.clone(), self.value(*own, name, deeper)?)));
                fields.collect::<Result<Record, String>>()?.into()
            }
        };
        match logical {
            Some(logical) => self.conversion.apply(*logical, field, value),
            None => Ok(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(schema: &str, bytes: &[u8]) -> Result<Value, String> {
        let times = &mut lisep::Config::default().time_reader().unwrap();
        read(&Schema::parse(&[schema.to_owned()])?, bytes, &mut Conversion { times, untimed: &[], timed: Vec::new() })
    }

    #[test]
    fn a_short_message_cannot_take_much_time_or_stack() {
        let nulls = decode(r#"{"type": "array", "items": "null"}"#, &[0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f]);
        assert!(nulls.unwrap_err().contains("too many values"));
        let endless = decode(r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]}"#, &[]);
        assert!(endless.unwrap_err().contains("nested deeper"));
    }

    #[test]
    fn a_block_may_give_its_size() {
        assert_eq!(
            decode(r#"{"type": "array", "items": "int"}"#, &[3, 4, 2, 1, 2, 6, 0]).unwrap().to_string(),
            "[1, -1, 3]"
        );
    }

    #[test]
    fn random_bytes_give_a_value_or_a_reason() {
        let schema = r#"{"type": "record", "name": "R", "fields": [{"name": "a", "type": ["null", "R", "string", "float",
            {"type": "map", "values": "R"}, {"type": "bytes", "logicalType": "decimal", "scale": 2},
            {"type": "int", "logicalType": "date"}, {"type": "enum", "name": "E", "symbols": ["x"]}]}]}"#;
        let mut random = fastrand::Rng::with_seed(2);
        let message = |_| Vec::from_iter((0..random.usize(..12)).map(|_| random.u8(..) >> random.u8(..6)));
        let read = (0..20_000).map(message).filter(|bytes| decode(schema, bytes).is_ok()).count();
        assert!((50..4000).contains(&read), "{read}");
    }
}
