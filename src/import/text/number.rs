//! Reads a cell as a number in any locale, and refuses to guess at `1,234`.

use std::borrow::Cow;

use crate::{
    import::{
        grid::{CellType, GridCell, UNCALCULATED},
        options::DecimalMark,
    },
    model::{Decimal, NANOS_PER_UNIT, SENTINELS, quoted},
};

const MISSING_WORDS: &[&str] = &[
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "null",
    "none",
    "nil",
    "nd",
    "n/d",
    "no data",
    "nodata",
    "no_data",
    "missing",
    "unavailable",
    "invalid",
    "-",
    "--",
    "---",
    "----",
    "–",
    "—",
    ".",
    "brak",
    "brak danych",
    "brak pomiaru",
    "bd",
    "b.d.",
    "b/d",
    "#n/d",
    "#n/d!",
    "#nv",
    "\\n",
];

pub(crate) fn is_missing_word(text: &str) -> bool {
    MISSING_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether this is a number under either decimal mark.
pub(crate) fn is_number(text: &str) -> bool {
    let text = plain_characters(text);
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| parse(&text, mark).is_some())
}

/// A small number such as a percentage, whose only mark is the decimal one.
pub(crate) fn plain_number(text: &str) -> Option<Decimal> {
    parse(&text.trim_end_matches(['%', ' ']).replace(',', "."), DecimalMark::Point)
}

/// A count or a code such as 7, or the 7.0 that a data frame makes of it.
pub(crate) fn whole_number(text: &str) -> Option<i64> {
    let whole = text.strip_suffix(".0").or(text.strip_suffix(",0")).unwrap_or(text);
    whole.parse::<u32>().ok().map(i64::from)
}

/// Whether this was probably meant as a number or a date, even if it is mistyped.
pub(crate) fn starts_as_number(text: &str) -> bool {
    text.trim_start_matches(['-', '+', '−', '.', ',', '<', '>', '(', ' '])
        .starts_with(char::is_numeric)
}

/// Undoes typography: the minus sign, full-width digits, and the spaces between thousands.
pub(crate) fn plain_characters(text: &str) -> Cow<'_, str> {
    let plain = |c| match c {
        '−' | '–' | '‐' | '‑' => '-',
        '\u{a0}' | '\u{2009}' | '\u{202f}' | '\u{3000}' => ' ',
        '’' => '\'',
        '！'..='～' => char::from((u32::from(c) - 0xfee0) as u8),
        _ => c,
    };
    if text.is_ascii() { text.into() } else { text.chars().map(plain).collect() }
}

/// `text` read with `mark` before its fraction. Any other separator must part true thousands.
fn parse(text: &str, mark: DecimalMark) -> Option<Decimal> {
    let (mark, other) = if mark == DecimalMark::Point { (b'.', b',') } else { (b',', b'.') };
    let is_group_mark = |byte: &u8| [other, b' ', b'\''].contains(byte);
    let bytes = text.as_bytes();
    if !bytes.iter().all(|byte| byte.is_ascii_digit() || b".,+-eE '".contains(byte)) {
        return None;
    }
    let (whole, fraction) = bytes.split_at(memchr::memchr(mark, bytes).unwrap_or(bytes.len()));
    if whole.iter().any(is_group_mark) {
        let unsigned = whole.strip_prefix(b"-").or(whole.strip_prefix(b"+")).unwrap_or(whole);
        let mut groups = unsigned.split(is_group_mark);
        let leads = matches!(groups.next()?, [b'1'..=b'9', rest @ ..] if rest.len() < 3);
        if !leads || !groups.all(|it| it.len() == 3 && it.iter().all(u8::is_ascii_digit)) {
            return None;
        }
    }
    let digits = whole.iter().filter(|byte| !is_group_mark(byte));
    let fraction = fraction.iter().enumerate().map(|(at, byte)| if at == 0 { &b'.' } else { byte });
    let (mut buffer, mut length) = ([0; 96], 0);
    for &byte in digits.chain(fraction) {
        *buffer.get_mut(length)? = byte;
        length += 1;
    }
    Decimal::parse(&buffer[..length]).ok()
}

/// A text under both decimal marks.
enum Interpretations {
    None,
    /// No mark is in it.
    Same(Decimal),
    Only(DecimalMark, Decimal),
    Either {
        point: Decimal,
        comma: Decimal,
    },
}

fn readings(text: &str) -> Interpretations {
    let text = plain_characters(text);
    match (parse(&text, DecimalMark::Point), parse(&text, DecimalMark::Comma)) {
        (None, None) => Interpretations::None,
        (Some(point), Some(comma)) if point == comma => Interpretations::Same(point),
        (Some(point), Some(comma)) => Interpretations::Either { point, comma },
        (Some(value), None) => Interpretations::Only(DecimalMark::Point, value),
        (None, Some(value)) => Interpretations::Only(DecimalMark::Comma, value),
    }
}

/// What the clear cells of a column, or of a table, show about how it writes numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NumberFormat {
    point: bool,
    comma: bool,
    /// Some number has both marks, so thousands are parted here.
    groups: bool,
    /// Some number is in the hundreds, so one in the thousands would be no surprise.
    hundreds: bool,
}

impl NumberFormat {
    pub(crate) fn observe(&mut self, cell: GridCell<'_>) {
        let value = match readings(cell.text) {
            Interpretations::Same(value) => value,
            Interpretations::Only(_, value) if cell.kind != CellType::Text => value,
            Interpretations::Only(mark, value) => {
                self.point |= mark == DecimalMark::Point;
                self.comma |= mark == DecimalMark::Comma;
                self.groups |= cell.text.contains('.') && cell.text.contains(',');
                value
            }
            Interpretations::None | Interpretations::Either { .. } => return,
        };
        self.hundreds |= (100..1_000).contains(&(value.nanos() / NANOS_PER_UNIT));
    }

    /// A column's habits, with those of its table where it shows none.
    pub(crate) fn within(self, table: Self) -> Self {
        let marks = if self.point || self.comma { self } else { table };
        Self { hundreds: self.hundreds, groups: table.groups, ..marks }
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            point: self.point || other.point,
            comma: self.comma || other.comma,
            groups: self.groups || other.groups,
            hundreds: self.hundreds || other.hundreds,
        }
    }

    /// The decimal mark for a text whose only separator, `written`, has three digits after it.
    fn settle(self, written: DecimalMark, commas_likely: bool) -> Option<DecimalMark> {
        let usual = match (self.point, self.comma) {
            (true, true) => return None,
            (true, false) => DecimalMark::Point,
            (false, true) => DecimalMark::Comma,
            (false, false) if commas_likely => return (!self.hundreds).then_some(written),
            (false, false) => return (written == DecimalMark::Point).then_some(written),
        };
        (usual == written || self.groups || self.hundreds).then_some(usual)
    }
}

/// Reads the value cells of one table.
pub(crate) struct NumberReader<'a> {
    declared: Option<DecimalMark>,
    /// The table is of a kind that often has decimal commas.
    commas_likely: bool,
    missing_texts: &'a [String],
    missing_nanos: Vec<i64>,
}

pub(crate) enum Unreadable {
    NotANumber,
    /// It could be either of these.
    Ambiguous(Decimal, Decimal),
}

impl<'a> NumberReader<'a> {
    pub(crate) fn new(
        declared: Option<DecimalMark>,
        commas_likely: bool,
        missing_texts: &'a [String],
    ) -> Self {
        let numbers = missing_texts.iter().filter_map(|text| {
            parse(text, DecimalMark::Point).or_else(|| parse(text, DecimalMark::Comma))
        });
        let missing_nanos = numbers.map(Decimal::nanos).chain(SENTINELS).collect();
        Self { declared, commas_likely, missing_texts, missing_nanos }
    }

    /// For a table in which -999 and the like are readings, unless they are declared missing.
    pub(crate) fn keeping_sentinels(mut self) -> Self {
        self.missing_nanos.truncate(self.missing_nanos.len() - SENTINELS.len());
        self
    }

    /// `None` is a missing reading. `habits` is asked only for a text that could be two numbers.
    pub(crate) fn read(
        &self,
        cell: GridCell<'_>,
        habits: impl FnOnce() -> NumberFormat,
    ) -> Result<Option<Decimal>, Unreadable> {
        if self.missing_texts.iter().any(|text| text.trim().eq_ignore_ascii_case(cell.text)) {
            return Ok(None);
        }
        let value = match (cell.kind, self.declared) {
            (CellType::Date, _) => None,
            (CellType::Number, _) => Decimal::parse(cell.text.as_bytes()).ok(),
            (CellType::Text, Some(mark)) => parse(&plain_characters(cell.text), mark),
            (CellType::Text, None) => self.detect(cell.text, habits)?,
        };
        match value {
            Some(value) => Ok((!self.missing_nanos.contains(&value.nanos())).then_some(value)),
            None if is_missing_word(&plain_characters(cell.text)) => Ok(None),
            None => Err(Unreadable::NotANumber),
        }
    }

    fn detect(
        &self,
        text: &str,
        habits: impl FnOnce() -> NumberFormat,
    ) -> Result<Option<Decimal>, Unreadable> {
        match readings(text) {
            Interpretations::None => Ok(None),
            Interpretations::Same(value) | Interpretations::Only(_, value) => Ok(Some(value)),
            Interpretations::Either { point, comma } => {
                let has_point = plain_characters(text).contains('.');
                let written = if has_point { DecimalMark::Point } else { DecimalMark::Comma };
                match habits().settle(written, self.commas_likely) {
                    Some(DecimalMark::Point) => Ok(Some(point)),
                    Some(DecimalMark::Comma) => Ok(Some(comma)),
                    None => Err(Unreadable::Ambiguous(point, comma)),
                }
            }
        }
    }
}

impl Unreadable {
    pub(crate) fn explain(&self, cell: GridCell<'_>) -> String {
        let text = quoted(cell.text);
        match self {
            Self::Ambiguous(point, comma) => format!(
                "{text} is {point} with --decimal point and {comma} with --decimal comma; say which"
            ),
            Self::NotANumber if cell.text == UNCALCULATED => {
                "the formula was never calculated; open the workbook in a spreadsheet program and \
                 save it"
                    .to_owned()
            }
            Self::NotANumber if cell.kind == CellType::Date => {
                format!(
                    "expected a number, found the date {text}, which a spreadsheet may \
                     have made of one"
                )
            }
            Self::NotANumber
                if cell
                    .text
                    .parse::<f64>()
                    .is_ok_and(|it| (1e9..f64::INFINITY).contains(&it.abs())) =>
            {
                format!(
                    "{text} is too large for a reading; \
                     if it means no reading, pass it to --missing"
                )
            }
            Self::NotANumber => {
                format!(
                    "expected a number, found {text}; if it means no reading, pass it to --missing"
                )
            }
        }
    }
}
