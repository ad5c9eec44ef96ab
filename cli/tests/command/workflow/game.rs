//! Random BPMN models, each with a token game that plays it by brute force.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

/// The tokens on each flow, and on the flags of the scopes.
type Marking = Vec<u8>;

#[derive(Default)]
struct Firing {
    takes: Vec<usize>,
    gives: Vec<usize>,
    task: Option<usize>,
    /// Scopes.
    clears: Option<usize>,
    awaits: Option<usize>,
}

/// A sequence flow whose target is still to come.
#[derive(Clone, Copy)]
struct Flow {
    place: usize,
    source: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Sequence,
    Choice,
    Optional,
    Parallel,
    Inclusive,
    /// With a task that every round must pass.
    Loop,
    BareLoop,
    LoopTask,
    SubProcess,
    Call,
    Boundary,
    /// A boundary event that does not interrupt. Event sub-processes may then be of that kind too.
    Reminder,
    EventSubProcess,
    Terminate,
    /// A parallel branch with its own end event.
    Offshoot,
    /// One parallel branch waits for the middle of the other.
    Ladder,
    /// Two tokens go down one flow.
    Doubled,
    /// A sub-process with an event of its own, among those of its tasks or in their place.
    Named,
}

#[derive(Default)]
pub struct Game {
    xml: String,
    called: String,
    firings: Vec<Firing>,
    places: usize,
    ids: usize,
    pub tasks: usize,
    pub called_tasks: BTreeSet<usize>,
    scopes: Vec<Range<usize>>,
    scope: usize,
    /// A token that outlives its round would meet the next round's.
    loops: usize,
    shapes: Vec<Shape>,
    rng: Rng,
    pub sketch: String,
}

impl Game {
    pub fn generate(seed: u64, shapes: &[Shape]) -> Self {
        let mut game = Self { rng: Rng::with_seed(seed), shapes: shapes.to_vec(), places: 1, ..Self::default() };
        game.body(0, &[], 3);
        game
    }

    pub fn model(&self) -> String {
        let (namespace, Self { xml, called, .. }) = ("http://www.omg.org/spec/BPMN/20100524/MODEL", self);
        format!(r#"<definitions xmlns="{namespace}"><process id="main">{xml}</process>{called}</definitions>"#)
    }

    fn place(&mut self) -> usize {
        self.places += 1;
        self.places - 1
    }

    fn fire(&mut self, takes: &[usize], gives: &[usize]) -> &mut Firing {
        self.firings.push(Firing { takes: takes.to_vec(), gives: gives.to_vec(), ..Firing::default() });
        self.firings.last_mut().unwrap()
    }

    fn connect(&mut self, Flow { place, source }: Flow, target: usize) {
        self.xml += &format!(r#"<sequenceFlow id="f{place}" sourceRef="n{source}" targetRef="n{target}"/>"#);
    }

    /// `element` has `ID` where its id goes.
    fn node<const OUT: usize>(&mut self, element: &str, incoming: &[Flow]) -> [Flow; OUT] {
        self.ids += 1;
        let id = self.ids;
        self.xml += &element.replacen("ID", &format!(r#"id="n{id}""#), 1);
        incoming.iter().for_each(|flow| self.connect(*flow, id));
        [(); OUT].map(|()| Flow { place: self.place(), source: id })
    }

    fn exclusive<const OUT: usize>(&mut self, incoming: &[Flow]) -> [Flow; OUT] {
        let outgoing = self.node("<exclusiveGateway ID/>", incoming);
        for (from, to) in incoming.iter().flat_map(|from| outgoing.map(|to| (from.place, to.place))) {
            self.fire(&[from], &[to]);
        }
        outgoing
    }

    fn parallel<const OUT: usize>(&mut self, tag: &str, incoming: &[Flow]) -> [Flow; OUT] {
        let outgoing = self.node(&format!("<{tag}Gateway ID/>"), incoming);
        self.fire(&incoming.iter().map(|flow| flow.place).collect::<Vec<_>>(), &outgoing.map(|flow| flow.place));
        outgoing
    }

    /// The task, which is yet to be given its firings, and the flow from it.
    fn bare_task(&mut self, from: Flow, inside: &str) -> (Option<usize>, Flow) {
        self.tasks += 1;
        self.sketch += &format!("t{} ", self.tasks);
        let [to] = self.node(&format!(r#"<task ID name="t{}">{inside}</task>"#, self.tasks), &[from]);
        (Some(self.tasks), to)
    }

    fn task(&mut self, from: Flow) -> Flow {
        let (task, to) = self.bare_task(from, "");
        self.fire(&[from.place], &[to.place]).task = task;
        to
    }

    fn end(&mut self, from: Flow) {
        let [] = self.node("<endEvent ID/>", &[from]);
        self.fire(&[from.place], &[]);
    }

    /// The inside of a process or sub-process. Returns its scope, and the flag that says that it runs.
    fn body(&mut self, entry: usize, exit: &[usize], depth: usize) -> (usize, usize) {
        let (running, is_armed, scope) = (self.place(), self.place(), self.scopes.len());
        let around = (std::mem::replace(&mut self.scope, scope), std::mem::take(&mut self.loops));
        self.scopes.push(0..0);
        let [first] = self.node("<startEvent ID/>", &[]);
        self.fire(&[entry], &[running, is_armed, first.place]);
        let last = self.block(first, depth);
        self.end(last);
        if self.shapes.contains(&Shape::EventSubProcess) && self.rng.u8(..4) == 0 {
            self.event_sub_process(is_armed);
        }
        self.fire(&[running, is_armed], exit).awaits = Some(scope);
        self.fire(&[running], exit).awaits = Some(scope);
        self.scopes[scope] = is_armed..self.places;
        (self.scope, self.loops) = around;
        (scope, running)
    }

    fn event_sub_process(&mut self, is_armed: usize) {
        let (interrupts, scope) = (self.rng.bool() || !self.shapes.contains(&Shape::Reminder), self.scope);
        self.sketch += if interrupts { "| interrupted by " } else { "| meanwhile " };
        let [] = self.node(r#"<subProcess ID triggeredByEvent="true">"#, &[]);
        let [first] = self.node(&format!(r#"<startEvent ID isInterrupting="{interrupts}"/>"#), &[]);
        let (task, last) = self.bare_task(first, "");
        if interrupts {
            let firing = self.fire(&[is_armed], &[last.place]);
            (firing.task, firing.clears) = (task, Some(scope));
        } else {
            self.fire(&[is_armed], &[is_armed, last.place]).task = task;
        }
        let last = if self.rng.bool() { self.task(last) } else { last };
        self.end(last);
        self.xml += "</subProcess>";
    }

    /// Returns the flow from it, its scope, and the flag that says that it runs.
    fn sub_process(&mut self, from: Flow, name: &str, depth: usize) -> (Flow, usize, usize) {
        let [to] = self.node(&format!(r#"<subProcess ID name="{name}">"#), &[]);
        let (scope, running) = self.body(from.place, &[to.place], depth);
        self.xml += "</subProcess>";
        self.connect(from, to.source);
        (to, scope, running)
    }

    fn block(&mut self, from: Flow, depth: usize) -> Flow {
        if depth == 0 || (depth < 3 && self.rng.u8(..4) == 0) {
            return self.task(from);
        }
        let shape = self.shapes[self.rng.usize(..self.shapes.len())];
        self.sketch += &format!("{shape:?}( ");
        let to = self.shaped(shape, from, depth - 1);
        self.sketch += ") ";
        to
    }

    fn shaped(&mut self, shape: Shape, from: Flow, depth: usize) -> Flow {
        match shape {
            Shape::Choice | Shape::Optional => {
                let [one, other] = self.exclusive(&[from]);
                let ends =
                    [self.block(one, depth), if shape == Shape::Choice { self.block(other, depth) } else { other }];
                self.exclusive::<1>(&ends)[0]
            }
            Shape::Parallel | Shape::Inclusive => {
                let tag = if shape == Shape::Parallel { "parallel" } else { "inclusive" };
                let starts: [Flow; 2] = self.parallel(tag, &[from]);
                let ends = starts.map(|start| self.block(start, depth));
                if shape == Shape::Inclusive {
                    // A branch that is not taken is at its end at once.
                    self.fire(&[from.place], &[starts[0].place, ends[1].place]);
                    self.fire(&[from.place], &[starts[1].place, ends[0].place]);
                }
                self.parallel::<1>(tag, &ends)[0]
            }
            Shape::Loop | Shape::BareLoop => self.repeat(from, depth, shape == Shape::Loop),
            Shape::LoopTask => {
                let kinds =
                    [r#"<standardLoopCharacteristics testBefore="true"/>"#, "<multiInstanceLoopCharacteristics/>"];
                let kind = kinds[self.rng.usize(..2)];
                let (task, to) = self.bare_task(from, kind);
                self.fire(&[from.place], &[from.place]).task = task;
                self.fire(&[from.place], &[to.place]);
                to
            }
            Shape::SubProcess => self.sub_process(from, "", depth).0,
            Shape::Call => {
                let (name, first_task) = (format!("p{}", self.ids), self.tasks + 1);
                let [to] = self.node(&format!(r#"<callActivity ID calledElement="{name}"/>"#), &[from]);
                let caller = std::mem::take(&mut self.xml);
                self.body(from.place, &[to.place], depth);
                let inside = std::mem::replace(&mut self.xml, caller);
                self.called += &format!(r#"<process id="{name}">{inside}</process>"#);
                self.called_tasks.extend(first_task..=self.tasks);
                to
            }
            Shape::Boundary => {
                let (to, scope, running) = self.sub_process(from, "", depth);
                let [escape] = self.node(&format!(r#"<boundaryEvent ID attachedToRef="n{}"/>"#, to.source), &[]);
                self.fire(&[running], &[escape.place]).clears = Some(scope);
                let handled = self.task(escape);
                self.exclusive::<1>(&[to, handled])[0]
            }
            Shape::Reminder => {
                let (to, _, running) = self.sub_process(from, "", depth);
                let event = format!(r#"<boundaryEvent ID attachedToRef="n{}" cancelActivity="false"/>"#, to.source);
                let [aside] = self.node(&event, &[]);
                let (task, reminded) = self.bare_task(aside, "");
                self.fire(&[running], &[running, reminded.place]).task = task;
                self.end(reminded);
                to
            }
            Shape::Terminate => {
                let checked = self.task(from);
                let ([stop, to], scope) = (self.exclusive(&[checked]), self.scope);
                let stop = if self.rng.bool() { self.task(stop) } else { stop };
                let [] = self.node("<endEvent ID><terminateEventDefinition/></endEvent>", &[stop]);
                self.fire(&[stop.place], &[]).clears = Some(scope);
                self.block(to, depth)
            }
            Shape::Offshoot if self.loops == 0 => {
                let [aside, to] = self.parallel("parallel", &[from]);
                let aside = self.block(aside, depth);
                self.end(aside);
                self.block(to, depth)
            }
            Shape::Ladder => {
                let [left, right] = self.parallel("parallel", &[from]).map(|start| self.block(start, depth));
                let [left, rung] = self.parallel("parallel", &[left]);
                let [right] = self.parallel("parallel", &[rung, right]);
                let ends = [left, right].map(|start| self.task(start));
                self.parallel::<1>("parallel", &ends)[0]
            }
            Shape::Doubled if self.loops == 0 => {
                let [one, other, to] = self.parallel("parallel", &[from]);
                let ends = [one, other].map(|start| self.task(start));
                let [merged] = self.exclusive(&ends);
                let last = self.task(merged);
                self.end(last);
                self.task(to)
            }
            Shape::Named => {
                self.tasks += 1;
                let (task, inner, is_unshown) = (Some(self.tasks), Flow { place: self.place(), ..from }, self.place());
                self.sketch += &format!("t{}: ", self.tasks);
                let (last, ..) = self.sub_process(inner, &format!("t{}", self.tasks), depth);
                let to = Flow { place: self.place(), ..last };
                self.fire(&[from.place], &[to.place]).task = task;
                self.fire(&[from.place], &[inner.place, is_unshown]);
                let is_shown = self.place();
                self.fire(&[is_unshown], &[is_shown]).task = task;
                self.fire(&[is_unshown], &[is_shown]);
                self.fire(&[last.place, is_shown], &[to.place]);
                to
            }
            Shape::Sequence | Shape::EventSubProcess | Shape::Offshoot | Shape::Doubled => {
                let middle = self.block(from, depth);
                self.block(middle, depth)
            }
        }
    }

    fn repeat(&mut self, from: Flow, depth: usize, has_own_task: bool) -> Flow {
        let [top] = self.exclusive(&[from]);
        let is_at_top = self.rng.bool();
        self.loops += 1;
        let first = if has_own_task && is_at_top { self.task(top) } else { top };
        let last = self.block(first, depth);
        self.loops -= 1;
        let [back, to] = self.exclusive(&[last]);
        self.sketch += "back by ";
        let back = if has_own_task && !is_at_top { self.task(back) } else { back };
        self.connect(back, top.source);
        self.fire(&[back.place], &[top.place]);
        to
    }

    fn after(&self, marking: &Marking, firing: &Firing) -> Option<Marking> {
        if firing.takes.iter().any(|place| marking[*place] == 0) {
            return None;
        }
        let mut next = marking.clone();
        firing.takes.iter().for_each(|place| next[*place] -= 1);
        firing.clears.into_iter().for_each(|scope| next[self.scopes[scope].clone()].fill(0));
        let is_ready =
            firing.awaits.is_none_or(|scope| next[self.scopes[scope].clone()].iter().all(|count| *count == 0));
        firing.gives.iter().for_each(|place| next[*place] += 1);
        is_ready.then_some(next)
    }

    fn start(&self) -> Marking {
        (0..self.places).map(|place| u8::from(place == 0)).collect()
    }

    /// Whether some play shows just these tasks and leaves no token.
    pub fn allows(&self, trace: &[usize]) -> bool {
        let (mut visited, mut unvisited) = (BTreeSet::new(), vec![(0, self.start())]);
        while let Some((shown, marking)) = unvisited.pop() {
            if shown == trace.len() && marking.iter().all(|count| *count == 0) {
                return true;
            }
            let fitting =
                self.firings.iter().filter(|firing| firing.task.is_none_or(|task| trace.get(shown) == Some(&task)));
            let next =
                fitting.filter_map(|firing| Some((shown + firing.task.iter().len(), self.after(&marking, firing)?)));
            unvisited.extend(next.filter(|state| visited.insert(state.clone())));
        }
        false
    }

    /// The tasks of a random play, if it ends soon.
    pub fn play(&self, rng: &mut Rng) -> Option<Vec<usize>> {
        let (mut marking, mut trace) = (self.start(), Vec::new());
        while trace.len() < 16 {
            // What may happen at any moment would otherwise happen at once.
            let is_calm = rng.u8(..6) > 0;
            let is_due = |firing: &&Firing| !is_calm || firing.clears.is_none() || rng.u8(..3) == 0;
            let due: Vec<&Firing> = self.firings.iter().filter(is_due).collect();
            let next: Vec<_> =
                due.iter().filter_map(|firing| Some((firing.task, self.after(&marking, firing)?))).collect();
            if marking.iter().all(|count| *count == 0) {
                return Some(trace);
            }
            let (task, next) = rng.choice(next)?;
            trace.extend(task);
            marking = next;
        }
        None
    }
}
