//! What a name means: a column, a written alias, a field, or a type.

use std::sync::Arc;

use epl::Diagnostic;
use epl::ast::{self, ExprKind, KeyPath, Name};

use super::{Binder, Typed};
use crate::expr::{Aspect, BuiltIn, Column, Expr, Function};
use crate::plan::{Path, TypeId};
use crate::planner::draft::TypedSlot;
use crate::planner::{Planned, refuse};
use crate::value::{Text, Type, same_name};

/// Follows the rest of a path into records.
pub(super) fn descend(start: Typed, path: &[Name]) -> Planned<Typed> {
    let Some(first) = path.first() else { return Ok(start) };
    if path.len() > epl::MAX_NESTING as usize {
        return refuse(first.span, format!("this path is longer than the limit of {} names", epl::MAX_NESTING));
    }
    let start = start.expecting(&[Type::Record, Type::List], first.span)?.expr;
    Ok(Typed::unknown(Expr::Member(Box::new(start), texts(path))))
}

fn dotted(path: &[Name]) -> String {
    path.iter().map(|name| name.text.as_str()).collect::<Vec<_>>().join(".")
}

fn texts(path: &[Name]) -> Arc<[Text]> {
    path.iter().map(|name| name.text.as_str().into()).collect()
}

impl Binder<'_, '_> {
    pub fn column_named(&self, name: &str) -> Option<&Typed> {
        let exact = self.columns.iter().find(|(own, _)| own == name);
        exact.or_else(|| self.columns.iter().find(|(own, _)| same_name(own, name))).map(|(_, typed)| typed)
    }

    pub fn by_alias(&self, name: &Name) -> Option<usize> {
        let variable = self.matching.as_ref().and_then(|own| own.member_named(&name.text.to_uppercase()));
        variable
            .or_else(|| self.members.iter().position(|member| member.aliases.iter().any(|alias| alias.is(&name.text))))
    }

    /// The member whose type's name the path starts with, and the rest of the path.
    fn by_type_name<'p>(&self, path: &'p [Name]) -> Planned<Option<(usize, &'p [Name])>> {
        for length in (1..=path.len().min(8)).rev() {
            let written = dotted(&path[..length]);
            let mut found: Vec<usize> =
                (0..self.members.len()).filter(|member| self.members[*member].type_name.is(&written)).collect();
            if found.iter().any(|member| self.members[*member].aliases.is_empty()) {
                found.retain(|member| self.members[*member].aliases.is_empty());
            }
            match (&found[..], self.own.filter(|own| found.contains(own))) {
                ([], _) => {}
                (_, Some(member)) | (&[member], _) => return Ok(Some((member, &path[length..]))),
                _ => match found.iter().filter(|member| self.is_visible(**member)).collect::<Vec<_>>()[..] {
                    [member] => return Ok(Some((*member, &path[length..]))),
                    _ => {
                        return Err(Diagnostic::error(path[0].span, format!("`{written}` stands more than once here"))
                            .help("give each an alias"));
                    }
                },
            }
        }
        Ok(None)
    }

    fn is_visible(&self, member: usize) -> bool {
        self.hidden.as_ref().is_none_or(|(hidden, _)| !hidden.contains(&member))
    }

    fn visible(&self, member: usize, name: &Name) -> Planned<usize> {
        match &self.hidden {
            Some((_, why)) if !self.is_visible(member) => {
                refuse(name.span, format!("`{}` cannot be read here: {why}", name.text))
            }
            _ => Ok(member),
        }
    }

    /// The source or operand that a name stands for.
    pub fn member_named(&self, path: &[Name]) -> Planned<usize> {
        let by_alias = self.by_alias(&path[0]).filter(|_| path.len() == 1);
        match by_alias.map_or_else(|| self.by_type_name(path), |member| Ok(Some((member, &[][..]))))? {
            Some((member, [])) => self.visible(member, &path[0]),
            _ => Err(self.unknown(&path[0], "is not an alias here")),
        }
    }

    fn unknown(&self, name: &Name, complaint: &str) -> Diagnostic {
        let names: Vec<&str> = self.members.iter().map(|member| member.name().text.as_str()).collect();
        let error = Diagnostic::error(name.span, format!("`{}` {complaint}", name.text));
        if names.is_empty() {
            error
        } else {
            error.help(format!("the names here are {}", names.join(", "))).suggest(&name.text, names)
        }
    }

    /// An aspect of the event that `expr` names.
    pub(super) fn event(&mut self, expr: &ast::Expr, aspect: Aspect) -> Planned<Expr> {
        match &expr.kind {
            ExprKind::Path(path) if !self.is_elements(self.member_named(path)?) => {
                Ok(Expr::aspect(self.member_named(path)?, aspect))
            }
            _ => refuse(expr.span, "expected the alias of an event"),
        }
    }

    pub fn whole(&mut self, member: usize) -> Typed {
        self.draft.keep_whole(self.members[member].event_type);
        Typed::of(
            Expr::aspect(member, Aspect::Whole),
            if self.members[member].is_run { Type::List } else { Type::Record },
        )
    }

    pub fn slot(&self, member: usize, (slot, value_type): TypedSlot) -> Typed {
        let column = Column::of(member, slot);
        if self.members[member].is_run && self.pattern.as_ref().is_some_and(|pattern| !pattern.picks_run_members) {
            return Typed::of(Expr::Aspect(column, Aspect::Run), Type::List);
        }
        Typed { expr: Expr::Column(column), value_type, is_declared: value_type.is_some() }
    }

    /// A path that starts with a field of `member`; an empty one is the whole member.
    fn within(&mut self, member: usize, path: &[Name]) -> Planned<Typed> {
        if path.is_empty() {
            return Ok(if self.is_elements(member) { self.slot(member, (0, None)) } else { self.whole(member) });
        }
        let (slot, rest) = self.field_on(self.members[member].event_type, path)?;
        if let Some((id, list)) = self.members[member].list.filter(|_| !rest.is_empty()) {
            self.draft.watch(id, list, Path { names: texts(rest), is_in_text: false });
        }
        descend(self.slot(member, slot), rest)
    }

    /// How many of a path's names make up a declared field's, which may have dots.
    pub(super) fn declared_start(&self, id: TypeId, path: &[Name]) -> Option<usize> {
        let mut lengths = (1..=path.len().min(epl::MAX_NESTING as usize)).rev();
        lengths.find(|length| self.draft.declares(id, &dotted(&path[..*length])) == Some(true))
    }

    /// The field that a path starts with, and the rest of it.
    pub(super) fn field_on<'p>(&mut self, id: TypeId, path: &'p [Name]) -> Planned<(TypedSlot, &'p [Name])> {
        let length = self.declared_start(id, path).unwrap_or(1);
        let joined = Name { text: dotted(&path[..length]), span: path[0].span.to(path[length - 1].span) };
        let (field, rest) = (self.draft.field(id, &joined)?, &path[length..]);
        if !rest.is_empty() {
            self.draft.watch(id, field.0, Path { names: texts(rest), is_in_text: false });
        }
        Ok((field, rest))
    }

    /// A key's value in the events of a type, as their member 0.
    pub fn key_in(&mut self, id: TypeId, key: &KeyPath) -> Planned<Typed> {
        let ((slot, value_type), rest) = self.field_on(id, &key.names)?;
        descend(Typed { expr: Expr::slot(slot), value_type, is_declared: value_type.is_some() }, rest)
    }

    /// `f(x).a.b`
    pub(super) fn path_into(&mut self, inner: &ast::Expr, path: &[Name]) -> Planned<Typed> {
        if self.matching.is_some() && matches!(inner.kind, ExprKind::Text(_)) {
            return self.within(self.variable(inner)?, path);
        }
        let (named_before, start) = (self.draft.fields_named.len(), self.typed(inner)?);
        let parses = |own: &Function| {
            matches!(own, Function::Cast(..) | Function::BuiltIn(BuiltIn { name: "PARSE_JSON", .. }, _))
        };
        if let (Expr::Call(function, inner), &[field]) = (&start.expr, &self.draft.fields_named[named_before..])
            && parses(function)
            && matches!(inner[..], [Expr::Column(_)])
        {
            self.draft.watch(field.event_type, field.slot, Path { names: texts(path), is_in_text: true });
        }
        descend(start, path)
    }

    pub(super) fn path(&mut self, path: &[Name]) -> Planned<Typed> {
        let first = &path[0];
        if let Some(level) = self.parameters.iter().rposition(|own| own.is(&first.text)) {
            return descend(Typed::unknown(Expr::Parameter(level as u16)), &path[1..]);
        } else if let Some(field) = self.field_of_table(path)? {
            return Ok(field);
        }
        // A variable's name is never a whole row.
        let alias = self.by_alias(first).filter(|member| self.matching.is_none() || path.len() > 1 || *member == 0);
        if let Some(column) = self.column_named(&first.text).filter(|_| path.len() == 1 || alias.is_none()) {
            return descend(column.clone(), &path[1..]);
        }
        let starts_path =
            |key: &KeyPath| key.names.len() <= path.len() && key.names.iter().zip(path).all(|(a, b)| a.is(&b.text));
        let key = self.pattern.iter().flat_map(|pattern| &pattern.key).enumerate().find(|(_, key)| starts_path(key));
        if let Some((slot, key)) = key.filter(|_| self.own.is_none() && (path.len() == 1 || alias.is_none())) {
            return descend(
                Typed::unknown(Expr::Column(Column::of(Column::KEY.into(), slot))),
                &path[key.names.len()..],
            );
        }
        if let Some(member) = alias {
            return self.within(self.visible(member, first)?, &path[1..]);
        }
        if self.pattern.is_some() && first.is("context") && path.len() > 1 {
            return self.context_field(first, &path[1..]);
        }
        self.doubt_variable(path)?;
        self.field_or_type(path)
    }

    fn field_or_type(&mut self, path: &[Name]) -> Planned<Typed> {
        let first = &path[0];
        let visible: Vec<usize> = (0..self.members.len()).filter(|member| self.is_visible(*member)).collect();
        let mut owners = match self.own {
            Some(own) => vec![own],
            None if self.pattern.is_some() && visible.len() > 1 => Vec::new(),
            None => visible,
        };
        let only_owner = Some(owners.clone()).filter(|owners| owners.len() == 1);
        let declares = |member: &usize| {
            let id = self.members[*member].event_type;
            self.draft.declares(id, &first.text).map(|_| self.declared_start(id, path).is_some())
        };
        let is_declared = owners.iter().any(|member| declares(member) == Some(true));
        owners.retain(|member| declares(member) == is_declared.then_some(true));

        // An undeclared type may or may not have a field of a type's name; only its events can tell.
        let is_own_field = self.own.is_some() && path.len() == 1 && !owners.is_empty();
        let by_type_name = if is_own_field { None } else { self.by_type_name(path)? };
        if let Some((member, rest)) = by_type_name.filter(|_| !is_declared) {
            let is_whole_run = rest.is_empty() && self.members[member].is_run && self.own.is_none();
            if owners.is_empty() || is_whole_run || (self.pattern.is_some() && !rest.is_empty()) {
                return self.within(self.visible(member, first)?, rest);
            }
            if !rest.is_empty() {
                let named_before = self.draft.fields_named.len();
                let as_type = self.within(self.visible(member, first)?, rest)?;
                if !owners.contains(&member) {
                    return Ok(as_type);
                }
                let id = self.members[member].event_type;
                let slot = self.draft.optional_field(id, first)?;
                self.draft.fields_named[named_before..].iter_mut().for_each(|named| named.unless = Some(slot.0));
                self.draft.watch(id, slot.0, Path { names: texts(&path[1..]), is_in_text: false });
                let field = self.slot(member, slot);
                let is_missing = Expr::IsNull(Box::new(field.expr.clone()));
                return Ok(Typed::unknown(Expr::Case(
                    vec![(is_missing, as_type.expr)],
                    Box::new(descend(field, &path[1..])?.expr),
                )));
            }
        }
        match (&owners[..], only_owner.as_deref()) {
            (&[member], _) | ([], Some(&[member])) => self.within(member, path),
            ([], _) if self.members.is_empty() => {
                Err(Diagnostic::error(first.span, "expected a constant").help("text goes in quotes"))
            }
            ([], _) if self.pattern.is_some() => Err(self.unknown(
                first,
                "is neither an alias nor a partition field; write `alias.field`, or put text in quotes",
            )),
            ([], _) => {
                let layouts = self.members.iter().map(|member| self.draft.layout(member.event_type));
                let fields = layouts.flat_map(|layout| &layout.fields).map(|field| &*field.name);
                Err(self.unknown(first, "is not a field of any source").suggest(&first.text, fields))
            }
            _ if is_declared => {
                Err(Diagnostic::error(first.span, format!("several sources have a field `{}`", first.text))
                    .help(format!("write `{}.{}`", self.members[owners[0]].name().text, first.text)))
            }
            _ => {
                let (mut choices, mut name) = (Vec::new(), Vec::new());
                for member in owners {
                    let id = self.members[member].event_type;
                    let slot = self.draft.optional_field(id, first)?;
                    let rest = (path.len() > 1).then(|| Path { names: texts(&path[1..]), is_in_text: false });
                    name.push((id, slot.0, rest.map(|rest| self.draft.seek(id, slot.0, rest))));
                    choices.push(self.slot(member, slot).expr);
                }
                self.draft.shared_names.push(name);
                descend(Typed::unknown(Expr::OneOf(choices)), &path[1..])
            }
        }
    }

    fn context_field(&mut self, word: &Name, path: &[Name]) -> Planned<Typed> {
        let field = &path[0];
        let Some(context) = self.pattern.as_ref().and_then(|pattern| pattern.context.clone()) else {
            let error =
                Diagnostic::error(word.span.to(field.span), format!("`context.{}` needs a CONTEXT", field.text));
            return Err(error.help("declare one with CREATE CONTEXT, and name it after the pattern"));
        };
        if let Some((_, value)) = context.attributes.iter().find(|(name, _)| name.is(&field.text)) {
            return descend(Typed::constant(value.clone()), &path[1..]);
        }
        let ((slot, value_type), rest) = self.field_on(context.initiator.event_type, path)?;
        let expr = Expr::Column(Column::of(Column::INITIATOR.into(), slot));
        descend(Typed { expr, value_type, is_declared: value_type.is_some() }, rest)
    }
}
