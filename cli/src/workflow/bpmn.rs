//! Reading BPMN 2.0 into a model.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};

use super::model::{Body, Contents, Flow, Kind, Model, Node, Runs, Wait};

const NAMESPACE: &str = "http://www.omg.org/spec/BPMN/20100524/MODEL";
const MOST_NODES: usize = 2000;
const DEEPEST: usize = 200;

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

fn tagged<'a>(parent: Element<'a>, tag: &'static str) -> impl Iterator<Item = Element<'a>> {
    children(parent).filter(move |child| child.tag_name().name() == tag)
}

/// A schema boolean, if it is given.
fn flag(element: Element, attribute: &str) -> Option<bool> {
    element.attribute(attribute).map(|value| matches!(value.trim(), "true" | "1"))
}

/// A reference may have a namespace prefix.
fn look_up(ids: &HashMap<String, usize>, id: &str) -> Option<usize> {
    ids.get(id).or(id.split_once(':').and_then(|(_, local)| ids.get(local))).copied()
}

pub fn on_one_line(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn label(element: Element) -> String {
    on_one_line(element.attribute("name").unwrap_or_default())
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
    let mut reader = Reader::default();
    let processes: Vec<Element> = tagged(root, "process").collect();
    for process in &processes {
        let body = reader.new_body(*process);
        reader.model.processes.push(body);
        reader.callable.extend(process.attribute("id").filter(|_| has_flow(*process)).map(|id| (id.to_owned(), body)));
    }
    for (body, process) in processes.into_iter().enumerate() {
        reader.read_body(body, process)?;
    }
    for flow in root.descendants().filter(|element| element.has_tag_name((NAMESPACE, "messageFlow"))) {
        reader.omit(flow, "each pool is checked on its own");
    }
    Ok(reader.model)
}

fn kind_of(element: Element) -> Option<Kind> {
    let (tag, has) = (element.tag_name().name(), |tag| child(element, tag).is_some());
    Some(match tag {
        "subProcess" if flag(element, "triggeredByEvent") == Some(true) => Kind::Handler,
        "task" | "callActivity" | "subProcess" | "transaction" | "adHocSubProcess" => Kind::Activity,
        "parallelGateway" => Kind::Parallel,
        "inclusiveGateway" => Kind::Inclusive,
        "complexGateway" => Kind::Complex,
        "eventBasedGateway" if element.attribute("eventGatewayType") == Some("Parallel") => Kind::Inclusive,
        "exclusiveGateway" | "eventBasedGateway" => Kind::Exclusive,
        "startEvent" => Kind::Start,
        "endEvent" if has("terminateEventDefinition") => Kind::Terminate,
        "endEvent" if error_of(element).is_some() => Kind::Failure,
        _ if tag.ends_with("Task") && !tag.starts_with("global") => Kind::Activity,
        _ if tag.ends_with("Event") => Kind::OtherEvent,
        _ => return None,
    })
}

/// Compensation undoes work from outside the flow. The event that asks for it is in the flow.
fn is_for_compensation(element: Element) -> bool {
    let is_set_off = matches!(element.tag_name().name(), "boundaryEvent" | "startEvent");
    flag(element, "isForCompensation") == Some(true)
        || (is_set_off && child(element, "compensateEventDefinition").is_some())
}

fn has_flow(container: Element) -> bool {
    children(container).any(|inner| kind_of(inner).is_some())
}

fn error_of(event: Element) -> Option<String> {
    let error = child(event, "errorEventDefinition").map(|error| error.attribute("errorRef").unwrap_or_default());
    error.or(child(event, "cancelEventDefinition").map(|_| "<cancel>")).map(str::to_owned)
}

fn wait_for(event: Element) -> Wait {
    let timer = child(event, "timerEventDefinition").and_then(|timer| child(timer, "timeDuration"));
    timer.and_then(|given| duration(given.text()?)).map_or(Wait::Unknown, Wait::Fixed)
}

fn runs_of(activity: Element) -> Runs {
    if let Some(standard) = child(activity, "standardLoopCharacteristics") {
        // Modelers leave `testBefore` out whatever is meant, so only a written one counts.
        return Runs::Repeatedly { at_least_once: flag(standard, "testBefore") == Some(false), in_parallel: false };
    }
    child(activity, "multiInstanceLoopCharacteristics").map_or(Runs::Once, |multi| {
        let count = child(multi, "loopCardinality").and_then(|count| count.text()?.trim().parse::<u64>().ok());
        Runs::Repeatedly { at_least_once: count > Some(0), in_parallel: flag(multi, "isSequential") != Some(true) }
    })
}

#[derive(Default)]
struct Reader {
    model: Model,
    /// The bodies of the processes, by id.
    callable: HashMap<String, usize>,
}

impl Reader {
    fn omit(&mut self, element: Element, why: &str) {
        let name =
            Some(label(element)).filter(|name| !name.is_empty()).map(|name| format!(" \"{name}\"")).unwrap_or_default();
        let (tag, id) = (element.tag_name().name(), element.attribute("id").unwrap_or("with no id"));
        self.model.omissions.push(format!("{tag} {id}{name}: {why}"));
    }

    fn new_body(&mut self, container: Element) -> usize {
        let is_ad_hoc = container.tag_name().name() == "adHocSubProcess";
        self.model.bodies.push(Body { nodes: Vec::new(), is_ad_hoc });
        self.model.bodies.len() - 1
    }

    fn connect(&mut self, from: usize, target: usize, is_conditional: bool) {
        self.model.nodes[from].outgoing.push(Flow { target, is_conditional });
        self.model.nodes[target].incoming += 1;
    }

    fn read_body(&mut self, body: usize, container: Element) -> Result<()> {
        let mut ids = HashMap::new();
        for element in children(container) {
            let Some(node) = self.read_node(element) else { continue };
            let index = self.model.nodes.len();
            if ids.insert(node.id.clone(), index).is_some() || index >= MOST_NODES {
                bail!(
                    "the id `{}` is used twice, or the model has more elements than the limit of {MOST_NODES}",
                    node.id
                );
            }
            self.model.nodes.push(node);
            self.model.bodies[body].nodes.push(index);
            self.model.nodes[index].contents = self.read_contents(element)?;
        }
        let find = |element: Element, attribute: &str| {
            let (own, id) =
                (element.attribute("id").unwrap_or_default(), element.attribute(attribute).unwrap_or_default());
            look_up(&ids, id).with_context(|| {
                format!(
                    "{} `{own}` is dangling: its {attribute}, `{id}`, is not an element of its process",
                    element.tag_name().name()
                )
            })
        };
        let defaults: Vec<&str> = children(container).filter_map(|element| element.attribute("default")).collect();
        for flow in tagged(container, "sequenceFlow") {
            // A drawing often has the condition only as the flow's name.
            let is_conditional = child(flow, "conditionExpression").is_some()
                || !label(flow).is_empty()
                || flow.attribute("id").is_some_and(|id| defaults.contains(&id));
            self.connect(find(flow, "sourceRef")?, find(flow, "targetRef")?, is_conditional);
        }
        let link = |event: Element| {
            child(event, "linkEventDefinition")
                .map(|link| Some(label(link)).filter(|name| !name.is_empty()).unwrap_or(label(event)))
        };
        for throw in tagged(container, "intermediateThrowEvent").filter(|event| link(*event).is_some()) {
            for catch in tagged(container, "intermediateCatchEvent").filter(|catch| link(*catch) == link(throw)) {
                self.connect(find(throw, "id")?, find(catch, "id")?, true);
            }
        }
        for boundary in tagged(container, "boundaryEvent").filter(|event| !is_for_compensation(*event)) {
            self.attach(boundary, find(boundary, "id")?, find(boundary, "attachedToRef")?);
        }
        Ok(())
    }

    fn attach(&mut self, boundary: Element, event: usize, activity: usize) {
        let node = &mut self.model.nodes[event];
        (node.kind, node.wait) = (Kind::Boundary { activity }, wait_for(boundary));
        node.interrupts = flag(boundary, "cancelActivity") != Some(false);
        if let Wait::Fixed(timer) = node.wait {
            let limit = &mut self.model.nodes[activity].limit;
            *limit = Some(limit.map_or(timer, |other| other.min(timer)));
        } else if child(boundary, "timerEventDefinition").is_some() {
            self.omit(boundary, "its timer has no fixed duration, so it gives no time limit; a side file can");
        }
    }

    fn read_contents(&mut self, element: Element) -> Result<Contents> {
        Ok(match element.tag_name().name() {
            "callActivity" => {
                let called = element.attribute("calledElement").or_else(|| {
                    let extensions = child(element, "extensionElements")?;
                    extensions.descendants().find_map(|extension| extension.attribute("processId"))
                });
                called.and_then(|id| look_up(&self.callable, id)).map_or(Contents::Unknown, Contents::Called)
            }
            "subProcess" | "transaction" | "adHocSubProcess" if has_flow(element) => {
                let body = self.new_body(element);
                self.read_body(body, element)?;
                Contents::Own(body)
            }
            "subProcess" | "transaction" | "adHocSubProcess" => Contents::Unknown,
            _ => Contents::None,
        })
    }

    fn read_node(&mut self, element: Element) -> Option<Node> {
        let (tag, kind) = (element.tag_name().name(), kind_of(element)?);
        let trigger = child(element, "startEvent").filter(|_| kind == Kind::Handler);
        if is_for_compensation(trigger.unwrap_or(element)) {
            self.omit(element, "it is not part of the flow");
            return None;
        }
        let is_link = child(element, "linkEventDefinition").is_some();
        if matches!(kind, Kind::Inclusive | Kind::Complex) {
            self.omit(element, "any of its branches is accepted, whatever their conditions");
        } else if tag.starts_with("intermediate") && !is_link {
            self.omit(element, "it is not an activity, so cases pass it unseen");
        }
        let mut node = Node {
            id: element.attribute("id").unwrap_or_default().to_owned(),
            name: label(element),
            name_as_written: element.attribute("name").unwrap_or_default().to_owned(),
            kind,
            wait: if tag == "intermediateCatchEvent" && !is_link { wait_for(element) } else { Wait::None },
            runs: runs_of(element),
            interrupts: trigger.is_some_and(|start| flag(start, "isInterrupting") != Some(false)),
            error: error_of(trigger.unwrap_or(element)),
            ..Node::default()
        };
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
}
