//! Errors to gRPC statuses and back.

use std::collections::HashMap;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, ErrorInfo, StatusExt};

use crate::model::{Error, Reason};

const DOMAIN: &str = "exceed";

fn code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        InvalidDecimal | InvalidRange | InvalidTime | InvalidName | InvalidNorm
        | InvalidRequest | InvalidSetup => Code::InvalidArgument,
        PastEnd | PositionGap => Code::OutOfRange,
        ReadingConflict => Code::AlreadyExists,
        MetadataConflict | WrongSeriesKind | FormatTooOld => Code::FailedPrecondition,
        SeriesNotFound => Code::NotFound,
        SeriesChanged => Code::Aborted,
        LimitExceeded | Busy | MemoryFull | DiskFull => Code::ResourceExhausted,
        Unauthenticated => Code::Unauthenticated,
        PermissionDenied => Code::PermissionDenied,
        Unavailable => Code::Unavailable,
        DeadlineExceeded => Code::DeadlineExceeded,
        Storage | Internal => Code::Internal,
    }
}

/// These are methods, not `From`, because `Error` is public and tonic must stay out of its API.
impl Error {
    pub(crate) fn into_status(self) -> Status {
        let mut metadata = HashMap::new();
        if let Some((field, index)) = self.item() {
            metadata.insert("field".to_owned(), field.to_owned());
            metadata.insert("index".to_owned(), index.to_string());
        }
        metadata.extend(self.request().map(|request| ("request".to_owned(), request.to_string())));
        let details = ErrorDetails::with_error_info(self.reason().as_str(), DOMAIN, metadata);
        Status::with_error_details(code(self.reason()), self.to_string(), details)
    }

    /// A status without our details comes from the connection, a proxy or another program.
    pub(crate) fn from_status(status: Status) -> Self {
        let Some(info) = error_info(&status) else {
            let reason = match status.code() {
                Code::Unavailable
                | Code::Unknown
                | Code::Cancelled
                | Code::DeadlineExceeded
                | Code::Internal => Reason::Unavailable,
                Code::ResourceExhausted => Reason::Busy,
                Code::Unauthenticated => Reason::Unauthenticated,
                Code::PermissionDenied => Reason::PermissionDenied,
                _ => Reason::Internal,
            };
            let cause = std::error::Error::source(&status).map(super::root_cause);
            let stated = Some(status.message()).filter(|message| !message.is_empty());
            let cause =
                cause.unwrap_or_else(|| stated.unwrap_or(status.code().description()).into());
            return Self::new(reason, format!("the call failed: {cause}"));
        };
        let number = |key: &str| info.metadata.get(key)?.parse::<u64>().ok();
        let placed = |message: &str| {
            let mut error = Self::new(reason(&info), message);
            if let (Some(field), Some(index)) = (info.metadata.get("field"), number("index")) {
                error = error.at(field, index as usize);
            }
            number("request").into_iter().fold(error, Self::in_request)
        };
        // The message starts with the place, which the error keeps apart.
        placed(status.message().strip_prefix(&placed("").to_string()).unwrap_or(status.message()))
    }
}

/// The reason of a status that this service made.
pub(crate) fn reason_of(status: &Status) -> Option<Reason> {
    error_info(status).as_ref().map(reason)
}

fn error_info(status: &Status) -> Option<ErrorInfo> {
    status.get_details_error_info().filter(|info| info.domain == DOMAIN)
}

fn reason(info: &ErrorInfo) -> Reason {
    parse_reason(&info.reason)
}

pub(crate) fn parse_reason(name: &str) -> Reason {
    let known = Reason::ALL.iter().copied().find(|reason| reason.as_str() == name);
    known.unwrap_or(Reason::Internal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_crosses_the_wire_whole() {
        for &reason in Reason::ALL {
            let sent = Error::new(reason, "because").at("values", 3).in_request(7);
            let got = Error::from_status(sent.into_status());
            assert_eq!((got.reason(), got.item()), (reason, Some(("values", 3))));
            assert_eq!(got.to_string(), "requests[7]: values[3]: because");
        }
    }
}
