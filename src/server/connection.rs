//! Accepts connections and runs HTTP/2 or HTTP/1 on them.
//!
//! tonic's own server has no deadline for a greeting, and spins at the descriptor limit.

use std::{
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use axum::Router;
use hyper::{
    server::conn::{http1, http2::Builder},
    service::service_fn,
};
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
use tower::ServiceExt;

use super::{Credentials, bad_setup, liveness::Liveness, machine};
use crate::{
    api::Api,
    budget::{Account, MemoryClass},
    grpc::CallLayer,
    http::CacheSlot,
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

/// What a listener serves.
#[derive(Clone)]
pub(super) enum Protocol {
    Grpc(Routes),
    Http(Router),
}

pub(super) struct Connections {
    api: Api,
    credentials: Arc<Credentials>,
    /// All connections count in this one, since nobody knows yet whose they are.
    account: Account,
    descriptors: Arc<Semaphore>,
    most: u32,
    stopping: CancellationToken,
}

impl Connections {
    pub(super) fn new(
        api: Api,
        credentials: Arc<Credentials>,
        account: Account,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let most = machine::most_connections();
        let descriptors = Arc::new(Semaphore::new(most as usize));
        Arc::new(Self { api, credentials, account, descriptors, most, stopping })
    }

    /// Accepts connections in the background until the server is stopping.
    pub(super) fn listen(self: &Arc<Self>, listener: TcpListener, protocol: Protocol) {
        let accepting = self.clone().accept(listener, protocol);
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(accepting));
    }

    /// Once the server is stopping, waits for every connection to end.
    pub(super) async fn drained(&self) {
        drop(self.descriptors.acquire_many(self.most).await);
    }

    async fn accept(self: Arc<Self>, listener: TcpListener, protocol: Protocol) {
        while let Ok(descriptor) = self.descriptors.clone().acquire_owned().await {
            let Ok(memory) =
                self.account.reserve(MemoryClass::Retained, limits::CONNECTION_BYTES).await
            else {
                tracing::warn!(
                    "new connections wait, since the memory budget has no room for them"
                );
                continue;
            };
            let (socket, this, protocol) = (next(&listener).await, self.clone(), protocol.clone());
            tokio::spawn(async move {
                let _open = (descriptor, memory, GaugeGuard::new(&this.api.metrics.connections, 1));
                let liveness = Arc::new(Liveness::new());
                let served = tokio::select! {
                    biased;
                    served = this.serve(socket, protocol, &liveness) => served,
                    () = liveness.expired() => Err(io::ErrorKind::TimedOut.into()),
                };
                if let Err(error) = served {
                    tracing::debug!(%error, "a connection failed");
                }
            });
        }
    }

    async fn serve(
        &self,
        socket: TcpStream,
        protocol: Protocol,
        liveness: &Arc<Liveness>,
    ) -> io::Result<()> {
        socket.set_nodelay(true)?;
        // Each is boxed, so that a connection pays only for the state that it uses.
        let Some(tls) = self.credentials.tls() else {
            return Box::pin(self.speak(protocol, observed(socket, liveness))).await;
        };
        let tls = if let Protocol::Grpc(_) = protocol { tls.http2 } else { tls.http1 };
        let secured = Box::pin(tls.accept(socket)).await?;
        Box::pin(self.speak(protocol, observed(secured, liveness))).await
    }

    async fn speak(
        &self,
        protocol: Protocol,
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> io::Result<()> {
        let io = TokioIo::new(io);
        match protocol {
            Protocol::Grpc(routes) => {
                let mut http = http2();
                // hyper sends the pings, and `Liveness` decides when an answer is overdue.
                http.initial_stream_window_size(limits::STREAM_WINDOW)
                    .timer(TokioTimer::new())
                    .keep_alive_interval(limits::KEEPALIVE)
                    .keep_alive_timeout(Duration::from_hours(24 * 365));
                let calls = CallLayer::new(routes, self.api.clone());
                let connection = http.serve_connection(io, calls.clone());
                self.run(connection, || calls.has_several_streams(), |it| it.graceful_shutdown())
                    .await
            }
            Protocol::Http(router) => {
                let (anonymous, cache) = (self.api.auth.anonymous(), CacheSlot::default());
                let service = service_fn(move |mut request| {
                    request.extensions_mut().insert(anonymous.clone());
                    request.extensions_mut().insert(cache.clone());
                    router.clone().oneshot(request)
                });
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).max_buf_size(limits::STREAM_WINDOW as usize);
                self.run(http.serve_connection(io, service), || false, |it| it.graceful_shutdown())
                    .await
            }
        }
    }

    /// While it `is_shared`, a connection that is woken first lets the other ready tasks run. The acks
    /// of one commit then leave in one packet, where each would have had its own.
    async fn run<C: Future<Output = hyper::Result<()>>>(
        &self,
        connection: C,
        is_shared: impl Fn() -> bool,
        shut_down: fn(Pin<&mut C>),
    ) -> io::Result<()> {
        let (mut connection, mut has_yielded) = (pin!(connection), false);
        let serving = poll_fn(|context| {
            has_yielded = !has_yielded && is_shared();
            if has_yielded {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            connection.as_mut().poll(context)
        });
        tokio::select! {
            biased;
            ended = serving => return ended.map_err(io::Error::other),
            () = self.stopping.cancelled() => shut_down(connection.as_mut()),
        }
        connection.await.map_err(io::Error::other)
    }
}

/// The peer is this crate's client, which sends few and large frames.
pub(super) async fn serve_in_process(pipe: DuplexStream, calls: CallLayer) {
    let mut http = http2();
    http.initial_stream_window_size(1 << 20).max_frame_size(1 << 18);
    http.serve_connection(TokioIo::new(pipe), calls).await.ok();
}

fn http2() -> Builder<TokioExecutor> {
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
