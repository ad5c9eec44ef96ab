//! The events of activities and parallel gateways (RTE-CEP's rules 1 to 4), which make up each case's trace.

use super::{FOREIGN, Fault, Writer, duration, name, quoted};
use crate::workflow::model::Node;
use crate::workflow::net::{Set, Sign};
use crate::workflow::order::node_of;

impl Writer<'_> {
    pub(super) fn events(&mut self) {
        let (net, order) = (self.net, self.order);
        self.heading("Activities. Each has an event of its own, and adds a Step to its case's trace.");
        order.steps.ones().for_each(|step| self.activity(step));
        if net.moves.iter().any(|own| own.sign == Sign::Foreign) {
            self.foreign();
        }
        let gateways = (0..net.moves.len()).filter(|index| matches!(net.moves[*index].sign, Sign::Gateway(_)));
        gateways.for_each(|gateway| self.parallel(gateway));
    }

    fn new_type(&mut self, text: &str) -> String {
        let words: Vec<&str> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(12).collect();
        let stem: String =
            if words.is_empty() { "Activity".to_owned() } else { words.join("_").chars().take(100).collect() };
        let mut candidates = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        name(&candidates.find(|candidate| self.taken.insert(candidate.to_lowercase())).unwrap_or_default())
    }

    fn trace(&mut self, label: &str, from: &str) {
        let (case, label) = (&self.case, quoted(label));
        self.lines.push(format!("INSERT INTO Step SELECT {case} AS {case}, {label} AS step FROM {from};"));
    }

    /// The log's activity or reader. A column of names such as `10` is read as numbers.
    fn sign(&self) -> String {
        let mut signs = self.model.nodes.iter().filter(|node| node.is_step).flat_map(|node| match &node.readers[..] {
            [] => std::slice::from_ref(&node.name),
            readers => readers,
        });
        let field = name(&self.log.activity);
        if signs.any(|sign| sign.parse::<f64>().is_ok()) { format!("CAST({field} AS TEXT)") } else { field }
    }

    /// A log may keep a name's line breaks and extra spaces, or have others in their place.
    fn has_name(&self, node: &Node) -> String {
        let field = self.sign();
        if node.name == node.name_as_written {
            return format!("{field} = {}", quoted(&node.name));
        }
        let words: Vec<String> = node.name.split(' ').map(regex::escape).collect();
        format!("{field} REGEXP {}", quoted(&format!(r"^\s*{}\s*$", words.join(r"\s+"))))
    }

    /// RTE-CEP's rules 1 and 2.
    fn activity(&mut self, step: usize) {
        let (node, label, log) = (&self.model.nodes[node_of(self.net, step)], self.label(step).to_owned(), self.log);
        let (own, event_type) = (self.new_type(&label), name(&log.event_type));
        self.types.insert(step, own.clone());
        let field = self.sign();
        let read_by = |reader: &String| format!("{field} = {}", quoted(reader));
        if node.readers.len() < 2 {
            let test = node.readers.first().map_or_else(|| self.has_name(node), read_by);
            self.lines.push(format!("{own} = {event_type}({test});"));
            return self.trace(&label, &own);
        }
        self.comment(&format!("\"{label}\" has several readers, which a case passes in order."));
        let parts: Vec<String> =
            node.readers.iter().map(|reader| self.new_type(&format!("{label} {reader}"))).collect();
        let define = |(part, reader)| format!("{part} = {event_type}({});", read_by(reader));
        self.lines.extend(parts.iter().zip(&node.readers).map(define));
        let (sequence, case) = (parts.join(", "), self.case.clone());
        self.lines.push(format!(
            "{own} = SEQ({sequence}) USE LAST CONSUME DELETE WHERE [{case}] WITHIN {};",
            duration(node.limit.unwrap_or(log.horizon))
        ));
        let Some(limit) = node.limit else { return self.trace(&label, &own) };
        // A pass that takes too long has not been skipped, so the trace goes by the first reader.
        self.trace(&label, &parts[0]);
        let detail = quoted(&format!("not through within {}", duration(limit)));
        let pattern = &format!("SEQ({}, NOT {own})", parts[0]);
        self.deviation(Fault { pattern, step: &label, kind: "'overdue'", detail: &detail }, "", limit);
    }

    fn foreign(&mut self) {
        let steps = self.model.nodes.iter().filter(|node| node.is_step);
        let mut names: Vec<String> =
            steps.flat_map(|node| [&node.name, &node.name_as_written]).map(|name| quoted(name)).collect();
        names.dedup();
        let (event_type, field) = (name(&self.log.event_type), self.sign());
        self.comment("The model does not have the tasks of some activities, so any other task may be one of theirs.");
        self.trace(FOREIGN, &format!("{event_type} FILTER {field} NOT IN ({})", names.join(", ")));
    }

    /// RTE-CEP's rules 3 and 4.
    fn parallel(&mut self, gateway: usize) {
        let (net, steps) = (self.net, &self.order.steps);
        let (own_move, node) = (&net.moves[gateway], &self.model.nodes[node_of(net, gateway)]);
        let joined: Vec<Set> = own_move.inputs.iter().map(|place| &net.seen_before([*place]) & steps).collect();
        let split: Vec<Set> = own_move.outputs.iter().map(|place| &net.seen_after([*place]) & steps).collect();
        let longest = (split.iter().flat_map(Set::ones))
            .map(|step| self.model.nodes[node_of(net, step)].limit)
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.into_iter().max());
        for (branches, is_join) in
            [(joined, true), (split, false)].into_iter().filter(|(branches, _)| branches.len() > 1)
        {
            let count = net.some_moves(branches.iter().flat_map(Set::ones)).count_ones(..);
            if branches.iter().any(Set::is_clear) || count < branches.iter().flat_map(Set::ones).count() || count > 200
            {
                self.omissions.push(format!(
                    "parallelGateway {}: not every branch has steps of its own, so it gets no event",
                    node.id
                ));
                continue;
            }
            let operand = |steps: &Set| {
                let types: Vec<&str> = steps.ones().map(|step| self.types[&step].as_str()).collect();
                if let [only] = types[..] { only.to_owned() } else { format!("OR({})", types.join(", ")) }
            };
            let (operands, mut label) =
                (branches.iter().map(operand).collect::<Vec<_>>().join(", "), self.label(gateway).to_owned());
            let own = self.new_type(&label);
            let (kind, side) = if is_join { ("join", "before") } else { ("split", "after") };
            self.heading(&format!("The and-{kind} {}: all the activities {side} it have happened.", node.id));
            let within = duration(longest.filter(|_| !is_join).unwrap_or(self.log.horizon));
            self.lines.push(format!(
                "{own} = AND({operands}) USE FIRST CONSUME DELETE WHERE [{}] WITHIN {within};",
                self.case
            ));
            if !is_join && own_move.inputs.len() > 1 {
                label += " (split)";
            }
            self.trace(&label, &own);
            self.seen_joins.extend((is_join && self.is_exact(gateway)).then_some(gateway));
        }
    }

    /// Whether each step just before a join sends it one token, and no token is ever left over for another round.
    fn is_exact(&self, join: usize) -> bool {
        let (net, order) = (self.net, self.order);
        let returns = |canceller: &usize| net.beyond(net.moves[*canceller].targets(), |_| true)[join];
        let is_straight = |index: usize| match (&net.moves[index], &net.moves[index].outputs[..]) {
            (own, &[place]) if own.inputs.len() == 1 && own.options.is_empty() && !own.interrupts => {
                net.consumers[place].len() == 1
                    && !net.starts.contains(&own.inputs[0])
                    && !order.beside[place][place]
                    && !order.cancellers[place].iter().any(returns)
            }
            _ => false,
        };
        net.behind(net.moves[join].inputs.clone(), |index| !net.is_seen(index)).ones().all(is_straight)
    }
}
