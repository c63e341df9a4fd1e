//! What a caller may do.

use std::sync::Arc;

use crate::model::{Error, Pattern, Reason, Result, SeriesName, quoted};

/// Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Right {
    Read,
    Write,
    Admin,
}

impl Right {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

/// A caller's rights, each over the series that match a pattern. The default has none.
#[derive(Clone, Default)]
pub(crate) struct Rights(Arc<[(Right, Pattern)]>);

impl Rights {
    pub(crate) fn new(grants: Vec<(Right, Pattern)>) -> Self {
        Self(grants.into())
    }

    pub(crate) fn unlimited() -> Self {
        Self::new(vec![(Right::Admin, Pattern::everything())])
    }

    /// The rights that the server attached to a call.
    pub(super) fn of<T>(call: &tonic::Request<T>) -> Self {
        call.extensions().get::<Self>().cloned().unwrap_or_default()
    }

    pub(super) fn allow(&self, wanted: Right, series: &SeriesName) -> bool {
        self.0.iter().any(|(right, pattern)| *right >= wanted && pattern.matches(series.as_str()))
    }

    /// The answer does not depend on whether the series exists, so it gives no names away.
    pub(super) fn check(&self, wanted: Right, series: &SeriesName) -> Result<()> {
        if self.allow(wanted, series) {
            return Ok(());
        }
        let message =
            format!("the token has no {} right over {}", wanted.as_str(), quoted(series.as_str()));
        Err(Error::new(Reason::PermissionDenied, message))
    }

    /// Parses a name, and checks the right over it.
    pub(super) fn series(&self, wanted: Right, name: &str) -> Result<SeriesName> {
        let name = name.parse()?;
        self.check(wanted, &name).map(|()| name)
    }

    pub(super) fn check_admin_of_all(&self) -> Result<()> {
        if self.0.contains(&(Right::Admin, Pattern::everything())) {
            return Ok(());
        }
        Err(Error::new(Reason::PermissionDenied, "the token has no admin right over every series"))
    }
}
