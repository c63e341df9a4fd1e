//! What headings and labels mean. Every word here is as [`fold`] leaves it.

use unicode_normalization::UnicodeNormalization;

use crate::model::limits::NAME_BYTES;

/// Lower-case letters and digits without accents, and nothing else.
pub(crate) fn fold(text: &str) -> String {
    let letters = text.nfkd().flat_map(char::to_lowercase).filter(|c| c.is_alphanumeric());
    letters.map(|c| if c == 'ł' { 'l' } else { c }).collect()
}

/// The folded words of a text.
pub(crate) fn split(text: &str) -> impl Iterator<Item = String> + Clone {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(fold)
}

/// A name from a file in one spelling: composed accents, and single spaces for any gap.
pub(crate) fn normalize(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").nfc().collect()
}

/// `text`, or if a name may not be so long, its start and a checksum that keeps it distinct.
pub(crate) fn shortened(text: &str) -> String {
    if text.len() <= NAME_BYTES {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(NAME_BYTES - 9)];
    format!("{start}~{:08x}", crc32fast::hash(text.as_bytes()))
}

/// A list of words parted by spaces. Where one of several columns is chosen, the earlier word wins.
#[derive(Clone, Copy)]
pub(crate) struct Words(pub(crate) &'static str);

impl Words {
    pub(crate) fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_ascii_whitespace()
    }

    pub(crate) fn has(self, folded: &str) -> bool {
        self.iter().any(|word| word == folded)
    }
}

pub(crate) const STATION: Words = Words(
    "airqualitystationeoicode stationeoicode eoicode kodstacji stationcode stationscode
     codestation sitecode codesite stationid siteid aqsid locationid idstacji station site stacja
     airqualitystation stationnumber stationno sitenumber sitenum stationname stationsname
     sitename nomsite nazwastacji localsitename monitoringstation monitoringsite messstation
     messstelle estacion stazione samplingpoint samplingpointid sensorid sensorindex deviceid
     monitorid locationname",
);
/// These name a station only over a column of text: a wide table may have a station called "City".
pub(crate) const STATION_IF_TEXT: Words =
    Words("code location lokalizacja sensor device monitor name nazwa place city miasto town id");
pub(crate) const INSTRUMENT: Words =
    Words("poc samplingpoint sensorsid sensorid instrumentid instrument deviceid monitorid");
pub(crate) const POLLUTANT: Words = Words(
    "pollutant airpollutant pollutantname species specie parametername parameter wskaznik
     zanieczyszczenie substancja parametr component komponente schadstoff polluant contaminante
     inquinante pollutantid pollutantcode airpollutantcode variable measurand substance analyte
     compound idparam paramid parameterid magnitud",
);
pub(crate) const VALUE: Words = Words(
    "value valuenumeric concentration samplemeasurement arithmeticmean rawconc rawconcentration
     conc wartosc stezenie wynik pomiar measurement measuredvalue reading result wert messwert
     valeur valor valore values val level mean average avg dailymean hourlymean pollutantavg
     median data",
);
pub(crate) const UNIT: Words = Words(
    "unit units unitofmeasurement unitsofmeasure unitofmeasure concunit uom jednostka
     jednostkamiary einheit unite unidad",
);
pub(crate) const STEP: Words =
    Words("averagingtime averagingperiod aggtype aggregation czasusredniania duration resolution");
pub(crate) const ZONE: Words =
    Words("timezone tz utcoffset gmtoffset tzoffset strefaczasowa zeitzone");
/// Over such a column 1 and "yes" mean valid.
pub(crate) const VALIDITY: Words = Words(
    "validity valuevalidity valid isvalid validityflag validflag waznosc wazny poprawny validite",
);
/// Over such a column 1 and "yes" mean invalid.
pub(crate) const INVALIDITY: Words =
    Words("invalid isinvalid invalidflag exclude excluded isexcluded rejected discard discarded");
pub(crate) const FLAG: Words = Words(
    "flag flags flaga status qc qcname qcflag qa qaflag quality qualityflag qualitycode dataflag
     datastatus statuscode validation qccode qastatus qcstatus",
);
/// How much of its interval a reading covers.
pub(crate) const COVERAGE: Words = Words(
    "coverage coveragepct coveragepercent datacoverage datacapture capture capturepct completeness
     percentcomplete observationpercent availability percentvalid pokrycie kompletnosc",
);
/// Numbers that describe a row or a station and are no readings.
pub(crate) const DESCRIPTIVE: Words = Words(
    "nr lp id index idx row rowid record recordid entryid objectid unnamed0 lat latitude lon lng
     long longitude sitelatitude sitelongitude alt altitude elevation easting northing
     szerokoscgeograficzna dlugoscgeograficzna week weekday dayofweek dayofyear doy quarter season
     count verification datacapture coverage remarks remark comment comments note notes uwagi
     kodstanowiska sitetype zone region agglomeration localauthority",
);
/// Descriptive in a long table, but in a wide one these could be stations.
pub(crate) const DESCRIPTIVE_IF_LONG: Words = Words("x y z n code location sensor device monitor");
pub(crate) const METHOD: Words = Words(
    "a b atm cf cf1 alt env standard raw corrected calibrated cal ref reference sensor teom fdms
     bam fidas gravimetric indoor outdoor inside outside uncorrected",
);
pub(crate) const WEATHER: Words = Words(
    "t temp temperature temperatura airtemp rh humidity relativehumidity wilgotnosc pres pressure
     cisnienie ws wd windspeed winddirection rain precipitation dewp dewpoint aqi",
);
/// The label of a row that sums up the rows above it.
pub(crate) const SUMMARY: Words = Words(
    "total totals grandtotal subtotal sum mean average avg median min minimum max maximum count
     stdev std suma razem ogolem srednia minimalna maksymalna maksimum summe mittelwert",
);

pub(crate) const YEAR: Words = Words("year yr yyyy rok jahr ano anno annee");
pub(crate) const MONTH: Words = Words("month mon mo mm miesiac monat mes mese mois");
pub(crate) const DAY: Words = Words("day dy dd dzien tag dia giorno jour");
pub(crate) const HOUR: Words = Words("hour hr hh h godzina godz stunde hora ora heure");
pub(crate) const MINUTE: Words = Words("minute minutes min mi minuta");
pub(crate) const SECOND: Words = Words("second seconds sec ss sekunda");
