//! Reading BPMN 2.0 into a graph of activities and gateways.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

const NAMESPACE: &str = "http://www.omg.org/spec/BPMN/20100524/MODEL";
const MOST_NODES: usize = 2000;
const DEEPEST: usize = 200;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Activity,
    Parallel,
    Inclusive,
    /// An exclusive or event-based gateway, or an event: the case passes through, along one flow.
    #[default]
    Passage,
}

#[derive(Default)]
pub struct Node {
    pub id: String,
    pub name: String,
    pub kind: Kind,
    pub process: usize,
    pub readers: Vec<String>,
    /// In microseconds.
    pub limit: Option<i64>,
    pub is_gateway: bool,
    pub repeats: bool,
    /// Events can tell that a case has done it.
    pub is_step: bool,
    pub incoming: Vec<usize>,
    pub outgoing: Vec<usize>,
    /// Its boundary events, which are reached from it and from just before it, since it may never finish.
    pub escapes: Vec<usize>,
    /// For a boundary event that does not interrupt, its activity.
    pub runs_beside: Option<usize>,
}

#[derive(Default)]
pub struct Model {
    pub nodes: Vec<Node>,
    /// What has no translation, each with its id.
    pub omissions: Vec<String>,
    /// A terminating end can stop a case anywhere.
    pub can_stop_anywhere: bool,
}

/// `10 min`, or ISO 8601's `PT10M`, in microseconds. Months and years have no fixed length.
pub fn duration(text: &str) -> Option<i64> {
    let text = text.trim().trim_start_matches('=').trim().trim_matches('"');
    let micros = |text: &str| epl::parse_duration(text).ok().map(|duration| duration.as_micros() as i64);
    let Some(iso) = text.strip_prefix('P') else { return micros(text).filter(|micros| *micros > 0) };
    let (days, time) = iso.split_once('T').unwrap_or((iso, ""));
    let parts = |text: &str, units: &[(char, &str, i64)]| {
        let part = |part: &str| {
            units.iter().find_map(|(letter, unit, times)| {
                Some(micros(&format!("{} {unit}", part.strip_suffix(*letter)?))? * times)
            })
        };
        text.split_inclusive(char::is_alphabetic).take(4).map(part).sum::<Option<i64>>()
    };
    let total =
        parts(days, &[('W', "d", 7), ('D', "d", 1)])? + parts(time, &[('H', "h", 1), ('M', "min", 1), ('S', "s", 1)])?;
    micros(&format!("{} ms", total as f64 / 1000.0)).filter(|micros| *micros > 0)
}

type Element<'a> = roxmltree::Node<'a, 'a>;

fn children<'a>(parent: Element<'a>) -> impl Iterator<Item = Element<'a>> {
    parent.children().filter(|child| child.tag_name().namespace() == Some(NAMESPACE))
}

fn child<'a>(parent: Element<'a>, tag: &str) -> Option<Element<'a>> {
    children(parent).find(|child| child.tag_name().name() == tag)
}

fn label(element: Element) -> String {
    element.attribute("name").unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The XML parser recurses, so the depth is measured first.
fn is_too_deep(text: &str) -> bool {
    let (mut parser, mut depth) = (quick_xml::Reader::from_str(text), 0_usize);
    while depth <= DEEPEST {
        match parser.read_event() {
            Ok(quick_xml::events::Event::Start(_)) => depth += 1,
            Ok(quick_xml::events::Event::End(_)) => depth = depth.saturating_sub(1),
            Ok(quick_xml::events::Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
    true
}

pub fn read(text: &str) -> Result<Model> {
    let text = text.trim_start();
    if !text.starts_with('<') || is_too_deep(text) {
        bail!("this is not BPMN: it is not XML, or is nested deeper than {DEEPEST} levels");
    }
    let document = roxmltree::Document::parse(text).map_err(|error| {
        match text.trim_end().ends_with("definitions>") || !text.contains(NAMESPACE) {
            true => anyhow::anyhow!("this is not BPMN: its XML is invalid: {error}"),
            false => anyhow::anyhow!("the file is cut short: {error}"),
        }
    })?;
    let root = document.root_element();
    if !root.has_tag_name((NAMESPACE, "definitions")) {
        bail!("this is not BPMN 2.0: its root is <{}>, not BPMN's <definitions>", root.tag_name().name());
    }
    let mut model = Model::default();
    for (number, process) in children(root).filter(|child| child.tag_name().name() == "process").enumerate() {
        model.read_process(number, process)?;
    }
    for flow in root.descendants().filter(|element| element.has_tag_name((NAMESPACE, "messageFlow"))) {
        model.omit(flow, "each pool is checked on its own");
    }
    Ok(model)
}

impl Model {
    fn omit(&mut self, element: Element, why: &str) {
        let name =
            Some(label(element)).filter(|name| !name.is_empty()).map(|name| format!(" \"{name}\"")).unwrap_or_default();
        self.omissions.push(format!(
            "{} {}{name}: {why}",
            element.tag_name().name(),
            element.attribute("id").unwrap_or("with no id")
        ));
    }

    fn connect(&mut self, from: usize, to: usize) {
        self.nodes[from].outgoing.push(to);
        self.nodes[to].incoming.push(from);
    }

    fn read_process(&mut self, number: usize, process: Element) -> Result<()> {
        let mut ids = HashMap::new();
        for element in children(process) {
            let Some(node) = self.read_node(element) else { continue };
            if ids.insert(node.id.clone(), self.nodes.len()).is_some() || self.nodes.len() >= MOST_NODES {
                bail!(
                    "the id `{}` is used twice, or the model has more elements than the limit of {MOST_NODES}",
                    node.id
                );
            }
            self.nodes.push(Node { process: number, ..node });
        }
        let find = |element: Element, attribute: &str| {
            let (own, id) =
                (element.attribute("id").unwrap_or_default(), element.attribute(attribute).unwrap_or_default());
            let found = ids.get(id).or(id.split_once(':').and_then(|(_, local)| ids.get(local))).copied();
            found.with_context(|| {
                format!(
                    "{} `{own}` is dangling: its {attribute}, `{id}`, is not an element of its process",
                    element.tag_name().name()
                )
            })
        };
        let tagged = |tag: &'static str| children(process).filter(move |element| element.tag_name().name() == tag);
        for flow in tagged("sequenceFlow") {
            self.connect(find(flow, "sourceRef")?, find(flow, "targetRef")?);
        }
        let link = |event: Element| {
            child(event, "linkEventDefinition")
                .map(|link| Some(label(link)).filter(|name| !name.is_empty()).unwrap_or(label(event)))
        };
        for throw in tagged("intermediateThrowEvent").filter(|event| link(*event).is_some()) {
            for catch in tagged("intermediateCatchEvent").filter(|catch| link(*catch) == link(throw)) {
                self.connect(find(throw, "id")?, find(catch, "id")?);
            }
        }
        let mut entries = HashMap::new();
        for boundary in tagged("boundaryEvent") {
            let (event, activity) = (find(boundary, "id")?, find(boundary, "attachedToRef")?);
            let entry = *entries.entry(activity).or_insert_with(|| self.insert_entry(activity));
            for from in [entry, activity] {
                self.nodes[from].escapes.push(event);
                self.nodes[event].incoming.push(from);
            }
            self.nodes[event].runs_beside = (boundary.attribute("cancelActivity") == Some("false")).then_some(activity);
            let Some(timer) = child(boundary, "timerEventDefinition") else { continue };
            match child(timer, "timeDuration").and_then(|given| duration(given.text()?)) {
                Some(limit) => {
                    self.nodes[activity].limit =
                        Some(self.nodes[activity].limit.map_or(limit, |other| other.min(limit)))
                }
                None => {
                    self.omit(boundary, "its timer has no fixed duration, so it gives no time limit; a side file can")
                }
            }
        }
        Ok(())
    }

    /// Puts a passage just before an activity.
    fn insert_entry(&mut self, activity: usize) -> usize {
        let (entry, incoming) = (self.nodes.len(), std::mem::take(&mut self.nodes[activity].incoming));
        for source in &incoming {
            self.nodes[*source]
                .outgoing
                .iter_mut()
                .filter(|target| **target == activity)
                .for_each(|target| *target = entry);
        }
        self.nodes.push(Node { process: self.nodes[activity].process, incoming, ..Node::default() });
        self.connect(entry, activity);
        entry
    }

    fn read_node(&mut self, element: Element) -> Option<Node> {
        let tag = element.tag_name().name();
        let is_container = matches!(tag, "subProcess" | "transaction" | "adHocSubProcess");
        let kind = match tag {
            _ if element.attribute("triggeredByEvent") == Some("true")
                || element.attribute("isForCompensation") == Some("true") =>
            {
                self.omit(element, "it is not part of the flow");
                return None;
            }
            "parallelGateway" => Kind::Parallel,
            "inclusiveGateway" | "complexGateway" => Kind::Inclusive,
            _ if tag == "task" || tag.ends_with("Task") || tag == "callActivity" || is_container => Kind::Activity,
            _ if tag.ends_with("Gateway") || tag.ends_with("Event") => Kind::Passage,
            _ => return None,
        };
        if is_container && children(element).any(|inner| inner.tag_name().name() == "sequenceFlow") {
            self.omit(element, "it is one step, and its contents are not checked");
        } else if kind == Kind::Inclusive {
            self.omit(element, "any of its branches is accepted, whatever their conditions");
        } else if tag.starts_with("intermediate") && child(element, "linkEventDefinition").is_none() {
            self.omit(element, "it is not an activity, so cases pass it unseen");
        }
        self.can_stop_anywhere |= child(element, "terminateEventDefinition").is_some();
        let repeats = children(element).any(|inner| inner.tag_name().name().ends_with("LoopCharacteristics"));
        let id = element.attribute("id").unwrap_or_default().to_owned();
        let mut node =
            Node { id, name: label(element), kind, repeats, is_gateway: tag.ends_with("Gateway"), ..Node::default() };
        self.read_properties(element, &mut node);
        Some(node)
    }

    /// Modelers differ in the element that holds a property, and agree on little more than its attributes.
    fn read_properties(&mut self, element: Element, node: &mut Node) {
        for property in child(element, "extensionElements").iter().flat_map(Element::descendants) {
            let either = |names: [&str; 2]| names.into_iter().find_map(|name| property.attribute(name));
            let (Some(name), Some(value)) = (either(["name", "metaKey"]), either(["value", "metaValue"])) else {
                continue;
            };
            match name.to_lowercase().replace(['_', '-', ' '], "").as_str() {
                "reader" | "readers" => node.readers.extend(
                    value.split([',', ';']).map(str::trim).filter(|reader| !reader.is_empty()).map(str::to_owned),
                ),
                "timelimit" | "limit" => {
                    node.limit = duration(value);
                    if node.limit.is_none() {
                        self.omit(element, &format!("its time limit, `{value}`, is not a duration"));
                    }
                }
                _ => {}
            }
        }
    }

    /// An activity is a step if its events can be told from every other's.
    pub fn choose_steps(&mut self, has_readers: bool) {
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let is_alike = |other: &Node| {
                if has_readers {
                    other.readers.iter().any(|reader| node.readers.contains(reader))
                } else {
                    other.name == node.name
                }
            };
            let flaw = match node.kind {
                Kind::Activity if has_readers && node.readers.is_empty() => "it has no reader",
                Kind::Activity if !has_readers && node.name.is_empty() => "it has no name",
                Kind::Activity
                    if self.nodes.iter().filter(|other| other.kind == Kind::Activity && is_alike(other)).count()
                        > 1 =>
                {
                    "its events are also another activity's"
                }
                kind => {
                    self.nodes[index].is_step = kind == Kind::Activity;
                    continue;
                }
            };
            self.omissions.push(format!("activity {} \"{}\": {flaw}, so cases pass it unseen", node.id, node.name));
        }
    }
}
