//! Runs the server as one node of a cluster.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinHandle;

use super::panicked;
use crate::{actor::Handle, model::Result, store::Cluster};

/// How often health is brought up to date. A lease runs out with no event to wait for.
pub(super) const HEALTH_INTERVAL: Duration = Duration::from_millis(50);

/// Dropping it ends the node's connections to PostgreSQL.
pub(super) struct Node {
    pub(super) cluster: Arc<Cluster>,
    /// The URL at which the other nodes reach this one.
    address: Arc<str>,
    membership: Option<JoinHandle<()>>,
}

impl Node {
    pub(super) fn new(cluster: Arc<Cluster>, address: Arc<str>) -> Self {
        Self { cluster, address, membership: None }
    }

    /// The actor must be running.
    pub(super) fn join(&mut self, actor: Handle) {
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

impl Drop for Node {
    fn drop(&mut self) {
        self.cluster.close();
    }
}
