//! Runs the server as one node of a cluster.

use std::{fs, path::Path, sync::Arc, time::Duration};

use http::uri::Scheme;
use tokio::task::JoinHandle;
use tonic::{service::Routes, transport::Endpoint};

use super::{bad_setup, panicked};
use crate::{
    actor::Handle,
    api::{self, Api},
    client,
    grpc::{self, PeerPool},
    model::{Result, limits},
    store::{Cluster, StoreUrl},
    wire::root_cause,
};

/// How often health is brought up to date. A lease runs out with no event to wait for.
pub(super) const HEALTH_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct ClusterConfig {
    url: StoreUrl,
    /// The URL at which the other nodes reach this one.
    address: Arc<str>,
    own: Box<Endpoint>,
    peers: PeerPool,
}

impl ClusterConfig {
    pub(crate) fn new(
        url: StoreUrl,
        address: &str,
        peer_ca: Option<&Path>,
        has_tls: bool,
    ) -> Result<Self> {
        let read = |path: &Path| {
            fs::read(path).map_err(|error| bad_setup(format!("{}: {error}", path.display())))
        };
        let ca = peer_ca.map(read).transpose()?;
        let own = client::endpoint(address, ca.as_deref())
            .map_err(|error| bad_setup(format!("--advertise: {error}")))?;
        if matches!(own.uri().host(), Some("0.0.0.0" | "[::]")) {
            return Err(bad_setup("--advertise must name this machine as the other nodes know it"));
        } else if (own.uri().scheme() == Some(&Scheme::HTTPS)) != has_tls {
            return Err(bad_setup(
                "--advertise must start with https:// if the node has --tls-cert, and with http:// if not",
            ));
        }
        let peers = PeerPool::new(move |peer| {
            // A caller's token goes along with its call.
            if has_tls && !peer.starts_with("https://") {
                return Err(bad_setup("it has no TLS, and this node has"));
            }
            Ok(client::endpoint(peer, ca.as_deref())?.connect_timeout(limits::FAILOVER))
        });
        let (scheme, host) = (own.uri().scheme_str(), own.uri().authority());
        let address = scheme.zip(host).map(|(scheme, host)| format!("{scheme}://{host}"));
        Ok(Self {
            url,
            address: address.expect("an endpoint has both").into(),
            own: own.into(),
            peers,
        })
    }
}

/// Dropping it ends the node's connections to PostgreSQL.
pub(super) struct Node {
    pub(super) cluster: Arc<Cluster>,
    address: Arc<str>,
    own: Box<Endpoint>,
    view: api::Cluster,
    peers: PeerPool,
    membership: Option<JoinHandle<()>>,
}

impl Node {
    /// `api` then reaches the series of the other nodes too.
    pub(super) fn new(config: ClusterConfig, api: &mut Api) -> Self {
        let ClusterConfig { url, address, own, peers } = config;
        let cluster = Cluster::new(url, api.metrics.clone());
        let view = api::Cluster::new(cluster.routes(), Arc::new(peers.clone()));
        api.join(view.clone());
        Self { cluster, address, own, view, peers, membership: None }
    }

    pub(super) fn routes(&self, api: Api) -> Routes {
        grpc::node::routes(api, self.view.clone(), self.peers.clone())
    }

    /// The actor must be running.
    pub(super) fn join(&mut self, actor: Handle) {
        tokio::spawn(warn_if_unreachable(*self.own.clone()));
        let (cluster, address) = (self.cluster.clone(), self.address.clone());
        self.membership = Some(tokio::task::spawn_blocking(move || cluster.run(&address, &actor)));
    }

    /// Completes once the node has left. Before [`Self::leave`], only a panic does that.
    pub(super) async fn ended(&mut self) -> Result<()> {
        self.membership.as_mut().expect("it has joined").await.map_err(panicked)
    }

    /// Releases the shards, so that the other nodes need not wait for the lease to run out.
    pub(super) async fn leave(&mut self) -> Result<()> {
        self.cluster.leave();
        self.ended().await
    }
}

/// It is no refusal, since a node behind NAT may be unable to reach itself as the others do.
async fn warn_if_unreachable(own: Endpoint) {
    if let Err(error) = own.clone().connect_timeout(limits::FAILOVER).connect().await {
        let (address, cause) = (own.uri(), root_cause(&error));
        tracing::warn!(
            %address,
            %cause,
            "this node cannot reach itself, so the others may not; check --advertise and --peer-ca"
        );
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.cluster.close();
    }
}
