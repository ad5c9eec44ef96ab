//! An element's fields as values. A name that repeats within one element is a list wherever it stands in that place.

use std::collections::HashMap;

use lisep::{Text, Value};

use super::elements::Element;
use crate::args::Decimal;
use crate::input::cells::number::plain;

const MOST_PLACES: usize = 100_000;

/// The places within records, as a tree whose root is number 0.
pub struct Lists {
    places: Vec<Place>,
}

#[derive(Default)]
struct Place {
    is_list: bool,
    has_been_given_alone: bool,
    inner: HashMap<String, usize>,
}

/// The children of one name.
pub struct Field {
    place: usize,
    pub alike: Vec<Element>,
}

impl Default for Lists {
    fn default() -> Self {
        Self { places: vec![Place::default()] }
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

    /// Notes what repeats in a record. Returns such a name if an earlier record has already given it alone.
    pub fn learn(&mut self, record: &Element) -> anyhow::Result<Option<String>> {
        self.learn_at(0, record)
    }

    fn learn_at(&mut self, outer: usize, element: &Element) -> anyhow::Result<Option<String>> {
        let (mut places, mut too_late) = (Vec::with_capacity(element.children.len()), None);
        for child in &element.children {
            let place = self.place(outer, &child.name)?;
            places.push((place, &child.name));
            too_late = too_late.or(self.learn_at(place, child)?);
        }
        places.sort_unstable_by_key(|(place, _)| *place);
        for pair in places.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            let place = &mut self.places[pair[0].0];
            if !std::mem::replace(&mut place.is_list, true) && place.has_been_given_alone {
                too_late = Some(pair[0].1.clone());
            }
        }
        Ok(too_late)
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
