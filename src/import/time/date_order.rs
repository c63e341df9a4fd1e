//! Decides whether 01/02/2024 is in January or in February, or refuses to.

use super::stamp::{self, DAY, Date};
use crate::{
    import::{
        error::{CellPos, ReadError, Result},
        grid::{CellType, GridCell, GridRow},
        options::DateOrder::{self, Dmy, Mdy, Ymd},
    },
    model::quoted,
};

/// How to read the dates of one column.
#[derive(Clone, Copy)]
pub(crate) struct DetectedOrder {
    pub(crate) of_text: DateOrder,
    /// Whether any date needed it.
    pub(crate) matters: bool,
    /// A spreadsheet took the dates that it could in the wrong order, and left the rest as text.
    pub(crate) typed_are_swapped: bool,
}

/// What reading every date in one order comes to.
#[derive(Clone, Copy, Default)]
struct OrderTrial<'a> {
    failures: usize,
    first_failure: Option<(CellPos, &'a str)>,
    days: DateSpan,
}

#[derive(Clone, Copy, Default)]
struct DateSpan(Option<(i64, i64)>);

impl DateSpan {
    fn add(&mut self, midnight: i64) {
        let (first, last) = self.0.unwrap_or((midnight, midnight));
        self.0 = Some((first.min(midnight), last.max(midnight)));
    }

    fn days(self) -> i64 {
        self.0.map_or(0, |(first, last)| last / DAY - first / DAY)
    }
}

#[derive(Default)]
struct OrderEvidence<'a> {
    /// By [`DateOrder`].
    trials: [OrderTrial<'a>; 3],
    unordered: usize,
    all_dotted: bool,
    /// The first date that is one day in one order and another in the other.
    two_faced: Option<(CellPos, &'a str)>,
}

/// `usual` is the publisher's order. The dates themselves outweigh it, as a file may be saved
/// again.
pub(crate) fn decide<'a>(
    rows: impl Iterator<Item = GridRow<'a>> + Clone,
    column: usize,
    declared: Option<DateOrder>,
    usual: Option<DateOrder>,
) -> Result<DetectedOrder> {
    let dates = rows.filter_map(|row| {
        let cell = row.cell(column)?;
        Some((row.place(column), cell, stamp::parse(cell.text)?.date))
    });
    let evidence = gather(dates.clone());
    if evidence.unordered == 0 {
        return Ok(DetectedOrder { of_text: Dmy, matters: false, typed_are_swapped: false });
    }
    let of_text = declared.map_or_else(|| evidence.choose(usual), Ok)?;
    let swapped = first_swapped(dates, of_text).filter(|_| evidence.two_faced.is_none());
    match swapped {
        Some((place, text)) if declared.is_none() => {
            let message = format!(
                "a spreadsheet seems to have swapped day and month in {} and the like, and left \
                 later days as text; pass --date-order dmy or mdy, as that text is, to undo it",
                quoted(text)
            );
            Err(ReadError::at(place, message))
        }
        _ => Ok(DetectedOrder { of_text, matters: true, typed_are_swapped: swapped.is_some() }),
    }
}

fn gather<'a>(dates: impl Iterator<Item = (CellPos, GridCell<'a>, Date)>) -> OrderEvidence<'a> {
    let mut evidence = OrderEvidence { all_dotted: true, ..OrderEvidence::default() };
    for (place, cell, date) in dates {
        let Date::Unordered { dotted, .. } = date else { continue };
        evidence.unordered += 1;
        evidence.all_dotted &= dotted;
        let midnights = [Dmy, Mdy, Ymd].map(|order| date.midnight(order));
        for (trial, midnight) in evidence.trials.iter_mut().zip(midnights) {
            match midnight {
                Some(midnight) => trial.days.add(midnight),
                None => {
                    trial.failures += 1;
                    trial.first_failure.get_or_insert((place, cell.text));
                }
            }
        }
        if matches!(midnights, [Some(one), Some(other), _] if one != other) {
            evidence.two_faced.get_or_insert((place, cell.text));
        }
    }
    evidence
}

impl OrderEvidence<'_> {
    fn trial(&self, order: DateOrder) -> OrderTrial<'_> {
        self.trials[order as usize]
    }

    fn choose(&self, usual: Option<DateOrder>) -> Result<DateOrder> {
        let (dmy, mdy, ymd) = (self.trial(Dmy), self.trial(Mdy), self.trial(Ymd));
        let order = match (dmy.first_failure, mdy.first_failure) {
            (None, Some(_)) => Dmy,
            (Some(_), None) => Mdy,
            (None, None) => self.choose_between_equals(usual)?,
            (Some(_), Some(_)) if ymd.failures == 0 => return Ok(Ymd),
            (Some(month_first), Some(day_first)) => {
                let ((place, odd), (_, usual)) = if dmy.failures <= mdy.failures {
                    (month_first, day_first)
                } else {
                    (day_first, month_first)
                };
                let (odd, usual) = (quoted(odd), quoted(usual));
                let message = format!(
                    "{odd} has day and month in another order than {usual}; mend it, or pass \
                     --date-order dmy or mdy with --skip-invalid"
                );
                return Err(ReadError::at(place, message));
            }
        };
        // 24-03-01, 24-03-02 could be the 24th of March in two years, but hardly is.
        if ymd.failures == 0 && ymd.days.days() < self.trial(order).days.days() {
            let message = "its two-digit years could come first or last; pass --date-order ymd, \
                           dmy or mdy";
            return Err(ReadError::refused(message));
        }
        Ok(order)
    }

    fn choose_between_equals(&self, usual: Option<DateOrder>) -> Result<DateOrder> {
        let Some((place, text)) = self.two_faced else { return Ok(usual.unwrap_or(Dmy)) };
        // No country writes the month first with dots.
        let likely = if self.all_dotted { Some(Dmy) } else { usual };
        let tightest = self.trial(Dmy).days.days().min(self.trial(Mdy).days.days());
        let is_plausible =
            |&order: &DateOrder| self.all_dotted || self.trial(order).days.days() == tightest;
        likely.filter(is_plausible).ok_or_else(|| {
            let message = format!(
                "{} could have the day or the month first, and no date in the file settles it; \
                 pass --date-order dmy or --date-order mdy",
                quoted(text)
            );
            ReadError::at(place, message)
        })
    }
}

/// `midnight` with its day and month exchanged.
pub(crate) fn swapped(midnight: i64) -> Option<i64> {
    let date = stamp::civil(midnight).date();
    stamp::midnight(date.year().into(), date.day().into(), date.month().into())
}

/// A workbook's date that shows the swap: all its dates can be swapped, and then lie closer to
/// their neighbours.
fn first_swapped<'a>(
    dates: impl Iterator<Item = (CellPos, GridCell<'a>, Date)>,
    order: DateOrder,
) -> Option<(CellPos, &'a str)> {
    let (mut first, mut previous, mut travel) = (None, None, [0, 0]);
    for (place, cell, date) in dates {
        let Some(as_stored) = date.midnight(order) else { continue };
        let undone = if cell.kind == CellType::Date { swapped(as_stored)? } else { as_stored };
        if undone != as_stored {
            first.get_or_insert((place, cell.text));
        }
        let days = [as_stored / DAY, undone / DAY];
        let before: [i64; 2] = previous.replace(days).unwrap_or(days);
        travel = [0, 1].map(|way| travel[way] + (days[way] - before[way]).abs());
    }
    first.filter(|_| travel[1] < travel[0])
}
