//! What the JSON Schema says of the types that are read by hand, and the test that keeps the published one current.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};
use strum::VariantNames;

use super::{
    check::{LONGEST_NAME, NEVER},
    document::{Document, Entry, Node},
};
use crate::model::Admission;

pub fn version(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": [1, "1"]})
}

pub fn name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": ["string", "number", "boolean"], "pattern": format!("^[A-Za-z0-9._-]{{1,{LONGEST_NAME}}}$")})
}

pub fn admission(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": ([Admission::VARIANTS, &[NEVER]].concat())})
}

impl JsonSchema for Node {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMore".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let scalar = json_schema!({"type": ["string", "number", "boolean"]});
        json_schema!({"anyOf": [scalar, {"type": "array", "items": scalar}]})
    }
}

impl<T: JsonSchema> JsonSchema for Entry<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// `WRITE_SCHEMA=1 cargo test schema` writes it anew.
#[test]
fn the_published_schema_is_the_one_that_the_types_give() {
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Document>();
    let made = serde_json::to_string_pretty(&schema).unwrap() + "\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/groups.schema.json");
    if std::env::var_os("WRITE_SCHEMA").is_some() {
        std::fs::write(path, &made).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), made);
}
