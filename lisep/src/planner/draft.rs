//! The catalog as a script sees it while it is planned. Nothing reaches the engine until all of it has passed.

use std::mem::take;
use std::sync::Arc;

use epl::ast::{self, Date, Duration, ExprKind, Name};
use epl::{Diagnostic, Span};

use super::{Planned, refuse};
use crate::expr::{Body, BuiltIn, Expr, Hierarchy, Lookup};
use crate::model::{HostFunction, Stage};
use crate::plan::{
    Catalog, Change, ContextPlan, Demand, KeyField, Layout, NamedField, Path, Plan, PrivateType, SharedName, Sought,
    TypeId, Visibility,
};
use crate::time::parse_date_literal;
use crate::value::{Text, Type};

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
    /// For a query or a condition, which no event comes to.
    pub is_question: bool,
    /// The slots of the types that this script declares in another order than they stand in.
    pub written_orders: ahash::AHashMap<TypeId, Vec<usize>>,
    /// These four are about the statement that is being planned.
    pub warnings: Vec<Diagnostic>,
    pub private_types: Vec<PrivateType>,
    /// Those whose rows are events that a window has held back.
    pub delayed_types: Vec<TypeId>,
    /// What `WITH` has named, the innermost last.
    pub commons: Vec<(Name, TypeId)>,
    /// The rest are about the statement, or the part of one, that is being planned.
    pub lookups: Vec<TableRead>,
    /// The types that `FIRED` names.
    pub fired: Vec<(TypeId, Span)>,
    pub reads_the_clock: bool,
    pub fields_named: Vec<NamedField>,
    pub paths_named: Vec<(TypeId, usize, Arc<Sought>)>,
    pub shared_names: Vec<SharedName>,
}

/// A subquery over a table.
pub struct TableRead {
    pub lookup: Arc<Lookup>,
    pub span: Span,
    /// The fields of the row that it finds the table's fields equal to. `None` if it needs no partition key.
    pub ties: Option<Vec<(KeyField, Text)>>,
}

impl<'a> Draft<'a> {
    pub fn new(catalog: &'a Catalog, source: &'a str, reads_tables_as_streams: bool) -> Self {
        let change = Change { numbered: catalog.numbered, ..Change::default() };
        let (warnings, private_types, commons, lookups, reads_the_clock, fields_named, paths_named, shared_names) =
            Default::default();
        Self {
            catalog,
            source,
            change,
            reads_tables_as_streams,
            warnings,
            private_types,
            commons,
            lookups,
            reads_the_clock,
            fields_named,
            paths_named,
            shared_names,
            delayed_types: Vec::new(),
            fired: Vec::new(),
            is_question: false,
            written_orders: Default::default(),
        }
    }

    /// Gives a plan what has been noted while its expressions were bound.
    pub fn complete(&mut self, plan: &mut Plan) {
        (plan.fields_named, plan.paths_named) = (take(&mut self.fields_named), take(&mut self.paths_named));
        plan.shared_names = take(&mut self.shared_names);
        plan.fired = take(&mut self.fired);
        let needs_from = |expr: &mut Expr| expr.contains(&|inner| matches!(inner, Expr::Lookup(..) | Expr::Fired(_)));
        let needs_from = plan.output.exprs_mut().chain(&mut plan.condition).any(needs_from);
        plan.output.needs_from = needs_from;
        for TableRead { lookup, span, ties } in take(&mut self.lookups) {
            let (table, keys) = (TypeId(lookup.table), &mut plan.partitioning);
            let (name, member) = (self.layout(table).name.clone(), keys.members.len());
            if let Some(ties) = ties {
                let way = if lookup.key.is_empty() { "goes through the rows of" } else { "looks up, in a hash index," };
                let once = if lookup.is_steady { ", once after each update" } else { "" };
                plan.notes.push((Stage::From, format!("a subquery {way} {name}{once}")));
                keys.members.push((name, table));
                keys.ties.extend(
                    ties.into_iter().map(|(from, to)| (from, KeyField { members: member..member + 1, name: Some(to) })),
                );
                let (clause, mend) = ("this subquery", "compare the table's KEY_FIELD with the event's");
                keys.demands.push(Demand { clause, span, mend, tied: Some(member), ..Demand::default() });
            }
            plan.reads.push(table);
            plan.lookups.push(lookup);
        }
        // A late event would meet rows that were not yet in effect.
        plan.uses_time |= !self.reads_tables_as_streams
            && plan.adapter().is_none()
            && plan.reads.iter().any(|id| self.layout(*id).is_timed_table());
        plan.needs.time |= plan.uses_time | take(&mut self.reads_the_clock);
        plan.reads.extend(plan.fired.iter().map(|(event_type, _)| *event_type));
        plan.reads.sort_unstable();
        plan.reads.dedup();
    }

    pub fn private_type(&mut self, name: &Name, visibility: Visibility) -> TypeId {
        let own = PrivateType::new(&self.catalog.type_names);
        let id = own.0;
        self.change.layouts.insert(id, Layout { visibility, is_read: true, ..Layout::new(id, &name.text) });
        self.private_types.push(own);
        id
    }

    /// The type that a name after `FROM` stands for.
    pub fn source_type(&mut self, name: &Name) -> Planned<TypeId> {
        let common = self.commons.iter().rev().find(|(own, _)| own.is(&name.text)).map(|(_, id)| *id);
        common.map_or_else(|| self.read_type(name), Ok)
    }

    /// It is not one that the host has put its own in the place of.
    pub fn built_in(&self, name: &Name) -> Option<&'static BuiltIn> {
        BuiltIn::named(&name.text).filter(|entry| entry.is_reserved || self.host_function(name).is_none())
    }

    pub fn host_function(&self, name: &Name) -> Option<&'a Arc<HostFunction>> {
        self.catalog.config.functions.iter().rev().find(|host| name.is(&host.name))
    }

    /// A window function is none.
    pub fn is_aggregate(&self, call: &ast::Call) -> bool {
        call.over.is_none() && self.built_in(&call.name).is_some_and(|own| matches!(own.body, Body::Aggregate(_)))
    }

    /// Whether it has an aggregate.
    pub fn aggregates(&self, expr: &ast::Expr) -> bool {
        expr.contains(&|inner| matches!(&inner.kind, ExprKind::Call(call) if self.is_aggregate(call)))
    }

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

    /// `Some(answer)` if the type's fields are known.
    pub fn declares(&self, id: TypeId, field: &str) -> Option<bool> {
        self.layout(id).known_fields().map(|shape| shape.position(field).is_some())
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
        if let Some(&(_, hint)) = NOT_FIELDS.iter().find(|(meta, _)| name.is(meta) && !self.is_question) {
            let error = Diagnostic::error(name.span, format!("`{}` describes an event and is not a field", name.text));
            return Err(if hint.is_empty() { error } else { error.help(hint) });
        }
        let layout = self.layout(id);
        if let Some(shape) = layout.known_fields() {
            let slot = shape.position(&name.text).ok_or_else(|| {
                let error = Diagnostic::error(name.span, format!("`{}` has no field `{}`", layout.name, name.text));
                let names: Vec<&str> = shape.names.iter().map(|name| &**name).collect();
                error.help(format!("its fields are {}", names.join(", "))).suggest(&name.text, names)
            })?;
            return Ok((slot, layout.declared.as_ref().map(|declared| declared.types[slot])));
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
