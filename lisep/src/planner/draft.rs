//! The catalog as a script sees it while it is planned. Nothing reaches the engine until all of it has passed.

use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{Date, Duration, Name};

use super::{Planned, refuse};
use crate::expr::Hierarchy;
use crate::plan::{Catalog, Change, ContextPlan, Layout, NamedField, Path, SharedName, Sought, TypeId};
use crate::time::parse_date_literal;
use crate::value::Type;

const NOT_FIELDS: [(&str, &str); 4] =
    [("_time", "`T(alias)` is the event's time"), ("_type", ""), ("_id", ""), ("_causes", "`a -> b` tests causes")];

/// Where a field is in its type's layout, and its type if that is known.
pub type TypedSlot = (usize, Option<Type>);

pub struct Draft<'a> {
    pub catalog: &'a Catalog,
    pub source: &'a str,
    pub change: Change,
    /// For a subscription to a table's updates.
    pub reads_tables_as_streams: bool,
    /// These four are about the statement that is being planned.
    pub warnings: Vec<Diagnostic>,
    pub fields_named: Vec<NamedField>,
    pub paths_named: Vec<(TypeId, usize, Arc<Sought>)>,
    pub shared_names: Vec<SharedName>,
}

impl Draft<'_> {
    pub fn type_id(&mut self, name: &Name) -> Planned<TypeId> {
        let id = self.catalog.type_names.id(&name.text).map_err(|reason| Diagnostic::error(name.span, reason))?;
        if !self.catalog.layouts.contains_key(&id) {
            self.change.layouts.entry(id).or_insert_with(|| Layout::new(id, &name.text));
        }
        Ok(id)
    }

    pub fn read_type(&mut self, name: &Name) -> Planned<TypeId> {
        let id = self.type_id(name)?;
        if !self.layout(id).is_read {
            self.layout_mut(id).is_read = true;
        }
        Ok(id)
    }

    pub fn layout(&self, id: TypeId) -> &Layout {
        self.change.layouts.get(&id).unwrap_or_else(|| &self.catalog.layouts[&id])
    }

    pub fn layout_mut(&mut self, id: TypeId) -> &mut Layout {
        self.change.layouts.entry(id).or_insert_with(|| Layout::clone(&self.catalog.layouts[&id]))
    }

    pub fn keep_whole(&mut self, id: TypeId) {
        if !self.layout(id).keeps_whole {
            self.layout_mut(id).keeps_whole = true;
        }
    }

    /// `Some(answer)` if the type is declared.
    pub fn declares(&self, id: TypeId, field: &str) -> Option<bool> {
        self.layout(id).declared.as_ref().map(|declared| declared.shape.position(field).is_some())
    }

    /// A field's slot, and its type if that is declared. An undeclared type gets the slot if it lacks it.
    pub fn field(&mut self, id: TypeId, name: &Name) -> Planned<TypedSlot> {
        let found = self.optional_field(id, name)?;
        self.fields_named.push(NamedField::of(id, found.0));
        Ok(found)
    }

    /// Has events checked for a path into this slot, to warn if none has it.
    pub fn watch(&mut self, id: TypeId, slot: usize, path: Path) {
        let sought = self.seek(id, slot, path);
        self.paths_named.push((id, slot, sought));
    }

    pub fn seek(&mut self, id: TypeId, slot: usize, path: Path) -> Arc<Sought> {
        let watch = match &self.layout(id).fields[slot].watch {
            Some(watch) => watch,
            None => self.layout_mut(id).fields[slot].watch.insert(Arc::default()),
        };
        watch.seek(path)
    }

    /// As `field`, for one whose absence from all events is no surprise.
    pub fn optional_field(&mut self, id: TypeId, name: &Name) -> Planned<TypedSlot> {
        if let Some(&(_, hint)) = NOT_FIELDS.iter().find(|(meta, _)| name.is(meta)) {
            let error = Diagnostic::error(name.span, format!("`{}` describes an event and is not a field", name.text));
            return Err(if hint.is_empty() { error } else { error.help(hint) });
        }
        let layout = self.layout(id);
        if let Some(declared) = &layout.declared {
            let slot = declared.shape.position(&name.text).ok_or_else(|| {
                let error = Diagnostic::error(name.span, format!("`{}` has no field `{}`", layout.name, name.text));
                let names: Vec<&str> = declared.shape.names.iter().map(|name| &**name).collect();
                error.help(format!("its fields are {}", names.join(", "))).suggest(&name.text, names)
            })?;
            return Ok((slot, Some(declared.types[slot])));
        }
        let known = layout.fields.iter().position(|field| *field.name == name.text);
        Ok((known.unwrap_or_else(|| self.layout_mut(id).add_field(&name.text)), None))
    }

    pub fn context(&self, name: &Name) -> Option<&Arc<ContextPlan>> {
        let key = name.text.to_lowercase();
        self.change.contexts.get(&key).or(self.catalog.contexts.get(&key))
    }

    pub fn hierarchy(&self, name: &Name) -> Option<&(Arc<Hierarchy>, String)> {
        let key = name.text.to_lowercase();
        self.change.hierarchies.get(&key).or(self.catalog.hierarchies.get(&key))
    }
}

pub fn date(date: &Date) -> Planned<i64> {
    parse_date_literal(&date.text).map(|time| time.as_micros()).map_err(|reason| Diagnostic::error(date.span, reason))
}

/// Both ends are included, so the range closes a microsecond after the second.
pub fn date_range(from: Option<&Date>, until: Option<&Date>) -> Planned<(i64, i64)> {
    let (start, end) = (from.map_or(Ok(i64::MIN), date)?, until.map_or(Ok(i64::MAX - 1), date)?);
    match until.filter(|_| end < start) {
        Some(until) => refuse(until.span, "this range ends before it starts"),
        None => Ok((start, end + 1)),
    }
}

pub fn positive(duration: &Duration) -> Planned<i64> {
    if duration.micros > 0 {
        Ok(duration.micros)
    } else {
        refuse(duration.span, "this duration must be more than zero")
    }
}
