//! Which instances may join. The policy never revokes.

use super::{Condition, Instance, Pattern, Property, quoted};

#[derive(Clone, Debug, Default)]
pub struct Policy(Vec<Condition>);

impl Policy {
    /// A tag without a value may have any, and an empty list allows anything. No value is a wildcard.
    pub fn new(
        tags: Vec<(String, Option<String>)>,
        vpcs: Vec<String>,
        images: Vec<String>,
        profiles: Vec<String>,
    ) -> Self {
        let tags = tags.into_iter().map(|(key, value)| {
            let property = Property::Tag(key);
            let pattern = value.map_or_else(|| Pattern::with_wildcards(&property, "*"), Pattern::exact);
            Condition { property, patterns: vec![pattern] }
        });
        let lists = [(Property::Vpc, vpcs), (Property::Image, images), (Property::Profile, profiles)].map(
            |(property, values)| Condition { property, patterns: values.into_iter().map(Pattern::exact).collect() },
        );
        Self(tags.chain(lists).filter(|condition| !condition.patterns.is_empty()).collect())
    }

    /// The first rule that the instance breaks, in words.
    pub fn check(&self, instance: &Instance) -> Result<(), String> {
        if instance.is_managed {
            return Err("AWS manages it, so it is not a minion".into());
        }
        let Some(Condition { property, patterns }) = self.0.iter().find(|one| !one.is_met_by(instance)) else {
            return Ok(());
        };
        let setting = Self::setting(property);
        Err(match (property, property.value(instance)) {
            (Property::Tag(_), None) => format!("it has no {property}, which {setting} asks for"),
            (Property::Tag(_), Some(value)) => {
                format!("its {property} is {}, but {setting} asks for {}", quoted(value), quoted(&patterns[0].text))
            }
            (_, None) => format!("it has no {property}, and {setting} is set"),
            (_, Some(value)) => format!("its {property} {value} is not in {setting}"),
        })
    }

    /// The setting that limits a property, and the values that it lists.
    pub fn limit_on(&self, property: &Property) -> (&'static str, Vec<&str>) {
        let patterns = self.0.iter().filter(|one| one.property == *property).flat_map(|one| &one.patterns);
        (Self::setting(property), patterns.map(|pattern| pattern.text.as_str()).filter(|text| *text != "*").collect())
    }

    fn setting(property: &Property) -> &'static str {
        match property {
            Property::Vpc => "AllowedVpcs",
            Property::Image => "AllowedImages",
            Property::Profile => "AllowedProfiles",
            _ => "RequiredTags",
        }
    }
}
