//! An Avro schema, as a list of types that refer to one another by their places in it.

use std::collections::HashMap;

use lisep::{Text, Value};

use super::described::{part, text};
use super::logical::Logical;

#[derive(Clone)]
pub enum Kind {
    Null,
    Boolean,
    /// `int` and `long` are written alike.
    Whole,
    Float,
    Double,
    Bytes,
    Text,
    Fixed(usize),
    Enum(Vec<Value>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(Text, usize)>),
}

#[derive(Default)]
pub struct Schema {
    pub types: Vec<(Kind, Option<Logical>)>,
    pub root: usize,
    /// By full name.
    named: HashMap<String, usize>,
}

fn primitive(name: &str) -> Option<Kind> {
    Some(match name {
        "null" => Kind::Null,
        "boolean" => Kind::Boolean,
        "int" | "long" => Kind::Whole,
        "float" => Kind::Float,
        "double" => Kind::Double,
        "bytes" => Kind::Bytes,
        "string" => Kind::Text,
        _ => return None,
    })
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

fn logical_of(json: &Value) -> Option<Logical> {
    let of_connect = text(json, "connect.name").and_then(|name| Logical::named(name, part(json, "connect.parameters")));
    of_connect.or_else(|| Logical::of_avro(text(json, "logicalType")?, part(json, "scale").and_then(Value::as_i64)))
}

impl Schema {
    /// The last is the message's own, and may use the names of those before it.
    pub fn parse(texts: &[String]) -> Result<Self, String> {
        let mut schema = Self::default();
        for own in texts {
            schema.root = schema.add(&lisep_io::parse_json(own.as_bytes())?, "")?;
        }
        Ok(schema)
    }

    fn push(&mut self, kind: Kind, logical: Option<Logical>) -> usize {
        self.types.push((kind, logical));
        self.types.len() - 1
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        let need = |name: &str| part(json, name).ok_or_else(|| format!("a type lacks `{name}`"));
        let kind = match json {
            Value::Text(name) => match primitive(name) {
                Some(kind) => kind,
                None => {
                    let known = self.named.get(&full_name(name, namespace)).or_else(|| self.named.get(&**name));
                    return known.copied().ok_or_else(|| format!("there is no type `{name}`"));
                }
            },
            Value::List(choices) => {
                Kind::Union(choices.iter().map(|own| self.add(own, namespace)).collect::<Result<_, _>>()?)
            }
            _ => match need("type")?.as_str() {
                Some("array") => Kind::Array(self.add(need("items")?, namespace)?),
                Some("map") => Kind::Map(self.add(need("values")?, namespace)?),
                Some(kind @ ("record" | "error" | "enum" | "fixed")) => return self.add_named(json, kind, namespace),
                name => match name.and_then(primitive) {
                    Some(kind) => kind,
                    None => return self.add(need("type")?, namespace),
                },
            },
        };
        Ok(self.push(kind, logical_of(json)))
    }

    fn add_named(&mut self, json: &Value, kind: &str, namespace: &str) -> Result<usize, String> {
        let name =
            full_name(text(json, "name").ok_or("a type has no name")?, text(json, "namespace").unwrap_or(namespace));
        let lacks = |what: &str| format!("`{name}` lacks `{what}`");
        let list = |what: &str| part(json, what).and_then(Value::as_list).ok_or_else(|| lacks(what));
        // Its own fields may name it.
        let place = self.push(Kind::Null, logical_of(json));
        self.named.insert(name.clone(), place);
        self.types[place].0 = match kind {
            "enum" => Kind::Enum(list("symbols")?.to_vec()),
            "fixed" => Kind::Fixed(
                part(json, "size").and_then(|own| own.as_i64()?.try_into().ok()).ok_or_else(|| lacks("size"))?,
            ),
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let fields = list("fields")?.iter().map(|field| {
                    let (name, own) =
                        text(field, "name").zip(part(field, "type")).ok_or_else(|| lacks("a field's name or type"))?;
                    Ok((name.into(), self.add(own, namespace)?))
                });
                Kind::Record(fields.collect::<Result<_, String>>()?)
            }
        };
        Ok(place)
    }
}
