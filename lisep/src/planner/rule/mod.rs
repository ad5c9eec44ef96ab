//! Planning a rule: a statement whose source is a pattern.

mod check;
mod tree;

use std::sync::Arc;

use epl::ast::{self, Action, KeyPath, Mode, Name, NodeKind, Pattern, Report};
use epl::{Diagnostic, Span};
use tree::{Compiler, Condition};

use super::bind::{Binder, Fetches, Member, PatternNames, Selected, Typed, label_of_path};
use super::draft::{Draft, date, date_range, positive};
use super::keys::of_rule;
use super::{Planned, refuse};
use crate::expr::{Column, Expr};
use crate::model::{HostFunction, Stage};
use crate::plan::{Holding, Interval, Needs, OutputPlan, Plan, RulePlan, Scoping, Source};
use crate::time::{Length, Timetable, parse_time_of_day};
use crate::value::same_name;

const MOST_OPERANDS: usize = 256;

pub fn plan_rule(draft: &mut Draft, rule: &ast::Rule) -> Planned<Plan> {
    plan(draft, rule, None)
}

pub fn plan_definition(draft: &mut Draft, name: &Name, pattern: &Pattern) -> Planned<Plan> {
    plan(draft, &ast::Rule { pattern: pattern.clone(), condition: None, action: None, once: None }, Some(name))
}

fn plan(draft: &mut Draft, rule: &ast::Rule, defines: Option<&Name>) -> Planned<Plan> {
    let pattern = &rule.pattern;
    let operands = tree::operands(&pattern.root);
    if operands.len() > MOST_OPERANDS {
        return refuse(pattern.root.span, format!("this pattern has more operands than the limit of {MOST_OPERANDS}"));
    }
    check::pattern(pattern, defines.is_some(), &mut draft.warnings)?;
    draft.warnings.extend(operands.iter().filter_map(|(operand, _)| check::split_name(operand)));
    let scoping = Arc::new(scoping(draft, pattern)?);
    let members = members(draft, &operands)?;
    let mut binder = Binder::new(draft, members);
    binder.pattern =
        Some(PatternNames { key: scoping.key.clone(), context: scoping.context.clone(), picks_run_members: true });

    let conditions = conditions(&mut binder, pattern, &operands)?;
    let tests: Vec<Expr> = conditions.iter().map(|condition| condition.expr.clone()).collect();
    let scope_key = scoping.context.as_ref().map_or(&[][..], |context| &context.key);
    let mut compiler =
        Compiler { binder: &mut binder, key: &scoping.key, scope_key, key_types: vec![None; scoping.key.len()] };
    let (root, outline) = compiler.node(&pattern.root, 0, None, conditions, pattern.report == Report::Unmatched)?;

    let positives = tree::members(&pattern.root, 0);
    let negated: Vec<usize> = (0..operands.len()).filter(|operand| !positives.contains(operand)).collect();
    binder.hidden = Some((negated.clone(), "it is negated, so a match does not have it"));
    binder.pattern.iter_mut().for_each(|names| names.picks_run_members = false);
    let mut condition = rule.condition.as_ref().map(|condition| binder.condition(condition)).transpose()?;
    let (mut output, action) = output(&mut binder, rule, &positives, &scoping.key)?;
    let into = if let Some(Action::Select(projection)) = &rule.action { projection.into.as_ref() } else { defines };
    let produces = into.map(|name| binder.derived_type(name)).transpose()?;
    output.causes = binder.traces(positives.iter().copied(), produces.is_some());

    let reports_once = pattern.report == Report::First && defines.is_none();
    let partitioning = of_rule(&binder, rule, (&tests, negated), reports_once, &output);
    let mut row = Fetches::default();
    output.exprs_mut().chain(&mut condition).for_each(|expr| row.flatten(expr));
    let ancestry = match (binder.uses_ancestry, pattern.root.within) {
        (Some(span), None) => {
            return refuse(span, "`->>` needs a WITHIN, which says how far back it looks");
        }
        (used, within) => used.and(within).map_or(0, |within| within.micros),
    };
    let mut reads: Vec<_> = binder.members.iter().map(|member| member.event_type).collect();
    reads.extend(scoping.context.iter().flat_map(|context| context.triggers()).map(|trigger| trigger.event_type));
    reads.sort_unstable();
    reads.dedup();
    let layouts = reads.iter().map(|id| binder.draft.layout(*id));
    let kept = layouts.map(|layout| (layout.id, layout.fields.len(), layout.keeps_whole)).collect();

    let has_period = scoping.context.is_some() || scoping.interval.is_some();
    let has_timing = has_period || pattern.at.is_some() || pattern.root.within.is_some();
    let uses_time = defines.is_none() || has_timing || matches!(pattern.root.kind, NodeKind::Group(..));
    let needs = Needs { time: false, causes: binder.uses_causes, ancestry };
    let (notes, width) = (notes(rule, &scoping, reports_once), row.0.len());
    let fetch = row.0.into_iter().map(|expr| tree::relocate(expr, &[(positives.clone(), 0)])).collect();
    let (early, hold) = (condition.take_if(|_| reports_once), holding(draft, pattern)?);
    let compiled = RulePlan { root, fetch, reports_once, condition: early, hold, kept, outline, scoping };
    let split = Some(super::split::of_rule(&compiled, &output));
    let plain = Plan::new(Source::Rule(Arc::new(compiled)), reads, width, output);
    Ok(Plan { produces, condition, action, uses_time, needs, partitioning, split, notes, ..plain })
}

fn notes(rule: &ast::Rule, scoping: &Scoping, reports_once: bool) -> Vec<(Stage, String)> {
    let key: Vec<&str> = scoping.key.iter().map(|field| field.dotted.text.as_str()).collect();
    let partitions =
        (!key.is_empty()).then(|| format!("partition table by {}, pushed down to every operand", key.join(", ")));
    let context =
        rule.pattern.context.as_ref().map(|context| format!("state per instance of context {}", context.text));
    let interval = rule.pattern.interval.as_ref().map(|interval| format!("state per period of INTERVAL {interval}"));
    let mut notes: Vec<_> =
        [partitions, context, interval].into_iter().flatten().map(|note| (Stage::From, note)).collect();
    let tested_in = if reports_once { Stage::From } else { Stage::Where };
    notes.extend(rule.condition.as_ref().map(|condition| (tested_in, format!("IF {condition}"))));
    notes.extend(rule.once.as_ref().map(|once| (Stage::Select, format!("ONCE {once}"))));
    if let Some(Action::Call(call)) = &rule.action {
        notes.push((Stage::Listeners, format!("calls {call}")));
    }
    notes
}

fn scoping(draft: &Draft, pattern: &Pattern) -> Planned<Scoping> {
    let context = pattern.context.as_ref().map(|name| {
        let missing = Diagnostic::error(name.span, format!("there is no context `{}`", name.text))
            .help("declare it with CREATE CONTEXT");
        let mut known: Vec<&str> =
            draft.change.contexts.keys().chain(draft.catalog.contexts.keys()).map(String::as_str).collect();
        known.sort_unstable();
        draft.context(name).cloned().ok_or_else(|| missing.suggest(&name.text, known))
    });
    let context = context.transpose()?;
    let mut key: Vec<KeyPath> = Vec::new();
    for field in context.iter().flat_map(|context| &context.key).chain(&pattern.equivalences).chain(&pattern.key) {
        key.extend((!key.iter().any(|known| known.dotted.text == field.dotted.text)).then(|| field.clone()));
    }
    let calendar = draft.catalog.calendar.clone();
    let interval = match &pattern.interval {
        Some(ast::Interval::Dates(from, until)) => {
            date_range(Some(from), Some(until)).map(|(start, end)| Some(Interval::Dates(start, end)))?
        }
        Some(ast::Interval::Month(month)) => Some(Interval::Month(calendar, *month)),
        Some(ast::Interval::Every(length)) => {
            Some(Interval::Every(Timetable::tumbling(calendar, Length::Micros(positive(length)?))))
        }
        None => None,
    };
    let fields: Vec<String> = key.iter().map(ToString::to_string).collect();
    let period = pattern.interval.as_ref().map(ToString::to_string);
    let signature = format!("{:?}", (context.as_ref().map(|context| &context.text), fields, period));
    Ok(Scoping { context, key, interval, signature })
}

fn holding(draft: &Draft, pattern: &Pattern) -> Planned<Holding> {
    Ok(match &pattern.at {
        Some(at) => match parse_time_of_day(&at.text) {
            Some(time) => Holding::Daily(draft.catalog.calendar.clone(), time),
            None => {
                Holding::At(date(at).map_err(|error| error.help("AT takes a date, or a daily time such as '17:00'"))?)
            }
        },
        None if matches!(pattern.mode, Some((Mode::Deferred, _))) => Holding::UntilTerminator,
        None => Holding::None,
    })
}

fn members(draft: &mut Draft, operands: &[(&ast::Operand, bool)]) -> Planned<Vec<Member>> {
    let mut members: Vec<Member> = Vec::new();
    for (operand, is_negated) in operands {
        let type_name = operand.trigger.event_type.clone();
        let aliases = operand.alias.iter().cloned().collect();
        let event_type = draft.read_type(&type_name)?;
        let member = Member { is_run: operand.at_least.is_some(), ..Member::new(aliases, type_name, event_type) };
        let is_nameless = |member: &Member, is_negated: bool| is_negated && member.aliases.is_empty();
        let collides = |(other, (_, other_is_negated)): (&Member, &(_, bool))| {
            !is_nameless(other, *other_is_negated) && other.name().is(&member.name().text)
        };
        if !is_nameless(&member, *is_negated) && members.iter().zip(operands).any(collides) {
            let error =
                Diagnostic::error(member.name().span, format!("two operands are named `{}`", member.name().text));
            return Err(error.help("give each its own alias"));
        }
        members.push(member);
    }
    Ok(members)
}

/// The operands' own conditions and those of `WHERE`, split at `AND`.
fn conditions(binder: &mut Binder, pattern: &Pattern, operands: &[(&ast::Operand, bool)]) -> Planned<Vec<Condition>> {
    let own = operands.iter().enumerate().flat_map(|(number, (operand, _))| {
        operand.trigger.condition.iter().map(move |condition| (Some(number), condition))
    });
    let mut conditions = Vec::new();
    for (owner, written) in own.chain(pattern.conditions.iter().map(|condition| (None, condition))) {
        binder.own = owner;
        for conjunct in written.conjuncts() {
            let expr = binder.condition(conjunct)?;
            let read = expr.columns().into_iter().filter(|column| column.is_operand());
            let operands = read.map(|column| usize::from(column.member)).chain(owner).collect();
            conditions.push(Condition { operands, expr, text: conjunct.to_string(), span: conjunct.span });
            warn_of_unquoted_text(binder, conjunct, owner);
        }
    }
    binder.own = None;
    Ok(conditions)
}

/// The paper writes `Loc=r5` for `Loc = 'r5'`.
fn warn_of_unquoted_text(binder: &mut Binder, conjunct: &ast::Expr, owner: Option<usize>) {
    if let (Some(owner), ast::ExprKind::Binary(_, ast::Operator::Equal, right)) = (owner, &conjunct.kind)
        && let ast::ExprKind::Path(path) = &right.kind
        && let [name] = &path[..]
        && name.text.ends_with(|c: char| c.is_ascii_digit())
        && binder.draft.declares(binder.members[owner].event_type, &name.text).is_none()
    {
        let warning = Diagnostic::warning(name.span, format!("`{}` is read as a field", name.text));
        binder.draft.warnings.push(warning.help(format!("if it is text, write '{}'", name.text)));
    }
}

fn output(
    binder: &mut Binder,
    rule: &ast::Rule,
    positives: &[usize],
    key: &[KeyPath],
) -> Planned<(OutputPlan, Option<Arc<HostFunction>>)> {
    let is_bare = matches!(rule.pattern.root.kind, NodeKind::Operand(_));
    let the_match = |binder: &mut Binder, span: Span| {
        if is_bare {
            return binder.all_fields(0, span);
        }
        let fields = key.iter().enumerate().map(|(slot, field)| Selected {
            value: Typed::unknown(Expr::Column(Column::of(Column::KEY.into(), slot))),
            label: label_of_path(&field.names),
            span,
        });
        let records = positives.iter().map(|operand| {
            Selected::named(binder.whole(*operand), &binder.members[*operand].name().text.clone(), span)
        });
        fields.chain(records).collect()
    };
    let (mut action, mut distinct) = (None, false);
    let selected = match &rule.action {
        None => the_match(binder, rule.pattern.root.span),
        Some(Action::Select(projection)) => {
            distinct = projection.distinct;
            binder.select(projection, the_match)?
        }
        Some(Action::Call(call)) => {
            if call.filter.is_some() || call.over.is_some() || call.ignores_nulls || !call.order_by.is_empty() {
                return refuse(call.name.span, "an action takes only its arguments");
            }
            let config = &binder.draft.catalog.config;
            action = config.actions.iter().rev().find(|action| same_name(&action.name, &call.name.text)).cloned();
            if action.is_none() && !config.accept_any_action {
                let error = Diagnostic::error(call.name.span, format!("there is no action `{}`", call.name.text))
                    .help("register it with `Config::action`");
                return Err(error.suggest(&call.name.text, config.actions.iter().map(|action| &*action.name)));
            }
            let arguments = Typed::unknown(Expr::List(binder.exprs(&call.args)?));
            vec![
                Selected::named(Typed::constant(call.name.text.as_str().into()), "action", call.name.span),
                Selected::named(arguments, "args", call.name.span),
            ]
        }
    };
    let mut output = binder.output(selected)?;
    (output.once, output.distinct) = (binder.once(rule.once.as_ref())?, distinct);
    Ok((output, action))
}
