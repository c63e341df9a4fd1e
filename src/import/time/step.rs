//! How long one reading stands for: as a file spells it, or as its stamps show.

use super::stamp::{self, DAY, HOUR, MINUTE, SECOND};
use crate::model::Step;

/// With fewer stamps than this a gap is more likely a hole than the step.
pub(crate) const ENOUGH_STAMPS: usize = 4;
/// Months and years vary in length. They only need to be told from days.
const MONTH: i64 = 30 * DAY;
const YEAR: i64 = 365 * DAY;

fn step(nanos: i64) -> Option<Step> {
    Step::from_nanos(nanos.into()).ok()
}

/// "1h", "24g", "15 min", "hour", "daily".
pub(crate) fn parse(text: &str) -> Option<Step> {
    let text = text.trim().to_lowercase();
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let unit = unit.trim_start_matches([' ', '-']);
    if count.is_empty() && unit.len() < 3 {
        return None;
    }
    let nanos = match unit {
        "s" | "sec" | "second" | "seconds" => SECOND,
        "min" | "mins" | "minute" | "minutes" => MINUTE,
        "h" | "g" | "hr" | "hour" | "hours" | "hourly" | "godz" | "godzinny" => HOUR,
        "d" | "day" | "days" | "daily" | "doba" | "dobowy" => DAY,
        "week" | "weekly" => 7 * DAY,
        "month" | "monthly" => MONTH,
        "year" | "yearly" | "annual" => YEAR,
        _ => return None,
    };
    step(nanos.checked_mul(if count.is_empty() { 1 } else { count.parse().ok()? })?)
}

/// The step of readings that usually last `nanos` from their start to their end.
pub(crate) fn from_duration(nanos: i64) -> Option<Step> {
    // An end is often written as the last second or minute that still belongs.
    let nanos = [SECOND, MINUTE, 0]
        .into_iter()
        .map(|short| nanos.saturating_add(short))
        .find(|&whole| whole % (5 * MINUTE) == 0)
        .unwrap_or(nanos);
    step(match nanos.saturating_add(HOUR) / DAY {
        0 => nanos,
        28..=31 => MONTH,
        365 | 366 => YEAR,
        days => days * DAY,
    })
}

/// The step that ascending, distinct local times show, or `None` if they are irregular.
pub(crate) fn infer(locals: &[i64]) -> Option<Step> {
    let mut gaps: Vec<i64> = locals.windows(2).map(|it| it[1].saturating_sub(it[0])).collect();
    gaps.sort_unstable();
    if is_daily_or_slower(locals, &gaps) {
        return step(calendar_step(locals));
    }
    let runs = gaps.chunk_by(|a, b| a == b).rev();
    let usual = runs.max_by_key(|run| run.len()).map_or(HOUR, |run| run[0]);
    let multiples = |of: i64| gaps.iter().filter(|&&gap| gap % of == 0).count();
    if multiples(HOUR) == gaps.len() {
        let is_slower = gaps.len() >= 12 && DAY % usual == 0 && multiples(usual) == gaps.len();
        let is_hourly = !gaps.is_empty() || locals.iter().all(|local| local % HOUR == 0);
        return step(if is_slower { usual } else { HOUR }).filter(|_| is_hourly);
    }
    let is_steady = HOUR % usual == 0 && multiples(usual) * 20 >= gaps.len() * 19;
    let is_rounded = usual <= MINUTE && gaps[gaps.len() / 2] > usual;
    step(usual).filter(|_| is_steady && !is_rounded)
}

/// Sampling on every third or sixth day is still daily.
fn is_daily_or_slower(locals: &[i64], sorted_gaps: &[i64]) -> bool {
    // Midnight on a clock with summer time moves by an hour when it is written in UTC.
    let is_whole_days =
        |gap: &i64| *gap >= DAY - HOUR && [0, HOUR, DAY - HOUR].contains(&(gap % DAY));
    locals.iter().all(|local| local % DAY == 0)
        || (locals.len() >= ENOUGH_STAMPS && sorted_gaps.iter().all(is_whole_days))
}

/// Means of months or years are stamped with their first day, or their last.
fn calendar_step(locals: &[i64]) -> i64 {
    let all = |holds: fn(jiff::civil::Date) -> bool| {
        locals.len() >= ENOUGH_STAMPS && locals.iter().all(|&it| holds(stamp::civil(it).date()))
    };
    if all(|date| date == date.first_of_year()) || all(|date| date == date.last_of_year()) {
        YEAR
    } else if all(|date| date.day() == 1) || all(|date| date == date.last_of_month()) {
        MONTH
    } else {
        DAY
    }
}
