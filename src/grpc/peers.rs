//! Connections to the other nodes of a cluster, and the calls that `api` makes on them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures_util::{
    FutureExt, StreamExt, TryFutureExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::{
    Request, Status,
    metadata::MetadataMap,
    transport::{Channel, Endpoint},
};

use crate::{
    api::{Hop, Peers},
    assess::{NormChoice, StatusChanges, StatusPlan, StatusRow},
    model::{
        Error, ForwardedBatch, NodeId, Pattern, Peer, Reason, Rejection, Result, SeriesInfo,
        SeriesName, ShardSet, limits,
    },
    wire::{
        self, assessment, invalid,
        proto::{
            self, assessment_service_client::AssessmentServiceClient,
            exceedance_service_client::ExceedanceServiceClient,
            node_service_client::NodeServiceClient,
        },
    },
};

/// On a call from another node: the id of the node that it is for, and then the shards that it is
/// about, as 64 bits in hexadecimal.
const HOP_HEADER: &str = "exceed-hop";
/// Well under the streams that a connection may have.
const CALLS_PER_CONNECTION: usize = 256;

/// With a permit for each call that it has room for.
type Connection = (Channel, Arc<Semaphore>);
type Dial = dyn Fn(&str) -> Result<Endpoint> + Send + Sync;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct PeerPool {
    dial: Arc<Dial>,
    connections: Arc<Mutex<HashMap<Peer, Vec<Connection>>>>,
}

impl PeerPool {
    /// `dial` says how to reach an advertised URL.
    pub(crate) fn new(dial: impl Fn(&str) -> Result<Endpoint> + Send + Sync + 'static) -> Self {
        Self { dial: Arc::new(dial), connections: Arc::default() }
    }

    /// A connection that has room for one more call, for as long as the permit is held.
    pub(super) fn connection(&self, peer: &Peer) -> Result<(Channel, OwnedSemaphorePermit)> {
        let mut all = self.connections.lock().expect("no holder panics");
        if !all.contains_key(peer) {
            // A node has joined, perhaps in place of one that is gone for good.
            all.retain(|_, open| {
                open.iter().any(|it| it.1.available_permits() < CALLS_PER_CONNECTION)
            });
        }
        let open = all.entry(peer.clone()).or_default();
        loop {
            for (channel, calls) in open.iter() {
                if let Ok(permit) = calls.clone().try_acquire_owned() {
                    return Ok((channel.clone(), permit));
                }
            }
            let endpoint = (self.dial)(&peer.address).map_err(|error| unreachable(peer, &error))?;
            let channel = endpoint.initial_stream_window_size(limits::STREAM_WINDOW).connect_lazy();
            open.push((channel, Semaphore::new(CALLS_PER_CONNECTION).into()));
        }
    }

    /// Makes one call with `message`, which ends if the hop is cancelled.
    fn call<M: Send + 'static, T: 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        hop: Hop,
        message: M,
        call: impl FnOnce(Channel, Request<M>, Peer) -> F + Send + 'static,
    ) -> BoxFuture<'static, Result<T>> {
        let connection = self.connection(&hop.peer);
        let (request, peer) = (request(&hop, message), hop.peer.clone());
        hop.run(async move {
            let (channel, _permit) = connection?;
            call(channel, request, peer).await
        })
        .boxed()
    }
}

impl Peers for PeerPool {
    fn put(&self, hop: Hop, batch: ForwardedBatch) -> BoxFuture<'static, Result<Vec<Rejection>>> {
        let count = batch.readings.len() as u64;
        self.call(hop, wire::encode_put(batch), move |channel, request, peer| async move {
            let failed = |status| failure(&peer, status);
            let response = NodeServiceClient::new(channel).put(request).await.map_err(failed)?;
            let (mut responses, mut refused, mut settled) = (response.into_inner(), Vec::new(), 0);
            while let Some(response) = responses.message().await.map_err(failed)? {
                let ack = wire::parse_ingest_ack(response.ack.unwrap_or_default())?;
                refused.extend(ack.refused);
                settled = ack.reading_count;
            }
            if settled != count || refused.iter().any(|it| !(1..=count).contains(&it.number)) {
                return Err(unreachable(
                    &peer,
                    &"it did not acknowledge the readings that were sent",
                ));
            }
            Ok(refused)
        })
    }

    fn list(
        &self,
        hop: Hop,
        pattern: &Pattern,
        after: Option<&SeriesName>,
        size: usize,
    ) -> BoxFuture<'static, Result<(Vec<SeriesInfo>, bool)>> {
        let message = proto::ListSeriesRequest {
            pattern: pattern.to_string(),
            page_size: size as i32,
            page_token: after.map(ToString::to_string).unwrap_or_default(),
        };
        self.call(hop, message, |channel, request, peer| async move {
            let page = ExceedanceServiceClient::new(channel).list_series(request).await;
            let page = page.map_err(|status| failure(&peer, status))?.into_inner();
            let series = page.series.into_iter().map(wire::parse_series).collect::<Result<_>>()?;
            Ok((series, !page.next_page_token.is_empty()))
        })
    }

    fn status(&self, hop: Hop, plan: &StatusPlan) -> BoxFuture<'static, Result<Vec<StatusRow>>> {
        let message = assessment::encode_status(&choices(plan), plan);
        self.call(hop, message, |channel, request, peer| async move {
            let failed = |status| failure(&peer, status);
            let response = AssessmentServiceClient::new(channel).status(request).await;
            let (mut responses, mut rows) = (response.map_err(failed)?.into_inner(), Vec::new());
            while let Some(response) = responses.message().await.map_err(failed)? {
                rows.extend(assessment::parse_rows(response.rows)?);
            }
            Ok(rows)
        })
    }

    fn watch(&self, hop: Hop, plan: &StatusPlan) -> BoxStream<'static, Result<StatusChanges>> {
        let connection = self.connection(&hop.peer);
        let request = request(&hop, assessment::encode_watch(&choices(plan), plan));
        let open = async move {
            let ((channel, permit), peer) = (connection?, hop.peer.clone());
            let call = async { AssessmentServiceClient::new(channel).watch(request).await };
            let responses =
                hop.clone().run(call.map_err(|it| failure(&peer, it))).await?.into_inner();
            Ok(stream::try_unfold(
                (responses, permit, true),
                move |(mut responses, permit, is_first)| {
                    let (hop, peer) = (hop.clone(), peer.clone());
                    async move {
                        let next = assessment::next_changes(&mut responses, is_first, |it| {
                            failure(&peer, it)
                        });
                        Ok(Some((hop.run(next).await?, (responses, permit, false))))
                    }
                },
            ))
        };
        open.try_flatten_stream().boxed()
    }
}

/// As text, so that a node of another release applies the same rules.
fn choices(plan: &StatusPlan) -> Vec<NormChoice> {
    plan.norms.iter().map(|norm| NormChoice::Toml(norm.text.clone())).collect()
}

fn request<M>(hop: &Hop, message: M) -> Request<M> {
    let (mut headers, mut request) = (HeaderMap::new(), Request::new(message));
    let bearer = hop.caller.token().map(|token| [b"Bearer ", token].concat());
    if let Some(mut bearer) = bearer.and_then(|it| HeaderValue::from_bytes(&it).ok()) {
        bearer.set_sensitive(true);
        headers.insert(AUTHORIZATION, bearer);
    }
    address(&mut headers, hop);
    *request.metadata_mut() = MetadataMap::from_headers(headers);
    request
}

pub(super) fn address(headers: &mut HeaderMap, hop: &Hop) {
    let value = format!("{} {:x}", hop.peer.id, hop.shards.bits());
    headers.insert(HOP_HEADER, value.try_into().expect("it is ASCII"));
}

/// What [`address`] wrote, if the call is from another node.
pub(super) fn addressee(headers: &HeaderMap) -> Result<Option<(NodeId, ShardSet)>> {
    let parse = |value: &HeaderValue| {
        let (node, shards) = value.to_str().ok()?.split_once(' ')?;
        Some((
            NodeId(node.parse().ok()?),
            ShardSet::from_bits(u64::from_str_radix(shards, 16).ok()?),
        ))
    };
    let malformed = || invalid(format!("the header {HOP_HEADER} is for the nodes of a cluster"));
    headers.get(HOP_HEADER).map(|value| parse(value).ok_or_else(malformed)).transpose()
}

/// The peer's own refusal, or else a fault of the connection, which may pass.
pub(super) fn failure(peer: &Peer, status: Status) -> Error {
    let is_own = wire::reason_of(&status).is_some();
    let error = Error::from_status(status);
    // This node knows the token, so the other has yet to read the same file of tokens.
    if is_own && error.reason() != Reason::Unauthenticated {
        error
    } else {
        unreachable(peer, &error)
    }
}

fn unreachable(peer: &Peer, cause: &dyn std::fmt::Display) -> Error {
    Error::new(Reason::Unavailable, format!("cannot reach the node at {}: {cause}", peer.address))
}
