//! The Terraform module's variables file. It is JSON, so that it can be changed in place.

use std::path::Path;

use serde_json::{Map, Value};

use crate::{
    model::{Fallible, Fault, Kind, Spec, StackName, in_lower_case},
    settings::items_of,
};

pub const TFVARS: &str = "terraform.tfvars.json";
pub const FUNCTION_ZIP: &str = "function.zip";

/// Its variables go by the names of the stack's parameters, such as `KeyWait` for `key_wait`.
#[derive(Clone)]
pub struct Tfvars {
    pub variables: Map<String, Value>,
}

impl Tfvars {
    pub fn parse(text: Option<&str>) -> Fallible<Self> {
        let variables = serde_json::from_str(text.unwrap_or("{}")).map_err(|error| {
            Fault::BadSettings.because(format!("{TFVARS} is not a JSON object ({error}); mend it, or move it away"))
        })?;
        Ok(Self { variables })
    }

    /// As the stack would have it.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        match self.variables.get(&in_lower_case(name, '_'))? {
            Value::Null => None,
            Value::Array(items) => Some(Vec::from_iter(items.iter().map(text)).join(",")),
            value => Some(text(value)),
        }
    }

    /// Sets the variables that the module needs beside the stack's parameters. It may return a note for the operator.
    pub fn prepare(&mut self, stack: &StackName, zip: Option<&Path>) -> Option<String> {
        self.set_parameter("Name", stack.as_str());
        let Some(zip) = zip else {
            return Some(format!(
                "This folder has no {FUNCTION_ZIP}. Run init in dist/, or set function_zip yourself."
            ));
        };
        // A path that is not absolute counts from the module's folder, so that the release can be moved.
        self.set_parameter("FunctionZip", &Path::new("../..").join(zip).to_string_lossy());
        None
    }

    pub fn set_parameter(&mut self, name: &str, text: &str) {
        let kind = match name {
            "SubnetIds" | "SecurityGroupIds" => Some(Kind::Ids("IDS")),
            "MaxConcurrency" | "RevokeConcurrency" => Some(Kind::Count),
            setting => Spec::named(setting).map(|spec| spec.kind),
        };
        let value = match (kind, text.parse::<u32>()) {
            (Some(Kind::List(_) | Kind::Ids(_) | Kind::Urls), _) => items_of(text).collect(),
            (Some(Kind::Switch), _) => Value::Bool(text == "true"),
            (Some(Kind::Count), Ok(number)) => number.into(),
            _ => text.into(),
        };
        self.variables.insert(in_lower_case(name, '_'), value);
    }
}
