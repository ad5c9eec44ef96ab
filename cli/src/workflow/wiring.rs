//! BPMN's execution semantics, as moves of a net. Where the model leaves doubt, the net allows more.

use std::collections::HashMap;
use std::ops::Range;

use super::model::{Contents, Kind, Model, Node, Runs, Wait};
use super::net::{Extent, Move, Net, Scope, Set, Sign, reach, set};

/// The places of a scope that is being wired.
#[derive(Clone, Copy)]
struct Frame {
    scope: usize,
    running: usize,
    begin: usize,
    /// Where tokens wait for the others.
    finish: usize,
    exit: usize,
}

struct Wiring<'a> {
    model: &'a Model,
    has_readers: bool,
    moves: Vec<Move>,
    places: usize,
    /// The `running` place of each, and all its places.
    scopes: Vec<(usize, Range<usize>)>,
    extents: Vec<(usize, usize, Range<usize>)>,
    /// A place of each call activity, and the process that it calls.
    calls: Vec<(usize, usize)>,
    /// For each of those, the errors that are caught around it.
    caught_at_calls: Vec<Vec<&'a str>>,
    /// The end events whose errors leave their process, each with that process's scope.
    escaping: Vec<(usize, &'a Node)>,
    /// The errors that are caught around the node that is being wired.
    caught: Vec<&'a str>,
    /// The scope that any other error ends.
    outermost: usize,
}

fn pass(from: usize, to: usize) -> Move {
    Move { inputs: vec![from], outputs: vec![to], ..Move::default() }
}

fn is_caught(end: &Node, caught: &[&str]) -> bool {
    caught.iter().any(|error| error.is_empty() || end.error.as_deref() == Some(*error))
}

/// The first places are each process's entry and exit.
fn doors(process: usize) -> [usize; 2] {
    [2 * process, 2 * process + 1]
}

pub fn wire(model: &Model, has_readers: bool) -> Net {
    let mut wiring = Wiring {
        model,
        has_readers,
        moves: Vec::new(),
        places: 2 * model.processes.len(),
        scopes: Vec::new(),
        extents: vec![(0, 0, 0..0); model.nodes.len()],
        calls: Vec::new(),
        caught_at_calls: Vec::new(),
        escaping: Vec::new(),
        caught: Vec::new(),
        outermost: 0,
    };
    let (starts, wholes): (Vec<usize>, Vec<usize>) = model.processes.iter().map(|body| wiring.process(*body)).unzip();
    let Wiring { moves, places: size, scopes, extents, calls, caught_at_calls, escaping, .. } = wiring;

    let called_from =
        |range: Range<usize>| calls.iter().filter(move |(at, _)| range.contains(at)).map(|(_, called)| *called);
    let sites = |process: usize| calls.iter().filter(|(_, called)| *called == process).count();
    let with_called = |range: &Range<usize>, follows: &dyn Fn(usize) -> bool| -> Set {
        let range_of = |process: usize| scopes[wholes[process]].1.clone();
        let next = |range| called_from(range).filter(|process| follows(*process));
        let called = reach(wholes.len(), next(range.clone()), |process| next(range_of(process)));
        set(size, range.clone().chain(called.ones().flat_map(|process| range_of(process).chain(doors(process)))))
    };
    let scope = |(running, range): &(usize, Range<usize>)| Scope {
        running: *running,
        places: with_called(range, &|_| true),
        own_places: with_called(range, &|process| sites(process) == 1),
    };
    let mut net = Net {
        scopes: scopes.iter().map(scope).collect(),
        extents: (extents.iter())
            .map(|(entry, exit, range)| Extent { entry: *entry, exit: *exit, contents: with_called(range, &|_| true) })
            .collect(),
        running: set(size, scopes.iter().map(|(running, _)| *running)),
        producers: vec![Vec::new(); size],
        consumers: vec![Vec::new(); size],
        starts,
        moves,
    };
    // An error that leaves a called process ends its caller too, unless that catches it.
    for ((_, called), caught) in calls.iter().zip(&caught_at_calls) {
        if escaping.iter().any(|(scope, end)| *scope == wholes[*called] && !is_caught(end, caught)) {
            net.scopes[wholes[*called]].places.insert_range(..);
        }
    }
    for (index, own) in net.moves.iter().enumerate() {
        own.inputs.iter().for_each(|place| net.consumers[*place].push(index));
        own.targets().for_each(|place| net.producers[place].push(index));
    }
    net
}

impl<'a> Wiring<'a> {
    fn place(&mut self) -> usize {
        self.places += 1;
        self.places - 1
    }

    /// Its start, and the scope of all of it. One that is called may also run as a case of its own.
    fn process(&mut self, body: usize) -> (usize, usize) {
        let ([entry, exit], start, running) = (doors(body), self.place(), self.place());
        self.outermost = self.scopes.len();
        self.scopes.push((running, 0..0));
        self.moves.extend([pass(start, entry), Move { inputs: vec![exit], ..Move::default() }]);
        self.body(body, entry, exit);
        self.scopes[self.outermost].1 = running..self.places;
        (start, self.outermost)
    }

    fn scope(&mut self, entry: usize, exit: usize, fill: impl FnOnce(&mut Self, Frame)) -> Frame {
        let (scope, running, begin, finish) = (self.scopes.len(), self.place(), self.place(), self.place());
        let frame = Frame { scope, running, begin, finish, exit };
        self.scopes.push((running, 0..0));
        self.moves.push(Move { outputs: vec![running, begin], ..pass(entry, begin) });
        fill(self, frame);
        self.moves.push(Move { inputs: vec![running, finish], ends: Some(scope), ..pass(finish, exit) });
        self.scopes[scope].1 = running..self.places;
        frame
    }

    /// What may happen at any moment while a scope runs: once if it interrupts, else any number of times.
    fn set_off(&mut self, frame: Frame, target: usize, interrupts: bool, wait: Wait) {
        let outputs = if interrupts { vec![target] } else { vec![frame.running, target] };
        let ends = interrupts.then_some(frame.scope);
        self.moves.push(Move { outputs, ends, interrupts, wait, ..pass(frame.running, target) });
    }

    fn catching(&mut self, catchers: &[usize], wire: impl FnOnce(&mut Self)) {
        let (model, around) = (self.model, self.caught.len());
        let catchers = catchers.iter().map(|node| &model.nodes[*node]).filter(|node| node.interrupts);
        self.caught.extend(catchers.filter_map(|node| node.error.as_deref()));
        wire(self);
        self.caught.truncate(around);
    }

    fn body(&mut self, body: usize, entry: usize, exit: usize) {
        let model = self.model;
        let handlers = model.bodies[body].nodes.iter().filter(|node| model.nodes[**node].kind == Kind::Handler);
        let (interrupting, beside): (Vec<usize>, Vec<usize>) =
            handlers.partition(|node| model.nodes[**node].interrupts);
        let handle = |wiring: &mut Self, frame: Frame, node: usize, exit: usize| {
            let entry = wiring.place();
            wiring.set_off(frame, entry, model.nodes[node].interrupts, Wait::Unknown);
            wiring.activity(node, entry, exit, &[]);
        };
        let frame = self.scope(entry, exit, |wiring, frame| {
            wiring.catching(&interrupting, |wiring| {
                wiring.flow(body, frame);
                beside.into_iter().for_each(|node| handle(wiring, frame, node, frame.finish));
            });
        });
        interrupting.into_iter().for_each(|node| handle(self, frame, node, exit));
    }

    fn flow(&mut self, body: usize, frame: Frame) {
        let (model, is_ad_hoc) = (self.model, self.model.bodies[body].is_ad_hoc);
        let all = model.bodies[body].nodes.iter().copied();
        let nodes: Vec<usize> = all.filter(|node| model.nodes[*node].kind != Kind::Handler).collect();
        let mut gates = HashMap::new();
        for &index in &nodes {
            let node = &model.nodes[index];
            let count = if matches!(node.kind, Kind::Parallel | Kind::Inclusive) { node.incoming.max(1) } else { 1 };
            gates.insert(index, (0..count).map(|_| self.place()).collect::<Vec<_>>());
        }
        self.begin(&nodes, &gates, frame, is_ad_hoc);
        let mut arrivals = HashMap::new();
        for &index in &nodes {
            let (node, mut onward) = (&model.nodes[index], Move { inputs: gates[&index].clone(), ..Move::default() });
            for flow in &node.outgoing {
                let (gate, arrival) = (&gates[&flow.target], arrivals.entry(flow.target).or_insert(0));
                let is_option = match node.kind {
                    Kind::Parallel | Kind::Exclusive => false,
                    Kind::Inclusive | Kind::Complex => true,
                    _ => flow.is_conditional,
                };
                if is_option { &mut onward.options } else { &mut onward.outputs }.push(gate[*arrival % gate.len()]);
                *arrival += 1;
            }
            onward.outputs.extend(node.outgoing.is_empty().then_some(frame.finish));
            if node.kind == Kind::Activity {
                let is_attached = |other: &&usize| model.nodes[**other].kind == Kind::Boundary { activity: index };
                let events: Vec<_> = nodes.iter().filter(is_attached).map(|event| (*event, gates[event][0])).collect();
                onward.inputs = vec![self.place()];
                self.activity(index, gates[&index][0], onward.inputs[0], &events);
                self.moves.extend(is_ad_hoc.then(|| pass(onward.inputs[0], frame.finish)));
            }
            self.leave(index, onward, frame);
        }
    }

    /// Start events are alternatives, and whatever else no flow leads to starts with them.
    fn begin(&mut self, nodes: &[usize], gates: &HashMap<usize, Vec<usize>>, frame: Frame, is_ad_hoc: bool) {
        let kind = |node: &usize| self.model.nodes[*node].kind;
        let is_first =
            |node: &usize| self.model.nodes[*node].incoming == 0 && !matches!(kind(node), Kind::Boundary { .. });
        let (events, others): (Vec<usize>, Vec<usize>) =
            nodes.iter().copied().filter(is_first).partition(|node| kind(node) == Kind::Start);
        let are_activities = others.iter().all(|node| kind(node) == Kind::Activity);
        let [events, others] =
            [events, others].map(|nodes| nodes.iter().map(|node| gates[node][0]).collect::<Vec<_>>());
        let beginning = Move { inputs: vec![frame.begin], ..Move::default() };
        if events.is_empty() && others.is_empty() {
            let anywhere = nodes.iter().map(|node| gates[node][0]).chain([frame.finish]);
            self.moves.extend(anywhere.map(|place| pass(frame.begin, place)));
        } else if is_ad_hoc {
            for place in [events, others].concat() {
                self.moves.push(pass(frame.begin, place));
                self.set_off(frame, place, false, Wait::Unknown);
            }
        } else if !events.is_empty() {
            let with = |event: usize| Move { options: [&[event], &others[..]].concat(), ..beginning.clone() };
            self.moves.extend(events.into_iter().map(with));
        } else if are_activities {
            self.moves.push(Move { outputs: others, ..beginning });
        } else {
            self.moves.push(Move { options: others, ..beginning });
        }
    }

    /// `onward` takes the node's token along all its flows.
    fn leave(&mut self, index: usize, onward: Move, frame: Frame) {
        let (node, gate) = (&self.model.nodes[index], onward.inputs[0]);
        let ending = |scope, outputs| Move { ends: Some(scope), interrupts: true, outputs, ..pass(gate, gate) };
        match node.kind {
            Kind::Exclusive => self.moves.extend(onward.outputs.iter().map(|place| pass(gate, *place))),
            Kind::Parallel => self.moves.push(Move { sign: Sign::Gateway(index), ..onward }),
            Kind::Inclusive => self.moves.push(Move { needs_any: true, ..onward }),
            // Its condition may swallow any token.
            Kind::Complex if node.incoming > 1 => self.moves.extend([onward, pass(gate, frame.finish)]),
            Kind::Terminate => self.moves.push(ending(frame.scope, vec![frame.exit])),
            // The token stays until the catching event, which may come at any moment, takes it away.
            Kind::Failure if is_caught(node, &self.caught) => {}
            Kind::Failure => {
                self.escaping.push((self.outermost, node));
                self.moves.push(ending(self.outermost, Vec::new()));
            }
            Kind::OtherEvent => self.moves.push(Move { wait: node.wait, ..onward }),
            _ => self.moves.push(onward),
        }
    }

    /// An activity's event may mark its start or its end, so a boundary event may come before or after it.
    fn activity(&mut self, node: usize, entry: usize, exit: usize, boundary_events: &[(usize, usize)]) {
        (self.extents[node].0, self.extents[node].1) = (entry, exit);
        if boundary_events.is_empty() {
            return self.rounds(node, entry, exit);
        }
        self.scope(entry, exit, |wiring, frame| {
            let events: Vec<usize> = boundary_events.iter().map(|(event, _)| *event).collect();
            wiring.catching(&events, |wiring| wiring.rounds(node, frame.begin, frame.finish));
            for (event, gate) in boundary_events {
                let event = &wiring.model.nodes[*event];
                wiring.set_off(frame, *gate, event.interrupts, event.wait);
            }
        });
    }

    fn rounds(&mut self, node: usize, entry: usize, exit: usize) {
        let Runs::Repeatedly { at_least_once, in_parallel } = self.model.nodes[node].runs else {
            return self.round(node, entry, exit);
        };
        self.moves.extend((!at_least_once).then(|| pass(entry, exit)));
        if in_parallel && self.model.nodes[node].contents != Contents::None {
            self.scope(entry, exit, |wiring, frame| {
                wiring.set_off(frame, frame.begin, false, Wait::Unknown);
                wiring.round(node, frame.begin, frame.finish);
            });
        } else {
            let (again, done) = (self.place(), self.place());
            self.moves.extend([pass(entry, again), pass(done, again), pass(done, exit)]);
            self.round(node, again, done);
        }
    }

    /// A log may show an activity that has tasks inside by its own name, or by theirs.
    fn round(&mut self, index: usize, entry: usize, exit: usize) {
        let (node, first) = (&self.model.nodes[index], self.places);
        let contents = match node.contents {
            Contents::Unknown if self.has_readers || !node.is_step || node.kind == Kind::Handler => Contents::None,
            Contents::Own(body) | Contents::Called(body) if node.is_step && !self.shows_tasks(body) => Contents::None,
            contents => contents,
        };
        let has_shared_events = if self.has_readers { !node.readers.is_empty() } else { !node.name.is_empty() };
        if node.is_step {
            self.moves.push(Move { sign: Sign::Step(index), ..pass(entry, exit) });
        } else if contents == Contents::None || has_shared_events {
            self.moves.push(Move { wait: Wait::Unknown, ..pass(entry, exit) });
        }
        match contents {
            Contents::None => {}
            Contents::Own(body) => self.body(body, entry, exit),
            Contents::Called(process) => {
                self.calls.push((self.places, process));
                self.caught_at_calls.push(self.caught.clone());
                self.call(entry, doors(process), exit);
            }
            Contents::Unknown => {
                let (before, after) = (self.place(), self.place());
                self.moves.push(Move { sign: Sign::Foreign, ..pass(before, after) });
                self.call(entry, [before, after], exit);
            }
        }
        self.extents[index].2 = first..self.places;
    }

    /// What is called may have other callers, so this one keeps a token to say where to return.
    fn call(&mut self, entry: usize, [before, after]: [usize; 2], exit: usize) {
        let (waiting, back) = (self.place(), self.place());
        self.moves.push(Move { outputs: vec![waiting, before], ..pass(entry, before) });
        self.moves.extend([pass(after, back), Move { inputs: vec![waiting, back], ..pass(back, exit) }]);
    }

    fn shows_tasks(&self, body: usize) -> bool {
        let shows =
            |node: &Node| node.is_step || matches!(node.contents, Contents::Own(inner) if self.shows_tasks(inner));
        !self.has_readers || self.model.bodies[body].nodes.iter().any(|node| shows(&self.model.nodes[*node]))
    }
}
