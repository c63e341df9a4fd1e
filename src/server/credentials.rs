//! The files that say who the server is and who may call it. They can be read again while it runs.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, RwLock},
};

use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use super::bad_setup;
use crate::{
    api::{Authenticator, TokenFile},
    model::{Error, Result},
};

/// The same certificate, for each protocol that a listener may speak.
#[derive(Clone)]
pub(super) struct TlsAcceptors {
    pub(super) http2: TlsAcceptor,
    pub(super) http1: TlsAcceptor,
}

#[derive(Default)]
pub(crate) struct Credentials {
    /// The certificate and its key.
    tls_files: Option<(PathBuf, PathBuf)>,
    /// Without tokens every caller may do everything.
    token_file: Option<PathBuf>,
    tls: RwLock<Option<TlsAcceptors>>,
}

impl Credentials {
    pub(crate) fn new(tls_files: Option<(PathBuf, PathBuf)>, token_file: Option<PathBuf>) -> Self {
        Self { tls_files, token_file, tls: RwLock::default() }
    }

    pub(super) fn tls(&self) -> Option<TlsAcceptors> {
        self.tls.read().expect("no holder panics").clone()
    }

    pub(super) fn load(&self, auth: &Authenticator) -> Result<()> {
        self.load_tls().and_then(|()| self.load_tokens(auth))
    }

    /// Each part is read by itself, so that a bad certificate cannot keep a token from being revoked.
    pub(super) fn reload(&self, auth: &Authenticator) {
        for (part, loaded) in [("certificate", self.load_tls()), ("tokens", self.load_tokens(auth))]
        {
            if let Err(error) = loaded {
                tracing::error!(%error, "kept the old {part}");
            }
        }
    }

    fn load_tokens(&self, auth: &Authenticator) -> Result<()> {
        let Some(path) = &self.token_file else { return Ok(()) };
        let text = fs::read_to_string(path).map_err(|error| error.to_string());
        let file = text.and_then(|text| TokenFile::parse(&text));
        auth.set_tokens(file.map_err(|fault| bad_setup(format!("{}: {fault}", path.display())))?);
        Ok(())
    }

    /// Both files are PEM. The first holds the server's certificate and then any intermediate ones.
    fn load_tls(&self) -> Result<()> {
        let Some((certificate, key)) = &self.tls_files else { return Ok(()) };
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
            .map_err(|error| {
                fault(certificate, "cannot use the certificate with its key", error)
            })?;
        let [http2, http1] = ["h2", "http/1.1"].map(|protocol| {
            config.alpn_protocols = vec![protocol.into()];
            Arc::new(config.clone()).into()
        });
        *self.tls.write().expect("no holder panics") = Some(TlsAcceptors { http2, http1 });
        Ok(())
    }
}

fn fault(path: &Path, what: &str, cause: impl Display) -> Error {
    bad_setup(format!("{}: {what}: {cause}", path.display()))
}
