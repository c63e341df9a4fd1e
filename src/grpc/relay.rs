//! Passes a call about one series on to the node that owns it.
//!
//! Only the name is read from the first message. The messages go through as bytes, so the owner
//! checks and answers them as if it had been called directly.

use std::sync::{Arc, OnceLock};

use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, StreamExt, future::ready, stream};
use http::{HeaderMap, Request, Response, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::ServiceExt;

use super::{
    body::{first_message, plain_messages_len},
    estimate::next_field,
    peers::{self, PeerPool},
};
use crate::{
    api::{Caller, Cluster, Hop},
    model::{Error, Result, SeriesName, Shard, ShardSet},
};

/// Where the first message of a method names its series.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NamedIn {
    /// In its field 1.
    Request,
    /// In field 1 of its field 1.
    Open,
}

impl NamedIn {
    /// `None` for a method that is not about one series.
    pub(super) fn of(path: &str) -> Option<Self> {
        match path.strip_prefix("/exceed.v1.ExceedanceService/")? {
            "Observe" => Some(Self::Open),
            "Append" | "CountAbove" | "GetSeries" | "ReadSeries" | "Invalidate" | "SetMetadata"
            | "TrimSeries" | "ReadHistory" | "DeleteSeries" => Some(Self::Request),
            _ => None,
        }
    }

    /// `None` if the call brings its own data, or is malformed. Any node can answer those.
    fn series(self, message: &[u8]) -> Option<SeriesName> {
        let field = first_field(message)?;
        let name = if self == Self::Open { first_field(field)? } else { field };
        str::from_utf8(name).ok()?.parse().ok()
    }
}

/// If a field is repeated, protobuf takes its last value.
fn first_field(mut message: &[u8]) -> Option<&[u8]> {
    let fields = std::iter::from_fn(|| next_field(&mut message));
    fields.filter(|&(number, _)| number == 1).last().map(|(_, content)| content)
}

pub(super) struct Relay {
    pub(super) cluster: Cluster,
    pub(super) peers: PeerPool,
    pub(super) local: Routes,
    pub(super) caller: Caller,
}

impl Relay {
    pub(super) async fn serve(self, named: NamedIn, request: Request<Body>) -> Response<Body> {
        let response = self
            .route(named, request)
            .map(|response| response.unwrap_or_else(|error| error.into_status().into_http()));
        if named == NamedIn::Request {
            return response.await;
        }
        // A client may wait for the headers of a stream before it sends its first message.
        let frames = response.map(|response| {
            let (head, body) = response.into_parts();
            match head.headers.contains_key(Status::GRPC_STATUS) {
                true => stream::once(ready(Ok(Frame::trailers(head.headers)))).left_stream(),
                false => BodyStream::new(body).right_stream(),
            }
        });
        let mut response = Response::new(Body::new(StreamBody::new(frames.flatten_stream())));
        response.headers_mut().insert(CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
        response
    }

    async fn route(self, named: NamedIn, request: Request<Body>) -> Result<Response<Body>> {
        let (head, mut body) = request.into_parts();
        let first = body.frame().await;
        let data = first.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let series = data.and_then(|data| named.series(first_message(data)?));
        let frames = stream::iter(first).chain(BodyStream::new(body));
        let request = Request::from_parts(head, Body::new(StreamBody::new(frames)));
        let shards = ShardSet::from_iter(series.as_ref().map(Shard::of));
        match self.cluster.route(&self.caller, shards).await?.hops.pop() {
            Some(hop) => forward(&self.peers, hop, request).await,
            None => {
                let Ok(response) = self.local.oneshot(request).await;
                Ok(response)
            }
        }
    }
}

async fn forward(pool: &PeerPool, hop: Hop, request: Request<Body>) -> Result<Response<Body>> {
    let (channel, permit) = pool.connection(&hop.peer)?;
    let (mut head, body) = request.into_parts();
    head.extensions.clear();
    peers::address(&mut head.headers, &hop);

    // A request that this node refuses ends the stream, after the replies to the earlier ones.
    let (refusal, ended) = (Arc::new(OnceLock::<Status>::new()), CancellationToken::new());
    let (caller, refuse) = (hop.caller.clone(), refusal.clone());
    let requests = BodyStream::new(body).scan((), move |(), frame| {
        // Two nodes that held this while they called each other could wait for ever.
        drop(caller.take_request_memory());
        ready(frame.map_err(|status| refuse.set(status)).ok().map(Ok::<_, Status>))
    });
    let requests = StreamBody::new(requests.take_until(ended.clone().cancelled_owned()));
    let held = (permit, ended.drop_guard());

    let call = channel.oneshot(Request::from_parts(head, Body::new(requests)));
    let failed = |error: tonic::transport::Error| {
        peers::failure(&hop.peer, Status::from_error(error.into()))
    };
    let response = hop.clone().run(call.map(|it| it.map_err(failed))).await?;
    if response.headers().contains_key(Status::GRPC_STATUS) {
        return Ok(response.map(|_| Body::empty()));
    }
    Ok(response.map(|body| {
        let responses = Responses {
            body,
            partial: BytesMut::new(),
            cancelled: hop.clone().cancelled().boxed(),
            hop,
            refusal,
        };
        let frames = stream::unfold(Some((responses, held)), |state| async {
            let (mut responses, held) = state?;
            let frame =
                responses.next().await.unwrap_or_else(|error| trailers(&error.into_status()));
            let state = frame.is_data().then_some((responses, held));
            Some((Ok::<_, Status>(frame), state))
        });
        Body::new(StreamBody::new(frames))
    }))
}

/// What the owner answers, in whole messages, so that the call can be ended between any two frames.
struct Responses {
    body: Body,
    partial: BytesMut,
    cancelled: futures_util::future::BoxFuture<'static, Error>,
    hop: Hop,
    refusal: Arc<OnceLock<Status>>,
}

impl Responses {
    async fn next(&mut self) -> Result<Frame<Bytes>> {
        loop {
            let frame = tokio::select! {
                biased;
                error = &mut self.cancelled => return Err(error),
                frame = self.body.frame() => frame,
            };
            let frame = frame.unwrap_or_else(|| Err(Status::unavailable("the response broke off")));
            match frame.map_err(|status| peers::failure(&self.hop.peer, status))?.into_data() {
                Ok(data) if self.partial.is_empty() && plain_messages_len(&data) == data.len() => {
                    return Ok(Frame::data(data));
                }
                Ok(data) => self.partial.extend_from_slice(&data),
                Err(last) => {
                    let status = last.trailers_ref().and_then(Status::from_header_map);
                    let is_ok = status.is_some_and(|it| it.code() == Code::Ok);
                    return Ok(self.refusal.get().filter(|_| is_ok).map_or(last, trailers));
                }
            }
            let whole = plain_messages_len(&self.partial);
            if whole > 0 {
                return Ok(Frame::data(self.partial.split_to(whole).freeze()));
            }
        }
    }
}

fn trailers(status: &Status) -> Frame<Bytes> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).expect("a status of this service fits in headers");
    Frame::trailers(headers)
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;

    use super::*;
    use crate::wire;

    /// A new RPC about one series must not be answered by a node that lacks the series.
    #[test]
    fn every_request_that_names_one_series_is_relayed_by_that_field() {
        let files = FileDescriptorSet::decode(wire::DESCRIPTORS).unwrap().file;
        let messages = Vec::from_iter(files.iter().flat_map(|file| &file.message_type));
        let mut relayed = 0;
        for service in files.iter().flat_map(|file| &file.service) {
            for method in &service.method {
                let request = messages
                    .iter()
                    .find(|it| method.input_type() == format!(".exceed.v1.{}", it.name()));
                let named = request.unwrap().field.iter().find(|field| {
                    field.name() == "series" && field.r#type().as_str_name() == "TYPE_STRING"
                });
                let path = format!("/exceed.v1.{}/{}", service.name(), method.name());
                let is_relayed = NamedIn::of(&path) == Some(NamedIn::Request);
                assert_eq!(named.map(|field| field.number()), is_relayed.then_some(1), "{path}");
                relayed += usize::from(is_relayed);
            }
        }
        assert!(relayed > 0);
    }
}
