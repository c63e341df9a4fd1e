//! `exceed import`.
