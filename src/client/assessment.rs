//! The client's side of the assessment calls.

use tonic::Streaming;

use super::{Client, connect::Transport};
use crate::{
    model::{Error, Result, limits},
    wire::proto::{self, assessment_service_client::AssessmentServiceClient},
};

/// The responses of a streamed call.
pub(crate) struct Responses<T>(Streaming<T>);

impl<T> Responses<T> {
    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        self.0.message().await.map_err(Error::from_status)
    }
}

impl Client {
    fn assessment(&self) -> AssessmentServiceClient<Transport> {
        AssessmentServiceClient::new(self.transport.clone())
            .max_decoding_message_size(limits::RESPONSE_BYTES)
    }

    pub(crate) async fn count_periods_above(
        &self,
        request: proto::CountPeriodsAboveRequest,
    ) -> Result<Responses<proto::CountPeriodsAboveResponse>> {
        let response = self.assessment().count_periods_above(request).await;
        Ok(Responses(response.map_err(Error::from_status)?.into_inner()))
    }

    pub(crate) async fn assess(
        &self,
        request: proto::AssessRequest,
    ) -> Result<Responses<proto::AssessResponse>> {
        let response = self.assessment().assess(request).await;
        Ok(Responses(response.map_err(Error::from_status)?.into_inner()))
    }

    /// With no choice, the server's whole catalogue.
    pub(crate) async fn list_norms(
        &self,
        norms: Vec<proto::NormChoice>,
    ) -> Result<Vec<proto::Norm>> {
        let response = self.assessment().list_norms(proto::ListNormsRequest { norms }).await;
        Ok(response.map_err(Error::from_status)?.into_inner().norms)
    }
}
