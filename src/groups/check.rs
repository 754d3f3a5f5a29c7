//! Checking what a document says, against itself and against the stack's settings.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Display,
};

use serde_saphyr::Spanned;
use strum::VariantNames;

use super::{
    document::{self, Document, Match, Node},
    pattern, typography,
};
use crate::model::{Admission, Condition, Group, Pattern, Property, Rules, Template, Templates, is_id_char, quoted};

pub const NEVER: &str = "never";
pub const LONGEST_NAME: usize = 64;
/// The extension refuses facts with more, and with them the whole batch of keys.
pub const MOST_ROLES: usize = 1000;
const TAG_FORM: &str = "each tag as its own key and value, as in tags: {Tier: db}";
pub const USE_QUOTES: &str = "put a value that has { or * in double quotes, as in \"web-{instance_id}\" and the like";

type Checked<T> = Result<T, String>;

/// One value, as it was typed.
struct Word<'a> {
    key: &'a str,
    text: &'a str,
    line: u64,
    is_quoted: bool,
}

impl Word<'_> {
    fn refuse(&self, expected: impl Display) -> String {
        format!("{} has {} at line {}; expected {expected}", self.key, quoted(self.text), self.line)
    }

    fn parse<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Checked<T> {
        typography::check_value(self.text.trim()).map_err(|expected| self.refuse(expected))?;
        parse(self.text.trim()).map_err(|expected| self.refuse(expected))
    }
}

struct Checker<'a> {
    source: &'a str,
    rules: &'a Rules,
    /// A template is slow to compile, and an alias can repeat one thousands of times.
    templates: HashMap<&'a str, Template>,
}

pub fn groups(document: &Document, source: &str, rules: &Rules) -> Checked<Vec<Group>> {
    let mut checker = Checker { source, rules, templates: HashMap::new() };
    let version = checker.word("version", &document.version.0)?;
    version.parse(|text| (text == "1").then_some(()).ok_or("1, the only version that this release reads"))?;
    let (mut groups, mut lines) = (Vec::new(), HashMap::new());
    for written in &document.groups.value {
        let word = checker.word("name", &written.name.0)?;
        let name = word.parse(name)?;
        if let Some(line) = lines.insert(name.to_ascii_lowercase(), word.line) {
            return Err(word.refuse(format!("a name of its own, but the group at line {line} has the same")));
        }
        groups.push(checker.group(name, &word, written)?);
    }
    if groups.is_empty() {
        let line = document.groups.referenced.line();
        return Err(format!("groups is empty at line {line}, so no instance could join; add a group"));
    }
    Ok(groups)
}

impl<'a> Checker<'a> {
    fn group(&mut self, name: String, place: &Word, written: &'a document::Group) -> Checked<Group> {
        let conditions = match &written.r#match.0 {
            Some(one) => self.conditions(one.value.as_ref().ok_or_else(|| empty("match", one.referenced.line()))?)?,
            None => Vec::new(),
        };
        let admission = match &written.admission.0 {
            Some(value) => self.word("admission", value)?.parse(|text| admission(text, self.rules))?,
            None => Some(self.rules.admission),
        };
        let templates = match &written.ids.0 {
            Some(value) => {
                Templates(self.one_or_more("ids", value)?.iter().map(|id| self.template(id)).collect::<Checked<_>>()?)
            }
            None => self.rules.templates.clone(),
        };
        if admission == Some(Admission::Preseed) && !templates.can_be_preseeded() {
            let expected = "one template in its ids, with an instance id, without * or _, and without a dot at either \
                 end, or another admission than preseed";
            return Err(Word { key: "the group's name", ..*place }.refuse(expected));
        }
        let roles = written.roles.0.as_ref().map_or(Ok(Vec::new()), |value| self.words("roles", value))?;
        if let ([role, ..], None) = (&roles[..], admission) {
            return Err(role.refuse("no roles, since the instances of a never group are not minions"));
        }
        if let Some(role) = roles.get(MOST_ROLES) {
            return Err(role.refuse(format!("at most {MOST_ROLES} roles in a group, and this one has {}", roles.len())));
        }
        let roles = roles.iter().map(|role| role.parse(self::name)).collect::<Checked<BTreeSet<_>>>()?;
        Ok(Group { name, conditions, templates, admission, roles: roles.into_iter().collect() })
    }

    fn template(&mut self, word: &Word<'a>) -> Checked<Template> {
        if let Some(template) = self.templates.get(word.text) {
            return Ok(template.clone());
        }
        let template: Template = word.parse(str::parse)?;
        if !template.carries_instance_id() && !self.rules.receipts {
            return Err(
                word.refuse("an instance id in it, since Receipts is off, and only a receipt can tie such a key")
            );
        }
        if template.account.as_ref().is_some_and(|account| self.rules.watch.rules_out(account)) {
            return Err(word.refuse("an account that is watched after the @"));
        }
        self.templates.insert(word.text, template.clone());
        Ok(template)
    }

    fn conditions(&self, written: &'a Match) -> Checked<Vec<Condition>> {
        let Match { accounts, regions, vpcs, subnets, images, profiles, auto_scaling_groups, tags } = written;
        let entries = [
            (Property::Account, accounts),
            (Property::Region, regions),
            (Property::Vpc, vpcs),
            (Property::Subnet, subnets),
            (Property::Image, images),
            (Property::Profile, profiles),
            (Property::AutoScalingGroup, auto_scaling_groups),
        ];
        let mut entries = Vec::from_iter(entries.into_iter().filter_map(|one| Some((one.0, one.1.0.as_ref()?))));
        if let Some(Spanned { value, referenced, .. }) = &tags.0 {
            let tags =
                value.as_ref().filter(|tags| !tags.is_empty()).ok_or_else(|| empty("tags", referenced.line()))?;
            for (key, value) in tags {
                let word = Word { key: "tags", text: key, line: value.0.referenced.line(), is_quoted: false };
                pattern::tag_key(key).map_err(|expected| word.refuse(expected))?;
                // YAML reads {Tier=db} and {Tier:db} as a key without a value.
                let is_joined = value.0.value.is_none() && key.contains(['=', ':']);
                let is_as_the_aws_cli_writes = key == "Key" && tags.contains_key("Value")
                    || ["Key", "Name"].contains(&key.as_str()) && tags.contains_key("Values");
                if is_joined || is_as_the_aws_cli_writes {
                    return Err(word.refuse(TAG_FORM));
                }
                if value.0.value.is_none() {
                    return Err(empty(&format!("the tag {}", quoted(key)), value.0.referenced.line()));
                }
                entries.push((Property::Tag(key.clone()), &value.0));
            }
        }
        let condition = |(property, value): (Property, _)| {
            let mut patterns = Vec::new();
            for word in self.one_or_more(property.key(), value)? {
                let texts =
                    pattern::read(&property, word.text, word.is_quoted).map_err(|expected| word.refuse(expected))?;
                patterns.extend(texts.iter().map(|text| Pattern::with_wildcards(&property, text)));
            }
            Ok(Condition { patterns, property })
        };
        entries.into_iter().map(condition).collect()
    }

    /// An empty list is refused, since it could mean "any" or "none".
    fn one_or_more(&self, key: &'a str, value: &'a Spanned<Option<Node>>) -> Checked<Vec<Word<'a>>> {
        Some(self.words(key, value)?)
            .filter(|words| !words.is_empty())
            .ok_or_else(|| empty(key, value.referenced.line()))
    }

    fn words(&self, key: &'a str, value: &'a Spanned<Option<Node>>) -> Checked<Vec<Word<'a>>> {
        match &value.value {
            Some(Node::List(items)) => items.iter().map(|item| self.word(key, &item.0)).collect(),
            _ => Ok(vec![self.word(key, value)?]),
        }
    }

    fn word(&self, key: &'a str, value: &'a Spanned<Option<Node>>) -> Checked<Word<'a>> {
        let (line, span) = (value.referenced.line(), value.defined.span());
        let as_typed = || {
            let (start, length) = (usize::try_from(span.byte_offset()?).ok()?, usize::try_from(span.byte_len()?).ok()?);
            self.source.get(start..start + length)
        };
        let text = match &value.value {
            Some(Node::Text(text)) => Ok(text.as_str()),
            Some(Node::Typed) => {
                as_typed().ok_or_else(|| format!("{key} cannot be read at line {line}; quote its value"))
            }
            Some(Node::List(_)) => Err(format!("{key} has a list at line {line}; expected a single value there")),
            Some(Node::Mapping) => Err(format!("{key} has a mapping at line {line}, where text belongs; {USE_QUOTES}")),
            None => Err(empty(key, line)),
        };
        Ok(Word { key, text: text?, line, is_quoted: as_typed().is_some_and(|typed| typed.starts_with(['"', '\''])) })
    }
}

fn empty(key: &str, line: u64) -> String {
    format!("{key} lacks a value at line {line}; give it one, or leave the key out")
}

fn name(text: &str) -> Result<String, String> {
    let is_name = (1..=LONGEST_NAME).contains(&text.len()) && text.chars().all(is_id_char);
    is_name.then(|| text.into()).ok_or_else(|| format!("1 to {LONGEST_NAME} characters of A-Z a-z 0-9 . _ -"))
}

fn admission(text: &str, rules: &Rules) -> Result<Option<Admission>, String> {
    match text.parse() {
        Ok(Admission::Preseed) if rules.admission != Admission::Preseed => {
            Err("another admission, since a group can have preseed only if the stack's Admission is preseed".into())
        }
        Ok(admission) => Ok(Some(admission)),
        Err(_) if text.eq_ignore_ascii_case(NEVER) => Ok(None),
        Err(_) => Err(format!("one of: {}, {NEVER}", Admission::VARIANTS.join(", "))),
    }
}
