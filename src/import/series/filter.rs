//! `--pollutant` and `--station`: each selects where a table names such things, and else declares.

use crate::{
    import::{
        error::{ReadError, Result, listed},
        layout::{heading::Heading, keys::RowGroup, value_columns::ValueColumn},
        options::ReadOptions,
        text::words::fold,
    },
    model::{Pollutant, quoted},
};

pub(crate) struct SeriesFilter<'a> {
    options: &'a ReadOptions,
    names_pollutants: bool,
    names_stations: bool,
    /// Maxima of the wanted pollutant are taken only from a table that has nothing else of it.
    takes_maxima: bool,
}

impl<'a> SeriesFilter<'a> {
    /// Refuses options that leave nothing of the table.
    pub(crate) fn new(
        groups: &[RowGroup],
        channels: &[ValueColumn],
        options: &'a ReadOptions,
    ) -> Result<Self> {
        let pairs = || groups.iter().flat_map(|group| channels.iter().map(move |it| (group, it)));
        // Columns such as "T" and "RH" are told apart by their headings, unless one was picked.
        let is_named = |it: &ValueColumn| {
            it.pollutant.is_some() && (!it.is_unidentified || channels.len() > 1)
        };
        let mut selection = Self {
            options,
            takes_maxima: false,
            names_pollutants: pairs().any(|(group, it)| group.pollutant.is_some() || is_named(it)),
            names_stations: pairs().any(|(group, it)| own_station(group, it).is_some()),
        };
        selection.takes_maxima = !pairs().any(|(group, it)| selection.takes(group, it));
        if groups.is_empty() || pairs().any(|(group, it)| selection.takes(group, it)) {
            return Ok(selection);
        }
        let at_station = || pairs().filter(|(group, it)| selection.takes_station(group, it));
        let message = match (&options.station, &options.pollutant) {
            (_, Some(wanted)) if at_station().next().is_some() => {
                let found = listed(at_station().filter_map(|(group, it)| {
                    it.other_quantity.as_deref().or(own_pollutant(group, it).map(Pollutant::as_str))
                }));
                format!(
                    "--pollutant {} is not among its pollutants: {found}",
                    quoted(wanted.as_str())
                )
            }
            (wanted, _) => {
                let found = listed(pairs().filter_map(|(group, it)| own_station(group, it)));
                format!(
                    "--station {} is not among its stations: {found}",
                    quoted(wanted.as_deref().unwrap_or_default())
                )
            }
        };
        Err(ReadError::NotSelected(message))
    }

    pub(crate) fn takes(&self, group: &RowGroup, channel: &ValueColumn) -> bool {
        let wanted = self.options.pollutant.as_ref().filter(|_| self.names_pollutants);
        let own = own_pollutant(group, channel).map(Pollutant::as_str);
        let is_its_maximum =
            |own| wanted.is_some() && Heading::parse(own).maximum_of.as_ref() == wanted;
        let is_known = |it: &Pollutant| Pollutant::known(it.as_str()).is_some();
        let would_relabel =
            channel.other_quantity.as_ref().zip(self.options.pollutant.as_ref()).is_some_and(
                |(heading, declared)| {
                    is_known(declared)
                        && Heading::parse(heading).in_other_language().as_ref() != Some(declared)
                },
            );
        let fits = (is_wanted(own, wanted.map(Pollutant::as_str)) && !would_relabel)
            || (self.takes_maxima && own.is_some_and(is_its_maximum));
        fits && self.takes_station(group, channel)
    }

    fn takes_station(&self, group: &RowGroup, channel: &ValueColumn) -> bool {
        let wanted = self.options.station.as_deref().filter(|_| self.names_stations);
        is_wanted(own_station(group, channel), wanted)
    }

    pub(crate) fn pollutant<'b>(
        &'b self,
        group: &'b RowGroup,
        channel: &'b ValueColumn,
    ) -> Option<&'b Pollutant> {
        let declared = self.options.pollutant.as_ref().filter(|_| !self.names_pollutants);
        declared.or(own_pollutant(group, channel))
    }

    pub(crate) fn station<'b>(
        &'b self,
        group: &'b RowGroup,
        channel: &'b ValueColumn,
    ) -> Option<&'b str> {
        own_station(group, channel).or(self.options.station.as_deref())
    }
}

/// A row that lacks its key is taken, so that it is refused and not lost.
fn is_wanted(own: Option<&str>, wanted: Option<&str>) -> bool {
    own.zip(wanted).is_none_or(|(own, wanted)| fold(own) == fold(wanted))
}

fn own_pollutant<'a>(group: &'a RowGroup, channel: &'a ValueColumn) -> Option<&'a Pollutant> {
    channel.pollutant.as_ref().or(group.pollutant.as_ref())
}

fn own_station<'a>(group: &'a RowGroup, channel: &'a ValueColumn) -> Option<&'a str> {
    group.station.as_deref().or(channel.station.as_deref())
}
