//! Reads a norm from TOML. `docs/norms.md` describes the format.

use std::{collections::BTreeMap, fmt::Display, ops::Range, str::FromStr, sync::Arc};

use jiff::civil::Date;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Norm, Rule, Sourcing, Statistic};
use crate::{
    assess::{Percent, Period, limits},
    model::{self, Decimal, Error, Pollutant, Reason, Result, quoted},
};

const USUAL_YEAR_CAPTURE: Percent = Percent::whole(90);

/// Any scalar. Numbers are taken from the file's text, so they never pass through a float and
/// keep the decimals that they were written with.
type Scalar = Spanned<Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NormFields {
    name: Spanned<String>,
    #[serde(default)]
    title: String,
    #[serde(default)]
    source: String,
    #[serde(default)]
    note: String,
    applies_from: Option<Scalar>,
    sourcing: Option<Sourcing>,
    rounding: Option<Scalar>,
    capture: Option<Scalar>,
    year_capture: Option<Scalar>,
    #[serde(default)]
    micrograms_per_ppb: BTreeMap<String, Scalar>,
    #[serde(default)]
    rule: Vec<Spanned<RuleFields>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFields {
    pollutant: Scalar,
    period: Scalar,
    limit: Scalar,
    unit: Scalar,
    allowed: Option<Scalar>,
    statistic: Option<Scalar>,
    years: Option<Scalar>,
    #[serde(default)]
    indicative: bool,
    #[serde(default)]
    label: String,
    #[serde(default)]
    note: String,
    applies_from: Option<Scalar>,
    sourcing: Option<Sourcing>,
    rounding: Option<Scalar>,
    capture: Option<Scalar>,
    year_capture: Option<Scalar>,
}

impl FromStr for Norm {
    type Err = Error;

    /// An error starts with "line N: ".
    fn from_str(text: &str) -> Result<Self> {
        model::limits::check(text.len(), limits::NORM_BYTES, "bytes in a norm")?;
        let file = NormFile(text.trim_start_matches('\u{feff}'));
        let fields: NormFields = toml::from_str(file.0)
            .map_err(|error| file.fault(error.span().unwrap_or(0..0), error.message()))?;
        model::limits::check(fields.rule.len(), limits::RULES_PER_NORM, "rules in a norm")?;
        Ok(Self {
            name: file.name(&fields.name)?,
            rules: file.rules(&fields)?,
            factors: file.factors(&fields.micrograms_per_ppb)?,
            title: fields.title,
            source: fields.source,
            note: fields.note,
            text: file.0.to_owned(),
        })
    }
}

struct NormFile<'a>(&'a str);

impl NormFile<'_> {
    fn line(&self, span: Range<usize>) -> usize {
        self.0.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1
    }

    fn fault(&self, span: Range<usize>, message: impl Display) -> Error {
        // A message of the TOML parser may quote a key of the file as it stands.
        let message = message.to_string().replace(char::is_control, " ");
        Error::new(Reason::InvalidNorm, format!("line {}: {message}", self.line(span)))
    }

    /// Reads a string's content, or any other value as it is written.
    fn read<T, E: Display>(
        &self,
        field: &Scalar,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<T> {
        let parsed = match field.get_ref() {
            Value::String(text) => parse(text),
            _ => parse(&self.0[field.span()].replace('_', "")),
        };
        parsed.map_err(|error| self.fault(field.span(), error))
    }

    /// Reads a setting of a rule, which falls back on that of the norm.
    fn inherit<T, E: Display>(
        &self,
        [own, shared]: [&Option<Scalar>; 2],
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        // The norm's is checked even when every rule has its own.
        let [own, shared] = [own, shared].map(|field| Some(self.read(field.as_ref()?, &parse)));
        Ok(own.transpose()?.or(shared.transpose()?))
    }

    fn name(&self, name: &Spanned<String>) -> Result<String> {
        let text = name.get_ref();
        let fits = (1..=model::limits::NAME_BYTES).contains(&text.len());
        if fits && !text.contains(char::is_control) {
            return Ok(text.clone());
        }
        Err(self.fault(name.span(), format!("expected a short name, found {}", quoted(text))))
    }

    fn factors(&self, table: &BTreeMap<String, Scalar>) -> Result<BTreeMap<Pollutant, Decimal>> {
        let mut factors = BTreeMap::new();
        for (gas, field) in table {
            let gas: Pollutant = gas.parse().map_err(|error| self.fault(field.span(), error))?;
            if factors.insert(gas.clone(), self.read(field, positive)?).is_some() {
                return Err(self.fault(field.span(), format!("a second factor for {gas}")));
            }
        }
        Ok(factors)
    }

    fn rules(&self, norm: &NormFields) -> Result<Vec<Arc<Rule>>> {
        let mut rules: Vec<Arc<Rule>> = Vec::new();
        for fields in &norm.rule {
            let rule = self.rule(fields.get_ref(), norm)?;
            if let Some(twin) = rules.iter().position(|earlier| look_alike(earlier, &rule)) {
                let line = self.line(norm.rule[twin].span());
                let message = format!(
                    "this rule's results would look like those of the rule on line {line}; \
                     give one of them a label"
                );
                return Err(self.fault(fields.span(), message));
            }
            rules.push(Arc::new(rule));
        }
        if rules.is_empty() {
            return Err(self.fault(norm.name.span(), "a norm needs at least one [[rule]]"));
        }
        Ok(rules)
    }

    fn rule(&self, own: &RuleFields, norm: &NormFields) -> Result<Rule> {
        let period = self.read(&own.period, period)?;
        let (limit, limit_text, precision) = self.read(&own.limit, limit)?;
        let (allowed, statistic) = self.criterion(own, period)?;
        let rounding = |text: &str| rounding(text, precision);
        let capture = self.inherit([&own.capture, &norm.capture], str::parse)?;
        let year_capture = self.inherit([&own.year_capture, &norm.year_capture], str::parse)?;
        Ok(Rule {
            pollutant: self.read(&own.pollutant, str::parse)?,
            period,
            limit,
            limit_text,
            unit: self.read(&own.unit, str::parse)?,
            allowed,
            statistic,
            round_to: self
                .inherit([&own.rounding, &norm.rounding], rounding)?
                .unwrap_or(Some(precision)),
            capture: capture.unwrap_or(Percent::USUAL_CAPTURE),
            year_capture: year_capture.unwrap_or(USUAL_YEAR_CAPTURE),
            years: own.years.as_ref().map_or(Ok(1), |field| self.read(field, years))?,
            indicative: own.indicative,
            sourcing: own.sourcing.or(norm.sourcing),
            applies_from: self.inherit([&own.applies_from, &norm.applies_from], date)?,
            label: own.label.clone(),
            note: own.note.clone(),
        })
    }

    fn criterion(&self, rule: &RuleFields, period: Period) -> Result<(Option<u32>, Statistic)> {
        let one_a_year = "a year has one mean, so its rule takes no allowance or other statistic";
        let allowed = match (&rule.allowed, &rule.statistic) {
            (Some(_), Some(statistic)) => {
                let message = "a rule has either `allowed` or a `statistic`, not both";
                return Err(self.fault(statistic.span(), message));
            }
            (None, Some(field)) => {
                let statistic = self.read(field, str::parse)?;
                if period == Period::Year && statistic != Statistic::Mean {
                    return Err(self.fault(field.span(), one_a_year));
                }
                return Ok((None, statistic));
            }
            (Some(field), None) if period == Period::Year => {
                return Err(self.fault(field.span(), one_a_year));
            }
            (None, None) if period == Period::Year => return Ok((None, Statistic::Mean)),
            (Some(field), None) => self.read(field, allowance)?,
            (None, None) => 0,
        };
        Ok((Some(allowed), Statistic::NthHighest(allowed + 1)))
    }
}

/// Whether two rules agree in everything by which a result names its rule.
fn look_alike(a: &Rule, b: &Rule) -> bool {
    (&a.pollutant, a.period, a.limit, &a.unit) == (&b.pollutant, b.period, b.limit, &b.unit)
        && (a.allowed, a.statistic, &a.label) == (b.allowed, b.statistic, &b.label)
}

fn expected(what: &str, found: &str) -> String {
    format!("expected {what}, found {}", quoted(found))
}

fn period(text: &str) -> Result<Period, String> {
    // The command line spells periods with hyphens for spaces, and either will do here.
    let named = |period: &Period| period.as_str().replace(' ', "-") == text.replace(' ', "-");
    Period::AVERAGED.into_iter().find(named).ok_or_else(|| {
        let names = Period::AVERAGED.map(|period| quoted(period.as_str())).join(", ");
        expected(&format!("one of {names}"), text)
    })
}

/// The limit, its text, and the value of its last written place.
fn limit(text: &str) -> Result<(Decimal, String, Decimal), String> {
    let refusal = || expected("a limit in plain digits, such as 50 or 0.070", text);
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Err(refusal());
    }
    let limit: Decimal = text.parse().map_err(|_| refusal())?;
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let precision = Decimal::from_scaled(1, places as u32).map_err(|_| refusal())?;
    let shortest = limit.to_string();
    let (whole, fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    let text = if places == 0 { whole.to_owned() } else { format!("{whole}.{fraction:0<places$}") };
    Ok((limit, text, precision))
}

fn rounding(text: &str, precision: Decimal) -> Result<Option<Decimal>, String> {
    match text {
        "half-up" => Ok(Some(precision)),
        "none" => Ok(None),
        _ => positive(text)
            .map(Some)
            .map_err(|_| expected(r#""half-up", "none" or a step such as 10"#, text)),
    }
}

fn positive(text: &str) -> Result<Decimal, String> {
    let number = text.parse().ok().filter(|&number| number > Decimal::default());
    number.ok_or_else(|| expected("a number above 0", text))
}

fn allowance(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|&count| count <= 1_000_000);
    count.ok_or_else(|| expected("a whole number from 0 to 1000000", text))
}

fn years(text: &str) -> Result<u8, String> {
    text.parse().ok().filter(|years| [1, 3].contains(years)).ok_or_else(|| expected("1 or 3", text))
}

fn date(text: &str) -> Result<Date, String> {
    text.parse().map_err(|_| expected("a date such as 2030-01-01", text))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "name = 'mine'\n[[rule]]\npollutant = 'pm10'\nunit = 'ug/m3'\n";

    fn rule(rest: &str) -> Arc<Rule> {
        format!("{HEAD}{rest}").parse::<Norm>().unwrap().rules.remove(0)
    }

    #[test]
    fn a_limit_keeps_the_decimals_it_was_written_with() {
        for (written, text, step) in [
            ("50", "50", "1"),
            ("9.0", "9.0", "0.1"),
            ("0.070", "0.070", "0.001"),
            ("'.50'", "0.50", "0.01"),
            ("1_000", "1000", "1"),
        ] {
            let rule = rule(&format!("period = 'day'\nlimit = {written} # a comment"));
            assert_eq!((&*rule.limit_text, &*rule.round_to.unwrap().to_string()), (text, step));
        }
    }

    #[test]
    fn a_rule_inherits_from_its_norm_and_may_differ() {
        let head = HEAD.replace("[[", "rounding = 'none'\ncapture = 50\nsourcing = 'B'\n[[");
        let norm: Norm =
            format!("{head}period = '15-minutes'\nlimit = 5\ncapture = 66.7").parse().unwrap();
        let rule = &norm.rules[0];
        assert_eq!((rule.round_to, rule.sourcing), (None, Some(Sourcing::B)));
        assert_eq!((rule.capture.to_string(), rule.allowed), ("66.7".to_owned(), Some(0)));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = format!("\u{feff}{HEAD}period = 'day'\nlimit = 9.0\n").replace('\n', "\r\n");
        assert_eq!(text.parse::<Norm>().unwrap().rules[0].limit_text, "9.0");
    }

    #[test]
    fn every_fault_names_its_line() {
        let twin = format!("period = 'day'\nlimit = 5\n{}period = 'day'\nlimit = 5.0", &HEAD[14..]);
        for (rest, start) in [
            ("period = 'week'\nlimit = 5", "line 5: expected one of \"15 minutes\""),
            ("period = 'day'\nlimit = -5", "line 6: expected a limit in plain digits"),
            ("period = 'day'\nlimit = 5e1", "line 6: expected a limit in plain digits"),
            ("period = 'day'\nlimit = 0.1234567891", "line 6: expected a limit"),
            ("period = 'day'\nlimit = 5,5", "line 6: "),
            ("period = 'day'\nlimit = 5\nalowed = 3", "line 7: unknown field `alowed`"),
            ("period = 'day'\nlimit = 5\nallowed = 3.5", "line 7: expected a whole number"),
            ("period = 'day'\nlimit = 5\nallowed = 3\nstatistic = 'mean'", "line 8: a rule has"),
            ("period = 'year'\nlimit = 5\nallowed = 3", "line 7: a year has one mean"),
            ("period = 'day'\nlimit = 5\nyears = 2", "line 7: expected 1 or 3"),
            ("period = 'day'\nlimit = 5\ncapture = 101", "line 7: expected a percentage"),
            ("period = 'day'\nlimit = 5\nrounding = 0", "line 7: expected \"half-up\""),
            ("period = 'day'\nlimit = 5\n[micrograms_per_ppb]\nNO2 = 0", "line 8: expected a"),
            ("period = 'day'", "line 2: missing field `limit`"),
            (&twin, "line 7: this rule's results would look like those of the rule on line 2"),
        ] {
            let error = format!("{HEAD}{rest}").parse::<Norm>().unwrap_err();
            assert_eq!(error.reason(), Reason::InvalidNorm);
            assert!(error.to_string().starts_with(start), "{rest}: {error}");
        }
    }
}
