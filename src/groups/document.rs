//! The groups document as it is written, version 1. `deploy/groups.schema.json` is made from these
//! types, and editors show their doc comments.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, SeqAccess},
};
use serde_saphyr::Spanned;

/// Which part of the fleet each instance belongs to, and what it needs to join.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "saltgate groups"))]
#[serde(deny_unknown_fields)]
pub struct Document {
    /// The version of this format.
    #[cfg_attr(test, schemars(schema_with = "super::schema::version"))]
    pub version: Value,
    /// An instance belongs to the first group whose match holds.
    #[cfg_attr(test, schemars(with = "Vec<Group>", length(min = 1)))]
    pub groups: Spanned<Vec<Group>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// What reports call the group.
    #[cfg_attr(test, schemars(schema_with = "super::schema::name"))]
    pub name: Value,
    /// All of its entries must hold. Without it, the group takes every instance.
    #[serde(default)]
    pub r#match: Entry<Match>,
    /// The templates of the group's minion ids, such as "web-{instance_id}". The default is MinionIdTemplates.
    #[serde(default)]
    pub ids: Entry<Node>,
    /// The evidence that a key needs, or never for instances that are not minions. The default is Admission.
    #[serde(default)]
    #[cfg_attr(test, schemars(schema_with = "super::schema::admission"))]
    pub admission: Entry<Node>,
    /// The roles of the group's minions.
    #[serde(default)]
    #[cfg_attr(test, schemars(extend("maxItems" = super::check::MOST_ROLES)))]
    pub roles: Entry<Node>,
}

/// In each entry, a list means any of its values, and * is any text.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Match {
    /// Account ids.
    pub accounts: Entry<Node>,
    /// Regions, such as us-east-1.
    pub regions: Entry<Node>,
    /// The ids of VPCs.
    pub vpcs: Entry<Node>,
    /// The ids of subnets.
    pub subnets: Entry<Node>,
    /// The ids of AMIs.
    pub images: Entry<Node>,
    /// The names or ARNs of instance profiles.
    pub profiles: Entry<Node>,
    /// The names of Auto Scaling groups.
    pub auto_scaling_groups: Entry<Node>,
    /// Each key that the instance must have, with the values that it may have.
    pub tags: Entry<BTreeMap<String, Value>>,
}

/// A key that may be left out. Unlike `Option`, it tells that from a key without a value, which is a mistake.
pub struct Entry<T>(pub Option<Spanned<Option<T>>>);

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entry<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer).map(|value| Self(Some(value)))
    }
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "Node", inline))]
#[serde(transparent)]
pub struct Value(pub Spanned<Option<Node>>);

/// One value or a list of them.
pub enum Node {
    Text(String),
    /// YAML took it for a number or a boolean, so only the source has it as it was typed.
    Typed,
    List(Vec<Value>),
    Mapping,
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, or a list of it")
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.into()))
    }

    fn visit_bool<E>(self, _: bool) -> Result<Node, E> {
        Ok(Node::Typed)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Node, E> {
        Ok(Node::Typed)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Node, E> {
        Ok(Node::Typed)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Node, E> {
        Ok(Node::Typed)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Node, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Node::Mapping)
    }
}
