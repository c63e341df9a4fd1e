//! Exact decimal numbers.

use std::{fmt, str::FromStr};

use super::{Error, Reason, Result, quoted};

/// A decimal is held as a whole number of 10⁻⁹, called nanos.
pub(crate) const NANOS_PER_UNIT: i64 = 1_000_000_000;
const PLACES: u32 = 9;
const NANOS_BOUND: u64 = 1_000_000_000_000_000_000;

/// An exact number: a multiple of 10⁻⁹ with a magnitude below 10⁹.
///
/// Text may have a sign and an exponent. Digits past the ninth place are rounded half-even, so
/// that the noise of a binary float goes away.
///
/// ```
/// use exceed::Decimal;
///
/// let noisy: Decimal = "0.30000000000000004".parse()?;
/// assert_eq!(noisy, Decimal::from_scaled(3, 1)?);
/// assert_eq!(noisy.to_string(), "0.3");
/// # Ok::<(), exceed::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(i64);

impl Decimal {
    /// The number `scaled / 10^scale`.
    ///
    /// # Errors
    ///
    /// If `scale` is above 9 or the magnitude reaches 10⁹.
    pub fn from_scaled(scaled: i64, scale: u32) -> Result<Self> {
        let Some(shift) = PLACES.checked_sub(scale) else {
            let message = format!("a scale must be 0 to 9, found {scale}");
            return Err(Error::new(Reason::InvalidDecimal, message));
        };
        scaled
            .checked_mul(10_i64.pow(shift))
            .and_then(Self::from_nanos)
            .ok_or_else(|| too_large(&format!("{scaled} at scale {scale}")))
    }

    /// The number times 10⁹.
    pub const fn nanos(self) -> i64 {
        self.0
    }

    #[inline]
    pub(crate) const fn from_nanos(nanos: i64) -> Option<Self> {
        if nanos.unsigned_abs() < NANOS_BOUND { Some(Self(nanos)) } else { None }
    }

    #[inline]
    pub(crate) const fn from_thousandths(thousandths: u32) -> Self {
        Self(thousandths as i64 * 1_000_000)
    }

    /// As [`FromStr`], on bytes that need not be UTF-8.
    #[inline]
    pub(crate) fn parse(text: &[u8]) -> Result<Self> {
        parse_plain(text).map_or_else(|| parse_any(text), Ok)
    }
}

/// The usual case: no sign or exponent, and at most nine digits on each side of the point.
#[inline]
fn parse_plain(text: &[u8]) -> Option<Decimal> {
    const SHIFTS: [i64; 10] =
        [1_000_000_000, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
    let mut digits: i64 = 0;
    let mut point = text.len();
    for (at, &byte) in text.iter().enumerate() {
        if byte.is_ascii_digit() {
            digits = digits.wrapping_mul(10).wrapping_add(i64::from(byte - b'0'));
        } else if byte == b'.' && point == text.len() {
            point = at;
        } else {
            return None;
        }
    }
    let shift = SHIFTS.get(text.len().saturating_sub(point + 1))?;
    (1..=9).contains(&point).then(|| Decimal(digits * shift))
}

fn parse_any(text: &[u8]) -> Result<Decimal> {
    let shown = || quoted(&String::from_utf8_lossy(text));
    let malformed = || {
        let message = format!("expected a decimal number, found {}", shown());
        Error::new(Reason::InvalidDecimal, message)
    };
    let (negative, unsigned) = split_sign(text);
    let (mantissa, exponent) = match unsigned.iter().position(|b| b.eq_ignore_ascii_case(&b'e')) {
        Some(at) => (&unsigned[..at], parse_exponent(&unsigned[at + 1..]).ok_or_else(malformed)?),
        None => (unsigned, 0),
    };
    let (whole, fraction) = match mantissa.iter().position(|&b| b == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    let digits = || whole.iter().chain(fraction);
    if digits().next().is_none() || !digits().all(u8::is_ascii_digit) {
        return Err(malformed());
    }
    let kept = (whole.len() as i64 + i64::from(PLACES)).saturating_add(exponent);
    let nanos = round_half_even(digits().map(|digit| digit - b'0'), kept)
        .ok_or_else(|| too_large(&shown()))?;
    Ok(Decimal(if negative { -nanos } else { nanos }))
}

/// The number made of the first `kept` digits, padded with zeros or rounded; `None` if too large.
fn round_half_even(mut digits: impl Iterator<Item = u8>, kept: i64) -> Option<i64> {
    if kept < 0 {
        return Some(0);
    }
    let mut nanos: u64 = 0;
    for _ in 0..kept {
        let digit = digits.next();
        if digit.is_none() && nanos == 0 {
            return Some(0);
        }
        nanos = nanos * 10 + u64::from(digit.unwrap_or(0));
        if nanos >= NANOS_BOUND {
            return None;
        }
    }
    let next = digits.next().unwrap_or(0);
    let up = next > 5 || (next == 5 && (nanos % 2 == 1 || digits.any(|digit| digit != 0)));
    nanos += u64::from(up);
    (nanos < NANOS_BOUND).then_some(nanos as i64)
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

fn parse_exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = split_sign(text);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let size = digits
        .iter()
        .fold(0_i64, |size, digit| size.saturating_mul(10).saturating_add(i64::from(digit - b'0')));
    Some(if negative { -size } else { size })
}

fn too_large(found: &str) -> Error {
    let message = format!("expected a number of magnitude below 1000000000, found {found}");
    Error::new(Reason::InvalidDecimal, message)
}

/// The shortest exact text of `nanos / 10⁹`. Sums need it too, and they outgrow a [`Decimal`].
pub(crate) fn format_nanos(nanos: i128) -> String {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(nanos.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(nanos.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(PLACES as usize));
    let significant =
        &fraction[..fraction.bytes().rposition(|digit| digit != b'0').map_or(0, |at| at + 1)];
    let mut text = String::with_capacity(whole.len() + 12);
    if nanos < 0 {
        text.push('-');
    }
    text.push_str(if whole.is_empty() { "0" } else { whole });
    if !significant.is_empty() {
        text.push_str(&".000000000"[..1 + PLACES as usize - fraction.len()]);
        text.push_str(significant);
    }
    text
}

impl FromStr for Decimal {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.as_bytes())
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format_nanos(i128::from(self.0.unsigned_abs()));
        f.pad_integral(self.0 >= 0, "", &text)
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nanos(text: &str) -> i64 {
        text.parse::<Decimal>().unwrap().nanos()
    }

    #[test]
    fn every_spelling_gives_the_same_number() {
        for text in ["4.5", "4.500", "+4.5", "45e-1", ".45E1", "0000000004.5", "4.5000000000001"] {
            assert_eq!(nanos(text), 4_500_000_000, "{text}");
        }
        assert_eq!(nanos("5."), 5_000_000_000);
        assert_eq!(nanos("-999999999.999999999"), -999_999_999_999_999_999);
    }

    #[test]
    fn the_tenth_place_rounds_half_even() {
        assert_eq!(nanos("0.0000000005"), 0);
        assert_eq!(nanos("0.0000000015"), 2);
        assert_eq!(nanos("0.00000000050001"), 1);
        assert_eq!(nanos("-0.0000000025"), -2);
        assert_eq!(nanos("6e-10"), 1);
        assert_eq!(nanos("13.487317000000001"), 13_487_317_000);
    }

    #[test]
    fn extreme_exponents_need_no_work() {
        assert_eq!(nanos("0e99999999999999999999999"), 0);
        assert_eq!(nanos("9e-99999999999999999999999"), 0);
        assert!("1e99999999999999999999999".parse::<Decimal>().is_err());
    }

    #[test]
    fn anything_else_is_refused() {
        let texts = ["", ".", "-", "e5", "1e", "1.2.3", "NaN", " 1", "1,5", "--1", "1000000000"];
        for text in texts.into_iter().chain(["999999999.9999999995"]) {
            assert_eq!(text.parse::<Decimal>().unwrap_err().reason(), Reason::InvalidDecimal);
        }
        assert!(Decimal::from_scaled(i64::MAX, 0).is_err());
        assert!(Decimal::from_scaled(1, 10).is_err());
    }

    #[test]
    fn text_round_trips_on_both_parsers() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let unit = 10_i64.pow(rng.u32(0..12));
            let bound = 10_i64.pow(rng.u32(1..=18));
            let number = Decimal(rng.i64(1 - bound..bound) / unit * unit);
            let text = number.to_string();
            assert_eq!(text.parse::<Decimal>().unwrap(), number);
            assert_eq!(parse_any(text.as_bytes()).unwrap(), number);
        }
    }

    #[test]
    fn sums_print_past_the_range_of_a_decimal() {
        assert_eq!(format_nanos(-(10_i128.pow(25) + 10)), "-10000000000000000.00000001");
        assert_eq!(format_nanos(0), "0");
    }
}
