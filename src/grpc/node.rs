//! The routes of a node of a cluster, which answers every call whoever owns the series.

use std::convert::Infallible;

use futures_util::{StreamExt, stream};
use http::{Request, Response};
use tonic::{body::Body, service::Routes};
use tower::{ServiceExt, service_fn};

use super::{
    Handlers, RpcResult, RpcStream, handle,
    peers::{self, PeerPool},
    relay::{NamedIn, Relay},
};
use crate::{
    api::{Api, Caller, Cluster},
    model::{Error, Reason, Result},
    wire::{
        self,
        proto::{
            self,
            node_service_server::{NodeService, NodeServiceServer},
        },
    },
};

/// `api` must have been given `cluster`, and `cluster` the `peers`.
pub(crate) fn routes(api: Api, cluster: Cluster, peers: PeerPool) -> Routes {
    let local =
        super::routes(api.clone()).add_service(NodeServiceServer::new(Handlers(api))).prepare();
    let serve = move |request: Request<axum::body::Body>| {
        let response = serve(cluster.clone(), peers.clone(), local.clone(), request.map(Body::new));
        async {
            let response = response.await.unwrap_or_else(|error| error.into_status().into_http());
            Ok::<_, Infallible>(response)
        }
    };
    axum::Router::new().fallback_service(service_fn(serve)).into()
}

async fn serve(
    cluster: Cluster,
    peers: PeerPool,
    local: Routes,
    mut request: Request<Body>,
) -> Result<Response<Body>> {
    let addressee = peers::addressee(request.headers())?;
    let named = NamedIn::of(request.uri().path());
    let caller: &mut Caller = request.extensions_mut().get_mut().expect("it has passed the layer");
    if let Some((node, shards)) = addressee {
        cluster.admit(node, shards).await?;
        *caller = caller.within(shards);
    } else if let Some(named) = named {
        let relay = Relay { cluster, peers, local, caller: caller.clone() };
        return Ok(relay.serve(named, request).await);
    }
    let Ok(response) = local.oneshot(request).await;
    Ok(response)
}

#[tonic::async_trait]
impl NodeService for Handlers {
    type PutStream = RpcStream<proto::PutResponse>;

    async fn put(&self, call: tonic::Request<proto::PutRequest>) -> RpcResult<Self::PutStream> {
        handle(call, |caller, request| async move {
            // Only a node knows another's id, and only a node may speak for the operator's mapping.
            if caller.shards().is_none() {
                let message = "this call is for the nodes of the cluster";
                return Err(Error::new(Reason::PermissionDenied, message));
            }
            let ack = self.0.put_forwarded(&caller, wire::parse_put(request)?).await?;
            let acks = wire::encode_ingest_ack(ack);
            Ok(stream::iter(acks).map(|ack| Ok(proto::PutResponse { ack: Some(ack) })).boxed())
        })
        .await
    }
}
