//! An element's fields as values. A name that repeats within one element is a list wherever it stands in that place.

use std::collections::HashMap;

use lisep::{Text, Value};

use super::elements::Element;
use crate::formats::cells::number::plain;
use crate::options::Decimal;

const MOST_PLACES: usize = 100_000;
const MOST_MIXED_REPORTED: usize = 10;

/// The places within records, as a tree whose root is number 0.
pub struct Lists {
    places: Vec<Place>,
    mixed: usize,
}

#[derive(Default)]
struct Place {
    is_list: bool,
    has_been_given_alone: bool,
    /// Its text has stood alone, and it has stood beside attributes.
    has_had_text: [bool; 2],
    inner: HashMap<String, usize>,
}

/// The children of one name.
pub struct Field {
    place: usize,
    pub alike: Vec<Element>,
}

impl Default for Lists {
    fn default() -> Self {
        Self { places: vec![Place::default()], mixed: 0 }
    }
}

impl Lists {
    fn place(&mut self, outer: usize, name: &str) -> anyhow::Result<usize> {
        if let Some(known) = self.places[outer].inner.get(name) {
            return Ok(*known);
        }
        let place = self.places.len();
        anyhow::ensure!(place <= MOST_PLACES, "its records have more different paths than the limit of {MOST_PLACES}");
        self.places[outer].inner.insert(name.to_owned(), place);
        self.places.push(Place::default());
        Ok(place)
    }

    /// Notes what repeats in a record, and warns of a name that the records give in two shapes.
    pub fn learn(&mut self, record: &Element, warn: &mut dyn FnMut(String)) -> anyhow::Result<()> {
        self.learn_at(0, record, warn)
    }

    fn learn_at(&mut self, outer: usize, element: &Element, warn: &mut dyn FnMut(String)) -> anyhow::Result<()> {
        let mut places = Vec::with_capacity(element.children.len());
        for child in &element.children {
            let (place, name) = (self.place(outer, &child.name)?, &child.name);
            places.push((place, name));
            let (seen, shape) = (&mut self.places[place].has_had_text, usize::from(!child.children.is_empty()));
            if !seen[shape] && !child.text.trim().is_empty() {
                seen[shape] = true;
                self.mixed += usize::from(seen[1 - shape]);
                if seen[1 - shape] && self.mixed <= MOST_MIXED_REPORTED {
                    warn(format!("<{name}> is plain in some records only; read COALESCE({name}.value, {name})"));
                }
            }
            self.learn_at(place, child, warn)?;
        }
        places.sort_unstable_by_key(|(place, _)| *place);
        for pair in places.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let (place, name) = (&mut self.places[pair[0].0], pair[0].1);
            if !std::mem::replace(&mut place.is_list, true) && place.has_been_given_alone {
                let advice = "it is a list from here on, and was not before; declare it a LIST, or read from a file";
                warn(format!("<{name}> repeats for the first time, so {advice}"));
            }
        }
        Ok(())
    }

    /// A learnt record's fields, in order of first appearance.
    pub fn fields(&self, record: Element) -> Vec<Field> {
        self.fields_at(0, record)
    }

    fn fields_at(&self, outer: usize, mut element: Element) -> Vec<Field> {
        if !element.text.trim().is_empty() {
            element.children.push(Element::plain("value", element.text));
        }
        let (mut fields, mut numbers) = (Vec::<Field>::new(), HashMap::new());
        for child in element.children {
            // Only an element's own text has no place.
            let place = self.places[outer].inner.get(&child.name).copied().unwrap_or(0);
            let number = *numbers.entry(place).or_insert(fields.len());
            if number == fields.len() {
                fields.push(Field { place, alike: Vec::new() });
            }
            fields[number].alike.push(child);
        }
        fields
    }

    /// Whether a field that nothing declares is a list.
    pub fn is_list(&mut self, field: &Field) -> bool {
        let place = &mut self.places[field.place];
        place.has_been_given_alone |= !place.is_list;
        place.is_list || field.alike.len() > 1
    }

    pub fn value(&mut self, field: Field, is_list: bool) -> (Text, Value) {
        let name = field.alike[0].name.as_str().into();
        let mut values: Vec<Value> = field.alike.into_iter().map(|one| self.value_of_one(field.place, one)).collect();
        (name, if is_list { values.into_iter().collect() } else { values.remove(0) })
    }

    fn value_of_one(&mut self, place: usize, element: Element) -> Value {
        match element.text.trim() {
            _ if !element.children.is_empty() => {
                let fields = self.fields_at(place, element).into_iter().map(|field| {
                    let is_list = self.is_list(&field);
                    self.value(field, is_list)
                });
                fields.collect::<lisep::Record>().into()
            }
            "" => Value::Null,
            text => plain(text, Decimal::Point).filter(|_| !text.contains(',')).unwrap_or_else(|| text.into()),
        }
    }
}
