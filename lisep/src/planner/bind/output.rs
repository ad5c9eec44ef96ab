//! Binding a statement's columns, and the type that they become.

use epl::ast::{self, ExprKind, Item, Name, Projection};
use epl::{Diagnostic, Span};

use super::{Binder, Typed};
use crate::expr::{Aspect, Expr};
use crate::plan::{Columns, Label, NamedField, OutputPlan, TypeId};
use crate::planner::draft::positive;
use crate::planner::{Planned, refuse};
use crate::value::{Shape, Text};

/// A column before collisions are settled.
pub struct Selected {
    pub value: Typed,
    pub label: Label,
    pub span: Span,
}

impl Selected {
    pub fn named(value: Typed, name: &str, span: Span) -> Self {
        Self { value, label: Label::of(&name.into()), span }
    }
}

impl Binder<'_, '_> {
    pub fn all_fields(&mut self, member: usize, span: Span) -> Vec<Selected> {
        let qualifier = Some(Text::from(self.members[member].name().text.as_str()));
        let layout = self.draft.layout(self.members[member].event_type);
        let (declared, Some(shape)) = (layout.declared.clone(), layout.known_fields().cloned()) else {
            return vec![Selected { value: self.whole(member), label: Label { name: None, qualifier }, span }];
        };
        self.draft
            .fields_named
            .extend((0..shape.names.len()).map(|slot| NamedField::of(self.members[member].event_type, slot)));

        let select = |(slot, name): (usize, &Text)| Selected {
            value: self.slot(member, (slot, declared.as_ref().map(|declared| declared.types[slot]))),
            label: Label { name: Some(name.clone()), qualifier: qualifier.clone() },
            span,
        };
        shape.names.iter().enumerate().map(select).collect()
    }

    /// `everything` gives the columns of a lone `*`.
    pub fn select(
        &mut self,
        projection: &Projection,
        everything: impl Fn(&mut Self, Span) -> Vec<Selected>,
    ) -> Planned<Vec<Selected>> {
        let mut selected = Vec::new();
        for item in &projection.items {
            match item {
                Item::All(None, span) => selected.extend(everything(self, *span)),
                Item::All(Some(source), span) => {
                    let member = self.member_named(std::slice::from_ref(source))?;
                    if self.members[member].is_run {
                        return refuse(*span, "a repetition is a list; select it by its alias alone");
                    }
                    if self.is_elements(member) && self.members[member].aliases.is_empty() {
                        let label = Label { name: None, qualifier: Some(source.text.as_str().into()) };
                        selected.push(Selected { value: self.slot(member, (0, None)), label, span: *span });
                        continue;
                    }
                    selected.extend(self.all_fields(member, *span));
                }
                Item::Expr(expr, Some(name)) => {
                    let value = self.typed(expr)?;
                    let is_total = value.expr.contains(&|inner| matches!(inner, Expr::Aggregate(_)));
                    self.totals_so_far.extend(is_total.then(|| (name.text.clone(), value.clone())));
                    selected.push(Selected::named(value, &name.text, name.span))
                }
                Item::Expr(expr, None) => {
                    self.warn_of_quoted_field(expr);
                    selected.push(Selected { value: self.typed(expr)?, label: self.label_of(expr), span: expr.span })
                }
            }
        }
        Ok(selected)
    }

    pub fn label_of(&self, expr: &ast::Expr) -> Label {
        let ExprKind::Path(path) = &expr.kind else {
            return Label { name: Some(self.draft.source[expr.span.start..expr.span.end].into()), qualifier: None };
        };
        label_of_path(path)
    }

    /// Settles the columns' names, and lets later clauses use them.
    pub fn output(&mut self, mut selected: Vec<Selected>) -> Planned<OutputPlan> {
        let mut uses = ahash::AHashMap::<String, usize>::new();
        selected
            .iter()
            .flat_map(|one| &one.label.name)
            .for_each(|name| *uses.entry(name.to_string()).or_default() += 1);
        let mut taken = ahash::AHashSet::new();
        for Selected { value, label, span } in &mut selected {
            let Some(name) = &mut label.name else { continue };
            if let Some(qualifier) = label.qualifier.take_if(|_| uses[&**name] > 1) {
                *name = format!("{qualifier}.{name}").into();
            }
            if !taken.insert(name.to_string()) && !self.names_are_ignored {
                return Err(
                    Diagnostic::error(*span, format!("two columns are named `{name}`")).help("rename one with AS")
                );
            }
            if ["_type", "_time"].contains(&&**name) {
                return refuse(*span, format!("`{name}` describes a row, and cannot name a column"));
            }
            self.columns.push((name.to_string(), value.clone()));
        }
        let (items, labels): (_, Vec<_>) = selected.into_iter().map(|one| (one.value.expr, one.label)).unzip();
        let names: Option<Vec<Text>> = labels.iter().map(|label| label.name.clone()).collect();
        Ok(OutputPlan::new(items, names.map_or(Columns::Varying(labels), |names| Columns::Fixed(Shape::of(names)))))
    }

    pub fn once(&mut self, once: Option<&ast::Once>) -> Planned<Option<(Vec<Expr>, i64)>> {
        once.map(|once| Ok((self.exprs(&once.per)?, positive(&once.within)?))).transpose()
    }

    /// The traces of these members, if anything may come to ask for a row's causes.
    pub fn traces(&self, members: impl Iterator<Item = usize>, produces_events: bool) -> Vec<Expr> {
        let is_asked = produces_events || self.draft.catalog.config.track_causes;
        members.filter(|_| is_asked).map(|member| Expr::aspect(member, Aspect::Trace)).collect()
    }

    /// The [target](Self::target) of an ordinary `INSERT INTO`.
    pub fn derived_type(&mut self, name: &Name) -> Planned<(TypeId, Text)> {
        let target = self.target(name)?;
        if self.draft.layout(target.0).declared.as_ref().is_some_and(|declared| declared.time.is_some()) {
            let message = format!("these events get the time of their step, whatever the TIME of `{}` says", name.text);
            let help = "to give each row its own time, reshape the input with `ON INPUT INSERT INTO …`";
            self.draft.warnings.push(Diagnostic::warning(name.span, message).help(help));
        }
        Ok(target)
    }

    /// The type that the rows become, whose declared fields they must fit.
    pub fn target(&mut self, name: &Name) -> Planned<(TypeId, Text)> {
        let id = self.draft.type_id(name)?;
        let layout = self.draft.layout(id);
        if let Some(declared) = &layout.declared
            && let Some((column, _)) = self.columns.iter().find(|(column, _)| declared.shape.position(column).is_none())
        {
            let error = Diagnostic::error(name.span, format!("`{}` has no field `{column}`", name.text))
                .help("name the column after a field, with AS");
            return Err(error.suggest(column, declared.shape.names.iter().map(|field| &**field)));
        }
        Ok((id, layout.name.clone()))
    }
}

pub fn label_of_path(path: &[Name]) -> Label {
    let mut names: Vec<&str> = path.iter().map(|name| name.text.as_str()).collect();
    Label { name: names.pop().map(Text::from), qualifier: (!names.is_empty()).then(|| names.join(".").into()) }
}

/// Whether `expr` is the same for all rows of a group with these keys.
pub fn is_grouped(expr: &Expr, keys: &[&Expr]) -> bool {
    let mut is_grouped_inside = expr.column().is_none();
    expr.for_each_child(|child| is_grouped_inside &= is_grouped(child, keys));
    is_grouped_inside || keys.contains(&expr)
}
