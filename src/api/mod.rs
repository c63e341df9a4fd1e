//! Each operation of the service, once, on model types. It checks rights and limits and asks the
//! actor. A transport only decodes a request, calls [`Api`] and encodes the result.

mod assessment;
mod caller;
mod counts;
mod observe;
mod series;
mod tokens;

use std::sync::Arc;

pub(crate) use assessment::EncodedLen;
pub(crate) use caller::{Caller, Rights};
pub(crate) use counts::Readings;
pub(crate) use observe::Permit;
pub(crate) use tokens::Tokens;
use tokio::sync::Semaphore;

use crate::{actor::Handle, metrics::Metrics};

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Api {
    actor: Handle,
    pub(crate) metrics: Arc<Metrics>,
    streams: Arc<Semaphore>,
}

impl Api {
    /// Up to `streams` may be open.
    pub(crate) fn new(actor: Handle, metrics: Arc<Metrics>, streams: usize) -> Self {
        Self { actor, metrics, streams: Arc::new(Semaphore::new(streams)) }
    }
}
