//! A table's columns: their headings, what they hold, and how the user names them.

use super::{flag::FlagKind, header::Header};
use crate::{
    import::{
        error::{ReadError, Result, column_letters, listed},
        grid::CellGrid,
        layout_file::{ColumnName, LayoutFile},
        text::{
            number::{is_missing_word, starts_as_number},
            words::{self, Words, fold},
        },
    },
    model::quoted,
};

const SAMPLE_CELLS: usize = 48;

#[derive(Default)]
pub(crate) struct Column<'a> {
    pub(crate) index: usize,
    pub(crate) heading: &'a str,
    pub(crate) folded: String,
    /// Cells that begin as a number does, and other cells that are not missing.
    pub(crate) numbers: usize,
    pub(crate) texts: usize,
    /// The first cells that are not missing.
    pub(crate) sample: Vec<&'a str>,
}

impl Column<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        self.sample.is_empty()
    }

    /// Generous, so that a column full of "calibration" is refused and not overlooked.
    pub(crate) fn is_numeric(&self) -> bool {
        self.numbers > 0 && self.numbers * 20 >= self.texts
    }

    /// Whether at least half of the sample passes.
    pub(crate) fn mostly(&self, passes: impl Fn(&str) -> bool) -> bool {
        let passed = self.sample.iter().filter(|text| passes(text)).count();
        passed > 0 && passed * 2 >= self.sample.len()
    }

    /// What a flag takes for it: its heading, or its number if it has none.
    pub(crate) fn reference(&self) -> String {
        if self.heading.is_empty() { (self.index + 1).to_string() } else { self.heading.to_owned() }
    }

    /// Its heading, or its letters if it has none.
    pub(crate) fn name(&self) -> String {
        if self.heading.is_empty() { column_letters(self.index) } else { self.heading.to_owned() }
    }
}

/// The row of names, completed from the header row below it, if there is one.
fn headings(grid: &CellGrid, header: Header) -> Vec<&str> {
    let mut headings = vec![""; grid.width()];
    let Some(names) = header.names else { return headings };
    grid.row(names).cells().for_each(|cell| headings[cell.column] = cell.text);
    let mut merged = "";
    for cell in grid.rows(names + 1..header.first_data).take(1).flat_map(|row| row.cells()) {
        let heading = &mut headings[cell.column];
        if cell.column == header.anchor {
            continue;
        } else if FlagKind::of(&fold(cell.text)).is_some() || words::UNIT.has(&fold(cell.text)) {
            *heading = cell.text;
        } else if heading.is_empty() {
            // A merged cell has its text in the first of its columns.
            *heading = merged;
        } else {
            merged = heading;
        }
    }
    headings
}

/// The columns, each of which can be taken for one role.
pub(crate) struct Columns<'a> {
    all: Vec<Column<'a>>,
    taken: Vec<bool>,
}

impl<'a> Columns<'a> {
    pub(crate) fn survey(grid: &'a CellGrid, header: Header) -> Self {
        let mut all: Vec<_> =
            (0..grid.width()).map(|index| Column { index, ..Column::default() }).collect();
        for (column, heading) in all.iter_mut().zip(headings(grid, header)) {
            (column.heading, column.folded) = (heading, fold(heading));
        }
        for cell in grid.rows(header.first_data..grid.height()).flat_map(|row| row.cells()) {
            let column = &mut all[cell.column];
            if starts_as_number(cell.text) {
                column.numbers += 1;
            } else if is_missing_word(cell.text) {
                continue;
            } else {
                column.texts += 1;
            }
            if column.sample.len() < SAMPLE_CELLS {
                column.sample.push(cell.text);
            }
        }
        Self { taken: vec![false; all.len()], all }
    }

    pub(crate) fn get(&self, index: usize) -> &Column<'a> {
        &self.all[index]
    }

    pub(crate) fn all(&self) -> &[Column<'a>] {
        &self.all
    }

    /// Those that are not blank.
    pub(crate) fn headings(&self) -> impl Iterator<Item = &'a str> {
        self.all.iter().map(|column| column.heading).filter(|heading| !heading.is_empty())
    }

    pub(crate) fn have_headings(&self) -> bool {
        self.headings().next().is_some()
    }

    /// Those that have no role yet and are not empty.
    pub(crate) fn free(&self) -> impl Iterator<Item = &Column<'a>> + Clone {
        self.all.iter().filter(|column| !self.taken[column.index] && !column.is_empty())
    }

    pub(crate) fn is_free(&self, index: usize) -> bool {
        !self.taken[index]
    }

    pub(crate) fn take(&mut self, index: usize) {
        self.taken[index] = true;
    }

    /// The free column that `fits` and is headed by the earliest of `words`.
    pub(crate) fn find(&self, words: Words, fits: impl Fn(&Column<'_>) -> bool) -> Option<usize> {
        let headed = |word| self.free().find(|column| column.folded == word && fits(column));
        words.iter().find_map(headed).map(|column| column.index)
    }

    /// The columns that are `given` with `flag` or, if none is, those that a layout has `listed`.
    pub(crate) fn assigned(
        &self,
        flag: &str,
        given: &[String],
        listed: &[ColumnName],
        file: &LayoutFile,
    ) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        for name in given {
            found.extend(self.named(name, flag)?);
        }
        for name in listed.iter().filter(|_| given.is_empty()) {
            found.extend(self.listed(name, file)?.into_iter().filter(|&it| self.is_free(it)));
        }
        Ok(found)
    }

    /// A publisher's layout may list columns that only some of its files have.
    pub(crate) fn listed(&self, name: &ColumnName, file: &LayoutFile) -> Result<Vec<usize>> {
        let found = match name {
            ColumnName::Heading(heading) => self.named(heading, "the layout's column"),
            ColumnName::Number(number) if (1..=self.all.len()).contains(number) => {
                Ok(vec![number - 1])
            }
            ColumnName::Number(number) => Err(ReadError::NotSelected(format!(
                "the layout names column {number}, but the columns are 1 to {}",
                self.all.len()
            ))),
        };
        match found {
            Err(_) if file.is_built_in => Ok(Vec::new()),
            Err(ReadError::NotSelected(message)) => Err(ReadError::NoTable(message)),
            found => found,
        }
    }

    /// The columns that a user's `name` heads, exactly or else loosely, or the one that it numbers.
    pub(crate) fn named(&self, name: &str, flag: &str) -> Result<Vec<usize>> {
        let matching = |fits: &dyn Fn(&Column<'_>) -> bool| {
            let found: Vec<_> = self.all.iter().filter(|it| fits(it)).map(|it| it.index).collect();
            Some(found).filter(|found| !found.is_empty())
        };
        let folded = Some(fold(name)).filter(|folded| !folded.is_empty());
        let without_unit = |heading: &str| heading.split(['(', '[']).next().map(fold);
        matching(&|column| column.heading == name)
            .or_else(|| matching(&|column| Some(&column.folded) == folded.as_ref()))
            .or_else(|| {
                matching(&|column| folded.is_some() && without_unit(column.heading) == folded)
            })
            .or_else(|| matching(&|column| name.parse() == Ok(column.index + 1)))
            .ok_or_else(|| {
                let (name, headings) = (quoted(name), listed(self.headings()));
                ReadError::NotSelected(format!(
                    "{flag} {name} is not among its columns: {headings}"
                ))
            })
    }
}
