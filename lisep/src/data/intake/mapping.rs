//! Where the fields of events that have one shape go in a row. It is worked out once per shape.
//!
//! ```text
//! row = the type's slots | the other fields, if all are kept | dotted keys, time, _id and _causes
//! ```

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::data::events::Whole;
use crate::plan::{Layout, Watch};
use crate::value::{Record, Shape, Text, Type, Value, after_name};

const META_FIELDS: [&str; 4] = ["_type", "_time", "_id", "_causes"];

#[derive(Default)]
pub struct Mapping {
    /// The incoming names.
    pub shape: Arc<Shape>,
    /// For each incoming field.
    pub targets: Vec<Target>,
    /// From, to: for a field that has more than one place.
    copies: Vec<(usize, usize)>,
    gatherings: Vec<Gathering>,
    /// For a declared `a.b` that comes nested: its slot, the place of `a`, and the path from there.
    descents: Vec<(usize, usize, Vec<Text>)>,
    /// By slot.
    watches: Vec<(usize, Arc<Watch>)>,
    pub width: usize,
    pub keeps_whole: bool,
    pub whole: Option<Arc<Whole>>,
    pub time: Option<usize>,
    pub id: Option<usize>,
    pub causes: Option<usize>,
    /// A written row needs no copy, and no conversion but its time's.
    pub is_plain: bool,
}

/// A slot, `a`, whose record is made of keys such as `a.b` and `a.c`.
struct Gathering {
    slot: usize,
    /// The place of `a` itself, if the event has that too.
    own: Option<usize>,
    /// `b` and `c`, and their places.
    shape: Arc<Shape>,
    places: Vec<usize>,
}

pub struct Target {
    pub name: Text,
    pub place: u32,
    /// A struct's field is known by the address of its name, which saves comparing the text.
    pub known_name: &'static str,
}

impl Target {
    /// The place of a field that nothing reads. It is past the end of every row.
    pub const NOWHERE: u32 = u32::MAX;

    pub fn place(&self) -> Option<usize> {
        (self.place != Self::NOWHERE).then_some(self.place as usize)
    }
}

impl Mapping {
    /// `time_fields` are tried in order. They are empty for derived events, whose time is their step's.
    pub fn new(layout: &Layout, shape: Arc<Shape>, keeps_whole: bool, time_fields: &[String]) -> Self {
        let unplaced = |name: &Text| Target { name: name.clone(), place: Target::NOWHERE, known_name: "" };
        let mut mapping =
            Self { shape: Arc::clone(&shape), width: layout.fields.len(), keeps_whole, ..Self::default() };
        mapping.targets = shape.names.iter().map(unplaced).collect();
        mapping.whole = layout.declared.as_ref().map(|declared| {
            Arc::new(Whole { shape: Arc::clone(&declared.shape), places: (0..declared.types.len()).collect() })
        });
        layout.has_arrived.set();
        let dotted: Vec<usize> = (0..shape.names.len()).filter(|index| shape.names[*index].contains('.')).collect();
        let (mut to_gather, mut nested) = (Vec::new(), Vec::new());
        for (slot, field) in layout.fields.iter().enumerate() {
            let may_be_record = layout.declared.as_ref().is_none_or(|declared| declared.types[slot] == Type::Record);
            let part =
                |incoming: &usize| Some((Text::from(after_name(&shape.names[*incoming], &field.name)?), *incoming));
            let parts: Vec<_> = dotted.iter().filter(|_| may_be_record).filter_map(part).collect();
            let own = shape.position(&field.name);
            if own.is_some() || !parts.is_empty() {
                field.has_arrived.set();
            }
            field.was_sought.set();
            mapping.watches.extend(field.watch.clone().map(|watch| (slot, watch)));
            match own {
                _ if !parts.is_empty() => to_gather.push((slot, own, parts)),
                Some(incoming) => mapping.assign(incoming, slot),
                None if layout.declared.is_some() => {
                    let nest =
                        |(incoming, name): (usize, &Text)| Some((slot, incoming, after_name(&field.name, name)?));
                    nested.extend(shape.names.iter().enumerate().find_map(nest).inspect(|_| field.has_arrived.set()));
                }
                None => {}
            }
        }
        for (slot, incoming, path) in nested {
            let place = mapping.place_for(incoming);
            mapping.descents.push((slot, place, path.split('.').map(Text::from).collect()));
        }
        for (slot, own, parts) in to_gather {
            let (own, places) =
                (own.map(|own| mapping.place_for(own)), parts.iter().map(|part| mapping.place_for(part.1)));
            let places = places.collect();
            let shape = Shape::of(parts.into_iter().map(|(name, _)| name));
            mapping.gatherings.push(Gathering { slot, own, shape, places });
        }
        if keeps_whole && layout.declared.is_none() {
            let is_field = |index: &usize| !META_FIELDS.contains(&&*shape.names[*index]);
            let fields: Vec<usize> = (0..shape.names.len()).filter(is_field).collect();
            let places = fields.iter().map(|incoming| mapping.place_for(*incoming)).collect();
            let shape = Shape::of(fields.iter().map(|index| shape.names[*index].clone()));
            mapping.whole = Some(Arc::new(Whole { shape, places }));
        }
        if !time_fields.is_empty() {
            mapping.id = shape.position("_id").map(|incoming| mapping.append(incoming));
            mapping.causes = shape.position("_causes").map(|incoming| mapping.append(incoming));
        }
        if layout.declared.as_ref().is_none_or(|declared| declared.time.is_none()) {
            mapping.time = time_fields.iter().find_map(|name| shape.position(name)).map(|incoming| {
                // A field declared as another type keeps that type, and the time is read from a copy.
                let becomes_timestamp = |slot: &usize| {
                    layout.declared.as_ref().is_none_or(|d| d.types.get(*slot) == Some(&Type::Timestamp))
                };
                let own_place = mapping.targets[incoming].place().filter(becomes_timestamp);
                own_place.unwrap_or_else(|| mapping.append(incoming))
            });
        }
        mapping.is_plain = mapping.copies.is_empty()
            && mapping.gatherings.is_empty()
            && mapping.watches.is_empty()
            && layout.declared.is_none();
        mapping
    }

    /// Fills the places that take their values from other places.
    pub fn complete(&self, row: &mut [Value]) {
        for &(from, to) in &self.copies {
            row[to] = row[from].clone();
        }
        for (slot, from, path) in &self.descents {
            row[*slot] = row[*from].at(path);
        }
        for Gathering { slot, own, shape, places } in &self.gatherings {
            let parts =
                Record::new(Arc::clone(shape), places.iter().map(|place| row[*place].clone()).collect::<Vec<_>>());
            row[*slot] = match own.map_or(&Value::Null, |own| &row[own]) {
                Value::Null => Value::Record(parts),
                Value::Record(own) => {
                    let more = parts.iter().filter(|(name, _)| own.get(name).is_none());
                    Value::Record(own.iter().chain(more).map(|(name, value)| (name, value.clone())).collect())
                }
                other => {
                    let watches = self.watches.iter().filter(|(watched, _)| watched == slot);
                    watches.for_each(|(_, watch)| watch.has_hidden_keys.store(true, Ordering::Relaxed));
                    other.clone()
                }
            };
        }
    }

    pub fn watch(&self, row: &[Value]) {
        self.watches.iter().for_each(|(slot, watch)| watch.look_in(&row[*slot]));
    }

    fn place_for(&mut self, incoming: usize) -> usize {
        self.targets[incoming].place().unwrap_or_else(|| self.append(incoming))
    }

    fn assign(&mut self, incoming: usize, place: usize) {
        match self.targets[incoming].place() {
            Some(first) => self.copies.push((first, place)),
            None => self.targets[incoming].place = place as u32,
        }
    }

    fn append(&mut self, incoming: usize) -> usize {
        self.assign(incoming, self.width);
        self.width += 1;
        self.width - 1
    }
}
