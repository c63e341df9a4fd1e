//! What headings and labels mean. Every word here is as [`fold`] leaves it.

use unicode_normalization::UnicodeNormalization;

use super::stamp;
use crate::model::Stamps;

/// Lower-case letters and digits without accents, and nothing else.
pub(super) fn fold(text: &str) -> String {
    let letters = text.nfkd().flat_map(char::to_lowercase).filter(|c| c.is_alphanumeric());
    letters.map(|c| if c == 'ł' { 'l' } else { c }).collect()
}

/// A name from a file in one spelling: composed accents, and single spaces for any gap.
pub(super) fn tidy(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").nfc().collect()
}

/// A list of words parted by spaces. Where one of several columns is chosen, the earlier word wins.
#[derive(Clone, Copy)]
pub(super) struct Words(pub(super) &'static str);

impl Words {
    pub(super) fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_ascii_whitespace()
    }

    pub(super) fn has(self, folded: &str) -> bool {
        self.iter().any(|word| word == folded)
    }
}

pub(super) const STATION: Words = Words(
    "airqualitystationeoicode stationeoicode eoicode kodstacji stationcode stationscode
     codestation sitecode codesite stationid siteid aqsid locationid idstacji station site stacja
     airqualitystation stationnumber stationno sitenumber sitenum stationname stationsname
     sitename nomsite nazwastacji localsitename monitoringstation monitoringsite messstation
     messstelle estacion stazione samplingpoint samplingpointid sensorid sensorindex deviceid
     monitorid locationname",
);
/// These name a station only over a column of text: a wide table may have a station called "City".
pub(super) const STATION_IF_TEXT: Words =
    Words("code location lokalizacja sensor device monitor name nazwa place city miasto town id");
pub(super) const INSTRUMENT: Words =
    Words("poc samplingpoint sensorsid sensorid instrumentid instrument deviceid monitorid");
pub(super) const POLLUTANT: Words = Words(
    "pollutant airpollutant pollutantname species specie parametername parameter wskaznik
     zanieczyszczenie substancja parametr component komponente schadstoff polluant contaminante
     inquinante pollutantid pollutantcode airpollutantcode variable measurand substance",
);
pub(super) const VALUE: Words = Words(
    "value valuenumeric concentration samplemeasurement arithmeticmean rawconc rawconcentration
     conc wartosc stezenie wynik pomiar measurement measuredvalue reading result wert messwert
     valeur valor valore values val level mean average avg dailymean hourlymean pollutantavg
     median data",
);
pub(super) const UNIT: Words = Words(
    "unit units unitofmeasurement unitsofmeasure unitofmeasure concunit uom jednostka
     jednostkamiary einheit unite unidad",
);
pub(super) const STEP: Words =
    Words("averagingtime averagingperiod aggtype aggregation czasusredniania duration resolution");
pub(super) const ZONE: Words = Words("timezone tz utcoffset strefaczasowa");
/// Over such a column 1 and "yes" mean valid.
pub(super) const VALIDITY: Words = Words(
    "validity valuevalidity valid isvalid validityflag validflag waznosc wazny poprawny validite",
);
/// Over such a column 1 and "yes" mean invalid.
pub(super) const INVALIDITY: Words = Words("invalid isinvalid invalidflag");
pub(super) const FLAG: Words = Words(
    "flag flags flaga status qc qcname qcflag qa qaflag quality qualityflag qualitycode dataflag
     datastatus statuscode validation",
);
/// Numbers that describe a row or a station and are no readings.
pub(super) const DESCRIPTIVE: Words = Words(
    "nr lp id index idx row rowid record recordid entryid objectid unnamed0 lat latitude lon lng
     long longitude sitelatitude sitelongitude alt altitude elevation easting northing
     szerokoscgeograficzna dlugoscgeograficzna week weekday dayofweek dayofyear doy quarter season
     count verification datacapture coverage remarks remark comment comments note notes uwagi
     kodstanowiska sitetype zone region agglomeration localauthority",
);
/// Descriptive in a long table, but in a wide one these could be stations.
pub(super) const DESCRIPTIVE_IF_LONG: Words = Words("x y z n code location sensor device monitor");
pub(super) const METHOD: Words = Words(
    "a b atm cf cf1 alt env standard raw corrected calibrated cal ref reference sensor teom fdms
     bam fidas gravimetric indoor outdoor",
);
pub(super) const WEATHER: Words = Words(
    "t temp temperature temperatura airtemp rh humidity relativehumidity wilgotnosc pres pressure
     cisnienie ws wd windspeed winddirection rain precipitation dewp dewpoint aqi",
);
/// The label of a row that sums up the rows above it.
pub(super) const SUMMARY: Words = Words(
    "total totals grandtotal subtotal sum mean average avg median min minimum max maximum count
     stdev std suma razem ogolem srednia minimalna maksymalna maksimum summe mittelwert",
);

pub(super) const YEAR: Words = Words("year yr yyyy rok jahr ano anno annee");
pub(super) const MONTH: Words = Words("month mon mo mm miesiac monat mes mese mois");
pub(super) const DAY: Words = Words("day dy dd dzien tag dia giorno jour");
pub(super) const HOUR: Words = Words("hour hr hh h godzina godz stunde hora ora heure");
pub(super) const MINUTE: Words = Words("minute minutes min mi minuta");
pub(super) const SECOND: Words = Words("second seconds sec ss sekunda");

const TIME: Words = Words(
    "timestamp datetime date time datum data czas dzien godzina godz day hour hr uhrzeit zeitpunkt
     zeit fecha hora heure ora epoch unix period when dt ts",
);
const START: Words = Words("beginning begin starting start from poczatek od von debut");
const END: Words = Words("ending end until to koniec do bis fin");
const UNIVERSAL: Words = Words("utc gmt");
const LOCAL: Words = Words("local lokalny lst lt");
const BESIDE_TIME: Words = Words(
    "measurement measured reading sampling sample observation observed recorded interval pomiaru
     stamp seconds millis iso cest cet and of at ms de i s",
);

/// What the heading of a time column says about it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct TimeHeading {
    pub(super) edge: Option<Stamps>,
    pub(super) is_local: bool,
    /// Seconds ahead of UTC.
    pub(super) offset: Option<i32>,
}

impl TimeHeading {
    /// Takes a heading that is made of words about time alone, so not "Date of last change".
    pub(super) fn parse(heading: &str) -> Option<Self> {
        let (name, aside) = heading.split_once(['(', '[']).unwrap_or((heading, ""));
        let mut found = Self { offset: offset_in(heading), ..Self::default() };
        let name = fold(name.split('+').next()?);
        let (mut rest, mut is_time) = (name.as_str(), false);
        while !rest.is_empty() {
            let lists = [TIME, START, END, UNIVERSAL, LOCAL, BESIDE_TIME];
            let words = lists.into_iter().flat_map(Words::iter);
            let word = words.filter(|word| rest.starts_with(word)).max_by_key(|word| word.len())?;
            is_time |= !BESIDE_TIME.has(word);
            found.note(word);
            rest = &rest[word.len()..];
        }
        aside.split(|c: char| !c.is_alphanumeric()).for_each(|word| found.note(&fold(word)));
        is_time.then_some(found)
    }

    fn note(&mut self, word: &str) {
        self.is_local |= LOCAL.has(word);
        if START.has(word) {
            self.edge = Some(Stamps::Start);
        } else if END.has(word) {
            self.edge = Some(Stamps::End);
        } else if UNIVERSAL.has(word) {
            self.offset.get_or_insert(0);
        }
    }
}

/// The offset that a text such as "Time (UTC+1)" or "All data GMT" names. "CET" does not count,
/// since people also write it for a clock with summer time.
pub(super) fn offset_in(text: &str) -> Option<i32> {
    let text = text.replace(" +", "+").replace("+ ", "+").replace("C -", "C-");
    let mut words = text.split([' ', '(', ')', '[', ']', ',', ';', '_']);
    stamp::parse_offset(words.find(|word| word.starts_with("UTC") || word.starts_with("GMT"))?)
}
