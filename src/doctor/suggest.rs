//! Finding the instance that a key is named after, without trying every instance on every key.

use std::collections::HashMap;

use crate::model::{Field, Instance, Inventory, MinionId, suggest_template};

/// An address has four words, and an instance id's hex has one.
const MOST_WORDS: usize = 4;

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
