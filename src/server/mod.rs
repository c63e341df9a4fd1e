//! The listener, TLS, tokens, health and metrics, and the order of starting and stopping.

mod connection;
mod exporter;
mod machine;
#[cfg(test)]
mod tests;
mod tls;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use connection::Connections;
pub(crate) use machine::default_memory_bytes;
pub(crate) use tls::load_tls;
use tokio::{
    io::DuplexStream,
    net::TcpListener,
    task::{JoinError, JoinHandle},
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{
    actor::{Actor, Catalog, Handle},
    allocator,
    api::{Api, Tokens},
    grpc::{self, AuthLayer},
    metrics::Metrics,
    model::{Error, Reason, Result, limits::Memory},
    series::Recovery,
    store::{Folder, Store, Volatile},
    wire,
};

/// How long calls get to finish, and then the store to close. Together they stay under 5 s.
const CALLS_GRACE: Duration = Duration::from_secs(2);
const STORE_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) metrics_listen: Option<SocketAddr>,
    /// Without a folder nothing is kept.
    pub(crate) data: Option<PathBuf>,
    pub(crate) memory_bytes: usize,
    pub(crate) tls: Option<TlsAcceptor>,
    /// Without tokens every caller may do everything.
    pub(crate) tokens: Option<Tokens>,
}

/// The service before it has a listener or data.
struct Parts {
    actor: Actor,
    handle: Handle,
    routes: Routes,
    memory: Memory,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl Parts {
    fn new(memory: Memory) -> Self {
        let (metrics, stopping) = (Arc::<Metrics>::default(), CancellationToken::new());
        let (actor, handle) = Actor::new(memory, metrics.clone());
        let routes = grpc::routes(Api::new(handle.clone(), metrics.clone(), memory.streams));
        Self { actor, handle, routes, memory, metrics, stopping }
    }
}

/// Serves until `stop` completes. An error means that the process must exit non-zero.
pub(crate) async fn serve(config: Config, stop: impl Future<Output = ()>) -> Result<()> {
    allocator::return_memory_promptly();
    let folder = config.data.as_deref().map(Folder::create_or_lock).transpose()?;
    let listener = connection::bind(config.listen)?;
    let data = config.data.clone();
    serve_on(listener, config, move || recover(folder, data.as_deref()), stop).await
}

/// Listens at once, so that health can be asked during `recover`. Other calls wait for it.
async fn serve_on(
    listener: TcpListener,
    config: Config,
    recover: impl FnOnce() -> Result<(Catalog, Box<dyn Store>)> + Send + 'static,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let Parts { actor, handle, routes, memory, metrics, stopping } =
        Parts::new(Memory::of(config.memory_bytes));
    let (health, routes) = with_standard_services(routes).await;
    if let Some(address) = config.metrics_listen {
        let listener = connection::bind(address)?;
        tracing::info!(address = %listener.local_addr().unwrap_or(address), "serving metrics");
        tokio::spawn(exporter::serve(listener, metrics.registry(memory.data_bytes)));
    }
    tracing::info!(address = %listener.local_addr().unwrap_or(config.listen), "listening");
    let layer = AuthLayer::new(routes, config.tokens, memory, metrics.clone(), stopping.clone());
    let connections = Connections::new(layer, config.tls, metrics, stopping.clone());
    let accepting = tokio::spawn(connections.accept(listener));
    let _stop_on_return = stopping.clone().drop_guard();

    let mut stop = pin!(stop);
    let (catalog, store) = tokio::select! {
        recovered = tokio::task::spawn_blocking(recover) => recovered.map_err(panicked)??,
        () = &mut stop => return Ok(()),
    };
    let mut running = pin!(watch(tokio::spawn(actor.run(catalog, store))));
    report(&health, ServingStatus::Serving).await;
    tracing::info!("ready");
    tokio::select! {
        ended = &mut running => return ended,
        () = &mut stop => {}
    }

    tracing::info!("stopping");
    report(&health, ServingStatus::NotServing).await;
    stopping.cancel();
    timeout(CALLS_GRACE, accepting).await.ok();
    handle.stop();
    // Whatever was acknowledged is on disk already, so a slow close is safe to cut short.
    timeout(STORE_GRACE, running).await.unwrap_or(Ok(()))
}

/// Starts a service that keeps nothing on disk, and returns a connection to it. The service ends
/// when that is dropped.
pub(crate) fn in_process() -> DuplexStream {
    let Parts { actor, handle, routes, memory, metrics, stopping } =
        Parts::new(Memory::of(usize::MAX / 2));
    let (near, far) = tokio::io::duplex(1 << 20);
    let layer = AuthLayer::new(routes, None, memory, metrics.clone(), stopping.clone());
    tokio::spawn(actor.run(Catalog::default(), Box::new(Volatile)));
    tokio::spawn(async move {
        Connections::new(layer, None, metrics, stopping).serve_in_process(far).await;
        handle.stop();
    });
    near
}

fn recover(folder: Option<Folder>, path: Option<&Path>) -> Result<(Catalog, Box<dyn Store>)> {
    let Some((folder, path)) = folder.zip(path) else {
        return Ok((Catalog::default(), Box::new(Volatile)));
    };
    let (started, mut recovery) = (Instant::now(), Recovery::default());
    let store = folder.open(&mut |record| recovery.apply(record))?;
    let catalog = recovery.finish();
    let readings: usize = catalog.values().map(|stored| stored.series.len()).sum();
    let (series, milliseconds) = (catalog.len(), started.elapsed().as_millis() as u64);
    tracing::info!(folder = ?path, series, readings, milliseconds, "opened");
    Ok((catalog.into(), store))
}

async fn with_standard_services(routes: Routes) -> (HealthReporter, Routes) {
    let (reporter, health) = tonic_health::server::health_reporter();
    report(&reporter, ServingStatus::NotServing).await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(wire::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = routes
        .add_service(health)
        .add_service(reflection().build_v1().expect("the descriptors are built in"))
        .add_service(reflection().build_v1alpha().expect("the descriptors are built in"));
    (reporter, routes)
}

async fn report(health: &HealthReporter, status: ServingStatus) {
    // The empty name is the server as a whole.
    for service in [""].into_iter().chain(grpc::SERVICES) {
        health.set_service_status(service, status).await;
    }
}

/// How the actor ended. A panic is an error like any other: the next start replays the log.
async fn watch(actor: JoinHandle<Result<()>>) -> Result<()> {
    actor.await.map_err(panicked)?
}

fn panicked(error: JoinError) -> Error {
    Error::new(Reason::Internal, format!("the server failed: {error}"))
}

/// A fault in what the operator asked for.
fn bad_setup(message: impl Into<String>) -> Error {
    Error::new(Reason::InvalidSetup, message)
}
