//! Working out which template an operator is missing.

use super::{Field, Instance, MinionId, Rules, Template, Templates};

/// A template under which `id` would fit `instance`, if the name owes anything to the instance.
pub fn suggest_template(id: &MinionId, instance: &Instance) -> Option<String> {
    let name = id.as_str();
    let fields = Vec::from_iter(Field::all());
    let (mut template, mut identified, mut at) = (String::new(), false, 0);
    while at < name.len() {
        match fields.iter().find_map(|field| Some((field, word_at(name, at, &field.value(instance)?)?))) {
            Some((field, end)) => {
                template += &field.to_string();
                identified |= field.identifies();
                at = end;
            }
            None => {
                template += &name[at..=at];
                at += 1;
            }
        }
    }
    if identified {
        return Some(template);
    }
    // Tags such as Env=prod turn up in many names by chance, so a tag must be the whole host name.
    let is_host =
        |value: &str| word_at(name, 0, value).is_some_and(|end| end == name.len() || name[end..].starts_with('.'));
    // A key is a stranger's text, and must not end the placeholder or the template.
    let tags = instance.tags.iter().filter(|tag| !tag.0.contains(['{', '}', '*', ',', '\n']));
    let (key, value) = tags.filter(|tag| is_host(tag.1)).min_by_key(|tag| tag.0 != "Name")?;
    Some(format!("{}{}", Field::Tag(key.clone()), &name[value.len()..]))
}

/// Where `word` ends, if it stands at `at` and is not part of a longer word.
fn word_at(name: &str, at: usize, word: &str) -> Option<usize> {
    let end = at + word.len();
    let inside_a_word = |c: char| c.is_ascii_alphanumeric();
    let found = !word.is_empty() && name.get(at..end)?.eq_ignore_ascii_case(word);
    (found && !name[..at].ends_with(inside_a_word) && !name[end..].starts_with(inside_a_word)).then_some(end)
}

/// What adding these templates gives away. A suggestion must never weaken the rules in silence.
pub fn caution(suggested: &[Template], present: &Templates) -> String {
    let mut risks = Vec::new();
    if suggested.len() + present.0.len() > 1 {
        risks.push("any instance may then take a name from any of the templates, and the pillar that goes with it");
    }
    if suggested.iter().any(|template| template.fields().any(|field| matches!(field, Field::Tag(_)))) {
        risks.push("whoever may tag an instance chooses its name");
    }
    if !suggested.iter().all(Template::carries_instance_id) {
        risks.push("a name without the instance id can be guessed");
    }
    if risks.is_empty() { String::new() } else { format!(". Mind that {}", risks.join(", and that ")) }
}

/// The template under which `id` would fit, with what adding it gives away.
pub fn advise_template(id: &MinionId, instance: &Instance, rules: &Rules) -> Option<String> {
    let template: Template = suggest_template(id, instance)?.parse().ok()?;
    let (place, present) = match rules.group_of(instance) {
        Some(group) => (format!("the ids of its group, {}", group.name), &group.templates),
        None => ("MinionIdTemplates".into(), &rules.templates),
    };
    let advice = format!("{id} would fit {} with {template} in {place}", instance.id);
    Some(advice + &caution(&[template], present))
}
