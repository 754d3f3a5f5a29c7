//! Working out how keys are named, without trying every instance on every key.

use std::collections::{BTreeMap, HashMap};

use crate::model::{Field, Instance, InstanceId, Inventory, MinionId, suggest_template};

/// An address has four words, and an instance id's hex has one.
const MOST_WORDS: usize = 4;
/// How Windows on EC2 begins its host name.
const WINDOWS: &str = "EC2AMAZ-";
/// Fewer names than this may begin alike by chance.
const FEWEST_ALIKE: usize = 3;

/// Each id, address and tag value in lower case, with its live instance. `None` if several have it.
pub struct InstanceIndex<'a>(HashMap<String, Option<&'a Instance>>);

impl<'a> InstanceIndex<'a> {
    pub fn new(inventory: &'a Inventory) -> Self {
        let mut index = HashMap::<_, Option<&Instance>>::new();
        for instance in inventory.instances.values().filter(|one| !one.state.is_dead()) {
            let fields = [Field::InstanceHex, Field::PrivateIp, Field::PrivateIpDashed, Field::PublicDns];
            let values = fields.iter().filter_map(|field| field.value(instance));
            for value in values.chain(instance.tags.values().map(Into::into)) {
                let holder = index.entry(value.to_ascii_lowercase()).or_insert(Some(instance));
                holder.take_if(|holder| holder.id != instance.id);
            }
        }
        Self(index)
    }

    /// The instance, and the template under which the id would fit it.
    pub fn suggest(&self, id: &MinionId) -> Option<(&'a Instance, String)> {
        let name = id.as_str().to_ascii_lowercase();
        let ends = Vec::from_iter(name.match_indices(['.', '-', '_']).map(|found| found.0).chain([name.len()]));
        let starts = [0].into_iter().chain(ends.iter().map(|end| end + 1));
        let spans = starts.enumerate().flat_map(|(word, start)| {
            // A tag counts only at the start of a name, but may have any number of words.
            let words = if word == 0 { ends.len() } else { MOST_WORDS };
            ends.iter().skip(word).take(words).map(move |end| start..*end)
        });
        let mut instances = spans.filter_map(|span| *self.0.get(&name[span])?);
        instances.find_map(|instance| Some((instance, suggest_template(id, instance)?)))
    }
}

/// The beginnings of host names that a machine made up, such as `WIN-` of `WIN-3K5J2L9QH1A`.
pub fn generated_prefixes<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut found = BTreeMap::<String, (&str, usize)>::new();
    for prefix in names.filter_map(generated_prefix) {
        found.entry(prefix.to_ascii_lowercase()).or_insert((prefix, 0)).1 += 1;
    }
    found.into_values().filter(|one| one.0 == WINDOWS || one.1 >= FEWEST_ALIKE).map(|one| one.0).collect()
}

fn generated_prefix(name: &str) -> Option<&str> {
    if begins_with(name, WINDOWS) {
        return Some(WINDOWS);
    }
    let (start, end) = name.split('.').next()?.rsplit_once('-')?;
    // People put a number after a word, as in server12, and a machine mixes the two.
    let is_mixed = end.trim_end_matches(|c: char| c.is_ascii_digit()).contains(|c: char| c.is_ascii_digit());
    // A name with an instance id deserves a template that has it.
    let is_instance_id = format!("i-{end}").parse::<InstanceId>().is_ok() && (end.len() > 8 || start.ends_with('i'));
    (end.len() >= 5 && is_mixed && !is_instance_id).then(|| &name[..=start.len()])
}

pub fn begins_with(name: &str, prefix: &str) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
