//! A limit and its rounding as one bound, so that each of a year's means costs one comparison.

use super::Ratio;
use crate::model::Decimal;

/// How a value is brought to a multiple of a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    None,
    HalfUp(Decimal),
    Truncate(Decimal),
}

impl Rounding {
    pub(crate) fn apply(self, value: Ratio) -> Ratio {
        match self {
            Self::None => value,
            Self::HalfUp(step) => value.rounded_to(step),
            Self::Truncate(step) => value.truncated_to(step),
        }
    }

    pub(crate) fn step(self) -> Option<Decimal> {
        match self {
            Self::None => None,
            Self::HalfUp(step) | Self::Truncate(step) => Some(step),
        }
    }
}

/// Tells the values that are above a limit once they are rounded.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cutoff {
    pub(super) bound: Ratio,
    /// Whether the bound itself exceeds the limit.
    inclusive: bool,
}

impl Cutoff {
    /// `limit` is not negative. `roundings` are in the order in which a value goes through them.
    pub(super) fn new(limit: Decimal, roundings: &[Rounding]) -> Self {
        // In half nanos, since half a step may be one.
        let (mut bound, mut inclusive) = (2 * i128::from(limit.nanos()), false);
        for rounding in roundings.iter().rev() {
            let Some(step) = rounding.step().map(|step| 2 * i128::from(step.nanos())) else {
                continue;
            };
            let first_over = ((bound - i128::from(inclusive)) / step + 1) * step;
            let rounded_up = if matches!(rounding, Rounding::HalfUp(_)) { step / 2 } else { 0 };
            (bound, inclusive) = (first_over - rounded_up, true);
        }
        Self { bound: Ratio::new(bound, 2), inclusive }
    }

    pub(super) fn map(self, change: impl FnOnce(&Ratio) -> Ratio) -> Self {
        Self { bound: change(&self.bound), ..self }
    }

    #[inline]
    pub(super) fn is_exceeded_by(&self, value: Option<&Ratio>) -> bool {
        value.is_some_and(|value| {
            let order = value.cmp(&self.bound);
            order.is_gt() || (self.inclusive && order.is_eq())
        })
    }

    /// The largest whole multiple of `unit` that does not exceed it. `unit` is positive.
    pub(super) fn largest_multiple_within(&self, unit: &Ratio) -> Option<i64> {
        let (times, is_exact) = self.bound.div_floor(unit)?;
        times.checked_sub(i64::from(is_exact && self.inclusive))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_comparison_gives_what_rounding_and_comparing_give() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2_000 {
            let mut nanos = |least| Decimal::from_nanos(rng.i64(least..12)).unwrap();
            let (limit, first, second) = (nanos(0), nanos(1), nanos(1));
            let roundings = [first, second].map(|step| {
                [Rounding::None, Rounding::HalfUp(step), Rounding::Truncate(step)][rng.usize(..3)]
            });
            let cutoff = Cutoff::new(limit, &roundings);
            for value in (-8..140).map(|quarters| Ratio::new(quarters, 4)) {
                let rounded = roundings[1].apply(roundings[0].apply(value.clone()));
                let case = format!("{value:?} {limit} {roundings:?}");
                assert_eq!(cutoff.is_exceeded_by(Some(&value)), rounded > limit.into(), "{case}");
            }
        }
    }
}
