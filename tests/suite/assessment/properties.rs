//! Random gappy, shuffled and corrected series, against the oracle.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::tz::{Offset, TimeZone};

use super::{
    Audited, assess, at, count, matching, metadata, norm,
    oracle::{self, DAY, Exact, HOUR, Period, Span, Station, exact, ratio},
    oracle_rules::{Demand, Rule},
    put, second,
};
use crate::harness::{
    Server,
    proto::{
        self,
        count_periods_above_request::{End, Start},
    },
};

const ZONES: [&str; 6] =
    ["UTC", "+01:00", "Europe/Warsaw", "America/Santiago", "Asia/Kathmandu", "America/St_Johns"];
const STEPS: [Option<i64>; 8] =
    [Some(HOUR), None, Some(600), Some(DAY), Some(900), Some(HOUR), Some(420), Some(3 * HOUR)];
/// Just before new years, a leap day, and the changes of the clocks in [`ZONES`].
const OCCASIONS: [&str; 10] = [
    "2022-06-15",
    "2022-12-30",
    "2023-10-27",
    "2023-12-30",
    "2024-02-27",
    "2024-03-08",
    "2024-03-29",
    "2024-04-05",
    "2024-09-06",
    "2024-10-25",
];
const PERIODS: [(Period, &str, proto::Period); 8] = [
    (Period::Quarter, "15 minutes", proto::Period::QuarterHour),
    (Period::Hour, "hour", proto::Period::Hour),
    (Period::Day, "day", proto::Period::Day),
    (Period::DayMaxHour, "daily maximum hour", proto::Period::DayMaxHour),
    (Period::DayMax8h, "day-max-8h", proto::Period::DayMax8h),
    (Period::Year, "year", proto::Period::Year),
    (Period::Month, "month", proto::Period::Month),
    (Period::EightHours, "8 hours", proto::Period::EightHours),
];

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Mostly near 50, and often exactly on a bound of rounding.
fn value(rng: &mut Rng, spread: i64) -> String {
    let thousandths = match rng.u8(..40) {
        0 => return String::new(),
        1 if spread > 1 => rng.i64(-5_000..300_000),
        2 => 50_499,
        _ => 50_500 + 500 * rng.i64(-spread..=spread),
    };
    let (sign, size) = (if thousandths < 0 { "-" } else { "" }, thousandths.abs());
    format!("{sign}{}.{:03}", size / 1_000, size % 1_000)
}

/// Stores a few days of readings around some of the occasions, in random order and in pieces, and
/// then corrects or withdraws some. In `century` 21 the clock closes nothing.
async fn store(
    rng: &mut Rng,
    server: &Server,
    name: &str,
    zone: &str,
    step: Option<i64>,
    stamps_end: bool,
    century: i16,
) -> Station {
    let mut readings = BTreeMap::new();
    for occasion in OCCASIONS {
        let (gaps, spread) = (pick(rng, &[0, 0, 10, 25, 100]), pick(rng, &[0, 1, 8]));
        let mut stamp = second(&format!("{century}{}T00:00Z", &occasion[2..]))
            + pick(rng, &[0, 0, 1, 900, 1_234]);
        let end = stamp + 3 * DAY + rng.i64(0..DAY);
        while stamp < end {
            if rng.u8(..100) >= gaps {
                readings.insert(stamp, value(rng, spread));
            }
            let off_step = step.is_none() || rng.u8(..50) == 0;
            stamp += if off_step { rng.i64(1..step.unwrap_or(1_000)) } else { step.unwrap() };
        }
    }
    let mut writes: Vec<(i64, String)> = readings.into_iter().collect();
    rng.shuffle(&mut writes);
    let corrections =
        writes.iter().take(writes.len() / 10).map(|(stamp, _)| (*stamp, value(rng, 8)));
    let corrections: Vec<_> = corrections.collect();

    let stamps = if stamps_end { proto::Stamps::End } else { proto::Stamps::Start }.into();
    let declared = proto::Metadata { zone: zone.into(), stamps, ..metadata("NO2", "ppb", step) };
    for piece in writes.chunks(writes.len() / 3 + 1).chain(corrections.chunks(500)) {
        put(server, name, &declared, piece).await;
    }
    let parsed = |(stamp, text): (i64, String)| (stamp, (!text.is_empty()).then(|| exact(&text)));
    let mut readings = BTreeMap::new();
    readings.extend(writes.into_iter().chain(corrections).map(parsed));
    let zone = TimeZone::get(zone).unwrap_or(TimeZone::fixed(Offset::constant(1)));
    Station { zone, step, stamps_end, readings }
}

/// A rule as the oracle takes it, and as a file gives it.
fn rule(rng: &mut Rng, period: Period, period_name: &str) -> (Rule, String) {
    let (limit, unit, precision, factor) = pick(
        rng,
        &[
            ("50", "ppb", "1", "1"),
            ("50.4", "ppb", "0.1", "1"),
            ("0.050", "ppm", "0.001", "0.001"),
            ("96", "ug/m3", "1", "1.9125"),
        ],
    );
    let (rounding, round_to) = pick(
        rng,
        &[
            ("'half-up'", Some(precision)),
            ("'half-up'", Some(precision)),
            ("'none'", None),
            ("4", Some("4")),
        ],
    );
    let is_daily = matches!(period, Period::Day | Period::DayMaxHour | Period::DayMax8h);
    let demands: &[(Demand, &str)] = match period {
        Period::Year => &[
            (Demand::Mean, ""),
            (Demand::MeanOfQuarters, "statistic = 'mean of quarters'"),
            (Demand::Aot, "statistic = 'AOT40'\nthreshold = 50\nhours = '08:00 to 20:00 +01:00'"),
        ],
        _ => &[
            (Demand::Mean, "statistic = 'mean'"),
            (Demand::Highest(4), "statistic = '4th highest'"),
            (Demand::Percentile(904), "statistic = '90.4 percentile'"),
            (Demand::PercentileFromTop(900), "statistic = '90th percentile'\nrank = 'from-top'"),
            (Demand::Allowed(3), "allowed = 3"),
            (Demand::Allowed(9), "allowed = 9"),
            (Demand::Episodes(3), "consecutive = 3"),
            (Demand::Episodes(2), "consecutive = 2"),
        ][..if matches!(period, Period::Month | Period::EightHours) { 6 } else { 8 }],
    };
    let (demand, demand_lines) = pick(rng, demands);
    let (is_aot, is_count) = (demand == Demand::Aot, matches!(demand, Demand::Allowed(_)));
    let captures: &[usize] =
        if period == Period::Month { &[0, 5] } else { &[75, 75, 75, 0, 50, 100] };
    let (capture, year_capture) = (pick(rng, captures), pick(rng, &[0, 0, 1, 90]));
    let spans =
        [(1, None), (1, None), (1, None), (3, None), (3, Some(1)), (3, Some(3)), (5, Some(2))];
    let (years, min_years) =
        if let Demand::Episodes(_) = demand { spans[0] } else { pick(rng, &spans) };
    let mut text = format!(
        "[[rule]]\npollutant = 'NO2'\nperiod = '{period_name}'\nlimit = {limit}\nunit = '{unit}'\n\
         rounding = {rounding}\n{demand_lines}\ncapture = {capture}\nyear_capture = {year_capture}\n\
         years = {years}\n"
    );
    text += &min_years.map_or(String::new(), |least| format!("min_years = {least}\n"));
    text += if is_aot { "season = '03-01 to 09-30'\n" } else { "" };
    // Sets an option in one of `odds` rules that can have it.
    let mut option = |fits: bool, odds: u8, lines: &str| {
        let is_set = fits && rng.u8(..odds) == 0;
        text += if is_set { lines } else { "" };
        is_set
    };
    let seasons = "season = '03-01 to 09-30'\nseason_capture = 2\noff_season_capture = 1\n";
    let is_percentile = matches!(demand, Demand::Percentile(_) | Demand::PercentileFromTop(_));
    let rule = Rule {
        period,
        limit: exact(limit),
        round_to: round_to.map(exact),
        truncates: option(round_to.is_some(), 3, "rounding_mode = 'truncate'\n"),
        truncate_to: option(!is_aot, 3, &format!("truncate_to = {precision}\n"))
            .then(|| exact(precision)),
        factor: exact(factor),
        demand,
        capture,
        year_capture,
        season_captures: option(!is_aot, 4, seasons).then_some((2, 1)),
        quarter_capture: option(!is_aot, 4, "quarter_capture = 2\n").then_some(2),
        years,
        min_years,
        count_rounding: option(is_count, 2, "count_rounding = 1\n").then(|| exact("1")),
        us_windows: option(
            period == Period::DayMax8h,
            2,
            "window_start = '07:00'\nvalid_if_above = true\n",
        ),
        rank_all_days: option(
            is_percentile && period == Period::DayMaxHour,
            1,
            "rank_all_days = true\n",
        ),
        estimate: option(is_count && is_daily, 2, "estimate = true\n"),
    };
    (rule, text)
}

fn shown(value: Option<&Exact>) -> Option<Exact> {
    value.map(|value| oracle::rounded(value, &ratio(1, 1_000_000_000)))
}

fn parsed(text: &str) -> Option<Exact> {
    (!text.is_empty()).then(|| exact(text))
}

#[track_caller]
fn assert_lists(listed: &[proto::ListedPeriod], spans: &[Span], case: &str) {
    let got =
        listed.iter().map(|period| (period.start_time.unwrap().seconds, parsed(&period.mean)));
    let wanted = spans.iter().map(|span| (span.start, shown(span.value.as_ref())));
    assert_eq!(got.collect::<Vec<_>>(), wanted.collect::<Vec<_>>(), "{case}");
}

/// Compares every figure of one result with the oracle's.
fn check(
    rule: &Rule,
    station: &Station,
    (result, listed): &Audited<proto::Assessment>,
    case: &str,
) {
    if !station.can_give(rule.finest_period()) {
        return assert_eq!(result.verdict(), proto::Verdict::NotAssessable, "{case}");
    }
    let last = result.year as i16;
    let periods: Vec<_> =
        (last + 1 - rule.years..=last).map(|year| rule.year(station, year)).collect();
    let scaled =
        |scale: Exact| Vec::from_iter(periods.iter().map(|year| rule.figures(year, &scale)));
    let (years, own_periods) = (scaled(ratio(1, 1)), periods.last().unwrap());
    let own = years.last().unwrap();
    let counts = [result.exceedance_count(), result.valid_count(), result.expected_count()];
    assert_eq!(counts.map(|n| n as usize), [own.above.len(), own.valid, own.expected], "{case}");
    assert_eq!(parsed(&result.value), shown(own.value.as_ref()), "{case}");
    assert_eq!(parsed(&result.estimated_exceedances), own.estimate, "{case}");
    assert_eq!(result.verdict().as_str_name(), rule.verdict(&years), "{case}");
    assert_eq!(result.spare_period_count, rule.spare(own_periods), "{case}");
    let over_years = rule.mean_of_years(&years).filter(|_| rule.years > 1);
    assert_eq!(parsed(&result.three_year_mean), shown(over_years.as_ref()), "{case}");
    let ran_out = rule.allowance(&years).and_then(|allowance| own.above.get(allowance));
    assert_eq!(
        result.ran_out_on,
        ran_out.map_or(String::new(), |it| it.date.to_string()),
        "{case}"
    );
    if rule.period != Period::Year {
        assert_lists(listed, &own.above, case);
    }

    // At the distance given the rule holds, and one hundredth of a percent higher it fails.
    let change = parsed(&result.margin_percent).or(parsed(&result.reduction_percent).map(|it| -it));
    assert_eq!(
        !result.reduction_percent.is_empty(),
        result.verdict() == proto::Verdict::Fail,
        "{case}"
    );
    if let Some(change) = change {
        let fails = |percent: Exact| {
            rule.verdict(&scaled(percent / ratio(100, 1) + ratio(1, 1))) == "VERDICT_FAIL"
        };
        assert_eq!([fails(change.clone()), fails(change + ratio(1, 100))], [false, true], "{case}");
    }
}

#[tokio::test]
async fn assessments_agree_with_the_oracle() {
    let (server, mut verdicts) = (Server::in_memory(), BTreeSet::new());
    let seeds = std::env::var("EXCEED_ORACLE_SEEDS").map_or(16, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed as u64);
        let (name, stamps_end, century) =
            (format!("s{seed}"), rng.bool(), pick(rng, &[20, 20, 21]));
        let station =
            store(rng, &server, &name, ZONES[seed % 6], STEPS[seed % 8], stamps_end, century).await;
        let (rules, texts): (Vec<Rule>, Vec<String>) =
            PERIODS.iter().map(|&(period, name, _)| rule(rng, period, name)).unzip();
        let file = format!("name = 'n'\n[micrograms_per_ppb]\nNO2 = 1.9125\n{}", texts.concat());
        let request = proto::AssessRequest {
            series: matching(&name),
            norms: vec![norm(&file)],
            years: vec![i32::from(century) * 100 + pick(rng, &[23, 24, 24])],
            listing: proto::Listing::Above.into(),
            ..Default::default()
        };
        let results = assess(&server, request).await.unwrap().results;
        assert_eq!(results.len(), rules.len());
        for ((rule, text), result) in rules.iter().zip(&texts).zip(&results) {
            verdicts.insert(result.0.verdict());
            check(rule, &station, result, &format!("seed {seed}, {}:\n{text}", result.0.year));
        }
    }
    assert_eq!(verdicts.len(), 5, "the cases must reach every verdict: {verdicts:?}");
}

/// The periods of 2023 and 2024 that lie in `start..end`, with the mean across `stations`.
fn across(stations: &[Station], period: Period, capture: usize, start: i64, end: i64) -> Vec<Span> {
    let spans_of = |station: &Station| -> Vec<Span> {
        let year = |year| {
            let parts = station.spans(period, year, capture);
            if period != Period::Year {
                return parts;
            }
            let is_valid = oracle::enough(oracle::valid(&parts).len(), parts.len(), capture);
            let whole = oracle::joined(&parts);
            vec![Span { value: whole.value.filter(|_| is_valid), ..whole }]
        };
        [2023, 2024]
            .into_iter()
            .flat_map(year)
            .filter(|span| start <= span.start && span.end <= end)
            .collect()
    };
    let each: Vec<Vec<Span>> = stations.iter().map(spans_of).collect();
    let combined = |(index, span): (usize, &Span)| {
        let values: Vec<Exact> =
            each.iter().filter_map(|spans| spans[index].value.clone()).collect();
        Span { value: oracle::mean(&values), ..*span }
    };
    each[0].iter().enumerate().map(combined).collect()
}

/// The stamps that belong in `start..end`, with the mean of the readings that `stations` have there.
fn readings_across(stations: &[Station], start: i64, end: i64) -> Vec<Span> {
    let mut by_stamp: BTreeMap<i64, Vec<Exact>> = BTreeMap::new();
    for station in stations {
        for (&stamp, value) in &station.readings {
            if let Some(value) =
                value.clone().filter(|_| (start..end).contains(&station.second(stamp)))
            {
                by_stamp.entry(stamp).or_default().push(value);
            }
        }
    }
    let span = |(start, values): (i64, Vec<Exact>)| Span {
        start,
        end: start,
        date: stations[0].date(start),
        value: oracle::mean(&values),
    };
    by_stamp.into_iter().map(span).collect()
}

#[tokio::test]
async fn counts_of_one_series_and_across_several_agree_with_the_oracle() {
    let (server, mut cases_with_both) = (Server::in_memory(), 0);
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed as u64);
        let period = PERIODS[..7].get(seed % 8);
        let is_quarter = seed % 8 == 0;
        let fine =
            if is_quarter { [Some(900), Some(300), None] } else { [Some(HOUR), Some(600), None] };
        let (zone, stamps_end) = (pick(rng, &ZONES), rng.bool());
        let mut stations = Vec::new();
        for member in 0..1 + seed / 8 {
            let step = if period.is_some() { pick(rng, &fine) } else { Some(HOUR) };
            stations.push(
                store(rng, &server, &format!("{seed}/{member}"), zone, step, stamps_end, 20).await,
            );
        }
        let start = second("2023-01-02T00:00Z") + rng.i64(0..362) * DAY + rng.i64(0..24) * HOUR;
        let end = second("2024-12-30T00:00Z") - rng.i64(0..280 * DAY);
        let is_year = period.is_some_and(|period| matches!(period.0, Period::Year | Period::Month));
        let (end, capture) = if is_year {
            (second("2025-01-02T00:00Z"), 1)
        } else {
            (end, pick(rng, &[75, 75, 0, 100]))
        };
        let spans = match period {
            Some(&(period, ..)) => across(&stations, period, capture, start, end),
            None => readings_across(&stations, start, end),
        };
        let mut request = proto::CountPeriodsAboveRequest {
            series: matching(&format!("{seed}/*")),
            period: period.map_or(proto::Period::Reading, |period| period.2).into(),
            threshold: "50.5".into(),
            capture_percent: capture.to_string(),
            start: Some(Start::StartTime(at(start))),
            end: Some(End::EndTime(at(end))),
            across: if stations.len() > 1 {
                proto::Across::Mean
            } else {
                proto::Across::Unspecified
            }
            .into(),
            listing: proto::Listing::Above.into(),
        };
        let (result, listed) = count(&server, request.clone()).await.unwrap().results.remove(0);
        request.listing = proto::Listing::Unspecified.into();
        assert_eq!(count(&server, request).await.unwrap().results, [(result.clone(), Vec::new())]);

        let (valid, expected) =
            (oracle::valid(&spans).len() as i64, period.map(|_| spans.len() as i64));
        let above: Vec<Span> =
            spans.into_iter().filter(|span| span.value > Some(exact("50.5"))).collect();
        let counts = (result.above_count(), result.valid_count(), result.expected_count);
        assert_eq!(counts, (above.len() as i64, valid, expected), "seed {seed}");
        assert_lists(&listed, &above, &format!("seed {seed}"));
        cases_with_both += usize::from((1..valid).contains(&result.above_count()));
    }
    assert!(cases_with_both >= 10, "only {cases_with_both} cases have periods on both sides");
}
