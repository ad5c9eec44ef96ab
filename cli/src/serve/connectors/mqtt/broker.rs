//! A broker's address and our login, and connecting in the newest version of the protocol that it has.

use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use rumqttc_v5::{
    ConnectReturnCode, ConnectionError, NetworkOptions, SessionStoreError, SessionStoreKey, TlsConfiguration,
};
use {rumqttc_v4 as v3, rumqttc_v5 as v5};

use super::link::{Client, Events, Link};
use crate::serve::settings::Protocol;
use crate::tls::{self, Tls};

/// The protocol's own. A smaller limit would fail the connection on a large message, again and again.
const LARGEST_PACKET: usize = 268_435_455;
const KEEP_ALIVE_SECONDS: u16 = 30;
/// The broker may send so many before we acknowledge one, so a whole burst costs one write to the disk.
const MESSAGES_IN_FLIGHT: u16 = 32_767;
const PACKETS_A_WRITE: usize = 256;
/// As an expiry interval.
const NEVER: u32 = u32::MAX;

pub struct Broker {
    host: String,
    port: u16,
    client_id: String,
    username: Option<String>,
    password: Option<String>,
    tls: Option<TlsConfiguration>,
    protocol: Option<Protocol>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Session {
    Lasting,
    Clean,
}

fn tls_config(tls: &Tls) -> Result<TlsConfiguration> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(tls.roots()?);
    let config = rustls::ClientConfig::builder_with_provider(tls::provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match tls.identity()? {
        Some((chain, key)) => config.with_client_auth_cert(chain, key)?,
        None => config.with_no_client_auth(),
    };
    Ok(TlsConfiguration::Rustls(Arc::new(config)))
}

/// An older broker refuses in its own version's words, or hangs up.
fn may_be_of_version(error: &ConnectionError) -> bool {
    use ConnectReturnCode::{BadUserNamePassword, NotAuthorized, ServerBusy, ServerUnavailable};
    match error {
        ConnectionError::ConnectionRefused(code) => {
            !matches!(code, BadUserNamePassword | NotAuthorized | ServerBusy | ServerUnavailable)
        }
        ConnectionError::Io(error) => error.kind() != std::io::ErrorKind::ConnectionRefused,
        ConnectionError::Timeout(_) | ConnectionError::Tls(_) => false,
        _ => true,
    }
}

fn without_delay() -> NetworkOptions {
    let mut options = NetworkOptions::new();
    options.set_tcp_nodelay(true);
    options
}

impl Broker {
    pub fn new(
        url: &str,
        client_id: String,
        [username, password]: [Option<String>; 2],
        tls: &Tls,
        protocol: Option<Protocol>,
    ) -> Result<Self> {
        let uri: ureq::http::Uri = url.parse().context("`url`")?;
        let (Some(scheme @ ("mqtt" | "mqtts")), Some(host)) = (uri.scheme_str(), uri.host()) else {
            bail!("`url` must be like mqtt://host:1883 or mqtts://host:8883");
        };
        if url.contains('@') || client_id.is_empty() {
            bail!("give `username` and `password` on their own, and a `client_id` that is not empty");
        }
        if username.is_none() && password.is_some() {
            bail!("`password` needs a `username`");
        }
        let (usual_port, tls) = match scheme {
            "mqtt" => (1883, tls.refuse_if_set(url, "mqtts").map(|()| None)?),
            _ => (8883, Some(tls_config(tls)?)),
        };
        let (host, port) = (host.trim_matches(['[', ']']).to_owned(), uri.port_u16().unwrap_or(usual_port));
        Ok(Self { host, port, client_id, username, password, tls, protocol })
    }

    pub fn session_name(&self) -> String {
        format!("{} at {}", self.client_id, self.address())
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    pub async fn connect(&self, session: Session) -> Result<Link> {
        if self.protocol != Some(Protocol::V3) {
            match self.connect_v5(session).await {
                Err(error) if self.protocol.is_none() && may_be_of_version(&error) => log::debug!("MQTT 5: {error}"),
                outcome => return outcome.map_err(|error| anyhow!(tls::explain(error))),
            }
        }
        self.connect_v3(session).await.map_err(|error| anyhow!(tls::explain(error)))
    }

    async fn connect_v5(&self, session: Session) -> Result<Link, ConnectionError> {
        let mut options = v5::MqttOptions::new(&self.client_id, (&*self.host, self.port));
        options
            .set_keep_alive(KEEP_ALIVE_SECONDS)
            .set_max_request_batch(PACKETS_A_WRITE)
            .set_ack_mode(v5::AckMode::Manual);
        options.set_unlimited_incoming_packet_size().set_network_options(without_delay());
        self.username.iter().for_each(|own| _ = options.set_username(own));
        self.password.iter().for_each(|own| _ = options.set_password(own.clone()));
        self.tls.iter().for_each(|own| _ = options.set_transport(v5::Transport::Tls(own.clone())));
        if session == Session::Lasting {
            options.set_clean_start(false).set_session_expiry_interval(Some(NEVER));
            options.set_receive_maximum(Some(MESSAGES_IN_FLIGHT)).set_session_store(NothingPending);
        }
        // Acknowledgements are bounded by the messages in hand, and must never wait behind them.
        let (client, mut events) = v5::AsyncClient::builder(options).unbounded().build();
        let answer = loop {
            if let v5::Event::Incoming(v5::Incoming::ConnAck(answer)) = events.poll().await? {
                break answer;
            }
        };
        events.options.clear_session_store();
        let limits = answer.properties.as_ref();
        Ok(Link {
            client: Client::V5(client),
            events: Events::V5(events.into()),
            has_session: answer.session_present,
            has_qos_1: limits.is_none_or(|own| own.max_qos != Some(0)),
            largest_packet: limits.and_then(|own| own.max_packet_size).map_or(LARGEST_PACKET, |size| size as usize),
            numbers_subscriptions: limits.is_none_or(|own| own.subscription_identifiers_available != Some(0)),
        })
    }

    async fn connect_v3(&self, session: Session) -> Result<Link, v3::ConnectionError> {
        let mut options = v3::MqttOptions::new(&self.client_id, (&*self.host, self.port));
        options
            .set_keep_alive(KEEP_ALIVE_SECONDS)
            .set_max_request_batch(PACKETS_A_WRITE)
            .set_ack_mode(v3::AckMode::Manual);
        options.set_max_packet_size(LARGEST_PACKET, LARGEST_PACKET).set_clean_session(session == Session::Clean);
        match (&self.username, &self.password) {
            (Some(username), Some(password)) => _ = options.set_credentials(username, password.clone()),
            (Some(username), None) => _ = options.set_username(username),
            (None, _) => {}
        }
        self.tls.iter().for_each(|own| _ = options.set_transport(v3::Transport::Tls(own.clone())));
        let (client, mut events) = v3::AsyncClient::builder(options).unbounded().build();
        events.set_network_options(without_delay());
        let has_session = loop {
            if let v3::Event::Incoming(v3::Incoming::ConnAck(answer)) = events.poll().await? {
                break answer.session_present;
            }
        };
        let (client, events) = (Client::V3(client), Events::V3(events.into()));
        Ok(Link {
            client,
            events,
            has_qos_1: true,
            has_session,
            largest_packet: LARGEST_PACKET,
            numbers_subscriptions: false,
        })
    }
}

/// The client of version 5 resumes a session only if it has its own half. A source publishes nothing, so that is empty.
#[derive(Debug)]
struct NothingPending;

type Stored<'a, T> = Pin<Box<dyn Future<Output = Result<T, SessionStoreError>> + Send + 'a>>;

impl v5::SessionStore for NothingPending {
    fn load<'a>(&'a self, key: &'a SessionStoreKey) -> Stored<'a, Option<v5::PersistedSession>> {
        Box::pin(std::future::ready(Ok(Some(v5::PersistedSession {
            format_version: 1,
            client_id: key.client_id().to_owned(),
            clean_start: false,
            session_expiry_interval: Some(NEVER),
            outgoing_inflight_upper_limit: None,
            ack_mode: v5::PersistedAckMode::Manual,
            last_pkid: 0,
            last_puback: 0,
            replay: Vec::new(),
            incoming_qos2: Vec::new(),
        }))))
    }

    fn save<'a>(&'a self, _: &'a SessionStoreKey, _: &'a v5::PersistedSession) -> Stored<'a, ()> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn clear<'a>(&'a self, _: &'a SessionStoreKey) -> Stored<'a, ()> {
        Box::pin(std::future::ready(Ok(())))
    }
}
