//! The assessment calls.
