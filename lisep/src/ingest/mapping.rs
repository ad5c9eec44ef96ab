//! Where the fields of events that have one shape go in a row. It is worked out once per shape.
//!
//! ```text
//! row = the type's slots | the other fields, if all are kept | time, _id and _causes, if they have no place yet
//! ```

use std::sync::Arc;

use super::Layout;
use crate::flow::Whole;
use crate::value::{Shape, Text, Type};

const META_FIELDS: [&str; 4] = ["_type", "_time", "_id", "_causes"];

pub struct Mapping {
    /// The incoming names.
    pub shape: Arc<Shape>,
    /// For each incoming field.
    pub targets: Vec<Target>,
    /// From, to: for a field that has more than one place.
    pub copies: Vec<(usize, usize)>,
    pub width: usize,
    pub keeps_whole: bool,
    /// It keeps more than its layout asks for, as for a late event.
    pub is_exceptional: bool,
    pub whole: Option<Arc<Whole>>,
    pub time: Option<usize>,
    pub id: Option<usize>,
    pub causes: Option<usize>,
    /// A written row needs no copy, and no conversion but its time's.
    pub is_plain: bool,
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
        let mut mapping = Self {
            targets: shape
                .names
                .iter()
                .map(|name| Target { name: name.clone(), place: Target::NOWHERE, known_name: "" })
                .collect(),
            shape: Arc::clone(&shape),
            copies: Vec::new(),
            width: layout.fields.len(),
            keeps_whole,
            is_exceptional: keeps_whole != layout.keeps_whole,
            whole: layout.declared.as_ref().map(|declared| {
                Arc::new(Whole { shape: Arc::clone(&declared.shape), places: (0..declared.types.len()).collect() })
            }),
            time: None,
            id: None,
            causes: None,
            is_plain: false,
        };
        layout.has_arrived.set();
        for (slot, field) in layout.fields.iter().enumerate() {
            if let Some(incoming) = shape.position(&field.name) {
                field.has_arrived.set();
                mapping.assign(incoming, slot);
            }
        }
        if keeps_whole && layout.declared.is_none() {
            let is_field = |index: &usize| !META_FIELDS.contains(&&*shape.names[*index]);
            let fields: Vec<usize> = (0..shape.names.len()).filter(is_field).collect();
            let place =
                |incoming: &usize| mapping.targets[*incoming].place().unwrap_or_else(|| mapping.append(*incoming));
            let places = fields.iter().map(place).collect();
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
                let becomes_timestamp =
                    |slot: &usize| layout.declared.as_ref().is_none_or(|d| d.types[*slot] == Type::Timestamp);
                let own_place = mapping.targets[incoming].place().filter(becomes_timestamp);
                own_place.unwrap_or_else(|| mapping.append(incoming))
            });
        }
        mapping.is_plain = mapping.copies.is_empty() && layout.declared.is_none();
        mapping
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
