//! Which view of the live page an address names.

use crate::model::{Error, Reason, Result, limits, quoted};

/// What the overview can be narrowed to, worst first: the states, and `silent`.
pub(super) const CONDITIONS: [&str; 6] = ["alert", "failed", "at-risk", "unknown", "silent", "ok"];

/// The parameters of the address. An empty text is one that was not given.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct View {
    pub(crate) norm: String,
    pub(crate) station: String,
    pub(super) filter: String,
    /// One of [`CONDITIONS`].
    pub(super) state: &'static str,
    /// From 0, though an address counts from 1.
    pub(super) page: usize,
}

impl View {
    pub(crate) fn parse(query: &str) -> Result<Self> {
        let mut view = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).filter(|it| !it.1.is_empty())
        {
            let expected = |what: &str| {
                let message = format!("expected {what} for {name}, found {}", quoted(&value));
                Error::new(Reason::InvalidRequest, message)
            };
            match &*name {
                "norm" => view.norm = value.into_owned(),
                "station" => view.station = value.into_owned(),
                "filter" if value.chars().count() > limits::NAME_BYTES => {
                    return Err(expected(&format!("at most {} characters", limits::NAME_BYTES)));
                }
                "filter" => view.filter = value.into_owned(),
                "state" => {
                    let known = CONDITIONS.into_iter().find(|it| *it == value);
                    view.state = known.ok_or_else(|| expected(&CONDITIONS.join(", ")))?;
                }
                "page" => {
                    let page = value.parse().ok().and_then(|page: usize| page.checked_sub(1));
                    view.page = page.ok_or_else(|| expected("a number from 1"))?;
                }
                _ => {}
            }
        }
        Ok(view)
    }

    /// Relative to the page, so that it also holds under a proxy's prefix.
    fn link(&self) -> String {
        let page = if self.page == 0 { String::new() } else { (self.page + 1).to_string() };
        let all = [
            ("norm", &*self.norm),
            ("station", &self.station),
            ("filter", &self.filter),
            ("state", self.state),
            ("page", &page),
        ];
        let mut link = form_urlencoded::Serializer::for_suffix("?".to_owned(), 1);
        link.extend_pairs(all.into_iter().filter(|(_, value)| !value.is_empty())).finish()
    }

    pub(super) fn link_to_norm(&self, norm: &str) -> String {
        Self { norm: norm.to_owned(), ..Self::default() }.link()
    }

    /// With no name, the whole network.
    pub(super) fn link_to_station(&self, station: &str) -> String {
        Self { norm: self.norm.clone(), station: station.to_owned(), ..Self::default() }.link()
    }

    pub(super) fn link_to_state(&self, state: &'static str) -> String {
        Self { state, page: 0, ..self.clone() }.link()
    }

    pub(super) fn link_to_page(&self, page: usize) -> String {
        Self { page, ..self.clone() }.link()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_back_to_its_view() {
        let text = || "a&b=c #ż+%20\"".to_owned();
        let view = View { norm: text(), station: text(), filter: text(), state: "silent", page: 2 };
        assert_eq!(View::parse(&view.link()[1..]).unwrap(), view);
        assert_eq!(View::default().link(), "?");
    }
}
