//! A key's or a value's bytes become a value: JSON, plain or with Kafka Connect's schema, and JSON or Avro in Schema
//! Registry's framing. Decimals and times become what their schema says they are.

mod avro;
mod avro_schema;
mod described;
mod logical;
mod registry;

pub use described::{part, text};
use lisep::Value;
use lisep_io::parse_json;
pub use logical::{Conversion, Logical};
use rdkafka::Message;
use rdkafka::message::Headers;
pub use registry::Registry;
use registry::{Schema, SchemaId};

pub enum Unread {
    /// The message is a dead letter.
    Bad(String),
    /// So is every message like it, until the job or its producer is changed.
    Unsupported(String),
    /// The message may be good.
    Failed(anyhow::Error),
}

impl<T: Into<String>> From<T> for Unread {
    fn from(reason: T) -> Self {
        Self::Bad(reason.into())
    }
}

impl Unread {
    /// The outer error stops the work, and the inner one makes a dead letter.
    pub fn sort<T>(outcome: Result<T, Self>) -> anyhow::Result<Result<T, String>> {
        match outcome {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Bad(reason) | Self::Unsupported(reason)) => Ok(Err(reason)),
            Err(Self::Failed(error)) => Err(error),
        }
    }
}

/// A key or a value, without its frame.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub bytes: &'a [u8],
    schema: Option<SchemaId>,
}

pub struct Decoded {
    pub value: Value,
    pub has_schema: bool,
}

fn unframe(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Number(u32::from_be_bytes(*id)), rest)),
        (1, rest) => rest.split_first_chunk().map(|(id, rest)| (SchemaId::Guid(u128::from_be_bytes(*id)), rest)),
        _ => None,
    }
}

impl<'a> Encoded<'a> {
    /// Newer clients can put the frame in a header.
    fn new(message: &impl Message, header: &str, bytes: &'a [u8]) -> Self {
        let header = message.headers().and_then(|all| all.iter().filter(|own| own.key == header).last()?.value);
        let frame = header.and_then(unframe).map(|(id, _)| (id, bytes)).or_else(|| unframe(bytes));
        Self { bytes: frame.map_or(bytes, |(_, rest)| rest), schema: frame.map(|(id, _)| id) }
    }

    pub fn key(message: &'a impl Message) -> Option<Self> {
        message.key().map(|bytes| Self::new(message, "__key_schema_id", bytes))
    }

    pub fn value(message: &'a impl Message) -> Option<Self> {
        message.payload().map(|bytes| Self::new(message, "__value_schema_id", bytes))
    }

    pub fn is_framed(self) -> bool {
        self.schema.is_some()
    }

    /// As it stands in the message, it could as well be text: UTF-16, or with a control character first.
    pub fn could_be_text(self, whole: &[u8]) -> bool {
        self.bytes.len() < whole.len() && !whole.starts_with(&[0, 0])
    }

    pub fn decode(self, registry: Option<&Registry>, conversion: &mut Conversion) -> Result<Decoded, Unread> {
        let (id, registry) = match (self.schema, registry) {
            (None, _) => return Ok(unwrap(parse_json(self.bytes)?, conversion)?),
            (Some(id), Some(registry)) => (id, registry),
            (Some(_), None) => {
                let reason = "it has Schema Registry's framing and is not JSON; for Avro give --schema-registry, and Protobuf is not read";
                let value = parse_json(self.bytes).map_err(|_| Unread::Unsupported(reason.to_owned()))?;
                return Ok(Decoded { value, has_schema: false });
            }
        };
        let value = match &*registry.schema(id)? {
            Schema::Avro(schema) => avro::read(schema, self.bytes, conversion)
                .map_err(|reason| format!("as Avro of schema {id}, {reason}"))?,
            Schema::Json(schema) => described::convert(&parse_json(self.bytes)?, schema, conversion)?,
            Schema::Unusable(reason) => {
                return Err(Unread::Unsupported(format!("schema {id} cannot be used: {reason}")));
            }
        };
        Ok(Decoded { value, has_schema: true })
    }
}

/// Kafka Connect's JSON converter wraps a value with its schema.
fn unwrap(value: Value, conversion: &mut Conversion) -> Result<Decoded, String> {
    let is_pair = value.as_record().is_some_and(|record| record.iter().len() == 2);
    match is_pair.then(|| part(&value, "schema").zip(part(&value, "payload"))).flatten() {
        Some((schema, payload))
            if matches!(payload, Value::Record(_) | Value::Null) || part(schema, "type").is_some() =>
        {
            // A tombstone is null in both.
            let has_schema = !schema.is_null() || payload.is_null();
            Ok(Decoded { value: described::convert(payload, schema, conversion)?, has_schema })
        }
        _ => Ok(Decoded { value, has_schema: false }),
    }
}
