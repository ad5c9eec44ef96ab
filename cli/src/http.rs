//! Calling other HTTP servers.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, TlsConfig};
use ureq::{Agent, Body};

use crate::tls::{self, Tls};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_QUOTE: usize = 300;

pub fn is_loopback(host: &str) -> bool {
    let name = host.trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn tls_config(tls: &Tls) -> Result<TlsConfig> {
    let _ = tls::provider().install_default();
    let convert = |chain: &[rustls::pki_types::CertificateDer]| {
        chain.iter().map(|one| Certificate::from_der(one).to_owned()).collect::<Vec<_>>()
    };
    let identity = match tls.identity()?.zip(tls.key.as_ref()) {
        Some(((chain, _), key)) => {
            Some(ClientCert::new_with_certs(&convert(&chain), PrivateKey::from_pem(&std::fs::read(key)?)?))
        }
        None => None,
    };
    Ok(TlsConfig::builder().root_certs(convert(&tls.roots()?).into()).client_cert(identity).build())
}

/// It follows no redirect, which would turn a POST into a GET, and takes any status as an answer.
pub fn agent(url: &Uri, tls: &Tls) -> Result<Agent> {
    let mut config = Agent::config_builder().timeout_global(Some(TIMEOUT)).max_redirects(0).http_status_as_error(false);
    // To a proxy, that address means the proxy's own machine.
    if url.host().is_some_and(is_loopback) {
        config = config.proxy(None);
    }
    let config = match url.scheme_str() {
        Some("https") => config.tls_config(tls_config(tls)?),
        Some("http") => tls.refuse_if_set(&url.to_string(), "https").map(|()| config)?,
        _ => bail!("`url` must start with http:// or https://"),
    };
    Ok(config.build().into())
}

/// Its status and the start of its body, on one line. Reading the body also lets the connection be used again.
pub fn quote(response: &mut Response<Body>) -> String {
    let mut body = Vec::new();
    let _ = std::io::copy(&mut std::io::Read::take(response.body_mut().as_reader(), 1 << 16), &mut body);
    let text = String::from_utf8_lossy(&body).replace(char::is_control, " ");
    match Vec::from_iter(text.split_whitespace()).join(" ") {
        words if words.is_empty() => response.status().to_string(),
        words => format!("{}: {words:.LONGEST_QUOTE$}", response.status()),
    }
}

/// It is safe as one part of a path, in a URL or on disk.
pub fn percent_encoded(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}
