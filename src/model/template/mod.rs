//! The shapes that minion ids have.
//!
//! A name *has a template's shape* when some instance could give it; that needs no inventory. It
//! *fits* an instance when it equals the template filled in from that instance. Letter case counts
//! in neither, as in host names. Nor does either say that the name is safe to send to the master.

mod field;
mod parse;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeSet, fmt};

pub use field::Field;
use regex::Regex;

use super::{Account, Instance, InstanceId, MinionId, is_id_char};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Field(Field),
    Anything,
}

impl Part {
    /// Whether the minion, or whoever tags its instance, chooses it.
    fn is_chosen_freely(&self) -> bool {
        matches!(self, Self::Anything | Self::Field(Field::Tag(_)))
    }
}

#[derive(Clone, Debug)]
pub struct Template {
    source: String,
    parts: Vec<Part>,
    /// The one account that it holds for, if it ends in `@`.
    pub account: Option<Account>,
    /// Matches every name that it could give, with a capture group for each field.
    shape: Regex,
    /// The same with lazy matching, if there is no instance id. A name that the two split differently is ambiguous.
    lazy_shape: Option<Regex>,
}

impl Template {
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(field) => Some(field),
            _ => None,
        })
    }

    pub fn covers(&self, account: &Account) -> bool {
        self.account.as_ref().is_none_or(|bound| bound == account)
    }

    pub fn carries_instance_id(&self) -> bool {
        self.fields().any(Field::is_instance_id)
    }

    /// Whether its names are ones that AWS does not know, such as `EC2AMAZ-*`. Each would fit any instance.
    pub fn is_unknown_name(&self) -> bool {
        self.parts.contains(&Part::Anything) && !self.carries_instance_id()
    }

    pub fn has_shape(&self, name: &str) -> bool {
        self.could_begin(name) && self.shape.is_match(&masked(name))
    }

    /// Tells most groups' templates apart, at a fraction of the cost of a match.
    fn could_begin(&self, name: &str) -> bool {
        let Some(Part::Text(text)) = self.parts.first() else { return true };
        text.bytes().zip(name.bytes()).take_while(|pair| pair.0 != b'_').all(|(a, b)| a.eq_ignore_ascii_case(&b))
    }

    /// Whether a key of this shape that fits no instance is an orphan. Not if the template has only tags, since any
    /// name has that shape, nor if it has the public name, which a stopped instance loses.
    pub fn makes_orphans(&self) -> bool {
        let is_lasting = !self.is_unknown_name() && self.fields().all(|field| *field != Field::PublicDns);
        self.carries_instance_id() || is_lasting && !self.fields().all(|field| matches!(field, Field::Tag(_)))
    }

    /// Whether its `*` or a tag lets an instance take one of the other's names, or begin its name as they do.
    pub fn can_imitate(&self, other: &Self) -> bool {
        let example = other.parts.iter().map(|part| match part {
            Part::Text(text) => text,
            Part::Field(field) => field.spec().example,
            Part::Anything => "x",
        });
        self.parts.first().is_some_and(Part::is_chosen_freely) && matches!(other.parts.first(), Some(Part::Text(_)))
            || self.parts.iter().any(Part::is_chosen_freely) && self.has_shape(&String::from_iter(example))
    }

    /// A value that any instance which `id` fits must have, for EC2 to filter on.
    pub fn filter_value<'n>(&self, id: &'n MinionId) -> Option<(&Field, &'n str)> {
        let values = |shape: &Regex| {
            let groups = shape.captures(id.as_str())?;
            Some(Vec::from_iter(groups.iter().skip(1).flatten().map(|group| group.as_str())))
        };
        let (greedy, lazy) = (values(&self.shape)?, values(self.lazy_shape.as_ref()?)?);
        let certain = self.fields().zip(&greedy).filter(|(field, _)| greedy == lazy && field.identifies());
        // An address is one instance's, and a tag may be a whole group's.
        certain.min_by_key(|(field, _)| matches!(field, Field::Tag(_))).map(|(field, value)| (field, *value))
    }

    /// Every instance id that a masked name can be read to contain. Greedy and lazy matching could both miss the true
    /// one, so each run of hex digits is replaced by `#` in turn, and the shape is tried again.
    fn instance_ids(&self, name: &str) -> Vec<InstanceId> {
        if !self.carries_instance_id() || !self.has_shape(name) {
            return vec![];
        }
        let (mut found, mut found_to) = (vec![], 0);
        for start in 0..name.len() {
            let digits = name[start..].bytes().take_while(u8::is_ascii_hexdigit).count();
            for end in [start + 17, start + 8] {
                let is_candidate = end <= start + digits && end > found_to;
                if is_candidate && self.shape.is_match(&format!("{}#{}", &name[..start], &name[end..])) {
                    found.extend(format!("i-{}", &name[start..end]).parse::<InstanceId>());
                    found_to = end;
                }
            }
        }
        found
    }

    pub fn fits(&self, name: &str, instance: &Instance) -> bool {
        // Every offset at which the parts so far can end. Carrying them all keeps `*` linear.
        let mut ends = vec![0];
        for part in &self.parts {
            let text = match part {
                Part::Anything => {
                    ends = ends.first().map_or(vec![], |first| (*first..=name.len()).collect());
                    continue;
                }
                Part::Text(text) => text.into(),
                Part::Field(field) => match field.value(instance) {
                    Some(value) => value,
                    None => return false,
                },
            };
            ends.retain_mut(|end| {
                let found = name.get(*end..*end + text.len());
                *end += text.len();
                found.is_some_and(|found| found.eq_ignore_ascii_case(&text))
            });
        }
        ends.last() == Some(&name.len()) && self.covers(&instance.scope.account)
    }

    /// The name that this gives an instance, with any `*` left in.
    pub fn fill(&self, instance: &Instance) -> Option<String> {
        let texts = self.parts.iter().map(|part| match part {
            Part::Text(text) => Some(text.into()),
            Part::Field(field) => field.value(instance),
            Part::Anything => Some("*".into()),
        });
        self.covers(&instance.scope.account).then(|| texts.collect())?
    }
}

/// A tag can put any character into a name. Those that no id may have become `_`, so that the shapes still match.
fn masked(name: &str) -> Cow<'_, str> {
    if name.chars().all(is_id_char) { name.into() } else { name.replace(|c| !is_id_char(c), "_").into() }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.source)
    }
}

#[derive(Clone, Debug)]
pub struct Templates(pub Vec<Template>);

impl Templates {
    /// A long run of digits can be read as over a hundred ids, and EC2 is asked about each.
    pub const MOST_CARRIED: usize = 16;

    pub fn fit(&self, id: &str, instance: &Instance) -> bool {
        self.0.iter().any(|template| template.fits(id, instance))
    }

    /// The master makes one key for an instance, so there must be one template, whose names it can use, tags aside.
    pub fn can_be_preseeded(&self) -> bool {
        let [only] = &self.0[..] else { return false };
        let is_plain = |part: &Part| match part {
            Part::Text(text) => !text.contains('_'),
            Part::Field(_) => true,
            Part::Anything => false,
        };
        let has_outer_dot =
            only.source.starts_with('.') || matches!(only.parts.last(), Some(Part::Text(text)) if text.ends_with('.'));
        only.carries_instance_id() && only.parts.iter().all(is_plain) && !has_outer_dot
    }

    /// Whether an instance of this account could own a key that carries its id.
    pub fn cover_carrier(&self, id: &str, account: &Account) -> bool {
        // Most fleets bind no template, and need no second match for each key.
        self.0.iter().all(|template| template.account.is_none())
            || self.0.iter().any(|one| one.carries_instance_id() && one.covers(account) && one.has_shape(id))
    }

    /// Whether an instance of this account could own a name-only key.
    pub fn cover_name(&self, id: &str, account: &Account) -> bool {
        self.name_only().any(|template| template.covers(account) && template.has_shape(id))
    }

    /// Those whose names say nothing of the instance id.
    pub fn name_only(&self) -> impl Iterator<Item = &Template> {
        self.0.iter().filter(|template| !template.carries_instance_id())
    }

    /// Those of them whose names can be worked out from an instance.
    pub fn derived(&self) -> impl Iterator<Item = &Template> {
        self.name_only().filter(|template| !template.is_unknown_name())
    }

    /// Whether this may be a name that AWS does not know.
    pub fn is_unknown_name(&self, name: &str) -> bool {
        self.0.iter().any(|template| template.is_unknown_name() && template.has_shape(name))
    }

    /// The names that an instance may use.
    pub fn names(&self, instance: &Instance) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|template| template.fill(instance))
    }

    /// The instance ids in a name that has the shape of a template with one. More than one makes
    /// the name ambiguous.
    pub fn carried(&self, name: &str) -> Vec<InstanceId> {
        let name = masked(name).to_ascii_lowercase();
        let mut found = BTreeSet::from_iter(self.0.iter().flat_map(|template| template.instance_ids(&name)));
        if !found.is_empty() {
            // A second id may hide in a `*` or a tag.
            let words: Vec<_> = name.split(['-', '.', '_']).collect();
            let pairs = words.windows(2).filter(|pair| pair[0] == "i");
            found.extend(pairs.filter_map(|pair| pair.join("-").parse().ok()));
        }
        // Eight digits out of a long id are not a second, old-style id.
        let is_piece = |id: &InstanceId| found.iter().any(|other| other != id && other.hex().contains(id.hex()));
        found.iter().filter(|id| !is_piece(id)).take(Self::MOST_CARRIED).cloned().collect()
    }
}
