//! The client's side of the assessment calls.
