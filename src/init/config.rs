//! The file that holds the stack's parameters, for either way to deploy.

use std::fmt;

use super::{
    samconfig::{SAMCONFIG, Samconfig},
    tfvars::{TFVARS, Tfvars},
};

#[derive(Clone)]
pub enum Config {
    Sam(Samconfig),
    Terraform(Tfvars),
}

impl Config {
    pub fn file(&self) -> &'static str {
        match self {
            Self::Sam(_) => SAMCONFIG,
            Self::Terraform(_) => TFVARS,
        }
    }

    pub fn stack_name(&self) -> Option<String> {
        match self {
            Self::Sam(config) => config.option("stack_name").map(Into::into),
            Self::Terraform(config) => config.parameter("Name"),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        match self {
            Self::Sam(config) => config.parameter(name),
            Self::Terraform(config) => config.parameter(name),
        }
    }

    /// As the file spells them.
    pub fn parameter_names(&self) -> Vec<String> {
        match self {
            Self::Sam(config) => config.overrides.iter().map(|(name, _)| name.clone()).collect(),
            Self::Terraform(config) => config.variables.keys().cloned().collect(),
        }
    }

    pub fn set_parameter(&mut self, name: &str, value: &str) {
        match self {
            Self::Sam(config) => config.set_parameter(name, value),
            Self::Terraform(config) => config.set_parameter(name, value),
        }
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sam(config) => config.document.fmt(f),
            Self::Terraform(config) => writeln!(f, "{:#}", serde_json::json!(config.variables)),
        }
    }
}
