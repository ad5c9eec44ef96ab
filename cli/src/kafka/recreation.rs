//! Topics that have been deleted and created again. Their offsets start over, and librdkafka does not say so.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::cluster::{PATIENCE, Topic};
use super::job::Job;
use super::probe::Probe;
use super::progress::{Place, Role};
use super::state::Pointer;
use super::task::{Task, Tasks};
use super::trouble::Fatal;
use crate::stderr;

fn places(job: &Job, task: &Task) -> Vec<(Role, Place)> {
    let of = |(role, topics): (Role, &[_])| {
        let is_read = |place: &Place| topics.iter().any(|topic: &Topic| topic.name == place.topic);
        Vec::from_iter(task.manifest.progress.places(role).filter(is_read).map(|place| (role, place)))
    };
    [(Role::Input, &job.inputs[..]), (Role::Table, &job.tables[..])].into_iter().flat_map(of).collect()
}

fn replaced(job: &Job, probe: &Probe, tasks: &Tasks, patience: Duration) -> Result<BTreeSet<Place>> {
    let all = tasks.values().flat_map(|task| places(job, task)).map(|(_, place)| place).collect();
    probe.replaced(&all, patience)
}

fn describe(topic: &str) -> String {
    format!("the topic `{topic}` has been deleted and created again, or has lost messages that were read")
}

pub fn refuse_for_state(job: &Job, probe: &Probe, pointers: &BTreeMap<i32, Option<Pointer>>) -> Result<()> {
    let topic = &job.cluster.state_topic;
    let place =
        |partition, pointer: Pointer| Place { topic: topic.clone(), partition, next: pointer.offset + 1, mark: None };
    let places = pointers.iter().filter_map(|(partition, pointer)| Some(place(*partition, (*pointer)?))).collect();
    if !probe.replaced(&places, PATIENCE)?.is_empty() {
        bail!(anyhow!(describe(topic)).context(Fatal("the state is gone; a new --group starts again")));
    }
    Ok(())
}

/// Before the tasks read anything, makes them start over in such topics. Returns their names.
pub fn start_over(job: &Job, probe: &Probe, tasks: &mut Tasks) -> Result<BTreeSet<String>> {
    let (replaced, mut topics) = (replaced(job, probe, tasks, PATIENCE)?, BTreeSet::new());
    for task in tasks.values_mut() {
        for (role, place) in places(job, task).into_iter().filter(|(_, place)| replaced.contains(place)) {
            if role == Role::Input && !job.cluster.may_miss_input() {
                let way_out = Fatal(
                    "the stored offsets do not fit the input; -X auto.offset.reset=earliest keeps the state and reads it from its start",
                );
                bail!(anyhow!(describe(&place.topic)).context(way_out));
            }
            task.manifest.progress.start_anew(role, &place);
            task.has_changed = true;
            topics.insert(place.topic);
        }
    }
    topics.iter().for_each(|topic| stderr::warning(&format!("{}; it is read from its start", describe(topic))));
    Ok(topics)
}

/// While the tasks run. Returns what it has found, if anything.
pub fn look(job: &Job, probe: &Probe, tasks: &mut Tasks, patience: Duration) -> Result<Option<String>> {
    let found = replaced(job, probe, tasks, patience)?.pop_first();
    if found.is_none() {
        tasks.values_mut().for_each(|task| task.manifest.progress.move_marks_on());
    }
    Ok(found.map(|place| describe(&place.topic)))
}
