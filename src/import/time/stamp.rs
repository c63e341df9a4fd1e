//! Reads one cell as a date, a time of day, or both.
//!
//! A *local* time here is what a wall clock shows, as nanoseconds from 1970-01-01 00:00 on it.

use jiff::{Timestamp, civil, tz::Offset};

use crate::{
    import::{
        options::DateOrder,
        text::{
            number::plain_characters,
            words::{Words, fold},
        },
    },
    model::{Time, Zone},
};

pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The serial that a spreadsheet gives to 1970-01-01.
const SERIAL_OF_1970: i64 = 25_569;

/// How each month's name begins in English, Polish, German, French, Spanish and Italian.
const MONTHS: [&[&str]; 12] = [
    &["jan", "sty", "ene", "gen"],
    &["feb", "lut", "fev"],
    &["mar", "mrz"],
    &["apr", "kwi", "avr", "abr"],
    &["may", "maj", "mai", "mag"],
    &["jun", "cze", "juin", "giu"],
    &["jul", "lip", "juil", "lug"],
    &["aug", "sie", "aou", "ago"],
    &["sep", "wrz", "set"],
    &["oct", "paz", "okt", "ott"],
    &["nov", "lis"],
    &["dec", "gru", "dez", "dic"],
];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// Minutes ahead of UTC. CST, IST and AST are left out: each names several zones.
const ZONE_ABBREVIATIONS: &[(i32, Words)] = &[
    (0, Words("z utc gmt wet")),
    (60, Words("west bst cet mez")),
    (120, Words("cest mesz eet sast")),
    (180, Words("eest msk")),
    (480, Words("awst hkt sgt")),
    (540, Words("jst kst")),
    (570, Words("acst")),
    (600, Words("aest")),
    (630, Words("acdt")),
    (660, Words("aedt")),
    (720, Words("nzst")),
    (780, Words("nzdt")),
    (-240, Words("edt")),
    (-300, Words("est cdt")),
    (-360, Words("mdt")),
    (-420, Words("mst pdt")),
    (-480, Words("pst akdt")),
    (-540, Words("akst")),
    (-600, Words("hst")),
];

/// A cell's date and time as written, before the order of day and month is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ParsedStamp {
    pub(crate) date: Date,
    pub(crate) clock: Option<TimeOfDay>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Date {
    /// The local time of its midnight.
    Known(i64),
    /// Three numbers, the last of them a year of four digits or any part of two.
    Unordered { fields: [u16; 3], dotted: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TimeOfDay {
    /// From midnight, up to and including 24:00.
    pub(crate) nanos: i64,
    /// Seconds ahead of UTC.
    pub(crate) offset: Option<i32>,
}

/// A row of data and its time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowTime {
    /// In the grid.
    pub(crate) row: u32,
    pub(crate) stamp: LocalStamp,
    /// From its start to its end, if the file gives both.
    pub(crate) duration: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalStamp {
    /// The local time at which the written date begins.
    pub(crate) midnight: i64,
    pub(crate) clock: Option<TimeOfDay>,
}

impl LocalStamp {
    pub(crate) fn local(self) -> i64 {
        self.midnight + self.clock.map_or(0, |clock| clock.nanos)
    }

    pub(crate) fn offset(self) -> Option<i32> {
        self.clock?.offset
    }

    pub(crate) fn is_24_00(self) -> bool {
        self.clock.is_some_and(|clock| clock.nanos == DAY)
    }

    pub(crate) fn set_offset(&mut self, offset: i32) {
        self.clock.iter_mut().for_each(|clock| clock.offset = clock.offset.or(Some(offset)));
    }

    pub(crate) fn universal(self) -> i64 {
        self.local() - i64::from(self.offset().unwrap_or(0)) * SECOND
    }
}

impl Date {
    pub(crate) fn midnight(self, order: DateOrder) -> Option<i64> {
        match (self, order) {
            (Self::Known(midnight), _) => Some(midnight),
            (Self::Unordered { fields: [d, m, y], .. }, DateOrder::Dmy)
            | (Self::Unordered { fields: [m, d, y], .. }, DateOrder::Mdy)
            | (Self::Unordered { fields: [y, m, d], .. }, DateOrder::Ymd) => {
                midnight(y.into(), m.into(), d.into())
            }
        }
    }
}

/// A year of two digits is one of 1970 to 2069.
pub(crate) fn midnight(year: i64, month: i64, day: i64) -> Option<i64> {
    let year = match year {
        0..70 => year + 2_000,
        70..100 => year + 1_900,
        1_701..2_199 => year,
        _ => return None,
    };
    let date = civil::Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(date.duration_since(civil::date(1970, 1, 1)).as_secs() * SECOND)
}

pub(crate) fn civil(local: i64) -> civil::DateTime {
    let instant = Timestamp::from_nanosecond(local.into()).expect("jiff covers every i64");
    Offset::UTC.to_datetime(instant)
}

/// A part of a day, to the nearest second.
pub(crate) fn day_fraction(days: f64) -> i64 {
    (days * 86_400.0).round() as i64 * SECOND
}

/// A spreadsheet's count of days, for the years 1927 to 2119.
pub(crate) fn from_serial(days: f64) -> Option<i64> {
    (10_000.0..80_000.0).contains(&days).then(|| day_fraction(days) - SERIAL_OF_1970 * DAY)
}

/// A date with separators or a month's name, and perhaps a time of day.
pub(crate) fn parse(text: &str) -> Option<ParsedStamp> {
    if let Some(stamp) = parse_iso(text.as_bytes()) {
        return Some(stamp);
    }
    let text = plain_characters(text);
    let mut scanner = Scanner(&text);
    let date = scanner.date()?;
    let rest = scanner.0.trim_start_matches(['T', 't', ' ', ',', '_', '.', '-', ':', '日']);
    let clock = || if rest.contains(" - ") { parse_span(rest) } else { parse_clock(rest) };
    let clock = if rest.is_empty() || rest == "r." { None } else { Some(clock()?) };
    Some(ParsedStamp { date, clock })
}

/// The fast path for `2024-03-01 07:05` and `2024-03-01T07:05:30`.
fn parse_iso(text: &[u8]) -> Option<ParsedStamp> {
    let [c, d, y, z, b'-', m, n, b'-', e, f, b'T' | b' ', h, i, b':', j, k, ref rest @ ..] = *text
    else {
        return None;
    };
    let pair = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit())
            .then(|| i64::from(tens - b'0') * 10 + i64::from(ones - b'0'))
    };
    let seconds = match *rest {
        [] => 0,
        [b':', tens, ones] => pair(tens, ones)?,
        _ => return None,
    };
    let (hours, minutes) = (pair(h, i)?, pair(j, k)?);
    let date = Date::Known(midnight(pair(c, d)? * 100 + pair(y, z)?, pair(m, n)?, pair(e, f)?)?);
    let clock =
        TimeOfDay { nanos: hours * HOUR + minutes * MINUTE + seconds * SECOND, offset: None };
    (hours < 24 && minutes < 60 && seconds < 60).then_some(ParsedStamp { date, clock: Some(clock) })
}

/// The start of `2024-03-01 07:00-08:00`. Only its column can show that this is no offset.
pub(crate) fn parse_dated_span(text: &str) -> Option<ParsedStamp> {
    let text = plain_characters(text);
    let (start, end) = text.rsplit_once('-')?;
    let (start, end) = (parse(start.trim_end())?, parse_clock(end.trim_start())?);
    (1..=HOUR).contains(&(end.nanos - start.clock?.nanos).rem_euclid(DAY)).then_some(start)
}

/// A time that is one number: 20240301 with or without a clock, a Unix time, or a serial.
pub(crate) fn parse_numeric(text: &str) -> Option<ParsedStamp> {
    // With fewer digits than its exponent asks for, a spreadsheet has rounded it.
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let digits = mantissa.replacen(['.', ','], "", 1);
        let (whole, fraction) =
            digits.split_at_checked(usize::from(exponent.parse::<u8>().ok()?) + 1)?;
        return parse_numeric(&format!("{whole}.{fraction}"))
            .filter(|_| mantissa.find(['.', ',']) == Some(1));
    }
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let split = |local: i64, offset| {
        let nanos = local.rem_euclid(DAY);
        let clock = (nanos != 0 || Option::is_some(&offset)).then_some(TimeOfDay { nanos, offset });
        ParsedStamp { date: Date::Known(local - nanos), clock }
    };
    let unit = match whole.len() {
        5 => return Some(split(from_serial(text.replace(',', ".").parse().ok()?)?, None)),
        8 | 10 | 12 | 14 if let Some(compact) = parse_compact(whole) => return Some(compact),
        9 | 10 => SECOND,
        12 | 13 => SECOND / 1_000,
        16 => 1_000,
        19 => 1,
        _ => return None,
    };
    let nanos = whole.parse::<i128>().ok()? * i128::from(unit);
    let time = Time::from_nanos(nanos + i128::from(fraction_of(unit, fraction))).ok()?;
    Some(split(time.nanos(), Some(0)))
}

fn parse_compact(digits: &str) -> Option<ParsedStamp> {
    let (date, clock) = digits.split_at_checked(8)?;
    let clock = if clock.is_empty() { None } else { Some(parse_clock(clock)?) };
    Some(ParsedStamp { date: compact_date(date.parse().ok()?)?, clock })
}

fn compact_date(digits: i64) -> Option<Date> {
    let year = Some(digits / 10_000).filter(|year| (1_900..2_100).contains(year))?;
    midnight(year, digits / 100 % 100, digits % 100).map(Date::Known)
}

/// `unit` times the fraction whose digits follow a decimal mark.
fn fraction_of(mut unit: i64, digits: &str) -> i64 {
    let worth = |digit: u8| {
        unit /= 10;
        unit * i64::from(digit - b'0')
    };
    digits.bytes().map(worth).sum()
}

/// `7:05`, `07.05.30`, `070530`, `7 PM` or `07:05:30.25+01:00`. Of `07:00-08:00`, see
/// [`parse_span`].
pub(crate) fn parse_clock(text: &str) -> Option<TimeOfDay> {
    let mut scanner = Scanner(text);
    let mut nanos = scanner.time_of_day()?;
    let mut rest = scanner.0.trim_start();
    let letters = rest.find(|c: char| !"apmAPM.".contains(c)).unwrap_or(rest.len());
    let half = rest[..letters].replace('.', "").to_ascii_lowercase();
    if half == "am" || half == "pm" {
        let noon = if half == "pm" { 12 * HOUR } else { 0 };
        nanos = Some(nanos).filter(|&nanos| nanos < 13 * HOUR)? % (12 * HOUR) + noon;
        rest = rest[letters..].trim_start();
    }
    let offset = if rest.is_empty() { None } else { Some(parse_offset(rest)?) };
    (nanos <= DAY).then_some(TimeOfDay { nanos, offset })
}

/// The start of `07:00-08:00` or `7 - 8`.
pub(crate) fn parse_span(text: &str) -> Option<TimeOfDay> {
    let text = plain_characters(text);
    let (start, end) = text.split_once('-')?;
    let (start, end) = (parse_clock(start.trim())?, parse_clock(end.trim())?);
    (1..=HOUR).contains(&(end.nanos - start.nanos).rem_euclid(DAY)).then_some(start)
}

/// Seconds ahead of UTC, from `+01:00`, `UTC+1` or `CET`.
pub(crate) fn parse_offset(text: &str) -> Option<i32> {
    let is_named = |names: &Words| names.iter().any(|name| name.eq_ignore_ascii_case(text));
    if text.bytes().all(|it| it.is_ascii_alphabetic()) {
        return ZONE_ABBREVIATIONS.iter().find(|it| is_named(&it.1)).map(|it| it.0 * 60);
    }
    // What follows the offset, as in `+0100 CET` or `+01:00[Europe/Warsaw]`, adds nothing.
    let text = text.split([' ', '[']).next()?;
    let is_offset = text.trim_start_matches(['U', 'T', 'C', 'G', 'M']).starts_with(['+', '-']);
    let zone: Zone = is_offset.then(|| text.parse().ok())??;
    Some(zone.rules().to_offset(Timestamp::UNIX_EPOCH).seconds())
}

/// Whether `word` is a month's English name, whole or in three letters.
pub(crate) fn is_month(word: &str) -> bool {
    let names = Words(
        "january february march april may june july august september october november december",
    );
    names.iter().any(|name| word == name || word == &name[..3])
}

pub(crate) fn parse_month(name: &str) -> Option<i64> {
    let name = Some(fold(name)).filter(|name| name.len() <= 12)?;
    let found = MONTHS.iter().position(|starts| starts.iter().any(|it| name.starts_with(it)));
    found.map(|index| index as i64 + 1)
}

#[derive(Clone, Copy)]
enum DateField {
    Digits { value: i64, count: usize },
    Month(i64),
}

struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !wanted(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_digit())
    }

    /// The digits after one of `marks`, if that is what comes next.
    fn digits_after(&mut self, marks: &[char]) -> Option<&'a str> {
        let is_digit = |c: char| c.is_ascii_digit();
        self.0 = self.0.strip_prefix(marks).filter(|rest| rest.starts_with(is_digit))?;
        Some(self.digits())
    }

    fn field(&mut self) -> Option<DateField> {
        match self.digits() {
            "" => parse_month(self.take(char::is_alphabetic)).map(DateField::Month),
            digits => Some(DateField::Digits { value: digits.parse().ok()?, count: digits.len() }),
        }
    }

    fn separator(&mut self) -> &'a str {
        self.take(|c| matches!(c, '-' | '/' | '.' | ',' | ' ' | '_' | '年' | '月'))
    }

    fn date(&mut self) -> Option<Date> {
        use DateField::{Digits, Month};
        if WEEKDAYS.iter().any(|day| self.0.get(..3).is_some_and(|it| it.eq_ignore_ascii_case(day)))
        {
            self.take(char::is_alphabetic);
            self.separator();
        }
        let first = self.field()?;
        if let Digits { value, count: 8 } = first {
            return compact_date(value).filter(|_| self.0.starts_with(['T', ' ', '_']));
        }
        let (mark, second, second_mark) = (self.separator(), self.field()?, self.separator());
        let known = |year, month, day| midnight(year, month, day).map(Date::Known);
        let Digits { value: last, count } = self.field()? else { return None };
        match (first, second, count) {
            (
                Digits { value: year, count: 4 },
                Digits { value: month, .. } | Month(month),
                1 | 2,
            ) => known(year, month, last).filter(|_| mark != "," && second_mark != ","),
            (Digits { value: day, count: 1 | 2 }, Month(month), 2 | 4)
            | (Month(month), Digits { value: day, count: 1 | 2 }, 2 | 4) => known(last, month, day),
            (Digits { value: a, count: 1 | 2 }, Digits { value: b, count: 1 | 2 }, 2 | 4)
                if mark == second_mark && mark.starts_with(['-', '/', '.']) =>
            {
                let fields = [a, b, last].map(|field| field as u16);
                let date = Date::Unordered { fields, dotted: mark.starts_with('.') };
                let orders = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
                orders.into_iter().any(|order| date.midnight(order).is_some()).then_some(date)
            }
            _ => None,
        }
    }

    fn time_of_day(&mut self) -> Option<i64> {
        let lead = self.digits();
        let (hours, minutes, seconds) = match lead.len() {
            1 | 2 => {
                let minutes = self.digits_after(&[':', '.', 'h']);
                let seconds = minutes.and_then(|_| self.digits_after(&[':', '.']));
                (lead, minutes.unwrap_or("00"), seconds.unwrap_or("00"))
            }
            4 => (&lead[..2], &lead[2..], "00"),
            6 => (&lead[..2], &lead[2..4], &lead[4..]),
            _ => return None,
        };
        let sixtieths =
            |text: &str| text.parse::<i64>().ok().filter(|&n| n < 60 && text.len() == 2);
        let fraction = self.digits_after(&['.', ',']).map_or(0, |it| fraction_of(SECOND, it));
        let whole_hours = hours.parse::<i64>().ok()? * HOUR;
        Some(whole_hours + sixtieths(minutes)? * MINUTE + sixtieths(seconds)? * SECOND + fraction)
    }
}
