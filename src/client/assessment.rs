//! The client's side of the assessment calls.

use std::sync::Arc;

use tokio_stream::{Stream, StreamExt};
use tonic::{Response, Status, Streaming};

use super::{Client, connect::Transport};
use crate::{
    assess::{Assessment, Finding, Norm, NormChoice, PeriodCount, Plan, Question, SeriesResult},
    model::{Error, Result, limits},
    wire::{
        assessment::{self as wire, Parsed},
        proto::{self, assessment_service_client::AssessmentServiceClient},
    },
};

pub(super) fn findings<R, T>(
    response: Result<Response<Streaming<R>>, Status>,
    parse: fn(R) -> Parsed<T>,
) -> Result<impl Stream<Item = Result<SeriesResult<Finding<T>>>> + use<R, T>> {
    let responses = response.map_err(Error::from_status)?.into_inner();
    Ok(responses.filter_map(move |it| it.map_err(Error::from_status).and_then(parse).transpose()))
}

impl Client {
    pub(super) fn assessment(&self) -> AssessmentServiceClient<Transport> {
        AssessmentServiceClient::new(self.transport.clone())
            .max_decoding_message_size(limits::RESPONSE_BYTES)
    }

    pub(crate) async fn count_findings(
        &self,
        pattern: &str,
        question: &Question,
        across: bool,
    ) -> Result<impl Stream<Item = Result<SeriesResult<Finding<PeriodCount>>>> + use<>> {
        let request = wire::encode_question(pattern, question, across);
        findings(self.assessment().count_periods_above(request).await, wire::parse_counted)
    }

    pub(crate) async fn assess_findings(
        &self,
        pattern: &str,
        norms: &[NormChoice],
        plan: &Plan,
    ) -> Result<impl Stream<Item = Result<SeriesResult<Finding<Assessment>>>> + use<>> {
        let request = wire::encode_plan(pattern, norms, plan);
        findings(self.assessment().assess(request).await, wire::parse_assessed)
    }

    /// With no choice, the server's whole catalogue.
    pub(crate) async fn list_norms(&self, choices: &[NormChoice]) -> Result<Vec<Arc<Norm>>> {
        let request = proto::ListNormsRequest { norms: wire::encode_choices(choices) };
        let response = self.assessment().list_norms(request).await.map_err(Error::from_status)?;
        response.into_inner().norms.into_iter().map(wire::parse_norm).collect()
    }
}
