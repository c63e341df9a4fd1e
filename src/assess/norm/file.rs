//! Reads a norm from TOML. `docs/norms.md` describes the format.

use std::{collections::BTreeMap, sync::Arc};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    Norm, Rule,
    keys::{NormKeys, expected, fault, positive},
    options,
    rule_reader::{self, OWN_KEYS, SHARED_KEYS},
};
use crate::{
    assess::limits,
    model::{self, Decimal, Pollutant, Result},
};

const FACTORS: &str = "micrograms_per_ppb";
const NORM_KEYS: [&str; 7] = ["name", "title", "source", "note", "extends", FACTORS, "rule"];

/// Finds the text of the norm that a file extends.
pub(super) type NormLookup = fn(&str) -> Result<&'static str>;

/// An error starts with "line N: ".
pub(super) fn read(text: &str, lookup: NormLookup) -> Result<Norm> {
    model::limits::check(text.len(), limits::NORM_BYTES, "bytes in a norm")?;
    let text = text.trim_start_matches('\u{feff}');
    let NormFile { top, factors, rules: tables } = NormFile::parse(text, lookup)?;
    model::limits::check(tables.len(), limits::RULES_PER_NORM, "rules in a norm")?;
    let name = top.require("name", name)?;
    rule_reader::check_shared(&top)?;
    let mut rules: Vec<Arc<Rule>> = Vec::new();
    for table in &tables {
        let mut keys = table.clone();
        keys.inherit(&top, |key| SHARED_KEYS.contains(&key));
        let rule = rule_reader::read(&keys)?;
        if let Some(twin) = rules.iter().position(|earlier| look_alike(earlier, &rule)) {
            let message = format!(
                "this rule's results would look like those of the rule on line {}; \
                 give one of them a label",
                tables[twin].line
            );
            let is_extension = top.has("extends");
            let advice = if is_extension {
                ", or change an inherited rule with `override = true`"
            } else {
                ""
            };
            return Err(fault(table.line, message + advice));
        }
        rules.push(Arc::new(rule));
    }
    if rules.is_empty() {
        return Err(top.fault("name", "a norm needs at least one [[rule]]"));
    }
    let [title, source, note] = ["title", "source", "note"].map(|key| top.text(key));
    Ok(Norm { name, title, source, note, factors, rules, text: text.to_owned() })
}

/// The tables of a file, with those that it inherits.
#[derive(Default)]
struct NormFile {
    top: NormKeys,
    factors: BTreeMap<Pollutant, Decimal>,
    rules: Vec<NormKeys>,
}

impl NormFile {
    fn parse(text: &str, lookup: NormLookup) -> Result<Self> {
        let lines = NumberedText::new(text);
        let root = DeTable::parse(text).map_err(|error| {
            fault(lines.line(error.span().map_or(0, |span| span.start)), error.message())
        })?;
        let mut root = root.into_inner();
        let (factors, rules) = (root.remove(FACTORS), root.remove("rule"));
        let mut top = lines.keys(1, &root)?;
        top.check_known(&[&NORM_KEYS, &SHARED_KEYS])?;

        let mut file = Self::default();
        if let Some(parent) = top.get("extends", lookup)? {
            let line = top.entries["extends"].1;
            file = Self::parse(parent, lookup)?;
            file.rules = file.rules.into_iter().map(|rule| rule.moved_to(line)).collect();
            top.inherit(&file.top.clone().moved_to(line), |key| SHARED_KEYS.contains(&key));
        }
        if let Some(factors) = &factors {
            file.factors.extend(read_factors(&lines.table(factors, "[micrograms_per_ppb]")?)?);
        }
        let inherited = file.rules.len();
        let rules = rules.as_ref().map_or(&[][..], |rules| match rules.get_ref() {
            DeValue::Array(rules) => rules,
            _ => std::slice::from_ref(rules),
        });
        for rule in rules {
            let keys = lines.table(rule, "[[rule]]")?;
            keys.check_known(&[&OWN_KEYS, &SHARED_KEYS[..5], &options::KEYS])?;
            if keys.flag("override")? {
                override_rule(&mut file.rules[..inherited], keys)?;
            } else {
                file.rules.push(keys);
            }
        }
        Ok(Self { top, ..file })
    }
}

/// Lays `keys` over the inherited rule of their pollutant and period. A label picks among several,
/// and an empty value takes a key away.
fn override_rule(inherited: &mut [NormKeys], mut keys: NormKeys) -> Result<()> {
    let subject = |keys: &NormKeys| -> Result<(Pollutant, _)> {
        Ok((keys.require("pollutant", str::parse)?, keys.require("period", rule_reader::period)?))
    };
    let wanted = subject(&keys)?;
    let mut found: Vec<_> =
        inherited.iter_mut().filter(|rule| subject(rule).is_ok_and(|it| it == wanted)).collect();
    let labels: Vec<String> = found.iter().map(|rule| model::quoted(&rule.text("label"))).collect();
    if found.len() > 1 {
        found.retain(|rule| rule.text("label") == keys.text("label"));
    }
    let [parent] = &mut found[..] else {
        let (pollutant, period) = wanted;
        let message = if labels.is_empty() {
            format!("no inherited rule is for {pollutant} and the period {period}")
        } else {
            format!("several inherited rules fit; give the `label` of one: {}", labels.join(", "))
        };
        return Err(keys.fault("override", message));
    };
    // An allowance and a statistic exclude each other, so either takes the place of both.
    let is_criterion = |key: &str| key == "allowed" || key == "statistic";
    let has_criterion = keys.entries.keys().any(|key| is_criterion(key));
    keys.inherit(&parent.clone().moved_to(keys.line), |key| !(has_criterion && is_criterion(key)));
    keys.entries.retain(|_, (text, _)| !text.is_empty());
    **parent = keys;
    Ok(())
}

fn read_factors(keys: &NormKeys) -> Result<BTreeMap<Pollutant, Decimal>> {
    let mut factors = BTreeMap::new();
    for key in keys.entries.keys() {
        let gas: Pollutant = key.parse().map_err(|error| keys.fault(key, error))?;
        if factors.insert(gas.clone(), keys.require(key, positive)?).is_some() {
            return Err(keys.fault(key, format!("a second factor for {gas}")));
        }
    }
    Ok(factors)
}

struct NumberedText<'a> {
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> NumberedText<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }

    fn table(&self, value: &Spanned<DeValue<'_>>, header: &str) -> Result<NormKeys> {
        let line = self.line(value.span().start);
        let table = value.get_ref().as_table();
        self.keys(line, table.ok_or_else(|| fault(line, format!("expected a table, {header}")))?)
    }

    /// A string gives its content, and any other value its text as it is written.
    fn keys(&self, line: usize, table: &DeTable<'_>) -> Result<NormKeys> {
        let entries = table.iter().map(|(key, value)| {
            let (line, key) = (self.line(key.span().start), key.get_ref().to_string());
            let text = match value.get_ref() {
                DeValue::String(text) => text.to_string(),
                DeValue::Array(_) | DeValue::Table(_) => {
                    return Err(fault(line, format!("`{key}` cannot be a list or a table")));
                }
                _ => self.text[value.span()].replace('_', ""),
            };
            Ok((key, (text, line)))
        });
        Ok(NormKeys { line, entries: entries.collect::<Result<_>>()? })
    }
}

fn name(text: &str) -> Result<String, String> {
    let fits = (1..=model::limits::NAME_BYTES).contains(&text.len());
    let name = (fits && !text.contains(char::is_control)).then(|| text.to_owned());
    name.ok_or_else(|| expected("a short name", text))
}

/// Whether two rules agree in everything by which a result names its rule.
fn look_alike(a: &Rule, b: &Rule) -> bool {
    (&a.pollutant, a.period, a.limit, &a.unit) == (&b.pollutant, b.period, b.limit, &b.unit)
        && (a.allowed, a.statistic, &a.label) == (b.allowed, b.statistic, &b.label)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        assess::{Period, Sourcing, find_norm},
        model::Reason,
    };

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
    fn an_extension_adds_rules_overrides_keys_and_sets_shared_keys_for_all() {
        let text = "name = 'mine'\nextends = 'pl'\nyear_capture = 90\n\
            [[rule]]\npollutant = 'pm10'\nperiod = 'day'\noverride = true\nstatistic = 'mean'\n\
            [[rule]]\npollutant = 'pm10'\nperiod = 'hour'\nlimit = 5\nunit = 'ug/m3'";
        let (norm, parent) = (text.parse::<Norm>().unwrap(), find_norm("pl").unwrap());
        assert_eq!((norm.rules.len(), &norm.factors), (parent.rules.len() + 1, &parent.factors));
        let (first, last) = (&norm.rules[0], norm.rules.last().unwrap());
        assert_eq!((&*first.limit_text, first.allowed), ("50", None));
        assert_eq!((last.period, last.sourcing), (Period::Hour, Some(Sourcing::A)));
        assert_eq!(first.year_capture.to_string(), "90");
    }

    #[test]
    fn an_empty_value_takes_an_inherited_key_away() {
        let text = "name = 'mine'\nextends = 'us-2024'\n[[rule]]\npollutant = 'PM2.5'\n\
            period = 'day'\noverride = true\nallowed = 7\nrank = ''\nexclude = ''";
        let rule = text.parse::<Norm>().unwrap().rules.remove(1);
        assert_eq!((rule.allowed, rule.options.ranks_from_top), (Some(7), false));
        assert_eq!((&rule.options.exclude, rule.options.site), (&None, true));
    }

    #[test]
    fn a_fault_of_an_extension_names_a_line_of_its_own_file() {
        let ozone = "\n[[rule]]\npollutant = 'O3'\nperiod = 'day-max-8h'\noverride = true";
        for (rest, start) in [
            ("'eu'".to_owned(), "line 2: no norm is named \"eu\"; there are eu-2008,"),
            (format!("'uk'{ozone}"), "line 6: several inherited rules fit; give the `label`"),
            (format!("'us-2024'{ozone}\nyears = 1"), "line 3: `min_years` needs"),
            ("'uk'\nkind = 'alert'".to_owned(), "line 3: `kind` needs"),
        ] {
            let error = format!("name = 'mine'\nextends = {rest}").parse::<Norm>().unwrap_err();
            assert!(error.to_string().starts_with(start), "{rest}: {error}");
        }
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
            ("period = 'day'\nlimit = 5\nyears = 6", "line 7: expected a whole number from 1 to 5"),
            ("period = 'day'\nlimit = 5\ncapture = 101", "line 7: expected a percentage"),
            ("period = 'day'\nlimit = 5\nrounding = 0", "line 7: expected \"half-up\""),
            ("period = 'day'\nlimit = 5\n[micrograms_per_ppb]\nNO2 = 0", "line 8: expected a"),
            ("period = 'day'\nlimit = 5\nlabel = ['a']", "line 7: `label` cannot be a list"),
            (
                "period = 'day'\nlimit = 5\nwindow_start = '07:00'",
                "line 7: `window_start` needs the",
            ),
            ("period = 'day'\nlimit = 5\nrank = 'top'", "line 7: expected nearest or from-top"),
            ("period = 'day'\nlimit = 5\nseason = '4-1 to 9-31'", "line 7: expected months and"),
            ("period = 'day'\nlimit = 5\nseason = '04-01 to 09-30'", "line 7: `season` needs"),
            ("period = 'day'\nlimit = 5\nallowed = 1\nkind = 'alert'", "line 8: `kind` needs a"),
            ("period = 'day'\nlimit = 5\nmin_years = 2", "line 7: `min_years` needs at least"),
            ("period = 'year'\nlimit = 5\nconsecutive = 3", "line 7: `consecutive` needs"),
            ("period = 'year'\nlimit = 5\nstatistic = 'AOT40'", "line 7: `statistic` needs `thr"),
            ("period = 'day'\noverride = true", "line 6: no inherited rule is for PM10"),
            ("period = 'day'", "line 2: missing field `limit`"),
            (&twin, "line 7: this rule's results would look like those of the rule on line 2"),
        ] {
            let error = format!("{HEAD}{rest}").parse::<Norm>().unwrap_err();
            assert_eq!(error.reason(), Reason::InvalidNorm);
            assert!(error.to_string().starts_with(start), "{rest}: {error}");
        }
    }
}
