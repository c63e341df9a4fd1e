//! The flags for reading agencies' files.
