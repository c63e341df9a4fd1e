//! Exact fractions. A mean of means has no fixed denominator, so it cannot be a decimal.

use std::{borrow::Borrow, cmp::Ordering, str::FromStr};

use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::model::{Decimal, NANOS_PER_UNIT, format_nanos};

/// A fraction of nanos, the unit of [`Decimal`]. It need not be in lowest terms.
#[derive(Clone, Debug)]
pub(crate) struct Ratio(Repr);

/// Denominators are positive. Only hours of many different reading counts outgrow `Narrow`.
#[derive(Clone, Debug)]
enum Repr {
    Narrow(i128, u64),
    Wide(Box<(BigInt, BigInt)>),
}

impl Ratio {
    pub(super) const ZERO: Self = Self::new(0, 1);

    #[inline]
    pub(super) const fn new(nanos: i128, denominator: u64) -> Self {
        Self(Repr::Narrow(nanos, denominator))
    }

    pub(super) fn whole(count: u64) -> Self {
        Self::new(i128::from(count) * i128::from(NANOS_PER_UNIT), 1)
    }

    pub(super) fn sum(values: impl IntoIterator<Item = impl Borrow<Self>>) -> Self {
        let mut sum = Self::ZERO;
        values.into_iter().for_each(|value| sum.add(value.borrow()));
        sum
    }

    /// `None` if there are no values.
    pub(super) fn mean(values: impl IntoIterator<Item = impl Borrow<Self>>) -> Option<Self> {
        let (mut sum, mut count) = (Self::ZERO, 0);
        for value in values {
            sum.add(value.borrow());
            count += 1;
        }
        (count > 0).then(|| sum.divided_by(count))
    }

    fn from_wide(numerator: BigInt, denominator: BigInt) -> Self {
        match (numerator.to_i128(), denominator.to_u64()) {
            (Some(numerator), Some(denominator)) => Self::new(numerator, denominator),
            _ => Self(Repr::Wide(Box::new((numerator, denominator)))),
        }
    }

    fn wide(&self) -> (BigInt, BigInt) {
        match &self.0 {
            Repr::Narrow(numerator, denominator) => ((*numerator).into(), (*denominator).into()),
            Repr::Wide(parts) => (**parts).clone(),
        }
    }

    #[inline]
    pub(super) fn add(&mut self, other: &Self) {
        self.add_signed(other, false);
    }

    #[inline]
    pub(super) fn subtract(&mut self, other: &Self) {
        self.add_signed(other, true);
    }

    #[inline(always)]
    fn add_signed(&mut self, other: &Self, negate: bool) {
        if let (Repr::Narrow(a, b), &Repr::Narrow(c, d)) = (&mut self.0, &other.0)
            && *b == d
            && let Some(sum) = combine(*a, c, negate)
        {
            *a = sum;
        } else {
            *self = self.unlike_sum(other, negate);
        }
    }

    #[cold]
    fn unlike_sum(&self, other: &Self, negate: bool) -> Self {
        if let (&Repr::Narrow(a, b), &Repr::Narrow(c, d)) = (&self.0, &other.0)
            && let Some((a, c, common)) = over_common_denominator((a, b), (c, d))
            && let Some(sum) = combine(a, c, negate)
        {
            return Self::new(sum, common);
        }
        let ((a, b), (c, d)) = (self.wide(), other.wide());
        // One step of Euclid first: the binary algorithm is slow when `b` is far longer than `d`.
        let shared = d.gcd(&(&b % &d));
        let (for_a, for_c) = (d / &shared, &b / &shared);
        Self::from_wide(a * &for_a + if negate { -c } else { c } * for_c, b * for_a)
    }

    /// `count` is not zero.
    #[inline(always)]
    pub(super) fn divided_by(&self, count: u64) -> Self {
        if let Repr::Narrow(numerator, denominator) = self.0
            && let Some(denominator) = denominator.checked_mul(count)
        {
            return Self::new(numerator, denominator);
        }
        self.scaled(1, count.into())
    }

    /// This times `above / below`. `below` is positive.
    pub(super) fn scaled(&self, above: i128, below: i128) -> Self {
        if above == below {
            return self.clone();
        }
        if let Repr::Narrow(numerator, denominator) = self.0
            && let Some(numerator) = numerator.checked_mul(above)
            && let Some(denominator) =
                u64::try_from(below).ok().and_then(|it| it.checked_mul(denominator))
        {
            return Self::new(numerator, denominator);
        }
        let (numerator, denominator) = self.wide();
        Self::from_wide(numerator * above, denominator * below)
    }

    /// The nearest multiple of `step`, which is positive. Halves go away from zero.
    pub(crate) fn rounded_to(&self, step: Decimal) -> Self {
        let step = step.nanos();
        if let Repr::Narrow(numerator, denominator) = self.0
            && numerator.unsigned_abs() < 1 << 125
        {
            let unit = i128::from(denominator) * i128::from(step);
            let steps = (2 * numerator.abs() + unit) / (2 * unit);
            return Self::new(numerator.signum() * steps * i128::from(step), 1);
        }
        let (numerator, denominator) = self.wide();
        let unit = denominator * step;
        let steps = (2 * numerator.abs() + &unit) / (2 * unit);
        Self::from_wide(numerator.signum() * steps * step, 1.into())
    }

    /// The next multiple of `step` towards zero. `step` is positive.
    pub(super) fn truncated_to(&self, step: Decimal) -> Self {
        let step = i128::from(step.nanos());
        if let Repr::Narrow(numerator, denominator) = self.0 {
            return Self::new(numerator / (i128::from(denominator) * step) * step, 1);
        }
        let (numerator, denominator) = self.wide();
        Self::from_wide(numerator / (denominator * step) * step, 1.into())
    }

    /// The floor of this over `unit`, which is positive, and whether nothing remains. `None` if
    /// the quotient outgrows an `i64`.
    pub(super) fn div_floor(&self, unit: &Self) -> Option<(i64, bool)> {
        if let (&Repr::Narrow(a, b), &Repr::Narrow(c, d)) = (&self.0, &unit.0)
            && let (Some(a), Some(c)) = (a.checked_mul(d.into()), c.checked_mul(b.into()))
        {
            return Some((a.div_euclid(c).try_into().ok()?, a % c == 0));
        }
        let ((a, b), (c, d)) = (self.wide(), unit.wide());
        let (quotient, remainder) = (a * d).div_mod_floor(&(c * b));
        Some((quotient.to_i64()?, remainder.is_zero()))
    }

    /// Decimal text with at least as many places as `step` has.
    pub(crate) fn to_text_like(&self, step: Option<Decimal>) -> String {
        let places = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let (text, wanted) = (self.to_text(), step.map_or(0, |step| places(&step.to_string())));
        let point = if wanted > 0 && !text.contains('.') { "." } else { "" };
        format!("{text}{point}{}", "0".repeat(wanted.saturating_sub(places(&text))))
    }

    /// Decimal text, to the nearest ninth place. For showing only: comparisons use the fraction.
    pub(crate) fn to_text(&self) -> String {
        let nano = Decimal::from_nanos(1).expect("in range");
        match self.rounded_to(nano).0 {
            Repr::Narrow(nanos, _) => format_nanos(nanos),
            Repr::Wide(parts) => {
                let (whole, fraction) = parts.0.div_rem(&NANOS_PER_UNIT.into());
                let fraction = format_nanos(fraction.abs().to_i128().expect("below one unit"));
                format!("{whole}{}", &fraction[1..])
            }
        }
    }

    /// Whole nanos, for ranking and drawing. They stop at the range of an `i64`.
    pub(crate) fn saturating_nanos(&self) -> i128 {
        if let Repr::Narrow(numerator, denominator) = self.0 {
            return (numerator / i128::from(denominator)).clamp(i64::MIN.into(), i64::MAX.into());
        }
        let (numerator, denominator) = self.wide();
        let beyond = if numerator.is_negative() { i64::MIN } else { i64::MAX };
        (numerator / denominator).to_i64().unwrap_or(beyond).into()
    }

    #[cold]
    fn wide_cmp(&self, other: &Self) -> Ordering {
        if let (&Repr::Narrow(a, b), &Repr::Narrow(c, d)) = (&self.0, &other.0)
            && let (Some(a), Some(c)) = (a.checked_mul(d.into()), c.checked_mul(b.into()))
        {
            return a.cmp(&c);
        }
        let ((a, b), (c, d)) = (self.wide(), other.wide());
        (a * d).cmp(&(c * b))
    }
}

#[inline(always)]
fn combine(a: i128, c: i128, negate: bool) -> Option<i128> {
    if negate { a.checked_sub(c) } else { a.checked_add(c) }
}

fn over_common_denominator((a, b): (i128, u64), (c, d): (i128, u64)) -> Option<(i128, i128, u64)> {
    let shared = d.gcd(&(b % d));
    let (for_a, for_c) = (d / shared, b / shared);
    Some((a.checked_mul(for_a.into())?, c.checked_mul(for_c.into())?, b.checked_mul(for_a)?))
}

impl From<Decimal> for Ratio {
    fn from(value: Decimal) -> Self {
        Self::new(value.nanos().into(), 1)
    }
}

/// Reads what [`Ratio::to_text`] wrote.
impl FromStr for Ratio {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let nanos = format!("{whole}{fraction:0<9.9}").parse();
        nanos.map(|nanos| Self::from_wide(nanos, 1.into())).map_err(|error| error.to_string())
    }
}

impl Ord for Ratio {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        if let (&Repr::Narrow(a, b), &Repr::Narrow(c, d)) = (&self.0, &other.0) {
            if b == d {
                return a.cmp(&c);
            }
            if let (Ok(a), Ok(c)) = (i64::try_from(a), i64::try_from(c)) {
                return (i128::from(a) * i128::from(d)).cmp(&(i128::from(c) * i128::from(b)));
            }
        }
        self.wide_cmp(other)
    }
}

impl PartialOrd for Ratio {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

#[cfg(test)]
mod tests {
    use num_rational::BigRational;

    use super::*;

    fn reference(ratio: &Ratio) -> BigRational {
        let (numerator, denominator) = ratio.wide();
        BigRational::new(numerator, denominator)
    }

    #[test]
    fn arithmetic_stays_exact_across_every_overflow() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut went_wide = 0;
        for _ in 0..300 {
            let (top, bottom) = (rng.u32(1..127), rng.u32(1..64));
            let (mut sum, mut expected) = (Ratio::ZERO, reference(&Ratio::ZERO));
            for _ in 0..8 {
                let term = Ratio::new(rng.i128(-(1 << top)..1 << top), rng.u64(1..1 << bottom));
                assert_eq!(sum.cmp(&term), expected.cmp(&reference(&term)));
                if rng.bool() {
                    sum.add(&term);
                    expected += reference(&term);
                } else {
                    sum.subtract(&term);
                    expected -= reference(&term);
                }
                assert_eq!(reference(&sum.divided_by(24)), &expected / BigInt::from(24));
                let step = BigInt::from(rng.i64(1..1_000_000));
                let rounded = sum.rounded_to(Decimal::from_nanos(step.to_i64().unwrap()).unwrap());
                assert_eq!(reference(&rounded), (&expected / &step).round() * &step);
                let cut = sum.truncated_to(Decimal::from_nanos(step.to_i64().unwrap()).unwrap());
                assert_eq!(reference(&cut), (&expected / &step).trunc() * &step);
                assert_eq!(
                    reference(&sum.scaled(7, 3)),
                    &expected * BigInt::from(7) / BigInt::from(3)
                );
                if term > Ratio::ZERO {
                    let quotient = &expected / reference(&term);
                    let floor = quotient.floor().to_integer().to_i64();
                    assert_eq!(sum.div_floor(&term), floor.map(|it| (it, quotient.is_integer())));
                }
            }
            went_wide += usize::from(matches!(sum.0, Repr::Wide(_)));
        }
        assert!((50..290).contains(&went_wide), "both paths must be tried: {went_wide}");
    }

    #[test]
    fn text_has_nine_places_at_any_size() {
        assert_eq!(Ratio::new(2_000_000_000, 3).to_text(), "0.666666667");
        assert_eq!(Ratio::new(-50_500_000_000, 1).to_text(), "-50.5");
        let huge = Ratio::new(-(10_i128.pow(38) + 5), 1).scaled(100, 1);
        assert_eq!(huge.to_text(), format!("-1{}.0000005", "0".repeat(31)));
        assert_eq!(huge.to_text().parse(), Ok(huge));
    }
}
