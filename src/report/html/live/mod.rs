//! The live page: the network's status, and one station's.
//!
//! The server renders every view whole. The script only fetches the same address again and puts
//! its `<main>` in place of the old one, so the page also works without the script.

mod overview;
mod plot;
mod standing;
mod station;
mod view;

use std::sync::{Arc, LazyLock};

use askama::Template;
use jiff::Timestamp;
pub(crate) use overview::render_overview;
pub(crate) use plot::plotted_since;
pub(crate) use standing::station_of;
pub(crate) use station::{SeriesDetail, render_station};
pub(crate) use view::View;

use super::{STYLE, finish, hash_source, styles_only};
use crate::assess::{Norm, catalogue};

const LIVE_STYLE: &str = include_str!("../../templates/live/style.css");
const SCRIPT: &str = include_str!("../../templates/live/refresh.js");
const REFRESH_SECONDS: u8 = 15;

/// The Content-Security-Policy that must be sent with every view.
pub(crate) static LIVE_POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "{}; script-src {}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'",
        styles_only(&[STYLE, LIVE_STYLE]),
        hash_source(SCRIPT)
    )
});

/// What every view is rendered from.
pub(crate) struct LivePage<'a> {
    pub(crate) view: &'a View,
    /// Those of `serve --norm`.
    pub(crate) served: &'a [Arc<Norm>],
    /// Those that the view shows. There are none if none is served and none was picked.
    pub(crate) norms: &'a [Arc<Norm>],
    pub(crate) now: Timestamp,
}

impl LivePage<'_> {
    /// For the picker: the served norms, then the rest of the catalogue.
    fn choices(&self) -> Vec<&Norm> {
        let is_served = |norm: &Norm| self.served.iter().any(|it| it.name == norm.name);
        let others = catalogue().iter().filter(|norm| !is_served(norm));
        self.served.iter().chain(others).map(|norm| &**norm).collect()
    }

    fn is_picked(&self, norm: &Norm) -> bool {
        !self.view.norm.is_empty() && self.norms.iter().any(|it| it.name == norm.name)
    }

    fn norm_names(&self) -> String {
        names(self.norms)
    }

    fn served_names(&self) -> String {
        names(self.served)
    }

    fn as_of(&self) -> String {
        self.now.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
    }
}

fn names(norms: &[Arc<Norm>]) -> String {
    Vec::from_iter(norms.iter().map(|norm| &*norm.name)).join(", ")
}

/// Why there is no status to show.
pub(crate) enum Notice<'a> {
    /// The caller may read no series. `address` is the one that the browser used.
    ConnectSensor {
        address: &'a str,
        has_tokens: bool,
    },
    ChooseNorm,
    /// There are series, but none of a pollutant that the norms have a rule for.
    NoRule,
    UnknownStation,
}

#[derive(Template)]
#[template(path = "live/notice.html")]
struct NoticePage<'a> {
    page: &'a LivePage<'a>,
    notice: Notice<'a>,
}

pub(crate) fn render_notice(page: &LivePage, notice: Notice) -> String {
    finish(NoticePage { page, notice })
}
