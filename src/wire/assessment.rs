//! Conversions for the assessment calls.
