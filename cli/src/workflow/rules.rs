//! Writing a model's rules. The model's texts reach them only quoted, or on one line of a comment.

use std::collections::{BTreeMap, HashSet};

use epl::Span;
use epl::ast::{Duration, Expr, ExprKind, Name};

use super::Log;
use super::bpmn::{Kind, Model};
use super::order::{Order, Set};
use crate::output::printable;

struct Writer<'a> {
    model: &'a Model,
    order: Order<'a>,
    log: &'a Log,
    /// As written in a statement.
    case: String,
    /// The event type of each step and of each translated gateway.
    types: BTreeMap<usize, String>,
    taken: HashSet<String>,
    lines: Vec<String>,
    omissions: Vec<String>,
}

fn name(text: &str) -> String {
    Name { text: text.to_owned(), span: Span::default() }.to_string()
}

fn quoted(text: &str) -> String {
    Expr { kind: ExprKind::Text(text.to_owned()), span: Span::default() }.to_string()
}

fn duration(micros: i64) -> Duration {
    Duration { micros, span: Span::default() }
}

/// The rules, and what could not be translated.
pub fn write(file: &str, model: &Model, log: &Log) -> (String, Vec<String>) {
    let taken =
        ["step", "deviation", &log.event_type.to_lowercase(), &log.case.to_lowercase(), &log.activity.to_lowercase()]
            .map(String::from)
            .into();
    let (types, lines, omissions) = (BTreeMap::new(), Vec::new(), model.omissions.clone());
    let mut writer =
        Writer { model, order: Order::of(model), log, case: name(&log.case), types, taken, lines, omissions };
    writer.comment(&format!("The rules of {file}, written by `lisep workflow`."));
    let holds = if log.has_readers { "reader" } else { "activity's name" };
    writer.comment(&format!(
        "They read {} events, with the case in `{}` and the {holds} in `{}`.",
        log.event_type, log.case, log.activity
    ));
    writer
        .comment(&format!("A case that strays gives a Deviation. Cases are remembered for {}.", duration(log.horizon)));

    let steps: Vec<usize> = writer.order.steps().collect();
    writer.heading("Activities. Each has an event of its own, and adds a Step to its case's trace.");
    steps.iter().for_each(|step| writer.activity(*step));
    (0..model.nodes.len())
        .filter(|node| model.nodes[*node].kind == Kind::Parallel)
        .for_each(|gateway| writer.parallel(gateway));
    for step in steps {
        writer.heading(&format!("Compliance of \"{}\" ({})", writer.label(step), model.nodes[step].id));
        writer.skipped(step);
        writer.out_of_order(step);
        writer.overdue(step);
        writer.unfinished(step);
    }
    if !writer.omissions.is_empty() {
        writer.heading("Not translated:");
        writer.omissions.clone().iter().for_each(|omission| writer.comment(omission));
    }
    (writer.lines.join("\n") + "\n", writer.omissions)
}

impl Writer<'_> {
    fn comment(&mut self, text: &str) {
        self.lines.push(format!("-- {}", printable(text)));
    }

    fn heading(&mut self, text: &str) {
        self.lines.push(String::new());
        self.comment(text);
    }

    /// A step's or a gateway's name in the trace, which no other has.
    fn label(&self, node: usize) -> String {
        let own = &self.model.nodes[node];
        let is_shared = self
            .model
            .nodes
            .iter()
            .filter(|other| other.name == own.name && (other.is_step || other.kind == Kind::Parallel))
            .count()
            > 1;
        if own.name.is_empty() || is_shared {
            format!("{} {}", own.name, own.id).trim().to_owned()
        } else {
            own.name.clone()
        }
    }

    fn labels(&self, steps: &Set) -> String {
        steps.iter().map(|step| self.label(*step)).collect::<Vec<_>>().join(" or ")
    }

    fn new_type(&mut self, text: &str) -> String {
        let words: Vec<&str> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(12).collect();
        let stem: String =
            if words.is_empty() { "Activity".to_owned() } else { words.join("_").chars().take(100).collect() };
        let mut candidates = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        name(&candidates.find(|candidate| self.taken.insert(candidate.to_lowercase())).unwrap_or_default())
    }

    fn trace(&mut self, node: usize, from: &str) {
        self.lines.push(format!(
            "INSERT INTO Step SELECT {} AS {0}, {} AS step FROM {from};",
            self.case,
            quoted(&self.label(node))
        ));
    }

    /// An operand that takes any of these steps.
    fn any(&self, steps: &Set) -> String {
        let labels: Vec<String> = steps.iter().map(|step| quoted(&self.label(*step))).collect();
        if let [only] = &labels[..] {
            format!("Step(step = {only})")
        } else {
            format!("Step(step IN ({}))", labels.join(", "))
        }
    }

    /// `kind` and `detail` are expressions.
    fn deviation(&mut self, pattern: &str, within: i64, step: &str, kind: &str, detail: &str) {
        let (case, step) = (&self.case, quoted(step));
        self.lines.push(format!("EVENT EACH {pattern} WHERE [{case}] WITHIN {}", duration(within)));
        self.lines.push(format!(
            "  DO INSERT INTO Deviation SELECT {case} AS {case}, {kind} AS kind, {step} AS step, {detail} AS detail;"
        ));
    }

    /// RTE-CEP's rules 1 and 2.
    fn activity(&mut self, step: usize) {
        let (node, label) = (&self.model.nodes[step], self.label(step));
        let own = self.new_type(&label);
        self.types.insert(step, own.clone());
        let log = self.log;
        let seen_as = |value: &str| format!("{}({} = {})", name(&log.event_type), name(&log.activity), quoted(value));
        if node.readers.len() < 2 {
            self.lines.push(format!("{own} = {};", seen_as(node.readers.first().unwrap_or(&node.name))));
            return self.trace(step, &own);
        }
        self.comment(&format!("\"{label}\" has several readers, which a case passes in order."));
        let parts: Vec<String> =
            node.readers.iter().map(|reader| self.new_type(&format!("{label} {reader}"))).collect();
        self.lines
            .extend(parts.iter().zip(&node.readers).map(|(part, reader)| format!("{part} = {};", seen_as(reader))));
        let (sequence, case) = (parts.join(", "), self.case.clone());
        self.lines.push(format!(
            "{own} = SEQ({sequence}) USE LAST CONSUME DELETE WHERE [{case}] WITHIN {};",
            duration(node.limit.unwrap_or(log.horizon))
        ));
        let Some(limit) = node.limit else { return self.trace(step, &own) };
        // A pass that takes too long has not been skipped, so the trace goes by the first reader.
        self.trace(step, &parts[0]);
        let detail = quoted(&format!("not through within {}", duration(limit)));
        self.deviation(&format!("SEQ({}, NOT {own})", parts[0]), limit, &label, "'overdue'", &detail);
    }

    /// RTE-CEP's rules 3 and 4.
    fn parallel(&mut self, gateway: usize) {
        let node = &self.model.nodes[gateway];
        let joined: Vec<Set> = node.incoming.iter().map(|source| self.order.steps_at_or_before(&[*source])).collect();
        let split: Vec<Set> = node.outgoing.iter().map(|target| self.order.steps_at_or_after(*target)).collect();
        let longest = split
            .iter()
            .flatten()
            .map(|step| self.model.nodes[*step].limit)
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.into_iter().max());
        for (branches, is_join) in
            [(joined, true), (split, false)].into_iter().filter(|(branches, _)| branches.len() > 1)
        {
            let all: Set = branches.iter().flatten().copied().collect();
            if branches.iter().any(Set::is_empty) || all.len() < branches.iter().map(Set::len).sum() || all.len() > 200
            {
                self.omissions.push(format!(
                    "parallelGateway {}: not every branch has steps of its own, so it gets no event",
                    node.id
                ));
                continue;
            }
            let operand = |steps: &Set| {
                let types: Vec<&str> = steps.iter().map(|step| self.types[step].as_str()).collect();
                if let [only] = types[..] { only.to_owned() } else { format!("OR({})", types.join(", ")) }
            };
            let (operands, own) =
                (branches.iter().map(operand).collect::<Vec<_>>().join(", "), self.new_type(&self.label(gateway)));
            self.heading(&format!(
                "The and-{} {}: all the activities {} it have happened.",
                if is_join { "join" } else { "split" },
                node.id,
                if is_join { "before" } else { "after" }
            ));
            let within = duration(longest.filter(|_| !is_join).unwrap_or(self.log.horizon));
            self.lines.push(format!(
                "{own} = AND({operands}) USE FIRST CONSUME DELETE WHERE [{}] WITHIN {within};",
                self.case
            ));
            self.trace(gateway, &own);
            self.types.extend(is_join.then_some((gateway, own)));
        }
    }

    fn skipped(&mut self, step: usize) {
        let (own, detail) = (self.any(&[step].into()), quoted(&format!("missing before {}", self.label(step))));
        for needed in self.order.prerequisites(step) {
            // A step that comes only after this one, round a loop, is not what a case has skipped.
            let first_time: Set =
                needed.iter().copied().filter(|other| !self.order.is_ahead(step, *other) && *other != step).collect();
            let missing = self.labels(if first_time.is_empty() { &needed } else { &first_time });
            self.deviation(
                &format!("SEQ(NOT {}, {own} here)", self.any(&needed)),
                self.log.horizon,
                &missing,
                "'skipped'",
                &detail,
            );
        }
    }

    /// Of the steps that do not run beside this one, the last before it must be one that leads to it.
    fn out_of_order(&mut self, step: usize) {
        let (leading, later) =
            (self.order.steps_at_or_before(&self.model.nodes[step].incoming), self.order.later_steps(step));
        // Readers repeat themselves.
        let is_lawful = |other: &usize| {
            leading.contains(other)
                || self.order.may_interleave(*other, step)
                || (*other == step && self.log.has_readers)
        };
        let (earlier, wrong): (Set, Set) =
            self.order.steps().filter(|other| !is_lawful(other)).partition(|other| self.order.is_ahead(*other, step));
        let (own, label, horizon) = (self.any(&[step].into()), self.label(step), self.log.horizon);
        let unless = if leading.is_empty() { String::new() } else { format!(" NOT {},", self.any(&leading)) };
        if !wrong.is_empty() {
            let kind = if wrong.contains(&step) {
                "CASE WHEN other.step = here.step THEN 'repeated' ELSE 'out of order' END"
            } else {
                "'out of order'"
            };
            self.deviation(
                &format!("SEQ({} other,{unless} {own} here)\n  USE LAST", self.any(&wrong)),
                horizon,
                &label,
                kind,
                "'after ' || other.step",
            );
        }
        let in_its_loop = &earlier & &later;
        if !in_its_loop.is_empty() && !leading.is_empty() {
            let pattern = format!(
                "SEQ({} earlier, {} again,{unless} {own} here)\n  USE LAST",
                self.any(&leading),
                self.any(&in_its_loop)
            );
            self.deviation(
                &pattern,
                horizon,
                &self.labels(&leading),
                "'skipped'",
                &quoted(&format!("missing before {label}, on another round")),
            );
        }
    }

    /// An activity with one event has its time counted from the step before it.
    fn overdue(&mut self, step: usize) {
        let node = &self.model.nodes[step];
        let Some(limit) = node.limit.filter(|_| node.readers.len() < 2) else { return };
        let mut source = step;
        while let [only] = self.model.nodes[source].incoming[..]
            && (source == step || !self.types.contains_key(&source))
            && !self.order.is_ahead(source, only)
            && only != source
        {
            source = only;
        }
        let leading = self.order.steps_at_or_before(&node.incoming);
        let starts: Set = match self.order.prerequisites(step).len() {
            2.. => Some(source).filter(|join| self.types.contains_key(join) && *join != step).into_iter().collect(),
            _ => leading.iter().copied().filter(|before| !self.order.can_end_after(*before)).collect(),
        };
        if starts.is_empty() {
            return self.omissions.push(format!(
                "the time limit of activity {} \"{}\": no step is sure to start its time",
                node.id, node.name
            ));
        }
        // The case may lawfully take another way.
        let ways = leading
            .iter()
            .flat_map(|before| &self.model.nodes[*before].outgoing)
            .flat_map(|next| self.order.steps_at_or_after(*next));
        let is_escape =
            |other: usize| node.escapes.iter().any(|escape| self.order.steps_at_or_after(*escape).contains(&other));
        let ends: Set =
            ways.filter(|other| !self.order.may_interleave(*other, step) && !is_escape(*other)).chain([step]).collect();
        let detail = quoted(&format!("not within {} of the step before", duration(limit)));
        self.deviation(
            &format!("SEQ({} started, NOT {})", self.any(&starts), self.any(&ends)),
            limit,
            &self.label(step),
            "'overdue'",
            &detail,
        );
    }

    /// A skipped last step shows only when the case goes quiet.
    fn unfinished(&mut self, step: usize) {
        let later = self.order.later_steps(step);
        if !(self.model.can_stop_anywhere || self.order.can_end_after(step) || later.is_empty()) {
            let next: Set =
                self.model.nodes[step].outgoing.iter().flat_map(|next| self.order.steps_at_or_after(*next)).collect();
            let (pattern, detail) = (
                format!("SEQ({} here, NOT {})", self.any(&[step].into()), self.any(&later)),
                format!("nothing followed {}", self.label(step)),
            );
            self.deviation(&pattern, self.log.horizon, &self.labels(&next), "'skipped'", &quoted(&detail));
        }
    }
}
