//! Amounts against an allowance or a limit, as bars.

use std::fmt;

use askama::Template;

/// What bars share so that their lengths can be compared. Amounts are in any one unit.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    bound: i128,
    full: i128,
}

/// A share of a picture's width or height, in thousandths. It is displayed as a percentage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Share(i128);

#[derive(Template)]
#[template(path = "bar.html")]
pub(super) struct Bar {
    /// The verdict or state, which gives the colour.
    pub(super) class: &'static str,
    pub(super) length: Share,
    /// Where the allowance or the limit is.
    pub(super) mark: Share,
}

impl Scale {
    /// Has room for all of `amounts`, and for a little more than `bound`.
    pub(super) fn new(bound: i128, amounts: impl IntoIterator<Item = i128>) -> Self {
        Self { bound, full: amounts.into_iter().fold((bound + bound / 4).max(1), i128::max) }
    }

    pub(super) fn share(self, amount: i128) -> Share {
        Share::of(amount, self.full)
    }

    pub(super) fn mark(self) -> Share {
        self.share(self.bound)
    }

    pub(super) fn bar(self, amount: i128, class: &'static str) -> Bar {
        Bar { class, length: self.share(amount), mark: self.mark() }
    }
}

impl Share {
    /// The rest of the way. SVG measures heights from the top.
    pub(super) fn rest(self) -> Self {
        Self(1_000 - self.0)
    }

    /// `part` of `whole`, which is positive.
    pub(super) fn of(part: i128, whole: i128) -> Self {
        Self(part.clamp(0, whole) * 1_000 / whole)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}%", self.0 / 10, self.0 % 10)
    }
}
