//! The HTML pages. Each is one document that loads nothing else, and they share a layout, a style
//! sheet and their pictures. The templates are in `report/templates`.

mod bar;
mod heat_map;
pub(crate) mod live;
mod report;

use std::fmt::Display;

use base64::{Engine, prelude::BASE64_STANDARD};
pub(crate) use report::render_report;
use ring::digest::{SHA256, digest};

use super::harmless;

const STYLE: &str = include_str!("../templates/style.css");

/// A Content-Security-Policy that allows these inline style sheets and nothing else. So a template
/// cannot use a `style` attribute, and whatever has a computed size is SVG.
fn styles_only(sheets: &[&str]) -> String {
    let sources = Vec::from_iter(sheets.iter().map(|sheet| hash_source(sheet))).join(" ");
    format!("default-src 'none'; base-uri 'none'; style-src {sources}")
}

/// How a policy names the inline style or script with this text.
fn hash_source(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())))
}

/// The templates escape markup. This escapes the characters that reorder a line.
fn finish(page: impl Display) -> String {
    page.to_string().lines().map(|line| harmless(line).into_owned() + "\n").collect()
}
