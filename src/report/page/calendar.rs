//! A year of days as a heat map: a column a week, Monday on top.

use std::{
    collections::HashMap,
    fmt::Write as _,
    io::{self, Write},
};

use jiff::civil::Date;

use super::{Text, shown};
use crate::{
    report::{Outcome, wording},
    wire::proto,
};

/// A day's square and the gap after it, in the picture's units.
const PITCH: i16 = 10;
const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
/// The meaning of each shade. The style sheet colours shade N as the class `hN`.
const SHADES: [&str; 7] =
    ["no valid data", "up to ½", "up to ¾", "up to the limit", "over", "over 1½ ×", "over 2 ×"];
const FIRST_OVER: usize = 4;

/// The service says which days are over, since only it applies the rule's rounding.
fn shade(day: &proto::Day, rule: &proto::Rule) -> usize {
    let [value, limit] = [&day.value, &rule.limit].map(|text| wording::nanos(text).unwrap_or(0));
    let past = |quarters: i128| usize::from(4 * value > quarters * limit);
    let over =
        if rule.period() == proto::Period::Year { value > limit } else { day.exceedance_count > 0 };
    if over { FIRST_OVER + past(6) + past(8) } else { 1 + past(2) + past(3) }
}

pub(super) fn write_key(out: &mut impl Write, rule: &proto::Rule) -> io::Result<()> {
    let what = match rule.period() {
        proto::Period::Year => "Daily means, beside the yearly limit",
        proto::Period::Hour => "Each day's highest hour",
        proto::Period::QuarterHour => "Each day's highest 15 minutes",
        _ => "Day by day",
    };
    write!(out, r#"<p class="key"><b>{what}</b>"#)?;
    for (shade, meaning) in SHADES.iter().enumerate() {
        write!(out, r#"<span><i class="h{shade}"></i>{meaning}</span>"#)?;
    }
    writeln!(out, "</p>")
}

/// Days within the limit are one path a shade, which keeps a page of hundreds of stations light.
/// Each day over it is an element of its own, so that pointing at it tells its value.
pub(super) fn write(out: &mut impl Write, outcome: &Outcome) -> io::Result<()> {
    let Outcome { rule, result } = outcome;
    let new_year = i16::try_from(result.year).ok().and_then(|year| Date::new(year, 1, 1).ok());
    let Some(new_year) = new_year else { return Ok(()) };
    let days: HashMap<Date, &proto::Day> =
        result.days.iter().filter_map(|day| Some((day.date.parse().ok()?, day))).collect();
    let over = days.values().filter(|day| shade(day, rule) >= FIRST_OVER).count();
    let summary =
        format!("{} over the limit in {}", wording::counted(over, "day", "days"), result.year);
    write!(
        out,
        r#"<svg viewBox="0 -13 {} {}" role="img" aria-label="{summary}">"#,
        54 * PITCH,
        7 * PITCH + 13
    )?;

    let mut paths: [String; FIRST_OVER] = Default::default();
    let dates = std::iter::successors(Some(new_year), |date| date.tomorrow().ok());
    let first_place = i16::from(new_year.weekday().to_monday_zero_offset());
    for (place, date) in (first_place..).zip(dates.take(new_year.days_in_year() as usize)) {
        let (x, y) = (place / 7 * PITCH, place % 7 * PITCH);
        if date.day() == 1 {
            write!(out, r#"<text x="{x}" y="-4">{}</text>"#, MONTHS[date.month() as usize - 1])?;
        }
        let day = days.get(&date);
        let shade = day.map_or(0, |day| shade(day, rule));
        if let Some(path) = paths.get_mut(shade) {
            write!(path, "M{x} {y}h9v9h-9z").expect("a String takes anything");
        } else if let Some(day) = day {
            let title = format!("{date}: {} {}", shown(&day.value), rule.unit);
            write!(
                out,
                r#"<path class="h{shade}" d="M{x} {y}h9v9h-9z"><title>{}</title></path>"#,
                Text(&title)
            )?;
        }
    }
    for (shade, path) in paths.iter().enumerate().filter(|(_, path)| !path.is_empty()) {
        write!(out, r#"<path class="h{shade}" d="{path}"/>"#)?;
    }
    write!(out, "</svg>")
}
