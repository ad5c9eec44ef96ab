//! Row patterns that likely mean something else than they were meant to.

use epl::Diagnostic;
use epl::ast::{self, ExprKind, Name, Operator, Quantifier, Recognition, RowPattern, RowPatternKind, RowsPerMatch};

use crate::expr::Expr;
use crate::plan::RowPatternPlan;
use crate::plan::row_pattern::{Anchor, Automaton, Skip, State};
use crate::planner::Planned;
use crate::planner::bind::Matching;

/// With no condition, such a word would be a variable that takes any row.
pub fn check_name(name: &Name, written: &Recognition) -> Planned<()> {
    let instead = match name.text.as_str() {
        _ if written.definitions.iter().any(|(own, _)| own.is(&name.text)) => return Ok(()),
        "OR" => "write `A | B`",
        "AND" => "write `PERMUTE(A, B)` for both in any order",
        "THEN" | "FOLLOWED" => "write `A B` for one after the other",
        "NOT" => {
            "put the NOT in the variable's condition; that an event does not come is a rule: `SEQ(A, NOT B) WITHIN 1 min`"
        }
        _ => return Ok(()),
    };
    Err(Diagnostic::error(name.span, format!("a row pattern has no {}", name.text)).help(instead))
}

fn has_a_loop(plan: &RowPatternPlan) -> bool {
    plan.automaton.after_rows().iter().any(|state| state.closes_a_loop)
}

/// The variable, if the part repeats one with no condition as often as it can.
fn takes_every_row<'a>(part: &'a RowPattern, plan: &RowPatternPlan) -> Option<&'a str> {
    let RowPatternKind::Repeated(inner, Quantifier { most: None, is_greedy: true, .. }) = &part.kind else {
        return None;
    };
    let inner = if let RowPatternKind::Excluded(shown) = &inner.kind { shown } else { inner };
    let RowPatternKind::Variable(name) = &inner.kind else { return None };
    let variable = plan.variables.iter().find(|own| own.name.as_str() == Some(&name.text))?;
    (variable.recalling.is_empty() && variable.plain.iter().all(|own| *own == Expr::of(true))).then_some(&name.text)
}

pub fn of_pattern(written: &Recognition, plan: &RowPatternPlan) -> Vec<Diagnostic> {
    let (states, span, parts) = (&plan.automaton.states, written.pattern.span, written.pattern.all());
    let (first, is_bounded) = (&states[usize::from(Automaton::AT_THE_START)], plan.within.is_some());
    let mut warnings = Vec::from_iter(skip_that_always_fails(written, plan));
    if first.next.is_empty() && !first.accepts {
        warnings.push(
            Diagnostic::warning(span, "this pattern can never match")
                .help("`^` stands before a partition's first row, and `$` after its last"),
        );
    } else if states[usize::from(Automaton::ELSEWHERE)].accepts && written.rows == RowsPerMatch::One {
        warnings.push(
            Diagnostic::warning(
                span,
                "this pattern can match no rows, so a row that starts no match gives an empty one",
            )
            .help("make it need a row, as `A+` does and `A*` does not"),
        );
    }
    // To take all rows that are within the bound is a sound end for a pattern.
    let last_start =
        parts.iter().filter(|part| part.kind != RowPatternKind::End).map(|part| part.span.start).max().unwrap_or(0);
    if let Some((part, name)) = parts
        .iter()
        .filter(|part| !is_bounded || part.span.end <= last_start)
        .find_map(|part| Some((part, takes_every_row(part, plan)?)))
    {
        let until = if is_bounded { "its WITHIN has run out" } else { "the input ends" };
        warnings.push(
            Diagnostic::warning(part.span, format!("`{name}` takes every row, so a match waits until {until}")).help(
                format!(
                    "write `{part}?` to stop as soon as the rest can match, or give `{name}` a condition in DEFINE"
                ),
            ),
        );
    } else if !is_bounded && !states.iter().any(|own| own.accepts) && !first.next.is_empty() {
        warnings.push(
            Diagnostic::warning(span, "with no WITHIN, `$` holds only when the input ends")
                .help("add `WITHIN 10 min` after the PATTERN"),
        );
    } else if !is_bounded
        && (has_a_loop(plan)
            || (!plan.key.is_empty()
                && (plan.keeps_idle_keys || plan.automaton.after_rows().iter().any(|own| !own.next.is_empty()))))
    {
        let held = if has_a_loop(plan) {
            "a match can hold any number of rows"
        } else {
            "a quiet partition is never forgotten"
        };
        warnings.push(
            Diagnostic::warning(span, format!("with no WITHIN, {held}, so its state can grow without bound"))
                .help("add `WITHIN 1 h` after the PATTERN, with more time than a match can take"),
        );
    }
    warnings
}

fn skip_that_always_fails(written: &Recognition, plan: &RowPatternPlan) -> Option<Diagnostic> {
    let (Skip::To(anchor, clause), ast::Skip::ToFirst(name) | ast::Skip::ToLast(name)) = (&plan.skip, &written.skip)
    else {
        return None;
    };
    let (Anchor { scope, is_first, .. }, states) = (&plan.measures.anchors[*anchor], &plan.automaton.states);
    let in_scope = |state: &State| {
        Vec::from_iter(state.next.iter().map(|next| scope[usize::from(states[usize::from(*next)].label.variable)]))
    };
    let comes_first = !in_scope(&states[usize::from(Automaton::AT_THE_START)]).contains(&false);
    let comes_later = plan.automaton.after_rows().iter().any(|state| in_scope(state).contains(&true));
    (comes_first && (*is_first || !comes_later)).then(|| {
        Diagnostic::warning(name.span, format!("{clause} leads to the match's first row, which is a fault each time"))
            .help("write SKIP TO NEXT ROW")
    })
}

/// `conditions` are by variable.
pub fn of_conditions(written: &Recognition, matching: &Matching, conditions: &[Option<Expr>]) -> Vec<Diagnostic> {
    let parts = written.pattern.all();
    let comes_round = |part: &&RowPattern| match &part.kind {
        RowPatternKind::Repeated(inner, _) => !matches!(inner.kind, RowPatternKind::Variable(_)),
        kind => matches!(kind, RowPatternKind::Permute(_)),
    };
    let (is_in_order, mut last_places) = (!parts.iter().any(comes_round), vec![0; conditions.len() + 1]);
    let members = parts.iter().filter_map(|part| {
        if let RowPatternKind::Variable(name) = &part.kind { matching.member_named(&name.text) } else { None }
    });
    // Variables are numbered as they first stand, so this is the highest that can have a row before each one's last.
    members.fold(0, |highest, member| {
        last_places[member] = highest.max(member);
        last_places[member]
    });
    let doubt = |(name, written): &(Name, ast::Expr)| {
        let member = matching.member_named(&name.text)?;
        let condition = conditions[member - 1].as_ref()?;
        // The row being tested is the last of its variable and of all.
        let read = |side: &Expr| {
            let (mut navigation, read) = matching.read_by(side)?;
            navigation.member *=
                usize::from(navigation.member != member || navigation.is_first || navigation.offset > 0);
            Some((navigation, read))
        };
        let is_with_itself = |inner: &Expr| matches!(inner, Expr::Compare(left, _, right) if read(left).is_some() && read(left) == read(right));
        let is_later = |own: &usize| is_in_order && (last_places[member] + 1..=conditions.len()).contains(own);
        let members = condition.columns().into_iter().filter_map(|column| matching.read_by(&Expr::Column(column)));
        if let Some(later) = members.map(|(navigation, _)| navigation.member).find(is_later) {
            let (own, later) = (&name.text, &matching.names[later - 1]);
            let warning = Diagnostic::warning(
                written.span,
                format!("`{later}` has no row yet when `{own}` is tested, so its fields are NULL here"),
            );
            return Some(warning.help(format!("put the condition in `{later}`, or read the next row with NEXT(x)")));
        }
        condition.contains(&is_with_itself).then(|| {
            Diagnostic::warning(written.span, "this compares a field of one row with itself").help(format!(
                "LAST({0}.x) is the row being tested; write PREV(x), or LAST({0}.x, 1) for the {0} before it",
                name.text
            ))
        })
    };
    written.definitions.iter().filter_map(doubt).collect()
}

/// Where the statement compares a variable's name with the same in small letters.
pub fn of_classifiers(select: &ast::Select, written: &Recognition) -> Option<Diagnostic> {
    let is_the_call = |own: &ast::Expr| match &own.kind {
        ExprKind::Call(call) if ["PREV", "NEXT", "FIRST", "LAST"].iter().any(|name| call.name.is(name)) => call
            .args
            .first()
            .is_some_and(|inner| matches!(&inner.kind, ExprKind::Call(call) if call.name.is("CLASSIFIER"))),
        kind => matches!(kind, ExprKind::Call(call) if call.name.is("CLASSIFIER")),
    };
    let is_a_name = |own: &ast::Expr| match &own.kind {
        ExprKind::Path(path) => {
            written.measures.iter().any(|(measure, name)| name.is(&path[path.len() - 1].text) && is_the_call(measure))
        }
        _ => is_the_call(own),
    };
    let parts = written.pattern.all();
    let is_variable =
        |text: &str| parts.iter().any(|part| matches!(&part.kind, RowPatternKind::Variable(name) if name.text == text));
    let mut unvisited: Vec<&ast::Expr> =
        written.exprs().chain(select.output_exprs()).chain(&select.condition).collect();
    while let Some(expr) = unvisited.pop() {
        let sides = expr.children();
        let compares =
            matches!(expr.kind, ExprKind::Binary(_, Operator::Equal | Operator::NotEqual, _) | ExprKind::In(..));
        for side in sides.iter().filter(|_| compares) {
            if let ExprKind::Text(text) = &side.kind
                && sides.iter().take(2).any(|own| is_a_name(own))
                && !is_variable(text)
                && is_variable(&text.to_uppercase())
            {
                return Some(
                    Diagnostic::warning(side.span, "CLASSIFIER() gives a name in capitals, so it is never this")
                        .help(format!("write '{}'", text.to_uppercase())),
                );
            }
        }
        unvisited.extend(sides);
    }
    None
}
