//! What every call passes before its message is read: the token, and a place among the calls.

use std::{convert::Infallible, pin::Pin, sync::Arc};

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, service::Routes};
use tower::ServiceExt;

use super::body::{BodyLimit, LargeMessages};
use crate::{
    api::{Caller, Permit, Rights, Tokens},
    metrics::Metrics,
    model::{
        Error, Reason, Result,
        limits::{self, Memory},
    },
    wire,
};

const OBSERVE: &str = "/exceed.v1.ExceedanceService/Observe";
/// Probes and tools use these without a token. They tell nothing of the data.
const OPEN_TO_ALL: [&str; 2] = ["/grpc.health.v1.Health/", "/grpc.reflection."];

#[derive(Clone)]
pub(crate) struct AuthLayer(Arc<Shared>);

struct Shared {
    routes: Routes,
    tokens: Option<Tokens>,
    calls: Arc<Semaphore>,
    large_messages: Arc<LargeMessages>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl AuthLayer {
    pub(crate) fn new(
        routes: Routes,
        tokens: Option<Tokens>,
        memory: Memory,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
    ) -> Self {
        let calls = Arc::new(Semaphore::new(limits::CALLS));
        let large_messages = Arc::new(LargeMessages::new(memory));
        Self(Arc::new(Shared {
            routes: routes.prepare(),
            tokens,
            calls,
            large_messages,
            metrics,
            stopping,
        }))
    }
}

impl Shared {
    async fn pass(&self, mut request: Request<Incoming>) -> Result<Response<Body>> {
        let path = request.uri().path();
        let open_to_all = OPEN_TO_ALL.iter().any(|prefix| path.starts_with(prefix));
        let is_observe = path == OBSERVE;
        let rights = match &self.tokens {
            _ if open_to_all => Rights::default(),
            Some(tokens) => tokens.rights(request.headers())?,
            None => Rights::unlimited(),
        };
        let busy =
            |_| Error::new(Reason::Busy, format!("the server has its {} calls", limits::CALLS));
        let place = (!open_to_all && !is_observe).then(|| self.calls.clone().try_acquire_owned());
        let place = place.transpose().map_err(busy)?;

        let permit = Permit::default();
        request.extensions_mut().insert(Caller::new(rights, self.stopping.clone()));
        request.extensions_mut().insert(permit.clone());
        // Callers without a token must not be able to take the permits.
        let large = (!open_to_all).then(|| self.large_messages.clone());
        let request = request.map(|body| BodyLimit::new(body, large, permit.clone()));
        let Ok(response) = self.routes.clone().oneshot(request).await;
        if !is_observe {
            permit.release();
        }
        let Some(place) = place else { return Ok(response) };
        // A streamed response keeps its place to the end.
        Ok(response.map(|body| {
            Body::new(body.map_err(move |error| {
                let _held = &place;
                error
            }))
        }))
    }
}

impl hyper::service::Service<Request<Incoming>> for AuthLayer {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Infallible>> + Send>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let shared = self.0.clone();
        Box::pin(async move {
            let response =
                shared.pass(request).await.unwrap_or_else(|e| e.into_status().into_http());
            // Errors that come after the headers are counted by the streams that send them.
            let status = Status::from_header_map(response.headers());
            if let Some(reason) = status.as_ref().and_then(wire::reason_of) {
                shared.metrics.refused(reason);
            }
            Ok(response)
        })
    }
}
