//! The parts of a fleet, each with its own names, evidence and roles.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Admission, Condition, Instance, Templates};

#[derive(Clone, Debug)]
pub struct Group {
    pub name: String,
    /// All of them must hold. With none, the group takes every instance.
    pub conditions: Vec<Condition>,
    pub templates: Templates,
    /// `None` is `never`: its instances are not minions.
    pub admission: Option<Admission>,
    pub roles: Vec<String>,
}

/// What `--groups-file` would change for one accepted minion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupChange {
    pub from: Membership,
    pub to: Membership,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub group: Option<String>,
    /// Sorted.
    pub roles: Vec<String>,
}

impl Group {
    /// The first that takes the instance.
    pub fn of<'a>(instance: &Instance, groups: &'a [Self]) -> Option<&'a Self> {
        groups.iter().find(|group| group.unmet(instance).is_none())
    }

    pub fn unmet(&self, instance: &Instance) -> Option<&Condition> {
        self.conditions.iter().find(|condition| !condition.is_met_by(instance))
    }
}

impl Membership {
    pub fn of(group: Option<&Group>) -> Self {
        group.map_or_else(Self::default, |group| Self { group: Some(group.name.clone()), roles: group.roles.clone() })
    }
}

impl fmt::Display for Membership {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.group, &self.roles[..]) {
            (None, _) => f.write_str("no group"),
            (Some(group), []) => write!(f, "{group} (no roles)"),
            (Some(group), roles) => write!(f, "{group} (roles: {})", roles.join(", ")),
        }
    }
}
