//! The questions that saltgate puts to one scope.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Field, Fingerprint, InstanceId, MinionId, Templates};

/// An answer may hold more instances than were asked for, but never fewer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    All,
    Ids(Vec<InstanceId>),
    /// One instance, without a filter. That still works while another zone is disrupted, but fails if
    /// EC2 does not know the id.
    Exactly(InstanceId),
    Dead,
    StartedBetween(Timestamp, Timestamp),
    /// The instances for which a placeholder has one of these values, in any letter case.
    Having(Field, Vec<String>),
    /// The instances with a receipt for one of these ids.
    Receipts(Vec<MinionId>),
    /// The instances whose fingerprint tag names one of these keys.
    Proving(Vec<Fingerprint>),
    /// The instances with a receipt for one of these keys.
    Holding(Vec<Fingerprint>),
}

impl Query {
    /// The most values that EC2 takes in one call.
    pub const BATCH: usize = 200;

    pub fn by_id(ids: &[InstanceId]) -> impl Iterator<Item = Self> {
        ids.chunks(Self::BATCH).map(|ids| Self::Ids(ids.to_vec()))
    }

    /// Each key is asked for in two spellings.
    pub fn by_key(keys: &[Fingerprint], query: fn(Vec<Fingerprint>) -> Self) -> impl Iterator<Item = Self> {
        keys.chunks(Self::BATCH / 2).map(move |keys| query(keys.to_vec()))
    }

    /// Between them, these find every instance that fits one of the names or has a receipt for it.
    pub fn by_name(names: &[MinionId], templates: &Templates) -> Vec<Self> {
        let mut filters = BTreeMap::<&Field, BTreeSet<String>>::new();
        for name in names {
            for template in templates.derived().filter(|template| template.has_shape(name)) {
                let Some((field, value)) = template.filter_value(name) else { return vec![Self::All] };
                filters.entry(field).or_default().insert(value.to_ascii_lowercase());
            }
        }
        let mut queries = Vec::from_iter(names.chunks(Self::BATCH).map(|names| Self::Receipts(names.to_vec())));
        for (field, values) in filters {
            let values = Vec::from_iter(values);
            queries.extend(values.chunks(Self::BATCH).map(|values| Self::Having(field.clone(), values.to_vec())));
        }
        queries
    }
}
