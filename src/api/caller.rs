//! Who makes a call, and what they may do.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::model::{Error, Pattern, Reason, Result, SeriesName, quoted};

/// Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Read,
    Write,
    Admin,
}

impl Right {
    pub(super) const fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

/// Rights, each over the series that match a pattern. The default has none.
#[derive(Clone, Default)]
pub(crate) struct Rights(pub(super) Arc<[(Right, Pattern)]>);

impl Rights {
    pub(crate) fn unlimited() -> Self {
        Self([(Right::Admin, Pattern::everything())].into())
    }
}

/// One call, as the operations see it. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Caller {
    rights: Rights,
    stopping: CancellationToken,
}

impl Caller {
    pub(crate) fn new(rights: Rights, stopping: CancellationToken) -> Self {
        Self { rights, stopping }
    }

    pub(super) fn may(&self, wanted: Right, series: &SeriesName) -> bool {
        let mut grants = self.rights.0.iter();
        grants.any(|(right, pattern)| *right >= wanted && pattern.matches(series.as_str()))
    }

    /// The answer does not depend on whether the series exists, so it gives no names away.
    pub(super) fn check(&self, wanted: Right, series: &SeriesName) -> Result<()> {
        if self.may(wanted, series) {
            return Ok(());
        }
        let message =
            format!("the token has no {} right over {}", wanted.as_str(), quoted(series.as_str()));
        Err(Error::new(Reason::PermissionDenied, message))
    }

    pub(super) fn check_admin_of_all(&self) -> Result<()> {
        if self.rights.0.contains(&(Right::Admin, Pattern::everything())) {
            return Ok(());
        }
        Err(Error::new(Reason::PermissionDenied, "the token has no admin right over every series"))
    }

    /// Completes, with the reason, when a streaming call must end.
    pub(super) async fn cancelled(self) -> Error {
        self.stopping.cancelled().await;
        Error::stopping()
    }

    /// `items`, cut short with an error if the call is [cancelled](Self::cancelled).
    pub(super) fn until_cancelled<T>(
        self,
        items: impl Stream<Item = Result<T>>,
    ) -> impl Stream<Item = Result<T>> {
        let items = Box::pin(items).take_until(Box::pin(self.cancelled()));
        stream::unfold(items, |mut items| async {
            let item = items.next().await.or_else(|| items.take_result().map(Err))?;
            Some((item, items))
        })
    }
}
