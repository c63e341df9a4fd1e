//! A year of days as a heat map: a column a week, Monday on top.

use std::collections::HashMap;

use askama::Template;
use jiff::civil::Date;

use crate::{
    assess::{Assessment, DayValue, Period, Rule},
    report::wording,
};

/// A day's square and the gap after it, in the picture's units.
const PITCH: i16 = 10;
/// The meaning of each shade. The style sheet colours shade N as the class `hN`.
pub(super) const SHADES: [&str; 7] =
    ["no valid data", "up to ½", "up to ¾", "up to the limit", "over", "over 1½ ×", "over 2 ×"];
const FIRST_OVER: usize = 4;

#[derive(Default, Template)]
#[template(path = "heat_map.html")]
pub(super) struct HeatMap {
    year: i16,
    /// The place and name of each month.
    months: Vec<(i16, String)>,
    /// Days within the limit are one path a shade, which keeps a page of hundreds of stations light.
    within: [String; FIRST_OVER],
    /// Each day over it has a shade, a path and a title, so that pointing at it tells its value.
    over: Vec<(usize, String, String)>,
    /// A dot on each day over the limit, for those who cannot tell the colours apart.
    dots: String,
}

impl HeatMap {
    pub(super) fn new(assessment: &Assessment) -> Self {
        Self::until(assessment, Date::MAX)
    }

    /// Leaves `today` and later days blank if they have no value, since their data is not missing.
    pub(super) fn until(assessment: &Assessment, today: Date) -> Self {
        let Assessment { rule, year, days, .. } = assessment;
        let mut map = Self { year: *year, ..Self::default() };
        let Ok(new_year) = Date::new(*year, 1, 1) else { return map };
        let days: HashMap<Date, &DayValue> = days.iter().map(|day| (day.date, day)).collect();
        let dates = std::iter::successors(Some(new_year), |date| date.tomorrow().ok());
        let first_place = i16::from(new_year.weekday().to_monday_zero_offset());
        for (place, date) in (first_place..).zip(dates.take(new_year.days_in_year() as usize)) {
            let (x, y) = (place / 7 * PITCH, place % 7 * PITCH);
            if date.day() == 1 {
                map.months.push((x, date.strftime("%b").to_string()));
            }
            let (day, square) = (days.get(&date), format!("M{x} {y}h9v9h-9z"));
            match day.map_or(0, |day| shade(day, rule)) {
                0 if date >= today => {}
                shade @ ..FIRST_OVER => map.within[shade] += &square,
                shade => {
                    let value = wording::fixed(day.map(|day| &day.value));
                    map.dots += &format!("M{} {}h3v3h-3z", x + 3, y + 3);
                    map.over.push((shade, square, format!("{date}: {value} {}", rule.unit)));
                }
            }
        }
        map
    }
}

/// What the calendar of `rule` shows of each day.
pub(super) fn subject(rule: &Rule) -> &'static str {
    match rule.period {
        Period::Year => "Daily means, beside the yearly limit",
        Period::Month => "Daily means, beside the monthly limit",
        Period::EightHours => "Each day's highest 8 hours",
        Period::Hour => "Each day's highest hour",
        Period::QuarterHour => "Each day's highest 15 minutes",
        _ => "Day by day",
    }
}

fn shade(day: &DayValue, rule: &Rule) -> usize {
    let (value, limit) = (day.value.saturating_nanos(), i128::from(rule.limit.nanos()));
    let past = |quarters: i128| usize::from(4 * value > quarters * limit);
    if is_over(day, rule) { FIRST_OVER + past(6) + past(8) } else { 1 + past(2) + past(3) }
}

/// The service says which days are over, since only it has their exact values.
pub(super) fn is_over(day: &DayValue, rule: &Rule) -> bool {
    let counts_runs = rule.options.consecutive.is_some() || rule.period == Period::EightHours;
    match rule.period {
        Period::Month | Period::Year => day.value > rule.limit.into(),
        // A day may be above the limit without an exceedance being counted on it.
        _ if counts_runs => rule.rounding().apply(day.value.clone()) > rule.limit.into(),
        _ => day.exceedances > 0,
    }
}
