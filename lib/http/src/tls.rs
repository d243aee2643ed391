//! TLS from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

/// A file that is not the certificate or the key that it should be.
#[derive(Debug, thiserror::Error)]
#[error("`tls`: {} must be {wanted}: {cause}", path.display())]
pub struct TlsError {
    path: PathBuf,
    wanted: &'static str,
    cause: String,
}

/// A certificate and key, ready to serve with.
#[derive(Clone)]
pub struct Tls(pub(crate) TlsAcceptor);

impl Tls {
    /// Reads a certificate chain and its private key.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let wrong = |path: &Path, wanted, cause: &dyn std::fmt::Display| TlsError {
            path: path.into(),
            wanted,
            cause: cause.to_string(),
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
