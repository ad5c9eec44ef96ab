//! A worker: it takes one assignment after another, and begins the same one again after trouble that may pass.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::cluster::PATIENCE;
use super::job::Job;
use super::membership::Membership;
use super::probe::Probe;
use super::shift::Shift;
use super::status;
use super::trouble::{Fatal, describe, judge};
use crate::stderr;

const GLANCE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_secs(1);

pub fn work(job: &Job, status: &status::Shared) -> Result<()> {
    let (troubles, probe) = (&job.cluster.troubles, Probe::new(&job.cluster)?);
    let consumer: BaseConsumer<_> =
        job.cluster.member().create_with_context(Membership::new(status.clone(), troubles.clone()))?;
    consumer.subscribe(&job.inputs.iter().map(|topic| &*topic.name).collect::<Vec<_>>())?;
    let (started, mut resume_at) = (Instant::now(), Instant::now());
    while !job.is_stopping() {
        // A message that comes here is read again, from the offsets of the restored state.
        consumer
            .poll(GLANCE)
            .and_then(Result::err)
            .map_or_else(|| troubles.check_login(), |error| troubles.weigh(error))?;
        let (assignment, changes) = (consumer.context().assignment.lock().clone(), consumer.context().changes());
        let Some(assignment) = assignment.filter(|(places, _)| !places.is_empty() && Instant::now() >= resume_at)
        else {
            continue;
        };
        let outcome = Shift::begin(job, &consumer, &probe, &assignment).and_then(Shift::run);
        status.lock().partitions = 0;
        match outcome.map_err(judge) {
            Err(error) if error.is::<Fatal>() => return Err(error),
            Err(error) if !job.is_stopping() && changes == consumer.context().changes() => {
                stderr::warning(&format!("going back to the last commit: {}", describe(&error)));
                status.lock().failures += 1;
                // Not every broker knows of a topic that has just been created.
                if started.elapsed() > PATIENCE {
                    refuse_deleted_topics(job, &probe)?;
                }
                resume_at = Instant::now() + PAUSE;
            }
            _ => {}
        }
    }
    Ok(())
}

fn refuse_deleted_topics(job: &Job, probe: &Probe) -> Result<()> {
    for topic in [&job.args.output, &job.cluster.state_topic, &job.cluster.dead_letters] {
        if let Ok(None) = probe.partitions(topic, PAUSE) {
            return Err(anyhow!("the topic `{topic}` has been deleted").context(Fatal("the job cannot write")));
        }
    }
    Ok(())
}
