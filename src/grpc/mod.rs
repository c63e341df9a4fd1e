//! The gRPC transport. Each handler decodes its request, calls [`Api`] and encodes the result.

mod assessment;
mod body;
mod estimate;
mod layer;
pub(crate) mod node;
mod observe;
mod peers;
mod relay;

use futures_util::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
pub(crate) use layer::CallLayer;
pub(crate) use peers::PeerPool;
use tonic::{Request, Response, Status, Streaming, service::Routes};

use crate::{
    api::{Api, Caller, Readings},
    model::{Error, Extent, Pattern, Position, Result, limits},
    store,
    wire::{
        self, invalid,
        proto::{
            self, assessment_service_server as assessment_service,
            exceedance_service_server::{self as exceedance_service, ExceedanceService},
        },
    },
};

/// The names under which health checks find the services.
pub(crate) const SERVICES: [&str; 2] =
    [exceedance_service::SERVICE_NAME, assessment_service::SERVICE_NAME];

pub(crate) fn routes(api: Api) -> Routes {
    Routes::new(exceedance_service::ExceedanceServiceServer::new(Handlers(api.clone())))
        .add_service(assessment_service::AssessmentServiceServer::new(Handlers(api)))
}

struct Handlers(Api);

type RpcResult<T> = Result<Response<T>, Status>;
type RpcStream<T> = BoxStream<'static, Result<T, Status>>;

/// Runs `handler` on a call's message, for the caller that [`CallLayer`] found.
async fn handle<M, T, F>(call: Request<M>, handler: impl FnOnce(Caller, M) -> F) -> RpcResult<T>
where
    F: Future<Output = Result<T>>,
{
    let (_, mut extensions, message) = call.into_parts();
    // This clone holds the request's memory until the handler is done.
    let caller: Caller = extensions.remove().expect("every call has passed the layer");
    handler(caller.clone(), message).await.map(Response::new).map_err(Error::into_status)
}

impl Handlers {
    /// tonic ends the call at the first error.
    fn respond<T>(
        &self,
        caller: &Caller,
        items: impl Stream<Item = Result<T>> + Send + 'static,
    ) -> RpcStream<T> {
        let (api, name) = (self.0.clone(), caller.name().clone());
        let counted =
            items.inspect_err(move |error| api.refused(&name, error.reason(), &error.to_string()));
        counted.map_err(Error::into_status).boxed()
    }
}

fn encode_counts(counts: Vec<usize>) -> Vec<i64> {
    counts.into_iter().map(|count| count as i64).collect()
}

#[tonic::async_trait]
impl ExceedanceService for Handlers {
    type ObserveStream = RpcStream<proto::ObserveResponse>;
    type IngestStream = RpcStream<proto::IngestResponse>;
    type ReadSeriesStream = RpcStream<proto::ReadSeriesResponse>;
    type ReadHistoryStream = RpcStream<proto::ReadHistoryResponse>;
    type BackupStream = RpcStream<proto::BackupResponse>;

    async fn observe(
        &self,
        call: Request<Streaming<proto::ObserveRequest>>,
    ) -> RpcResult<Self::ObserveStream> {
        handle(call, |caller, requests| async move {
            Ok(self.respond(&caller, observe::start(&self.0, caller.clone(), requests)))
        })
        .await
    }

    async fn ingest(
        &self,
        call: Request<Streaming<proto::IngestRequest>>,
    ) -> RpcResult<Self::IngestStream> {
        handle(call, |caller, messages| async move {
            let batches = messages.map(|it| wire::parse_ingest(it.map_err(Error::from_status)?));
            let acks = self.0.ingest(caller.clone(), batches);
            let responses = acks.map_ok(|ack| stream::iter(wire::encode_ingest_ack(ack)).map(Ok));
            Ok(self.respond(&caller, responses.try_flatten()))
        })
        .await
    }

    async fn append(
        &self,
        call: Request<proto::AppendRequest>,
    ) -> RpcResult<proto::AppendResponse> {
        handle(call, |caller, request| async move {
            let (open, burst) = wire::parse_append(request)?;
            let len = self.0.append(&caller, open, burst).await?;
            Ok(proto::AppendResponse { series_length: len as i64 })
        })
        .await
    }

    async fn count_above(
        &self,
        call: Request<proto::CountAboveRequest>,
    ) -> RpcResult<proto::CountAboveResponse> {
        use proto::count_above_request::Source;
        handle(call, |caller, request| async move {
            let readings = match request.source {
                Some(Source::Series(name)) => Readings::Stored(name.parse()?),
                Some(Source::Values(values)) => {
                    Readings::Inline(wire::parse_values(values, wire::refuse_in("values"))?)
                }
                None => return Err(invalid("the request has neither a series nor values")),
            };
            let queries = match request.packed_queries {
                None => wire::parse_queries(request.queries)?,
                Some(packed) if request.queries.is_empty() => wire::parse_packed_queries(packed)?,
                Some(_) => return Err(invalid("the request has both queries and packed_queries")),
            };
            let counts = self.0.count_above(&caller, readings, queries).await?;
            Ok(proto::CountAboveResponse {
                counts: encode_counts(counts.above),
                present_counts: encode_counts(counts.present),
            })
        })
        .await
    }

    async fn count_means_above(
        &self,
        call: Request<proto::CountMeansAboveRequest>,
    ) -> RpcResult<proto::CountMeansAboveResponse> {
        handle(call, |_, request| async move {
            let (days, ranges) =
                (wire::parse_days(request.days)?, wire::parse_ranges(request.ranges)?);
            let counts = self.0.count_means_above(days, request.threshold.parse()?, ranges).await?;
            Ok(proto::CountMeansAboveResponse { counts: encode_counts(counts) })
        })
        .await
    }

    async fn get_series(
        &self,
        call: Request<proto::GetSeriesRequest>,
    ) -> RpcResult<proto::GetSeriesResponse> {
        handle(call, |caller, request| async move {
            let info = self.0.get(&caller, request.series.parse()?).await?;
            Ok(proto::GetSeriesResponse { series: Some(wire::encode_series(info)) })
        })
        .await
    }

    async fn list_series(
        &self,
        call: Request<proto::ListSeriesRequest>,
    ) -> RpcResult<proto::ListSeriesResponse> {
        handle(call, |caller, request| async move {
            let pattern = match request.pattern.as_str() {
                "" => Pattern::everything(),
                pattern => pattern.parse()?,
            };
            let size = match usize::try_from(request.page_size) {
                Ok(0) => limits::DEFAULT_PAGE_SERIES,
                size => size.map_err(|_| invalid("page_size must not be negative"))?,
            };
            let after = (!request.page_token.is_empty()).then(|| request.page_token.parse());
            let after =
                after.transpose().map_err(|_| invalid("the page token is not from this server"))?;
            let (page, more) = self.0.list(&caller, pattern, after, size).await?;
            // The token is a name, so it must be one that the caller may see.
            let last = page.last().filter(|_| more);
            Ok(proto::ListSeriesResponse {
                next_page_token: last.map(|info| info.name.to_string()).unwrap_or_default(),
                series: page.into_iter().map(wire::encode_series).collect(),
            })
        })
        .await
    }

    async fn read_series(
        &self,
        call: Request<proto::ReadSeriesRequest>,
    ) -> RpcResult<Self::ReadSeriesStream> {
        use proto::read_series_request::Part;
        handle(call, |caller, request| async move {
            let extent = request.part.map(|part| match part {
                Part::Range(range) => {
                    Position::range(range.first_position, range.last_position).map(Extent::Indexes)
                }
                Part::TimeRange(range) => wire::parse_time_range(range).map(Extent::Times),
            });
            let slices = self
                .0
                .read(caller.clone(), request.series.parse()?, extent.transpose()?, request.raw)
                .await?;
            let messages = slices.map_ok(|slice| stream::iter(wire::encode_slice(&slice)).map(Ok));
            Ok(self.respond(&caller, messages.try_flatten()))
        })
        .await
    }

    async fn delete_series(
        &self,
        call: Request<proto::DeleteSeriesRequest>,
    ) -> RpcResult<proto::DeleteSeriesResponse> {
        handle(call, |caller, request| async move {
            self.0.delete(&caller, request.series.parse()?).await?;
            Ok(proto::DeleteSeriesResponse {})
        })
        .await
    }

    async fn invalidate(
        &self,
        call: Request<proto::InvalidateRequest>,
    ) -> RpcResult<proto::InvalidateResponse> {
        handle(call, |caller, request| async move {
            let (name, upkeep) = wire::parse_invalidate(&request)?;
            let reading_count = self.0.upkeep(&caller, name, upkeep).await? as i64;
            Ok(proto::InvalidateResponse { reading_count })
        })
        .await
    }

    async fn set_metadata(
        &self,
        call: Request<proto::SetMetadataRequest>,
    ) -> RpcResult<proto::SetMetadataResponse> {
        handle(call, |caller, request| async move {
            let (name, upkeep) = wire::parse_set_metadata(request)?;
            self.0.upkeep(&caller, name, upkeep).await.map(|_| proto::SetMetadataResponse {})
        })
        .await
    }

    async fn trim_series(
        &self,
        call: Request<proto::TrimSeriesRequest>,
    ) -> RpcResult<proto::TrimSeriesResponse> {
        handle(call, |caller, request| async move {
            let (name, upkeep) = wire::parse_trim(&request)?;
            let reading_count = self.0.upkeep(&caller, name, upkeep).await? as i64;
            Ok(proto::TrimSeriesResponse { reading_count })
        })
        .await
    }

    async fn read_history(
        &self,
        call: Request<proto::ReadHistoryRequest>,
    ) -> RpcResult<Self::ReadHistoryStream> {
        handle(call, |caller, request| async move {
            let pieces = self.0.history(caller.clone(), request.series.parse()?).await?;
            let messages = pieces.map_ok(|entries| proto::ReadHistoryResponse {
                entries: entries.iter().map(|entry| wire::encode_history_entry(entry)).collect(),
            });
            Ok(self.respond(&caller, messages))
        })
        .await
    }

    async fn backup(&self, call: Request<proto::BackupRequest>) -> RpcResult<Self::BackupStream> {
        handle(call, |caller, request| async move {
            let newest = u32::try_from(request.max_format_version)
                .map_err(|_| invalid("max_format_version must not be negative"))?;
            let (version, pieces) =
                self.0.backup(caller.clone(), newest.max(store::FIRST_FORMAT_VERSION)).await?;
            let format_version = version as i32;
            let encode = move |records| proto::BackupResponse { format_version, records };
            Ok(self.respond(&caller, pieces.map_ok(encode)))
        })
        .await
    }
}
