//! Event types, and the slots that their fields take in a row.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ahash::AHashMap;
use parking_lot::Mutex;

use super::{Sought, Watch};
use crate::expr::{Eval, Expr};
use crate::keyed::Key;
use crate::model::TypeInfo;
use crate::value::{Record, Shape, Text, Type, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(pub u32);

impl TypeId {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Numbers the type names that statements and senders have used, ignoring letter case.
#[derive(Default)]
pub struct TypeNames {
    ids: Mutex<Ids>,
}

#[derive(Default)]
struct Ids {
    named: AHashMap<String, TypeId>,
    given: u32,
    /// Those of private types that have gone.
    spare: Vec<TypeId>,
}

impl Ids {
    fn next(&mut self) -> TypeId {
        self.given += 1;
        TypeId(self.given - 1)
    }
}

/// The number of a type that belongs to one statement, and has no name outside it. Dropping it frees the number.
pub struct PrivateType(pub TypeId, Arc<TypeNames>);

impl PrivateType {
    pub fn new(names: &Arc<TypeNames>) -> Self {
        let mut ids = names.ids.lock();
        Self(ids.spare.pop().unwrap_or_else(|| ids.next()), Arc::clone(names))
    }
}

impl Drop for PrivateType {
    fn drop(&mut self) {
        self.1.ids.lock().spare.push(self.0);
    }
}

impl TypeNames {
    /// Names come from outside and are never forgotten, so there is a limit to them.
    pub const MOST: usize = 1 << 16;
    const LONGEST: usize = 1024;

    pub fn find(&self, name: &str) -> Option<TypeId> {
        self.ids.lock().named.get(&name.to_lowercase()).copied()
    }

    pub fn id(&self, name: &str) -> Result<TypeId, String> {
        if name.len() > Self::LONGEST {
            return Err(format!("a type's name is longer than the limit of {} bytes", Self::LONGEST));
        }
        let (mut ids, name) = (self.ids.lock(), name.to_lowercase());
        if let Some(id) = ids.named.get(&name) {
            return Ok(*id);
        } else if ids.named.len() >= Self::MOST {
            return Err(format!("there are more event types than the limit of {}", Self::MOST));
        }
        let id = ids.next();
        ids.named.insert(name, id);
        Ok(id)
    }
}

/// Only fields that some statement names have a slot, and only those are copied from an event. Slots are added and
/// never moved, so a new statement does not disturb the others.
#[derive(Clone)]
pub struct Layout {
    pub id: TypeId,
    pub name: Text,
    pub fields: Vec<Field>,
    pub declared: Option<Arc<Declared>>,
    pub visibility: Visibility,
    /// All its fields, if a subquery or an `UNNEST` has fixed them.
    pub columns: Option<Arc<Shape>>,
    /// Some statement needs all the fields, as `SELECT *` does.
    pub keeps_whole: bool,
    pub is_read: bool,
    /// Whether any event of this type has come.
    pub has_arrived: Flag,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Public,
    /// The rows of a subquery.
    Private,
    /// The rows of an `UNNEST`, which are never events.
    Elements,
}

#[derive(Clone)]
pub struct Field {
    pub name: Text,
    /// Whether an event has come since the field got its slot.
    pub was_sought: Flag,
    pub has_arrived: Flag,
    /// Statements read into it.
    pub watch: Option<Arc<Watch>>,
}

#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A declared type's slots are its fields, in order.
pub struct Declared {
    pub shape: Arc<Shape>,
    pub types: Vec<Type>,
    pub time: Option<Expr>,
    /// A table's key. Empty for an event type.
    pub key: Vec<usize>,
    /// The declaration as printed.
    pub text: String,
}

impl Declared {
    /// As it was with only its first fields.
    pub fn narrowed(&self, fields: usize) -> Self {
        let shape = Shape::of(self.shape.names.iter().take(fields).cloned());
        let types = self.types.iter().take(fields).copied().collect();
        Self { shape, types, time: self.time.clone(), key: self.key.clone(), text: self.text.clone() }
    }
}

impl Layout {
    pub fn new(id: TypeId, name: &str) -> Self {
        let (fields, has_arrived) = Default::default();
        Self {
            id,
            name: name.into(),
            fields,
            declared: None,
            visibility: Visibility::Public,
            columns: None,
            keeps_whole: false,
            is_read: false,
            has_arrived,
        }
    }

    pub fn add_field(&mut self, name: &str) -> usize {
        let (was_sought, has_arrived) = Default::default();
        self.fields.push(Field { name: name.into(), was_sought, has_arrived, watch: None });
        self.fields.len() - 1
    }

    pub fn is_public(&self) -> bool {
        self.visibility == Visibility::Public
    }

    pub fn fix_columns(&mut self, columns: &Arc<Shape>) {
        columns.names.iter().for_each(|name| _ = self.add_field(name));
        self.columns = Some(Arc::clone(columns));
    }

    /// The names of its slots, if it has no other fields.
    pub fn known_fields(&self) -> Option<&Arc<Shape>> {
        self.declared.as_ref().map(|declared| &declared.shape).or(self.columns.as_ref())
    }

    /// Its events go to one partition each, where a table goes whole to all.
    pub fn is_divided(&self) -> bool {
        self.table_key().is_none() && self.visibility != Visibility::Elements
    }

    pub fn describe(&self) -> Option<TypeInfo> {
        let declared = self.declared.as_ref()?;
        let name_of = |slot: usize| declared.shape.names[slot].clone();
        Some(TypeInfo {
            name: self.name.clone(),
            fields: declared.shape.names.iter().cloned().zip(declared.types.iter().map(ToString::to_string)).collect(),
            key: declared.key.iter().copied().map(name_of).collect(),
            declares_time: declared.time.is_some(),
            time_field: declared.time.as_ref().and_then(Expr::column).map(|column| name_of(column.slot as usize)),
        })
    }

    /// Whether its events must have a time, if any statement uses time.
    pub fn is_read_as_stream(&self) -> bool {
        self.is_read && self.table_key().is_none()
    }

    /// Each of its rows takes effect at its own time.
    pub fn is_timed_table(&self) -> bool {
        self.declared.as_ref().is_some_and(|declared| declared.time.is_some() && !declared.key.is_empty())
    }

    /// What tells a table's declared rows apart: the key, and the `TIME` if it has one.
    pub fn identity_of(&self, row: &Record) -> Key {
        let time =
            self.declared.iter().flat_map(|own| &own.time).map(|time| time.value(row.values(), &mut Eval::default()));
        self.table_key().into_iter().flatten().filter_map(|slot| row.values().get(*slot).cloned()).chain(time).collect()
    }

    /// Gives a table's row the fields that have been declared since it came. Tells whether it lacked any.
    pub fn widen(&self, row: &mut Record) -> bool {
        let Some(shape) = self.known_fields().filter(|shape| shape.names.len() > row.values().len()) else {
            return false;
        };
        let mut values = row.values().to_vec();
        values.resize(shape.names.len(), Value::Null);
        *row = Record::new(Arc::clone(shape), values);
        true
    }

    pub fn table_key(&self) -> Option<&[usize]> {
        self.declared.as_ref().map(|declared| &declared.key[..]).filter(|key| !key.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedField {
    pub event_type: TypeId,
    pub slot: usize,
    /// A slot whose arrival shows that the name meant something else.
    pub unless: Option<usize>,
}

impl NamedField {
    pub fn of(event_type: TypeId, slot: usize) -> Self {
        Self { event_type, slot, unless: None }
    }
}

/// The same name in each source of a join that may have it, with the path that is read into it.
pub type SharedName = Vec<(TypeId, usize, Option<Arc<Sought>>)>;
