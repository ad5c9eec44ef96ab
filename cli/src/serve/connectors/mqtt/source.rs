//! Messages coming in. All that have arrived are journaled with one write, and then acknowledged.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use lisep::Error;
use lisep_io::MessageFormat;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::broker::{Broker, Session};
use super::link::{Client, Heard, Link, Message};
use super::losses::Losses;
use super::sessions::Sessions;
use super::strays::{Filter, Strays, filters_matching};
use crate::args::Parsing;
use crate::serve::Server;
use crate::serve::connectors::retrying::{Backoff, Complaint};
use crate::serve::ingest::each_event;
use crate::serve::settings::MqttSource;

const MESSAGES_AT_A_TIME: usize = 4096;
/// For messages that wait to be journaled. A broker drops what we are slow to read.
const INBOX_BYTES: usize = 64 << 20;
const BYTES_A_MESSAGE: usize = 256;

/// Long enough for a broker to refill its window after our acknowledgements.
const GATHERING: Duration = Duration::from_millis(1);
const MOST_FILTERS: usize = 100;
const MOST_FILTERS_GUESSED: usize = 1000;

pub struct Source {
    pub broker: Broker,
    settings: Arc<MqttSource>,
    format: MessageFormat,
}

/// A message, whether it is to be read or only acknowledged, and its share of the inbox.
type Received = (Message, bool, OwnedSemaphorePermit);

/// What outlasts a source's connections.
struct Listener<'a> {
    source: &'a Source,
    server: &'a Server,
    sessions: &'a Sessions,
    /// The engine has nothing from an earlier run, so it has had no retained message either.
    is_fresh: bool,
    backoff: Backoff,
    complaint: Complaint,
    has_warned_of_qos: bool,
    guessed: BTreeSet<String>,
}

impl Source {
    pub fn new(settings: MqttSource) -> Result<Self> {
        let MqttSource { url, topic, client_id, username, password, tls, protocol, .. } = &settings;
        let filters = topic.all();
        ensure!((1..=MOST_FILTERS).contains(&filters.len()), "`topic` takes from 1 to {MOST_FILTERS} filters");
        for (index, filter) in filters.iter().enumerate() {
            ensure!(rumqttc_v4::valid_filter(filter), "`{filter}` is not a topic filter");
            if let Some(other) = filters[..index].iter().find(|own| Filter::new(own).overlaps(&Filter::new(filter))) {
                bail!("`{other}` and `{filter}` overlap, so a message could come twice");
            }
        }
        // So the session stays if more filters are added.
        let by_the_first = || format!("lisep:{}", filters[0].replace('#', "(all)").replace('+', "(any)"));
        let client_id = client_id.clone().unwrap_or_else(by_the_first);
        let broker = Broker::new(url, client_id, [username.clone(), password.clone()], tls, *protocol)?;
        let options =
            Parsing::options_of([&settings.input_format, &settings.pattern, &settings.continues, &settings.element])?;
        Ok(Self { broker, format: MessageFormat::new(&options)?, settings: Arc::new(settings) })
    }

    pub async fn run(self, server: Arc<Server>, sessions: Arc<Sessions>, is_fresh: bool) {
        let mut listener = Listener {
            source: &self,
            server: &server,
            sessions: &sessions,
            is_fresh,
            backoff: Backoff::up_to(Duration::from_secs(5)),
            complaint: Complaint::default(),
            has_warned_of_qos: false,
            guessed: BTreeSet::new(),
        };
        while !*server.stopping.borrow() {
            let connection = async {
                let Some(link) = unless_stopping(&server, self.broker.connect(Session::Lasting)).await else {
                    return Ok(());
                };
                let (mut link, (messages, inbox)) = (link?, mpsc::unbounded_channel());
                let client = link.client.clone();
                let store = async {
                    let stored = self.store(&server, &client, inbox).await;
                    if stored.is_err() || *server.stopping.borrow() {
                        client.disconnect().await;
                    }
                    stored
                };
                let (received, stored) = tokio::join!(listener.receive(&mut link, messages), store);
                stored.and(received)
            };
            if let Some(error) = connection.await.err().filter(|_| !*server.stopping.borrow()) {
                let message = format!("MQTT source `{}` will try again: {error}", self.settings.topic);
                listener.complaint.make(&server.notices, message);
            }
            unless_stopping(&server, tokio::time::sleep(listener.backoff.next())).await;
        }
    }

    async fn store(
        &self,
        server: &Arc<Server>,
        client: &Client,
        mut inbox: mpsc::UnboundedReceiver<Received>,
    ) -> Result<()> {
        let (mut batch, mut last_sync) = (Vec::new(), Duration::ZERO);
        while unless_stopping(server, inbox.recv_many(&mut batch, MESSAGES_AT_A_TIME))
            .await
            .is_some_and(|count| count > 0)
        {
            // In version 3.1.1 the broker sets the window, and a slow write must not be spent on a part of it.
            if !client.is_v5() && last_sync > 2 * GATHERING {
                tokio::time::sleep(GATHERING).await;
                batch.extend(std::iter::from_fn(|| inbox.try_recv().ok()).take(MESSAGES_AT_A_TIME));
            }
            let Some(_turn) = unless_stopping(server, server.turns.acquire()).await else { break };
            let (server, settings, format) = (Arc::clone(server), Arc::clone(&self.settings), self.format.clone());
            let journal = move || {
                let mut wanted = batch.iter().filter(|(_, is_wanted, _)| *is_wanted);
                wanted.try_for_each(|(message, ..)| ingest(&server, &settings, &format, message))?;
                let started = Instant::now();
                patiently(&server, || server.engine.sync()).map(|()| (batch, started.elapsed()))
            };
            (batch, last_sync) = tokio::task::spawn_blocking(journal).await??;
            batch.drain(..).filter_map(|(message, ..)| message.id).for_each(|id| client.acknowledge(id));
        }
        Ok(())
    }
}

impl Listener<'_> {
    fn tell(&self, news: &str) {
        self.server.notices.add_unless_recent(format!("MQTT source `{}` {news}", self.source.settings.topic));
    }

    async fn receive(&mut self, link: &mut Link, messages: mpsc::UnboundedSender<Received>) -> Result<()> {
        let (topic, session) = (&self.source.settings.topic, self.source.broker.session_name());
        let (filters, before) = (topic.all(), self.sessions.filters_of(&session));
        let (has_session, is_fresh, mut strays) = (link.has_session, self.is_fresh, Strays::new(filters));
        let is_new =
            |filter: &String| !has_session || before.as_ref().map_or(is_fresh, |before| !before.contains(filter));
        let new = Vec::from_iter(filters.iter().filter(|own| is_new(own)).map(|own| Filter::new(own)));
        if before.is_some() && !link.has_session {
            self.server.notices.add(format!(
                "MQTT source `{topic}` has lost its session, and with it any messages since it was last connected; the broker must keep sessions, as Mosquitto does with `persistence true`"
            ));
        }
        // In this order, so that no message falls between two filters that overlap.
        for filter in filters {
            link.client.subscribe(
                filter,
                link.numbers_subscriptions.then(|| Filter::new(filter).number),
                is_new(filter),
            )?;
        }
        before.iter().flatten().filter(|own| !filters.contains(own)).for_each(|own| link.client.unsubscribe(own));
        let (room, mut losses, mut lost) = (Arc::new(Semaphore::new(INBOX_BYTES)), Losses::default(), 0u64);
        loop {
            let message = match link.events.next().await? {
                Heard::Message(message) => message,
                Heard::Subscribed { is_acknowledged } => {
                    strays.subscribed();
                    self.subscribed(is_acknowledged);
                    continue;
                }
            };
            let gap = message.id.filter(|_| !message.is_sent_again).map_or(0, |id| losses.before(id));
            // In 3.1.1 Mosquitto also spends a number on the copy for a second subscription, which it does not send.
            let gap = if gap == 1 && !link.client.is_v5() { 0 } else { gap };
            // Each time that the count has doubled.
            if (lost + u64::from(gap)).leading_zeros() < lost.leading_zeros() {
                self.tell_of_losses(lost + u64::from(gap), &link.client);
            }
            lost += u64::from(gap);
            let wants_retained = || !has_session || new.iter().any(|own| own.matches(&message.topic));
            let is_repeat = message.is_retained && !(wants_retained() || message.is_sent_again || link.client.is_v5());
            let is_stray = strays.is_stray(&message);
            if is_stray {
                self.end_stray(&message, &link.client);
            } else if message.id.is_none() && !is_repeat {
                self.warn_of_qos(&format!(
                    "gets messages at QoS 0, as on `{}`",
                    String::from_utf8_lossy(&message.topic)
                ));
            }
            let bytes = (message.topic.len() + message.payload.len() + BYTES_A_MESSAGE).min(INBOX_BYTES);
            let share = Arc::clone(&room).acquire_many_owned(bytes as u32).await?;
            // If storing has ended, the connection stays until its acknowledgements are out.
            let _ = messages.send((message, !(is_repeat || is_stray), share));
        }
    }

    fn subscribed(&mut self, is_acknowledged: bool) {
        let topic = &self.source.settings.topic;
        self.backoff.reset();
        self.complaint.withdraw(&self.server.notices, || format!("MQTT source `{topic}` is connected again"));
        let record = || self.sessions.record(self.source.broker.session_name(), topic);
        tokio::task::block_in_place(record).unwrap_or_else(|error| self.tell(&format!("{error:#}")));
        if !is_acknowledged {
            self.warn_of_qos("was granted only QoS 0");
        }
    }

    fn warn_of_qos(&mut self, finding: &str) {
        if !std::mem::replace(&mut self.has_warned_of_qos, true) {
            self.tell(&format!(
                "{finding}; those are lost without a word while the server is down or behind, so publish at QoS 1"
            ));
        }
    }

    fn tell_of_losses(&self, count: u64, client: &Client) {
        let window = if client.is_v5() { "" } else { " and max_inflight_messages, or use MQTT 5" };
        self.tell(&format!(
            "seems to have lost {count} or more messages that the broker dropped, by the gaps in their numbers; in Mosquitto, raise max_queued_messages{window}"
        ));
    }

    fn end_stray(&mut self, message: &Message, client: &Client) {
        self.tell("skips the messages of an earlier `topic` of this `client_id`, and ends that subscription");
        if self.guessed.len() < MOST_FILTERS_GUESSED {
            for filter in filters_matching(&String::from_utf8_lossy(&message.topic)) {
                if !self.source.settings.topic.all().contains(&filter) && self.guessed.insert(filter.clone()) {
                    client.unsubscribe(&filter);
                }
            }
        }
    }
}

async fn unless_stopping<T>(server: &Server, work: impl Future<Output = T>) -> Option<T> {
    let mut stopping = server.stopping.clone();
    tokio::select! {
        biased;
        _ = stopping.wait_for(|is_stopping| *is_stopping) => None,
        outcome = work => Some(outcome),
    }
}

/// A full disk is waited out. The broker holds what comes meanwhile.
fn patiently(server: &Server, mut call: impl FnMut() -> Result<(), Error>) -> Result<(), Error> {
    loop {
        match call() {
            Err(Error::Storage(_)) if !*server.stopping.borrow() => std::thread::sleep(Backoff::FIRST),
            outcome => return outcome,
        }
    }
}

fn ingest(server: &Server, settings: &MqttSource, format: &MessageFormat, message: &Message) -> Result<(), Error> {
    let (engine, topic) = (&server.engine, String::from_utf8_lossy(&message.topic));
    let what = format!("a message on MQTT topic `{topic}` was rejected");
    if message.payload.len() > server.limits.max_body {
        server.notices.reject(&what, "it is larger than `max_body`", None);
        return Ok(());
    }
    let receipt = each_event(
        server,
        (format, message.payload.to_vec()),
        settings.event_type.as_deref(),
        &what,
        |name, record, _| {
            if let Some(field) = &settings.topic_field {
                record.set(field, (*topic).into());
            }
            // The receipt's counts are not used.
            (patiently(server, || engine.send_event(name, record)), false)
        },
    )?;
    receipt.warning.inspect(|warning| server.notices.add(format!("a message on MQTT topic `{topic}`: {warning}")));
    Ok(())
}
