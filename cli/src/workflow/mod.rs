//! `lisep workflow`: a BPMN model becomes rules (RTE-CEP §5), with rules that check each case against the model.

mod bpmn;
mod model;
mod net;
mod order;
mod overlap;
mod rules;
mod wiring;

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail};
use epl::same_name;
use model::{Kind, Log, Model, Node};
use serde::Deserialize;

use crate::args::Workflow;
use crate::setup::read_text;
use crate::stderr;

/// The side file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Mapping {
    #[serde(rename = "type")]
    event_type: Option<String>,
    case: Option<String>,
    activity: Option<String>,
    horizon: Option<String>,
    /// By name or id.
    activities: BTreeMap<String, ActivityMapping>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ActivityMapping {
    readers: Vec<String>,
    limit: Option<String>,
}

pub fn translate(args: &Workflow) -> Result<String> {
    let name = args.model.file_name().unwrap_or_default().to_string_lossy();
    let mut model =
        bpmn::read(&read_text(&args.model)?).with_context(|| format!("cannot use {}", args.model.display()))?;
    let read_mapping =
        |path: &std::path::PathBuf| toml::from_str(&read_text(path)?).with_context(|| format!("in {}", path.display()));
    let mapping: Mapping = args.map.as_ref().map(read_mapping).transpose()?.unwrap_or_default();
    apply(&mapping, &mut model)?;

    let has_readers = model.nodes.iter().any(|node| !node.readers.is_empty());
    let defaults = if has_readers { ["PRIM", "EPC", "Loc"] } else { ["Log", "case", "activity"] };
    let horizon = args.horizon.as_deref().or(mapping.horizon.as_deref()).unwrap_or("365 d");
    let log = Log {
        event_type: mapping.event_type.unwrap_or(defaults[0].to_owned()),
        case: args.case.clone().or(mapping.case).unwrap_or(defaults[1].to_owned()),
        activity: args.activity.clone().or(mapping.activity).unwrap_or(defaults[2].to_owned()),
        has_readers,
        horizon: bpmn::duration(horizon)
            .ok_or_else(|| anyhow!("the horizon `{horizon}` is not a duration such as `30 d`"))?,
    };
    model.choose_steps(has_readers);
    if !model.nodes.iter().any(|node| node.is_step) {
        bail!("{} has no activity that events could stand for", args.model.display());
    }
    let (text, omissions) = rules::write(&name, &model, &wiring::wire(&model, has_readers), &log);
    omissions.iter().for_each(|omission| stderr::warning(&format!("not translated: {omission}")));
    Ok(text)
}

fn apply(mapping: &Mapping, model: &mut Model) -> Result<()> {
    for (key, own) in &mapping.activities {
        let limit = own.limit.as_ref().map(|text| {
            bpmn::duration(text)
                .ok_or_else(|| anyhow!("the limit of `{key}`, `{text}`, is not a duration such as `10 min`"))
        });
        let name = bpmn::on_one_line(key);
        let is_meant = |node: &Node| node.kind == Kind::Activity && (node.id == *key || same_name(&node.name, &name));
        if !model.nodes.iter().any(is_meant) {
            let names = model.nodes.iter().filter(|node| node.kind == Kind::Activity).map(|node| node.name.as_str());
            let hint = epl::nearest(key, names).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            bail!("the side file names `{key}`, and the model has no such activity{hint}");
        }
        let limit = limit.transpose()?;
        for node in model.nodes.iter_mut().filter(|node| is_meant(node)) {
            node.limit = limit.or(node.limit);
            if !own.readers.is_empty() {
                node.readers.clone_from(&own.readers);
            }
        }
    }
    Ok(())
}
