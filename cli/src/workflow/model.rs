//! What a BPMN file says, as far as the rules need it.

use std::collections::HashMap;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Activity,
    /// An event sub-process, which the event at its start sets off.
    Handler,
    Parallel,
    Inclusive,
    Complex,
    Exclusive,
    Start,
    Boundary {
        activity: usize,
    },
    Terminate,
    /// An end event that throws an error, or cancels a transaction.
    Failure,
    #[default]
    OtherEvent,
}

/// How often an activity runs each time that a case comes to it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Runs {
    #[default]
    Once,
    Repeatedly {
        at_least_once: bool,
        in_parallel: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Contents {
    #[default]
    None,
    Own(usize),
    /// The body of another process in the file.
    Called(usize),
    /// A call activity or sub-process whose tasks the file does not have.
    Unknown,
}

/// How long a case stays at an event.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wait {
    #[default]
    None,
    /// In microseconds.
    Fixed(i64),
    Unknown,
}

pub struct Flow {
    pub target: usize,
    pub is_conditional: bool,
}

#[derive(Default)]
pub struct Node {
    pub id: String,
    /// On one line, with single spaces.
    pub name: String,
    pub name_as_written: String,
    pub kind: Kind,
    pub readers: Vec<String>,
    /// In microseconds.
    pub limit: Option<i64>,
    pub wait: Wait,
    pub runs: Runs,
    pub contents: Contents,
    pub interrupts: bool,
    /// The error that it throws or catches. An empty one is any error.
    pub error: Option<String>,
    /// Events can tell that a case has done it.
    pub is_step: bool,
    pub incoming: usize,
    pub outgoing: Vec<Flow>,
}

/// The inside of a process or a sub-process.
#[derive(Default)]
pub struct Body {
    pub nodes: Vec<usize>,
    pub is_ad_hoc: bool,
}

#[derive(Default)]
pub struct Model {
    pub nodes: Vec<Node>,
    pub bodies: Vec<Body>,
    /// The body of each.
    pub processes: Vec<usize>,
    /// What has no translation, each with its id.
    pub omissions: Vec<String>,
}

impl Model {
    /// An activity is a step if its events can be told from every other's.
    pub fn choose_steps(&mut self, has_readers: bool) {
        let signs = |node: &Node| match node.kind {
            Kind::Activity | Kind::Handler if has_readers => node.readers.clone(),
            Kind::Activity | Kind::Handler if !node.name.is_empty() => vec![node.name.clone()],
            _ => Vec::new(),
        };
        let mut owners: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, node) in self.nodes.iter().enumerate() {
            signs(node).into_iter().for_each(|sign| owners.entry(sign).or_default().push(index));
        }
        for (index, node) in self.nodes.iter_mut().enumerate() {
            let (signs, is_container) = (signs(node), matches!(node.contents, Contents::Own(_) | Contents::Called(_)));
            let flaw = if signs.iter().flat_map(|sign| &owners[sign]).any(|owner| *owner != index) {
                "its events are also another activity's"
            } else if !signs.is_empty() || is_container || node.kind != Kind::Activity {
                node.is_step = !signs.is_empty();
                continue;
            } else if has_readers {
                "it has no reader"
            } else {
                "it has no name"
            };
            self.omissions.push(format!("activity {} \"{}\": {flaw}, so cases pass it unseen", node.id, node.name));
        }
    }
}

/// The events that the rules read.
pub struct Log {
    pub event_type: String,
    pub case: String,
    /// The field with the reader, or else the activity's name.
    pub activity: String,
    pub has_readers: bool,
    /// How long a case is remembered, in microseconds.
    pub horizon: i64,
}
