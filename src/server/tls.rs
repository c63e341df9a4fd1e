//! The server's certificate and key.

use std::{fmt::Display, path::Path, sync::Arc};

use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::bad_setup;
use crate::model::{Error, Result};

/// Both files are PEM. The first holds the server's certificate and then any intermediate ones.
pub(crate) fn load_tls(certificate: &Path, key: &Path) -> Result<TlsAcceptor> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .map_err(|error| fault(certificate, "cannot read the certificate", error))?;
    // The parser's error may quote a line of the key.
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|_| {
        fault(key, "cannot read the key", "expected a readable PEM file with a private key")
    })?;
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but is small and quick to build"
    )]
    let provider = Arc::new(ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| fault(certificate, "cannot use the certificate with its key", error))?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(Arc::new(config).into())
}

fn fault(path: &Path, what: &str, cause: impl Display) -> Error {
    bad_setup(format!("{}: {what}: {cause}", path.display()))
}
