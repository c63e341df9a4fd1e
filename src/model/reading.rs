//! One position of a series.

use std::fmt;

use super::{Decimal, NANOS_PER_UNIT};

/// The numbers that instruments and agencies write in place of a reading, in nanos.
pub(crate) const SENTINELS: [i64; 2] = [-999 * NANOS_PER_UNIT, -9_999 * NANOS_PER_UNIT];

/// A decimal or a missing reading, in eight bytes: its nanos, or `i64::MIN` when missing.
///
/// That is the form the index takes, so a slice of readings is cast and never copied.
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub(crate) struct Reading(i64);

impl Reading {
    pub(crate) const MISSING: Self = Self(i64::MIN);

    #[inline]
    pub(crate) fn value(self) -> Option<Decimal> {
        Decimal::from_nanos(self.0)
    }

    #[inline]
    pub(crate) fn is_missing(self) -> bool {
        self == Self::MISSING
    }

    #[inline]
    pub(crate) fn unless_sentinel(self) -> Self {
        if SENTINELS.contains(&self.0) { Self::MISSING } else { self }
    }
}

impl From<Decimal> for Reading {
    #[inline]
    fn from(value: Decimal) -> Self {
        Self(value.nanos())
    }
}

impl From<Option<Decimal>> for Reading {
    #[inline]
    fn from(value: Option<Decimal>) -> Self {
        value.map_or(Self::MISSING, Self::from)
    }
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Some(value) => value.fmt(f),
            None => f.pad("missing"),
        }
    }
}

impl fmt::Debug for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
