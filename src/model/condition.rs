//! What a group's `match` and the stack's policy ask of an instance.

use strum::Display;
use wildmatch::WildMatchPattern;

use super::{Instance, is_id_char, quoted, some_of};

/// Auto Scaling sets it, and nobody else can.
const AUTO_SCALING_TAG: &str = "aws:autoscaling:groupName";

/// An instance meets it if its property matches any one of the patterns.
#[derive(Clone, Debug)]
pub struct Condition {
    pub property: Property,
    pub patterns: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Property {
    Account,
    Region,
    #[strum(to_string = "VPC")]
    Vpc,
    Subnet,
    Image,
    #[strum(to_string = "instance profile")]
    Profile,
    #[strum(to_string = "Auto Scaling group")]
    AutoScalingGroup,
    #[strum(to_string = "tag {0:?}")]
    Tag(String),
}

/// One value that a condition allows.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    /// Set if a `*` in the text stands for any text. A noncharacter takes the place of `?`, which is literal.
    wildcard: Option<WildMatchPattern<'*', { char::MAX }>>,
}

impl Pattern {
    pub fn exact(text: String) -> Self {
        Self { text, wildcard: None }
    }

    pub fn with_wildcards(property: &Property, text: &str) -> Self {
        let compile =
            if *property == Property::Profile { WildMatchPattern::new_case_insensitive } else { WildMatchPattern::new };
        Self { text: text.into(), wildcard: text.contains('*').then(|| compile(text)) }
    }
}

impl Condition {
    pub fn is_met_by(&self, instance: &Instance) -> bool {
        self.property.value(instance).is_some_and(|value| self.allows(value))
    }

    /// Given another pattern as the value, this says whether it allows all that the other does.
    pub fn allows(&self, value: &str) -> bool {
        let is_profile = self.property == Property::Profile;
        self.patterns.iter().any(|Pattern { text, wildcard }| {
            let value = if is_profile && !text.starts_with("arn:") { profile_name(value) } else { value };
            match wildcard {
                Some(wildcard) => wildcard.matches(value),
                // IAM does not tell profiles apart by letter case.
                None if is_profile => text.eq_ignore_ascii_case(value),
                None => text == value,
            }
        })
    }

    /// Why an instance does not meet it.
    pub fn mismatch(&self, instance: &Instance) -> String {
        let wanted = some_of(self.patterns.iter().map(|pattern| quoted(&pattern.text)));
        match self.property.value(instance) {
            Some(value) => format!("its {} is {}, and the group takes {wanted}", self.property, quoted(value)),
            None => format!("it has no {}", self.property),
        }
    }
}

/// Reads an id such as `vpc-0abc1234`. The error finishes the sentence "expected …".
pub fn resource_id(text: &str, prefix: &str) -> Result<String, String> {
    let is_hex = |hex: &str| !hex.is_empty() && hex.bytes().all(|b| b.is_ascii_hexdigit());
    let id = Some(text.to_ascii_lowercase()).filter(|id| id.strip_prefix(prefix).is_some_and(is_hex));
    id.ok_or_else(|| format!("an id such as {prefix}0abc1234"))
}

/// Reads an instance profile's name or ARN.
pub fn profile(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| is_id_char(c) || "+=@".contains(c));
    let is_arn = text.starts_with("arn:") && text.contains(":instance-profile/") && !text.contains([' ', '\t', '\n']);
    (is_name || is_arn).then(|| text.into()).ok_or("the name or ARN of an instance profile, not of its role")
}

/// The last part of an instance profile's ARN.
pub fn profile_name(arn: &str) -> &str {
    arn.rsplit_once('/').map_or(arn, |(_, name)| name)
}

impl Property {
    pub fn value<'a>(&self, instance: &'a Instance) -> Option<&'a str> {
        match self {
            Self::Account => Some(instance.scope.account.as_str()),
            Self::Region => Some(instance.scope.region.as_str()),
            Self::Vpc => instance.vpc.as_deref(),
            Self::Subnet => instance.subnet.as_deref(),
            Self::Image => instance.image.as_deref(),
            Self::Profile => instance.profile.as_deref(),
            Self::AutoScalingGroup => instance.tag(AUTO_SCALING_TAG),
            Self::Tag(key) => instance.tags.get(key).map(String::as_str),
        }
    }

    /// Its key under `match`.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Account => "accounts",
            Self::Region => "regions",
            Self::Vpc => "vpcs",
            Self::Subnet => "subnets",
            Self::Image => "images",
            Self::Profile => "profiles",
            Self::AutoScalingGroup => "auto_scaling_groups",
            Self::Tag(_) => "tags",
        }
    }

    /// Whether anyone who may tag an instance can change it. AWS keeps the keys under `aws:` for itself.
    pub fn is_ordinary_tag(&self) -> bool {
        matches!(self, Self::Tag(key) if !key.starts_with("aws:"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(property: Property, pattern: &str, value: &str) -> bool {
        Condition { patterns: vec![Pattern::with_wildcards(&property, pattern)], property }.allows(value)
    }

    #[test]
    fn a_star_is_any_text_and_nothing_else_is_special() {
        for (pattern, value) in
            [("*", ""), ("ci-*", "ci-"), ("*-é*x", "a-é-éx"), ("a**b*c", "abc"), (r"[a]?{b,c}\*", r"[a]?{b,c}\/\n")]
        {
            assert!(allows(Property::AutoScalingGroup, pattern, value), "{pattern} {value}");
        }
        for (pattern, value) in
            [("ci", "ci-1"), ("ab*ba", "aba"), ("*b*a*", "ab"), ("a?*", "ab"), ("[a]*", "a"), ("ci-*", "CI-1")]
        {
            assert!(!allows(Property::AutoScalingGroup, pattern, value), "{pattern} {value}");
        }
        assert!(!allows(Property::AutoScalingGroup, "web", "*"));
    }

    #[test]
    fn a_profile_goes_by_its_name_or_its_arn() {
        let arn = "arn:aws:iam::111122223333:instance-profile/team/Web-Prod";
        for pattern in ["web-prod", "WEB-*", "arn:aws:iam::*:instance-profile/team/web-prod"] {
            assert!(allows(Property::Profile, pattern, arn), "{pattern}");
        }
        for pattern in ["prod", "*team*", "arn:aws:iam::444455556666:*"] {
            assert!(!allows(Property::Profile, pattern, arn), "{pattern}");
        }
    }
}
