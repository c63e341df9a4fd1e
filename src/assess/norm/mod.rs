//! Norms: the limits of one law or guideline, and the files that state them.

mod catalogue;
mod file;
mod keys;
mod options;
mod rule;
mod rule_reader;
mod statistic;

pub(crate) use catalogue::{NormChoice, catalogue, find_norm};
pub(crate) use options::{RuleKind, RuleOptions};
pub(crate) use rule::{Norm, Rule, Sourcing};
pub(crate) use statistic::Statistic;
