//! Sources and sinks. Both deliver at least once: a message or a row is acknowledged only after it has been handed on.

mod mqtt;
mod sink;
mod tls;
mod webhook;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use sink::Sink;

use super::Server;
use super::settings::{MqttSink, MqttSource, Webhook};
use crate::stderr;

pub struct Connectors {
    sources: Vec<mqtt::Source>,
    sinks: Vec<Sink>,
}

pub struct Running {
    should_stop: Arc<AtomicBool>,
    /// Nothing is sent on it; it hangs up when the last sink has ended.
    sinks_alive: mpsc::Receiver<()>,
}

/// Waits that double, from 0.1 s up to a minute for sinks and less for sources.
struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(100);

    fn up_to(longest: Duration) -> Self {
        Self { next: Self::FIRST, longest }
    }

    fn next(&mut self) -> Duration {
        let wait = self.next;
        self.next = (wait * 2).min(self.longest);
        wait
    }

    fn reset(&mut self) {
        self.next = Self::FIRST;
    }
}

impl Connectors {
    /// Checks the settings, and connects to nothing yet.
    pub fn new(sources: Vec<MqttSource>, mqtt_sinks: Vec<MqttSink>, webhooks: Vec<Webhook>) -> Result<Self> {
        let _ = tls::provider().install_default();
        let sources = sources.into_iter().map(|source| mqtt::Source::new(source).context("in [[mqtt_source]]"));
        let mqtt_sinks = mqtt_sinks.into_iter().map(|sink| mqtt::sink(sink).context("in [[mqtt_sink]]"));
        let webhooks = webhooks.into_iter().map(|sink| webhook::sink(sink).context("in [[webhook]]"));
        let (sinks, mut names) = (mqtt_sinks.chain(webhooks).collect::<Result<Vec<_>>>()?, BTreeSet::new());
        if let Some(twin) = sinks.iter().find(|sink| !names.insert(&sink.name)) {
            bail!("two sinks are called `{}`; give each its own `name`", twin.name);
        }
        Ok(Self { sources: sources.collect::<Result<_>>()?, sinks })
    }

    pub fn subscriptions(&self) -> Vec<String> {
        self.sinks.iter().map(|sink| sink.name.clone()).collect()
    }

    pub fn start(self, server: &Arc<Server>, runtime: &tokio::runtime::Handle) -> Result<Running> {
        for lisep::SubscriptionStats { name, behind, .. } in server.engine.storage_stats()?.subscriptions {
            if self.sinks.iter().all(|sink| sink.name != name) {
                stderr::warning(&format!(
                    "no sink reads subscription `{name}`, which is {behind} rows behind and holds back retention; DELETE /v1/subscriptions/{name} ends it"
                ));
            }
        }
        let (should_stop, (alive, sinks_alive)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        for sink in self.sinks {
            // Before any event comes, so that retention knows of it.
            let cursor = server.engine.resume(&sink.name, lisep::Feed::Statement(&sink.statement)).ok();
            let (server, should_stop, alive) = (Arc::clone(server), Arc::clone(&should_stop), alive.clone());
            std::thread::Builder::new()
                .name("lisep-sink".to_owned())
                .spawn(move || (sink.run(&server, cursor, &should_stop), drop(alive)))?;
        }
        self.sources.into_iter().for_each(|source| drop(runtime.spawn(source.run(Arc::clone(server)))));
        Ok(Running { should_stop, sinks_alive })
    }
}

impl Running {
    pub fn stop(&self) {
        self.should_stop.store(true, Ordering::Relaxed);
    }

    pub fn wait(&self, longest: Duration) {
        if self.sinks_alive.recv_timeout(longest) == Err(mpsc::RecvTimeoutError::Timeout) {
            stderr::warning("a sink has not finished; with --data, the next start gives it the rest");
        }
    }
}
