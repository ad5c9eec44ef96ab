//! The way up from one leaf, worked out beforehand for an event that enters there alone.

use epl::ast::Use;

use super::graph::Graph;
use super::group::{BufferId, Group, NodeId};

#[derive(Clone, Default)]
pub struct Way {
    /// The nodes above the leaf, ascending.
    pub stops: Vec<Stop>,
    /// Something looks for the event among the instances that the leaf has made.
    pub lists_event: bool,
}

#[derive(Clone)]
pub struct Stop {
    pub node: NodeId,
    pub within: Option<i64>,
    pub kind: StopKind,
}

#[derive(Clone)]
#[repr(u8)]
pub enum StopKind {
    /// Only the event itself arrives, in one positive part, and unless it completes a match it just waits.
    Waiting(Waiting),
    /// Only the event itself arrives, in these positive parts.
    Direct(Box<[usize]>),
    /// The event arrives in a negated part, in an `OR`, or beside matches of the nodes below.
    Mixed,
    /// Only matches of the nodes below arrive.
    Above,
}

#[derive(Clone)]
pub struct Waiting {
    pub place: usize,
    /// The buffers that must all hold something for a match. `None` if an arrival here completes nothing.
    pub needed: Option<Box<[BufferId]>>,
    /// `None` if the part has no buffer, or shares one.
    pub buffer: Option<BufferId>,
    pub keeps_newest: Option<usize>,
}

impl Way {
    pub fn from(leaf: NodeId, graph: &Graph) -> Self {
        let own = &graph.nodes[leaf];
        let stop = |&id: &NodeId| {
            let node = &graph.nodes[id];
            let (children, group) = (node.children(), node.group());
            let places: Box<[usize]> = (0..children.len()).filter(|part| children[*part] == leaf).collect();
            let is_alone = children.iter().all(|child| *child == leaf || own.upward.binary_search(child).is_err());
            let kind = match group.filter(|group| is_alone && places.iter().all(|place| *place < group.spec.positives))
            {
                _ if places.is_empty() => StopKind::Above,
                Some(group) => Waiting::of(group, &places, graph).map_or(StopKind::Direct(places), StopKind::Waiting),
                None => StopKind::Mixed,
            };
            Stop { node: id, within: group.and_then(|group| group.spec.within), kind }
        };
        let stops: Vec<_> = own.upward.iter().filter(|_| own.children().is_empty()).skip(1).map(stop).collect();
        let is_read = stops.iter().any(|stop| matches!(stop.kind, StopKind::Mixed));
        Self { lists_event: is_read || !own.root_of.is_empty() || !own.feeds.is_empty(), stops }
    }
}

impl Waiting {
    fn of(group: &Group, places: &[usize], graph: &Graph) -> Option<Self> {
        let (&[place], spec) = (places, &group.spec) else { return None };
        let is_watched = group.watched.is_some() && place == 0;
        let needed = group.searches[place]
            .as_ref()
            .and_then(|search| search.steps.iter().map(|step| group.buffers[step.part]).collect());
        let buffer = group.buffers[place].filter(|buffer| !graph.buffers[*buffer].is_shared);
        let just_waits = spec.using != Use::Next && !is_watched && spec.capacity == group.keeps_newest;
        just_waits.then_some(Self { place, needed, buffer, keeps_newest: group.keeps_newest })
    }
}
