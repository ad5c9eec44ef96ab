//! JSON beside its schema: Kafka Connect's own, or a JSON Schema that Connect has written.

use lisep::{Record, Value};

use super::logical::{Conversion, Logical};

/// From a field's schema to that of its value, by references and choices.
const MOST_STEPS: usize = 8;

pub fn part<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    value.as_record()?.get(name)
}

pub fn text<'a>(value: &'a Value, name: &str) -> Option<&'a str> {
    part(value, name)?.as_str()
}

/// A JSON Schema spells an optional field as a choice with null.
fn step<'a>(schema: &'a Value, root: &'a Value) -> Option<&'a Value> {
    if let Some(path) = text(schema, "$ref") {
        return path.strip_prefix("#/")?.split('/').try_fold(root, part);
    }
    let mut choices = part(schema, "oneOf")?.as_list()?.iter().filter(|own| text(own, "type") != Some("null"));
    choices.next().filter(|_| choices.next().is_none())
}

fn of_field<'a>(schema: &'a Value, index: usize, name: &str) -> Option<&'a Value> {
    let Some(fields) = part(schema, "fields").and_then(Value::as_list) else {
        let named = part(schema, "properties").and_then(|all| part(all, name));
        return named.or_else(|| part(schema, "values")).or_else(|| part(schema, "additionalProperties"));
    };
    fields.get(index).into_iter().chain(fields).find(|own| text(own, "field") == Some(name))
}

pub fn convert(value: &Value, schema: &Value, conversion: &mut Conversion) -> Result<Value, String> {
    walk(value, "", schema, schema, conversion)
}

fn walk(
    value: &Value,
    field: &str,
    schema: &Value,
    root: &Value,
    conversion: &mut Conversion,
) -> Result<Value, String> {
    let schema = std::iter::successors(Some(schema), |own| step(own, root)).take(MOST_STEPS).last().unwrap_or(schema);
    let parameters = part(schema, "parameters").or_else(|| part(schema, "connect.parameters"));
    let name = text(schema, "name").or_else(|| text(schema, "title"));
    if let Some(logical) = name.and_then(|name| Logical::named(name, parameters)) {
        return conversion.apply(logical, field, value.clone());
    }
    match (value, part(schema, "items")) {
        (Value::List(list), Some(items)) => list.iter().map(|own| walk(own, field, items, root, conversion)).collect(),
        (Value::Record(record), _) => {
            let fields = record.iter().enumerate().map(|(index, (name, own))| match of_field(schema, index, name) {
                Some(schema) => walk(own, name, schema, root, conversion).map(|own| (name, own)),
                None => Ok((name, own.clone())),
            });
            fields.collect::<Result<Record, _>>().map(Value::from)
        }
        _ => Ok(value.clone()),
    }
}
