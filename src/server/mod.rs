//! The listener, TLS, tokens, health and metrics, and the order of starting and stopping.

mod connection;
mod credentials;
mod exporter;
mod liveness;
mod machine;
#[cfg(test)]
mod tests;

use std::{
    fmt::Display,
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use connection::{Connections, Protocol};
pub(crate) use credentials::Credentials;
use futures_util::{Stream, StreamExt};
pub(crate) use machine::default_memory_bytes;
use tokio::{
    io::DuplexStream,
    net::TcpListener,
    task::{JoinError, JoinHandle},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{
    actor::{Actor, Catalog, Handle},
    allocator,
    api::Api,
    budget::Budget,
    grpc::{self, CallLayer},
    http::HttpState,
    metrics::Metrics,
    model::{Error, Reason, Result},
    series::Recovery,
    store::{Folder, Store, Volatile},
    wire,
};

/// How long calls get to finish, and then the store to close. Together they stay under 5 s.
const CALLS_GRACE: Duration = Duration::from_secs(2);
const STORE_GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) http_listen: Option<SocketAddr>,
    /// The file that maps line protocol to series.
    pub(crate) mapping: Option<PathBuf>,
    pub(crate) metrics_listen: Option<SocketAddr>,
    /// Without a folder nothing is kept.
    pub(crate) data: Option<PathBuf>,
    pub(crate) memory_bytes: usize,
    pub(crate) max_new_series: usize,
    pub(crate) credentials: Credentials,
}

/// The service before it has a listener or data.
struct Service {
    actor: Actor,
    handle: Handle,
    api: Api,
    budget: Arc<Budget>,
    stopping: CancellationToken,
}

impl Service {
    fn new(memory_bytes: usize, max_new_series: usize) -> Self {
        let (budget, metrics) = (Budget::new(memory_bytes), Arc::<Metrics>::default());
        let (actor, handle) = Actor::new(budget.clone(), metrics.clone());
        let stopping = CancellationToken::new();
        let api =
            Api::new(handle.clone(), budget.clone(), metrics, max_new_series, stopping.clone());
        Self { actor, handle, api, budget, stopping }
    }
}

struct Listeners {
    grpc: TcpListener,
    http: Option<TcpListener>,
    http_state: HttpState,
    credentials: Arc<Credentials>,
}

/// Serves until `stop` completes, and reads its files again for each item of `reloads`. An error
/// means that the process must exit non-zero.
pub(crate) async fn serve(
    config: Config,
    stop: impl Future<Output = ()>,
    reloads: impl Stream<Item = ()> + Send + 'static,
) -> Result<()> {
    allocator::return_memory_promptly();
    let service = Service::new(config.memory_bytes, config.max_new_series);
    let (api, credentials) = (&service.api, Arc::new(config.credentials));
    let http_state = HttpState::new(api.clone());
    credentials.load(&api.auth)?;
    load_mapping(config.mapping.as_deref(), &http_state)?;
    let folder = config.data.as_deref().map(Folder::create_or_lock).transpose()?;

    let bind = |address, what| -> Result<_> {
        let listener = connection::bind(address)?;
        tracing::info!(address = %listener.local_addr().unwrap_or(address), "{what}");
        Ok(listener)
    };
    if let Some(address) = config.metrics_listen {
        let listener = bind(address, "serving metrics")?;
        tokio::spawn(exporter::serve(listener, api.metrics.clone(), service.budget.clone()));
    }
    let listeners = Listeners {
        http: config.http_listen.map(|address| bind(address, "serving HTTP")).transpose()?,
        grpc: bind(config.listen, "listening")?,
        http_state: http_state.clone(),
        credentials: credentials.clone(),
    };
    let auth = api.auth.clone();
    let reload = move |()| {
        credentials.reload(&auth);
        if let Err(error) = load_mapping(config.mapping.as_deref(), &http_state) {
            tracing::error!(%error, "kept the old mapping");
        }
        tracing::info!("reloaded");
    };
    tokio::spawn(reloads.map(reload).count());
    serve_on(listeners, service, move || recover(folder, config.data.as_deref()), stop).await
}

fn load_mapping(path: Option<&Path>, http: &HttpState) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let fault = |cause: &dyn Display| bad_setup(format!("{}: {cause}", path.display()));
    let text = fs::read_to_string(path).map_err(|error| fault(&error))?;
    http.set_mapping(toml::from_str(&text).map_err(|error| fault(&error))?);
    Ok(())
}

/// Listens at once, so that health can be asked during `recover`. Other calls wait for it.
async fn serve_on(
    listeners: Listeners,
    Service { actor, handle, api, budget, stopping }: Service,
    recover: impl FnOnce() -> Result<(Catalog, Box<dyn Store>)> + Send + 'static,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let Listeners { http_state, credentials, .. } = listeners;
    let (health, routes) = with_standard_services(grpc::routes(api.clone())).await;
    let connections = Connections::new(api, credentials, budget.open_account(), stopping.clone());
    connections.listen(listeners.grpc, Protocol::Grpc(routes.prepare()));
    if let Some(listener) = listeners.http {
        connections.listen(listener, Protocol::Http(http_state.router()));
    }
    let _stop_on_return = stopping.clone().drop_guard();

    let mut stop = pin!(stop);
    let (catalog, store) = tokio::select! {
        recovered = tokio::task::spawn_blocking(recover) => recovered.map_err(panicked)??,
        () = &mut stop => return Ok(()),
    };
    let mut running = pin!(watch(tokio::spawn(actor.run(catalog, store))));
    report(&health, ServingStatus::Serving).await;
    http_state.set_serving(true);
    tracing::info!("ready");
    tokio::select! {
        ended = &mut running => return ended,
        () = &mut stop => {}
    }

    tracing::info!("stopping");
    report(&health, ServingStatus::NotServing).await;
    http_state.set_serving(false);
    stopping.cancel();
    timeout(CALLS_GRACE, connections.drained()).await.ok();
    handle.stop();
    // Whatever was acknowledged is on disk already, so a slow close is safe to cut short.
    timeout(STORE_GRACE, running).await.unwrap_or(Ok(()))
}

/// Starts a service that keeps nothing on disk, and returns a connection to it. The service ends
/// when that is dropped.
pub(crate) fn in_process() -> DuplexStream {
    let Service { actor, handle, api, .. } = Service::new(usize::MAX, 0);
    let calls = CallLayer::new(grpc::routes(api.clone()).prepare(), api);
    let (near, far) = tokio::io::duplex(1 << 20);
    tokio::spawn(actor.run(Catalog::default(), Box::new(Volatile)));
    tokio::spawn(async move {
        connection::serve_in_process(far, calls).await;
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
