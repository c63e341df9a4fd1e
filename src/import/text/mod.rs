//! Reads the text of one cell as a number or as words.

pub(super) mod number;
pub(super) mod words;
