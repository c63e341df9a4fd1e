//! Norms: the limits of one law or guideline, and the files that state them.

mod catalogue;
mod file;
mod rule;

pub(crate) use catalogue::{NormChoice, catalogue, find_norm};
pub(crate) use rule::{Norm, Rule, Sourcing, Statistic};
