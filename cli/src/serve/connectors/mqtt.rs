//! MQTT 3.1.1 at QoS 1, in and out.
//!
//! After any failure the client is made anew. The broker's session has what we did not acknowledge, and our
//! subscription has what the broker did not.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use lisep::{Error, OwnedRow};
use lisep_io::MessageFormat;
use rumqttc::{
    AckMode, AsyncClient, Event, EventLoop, Incoming, MqttOptions, Publish, PublishOptions, QoS, SubscribeReasonCode,
    TlsConfiguration, Transport,
};
use tokio::sync::mpsc;

use super::Backoff;
use super::sink::Sink;
use crate::args::Parsing;
use crate::serve::Server;
use crate::serve::ingest::each_event;
use crate::serve::settings::{MqttSink, MqttSource, Tls};

/// The protocol's own. A smaller limit would fail the connection on a large message, again and again.
const LARGEST_PACKET: usize = 268_435_455;
const MESSAGES_AT_A_TIME: usize = 256;
const ROWS_AT_A_TIME: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);

fn options(url: &str, client_id: &str, login: [&Option<String>; 2], tls: &Tls) -> Result<MqttOptions> {
    let uri: ureq::http::Uri = url.parse().context("`url`")?;
    let (Some(scheme @ ("mqtt" | "mqtts")), Some(host)) = (uri.scheme_str(), uri.host()) else {
        bail!("`url` must be like mqtt://host:1883 or mqtts://host:8883");
    };
    if url.contains('@') || client_id.is_empty() {
        bail!("give `username` and `password` on their own, and a `client_id` that is not empty");
    }
    let port = uri.port_u16().unwrap_or(if scheme == "mqtt" { 1883 } else { 8883 });
    let mut options = MqttOptions::new(client_id, (host.trim_matches(['[', ']']), port));
    options.set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET);
    match login {
        [Some(username), Some(password)] => _ = options.set_credentials(username, password.clone()),
        [Some(username), None] => _ = options.set_username(username),
        [None, Some(_)] => bail!("`password` needs a `username`"),
        [None, None] => {}
    }
    if scheme == "mqtt" {
        return tls.refuse_if_set(url, "mqtts").map(|()| options);
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(tls.roots()?);
    let config = rustls::ClientConfig::builder_with_provider(super::tls::provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match tls.identity()? {
        Some((chain, key)) => config.with_client_auth_cert(chain, key)?,
        None => config.with_no_client_auth(),
    };
    options.set_transport(Transport::Tls(TlsConfiguration::Rustls(Arc::new(config))));
    Ok(options)
}

pub struct Source {
    options: MqttOptions,
    settings: Arc<MqttSource>,
    format: MessageFormat,
}

impl Source {
    pub fn new(settings: MqttSource) -> Result<Self> {
        if !rumqttc::valid_filter(&settings.topic) {
            bail!("`{}` is not a topic filter", settings.topic);
        }
        let client_id = settings
            .client_id
            .clone()
            .unwrap_or_else(|| format!("lisep:{}", settings.topic.replace('#', "(all)").replace('+', "(any)")));
        let mut options = options(&settings.url, &client_id, [&settings.username, &settings.password], &settings.tls)?;
        options.set_clean_session(false).set_ack_mode(AckMode::Manual).set_keep_alive(30);
        let parsing = Parsing::of([&settings.input_format, &settings.pattern, &settings.continues, &settings.element])?;
        Ok(Self { options, format: MessageFormat::new(&parsing.options())?, settings: Arc::new(settings) })
    }

    pub async fn run(self, server: Arc<Server>) {
        let (mut backoff, mut complaint) = (Backoff::up_to(Duration::from_secs(5)), String::new());
        while !*server.stopping.borrow() {
            // Acknowledgements are bounded by the messages in hand, and must never wait behind them.
            let (client, events) = AsyncClient::builder(self.options.clone()).unbounded().build();
            let (messages, inbox) = mpsc::channel(MESSAGES_AT_A_TIME);
            let on_connect = || {
                backoff.reset();
                if !std::mem::take(&mut complaint).is_empty() {
                    server.notices.add(format!("MQTT source `{}` is connected again", self.settings.topic));
                }
            };
            let (received, stored) =
                tokio::join!(self.receive(&client, events, messages, on_connect), self.store(&server, &client, inbox));
            if let Err(error) = stored.and(received) {
                let message = format!("MQTT source `{}` will try again: {error}", self.settings.topic);
                if message != complaint && !*server.stopping.borrow() {
                    server.notices.add(message.clone());
                }
                complaint = message;
            }
            tokio::time::sleep(backoff.next()).await;
        }
    }

    /// The flag with a message tells whether it is one that an earlier session has had.
    async fn receive(
        &self,
        client: &AsyncClient,
        mut events: EventLoop,
        messages: mpsc::Sender<(Publish, bool)>,
        mut on_connect: impl FnMut(),
    ) -> Result<()> {
        let mut has_session = false;
        loop {
            match events.poll().await? {
                Event::Incoming(Incoming::ConnAck(answer)) => {
                    has_session = answer.session_present;
                    client.subscribe(self.settings.topic.as_str(), QoS::AtLeastOnce).await?;
                }
                Event::Incoming(Incoming::SubAck(answer))
                    if answer.return_codes.contains(&SubscribeReasonCode::Failure) =>
                {
                    bail!("the broker refused the subscription");
                }
                Event::Incoming(Incoming::SubAck(_)) => on_connect(),
                Event::Incoming(Incoming::Publish(message)) => {
                    let is_repeat = message.retain && has_session && !message.dup;
                    messages.send((message, is_repeat)).await?;
                }
                _ => {}
            }
        }
    }

    async fn store(
        &self,
        server: &Arc<Server>,
        client: &AsyncClient,
        mut inbox: mpsc::Receiver<(Publish, bool)>,
    ) -> Result<()> {
        let mut batch = Vec::new();
        while inbox.recv_many(&mut batch, MESSAGES_AT_A_TIME).await > 0 && !*server.stopping.borrow() {
            let _turn = server.turns.acquire().await?;
            let (server, settings, format) = (Arc::clone(server), Arc::clone(&self.settings), self.format.clone());
            let journal = move || {
                batch
                    .iter()
                    .filter(|(_, is_repeat)| !is_repeat)
                    .try_for_each(|(message, _)| ingest(&server, &settings, &format, message))?;
                patiently(&server, || server.engine.sync()).map(|()| batch)
            };
            batch = tokio::task::spawn_blocking(journal).await??;
            for (message, _) in batch.drain(..) {
                // If the connection has gone, `receive` tells why.
                let _ = client.ack(&message).await;
            }
        }
        Ok(())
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

fn ingest(server: &Server, settings: &MqttSource, format: &MessageFormat, message: &Publish) -> Result<(), Error> {
    let (engine, topic) = (&server.engine, String::from_utf8_lossy(&message.topic));
    let complain =
        |reason: &str| server.notices.add(format!("a message on MQTT topic `{topic}` was rejected: {reason}"));
    if message.payload.len() > server.limits.max_body {
        complain("it is larger than `max_body`");
        return Ok(());
    }
    let receipt =
        each_event(engine, format, message.payload.to_vec(), settings.event_type.as_deref(), |name, record, _| {
            if let Some(field) = &settings.topic_field {
                record.set(field, (*topic).into());
            }
            // The receipt's counts are not used.
            (patiently(server, || engine.send_event(name, record)), false)
        })?;
    receipt.errors.iter().filter(|error| error.is_unreadable).for_each(|error| complain(&error.reason));
    receipt.warning.inspect(|warning| server.notices.add(format!("a message on MQTT topic `{topic}`: {warning}")));
    Ok(())
}

pub fn sink(settings: MqttSink) -> Result<Sink> {
    if settings.topic.is_empty() || !rumqttc::valid_topic(&settings.topic) {
        bail!("`{}` is not a topic to publish to", settings.topic);
    }
    let client_id = format!("lisep{:016x}", RandomState::new().hash_one(0));
    let mut options = options(&settings.url, &client_id, [&settings.username, &settings.password], &settings.tls)?;
    // The connection is served only while there are rows, so it cannot promise pings.
    options.set_keep_alive(0);
    let (runtime, mut connection) = (tokio::runtime::Builder::new_current_thread().enable_all().build()?, None);
    let deliver = move |rows: &[OwnedRow]| {
        let (client, mut events) =
            connection.take().unwrap_or_else(|| AsyncClient::builder(options.clone()).unbounded().build());
        let publish = async {
            for row in rows.iter().map(|row| lisep_io::numbered_row_json(row.as_row(), false)) {
                client.publish(settings.topic.as_str(), row, PublishOptions::at_least_once()).await?;
            }
            let mut unanswered = rows.len();
            while unanswered > 0 {
                unanswered -= usize::from(matches!(events.poll().await?, Event::Incoming(Incoming::PubAck(_))));
            }
            anyhow::Ok(())
        };
        runtime
            .block_on(async { tokio::time::timeout(TIMEOUT, publish).await })
            .context("the broker does not answer")??;
        connection = Some((client, events));
        Ok(())
    };
    let name = settings.name.unwrap_or_else(|| format!("mqtt:{}", settings.statement));
    Ok(Sink { name, statement: settings.statement, rows_at_a_time: ROWS_AT_A_TIME, deliver: Box::new(deliver) })
}
