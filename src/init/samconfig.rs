//! `samconfig.toml`, changed in place, so that comments and other settings stay.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::overrides::Overrides;
use crate::model::{Fallible, Fault, Region, StackName, quoted};

pub const SAMCONFIG: &str = "samconfig.toml";
pub const TEMPLATE: &str = "template.yaml";
const OVERRIDES: &str = "parameter_overrides";
/// Where `sam deploy` looks for an option, in order.
const SECTIONS: [&str; 2] = ["deploy", "global"];

/// The options that `prepare` sets.
const PREPARED: [&str; 5] = ["stack_name", "region", "capabilities", "resolve_s3", "template_file"];

#[derive(Clone)]
pub struct Samconfig {
    pub document: DocumentMut,
    pub overrides: Overrides,
}

impl Samconfig {
    pub fn parse(text: Option<&str>) -> Fallible<Self> {
        let refuse =
            |problem: &str| Fault::BadSettings.because(format!("samconfig.toml {problem}; mend it, or move it away"));
        let document = text.unwrap_or_default().parse::<DocumentMut>().map_err(|error| {
            let before = error.span().and_then(|span| text?.get(..span.start)).unwrap_or_default();
            refuse(&format!("is not TOML (line {}: {})", before.matches('\n').count() + 1, error.message()))
        })?;
        let mut config = Self { document, overrides: Overrides::default() };
        if SECTIONS.iter().any(|section| config.clone().section(section).is_none()) {
            return Err(refuse("has a value where SAM expects a table such as [default.deploy.parameters]"));
        }
        if let Some(item) = config.item(OVERRIDES) {
            let problem = r#"has parameter_overrides that are not all like Name="value""#;
            config.overrides = Overrides::parse(item).ok_or_else(|| refuse(problem))?;
        }
        Ok(config)
    }

    /// One of `sam deploy`'s own options, such as `region`.
    pub fn option(&self, name: &str) -> Option<&str> {
        self.item(name)?.as_str()
    }

    /// Those that `--config-env` chooses, each with its name and the text of its settings.
    pub fn other_environments(&self) -> impl Iterator<Item = (&str, String)> {
        let others = self.document.iter().filter(|(name, _)| *name != "default");
        let deploying = others.filter(|(_, item)| SECTIONS.iter().any(|section| item.get(section).is_some()));
        deploying.filter_map(|(name, item)| Some((name, item.clone().into_value().ok()?.to_string())))
    }

    /// Whether it has only what `prepare` writes.
    pub fn is_bare(&self) -> bool {
        let text = self.document.to_string();
        let is_prepared = |line: &str| match line.split_once(" = ") {
            Some((name, value)) => (name == "version" || PREPARED.contains(&name)) && !value.contains('#'),
            None => line.is_empty() || SECTIONS.iter().any(|section| line == format!("[default.{section}.parameters]")),
        };
        text.lines().all(is_prepared)
    }

    pub fn check_region(&self, region: &Region) -> Fallible<()> {
        match self.option("region").filter(|theirs| *theirs != region.as_str()) {
            None => Ok(()),
            Some(theirs) => Err(Fault::BadSettings.because(format!(
                "{SAMCONFIG} is for the region {}, and your AWS login uses {region}; set AWS_REGION, or run init in \
                 another folder",
                quoted(theirs)
            ))),
        }
    }

    /// Sets the options that `sam deploy` needs beside the parameters. It may return a note for the operator.
    pub fn prepare(&mut self, stack: &StackName, region: &Region, template: Option<&Path>) -> Fallible<Option<String>> {
        self.check_region(region)?;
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
        let section = self.section_with(name).unwrap_or(home);
        let Some(table) = self.section(section) else { return };
        let (item, mut value) = (table.entry(name).or_insert(Item::None), value.into());
        item.as_value().inspect(|old| *value.decor_mut() = old.decor().clone());
        *item = value.into();
    }

    pub fn set_parameter(&mut self, name: &str, value: &str) {
        if self.overrides.get(name).as_deref() != Some(value) {
            self.overrides.set(name, value);
            self.write_overrides();
        }
    }

    pub fn remove_parameter(&mut self, name: &str) {
        if self.overrides.get(name).is_some() {
            self.overrides.remove(name);
            self.write_overrides();
        }
    }

    fn write_overrides(&mut self) {
        if let Some(array) = self.overrides.to_array() {
            self.set_option("deploy", OVERRIDES, array);
        } else if let Some(section) = self.section_with(OVERRIDES)
            && let Some(table) = self.section(section)
        {
            table.remove(OVERRIDES);
        }
    }

    fn section_with(&self, name: &str) -> Option<&'static str> {
        SECTIONS.into_iter().find(|section| self.item_in(section, name).is_some())
    }

    fn item(&self, name: &str) -> Option<&Item> {
        self.item_in(self.section_with(name)?, name)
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
