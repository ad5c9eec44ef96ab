//! Sources and sinks. Both deliver at least once: a message or a row is acknowledged only after it has been handed on.

mod forwarding;
mod mqtt;
mod retrying;
mod webhook;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use epl::same_name;
use lisep::{Clock, Feed, Handle};

use super::Server;
use super::settings::{MqttSink, MqttSource, Start, Webhook};
use super::sink::{Definition, Destination, Sink, abandoned_lists};
use crate::stderr;

pub struct Connectors {
    sources: Vec<mqtt::Source>,
    sessions: Arc<mqtt::Sessions>,
    pub sinks: Vec<Arc<Sink>>,
}

pub struct Running {
    should_stop: Arc<AtomicBool>,
    /// Nothing is sent on it; it hangs up when the last sink and source have ended.
    alive: mpsc::Receiver<()>,
}

impl Connectors {
    /// Checks the settings, and connects to nothing yet.
    pub fn new(
        sources: Vec<MqttSource>,
        mqtt_sinks: Vec<MqttSink>,
        webhooks: Vec<Webhook>,
        data: Option<&Path>,
    ) -> Result<Self> {
        let sources = sources.into_iter().map(|source| mqtt::Source::new(source).context("in [[mqtt_source]]"));
        let mqtt_sinks = mqtt_sinks.into_iter().map(|sink| mqtt::sink(sink).context("in [[mqtt_sink]]"));
        let (sources, mqtt_sinks) = (sources.collect::<Result<Vec<_>>>()?, mqtt_sinks.collect::<Result<Vec<_>>>()?);
        let brokers = sources.iter().map(|own| &own.broker).chain(mqtt_sinks.iter().map(|(_, own)| &own.broker));
        if let Some(twin) = first_twin(brokers.map(|own| own.session_name())) {
            bail!(
                "two MQTT connections are {twin}, and would keep cutting each other off; give each its own `client_id`"
            );
        }
        let mut sinks = Vec::new();
        for (definition, publisher) in mqtt_sinks {
            sinks.push(Arc::new(Sink::open(definition, Box::new(publisher) as Box<dyn Destination>, data)?));
        }
        for webhook in webhooks {
            let (definition, poster) = webhook::sink(webhook).context("in [[webhook]]")?;
            sinks.push(Arc::new(Sink::open(definition, Box::new(poster), data)?));
        }
        if let Some(twin) = first_twin(sinks.iter().map(|sink| sink.definition.name.clone())) {
            bail!("two sinks are called `{twin}`; give each its own `name`");
        }
        let names = Vec::from_iter(sinks.iter().map(|sink| &*sink.definition.name));
        for folder in data.iter().flat_map(|data| abandoned_lists(data, &names)) {
            stderr::warning(&format!(
                "{} has rows that were set aside by a sink that is gone; give a sink its `name`, or delete them",
                folder.display()
            ));
        }
        Ok(Self { sources, sessions: mqtt::Sessions::open(data)?.into(), sinks })
    }

    pub fn start(self, server: &Arc<Server>, runtime: &tokio::runtime::Handle) -> Result<Running> {
        for lisep::SubscriptionStats { name, behind, .. } in server.engine.storage_stats()?.subscriptions {
            if self.sinks.iter().all(|sink| sink.definition.name != name) {
                stderr::warning(&format!(
                    "no sink reads subscription `{name}`, which is {behind} rows behind and holds back retention; DELETE /v1/subscriptions/{name} ends it"
                ));
            }
        }
        self.sinks
            .iter()
            .filter_map(|sink| missing_column(&sink.definition, &server.engine))
            .for_each(|own| server.notices.add(own));
        let (should_stop, (alive, all_alive)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        for sink in self.sinks {
            let Definition { name, statement, start, .. } = &sink.definition;
            // Before any event comes, so that retention knows of it.
            let cursor = match start {
                Start::Oldest => server.engine.resume(name, Feed::Statement(statement)),
                Start::Latest => server.engine.resume_or_start_at_end(name, Feed::Statement(statement)),
            };
            let (server, should_stop, alive, runtime) =
                (Arc::clone(server), Arc::clone(&should_stop), alive.clone(), runtime.clone());
            std::thread::Builder::new().name("lisep-sink".to_owned()).spawn(move || {
                let _held = (alive, runtime.enter());
                forwarding::run(&sink, &server, cursor.ok(), &should_stop);
            })?;
        }
        let shared = first_twin(self.sources.iter().map(|own| own.broker.address()));
        if let Some(address) = shared.filter(|_| server.clock == Clock::Event) {
            server.notices.add(format!(
                "several MQTT sources read {address}, and after a break, one's backlog can move the clock and make another's late; give one source a list as its `topic`"
            ));
        }
        let is_fresh = !server.is_durable || server.engine.stats().events == 0;
        for source in self.sources {
            let (running, alive) =
                (source.run(Arc::clone(server), Arc::clone(&self.sessions), is_fresh), alive.clone());
            runtime.spawn(async move { (running.await, drop(alive)) });
        }
        Ok(Running { should_stop, alive: all_alive })
    }
}

fn first_twin(mut names: impl Iterator<Item = String>) -> Option<String> {
    let mut seen = BTreeSet::new();
    names.find(|name| !seen.insert(name.clone()))
}

fn missing_column(Definition { name, statement, columns: named, .. }: &Definition, engine: &Handle) -> Option<String> {
    let statement = engine.statements().into_iter().find(|own| same_name(own.id(), statement))?;
    let columns = Vec::from_iter(statement.columns()?);
    let is_given = |name: &str| columns.iter().chain(&["_type", "_seq", "_time"]).any(|own| same_name(own, name));
    let missing = named.iter().find(|own| !is_given(own))?;
    Some(format!(
        "sink `{name}` needs a column `{missing}`, and its statement has {}; every row will be set aside",
        columns.join(", ")
    ))
}

impl Running {
    pub fn stop(&self) {
        self.should_stop.store(true, Ordering::Relaxed);
    }

    pub fn wait(&self, longest: Duration) {
        if self.alive.recv_timeout(longest) == Err(mpsc::RecvTimeoutError::Timeout) {
            stderr::warning(
                "a connector has not finished; with --data the next start goes on from there, and without it the rows not yet delivered are lost",
            );
        }
    }
}
