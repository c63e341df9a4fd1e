//! What every call passes before its message is read: the token, the deadline and the memory budget.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Request, Response, header::AUTHORIZATION};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use tonic::{Status, body::Body, service::Routes};
use tower::ServiceExt;

use super::{body::MessageReader, estimate::Method};
use crate::{
    api::{Api, Principal},
    budget::{MemoryClass, Reservation},
    model::{Error, Reason, Result, limits},
    wire,
};

/// What h2 keeps for each frame that it has not sent, besides the frame.
const FRAME_BYTES: usize = 256;

/// Serves the calls of one connection.
#[derive(Clone)]
pub(crate) struct CallLayer(Arc<ConnectionState>);

struct ConnectionState {
    routes: Routes,
    api: Api,
    /// Who the calls are from, if the server has no tokens.
    anonymous: Principal,
    streams: Arc<Semaphore>,
}

impl CallLayer {
    pub(crate) fn new(routes: Routes, api: Api) -> Self {
        let streams = Arc::new(Semaphore::new(limits::STREAMS_PER_CONNECTION as usize));
        Self(Arc::new(ConnectionState { routes, anonymous: api.auth.anonymous(), api, streams }))
    }

    pub(crate) fn has_several_streams(&self) -> bool {
        self.0.streams.available_permits() + 1 < limits::STREAMS_PER_CONNECTION as usize
    }
}

impl hyper::service::Service<Request<Incoming>> for CallLayer {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let connection = self.0.clone();
        Box::pin(async move {
            let method = Method::new(request.uri());
            let principal = connection.authenticate(&method, request.headers());
            let name = principal.as_ref().map(|it| it.name.clone()).unwrap_or_default();
            let response = async { connection.serve(principal?, method, request).await }.await;
            let mut response = response.unwrap_or_else(|error| error.into_status().into_http());
            // Errors that come after the headers are counted by the streams that send them.
            if let Some(status) = Status::from_header_map(response.headers())
                && let Some(reason) = wire::reason_of(&status)
            {
                connection.api.refused(&name, reason, status.message());
            }
            let encodings = HeaderValue::from_static("identity,gzip");
            response.headers_mut().insert("grpc-accept-encoding", encodings);
            Ok(response)
        })
    }
}

impl ConnectionState {
    fn authenticate(&self, method: &Method, headers: &HeaderMap) -> Result<Principal> {
        match method.is_public {
            true => Ok(self.api.auth.public()),
            false => self.api.auth.authenticate(bearer_token(headers), &self.anonymous),
        }
    }

    async fn serve(
        &self,
        principal: Principal,
        method: Method,
        mut request: Request<Incoming>,
    ) -> Result<Response<Body>> {
        let headers = request.headers_mut();
        // HTTP/2 would make a stream past its own limit wait in silence, perhaps for ever.
        let permit = method.is_client_streaming.then(|| self.streams.clone().try_acquire_owned());
        let permit = permit.transpose().map_err(|_| too_many_streams())?;
        let deadline = timeout(headers).map(|timeout| Instant::now() + timeout);
        let is_gzip = headers.get("grpc-encoding").is_some_and(|encoding| encoding == "gzip");
        if is_gzip {
            headers.remove("grpc-encoding");
        }

        let caller = principal.start_call(deadline)?;
        request.extensions_mut().insert(caller.clone());
        let request = request
            .map(|body| MessageReader::new(body, method, is_gzip, caller.clone()).into_body());
        let response = self.routes.clone().oneshot(request);
        let Ok(response) = match deadline {
            Some(at) => timeout_at(at, response).await.map_err(|_| Error::deadline_exceeded())?,
            None => response.await,
        };
        let count_unsent = move |bytes: Bytes| {
            let _while_the_call_lasts = &permit;
            let mut memory = caller.account().empty(MemoryClass::Transient);
            memory.resize(FRAME_BYTES + bytes.len());
            Bytes::from_owner(UnsentFrame { bytes, _memory: memory })
        };
        Ok(response
            .map(|body| Body::new(body.map_frame(move |frame| frame.map_data(&count_unsent)))))
    }
}

/// Part of a response. It counts in the budget until h2 has written it and drops it.
struct UnsentFrame {
    bytes: Bytes,
    _memory: Reservation,
}

impl AsRef<[u8]> for UnsentFrame {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn too_many_streams() -> Error {
    let most = limits::STREAMS_PER_CONNECTION;
    Error::new(Reason::Busy, format!("this connection has its {most} streams; open another one"))
}

fn bearer_token(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) =
        headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"bearer ").then_some(token.trim_ascii())
}

/// `grpc-timeout` is up to eight digits and a unit. A malformed one is ignored, as tonic does.
fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (digits, unit) = text.split_at(text.len().checked_sub(1)?);
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * digits.parse().ok()?)
}
