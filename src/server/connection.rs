//! Accepts connections and runs HTTP/2 on them.
//!
//! tonic's own server has no deadline for a greeting, and spins at the descriptor limit.

use std::{
    io::{self, IoSlice},
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream},
    sync::Semaphore,
    time::{Instant, Sleep, sleep, sleep_until, timeout_at},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{bad_setup, machine};
use crate::{
    grpc::AuthLayer,
    metrics::{GaugeGuard, Metrics},
    model::{Result, limits},
};

/// Room for thousands of sensors that reconnect at once. The kernel may cap it.
const BACKLOG: u32 = 8_192;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// h2 closes a connection whose unread small frames cost more than half its window, at up to 251
/// for a 5-byte message. With these windows, every stream of a connection can be full of the
/// smallest messages, so plain back-pressure never ends one.
const STREAM_WINDOW: u32 = 64 << 10;
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const _: () =
    assert!(limits::CALLS_PER_CONNECTION * (STREAM_WINDOW / 5 * 251) < CONNECTION_WINDOW / 2);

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
    layer: AuthLayer,
    tls: Option<TlsAcceptor>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl Connections {
    pub(super) fn new(
        layer: AuthLayer,
        tls: Option<TlsAcceptor>,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { layer, tls, metrics, stopping }
    }

    /// Returns once the server is stopping and every connection has ended.
    pub(super) async fn accept(self, listener: TcpListener) {
        let most = machine::most_connections();
        let (this, places) = (Arc::new(self), Arc::new(Semaphore::new(most as usize)));
        let accepting = async {
            while let Ok(place) = places.clone().acquire_owned().await {
                let (socket, this) = (next(&listener).await, this.clone());
                tokio::spawn(async move {
                    let _counted = GaugeGuard::new(&this.metrics.connections, 1);
                    if let Err(error) = this.serve(socket).await {
                        tracing::debug!(%error, "a connection failed");
                    }
                    drop(place);
                });
            }
        };
        this.stopping.run_until_cancelled(accepting).await;
        drop(listener);
        drop(places.acquire_many(most).await);
    }

    async fn serve(&self, socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let deadline = Instant::now() + limits::GREETING;
        let mut http = http();
        http.initial_stream_window_size(STREAM_WINDOW)
            .timer(TokioTimer::new())
            .keep_alive_interval(limits::KEEPALIVE)
            .keep_alive_timeout(limits::KEEPALIVE);
        // Boxed, so that a connection pays for the state of one of the two only.
        match &self.tls {
            Some(tls) => {
                let secured = timeout_at(deadline, Box::pin(tls.accept(socket))).await??;
                Box::pin(self.run(&http, Greeted::new(secured, deadline))).await
            }
            None => Box::pin(self.run(&http, Greeted::new(socket, deadline))).await,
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
        let mut connection = pin!(http.serve_connection(TokioIo::new(io), self.layer.clone()));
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

/// Fails a connection whose HTTP/2 preface is not in by the deadline. Pings start only after it.
struct Greeted<T> {
    io: T,
    owed_bytes: usize,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl<T> Greeted<T> {
    const PREFACE_BYTES: usize = 24;

    fn new(io: T, deadline: Instant) -> Self {
        Self {
            io,
            owed_bytes: Self::PREFACE_BYTES,
            deadline: Some(Box::pin(sleep_until(deadline))),
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Greeted<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.io).poll_read(context, buffer);
        self.owed_bytes = self.owed_bytes.saturating_sub(buffer.filled().len() - before);
        if self.owed_bytes == 0 {
            self.deadline = None;
        }
        match self.deadline.as_mut().map(|deadline| deadline.as_mut().poll(context)) {
            Some(Poll::Ready(())) => Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            _ => read,
        }
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Greeted<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
