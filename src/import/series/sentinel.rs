//! Notices a number that probably stands for "no reading".

use crate::model::{Decimal, NANOS_PER_UNIT, Reading};

/// The lowest or highest value, and how often it comes, if it lies apart from all the others and
/// looks chosen rather than measured.
pub(crate) fn suspects(readings: &[Reading]) -> impl Iterator<Item = (Decimal, usize)> {
    [-1, 1].into_iter().filter_map(move |side: i64| {
        let values = || readings.iter().filter_map(|it| it.value());
        let extreme = values().max_by_key(|value| side * value.nanos())?;
        let size = Some(side * extreme.nanos()).filter(|&size| size >= NANOS_PER_UNIT)?;
        let count = values().filter(|&value| value == extreme).count();
        let next =
            values().filter(|&it| it != extreme).map(|it| side * it.nanos()).max().unwrap_or(0);
        let is_apart = next <= size / 10 * 7;
        let is_chosen = if side < 0 {
            let is_outsized = values().all(|it| it.nanos() < size / 5);
            (is_outsized && next < size / 5) || is_low_marker(size, next, count, readings.len())
        } else {
            is_high_marker(extreme, count)
        };
        (is_apart && is_chosen).then_some((extreme, count))
    })
}

/// -999 with its point moved, as by a change of unit, if it lies far below every reading.
pub(crate) fn scaled_marker(readings: &[Reading]) -> Option<Decimal> {
    let values = || readings.iter().filter_map(|it| it.value());
    let lowest = values().min().filter(|lowest| lowest.nanos() < 0)?;
    let (size, digits) = (-lowest.nanos(), lowest.to_string().replace(['-', '.'], ""));
    let digits = digits.trim_matches('0');
    let others = || values().filter(|&it| it != lowest).map(Decimal::nanos);
    let is_far =
        others().min()? > -size / 4 && (size >= 50 * NANOS_PER_UNIT || others().max()? < size);
    (digits.len() >= 3 && digits.bytes().all(|it| it == b'9') && is_far).then_some(lowest)
}

/// Instruments do read a little below zero, but not far, and not the same whole number again and
/// again.
fn is_low_marker(size: i64, next: i64, count: usize, readings: usize) -> bool {
    let is_frequent = count >= 3 && count * 50 >= readings && size % NANOS_PER_UNIT == 0;
    size >= 50 * NANOS_PER_UNIT || (is_frequent && (next < 0 || size >= 9 * NANOS_PER_UNIT))
}

/// 999.9 and 9999, or where a counter or a cheap sensor ends.
fn is_high_marker(value: Decimal, count: usize) -> bool {
    let text = value.to_string();
    let is_nines =
        value.nanos() >= 999 * NANOS_PER_UNIT && text.bytes().all(|it| b"9.".contains(&it));
    let is_ceiling = ["985", "1999.9", "32767", "65535", "6553.5"].contains(&text.as_str());
    is_nines || (is_ceiling && count > 1)
}
