//! Reaching a server.

use std::{
    fmt, io,
    sync::{Arc, Mutex},
};

use http::{Uri, uri::Scheme};
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tonic::{
    Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};
use tower::util::Either;

use super::failover::Failover;
use crate::{
    model::{Error, Reason, Result, limits, quoted},
    trust::CaFileVerifier,
    wire::{proto::exceedance_service_client::ExceedanceServiceClient, root_cause},
};

/// The largest that HTTP/2 allows. h2 counts unread small frames against it, and a stream's
/// replies are small.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;

pub(super) type Transport = InterceptedService<Either<Channel, Failover>, Bearer>;

/// A client of one service. Clones share its connection.
///
/// It connects at the first call, and again when it has to. A server that cannot be reached
/// gives an error with [`Reason::Unavailable`]. All of it needs a Tokio runtime.
#[derive(Clone)]
pub struct Client {
    pub(super) transport: Transport,
    pub(super) is_in_process: bool,
}

/// Sets up a [`Client`].
#[must_use]
pub struct ClientBuilder {
    url: String,
    token: Option<String>,
    ca_certificate: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(super) struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut call: tonic::Request<()>) -> Result<tonic::Request<()>, Status> {
        if let Some(header) = &self.0 {
            call.metadata_mut().insert("authorization", header.clone());
        }
        Ok(call)
    }
}

impl Client {
    /// Starts to set up a client of the server at `url`: `http://HOST:PORT`, `https://HOST:PORT`
    /// for TLS, or just `HOST:PORT`.
    ///
    /// For a cluster, give several nodes with commas between them. The client uses the first that it
    /// can reach, and the next one after a call has failed with [`Reason::Unavailable`].
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), exceed::Error> {
    /// let client = exceed::Client::builder("127.0.0.1:50051").token("0123456789abcdef").build()?;
    /// # Ok(()) }
    /// ```
    pub fn builder(url: impl Into<String>) -> ClientBuilder {
        ClientBuilder { url: url.into(), token: None, ca_certificate: None }
    }

    /// A client whose one connection is `pipe`.
    pub(crate) fn over(pipe: DuplexStream) -> Self {
        let pipe = Mutex::new(Some(TokioIo::new(pipe)));
        let connector = tower::service_fn(move |_: Uri| {
            let pipe = pipe.lock().expect("no holder panics").take();
            std::future::ready(pipe.ok_or_else(|| io::Error::other("the service has ended")))
        });
        let channel = Endpoint::from_static("http://in-process")
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(1 << 18)
            .connect_with_connector_lazy(connector);
        Self {
            transport: InterceptedService::new(Either::Left(channel), Bearer(None)),
            is_in_process: true,
        }
    }

    pub(super) fn stub(&self) -> ExceedanceServiceClient<Transport> {
        ExceedanceServiceClient::new(self.transport.clone())
            .max_decoding_message_size(limits::RESPONSE_BYTES)
    }
}

impl ClientBuilder {
    /// Sends this bearer token with every call.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Trusts the authorities in this PEM text instead of those of the system. It may also be the
    /// server's own self-signed certificate.
    pub fn ca_certificate(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_certificate: Some(pem.into()), ..self }
    }

    /// Makes the client, without connecting yet.
    ///
    /// # Errors
    ///
    /// With [`Reason::InvalidSetup`] if the URL, the token or the certificate is malformed.
    pub fn build(self) -> Result<Client> {
        let endpoints =
            self.url.split(',').map(|url| endpoint(url.trim(), self.ca_certificate.as_deref()));
        let channel = match &endpoints.collect::<Result<Vec<_>>>()?[..] {
            [only] => Either::Left(only.connect_lazy()),
            nodes => {
                let impatient = |node: &Endpoint| {
                    node.clone()
                        .connect_timeout(limits::FAILOVER)
                        .http2_keep_alive_interval(limits::FAILOVER / 2)
                        .keep_alive_timeout(limits::FAILOVER)
                };
                Either::Right(Failover::new(nodes.iter().map(impatient).collect()))
            }
        };
        let header = self.token.map(|token| format!("Bearer {}", token.trim()).parse());
        let mut header: Option<AsciiMetadataValue> =
            header.transpose().map_err(|_| refusal("a token is one line of ASCII"))?;
        header.iter_mut().for_each(|header| header.set_sensitive(true));
        Ok(Client {
            transport: InterceptedService::new(channel, Bearer(header)),
            is_in_process: false,
        })
    }
}

/// How to reach the server at `url`. Without `ca_certificate`, TLS trusts the system's authorities.
pub(crate) fn endpoint(url: &str, ca_certificate: Option<&[u8]>) -> Result<Endpoint> {
    let uri = parse_url(url).ok_or_else(|| {
        refusal(format!("expected a server such as http://127.0.0.1:50051, found {}", quoted(url)))
    })?;
    let secure = uri.scheme() == Some(&Scheme::HTTPS);
    let endpoint = Endpoint::from(uri)
        .connect_timeout(limits::GREETING)
        .http2_keep_alive_interval(limits::KEEPALIVE)
        .keep_alive_timeout(limits::KEEPALIVE)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let endpoint = match (secure, ca_certificate) {
        (true, Some(pem)) => {
            let verifier = CaFileVerifier::from_pem(pem)
                .map_err(|error| refusal(format!("cannot use the CA certificate: {error}")))?;
            endpoint.tls_config_with_verifier(ClientTlsConfig::new(), Arc::new(verifier))
        }
        (true, None) => endpoint.tls_config(ClientTlsConfig::new().with_native_roots()),
        (false, Some(_)) => return Err(refusal("a CA certificate needs an https:// server")),
        (false, None) => Ok(endpoint),
    };
    endpoint.map_err(|error| refusal(format!("cannot set up TLS: {}", root_cause(&error))))
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(Reason::InvalidSetup, message)
}

fn parse_url(url: &str) -> Option<Uri> {
    let uri: Uri =
        if url.contains("://") { url.parse() } else { format!("http://{url}").parse() }.ok()?;
    let known = matches!(uri.scheme_str(), Some("http" | "https"));
    (known && uri.host().is_some_and(|host| !host.is_empty())).then_some(uri)
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("url", &self.url).finish_non_exhaustive()
    }
}
