//! Reading agencies' files.
