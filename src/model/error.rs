//! The one error that the service gives and the client receives.

use std::{fmt, sync::Arc};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $text:literal,)*) => {
        /// Why something was refused. These are the `google.rpc.ErrorInfo` reasons of the API.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[$doc])* $variant,)*
        }

        impl Reason {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The stable name on the wire, such as `INVALID_DECIMAL`.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }
    };
}

reasons! {
    /// A number is malformed or out of range.
    InvalidDecimal = "INVALID_DECIMAL",
    /// A position is below 1, or a range ends before it starts.
    InvalidRange = "INVALID_RANGE",
    /// A time, step or zone is malformed or out of range.
    InvalidTime = "INVALID_TIME",
    /// A series name, a pattern or a text in metadata is malformed.
    InvalidName = "INVALID_NAME",
    /// A norm is malformed or unknown.
    InvalidNorm = "INVALID_NORM",
    /// A field is missing, or fields contradict each other.
    InvalidRequest = "INVALID_REQUEST",
    /// A range or window ends past the last reading.
    PastEnd = "PAST_END",
    /// A reading would leave a gap in the positions.
    PositionGap = "POSITION_GAP",
    /// A different reading is already stored at that position or time.
    ReadingConflict = "READING_CONFLICT",
    /// A declaration contradicts the series' metadata.
    MetadataConflict = "METADATA_CONFLICT",
    /// The request is for a timed series and this one is untimed, or the reverse.
    WrongSeriesKind = "WRONG_SERIES_KIND",
    /// No such series is stored.
    SeriesNotFound = "SERIES_NOT_FOUND",
    /// The series was deleted, restored or written by someone else while a stream was using it.
    SeriesChanged = "SERIES_CHANGED",
    /// The request is larger than a fixed limit allows.
    LimitExceeded = "LIMIT_EXCEEDED",
    /// The server has no room for more of this client's calls. Try again later.
    Busy = "BUSY",
    /// The server has reached its memory budget.
    MemoryFull = "MEMORY_FULL",
    /// The server's disk is full. Try again later.
    DiskFull = "DISK_FULL",
    /// The token is missing or unknown.
    Unauthenticated = "UNAUTHENTICATED",
    /// The token lacks the right to do this.
    PermissionDenied = "PERMISSION_DENIED",
    /// The server cannot be reached, or is starting or stopping. Try again later.
    Unavailable = "UNAVAILABLE",
    /// A server or client cannot be set up as asked.
    InvalidSetup = "INVALID_SETUP",
    /// A data folder is in use, damaged, of a newer format, or cannot be read or written.
    Storage = "STORAGE",
    /// A fault in the server, or an error that this version does not know.
    Internal = "INTERNAL",
    /// The call ran past the deadline that its caller set.
    DeadlineExceeded = "DEADLINE_EXCEEDED",
    /// A backup was asked for in a storage format that cannot hold all of the data.
    FormatTooOld = "FORMAT_TOO_OLD",
}

impl Reason {
    /// Whether the same request may succeed later.
    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::Unavailable | Self::Busy | Self::DiskFull | Self::MemoryFull)
    }
}

/// A refusal: a stable [`Reason`], a message for people, and where the fault is.
///
/// ```
/// let error = "6O.5".parse::<exceed::Decimal>().unwrap_err();
/// assert_eq!(error.reason(), exceed::Reason::InvalidDecimal);
/// assert_eq!(error.to_string(), r#"expected a decimal number, found "6O.5""#);
/// ```
#[derive(Clone, Debug)]
pub struct Error(Arc<Details>);

#[derive(Clone, Debug)]
struct Details {
    reason: Reason,
    message: String,
    item: Option<(String, u64)>,
    request: Option<u64>,
}

impl Error {
    #[cold]
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { reason, message: message.into(), item: None, request: None }))
    }

    pub(crate) fn stopping() -> Self {
        Self::new(Reason::Unavailable, "the server is stopping")
    }

    pub(crate) fn moved() -> Self {
        Self::new(Reason::Unavailable, "the series is moving to another node; try again")
    }

    /// For a series that may have been deleted since it was listed.
    pub(crate) fn unless_not_found<T>(result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.reason() == Reason::SeriesNotFound => Ok(None),
            result => result.map(Some),
        }
    }

    pub(crate) fn deadline_exceeded() -> Self {
        Self::new(Reason::DeadlineExceeded, "the call ran past its deadline")
    }

    pub(crate) fn disk_full() -> Self {
        Self::new(Reason::DiskFull, "the disk is full, so nothing can be stored for now")
    }

    /// Blames one item of the list in `field`.
    pub(crate) fn at(mut self, field: &str, index: usize) -> Self {
        Arc::make_mut(&mut self.0).item = Some((field.to_owned(), index as u64));
        self
    }

    /// Names the field at fault, where a request has several of one type.
    pub(crate) fn within(mut self, field: &str) -> Self {
        Arc::make_mut(&mut self.0).message = format!("in {field}, {}", self.message());
        self
    }

    /// For an error about a piece of a longer list: `start` is where the piece begins.
    pub(crate) fn shifted(mut self, start: usize) -> Self {
        Arc::make_mut(&mut self.0).item.iter_mut().for_each(|(_, index)| *index += start as u64);
        self
    }

    pub(crate) fn without_item(mut self) -> Self {
        Arc::make_mut(&mut self.0).item = None;
        self
    }

    pub(crate) fn without_request(mut self) -> Self {
        Arc::make_mut(&mut self.0).request = None;
        self
    }

    /// Blames one message of a stream.
    pub(crate) fn in_request(mut self, request: u64) -> Self {
        Arc::make_mut(&mut self.0).request = Some(request);
        self
    }

    /// Why it was refused.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The list at fault and the index in it, from 0, when one item is to blame.
    pub fn item(&self) -> Option<(&str, u64)> {
        self.0.item.as_ref().map(|(field, index)| (field.as_str(), *index))
    }

    pub(crate) fn request(&self) -> Option<u64> {
        self.0.request
    }

    /// The cause, without its place.
    pub(crate) fn message(&self) -> &str {
        &self.0.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(request) = self.request() {
            write!(f, "requests[{request}]: ")?;
        }
        if let Some((field, index)) = self.item() {
            write!(f, "{field}[{index}]: ")?;
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// A user's text for a message: in quotes, cut short, and with control characters escaped.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 80;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
