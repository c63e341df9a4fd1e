//! Conversions for the assessment calls.

mod fields;
mod norms;
mod requests;
mod results;

pub(crate) use norms::{encode_choices, encode_norm, parse_norm, parse_norms};
pub(crate) use requests::{
    encode_period, encode_plan, encode_question, parse_plan, parse_question, parse_selection,
};
pub(crate) use results::{Parsed, SeriesRef, parse_assessed, parse_counted};
