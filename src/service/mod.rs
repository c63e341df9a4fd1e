//! The RPC handlers: decode, check, ask the actor, encode.

mod access;
pub(crate) mod assessment;
mod batch;
mod catalog;
mod observe;

use std::{pin::Pin, sync::Arc};

pub(crate) use access::{Right, Rights};
pub(crate) use observe::Turn;
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{
    actor::Handle,
    metrics::Metrics,
    model::{Error, Result},
    wire::proto::{
        self,
        exceedance_service_server::{ExceedanceService, ExceedanceServiceServer},
    },
};

/// What every handler needs. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Service {
    actor: Handle,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
    streams: Arc<Semaphore>,
}

type Answer<T> = Result<Response<T>, Status>;
type Pieces<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

fn answer<T>(result: Result<T>) -> Answer<T> {
    result.map(Response::new).map_err(Error::into_status)
}

/// Takes the pieces of a streamed response.
struct Outlet<T>(mpsc::Sender<Result<T>>);

impl<T> Outlet<T> {
    /// Waits while the caller is not reading.
    async fn send(&self, piece: T) {
        self.0.send(Ok(piece)).await.ok();
    }
}

impl Service {
    /// Up to `streams` may be open. They end with `UNAVAILABLE` once `stopping` is cancelled.
    pub(crate) fn new(
        actor: Handle,
        metrics: Arc<Metrics>,
        stopping: CancellationToken,
        streams: usize,
    ) -> Self {
        Self { actor, metrics, stopping, streams: Arc::new(Semaphore::new(streams)) }
    }

    pub(crate) fn routes(self) -> Routes {
        assessment::add_to(Routes::new(ExceedanceServiceServer::new(self.clone())), self)
    }

    /// A streamed response. `produce` runs only as fast as the caller reads, and is dropped if the
    /// caller goes or the server stops. Its error ends the stream after the pieces before it.
    fn pieces<T, F>(&self, produce: impl FnOnce(Outlet<T>) -> F) -> Pieces<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(1);
        let (producing, service) = (produce(Outlet(sender.clone())), self.clone());
        let task = tokio::spawn(producing);
        let abort = task.abort_handle();
        tokio::spawn(async move {
            // A panic must not look like the end of a whole response.
            let panicked = |_| Err(Error::new(crate::Reason::Internal, "the call failed"));
            let result = tokio::select! {
                result = task => result.unwrap_or_else(panicked),
                () = service.stopping.cancelled() => Err(Error::stopping()),
                () = sender.closed() => Ok(()),
            };
            abort.abort();
            if let Err(error) = result {
                service.metrics.refused(error.reason());
                sender.send(Err(error)).await.ok();
            }
        });
        Box::pin(ReceiverStream::new(receiver).map(|piece| piece.map_err(Error::into_status)))
    }
}

#[tonic::async_trait]
impl ExceedanceService for Service {
    type ObserveStream = observe::Replies;
    type ReadSeriesStream = Pieces<proto::ReadSeriesResponse>;
    type BackupStream = Pieces<proto::BackupResponse>;

    async fn observe(
        &self,
        call: Request<Streaming<proto::ObserveRequest>>,
    ) -> Answer<Self::ObserveStream> {
        answer(observe::start(self, call))
    }

    async fn append(&self, call: Request<proto::AppendRequest>) -> Answer<proto::AppendResponse> {
        answer(batch::append(self, &Rights::of(&call), call.into_inner()).await)
    }

    async fn count_above(
        &self,
        call: Request<proto::CountAboveRequest>,
    ) -> Answer<proto::CountAboveResponse> {
        answer(batch::count_above(self, &Rights::of(&call), call.into_inner()).await)
    }

    async fn count_means_above(
        &self,
        call: Request<proto::CountMeansAboveRequest>,
    ) -> Answer<proto::CountMeansAboveResponse> {
        answer(batch::count_means_above(self, call.into_inner()).await)
    }

    async fn get_series(
        &self,
        call: Request<proto::GetSeriesRequest>,
    ) -> Answer<proto::GetSeriesResponse> {
        answer(catalog::get(self, &Rights::of(&call), call.get_ref()).await)
    }

    async fn list_series(
        &self,
        call: Request<proto::ListSeriesRequest>,
    ) -> Answer<proto::ListSeriesResponse> {
        answer(catalog::list(self, Rights::of(&call), call.get_ref()).await)
    }

    async fn read_series(
        &self,
        call: Request<proto::ReadSeriesRequest>,
    ) -> Answer<Self::ReadSeriesStream> {
        answer(catalog::read(self, &Rights::of(&call), call.into_inner()).await)
    }

    async fn delete_series(
        &self,
        call: Request<proto::DeleteSeriesRequest>,
    ) -> Answer<proto::DeleteSeriesResponse> {
        answer(catalog::delete(self, &Rights::of(&call), call.get_ref()).await)
    }

    async fn backup(&self, call: Request<proto::BackupRequest>) -> Answer<Self::BackupStream> {
        answer(catalog::backup(self, &Rights::of(&call)).await)
    }
}
