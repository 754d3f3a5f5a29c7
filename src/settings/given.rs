//! The settings as text, each with where it came from.

use std::{collections::BTreeMap, env, fmt::Display};

use crate::model::{Failure, Fallible, Fault, Kind, SPECS, Spec, quoted, switch};

/// Not a setting: the stack tells its functions its name, for the metrics.
pub const STACK_NAME: &str = "SALTGATE_STACK_NAME";

/// Not a setting: it stands for `--stack`.
pub const STACK: &str = "SALTGATE_STACK";

const DEFAULT: &str = "default";

#[derive(Clone)]
pub struct Given(BTreeMap<&'static str, Value>);

#[derive(Clone)]
struct Value {
    text: String,
    /// The flag or the variable that set it, or "default".
    source: String,
}

impl Given {
    /// A flag beats the variable, which beats the default. Empty means unset.
    pub fn gather(flag: impl Fn(&Spec) -> Option<String>) -> Self {
        Self::from_sources(flag, |spec| Some(env::var_os(spec.variable())?.to_string_lossy().into()))
    }

    pub fn from_sources(flag: impl Fn(&Spec) -> Option<String>, variable: impl Fn(&Spec) -> Option<String>) -> Self {
        let value = |spec: &Spec| {
            [(flag(spec), format!("--{}", spec.flag())), (variable(spec), spec.variable())]
                .into_iter()
                .filter_map(|(text, source)| Some(Value { text: text?.trim().into(), source }))
                .find(|value| !value.text.is_empty())
                .unwrap_or_else(|| Value { text: spec.default.into(), source: DEFAULT.into() })
        };
        Self(SPECS.iter().map(|spec| (spec.name, value(spec))).collect())
    }

    /// The settings that somebody gave, each with its text and the flag or variable that gave it.
    pub fn chosen(&self) -> impl Iterator<Item = (&'static Spec, &str, &str)> {
        let values = SPECS.iter().map(|spec| (spec, &self.0[spec.name])).filter(|(_, value)| value.source != DEFAULT);
        values.map(|(spec, Value { text, source })| (spec, text.as_str(), source.as_str()))
    }

    pub fn is_dry_run(&self) -> Fallible<bool> {
        self.one("DryRun", switch)
    }

    /// Fills in the settings that nobody gave.
    pub fn or(mut self, source: &str, lookup: impl Fn(&str) -> Option<String>) -> Self {
        for (name, value) in self.0.iter_mut().filter(|(_, value)| value.source == DEFAULT) {
            if let Some(text) = lookup(name).filter(|text| !text.is_empty()) {
                *value = Value { text, source: source.into() };
            }
        }
        self
    }

    /// Each name with its value and source, fit to be shown. Call it only once the values have been accepted.
    pub(super) fn describe(&self) -> Vec<(&'static str, String)> {
        let describe = |spec: &Spec| match &self.0[spec.name] {
            Value { text, source } if text.is_empty() => (spec.name, format!("not set ({source})")),
            Value { source, .. } if matches!(spec.kind, Kind::Secret(_)) => (spec.name, format!("(hidden) ({source})")),
            Value { text, source } => (spec.name, format!("{text} ({source})")),
        };
        SPECS.iter().map(describe).collect()
    }

    pub(super) fn text(&self, name: &str) -> &str {
        &self.0[name].text
    }

    /// Reads a setting. An error of `parse` finishes the sentence "expected …".
    pub(super) fn one<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Fallible<T> {
        let text = self.text(name);
        parse(text).map_err(|expected| self.refuse(name, text, expected))
    }

    pub(super) fn optional<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Fallible<Option<T>> {
        self.one(name, |text| (!text.is_empty()).then(|| parse(text)).transpose())
    }

    pub(super) fn list<T, E: Display>(&self, name: &str, parse: impl Fn(&str) -> Result<T, E>) -> Fallible<Vec<T>> {
        let (text, mut seen) = (self.text(name), std::collections::HashSet::new());
        let items = Vec::from_iter(items_of(text).filter(|item| seen.insert(*item)));
        // Such as "$A,$B" with neither set, which must not pass for "no limit".
        if items.is_empty() && !text.is_empty() {
            return Err(self.refuse(name, text, "at least one item between the commas"));
        }
        items.into_iter().map(|item| parse(item).map_err(|expected| self.refuse(name, item, expected))).collect()
    }

    pub(super) fn refuse(&self, name: &str, value: &str, expected: impl Display) -> Failure {
        let Value { text, source } = &self.0[name];
        let may_be_secret = Spec::named(name).is_some_and(|spec| match spec.kind {
            Kind::Urls => text.contains('@'),
            kind => matches!(kind, Kind::Parameter | Kind::Secret(_)),
        });
        let value = if may_be_secret { "a value that is not shown, as it may be secret".into() } else { quoted(value) };
        Fault::BadSettings.because(format!("{name} ({source}) has {value}; expected {expected}"))
    }
}

/// The items of a list, however people separate them.
pub fn items_of(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

pub fn variable_names() -> impl Iterator<Item = String> {
    env::vars_os().map(|(name, _)| name.to_string_lossy().into())
}

/// A warning for each of these variables that looks like one of saltgate's, and is not.
pub fn stray_variables(names: impl IntoIterator<Item = String>) -> Vec<Failure> {
    let known = Vec::from_iter(SPECS.iter().map(Spec::variable).chain([STACK.into(), STACK_NAME.into()]));
    let is_stray = |name: &String| name.to_ascii_uppercase().starts_with("SALTGATE") && !known.contains(name);
    let warning = |name: String| {
        let plain = |name: &str| name.to_ascii_uppercase().replace(['_', '-'], "");
        let distances = known.iter().map(|known| (strsim::levenshtein(&plain(known), &plain(&name)), known));
        let fix = match distances.min() {
            Some((..=4, meant)) => format!("did you mean {meant}?"),
            _ => "see saltgate --help for the settings".into(),
        };
        Fault::BadSettings.because(format!("the variable {} is not a setting, and has no effect; {fix}", quoted(&name)))
    };
    names.into_iter().filter(is_stray).map(warning).collect()
}
