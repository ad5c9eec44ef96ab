//! Certificates and keys, from PEM files or from the system.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::serve::settings::Tls;

type Chain = Vec<CertificateDer<'static>>;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a large C build")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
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
        match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => Ok(Some((
                certificates(cert)?,
                PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read {}", key.display()))?,
            ))),
            (None, None) => Ok(None),
            _ => bail!("`tls.cert` and `tls.key` go together"),
        }
    }
}
