//! Lists of readings.

use super::{invalid, proto, without_stalling};
use crate::{
    index::{Quantizer, vectorized},
    model::{Decimal, Error, Reading, Result, limits},
};

const BLOCK_VALUES: usize = 1_024;

/// A value that is no decimal goes to `bad`, which refuses it or says what to store instead.
pub(crate) fn parse_values(
    values: proto::Values,
    bad: impl FnMut(usize, Error) -> Result<Reading>,
) -> Result<Vec<Reading>> {
    let len = values.text.len() + values.scaled.len();
    limits::check(len, limits::VALUES_PER_MESSAGE, "values in one message")?;
    if !values.text.is_empty() && !values.scaled.is_empty() {
        return Err(invalid("values have both text and scaled"));
    }
    without_stalling(8 * values.text.len() + values.scaled.len(), || readings(values, bad))
}

fn readings(
    mut values: proto::Values,
    mut bad: impl FnMut(usize, Error) -> Result<Reading>,
) -> Result<Vec<Reading>> {
    let missing = take_missing(&mut values)?;
    let mut readings = Vec::with_capacity(values.text.len());
    if values.scaled.is_empty() {
        for (at, text) in values.text.iter().enumerate() {
            readings
                .push(text.parse::<Decimal>().map(Reading::from).or_else(|error| bad(at, error))?);
        }
    } else {
        let scale = values.scale.and_then(|scale| u32::try_from(scale).ok()).filter(|&it| it <= 9);
        let scale = scale.ok_or_else(|| invalid("scaled values need a scale of 0 to 9"))?;
        let unit = 10_i64.pow(9 - scale);
        let bound = 10_u64.pow(9 + scale);
        for (block, slots) in values.scaled.chunks_mut(BLOCK_VALUES).enumerate() {
            if vectorized(
                #[inline(always)]
                || scale_if_below(slots, unit, bound),
            ) {
                continue;
            }
            for (at, slot) in (block * BLOCK_VALUES..).zip(slots) {
                let value = Decimal::from_scaled(*slot, scale).map(Reading::from);
                *slot = bytemuck::cast::<Reading, i64>(value.or_else(|error| bad(at, error))?);
            }
        }
        readings = values.scaled.into_iter().map(bytemuck::cast).collect();
    }
    missing.into_iter().for_each(|at| readings[at] = Reading::MISSING);
    Ok(readings)
}

/// Multiplies all `numbers` by `unit`, unless the magnitude of one reaches `bound`.
#[inline(always)]
fn scale_if_below(numbers: &mut [i64], unit: i64, bound: u64) -> bool {
    let mut faults = 0;
    for number in &*numbers {
        faults |= u64::from(number.unsigned_abs() >= bound);
    }
    if faults == 0 {
        for number in numbers {
            *number *= unit;
        }
    }
    faults == 0
}

/// Checks the missing indexes and their placeholders, and leaves those fit to be parsed.
fn take_missing(values: &mut proto::Values) -> Result<Vec<usize>> {
    let mut missing: Vec<usize> = Vec::new();
    for (item, &index) in values.missing_indexes.iter().enumerate() {
        let refusal =
            |why: &str| invalid(format!("index {index} {why}")).at("missing_indexes", item);
        let at =
            usize::try_from(index).ok().filter(|&at| missing.last().is_none_or(|&last| last < at));
        let at = at.ok_or_else(|| refusal("is negative or out of order"))?;
        match (values.text.get_mut(at), values.scaled.get(at)) {
            (Some(text), _) if text.is_empty() || text == "0" => *text = "0".into(),
            (_, Some(0)) => {}
            (None, None) => return Err(refusal("is past the last value")),
            _ => return Err(refusal(r#"has a value, not the placeholder "" or 0"#)),
        }
        missing.push(at);
    }
    Ok(missing)
}

/// Scaled, with as few decimal places as hold them all.
pub(crate) fn encode_values(readings: &[Reading]) -> proto::Values {
    let grid = Quantizer::of(bytemuck::cast_slice(readings));
    let base = grid.base() / 10_i64.pow(grid.exponent());
    let mut scaled = vec![0; readings.len()];
    let slots = &mut scaled[..];
    let missing = vectorized(
        #[inline(always)]
        move || {
            let mut missing = 0;
            for (slot, &reading) in slots.iter_mut().zip(readings) {
                let offset = grid.offset(bytemuck::cast(reading)) as i64;
                *slot = std::hint::select_unpredictable(reading.is_missing(), 0, base + offset);
                missing += usize::from(reading.is_missing());
            }
            missing
        },
    );
    let indexes = (0..).zip(readings).filter(|(_, reading)| reading.is_missing());
    let missing_indexes = indexes.map(|(at, _)| at).take(missing).collect();
    let scale = Some(9 - grid.exponent() as i32);
    proto::Values { text: Vec::new(), scaled, scale, missing_indexes }
}

/// For [`parse_values`]: refuses a bad value by its index in `field`.
pub(crate) fn refuse_in(field: &str) -> impl Fn(usize, Error) -> Result<Reading> {
    move |at, error| Err(error.at(field, at))
}
