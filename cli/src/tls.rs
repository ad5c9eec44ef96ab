//! Certificates and keys, from PEM files or from the system.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use serde::Deserialize;

const TO_REISSUE: &str = "is of X.509 version 1, and only version 3 is accepted; issue it again with an extension, such as subjectAltName in the -extfile of `openssl x509 -req`";

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    pub cert: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

type Chain = Vec<CertificateDer<'static>>;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a large C build")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// rustls has no variant for it, and the clients wrap its errors in different ways.
fn is_of_old_certificate(error: &str) -> bool {
    error.contains("UnsupportedCertVersion")
}

/// Why a connection failed, in words that say what to do.
pub fn explain(error: impl ToString) -> String {
    let error = error.to_string();
    if is_of_old_certificate(&error) { format!("the server's certificate {TO_REISSUE}") } else { error }
}

fn certificates(path: &Path) -> Result<Chain> {
    let chain = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Chain, _>>);
    let chain = chain.with_context(|| format!("cannot read {}", path.display()))?;
    if chain.is_empty() {
        bail!("{} has no certificate", path.display());
    }
    Ok(chain)
}

impl Tls {
    /// Settings that would be ignored must not pass for protection.
    pub fn refuse_if_set(&self, url: &str, secure_scheme: &str) -> Result<()> {
        if self.ca.is_some() || self.cert.is_some() || self.key.is_some() {
            bail!("`tls` is set, and {url} does not use it; write {secure_scheme}://");
        }
        Ok(())
    }

    pub fn roots(&self) -> Result<Chain> {
        self.ca.as_deref().map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
    }

    pub fn identity(&self) -> Result<Option<(Chain, PrivateKeyDer<'static>)>> {
        let (cert, key) = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => (cert, key),
            (None, None) => return Ok(None),
            _ => bail!("`tls.cert` and `tls.key` go together"),
        };
        let chain = certificates(cert)?;
        let secret = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read {}", key.display()))?;
        match CertifiedKey::from_der(chain.clone(), secret.clone_key(), &provider()) {
            Ok(_) => Ok(Some((chain, secret))),
            Err(error) if is_of_old_certificate(&error.to_string()) => bail!("{} {TO_REISSUE}", cert.display()),
            Err(error) => bail!("{} cannot be used with {}: {error}", cert.display(), key.display()),
        }
    }
}
