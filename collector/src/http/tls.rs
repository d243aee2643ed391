//! TLS from PEM files.

use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use crate::{StartError, TlsSettings};

/// A certificate and key, ready to serve with.
#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

impl Tls {
    /// Reads the files that the settings name.
    pub fn load(TlsSettings { certificate, key }: &TlsSettings) -> Result<Self, StartError> {
        let wrong = |path: &Path, wanted: &str, cause: &dyn std::fmt::Display| {
            StartError::Settings(format!("`tls`: {} must be {wanted}: {cause}", path.display()))
        };
        let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
        let chain = chain.map_err(|cause| wrong(certificate, "a PEM certificate chain", &cause))?;
        let key =
            PrivateKeyDer::from_pem_file(key).map_err(|cause| wrong(key, "a PEM private key", &cause))?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|cause| wrong(certificate, "the certificate of `tls.key`", &cause))?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }
}
