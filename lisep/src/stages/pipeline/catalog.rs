//! The catalog's part of a snapshot.

use std::sync::Arc;

use super::Pipeline;
use crate::codec::{Decoded, Decoder, Encoder, Malformed};
use crate::error::Error;
use crate::model::Listener;
use crate::plan::{Catalog, Layout, Plan, Request, Role, Source, TypeNames};
use crate::value::Record;

impl Pipeline {
    pub(super) fn load_catalog(&self, input: &mut Decoder, listeners: Vec<Listener>) -> Result<Vec<Arc<Plan>>, Error> {
        // Stored events are laid out by slot, so fields must have the slots that they had.
        let type_names = Arc::clone(&self.catalog.lock().type_names);
        let layouts: Vec<_> = input.list(|input| load_layout(&type_names, input))?;
        self.catalog.lock().layouts.extend(layouts.iter().map(|layout| (layout.id, Arc::clone(layout))));
        let needs = self.catalog.lock().needs();
        self.through_entrance(|gate| gate.change_schema(layouts.clone(), needs));
        self.build(Request::new(&input.get::<Vec<String>>()?.join(";\n")))?;
        let mut names: Vec<String> = input.get()?;
        for _ in 0..input.number()? {
            let (name, is_named, rank) = input.get::<(String, bool, u64)>()?;
            self.catalog.lock().last_serial = rank.checked_sub(1).ok_or(Malformed)?;
            let (single, role) =
                (Some(Some(name.as_str().into())), Some(if is_named { Role::Named } else { Role::Unnamed }));
            let request = Request { single, role, listeners: listeners.clone(), ..Request::new(input.text()?) };
            let type_id = |(name, fields): (String, usize)| Ok((type_names.find(&name).ok_or(Malformed)?, fields));
            let fields_known = input.get_since::<Vec<_>>(2)?.into_iter().map(type_id).collect::<Decoded<_>>()?;
            self.build(Request { fields_known, ..request })?;
            names.push(name);
        }
        let mut catalog = self.catalog.lock();
        (catalog.last_serial, catalog.numbered) = input.get()?;
        (catalog.rewinds, catalog.has_history) = input.get_since(2)?;
        for (table, rows) in input.get_since::<Vec<(String, Vec<[Record; 2]>)>>(2)? {
            let table = catalog.table(&table)?;
            rows.iter().flatten().for_each(|row| _ = catalog.declare_row(table, row));
        }
        let plans = names.iter().map(|name| Ok(Arc::clone(&catalog.find(name).ok_or(Malformed)?.plan)));
        plans.collect::<Result<_, Error>>().map(with_parts)
    }
}

/// The catalog is stored as text, and planned again when it is loaded.
///
/// Returns the plans whose state is stored: the tables', then the statements' in their order.
pub fn save_catalog(catalog: &Catalog, is_wanted: impl Fn(&Plan) -> bool, out: &mut Encoder) -> Vec<Arc<Plan>> {
    out.list(catalog.layouts.values().filter(|layout| layout.is_public()), |layout, out| {
        let fields = layout.fields.iter().filter(|_| layout.declared.is_none());
        out.put(&layout.name).list(fields, |field, out| _ = out.put(&field.name).put(&field.has_arrived.is_set()));
        out.put(&layout.is_read);
    });
    out.list(catalog.declarations(), |declaration, out| _ = out.text(declaration.text()));
    let (tables, mut statements): (Vec<_>, Vec<_>) =
        catalog.plans().into_iter().partition(|plan| matches!(plan.source, Source::Table(..)));
    statements.retain(|plan| plan.role != Role::Internal && is_wanted(plan));
    out.list(&tables, |plan, out| _ = out.text(&plan.id));
    out.list(&statements, |plan, out| {
        out.text(&plan.id).put(&(plan.role == Role::Named)).put(&plan.rank).text(&plan.written.lock());
        out.list(&plan.fields_known, |(id, fields), out| _ = out.text(&catalog.layouts[id].name).put(fields));
    });
    out.put(&catalog.last_serial).put(&catalog.numbered).put(&catalog.rewinds).put(&catalog.has_history);
    out.list(&catalog.declared_rows, |(table, rows), out| {
        out.text(&catalog.layouts[table].name).list(rows.iter(), |(_, row), out| _ = out.put(row));
    });
    with_parts([tables, statements].concat())
}

fn with_parts(plans: Vec<Arc<Plan>>) -> Vec<Arc<Plan>> {
    plans.iter().flat_map(|plan| plan.parts.iter().chain([plan])).cloned().collect()
}

fn load_layout(names: &TypeNames, input: &mut Decoder) -> Decoded<Arc<Layout>> {
    let name = input.text()?;
    let mut layout = Layout::new(names.id(name).map_err(|_| Malformed)?, name);
    for (name, has_arrived) in input.get::<Vec<(String, bool)>>()? {
        let slot = layout.add_field(&name);
        if has_arrived {
            layout.fields[slot].has_arrived.set();
        }
    }
    layout.is_read = input.get()?;
    Ok(Arc::new(layout))
}
