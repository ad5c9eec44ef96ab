//! What a pattern may not be, and what it probably was not meant to be.

use epl::Diagnostic;
use epl::ast::{Combinator, Consume, Node, NodeKind, Pattern, Policy, Report, Use};

use crate::planner::{Planned, refuse};

pub fn parts(node: &Node) -> &[Node] {
    if let NodeKind::Group(_, parts) = &node.kind { parts } else { &[] }
}

fn is_repeated(node: &Node) -> bool {
    matches!(&node.kind, NodeKind::Operand(operand) if operand.at_least.is_some())
}

pub fn pattern(pattern: &Pattern, is_definition: bool, warnings: &mut Vec<Diagnostic>) -> Planned<()> {
    let root = &pattern.root;
    let needs_context =
        pattern.key.first().map(|key| (key.dotted.span, "KEY")).or(pattern.mode.map(|(_, span)| (span, "MODE")));
    if let Some((span, clause)) = needs_context.filter(|_| pattern.context.is_none()) {
        return Err(Diagnostic::error(span, format!("{clause} needs a CONTEXT"))
            .help("without one, `WHERE [field]` partitions the events"));
    }
    if is_repeated(root) {
        return Err(Diagnostic::error(root.span, "a repetition stands only in a SEQ").help("write SEQ(X+ alias)"));
    }
    if pattern.report == Report::Unmatched {
        let first = parts(root).iter().find(|part| !part.negated);
        if root.within.is_none()
            || matches!(root.kind, NodeKind::Group(Combinator::Or, _))
            || first.is_none_or(is_repeated)
        {
            return refuse(
                root.span,
                "UNMATCHED needs a SEQ or an AND whose first part is not a repetition, and a WITHIN",
            );
        }
        if let Some(lasting) = parts(root).last().and_then(|part| part.lasting) {
            return Err(Diagnostic::error(
                lasting.span,
                "UNMATCHED gives up at its WITHIN, so it cannot wait for a FOR",
            )
            .help("nest the SEQ that has the FOR inside another"));
        }
    }
    let is_scoped = pattern.context.is_some() || pattern.interval.is_some();
    if pattern.report == Report::First && !is_definition && !is_scoped {
        let warning =
            Diagnostic::warning(root.span, "without EACH, only the first match of each partition is ever reported");
        warnings.push(warning.help("write EACH before the pattern to have them all"));
    }
    node(root, true, is_scoped, warnings)
}

fn node(node: &Node, is_root: bool, is_bounded: bool, warnings: &mut Vec<Diagnostic>) -> Planned<()> {
    let refuse_node = |message: &str| refuse(node.span, message);
    // A WITHIN bounds only the positive parts of a node that has a FOR.
    let (policy, is_bounded) = (&node.policy, (is_bounded && node.lasting.is_none()) || node.within.is_some());
    place_of_for(node)?;
    let NodeKind::Group(combinator @ (Combinator::Seq | Combinator::And), parts) = &node.kind else {
        if *policy != Policy::default() {
            return refuse_node("USE, CONSUME and CAPACITY are for SEQ and AND, which hold instances");
        }
        if let Some(part) = parts(node).iter().find(|part| part.negated || is_repeated(part)) {
            return Err(Diagnostic::error(part.span, "an OR cannot hold a NOT or a repetition directly")
                .help("put it in a SEQ"));
        }
        return parts(node).iter().try_for_each(|part| self::node(part, false, is_bounded, warnings));
    };
    let is_sequence = *combinator == Combinator::Seq;
    let positives: Vec<&Node> = parts.iter().filter(|part| !part.negated).collect();
    let (Some(first), Some(last)) = (parts.first(), parts.last().filter(|_| !positives.is_empty())) else {
        return refuse_node("a pattern needs at least one part that is not negated");
    };
    let misplaced = parts.iter().find(|part| is_repeated(part) && (part.negated || !is_sequence));
    let adjacent = positives.windows(2).find(|pair| pair.iter().all(|part| is_repeated(part))).map(|pair| pair[1]);
    if let Some(part) = misplaced.or(adjacent) {
        return refuse(part.span, "a repetition stands only in a SEQ, not negated, and not next to another");
    }
    if let Some(part) =
        parts.iter().find(|part| matches!(&part.kind, NodeKind::Operand(operand) if operand.at_least == Some(0)))
    {
        return refuse(part.span, "a repetition needs at least one event");
    }
    if policy.using == Some(Use::Next) && (!is_sequence || policy.consume.is_some() || parts.iter().any(is_repeated)) {
        return refuse_node("USE NEXT is for SEQ only, with no CONSUME and no repetition");
    }
    if policy.capacity == Some(0) {
        return refuse_node("a CAPACITY must be at least 1");
    }

    let looks_ahead = if is_sequence { last.negated && last.lasting.is_none() } else { positives.len() < parts.len() };
    if looks_ahead && !is_root && node.within.is_none() {
        return Err(Diagnostic::error(node.span, "a nested absence needs a WITHIN of its own")
            .help("write it just after this node's `)`"));
    }
    if (looks_ahead || first.negated) && !is_bounded {
        let help = match is_sequence && !first.negated {
            true => {
                "say how long it must last: `NOT x FOR 5 min` counts from the end of the parts before it, and WITHIN from their start"
            }
            false => "say how long it must last, with WITHIN",
        };
        return Err(Diagnostic::error(node.span, "this absence has no bound").help(help));
    }
    let holds = positives.len() > 1 || parts.iter().any(is_repeated);
    if holds && !is_bounded && policy.capacity.is_none() {
        warnings.push(
            Diagnostic::warning(node.span, "nothing bounds what this holds, so its state can grow without end")
                .help("add WITHIN or CAPACITY"),
        );
    }
    if policy.using.is_none_or(|using| using == Use::Each) && policy.consume != Some(Consume::Delete) {
        let operands =
            positives.iter().filter_map(|part| if let NodeKind::Operand(own) = &part.kind { Some(own) } else { None });
        let types: Vec<_> = operands.map(|operand| &operand.trigger.event_type).collect();
        if let Some(name) = types.iter().find(|name| types.iter().filter(|other| other.is(&name.text)).count() >= 3) {
            let doubt = "stands in three or more places, and every combination of its events is a match";
            let warning = Diagnostic::warning(node.span, format!("`{}` {doubt}", name.text));
            warnings.push(warning.help(format!(
                "a repetition such as `{}{{3,}}`, USE NEXT or CONSUME DELETE gives far fewer",
                name.text
            )));
        }
    }
    parts.iter().try_for_each(|part| self::node(part, false, is_bounded, warnings))
}

/// `FOR` stands after each of the negated parts that end a `SEQ`, or after none.
fn place_of_for(node: &Node) -> Planned<()> {
    let Some(lasting) = parts(node).iter().find_map(|part| part.lasting) else { return Ok(()) };
    let is_sequence = matches!(node.kind, NodeKind::Group(Combinator::Seq, _));
    let absences = parts(node).iter().rev().take_while(|part| part.negated && is_sequence).count();
    let (others, last) = parts(node).split_at(parts(node).len() - absences);
    if let Some(misplaced) = others.iter().find_map(|part| part.lasting) {
        Err(Diagnostic::error(misplaced.span, "FOR stands only after a NOT in the last place of a SEQ")
            .help("for a condition that lasts, define an episode: `Name = Type(cond) FOR 5 min`"))
    } else if last.iter().any(|part| part.lasting.is_none_or(|own| own.micros != lasting.micros)) {
        Err(Diagnostic::error(lasting.span, "the absences that end a SEQ wait together")
            .help("give each the same FOR, or write `NOT OR(x, y) FOR 5 min`"))
    } else {
        Ok(())
    }
}

/// The paper writes `Liners Preinstall` for one type. Aliases are seldom words in title case.
pub fn split_name(operand: &epl::ast::Operand) -> Option<Diagnostic> {
    let is_title_case = |text: &str| {
        text.starts_with(char::is_uppercase) && text.chars().skip(1).filter(|c| c.is_lowercase()).count() > 2
    };
    let (name, is_bare) =
        (&operand.trigger.event_type, operand.trigger.condition.is_none() && operand.at_least.is_none());
    let alias =
        operand.alias.as_ref().filter(|alias| is_bare && is_title_case(&name.text) && is_title_case(&alias.text))?;
    let warning = Diagnostic::warning(
        name.span.to(alias.span),
        format!("this is the type `{}` with the alias `{}`", name.text, alias.text),
    );
    Some(warning.help("a name with a space in it goes in backticks"))
}
