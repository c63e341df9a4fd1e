//! The handlers of `AssessmentService`.

use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::Request;

use super::{Handlers, RpcResult, RpcStream, handle};
use crate::{
    api::EncodedLen,
    assess,
    wire::{
        assessment::{self as wire, SeriesRef},
        proto::{self, assessment_service_server::AssessmentService, norm_choice::Kind as Choice},
        without_stalling,
    },
};

impl<T: Message + 'static> EncodedLen for T {
    fn encoded_len(&self) -> usize {
        Message::encoded_len(self)
    }
}

/// Norm files and names take much longer to parse than to decode.
fn parse<M: Message, T>(request: &M, parse: impl FnOnce(&M) -> T) -> T {
    without_stalling(16 * request.encoded_len(), || parse(request))
}

impl Handlers {
    /// Lets a call name a served norm that is from a file, and so not in the catalogue.
    fn spell_out_served(&self, choices: &mut [proto::NormChoice]) {
        let named = choices.iter_mut().filter_map(|choice| choice.kind.as_mut());
        for choice in named.take(assess::limits::NORMS_PER_CALL) {
            let mut served = self.0.served_norms().iter();
            if let Choice::Name(name) = choice
                && assess::find_norm(name).is_err()
                && let Some(norm) = served.find(|norm| norm.name == *name)
            {
                *choice = Choice::Toml(norm.text.clone());
            }
        }
    }
}

#[tonic::async_trait]
impl AssessmentService for Handlers {
    type CountPeriodsAboveStream = RpcStream<proto::CountPeriodsAboveResponse>;
    type AssessStream = RpcStream<proto::AssessResponse>;
    type StatusStream = RpcStream<proto::StatusResponse>;
    type WatchStream = RpcStream<proto::WatchResponse>;

    async fn count_periods_above(
        &self,
        call: Request<proto::CountPeriodsAboveRequest>,
    ) -> RpcResult<Self::CountPeriodsAboveStream> {
        handle(call, |caller, request| async move {
            let (question, across) = wire::parse_question(&request)?;
            let series = parse(&request, |it| wire::parse_selection(it.series.as_ref()))?;
            let counts = self.0.count_periods(
                caller.clone(),
                series,
                question,
                across,
                |name, metadata, it| SeriesRef { name, metadata }.encode_counted(it),
            );
            Ok(self.respond(&caller, counts.await?))
        })
        .await
    }

    async fn assess(&self, call: Request<proto::AssessRequest>) -> RpcResult<Self::AssessStream> {
        handle(call, |caller, request| async move {
            let series = parse(&request, |it| wire::parse_selection(it.series.as_ref()))?;
            let plan = parse(&request, wire::parse_plan)?;
            let results = self.0.assess(caller.clone(), series, plan, |name, metadata, it| {
                SeriesRef { name, metadata }.encode_assessed(it)
            });
            Ok(self.respond(&caller, results.await?))
        })
        .await
    }

    async fn status(&self, call: Request<proto::StatusRequest>) -> RpcResult<Self::StatusStream> {
        handle(call, |caller, mut request| async move {
            self.spell_out_served(&mut request.norms);
            let rows = self.0.status(&caller, parse(&request, wire::parse_status)?).await?;
            let pieces = wire::encode_rows(rows).map(|rows| Ok(proto::StatusResponse { rows }));
            Ok(self.respond(&caller, caller.clone().until_cancelled(0, stream::iter(pieces))))
        })
        .await
    }

    async fn watch(&self, call: Request<proto::WatchRequest>) -> RpcResult<Self::WatchStream> {
        handle(call, |caller, mut request| async move {
            self.spell_out_served(&mut request.norms);
            let changes = self.0.watch(caller.clone(), parse(&request, wire::parse_watch)?).await?;
            drop(caller.take_request_memory());
            let responses = changes.map_ok(|it| stream::iter(wire::encode_changes(it)).map(Ok));
            Ok(self.respond(&caller, responses.try_flatten()))
        })
        .await
    }

    async fn list_norms(
        &self,
        call: Request<proto::ListNormsRequest>,
    ) -> RpcResult<proto::ListNormsResponse> {
        handle(call, |_, request| async move {
            let chosen = parse(&request, |it| wire::parse_norms(&it.norms))?;
            let norms = if chosen.is_empty() { assess::catalogue() } else { &chosen };
            let norms = norms.iter().map(|norm| wire::encode_norm(norm)).collect();
            Ok(proto::ListNormsResponse { norms })
        })
        .await
    }
}
