//! Rules and definitions.

use epl::ast::{
    Action, Combinator, Defined, Definition, Expr, Name, Node, NodeKind, Pattern, Report, RfidKind, Rule, Terminator,
};

use super::{KeyFields, Member, Proof, Prover, key_columns, label, path, untied};

/// What a pattern's matches have of the key.
struct Matches<'a> {
    members: Vec<Member<'a>>,
    /// Their own fields that hold it.
    fields: KeyFields,
}

fn nodes(node: &Node) -> Vec<&Node> {
    match &node.kind {
        NodeKind::Operand(_) => vec![node],
        NodeKind::Group(_, parts) => [node].into_iter().chain(parts.iter().flat_map(nodes)).collect(),
    }
}

impl<'a> Prover<'a> {
    pub(super) fn rule(&self, rule: &'a Rule) -> Proof<KeyFields> {
        let Matches { members, fields } = self.pattern(&rule.pattern, false)?;
        let is_key = |expr: &Expr| {
            members.iter().any(|own| own.is_key(expr))
                || matches!(path(expr), [field] if fields.iter().any(|own| field.is(own)))
        };
        let columns = match &rule.action {
            Some(Action::Select(projection)) => key_columns(projection, is_key, |_| Vec::new()),
            _ => Vec::new(),
        };
        let is_label = |name: &Name| matches!(&rule.action, Some(Action::Select(projection)) if projection.items.iter().filter_map(label).any(|own| own.is(&name.text)));
        self.once(rule.once.as_ref(), |expr| match path(expr) {
            [name] if is_label(name) => columns.iter().any(|own| name.is(own)),
            _ => is_key(expr),
        })?;
        Ok(columns)
    }

    pub(super) fn definition(&self, definition: &'a Definition) -> Proof<KeyFields> {
        match &definition.body {
            Defined::Pattern(pattern) => Ok(self.pattern(pattern, true)?.fields),
            Defined::Episode { trigger, lasting, per } => {
                match per.iter().find(|field| self.member(&trigger.event_type, None).has_key_in(field)) {
                    Some(field) => Ok(vec![field.text.clone()]),
                    None => self.refuse(lasting.span, "this episode", "add PER KEY_FIELD"),
                }
            }
            Defined::Rfid(operator) => {
                let by_place = matches!(operator.kind, RfidKind::Groups { .. });
                let (column, mend) =
                    if by_place { ("Loc", "key the job by the place") } else { ("EPC", "key the job by the tag") };
                let field = operator
                    .fields
                    .as_ref()
                    .map_or(column, |(tag, place)| if by_place { &place.text } else { &tag.text });
                let keeps_to_it =
                    self.member(&operator.input, None).key_fields.iter().any(|own| crate::input::same_name(own, field));
                if keeps_to_it {
                    Ok(vec![column.to_owned()])
                } else {
                    self.refuse(operator.input.span, "this operator", mend)
                }
            }
        }
    }

    fn pattern(&self, pattern: &'a Pattern, is_definition: bool) -> Proof<Matches<'a>> {
        let all = nodes(&pattern.root);
        let operands = all
            .iter()
            .filter_map(|node| if let NodeKind::Operand(operand) = &node.kind { Some(operand) } else { None });
        let members: Vec<Member> =
            operands.clone().map(|own| self.member(&own.trigger.event_type, own.alias.as_ref())).collect();
        let is_key_of_all = |field: &&Name| members.iter().all(|own| own.has_key_in(field));
        let mut partition: Vec<&Name> = pattern.equivalences.iter().chain(&pattern.key).filter(is_key_of_all).collect();
        if let Some((name, context)) = pattern.context.as_ref().and_then(|name| Some((name, self.context(name)?))) {
            let terminator = if let Terminator::Event(trigger) = &context.terminator { Some(trigger) } else { None };
            let triggers = || {
                [&context.initiator].into_iter().chain(terminator).map(|trigger| self.member(&trigger.event_type, None))
            };
            match context.key.iter().filter(is_key_of_all).find(|field| triggers().all(|own| own.has_key_in(field))) {
                Some(field) => partition.push(field),
                None => return self.refuse(name.span, "this context", "declare it with KEY KEY_FIELD"),
            }
        }
        let mend = "add WHERE [KEY_FIELD]";
        let mut fields: KeyFields = partition.iter().map(|field| field.text.clone()).collect();
        if let [only] = &members[..] {
            fields.extend(only.key_fields.clone());
        }
        if !partition.is_empty() {
            return Ok(Matches { members, fields });
        } else if pattern.report == Report::First && !is_definition {
            return self.refuse(pattern.root.span, "reporting only the first match", "add EACH, or WHERE [KEY_FIELD]");
        }
        let is_choice = |node: &&Node| !matches!(node.kind, NodeKind::Group(Combinator::Seq | Combinator::And, _));
        if all.iter().all(is_choice) {
            return Ok(Matches { members, fields });
        }
        // Equalities do too, in one node, as long as nothing but they decides what a match is made of.
        let is_plain = all.len() == members.len() + 1
            && pattern.root.policy.capacity.is_none()
            && operands.clone().all(|own| own.at_least.is_none());
        let conditions: Vec<&Expr> = pattern.conditions.iter().collect();
        let (negated, positive): (Vec<_>, Vec<_>) = all[1..].iter().zip(&members).partition(|(node, _)| node.negated);
        let copy = |(_, own): &(&&Node, &Member<'a>)| Member { name: own.name, key_fields: own.key_fields.clone() };
        let with = |extra: Option<Member<'a>>| positive.iter().map(copy).chain(extra).collect::<Vec<_>>();
        let is_tied = [None]
            .into_iter()
            .chain(negated.iter().map(copy).map(Some))
            .all(|extra| untied(&with(extra), &conditions).is_none());
        let has_one_choice = pattern.root.policy.using != Some(epl::ast::Use::Next) || members.len() == 2;
        if is_plain && is_tied && has_one_choice {
            Ok(Matches { members, fields })
        } else {
            self.refuse(pattern.root.span, "this pattern", mend)
        }
    }
}
