//! Accepts connections and runs HTTP/2 on them.
//!
//! tonic's own server has no deadline for a greeting, and spins at the descriptor limit.

use std::{io, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::sleep,
};
use tokio_util::{
    io::{InspectReader, InspectWriter},
    sync::CancellationToken,
};
use tonic::service::Routes;

use super::{Credentials, bad_setup, liveness::Liveness, machine};
use crate::{
    api::Api,
    budget::{Account, MemoryClass},
    grpc::CallLayer,
    metrics::GaugeGuard,
    model::{Result, limits},
};

/// Room for thousands of sensors that reconnect at once. The kernel may cap it.
const BACKLOG: u32 = 8_192;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// h2 closes a connection whose unread small frames cost more than half its window, at 249 for the
/// smallest request, of 7 bytes. With this window, every stream of a connection can be full of the
/// smallest messages, so plain back-pressure never ends one.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const _: () = assert!(
    limits::STREAMS_PER_CONNECTION * (limits::STREAM_WINDOW / 7 * 249) < CONNECTION_WINDOW / 2
);

pub(super) fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| bad_setup(format!("cannot listen on {address}: {error}")))
}

/// The next connection. After an error it pauses, since most errors would come again at once.
pub(super) async fn next(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

pub(super) struct Connections {
    pub(super) routes: Routes,
    pub(super) api: Api,
    pub(super) credentials: Arc<Credentials>,
    pub(super) stopping: CancellationToken,
}

impl Connections {
    /// Returns once the server is stopping and every connection has ended. All connections count
    /// in `account`, since nobody knows yet whose they are.
    pub(super) async fn accept(self, listener: TcpListener, account: Account) {
        let most = machine::most_connections();
        let (this, descriptors) = (Arc::new(self), Arc::new(Semaphore::new(most as usize)));
        let accepting = async {
            while let Ok(descriptor) = descriptors.clone().acquire_owned().await {
                let Ok(memory) =
                    account.reserve(MemoryClass::Retained, limits::CONNECTION_BYTES).await
                else {
                    tracing::warn!(
                        "new connections wait, since the memory budget has no room for them"
                    );
                    continue;
                };
                let (socket, this) = (next(&listener).await, this.clone());
                tokio::spawn(async move {
                    let _open =
                        (descriptor, memory, GaugeGuard::new(&this.api.metrics.connections, 1));
                    let liveness = Arc::new(Liveness::new());
                    let served = tokio::select! {
                        biased;
                        served = this.serve(socket, &liveness) => served,
                        () = liveness.expired() => Err(io::ErrorKind::TimedOut.into()),
                    };
                    if let Err(error) = served {
                        tracing::debug!(%error, "a connection failed");
                    }
                });
            }
        };
        this.stopping.run_until_cancelled(accepting).await;
        drop(listener);
        drop(descriptors.acquire_many(most).await);
    }

    async fn serve(&self, socket: TcpStream, liveness: &Arc<Liveness>) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut http = http();
        // hyper sends the pings, and `liveness` decides when an answer is overdue.
        http.initial_stream_window_size(limits::STREAM_WINDOW)
            .timer(TokioTimer::new())
            .keep_alive_interval(limits::KEEPALIVE)
            .keep_alive_timeout(Duration::from_hours(24 * 365));
        // Boxed, so that a connection pays for the state of one of the two only.
        match self.credentials.tls() {
            Some(tls) => {
                let secured = Box::pin(tls.accept(socket)).await?;
                Box::pin(self.run(&http, observed(secured, liveness))).await
            }
            None => Box::pin(self.run(&http, observed(socket, liveness))).await,
        }
    }

    /// The peer is this crate's client, which sends few and large frames.
    pub(super) async fn serve_in_process(&self, pipe: DuplexStream) {
        let mut http = http();
        http.initial_stream_window_size(1 << 20).max_frame_size(1 << 18);
        self.run(&http, pipe).await.ok();
    }

    async fn run(
        &self,
        http: &Builder<TokioExecutor>,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<()> {
        let calls = CallLayer::new(self.routes.clone(), self.api.clone());
        let mut connection = pin!(http.serve_connection(TokioIo::new(io), calls));
        tokio::select! {
            biased;
            ended = &mut connection => return ended.map_err(io::Error::other),
            () = self.stopping.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        connection.await.map_err(io::Error::other)
    }
}

fn http() -> Builder<TokioExecutor> {
    let mut http = Builder::new(TokioExecutor::new());
    http.initial_connection_window_size(CONNECTION_WINDOW)
        .max_concurrent_streams(limits::CALLS_PER_CONNECTION)
        .auto_date_header(false);
    http
}

fn observed<T: AsyncRead + AsyncWrite + Unpin>(
    io: T,
    liveness: &Arc<Liveness>,
) -> impl AsyncRead + AsyncWrite + Unpin + use<T> {
    let (reads, writes) = (liveness.clone(), liveness.clone());
    let io = InspectReader::new(io, move |bytes| reads.on_read(bytes.len()));
    InspectWriter::new(io, move |bytes| writes.on_write(bytes.len()))
}
