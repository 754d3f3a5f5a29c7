//! `samconfig.toml`, changed in place, so that comments and other settings stay.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use crate::model::{Fallible, Fault, Region, StackName, quoted};

pub const SAMCONFIG: &str = "samconfig.toml";
pub const TEMPLATE: &str = "template.yaml";
const OVERRIDES: &str = "parameter_overrides";
/// Where `sam deploy` looks for an option, in order.
const SECTIONS: [&str; 2] = ["deploy", "global"];

/// One stack parameter, in either of SAM's spellings.
static OVERRIDE: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?:\\.|[^\s"\\])+"#;
    Regex::new(&format!(r"(?:ParameterKey=(\w+),ParameterValue|(\w+))=({value})")).expect("the pattern is fixed")
});

#[derive(Clone)]
pub struct Samconfig {
    pub document: DocumentMut,
    /// In the file's order, each with its value as it is written there.
    pub overrides: Vec<(String, String)>,
}

impl Samconfig {
    pub fn parse(text: Option<&str>) -> Fallible<Self> {
        let refuse =
            |problem: &str| Fault::BadSettings.because(format!("samconfig.toml {problem}; mend it, or move it away"));
        let document = text.unwrap_or_default().parse::<DocumentMut>().map_err(|error| {
            let before = error.span().and_then(|span| text?.get(..span.start)).unwrap_or_default();
            refuse(&format!("is not TOML (line {}: {})", before.matches('\n').count() + 1, error.message()))
        })?;
        let mut config = Self { document, overrides: Vec::new() };
        if SECTIONS.iter().any(|section| config.clone().section(section).is_none()) {
            return Err(refuse("has a value where SAM expects a table such as [default.deploy.parameters]"));
        }
        let texts = match config.item(OVERRIDES) {
            None => Some(Vec::new()),
            Some(Item::Value(Value::Array(items))) => items.iter().map(Value::as_str).collect(),
            Some(item) => item.as_str().map(|text| vec![text]),
        };
        let text = texts.map(|texts| texts.join(" ")).filter(|text| OVERRIDE.replace_all(text, "").trim().is_empty());
        let text = text.ok_or_else(|| refuse(r#"has parameter_overrides that are not all like Name="value""#))?;
        config.overrides = Vec::from_iter(OVERRIDE.captures_iter(&text).map(|found| {
            let [name, value] = found.extract().1;
            (name.into(), value.into())
        }));
        Ok(config)
    }

    /// One of `sam deploy`'s own options, such as `region`.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.item(name)?.as_str()
    }

    /// Sets the options that `sam deploy` needs beside the parameters. It may return a note for the operator.
    pub fn prepare(&mut self, stack: &StackName, region: &Region, template: Option<&Path>) -> Fallible<Option<String>> {
        if let Some(theirs) = self.option("region").filter(|theirs| *theirs != region.as_str()) {
            return Err(Fault::BadSettings.because(format!(
                "{SAMCONFIG} is for the region {}, and your AWS login uses {region}; set AWS_REGION, or run init in \
                 another folder",
                quoted(theirs)
            )));
        }
        self.set_option("global", "stack_name", stack.as_str());
        self.set_option("global", "region", region.as_str());
        if self.item("capabilities").is_none() {
            self.set_option("deploy", "capabilities", "CAPABILITY_IAM");
        }
        if self.item("s3_bucket").is_none() && self.item("resolve_s3").is_none() {
            self.set_option("deploy", "resolve_s3", true);
        }
        if self.item("template_file").is_some() {
            return Ok(None);
        }
        if let Some(path) = template.filter(|path| path.is_absolute()) {
            self.set_option("global", "template_file", &*path.to_string_lossy());
        }
        let note = format!("This folder has no {TEMPLATE}, so `sam deploy` has nothing to deploy. Run init in dist/.");
        Ok(template.is_none().then_some(note))
    }

    /// In the section that has it, or else in `home`.
    fn set_option(&mut self, home: &str, name: &str, value: impl Into<Value>) {
        let section = SECTIONS.into_iter().find(|section| self.item_in(section, name).is_some()).unwrap_or(home);
        let Some(table) = self.section(section) else { return };
        let (item, mut value) = (table.entry(name).or_insert(Item::None), value.into());
        item.as_value().inspect(|old| *value.decor_mut() = old.decor().clone());
        *item = value.into();
    }

    /// A stack parameter.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let written = &self.overrides.iter().rfind(|one| one.0 == name)?.1;
        let inner = ['"', '\''].into_iter().find_map(|quote| written.strip_prefix(quote)?.strip_suffix(quote));
        Some(inner.unwrap_or(written).replace("\\ ", " ").replace("\\\"", "\"").replace("\\'", "'"))
    }

    pub fn set_parameter(&mut self, name: &str, value: &str) {
        if self.parameter(name).as_deref() == Some(value) {
            return;
        }
        let written = format!("\"{}\"", value.replace('"', "\\\""));
        match self.overrides.iter_mut().rfind(|one| one.0 == name) {
            Some(one) => one.1 = written,
            None => self.overrides.push((name.into(), written)),
        }
        let mut lines = Array::from_iter(self.overrides.iter().map(|(name, value)| format!("{name}={value}")));
        lines.iter_mut().for_each(|line| line.decor_mut().set_prefix("\n    "));
        lines.set_trailing_comma(true);
        lines.set_trailing("\n");
        self.set_option("deploy", OVERRIDES, lines);
    }

    fn item(&self, name: &str) -> Option<&Item> {
        SECTIONS.iter().find_map(|section| self.item_in(section, name))
    }

    fn item_in(&self, section: &str, name: &str) -> Option<&Item> {
        self.document.get("default")?.get(section)?.get("parameters")?.get(name)
    }

    /// Makes it if it is missing.
    fn section(&mut self, section: &str) -> Option<&mut dyn TableLike> {
        self.document.entry("version").or_insert(0.1.into());
        let mut table: &mut dyn TableLike = self.document.as_table_mut();
        for name in ["default", section, "parameters"] {
            let mut new = Table::new();
            new.set_implicit(true);
            table = table.entry(name).or_insert(new.into()).as_table_like_mut()?;
        }
        Some(table)
    }
}
