//! The fleet's rows: a view of whose each key is and who is connected. It decides nothing.
//!
//! A pass makes the rows. Once the run has all its verdicts, `complete` adds those.

pub mod complete;
mod connections;

use std::collections::{BTreeSet, HashSet};

use self::connections::{Connection, Connections};
use super::{InstanceKeys, Shows, View, eligible, fix, origin, own::Owners};
use crate::model::{Evidence, FleetRow, FleetState, Hold, Instance, KeyState, MinionId, State, Verdict, roughly};

const FIX_CLONE: &str = "on the instance, `salt-call --local grains.get id` says whose key it has; terminate whichever \
    machine is the copy, and give the original a new key";
const FIX_SILENT: &str = "on the instance, check that salt-minion runs and can reach the master";
const FIX_NO_KEY: &str = "start salt-minion on the instance, or keep it out with the policy or a group; if it runs, \
    `saltgate explain` with the instance's id looks for a key under another name";

/// `owners` are those of each master. Unless every row is to be shown, those that can need nobody are left out.
pub fn rows(view: &View, owners: &[Owners]) -> Vec<FleetRow> {
    // Every master lists the same instances, in one order.
    let on_each_master = |n: usize| owners.iter().map(move |one| &one.instances[n]);
    let live = view.inventory.instances.values().enumerate().filter(|(_, instance)| !instance.state.is_dead());
    let members = Vec::from_iter(live.map(|(n, instance)| Member::new(instance, on_each_master(n))));

    let live_keys = owners.iter().flat_map(|one| &one.instances).filter(|keys| !keys.instance.state.is_dead());
    let tied = HashSet::<&str>::from_iter(live_keys.flat_map(InstanceKeys::accepted));
    let accepted = view.masters.iter().flat_map(|master| master.keys).filter(|(_, key)| key.is(KeyState::Accepted));
    let outside = BTreeSet::from_iter(accepted.map(|(name, _)| name.as_str()).filter(|name| !tied.contains(name)));
    let orphans = HashSet::<&str>::from_iter(owners.iter().flat_map(|one| &one.ownerless).map(|one| &*one.owned.id));

    let with_key = members.iter().filter(|member| member.accepted.is_some()).map(|member| &member.instance.id);
    let with_key = HashSet::<_>::from_iter(with_key);
    let other_keys = outside.iter().filter(|name| !orphans.contains(*name)).count();
    let connections = Connections::new(view, |instance| with_key.contains(&instance.id), other_keys);

    let of_instances = members.iter().filter_map(|member| member.row(view, connections.of(member.instance), &tied));
    let of_keys = outside.into_iter().map(|name| FleetRow { minion_id: Some(name.into()), ..FleetRow::default() });
    of_instances.chain(of_keys).collect()
}

/// A live instance, with its keys on all masters.
struct Member<'a> {
    instance: &'a Instance,
    accepted: Option<&'a str>,
    waiting: Option<&'a str>,
    ban: Option<&'a str>,
}

impl<'a> Member<'a> {
    fn new(instance: &'a Instance, masters: impl Iterator<Item = &'a InstanceKeys<'a>> + Clone) -> Self {
        let waiting = |keys: &'a InstanceKeys| keys.here.first().map(|owned| owned.id.as_str()).or(keys.may_own);
        Self {
            instance,
            accepted: masters.clone().find_map(|keys| keys.accepted().next()),
            waiting: masters.clone().find_map(waiting),
            ban: masters.clone().find_map(|keys| keys.ban),
        }
    }

    /// `tied` has the names of all live instances' accepted keys.
    fn row(&self, view: &View, mut connection: Connection, tied: &HashSet<&str>) -> Option<FleetRow> {
        let instance = self.instance;
        // An instance that EC2 could not list may have the same address.
        if self.accepted.is_none() && view.inventory.has_gaps() {
            connection = Connection::Unknown;
        }
        let row = match self.accepted {
            _ if matches!(instance.state, State::Stopping | State::Stopped) => in_state(FleetState::Stopped, None),
            Some(_) => self.with_key(view, connection),
            None => self.without_key(view, connection, tied),
        };
        let is_shown = view.intent.shows == Shows::Fleet;
        if !is_shown && matches!(row.state, FleetState::Managed | FleetState::Stopped) {
            return None;
        }
        let receipt = self.accepted.filter(|_| is_shown).and_then(|name| origin::receipt(view, instance, name));
        Some(FleetRow {
            instance_id: Some(instance.id.clone()),
            account: Some(instance.scope.account.clone()),
            region: Some(instance.scope.region.clone()),
            name: instance.tag("Name").map(Into::into),
            group: view.rules.group_of(instance).map(|group| group.name.clone()),
            minion_id: self.accepted.or(self.waiting).map(Into::into),
            connected: (connection != Connection::Unknown).then_some(connection != Connection::None),
            joined: receipt.as_ref().map(|receipt| receipt.joined),
            evidence: receipt.map(|receipt| receipt.evidence),
            ..row
        })
    }

    fn with_key(&self, view: &View, connection: Connection) -> FleetRow {
        let instance = self.instance;
        let has_had_time = || {
            let joined = origin::believed(view, instance).filter(|receipt| receipt.evidence != Evidence::Adopted);
            let since = joined.map_or(instance.renewed(), |receipt| receipt.joined.max(instance.renewed()));
            view.now >= since + view.rules.key_wait
        };
        if connection != Connection::None || instance.state != State::Running || !has_had_time() {
            return in_state(FleetState::Managed, None);
        }
        FleetRow { fix: Some(FIX_SILENT.into()), ..in_state(FleetState::Silent, Some(instance.summary(view.now))) }
    }

    fn without_key(&self, view: &View, connection: Connection, tied: &HashSet<&str>) -> FleetRow {
        let instance = self.instance;
        let unasked = view.unasked_master();
        // A minion keeps its socket when its key is deleted or rejected.
        let may_have_had_a_key = unasked.is_some()
            || self.ban.is_some()
            || instance.expired(view.now).is_some()
            || origin::believed(view, instance).is_some_and(|receipt| !tied.contains(receipt.minion.as_str()))
            || !view.rules.receipts && self.waiting.is_some();
        if let (Connection::From(address), false) = (connection, may_have_had_a_key) {
            let clone = in_state(FleetState::Clone, Some(format!("connected from {address}")));
            let mut names =
                view.rules.ids_of(instance).names(instance).filter_map(|name| name.parse::<MinionId>().ok());
            let restore = names.find(|name| tied.contains(name.as_str())).map(|name| {
                let command = fix::replace_command(&name, Some(instance.id.as_str()));
                format!("; if this one is to take the other's place, stop the other and run: {command}")
            });
            return FleetRow {
                address: Some(address),
                fix: Some(FIX_CLONE.to_owned() + &restore.unwrap_or_default()),
                ..clone
            };
        }
        let age = view.now.duration_since(instance.renewed());
        match (eligible::allowed(view, instance), self.ban, unasked) {
            (Err((_, why)), ..) => in_state(FleetState::Exempt, Some(why)),
            (_, Some(_), _) => in_state(FleetState::Exempt, Some("an operator rejected its key".into())),
            (.., Some(master)) => FleetRow {
                reason: Some(Verdict::from(Hold::Unknown).reason().into()),
                fix: Some("saltgate doctor".into()),
                ..in_state(FleetState::Held, Some(format!("{} may have its key, and could not be asked", master.name)))
            },
            _ if instance.state == State::Pending || age < view.rules.key_wait => {
                in_state(FleetState::Joining, Some(format!("started {} ago", roughly(age))))
            }
            _ => FleetRow {
                fix: Some(FIX_NO_KEY.into()),
                ..in_state(FleetState::NoKey, Some(instance.summary(view.now)))
            },
        }
    }
}

fn in_state(state: FleetState, detail: Option<String>) -> FleetRow {
    FleetRow { state, detail, ..FleetRow::default() }
}
