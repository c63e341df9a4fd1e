//! Each operation of the service, once, on model types. It checks rights and limits and asks the
//! actor. A transport only decodes a request, calls [`Api`] and encodes the result.

mod assessment;
mod auth;
mod backup;
mod caller;
mod cluster;
mod counts;
mod forward;
mod ingest;
mod observe;
mod select;
mod series;
mod status;
mod tokens;
mod upkeep;

use std::sync::Arc;

pub(crate) use assessment::EncodedLen;
pub(crate) use auth::{Authenticator, Principal};
pub(crate) use caller::Caller;
pub(crate) use cluster::{Cluster, Hop, Peers};
pub(crate) use counts::Readings;
pub(crate) use ingest::{Defaults, Ingester};
pub(crate) use tokens::TokenFile;
use tokio_util::sync::CancellationToken;

use crate::{actor::Handle, budget::Budget, metrics::Metrics, model::Reason};

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Api {
    actor: Handle,
    /// `None` on a server that owns every series.
    cluster: Option<Cluster>,
    /// The status under the norms that the server was started with, if it was given any.
    served: Option<Arc<status::Board>>,
    pub(crate) auth: Arc<Authenticator>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Api {
    /// Streams end with `UNAVAILABLE` once `stopping` is cancelled.
    pub(crate) fn new(
        actor: Handle,
        budget: Arc<Budget>,
        metrics: Arc<Metrics>,
        max_new_series: usize,
        stopping: CancellationToken,
    ) -> Self {
        let auth = Authenticator::new(budget, max_new_series, stopping).into();
        Self { actor, cluster: None, served: None, auth, metrics }
    }

    /// Calls about many series then reach those of the other nodes too.
    pub(crate) fn join(&mut self, cluster: Cluster) {
        self.cluster = Some(cluster);
    }

    /// Counts and logs a refusal. `token` is the name of the caller's token, if it has a known one.
    pub(crate) fn refused(&self, token: &str, reason: Reason, message: &str) {
        self.metrics.refused(reason);
        let token = Some(token).filter(|name| !name.is_empty());
        tracing::info!(token, reason = reason.as_str(), cause = message, "refused");
    }
}
