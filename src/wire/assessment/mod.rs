//! Conversions for the assessment calls.

mod fields;
mod norms;
mod requests;
mod results;
mod status;

pub(crate) use norms::{encode_choices, encode_norm, parse_norm, parse_norms};
pub(crate) use requests::{
    encode_period, encode_plan, encode_question, parse_plan, parse_question, parse_selection,
};
pub(crate) use results::{Parsed, SeriesRef, parse_assessed, parse_counted};
pub(crate) use status::{
    encode_changes, encode_rows, encode_status, encode_watch, next_changes, parse_rows,
    parse_status, parse_watch,
};
