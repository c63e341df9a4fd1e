//! The syntax of InfluxDB line protocol.
//!
//! InfluxData's parser crate does not fit: after an unclosed quote it gives up every later line, it
//! refuses CRLF, and it tells no line numbers. The tests compare this parser with it.

use std::borrow::Cow;

use crate::model::{Decimal, Result};

/// The key is part of the name of each field's series, so a line could otherwise repeat megabytes.
const KEY_BYTES: usize = 4_096;

/// One line, less its strings and booleans.
#[derive(Default)]
pub(super) struct Point<'a> {
    /// The measurement and the tags, as they were written.
    pub(super) key: &'a [u8],
    /// Each name as it was written, and an error if the number is too large.
    pub(super) fields: Vec<(&'a [u8], Result<Decimal>)>,
    pub(super) timestamp: Option<i64>,
}

pub(super) struct PointReader<'a> {
    rest: &'a [u8],
    /// Of the first line in `rest`, from 1.
    line_number: u64,
    point: Point<'a>,
}

pub(super) type Syntax<T> = Result<T, &'static str>;

impl<'a> PointReader<'a> {
    pub(super) fn new(body: &'a [u8]) -> Self {
        let rest = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        Self { rest, line_number: 1, point: Point::default() }
    }

    /// The next line that is neither blank nor a comment, with its number.
    pub(super) fn next(&mut self) -> Option<(u64, Syntax<&mut Point<'a>>)> {
        while let b'\n' | b'#' = skip_blanks(self.rest).first()? {
            self.skip_line();
        }
        let (number, mut rest) = (self.line_number, skip_blanks(self.rest));
        match self.read_point(&mut rest) {
            Ok(line_breaks) => {
                (self.rest, self.line_number) = (rest, number + line_breaks);
                self.skip_line();
                Some((number, Ok(&mut self.point)))
            }
            Err(fault) => {
                self.skip_line();
                Some((number, Err(fault)))
            }
        }
    }

    fn skip_line(&mut self) {
        let end = self.rest.iter().position(|&byte| byte == b'\n');
        self.rest = end.map_or(&[], |end| &self.rest[end + 1..]);
        self.line_number += 1;
    }

    /// Leaves `rest` at the end of the point, and returns how many line breaks its strings hold.
    fn read_point(&mut self, rest: &mut &'a [u8]) -> Syntax<u64> {
        let (point, mut line_breaks) = (&mut self.point, 0);
        // The key is most of a line, and seldom has an escape.
        point.key = match memchr::memchr3(b' ', b'\n', b'\\', rest) {
            Some(end) if rest[end] != b'\\' => rest.split_off(..end).unwrap_or_default(),
            _ => take_escaped(rest, |byte| matches!(byte, b' ' | b'\n')),
        };
        if point.key.len() > KEY_BYTES {
            return Err("the measurement and the tags take more than 4096 bytes");
        }
        point.fields.clear();
        *rest = skip_blanks(rest);
        loop {
            let name = take_escaped(rest, |byte| matches!(byte, b'=' | b',' | b' ' | b'\n'));
            if name.is_empty() || !take_byte(rest, b'=') {
                return Err("expected a field such as pm10=12.5");
            }
            if take_byte(rest, b'"') {
                let text = take_string(rest).ok_or("a string has no closing quote")?;
                line_breaks += text.iter().filter(|&&byte| byte == b'\n').count() as u64;
            } else if let Some(number) = field_value(take_word(rest))? {
                point.fields.push((name, number));
            }
            if !take_byte(rest, b',') {
                break;
            }
        }
        let has_space = rest.first() == Some(&b' ');
        *rest = skip_blanks(rest);
        point.timestamp = match take_word(rest) {
            [] => None,
            _ if !has_space => return Err("a string is followed by other text"),
            word => Some(integer(word).ok_or("expected a whole number as the timestamp")?),
        };
        *rest = skip_blanks(rest);
        match rest.first() {
            None | Some(b'\n') => Ok(line_breaks),
            Some(_) => Err("expected the end of the line after the timestamp"),
        }
    }
}

fn skip_blanks(bytes: &[u8]) -> &[u8] {
    let start = bytes.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'\r'));
    &bytes[start.unwrap_or(bytes.len())..]
}

fn take_byte(rest: &mut &[u8], wanted: u8) -> bool {
    rest.first() == Some(&wanted) && rest.split_off_first().is_some()
}

fn take_word<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let end = rest.iter().position(|&byte| byte == b',' || byte <= b' ');
    rest.split_off(..end.unwrap_or(rest.len())).unwrap_or_default()
}

fn is_escapable(byte: u8) -> bool {
    matches!(byte, b' ' | b',' | b'=' | b'\\')
}

/// Takes bytes up to the first that `ends` and that no backslash escapes.
#[inline]
fn take_escaped<'a>(rest: &mut &'a [u8], ends: impl Fn(u8) -> bool) -> &'a [u8] {
    let mut at = 0;
    loop {
        at += rest[at..]
            .iter()
            .position(|&byte| byte == b'\\' || ends(byte))
            .unwrap_or(rest.len() - at);
        match rest[at..] {
            [b'\\', next, ..] if is_escapable(next) => at += 2,
            [b'\\', ..] => at += 1,
            _ => break,
        }
    }
    rest.split_off(..at).unwrap_or_default()
}

/// `rest` starts after the opening quote.
fn take_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut at = 0;
    while *rest.get(at)? != b'"' {
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    rest.split_off(..=at)
}

fn integer(word: &[u8]) -> Option<i64> {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    let add =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    let size = (1..=19).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))??;
    i64::try_from(size).ok().map(|size| if digits.len() < word.len() { -size } else { size })
}

/// `None` for a boolean.
fn field_value(word: &[u8]) -> Syntax<Option<Result<Decimal>>> {
    /// A binary float holds this many digits, so a shorter text is the shortest decimal already.
    const EXACT_BYTES: usize = 15;
    let number = match word {
        b"t" | b"T" | b"true" | b"True" | b"TRUE" => return Ok(None),
        b"f" | b"F" | b"false" | b"False" | b"FALSE" => return Ok(None),
        [digits @ .., b'i' | b'u'] => {
            let unsigned = digits.strip_prefix(b"-").unwrap_or(digits);
            let is_whole = !unsigned.is_empty() && unsigned.iter().all(u8::is_ascii_digit);
            is_whole.then(|| Decimal::parse(digits))
        }
        _ => match Decimal::parse(word) {
            Ok(number) if word.len() <= EXACT_BYTES => Some(Ok(number)),
            _ => {
                let float = str::from_utf8(word).ok().and_then(|text| text.parse::<f64>().ok());
                float.filter(|float| float.is_finite()).map(|float| format!("{float:?}").parse())
            }
        },
    };
    number.map(Some).ok_or("a field's value is not a number, a boolean or a quoted string")
}

/// The measurement and the tags of a point, with their escapes.
pub(super) struct PointKey<'a> {
    pub(super) measurement: &'a str,
    /// Sorted by name.
    pub(super) tags: Vec<(&'a str, &'a str)>,
}

impl<'a> PointKey<'a> {
    pub(super) fn parse(mut key: &'a [u8]) -> Syntax<Self> {
        let text = |bytes| str::from_utf8(bytes).map_err(|_| "the line is not UTF-8");
        let (measurement, mut tags) =
            (text(take_escaped(&mut key, |byte| byte == b','))?, Vec::new());
        if measurement.is_empty() {
            return Err("the line has no measurement");
        }
        while take_byte(&mut key, b',') {
            let name = text(take_escaped(&mut key, |byte| matches!(byte, b'=' | b',')))?;
            let has_value = take_byte(&mut key, b'=');
            let value = text(take_escaped(&mut key, |byte| byte == b','))?;
            if name.is_empty() || !has_value || value.is_empty() {
                return Err("expected a tag such as node=roof");
            }
            tags.push((name, value));
        }
        tags.sort_unstable();
        if tags.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err("a tag is given twice");
        }
        Ok(Self { measurement, tags })
    }

    /// What InfluxDB calls the series key, then a slash and `field`.
    pub(super) fn series_name(&self, field: &str) -> String {
        let mut name = String::with_capacity(64);
        name += self.measurement;
        self.tags.iter().for_each(|&(tag, value)| name.extend([",", tag, "=", value]));
        name + "/" + field
    }

    pub(super) fn tag(&self, wanted: &str) -> Option<Cow<'a, str>> {
        self.tags
            .iter()
            .find(|(name, _)| unescape(name) == wanted)
            .map(|(_, value)| unescape(value))
    }
}

pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut chars = text.chars().peekable();
    let next = || {
        let first = chars.next()?;
        let escaped =
            chars.next_if(|&next| first == '\\' && u8::try_from(next).is_ok_and(is_escapable));
        escaped.or(Some(first))
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use influxdb_line_protocol::{FieldValue, LineProtocolBuilder, parse_lines};

    use super::*;

    /// Each line as `NUMBER: NAME=VALUE... @TIMESTAMP`, or `NUMBER: bad`.
    fn read(body: &str) -> Vec<String> {
        let (mut reader, mut lines) = (PointReader::new(body.as_bytes()), Vec::new());
        while let Some((number, point)) = reader.next() {
            let shown = point.and_then(|point| {
                let key = PointKey::parse(point.key)?;
                let fields = point.fields.iter().map(|(name, value)| {
                    let name = key.series_name(&unescape(str::from_utf8(name).unwrap()));
                    format!("{name}={} ", value.clone().map_or("large".into(), |it| it.to_string()))
                });
                Ok(format!("{}@{}", String::from_iter(fields), point.timestamp.unwrap_or(0)))
            });
            lines.push(format!("{number}: {}", shown.unwrap_or("bad".into())));
        }
        lines
    }

    #[test]
    fn numbers_are_kept_and_strings_and_booleans_skipped() {
        let body = "\u{feff}# a \"comment\r\n\r\n a,z=1,b=x\\ y v=1.,w=-2i,s=\"q\\\" 9,x=1\",t=T,u=3u -5 \r\n\
                    a v=.5e1,w=123456789.09999999,x=1e9,y=1e-320\nb s=\"two\nc v=9\n\",v=2 7\nd v=4";
        let expected = [
            r"3: a,b=x\ y,z=1/v=1 a,b=x\ y,z=1/w=-2 a,b=x\ y,z=1/u=3 @-5",
            "4: a/v=5 a/w=123456789.1 a/x=large a/y=0 @0",
            "5: b/v=2 @7",
            "8: d/v=4 @0",
        ];
        assert_eq!(read(body), expected);
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        for bad in [
            "a",
            "a v",
            "a v=",
            "a =1",
            "a v=1,",
            "a v=NaN",
            "a v=inf",
            "a v=1.5i",
            "a v=1x",
            "a v=1,5",
            "a v=1 1.5",
            "a v=1 2 3",
            "a v=1 99999999999999999999",
            "a s=\"open",
            "a s=\"x\"1",
            "a v=1\\",
            ",t=1 v=1",
            "a,t v=1",
            "a,t= v=1",
            "a,t=1,t=2 v=1",
            &format!("a,t={} v=1", "x".repeat(KEY_BYTES)),
        ] {
            let lines = read(&format!("a v=1\n{bad}\nb v=2,s=\"text\"\n"));
            assert_eq!(lines, ["1: a/v=1 @0", "2: bad", "3: b/v=2 @0"], "{bad}");
        }
    }

    #[test]
    fn random_points_read_as_influxdatas_parser_reads_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3_000 {
            let mut text = |first: &str| {
                let middle = (0..rng.usize(..5))
                    .map(|_| rng.choice([" ", ",", "=", "\\", "é", "1"]).unwrap());
                format!("{first}{}z", String::from_iter(middle))
            };
            let [measurement, tag, value, field, string] =
                ["m", "t", "v", "f", "\""].map(&mut text);
            let (float, whole) = (f64::from(rng.i32(..)) / 1_000.0, rng.i64(-999..999));
            let builder = LineProtocolBuilder::new().measurement(&measurement).tag(&tag, &value);
            let builder = builder.field(&field, float).field("s", &*string).field("n", whole);
            let line =
                String::from_utf8(builder.timestamp(rng.i64(..)).close_line().build()).unwrap();

            let theirs = parse_lines(&line).next().unwrap().unwrap();
            let mut reader = PointReader::new(line.as_bytes());
            let ours = reader.next().unwrap().1.unwrap();
            let key = PointKey::parse(ours.key).unwrap();
            assert_eq!(unescape(key.measurement), theirs.series.measurement.as_str(), "{line}");
            assert_eq!(key.tag(&tag).unwrap(), theirs.tag_value(&tag).unwrap().as_str(), "{line}");
            let numbers = theirs.field_set.iter().filter_map(|(name, value)| match value {
                FieldValue::F64(float) => Some(format!("{name}={float}")),
                FieldValue::I64(whole) => Some(format!("{name}={whole}")),
                _ => None,
            });
            let fields = ours.fields.iter().map(|(name, value)| {
                format!("{}={}", unescape(str::from_utf8(name).unwrap()), value.clone().unwrap())
            });
            assert!(fields.eq(numbers) && ours.timestamp == theirs.timestamp, "{line}");
        }
    }
}
