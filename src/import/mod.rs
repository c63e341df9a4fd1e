//! Reads agencies' files.
