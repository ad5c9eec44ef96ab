//! Writing a model's rules. The model's texts reach them only quoted, or on one line of a comment.

mod events;
mod limits;
mod sequence;
mod unfinished;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use epl::Span;
use epl::ast::{Duration, Expr, ExprKind, Name};
use lisep_io::printable;

use super::model::{Kind, Log, Model};
use super::net::{Net, Set, Sign};
use super::order::{Order, Region, node_of};

/// In a trace, any activity that is not a step.
const FOREIGN: &str = "(not in the model)";

struct Writer<'a> {
    model: &'a Model,
    net: &'a Net,
    order: &'a Order<'a>,
    log: &'a Log,
    /// As written in a statement.
    case: String,
    /// By node: a step's or a gateway's name in the trace, which no other has.
    labels: Vec<String>,
    /// The event type of each step.
    types: BTreeMap<usize, String>,
    /// The and-joins whose events come exactly when a case passes them.
    seen_joins: BTreeSet<usize>,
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

/// A rule for one way to stray.
struct Fault<'a> {
    pattern: &'a str,
    step: &'a str,
    /// These two are expressions.
    kind: &'a str,
    detail: &'a str,
}

fn labels(model: &Model) -> Vec<String> {
    let traced: Vec<&str> = (model.nodes.iter())
        .filter(|node| node.is_step || node.kind == Kind::Parallel)
        .map(|node| node.name.as_str())
        .collect();
    let is_unique = |name: &str| !name.is_empty() && traced.iter().filter(|other| **other == name).count() < 2;
    let with_id = |name: &str, id: &str| format!("{name} {id}").trim().to_owned();
    let label = |name: &String, id| if is_unique(name) { name.clone() } else { with_id(name, id) };
    model.nodes.iter().map(|node| label(&node.name, &node.id)).collect()
}

/// Of regions with the same doors, or with more, one speaks for all when none of its doors was passed.
fn narrowest<'r>(regions: impl IntoIterator<Item = &'r Region>) -> Vec<&'r Region> {
    let mut kept: Vec<&Region> = Vec::new();
    for region in regions {
        if !kept.iter().any(|other| other.doors.is_subset(&region.doors)) {
            kept.retain(|other| !region.doors.is_subset(&other.doors));
            kept.push(region);
        }
    }
    kept
}

/// The rules, and what could not be translated.
pub fn write(file: &str, model: &Model, net: &Net, log: &Log) -> (String, Vec<String>) {
    let taken =
        ["step", "deviation", &log.event_type.to_lowercase(), &log.case.to_lowercase(), &log.activity.to_lowercase()]
            .map(String::from)
            .into();
    let order = &Order::of(net);
    let (case, labels, omissions) = (name(&log.case), labels(model), model.omissions.clone());
    let (types, seen_joins, lines) = Default::default();
    let mut writer = Writer { model, net, order, log, case, labels, types, seen_joins, taken, lines, omissions };
    writer.comment(&format!("The rules of {file}, written by `lisep workflow`."));
    let holds = if log.has_readers { "reader" } else { "activity's name" };
    writer.comment(&format!(
        "They read {} events, with the case in `{}` and the {holds} in `{}`.",
        log.event_type, log.case, log.activity
    ));
    writer
        .comment(&format!("A case that strays gives a Deviation. Cases are remembered for {}.", duration(log.horizon)));

    writer.events();
    let events_end = writer.lines.len();
    for step in order.steps.ones() {
        let node = node_of(net, step);
        writer.compliance_of(node, |writer| {
            writer.sequence(step);
            writer.overdue(node);
            writer.unfinished(step);
        });
    }
    for node in (0..model.nodes.len()).filter(|node| !model.nodes[*node].is_step) {
        writer.compliance_of(node, |writer| writer.overdue(node));
    }
    writer.section("Parallel branches, each of which must run.", Writer::branches);
    if writer.lines.len() == events_end {
        // Events that no statement reads would be printed.
        writer.heading("The model allows any order of its steps.");
        writer.lines.push("INSERT INTO Deviation SELECT * FROM Step FILTER FALSE;".to_owned());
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

    /// Has no heading if it has no rules.
    fn section(&mut self, heading: &str, write: impl FnOnce(&mut Self)) {
        let before = self.lines.len();
        self.heading(heading);
        write(self);
        if self.lines.len() == before + 2 {
            self.lines.truncate(before);
        }
    }

    fn compliance_of(&mut self, node: usize, write: impl FnOnce(&mut Self)) {
        self.section(&format!("Compliance of \"{}\" ({})", self.labels[node], self.model.nodes[node].id), write);
    }

    fn label(&self, index: usize) -> &str {
        if self.net.moves[index].sign == Sign::Foreign { FOREIGN } else { &self.labels[node_of(self.net, index)] }
    }

    /// The steps among `preferred`, or else among `all`, for a person to read.
    fn either(&self, preferred: &Set, all: &Set) -> String {
        let steps = if preferred.is_disjoint(&self.order.steps) { all } else { preferred };
        steps.intersection(&self.order.steps).map(|step| self.label(step)).collect::<Vec<_>>().join(" or ")
    }

    /// An operand that takes any of these moves.
    fn any(&self, moves: &Set) -> String {
        let mut listed = HashSet::new();
        let labels = moves.ones().map(|index| self.label(index)).filter(|label| listed.insert(*label));
        match &labels.map(quoted).collect::<Vec<_>>()[..] {
            [only] => format!("Step(step = {only})"),
            labels => format!("Step(step IN ({}))", labels.join(", ")),
        }
    }

    /// A part of a `SEQ` with its comma, unless there is nothing to rule out.
    fn none_of(&self, moves: &Set) -> String {
        if moves.is_clear() { String::new() } else { format!("NOT {}, ", self.any(moves)) }
    }

    /// The moves that may lawfully come again among the events of this step, besides what the net says.
    fn echoes(&self, step: usize) -> Set {
        // Readers repeat themselves.
        &self.order.inside[step] | &self.net.some_moves(self.log.has_readers.then_some(step))
    }

    fn deviation(&mut self, Fault { pattern, step, kind, detail }: Fault, test: &str, within: i64) {
        let (case, step) = (&self.case, quoted(step));
        self.lines.push(format!("EVENT EACH {pattern} WHERE [{case}]{test} WITHIN {}", duration(within)));
        self.lines.push(format!(
            "  DO INSERT INTO Deviation SELECT {case} AS {case}, {kind} AS kind, {step} AS step, {detail} AS detail;"
        ));
    }

    fn skipped(&mut self, pattern: &str, step: &str, detail: &str) {
        self.deviation(Fault { pattern, step, kind: "'skipped'", detail }, "", self.log.horizon);
    }
}
