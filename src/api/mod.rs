//! Each operation of the service, once, on model types. It checks rights and limits and asks the
//! actor. A transport only decodes a request, calls [`Api`] and encodes the result.

mod assessment;
mod auth;
mod caller;
mod counts;
mod observe;
mod series;
mod tokens;

use std::sync::Arc;

pub(crate) use assessment::EncodedLen;
pub(crate) use auth::{Authenticator, Principal};
pub(crate) use caller::Caller;
pub(crate) use counts::Readings;
pub(crate) use tokens::TokenFile;
use tokio_util::sync::CancellationToken;

use crate::{actor::Handle, budget::Budget, metrics::Metrics};

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Api {
    actor: Handle,
    pub(crate) auth: Arc<Authenticator>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Api {
    /// Streams end with `UNAVAILABLE` once `stopping` is cancelled.
    pub(crate) fn new(
        actor: Handle,
        budget: Arc<Budget>,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        Self { actor, auth: Authenticator::new(budget, stopping).into(), metrics }
    }
}
