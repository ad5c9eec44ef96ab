//! A POST per row.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use ureq::http::{HeaderMap, Uri};
use ureq::tls::{Certificate, ClientCert, PrivateKey, TlsConfig};

use super::sink::Sink;
use crate::serve::settings::{Tls, Webhook};

const TIMEOUT: Duration = Duration::from_secs(30);

fn tls_config(tls: &Tls) -> Result<TlsConfig> {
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

pub fn sink(settings: Webhook) -> Result<Sink> {
    let url: Uri = settings.url.parse().context("`url`")?;
    let headers = settings.headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
    let headers: HeaderMap = headers.collect::<Result<_>>().context("`headers`")?;
    // A redirect would turn the POST into a GET, and lose the row.
    let config =
        ureq::Agent::config_builder().timeout_global(Some(TIMEOUT)).max_redirects(0).http_status_as_error(false);
    let agent: ureq::Agent = match url.scheme_str() {
        Some("https") => config.tls_config(tls_config(&settings.tls)?),
        Some("http") => settings.tls.refuse_if_set(&settings.url, "https").map(|()| config)?,
        _ => bail!("`url` must start with http:// or https://"),
    }
    .build()
    .into();
    let deliver = move |rows: &[lisep::OwnedRow]| {
        rows.iter().try_for_each(|row| {
            let request = headers.iter().fold(agent.post(&url), |request, (name, value)| request.header(name, value));
            let mut response =
                request.content_type("application/json").send(lisep_io::numbered_row_json(row.as_row(), false))?;
            // Reading it lets the connection be used again.
            let _ = response.body_mut().with_config().limit(1 << 16).read_to_vec();
            if response.status().is_success() { Ok(()) } else { bail!("it answered {}", response.status()) }
        })
    };
    let name = settings.name.unwrap_or_else(|| format!("webhook:{}", settings.statement));
    Ok(Sink { name, statement: settings.statement, rows_at_a_time: 1, deliver: Box::new(deliver) })
}
