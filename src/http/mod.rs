//! The HTTP transport: the live page, and as much of InfluxDB's API as a program that writes line
//! protocol needs.

mod cache;
mod line;
mod mapping;
mod page;
mod write;

use std::{
    borrow::Cow,
    net::IpAddr,
    sync::{
        Arc, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    extract::{Request, State},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_STANDARD};
pub(crate) use cache::CacheSlot;
use http::{
    HeaderValue, StatusCode, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE},
    request::Parts,
    uri::Authority,
};
pub(crate) use mapping::Mapping;
use serde_json::json;

use crate::{
    api::{Api, Caller, Principal},
    model::{Error, Reason, Result},
    wire::invalid,
};

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct HttpState {
    api: Api,
    mapping: Arc<RwLock<Arc<Mapping>>>,
    is_serving: Arc<AtomicBool>,
}

impl HttpState {
    pub(crate) fn new(api: Api) -> Self {
        Self { api, mapping: Arc::default(), is_serving: Arc::default() }
    }

    pub(crate) fn set_mapping(&self, mapping: Mapping) {
        *self.mapping.write().expect("no holder panics") = mapping.into();
    }

    pub(crate) fn set_serving(&self, is_serving: bool) {
        self.is_serving.store(is_serving, Ordering::Relaxed);
    }

    /// Each request must have its connection's anonymous [`Principal`] and [`CacheSlot`] as extensions.
    pub(crate) fn router(&self, is_loopback: bool) -> Router {
        Router::new()
            .route("/", get(move |State(state), head| page::page(state, head, is_loopback)))
            .route("/write", post(write::write))
            .route("/api/v2/write", post(write::write))
            .route("/query", get(query).post(query))
            .route("/ping", get(ping))
            .route("/health", get(health))
            .fallback((
                StatusCode::NOT_FOUND,
                "The page is at /. Line protocol goes to /write or /api/v2/write.\n",
            ))
            .with_state(self.clone())
    }

    fn mapping(&self) -> Arc<Mapping> {
        self.mapping.read().expect("no holder panics").clone()
    }

    fn start_call(&self, head: &Parts) -> Result<Caller, HttpError> {
        let anonymous: &Principal = head.extensions.get().expect("every connection adds one");
        let principal = self.api.auth.authenticate(token(head).as_deref(), anonymous);
        let principal = principal.map_err(|error| self.refuse("", error))?;
        let name = principal.name.clone();
        principal.start_call(None).map_err(|error| self.refuse(&name, error))
    }

    /// The content type is ignored, so a browser would let any page post lines without asking first.
    fn start_write(&self, head: &Parts) -> Result<Caller, HttpError> {
        if head.headers.get(ORIGIN).is_some_and(|origin| !self.is_own(origin, head)) {
            let error =
                Error::new(Reason::PermissionDenied, "a page of another site may not write");
            return Err(self.refuse("", error));
        }
        self.start_call(head)
    }

    fn is_own(&self, origin: &HeaderValue, head: &Parts) -> bool {
        let origin = Uri::try_from(origin.as_bytes()).unwrap_or_default();
        let (Some(_), Some(site)) = (origin.scheme(), origin.authority()) else { return false };
        head.headers.get(HOST).is_some_and(|host| host == site.as_str()) && self.trusts(site)
    }

    /// Any site can point its own name at this server. That gains it nothing where a token is needed.
    fn trusts(&self, site: &Authority) -> bool {
        let is_address = site.host() == "localhost"
            || site.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        is_address || self.api.auth.has_tokens()
    }

    fn refuse(&self, token_name: &str, error: Error) -> HttpError {
        self.api.refused(token_name, error.reason(), error.message());
        error.into()
    }
}

/// From the header, as `Token`, `Bearer` or the password of `Basic`, or else InfluxDB 1's `p`.
fn token(head: &Parts) -> Option<Vec<u8>> {
    let Some(header) = head.headers.get(AUTHORIZATION) else {
        return parameter(head.uri.query()?.as_bytes(), "p").map(|it| it.into_owned().into());
    };
    let (scheme, value) = header.to_str().ok()?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "token" | "bearer" => Some(value.trim().into()),
        "basic" => {
            let both = BASE64_STANDARD.decode(value.trim()).ok()?;
            Some(both[both.iter().position(|&byte| byte == b':')? + 1..].to_vec())
        }
        _ => None,
    }
}

fn parameter<'a>(form: &'a [u8], wanted: &str) -> Option<Cow<'a, str>> {
    form_urlencoded::parse(form).find(|(name, _)| name == wanted).map(|(_, value)| value)
}

/// Telegraf creates its database before it writes. There are none here, so that always succeeds.
async fn query(State(state): State<HttpState>, request: Request) -> Result<Response, HttpError> {
    let (head, body) = request.into_parts();
    let caller = state.start_call(&head)?;
    let answer = async {
        let (body, _memory) = write::read_body(&caller, &head, body).await?;
        let in_url = head.uri.query().and_then(|query| parameter(query.as_bytes(), "q"));
        let statement = in_url.or(parameter(&body, "q")).unwrap_or_default().to_ascii_uppercase();
        let is_single = !statement.trim_end().trim_end_matches(';').contains(';');
        if is_single && statement.split_whitespace().take(2).eq(["CREATE", "DATABASE"]) {
            return Ok(json_response(StatusCode::OK, &json!({"results": [{"statement_id": 0}]})));
        }
        Err(invalid("the only query that exceed answers is CREATE DATABASE"))
    };
    answer.await.map_err(|error| state.refuse(caller.name(), error))
}

/// InfluxData's clients read the version from this header, and fail without it.
async fn ping() -> impl IntoResponse {
    (
        StatusCode::NO_CONTENT,
        [("x-influxdb-version", concat!("exceed-", env!("CARGO_PKG_VERSION")))],
    )
}

async fn health(State(state): State<HttpState>) -> Response {
    let (code, status, message) = match state.is_serving.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "pass", "ready for writes"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "fail", "starting, stopping or without its database")
        }
    };
    json_response(code, &json!({"name": "exceed", "status": status, "message": message}))
}

fn json_response(code: StatusCode, body: &serde_json::Value) -> Response {
    (code, [(CONTENT_TYPE, "application/json")], format!("{body}\n")).into_response()
}

struct HttpError(Error);

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for HttpError {
    /// Senders drop a batch that gets a 4xx, so whatever may pass must be a 503.
    fn into_response(self) -> Response {
        let (status, code, header) = match self.0.reason() {
            Reason::Unauthenticated => (
                StatusCode::UNAUTHORIZED,
                "unauthorized",
                Some((WWW_AUTHENTICATE, r#"Basic realm="exceed""#)),
            ),
            Reason::PermissionDenied => (StatusCode::FORBIDDEN, "forbidden", None),
            Reason::LimitExceeded => (StatusCode::PAYLOAD_TOO_LARGE, "request too large", None),
            Reason::InvalidRequest => (StatusCode::BAD_REQUEST, "invalid", None),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable", Some((RETRY_AFTER, "5"))),
        };
        // InfluxDB 1's clients read `error`, and those of InfluxDB 2 the other two.
        let message = self.0.message();
        let mut response =
            json_response(status, &json!({"code": code, "message": message, "error": message}));
        response
            .headers_mut()
            .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
