//! Enums and text fields that several messages share.

use std::{fmt::Display, str::FromStr};

use crate::{
    assess::{Listing, Period, Ratio, RuleState, Sourcing, Verdict},
    model::{Result, quoted},
    wire::{invalid, proto},
};

pub(super) const PERIODS: [(Period, proto::Period); 9] = [
    (Period::Reading, proto::Period::Reading),
    (Period::QuarterHour, proto::Period::QuarterHour),
    (Period::Hour, proto::Period::Hour),
    (Period::Day, proto::Period::Day),
    (Period::DayMaxHour, proto::Period::DayMaxHour),
    (Period::DayMax8h, proto::Period::DayMax8h),
    (Period::Year, proto::Period::Year),
    (Period::Month, proto::Period::Month),
    (Period::EightHours, proto::Period::EightHours),
];
pub(super) const LISTINGS: [(Listing, proto::Listing); 3] = [
    (Listing::None, proto::Listing::Unspecified),
    (Listing::Above, proto::Listing::Above),
    (Listing::All, proto::Listing::All),
];
pub(super) const SOURCINGS: [(Option<Sourcing>, proto::Sourcing); 4] = [
    (None, proto::Sourcing::Unspecified),
    (Some(Sourcing::A), proto::Sourcing::A),
    (Some(Sourcing::B), proto::Sourcing::B),
    (Some(Sourcing::C), proto::Sourcing::C),
];
pub(super) const VERDICTS: [(Verdict, proto::Verdict); 5] = [
    (Verdict::Pass, proto::Verdict::Pass),
    (Verdict::Fail, proto::Verdict::Fail),
    (Verdict::Incomplete, proto::Verdict::Incomplete),
    (Verdict::Indicative, proto::Verdict::Indicative),
    (Verdict::NotAssessable, proto::Verdict::NotAssessable),
];
pub(super) const RULE_STATES: [(RuleState, proto::RuleState); 5] = [
    (RuleState::Ok, proto::RuleState::Ok),
    (RuleState::Unknown, proto::RuleState::Unknown),
    (RuleState::AtRisk, proto::RuleState::AtRisk),
    (RuleState::Failed, proto::RuleState::Failed),
    (RuleState::Alert, proto::RuleState::Alert),
];

/// The value that `wire` stands for, in a table of an enum's values.
pub(super) fn parse_enum<T: Copy, W: Copy + Into<i32>>(
    table: &[(T, W)],
    wire: i32,
    what: &str,
) -> Result<T> {
    let found = table.iter().find(|pair| pair.1.into() == wire);
    found.map(|pair| pair.0).ok_or_else(|| invalid(format!("unknown {what} {wire}")))
}

pub(super) fn encode_enum<T: PartialEq, W: Copy + Into<i32>>(table: &[(T, W)], value: T) -> i32 {
    table.iter().find(|pair| pair.0 == value).map_or(0, |pair| pair.1.into())
}

pub(super) fn text(field: Option<impl ToString>) -> String {
    field.map(|field| field.to_string()).unwrap_or_default()
}

pub(super) fn decimal(value: Option<&Ratio>) -> String {
    value.map(Ratio::to_text).unwrap_or_default()
}

pub(super) fn parse_text<T: FromStr<Err: Display>>(text: &str) -> Result<T> {
    text.parse().map_err(|error| invalid(format!("{} in a response: {error}", quoted(text))))
}

pub(super) fn parse_optional<T: FromStr<Err: Display>>(text: &str) -> Result<Option<T>> {
    (!text.is_empty()).then(|| parse_text(text)).transpose()
}
