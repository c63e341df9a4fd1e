//! The listener, TLS, tokens, health and metrics, and the order of starting and stopping.

mod cluster;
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

pub(crate) use cluster::ClusterConfig;
use cluster::{HEALTH_INTERVAL, Node};
use connection::{Connections, Protocol};
pub(crate) use credentials::Credentials;
use futures_util::{Stream, StreamExt, future::OptionFuture};
pub(crate) use machine::default_memory_bytes;
use tokio::{
    io::DuplexStream,
    net::TcpListener,
    task::{JoinError, JoinHandle},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{
    actor::{Actor, Catalog, Handle},
    allocator,
    api::Api,
    assess::Norm,
    budget::Budget,
    grpc::{self, CallLayer},
    http::{HttpState, Mapping},
    metrics::Metrics,
    model::{Error, Reason, Result},
    series::{SerialRecovery, Stored},
    store::{Cluster, Folder, Store, Volatile},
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
    pub(crate) storage: Storage,
    /// Those whose status is kept up to date.
    pub(crate) norms: Vec<Arc<Norm>>,
    pub(crate) memory_bytes: usize,
    pub(crate) max_new_series: usize,
    pub(crate) credentials: Credentials,
}

pub(crate) enum Storage {
    /// Nothing is kept.
    Memory,
    Folder(PathBuf),
    Cluster(ClusterConfig),
}

/// Opens the store, and gives the series that it starts with. It blocks.
type Open = Box<dyn FnOnce() -> Result<(Catalog, Box<dyn Store>)> + Send>;

/// The service before it has a listener or data.
struct Service {
    actor: Actor,
    handle: Handle,
    api: Api,
    budget: Arc<Budget>,
    stopping: CancellationToken,
    node: Option<Node>,
}

impl Service {
    fn new(memory_bytes: usize, max_new_series: usize) -> Self {
        let (budget, metrics) = (Budget::new(memory_bytes), Arc::<Metrics>::default());
        let (actor, handle) = Actor::new(budget.clone(), metrics.clone());
        let stopping = CancellationToken::new();
        let api =
            Api::new(handle.clone(), budget.clone(), metrics, max_new_series, stopping.clone());
        Self { actor, handle, api, budget, stopping, node: None }
    }

    /// A folder is locked at once.
    fn attach(&mut self, storage: Storage) -> Result<Open> {
        Ok(match storage {
            Storage::Memory => Box::new(|| Ok((Catalog::default(), Box::new(Volatile) as _))),
            Storage::Folder(path) => {
                let (folder, bytes) = (Folder::create_or_lock(&path)?, self.budget.cache_limit());
                Box::new(move || recover(folder, &path, bytes))
            }
            Storage::Cluster(config) => {
                let cluster = self.node.insert(Node::new(config, &mut self.api)).cluster.clone();
                Box::new(move || Ok((Catalog::default(), cluster.open()?)))
            }
        })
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
    let mut service = Service::new(config.memory_bytes, config.max_new_series);
    let credentials = Arc::new(config.credentials);
    credentials.load(&service.api.auth)?;
    let mapping = config.mapping.as_deref().map(read_mapping).transpose()?;
    let open = service.attach(config.storage)?;
    service.api.serve_norms(config.norms, service.budget.clone());
    let (api, http_state) = (&service.api, HttpState::new(service.api.clone()));
    http_state.set_mapping(mapping.unwrap_or_default());

    let bind = |address, what| -> Result<_> {
        let listener = connection::bind(address)?;
        tracing::info!(address = %listener.local_addr().unwrap_or(address), "{what}");
        Ok(listener)
    };
    if let Some(address) = config.metrics_listen {
        let listener = bind(address, "serving metrics")?;
        tokio::spawn(exporter::serve(listener, api.clone(), service.budget.clone()));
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
        match config.mapping.as_deref().map(read_mapping) {
            Some(Ok(mapping)) => http_state.set_mapping(mapping),
            Some(Err(error)) => tracing::error!(%error, "kept the old mapping"),
            None => {}
        }
        tracing::info!("reloaded");
    };
    tokio::spawn(reloads.map(reload).count());
    serve_on(listeners, service, open, stop).await
}

fn read_mapping(path: &Path) -> Result<Mapping> {
    let fault = |cause: &dyn Display| bad_setup(format!("{}: {cause}", path.display()));
    let text = fs::read_to_string(path).map_err(|error| fault(&error))?;
    toml::from_str(&text).map_err(|error| fault(&error))
}

/// Listens at once, so that health can be asked during `open`. Other calls wait for it.
async fn serve_on(
    listeners: Listeners,
    Service { actor, handle, api, budget, stopping, mut node }: Service,
    open: Open,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let Listeners { http_state, credentials, .. } = listeners;
    let routes =
        node.as_ref().map_or_else(|| grpc::routes(api.clone()), |it| it.routes(api.clone()));
    let (health, routes) = with_standard_services(routes).await;
    let connections = Connections::new(api, credentials, budget.open_account(), stopping.clone());
    connections.listen(listeners.grpc, Protocol::Grpc(routes.prepare()));
    if let Some(listener) = listeners.http {
        let is_loopback = listener.local_addr().is_ok_and(|it| it.ip().is_loopback());
        connections.listen(listener, Protocol::Http(http_state.router(is_loopback)));
    }
    let _stop_on_return = stopping.clone().drop_guard();

    let mut stop = pin!(stop);
    let (catalog, store) = tokio::select! {
        opened = tokio::task::spawn_blocking(open) => opened.map_err(panicked)??,
        () = &mut stop => return Ok(()),
    };
    let mut running = pin!(watch(tokio::spawn(actor.run(catalog, store))));
    node.iter_mut().for_each(|node| node.join(handle.clone()));
    let cluster = node.as_ref().map(|node| node.cluster.clone());
    tokio::select! {
        ended = &mut running => return ended,
        Some(ended) = OptionFuture::from(node.as_mut().map(Node::ended)) => return ended,
        () = keep_health(&health, &http_state, cluster.as_deref()) => {}
        () = &mut stop => {}
    }

    tracing::info!("stopping");
    report(&health, ServingStatus::NotServing).await;
    http_state.set_serving(false);
    stopping.cancel();
    let left = OptionFuture::from(node.as_mut().map(Node::leave));
    timeout(CALLS_GRACE, async { tokio::join!(connections.drained(), left) }).await.ok();
    drop(node);
    handle.stop();
    // Whatever was acknowledged is on disk already, so a slow close is safe to cut short.
    timeout(STORE_GRACE, running).await.unwrap_or(Ok(()))
}

/// A lone server serves from now on, and a node while it holds its lease. It never completes.
async fn keep_health(health: &HealthReporter, http: &HttpState, cluster: Option<&Cluster>) {
    let mut was_serving = false;
    loop {
        let is_serving = cluster.is_none_or(Cluster::is_serving);
        if std::mem::replace(&mut was_serving, is_serving) != is_serving {
            let status =
                if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
            report(health, status).await;
            http.set_serving(is_serving);
            tracing::info!("{}", if is_serving { "ready" } else { "not serving" });
        }
        match cluster {
            Some(_) => sleep(HEALTH_INTERVAL).await,
            None => std::future::pending().await,
        }
    }
}

/// Starts a service that keeps nothing on disk, and returns a connection to it. The service ends
/// when that is dropped.
pub(crate) fn in_process() -> DuplexStream {
    let (near, far) = tokio::io::duplex(1 << 20);
    tokio::spawn(async move {
        let Service { actor, handle, api, .. } = Service::new(usize::MAX, 0);
        let calls = CallLayer::new(grpc::routes(api.clone()).prepare(), api);
        tokio::spawn(actor.run(Catalog::default(), Box::new(Volatile)));
        connection::serve_in_process(far, calls).await;
        handle.stop();
    });
    near
}

/// Checks every series, and keeps the last ones that fit in `most_bytes`.
fn recover(folder: Folder, path: &Path, most_bytes: usize) -> Result<(Catalog, Box<dyn Store>)> {
    let (started, mut catalog, mut series, mut readings) =
        (Instant::now(), Catalog::default(), 0, 0);
    let mut recovery = SerialRecovery::new(|stored: Stored| {
        (series, readings) = (series + 1, readings + stored.series.len());
        catalog.add(stored, most_bytes);
    });
    let store = folder.open(&mut |record| recovery.apply(record))?;
    recovery.finish();
    let milliseconds = started.elapsed().as_millis() as u64;
    tracing::info!(folder = ?path, series, readings, milliseconds, "opened");
    Ok((catalog, store))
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
