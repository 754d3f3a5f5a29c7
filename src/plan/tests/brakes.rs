//! What holds a delete back.

use super::*;

/// A sweep that may prune, with a live member and two orphans that EC2 has confirmed.
fn with_orphans() -> Scene {
    let mut scene = swept([instance(ID)]).set("PruneOrphans", "true").key(Accepted, ID);
    scene.inventory.asked.insert(OTHER.parse().unwrap());
    scene.inventory.named.insert(WEB1.parse().unwrap());
    scene.strangers_key(Accepted, OTHER).strangers_key(Accepted, WEB1)
}

fn on_orphans(scene: &Scene) -> [String; 2] {
    [scene.on(OTHER), scene.on(WEB1)]
}

#[test]
fn orphans_are_pruned_only_when_asked_for_and_all_or_none() {
    assert_eq!(on_orphans(&with_orphans().set("PruneOrphans", "false")), ["hold orphan"; 2]);
    assert_eq!(on_orphans(&with_orphans().set("MaxPrune", "2")), ["revoke orphan"; 2]);
    assert_eq!(on_orphans(&with_orphans().set("MaxPrune", "1")), ["hold prune_limit"; 2]);
}

#[test]
fn an_orphan_waits_for_a_second_query() {
    let mut scene = with_orphans();
    (scene.inventory.asked, scene.inventory.named) = Default::default();
    assert_eq!(on_orphans(&scene), ["hold orphan"; 2]);
    let MissingReads { ids, names, .. } = scene.plan().missing;
    assert_eq!((ids, names), ([OTHER.parse().unwrap()].into(), [WEB1.parse().unwrap()].into()));
}

#[test]
fn nothing_is_pruned_without_a_live_member() {
    let mut scene = with_orphans();
    scene.keys.remove(ID);
    assert_eq!(on_orphans(&scene.key(Pending, ID)), ["hold prune_limit"; 2]);
}

#[test]
fn nothing_is_pruned_while_a_scope_is_silent_or_on_an_event() {
    assert_eq!(on_orphans(&with_orphans().ec2_failed()), ["hold unknown"; 2]);
    assert_eq!(on_orphans(&with_orphans().event(State::Running)), ["hold orphan"; 2]);
}

#[test]
fn prune_passes_the_brakes_for_the_named_orphans_alone() {
    let named = Request::Prune(vec![ID.parse().unwrap(), OTHER.parse().unwrap()]);
    let scene = with_orphans().set("PruneOrphans", "false").set("MaxPrune", "1").request(named);
    assert_eq!([scene.on(ID), scene.on(OTHER)], ["keep healthy", "revoke orphan"]);
    assert_eq!(scene.steps().len(), 2);
}

#[test]
fn revoke_on_sweep_defers_unless_a_successor_is_locked_out() {
    let old = web1(ID).joined_as(WEB1).in_state(State::Terminated);
    let sweep = || swept([old.clone(), web1(OTHER)]).set("RevokeOn", "sweep").key(Accepted, WEB1);
    assert_eq!(sweep().on(WEB1), "revoke terminated");
    assert_eq!(sweep().event(State::Terminated).on(WEB1), "hold deferred");
    assert_eq!(sweep().event(State::Terminated).strangers_key(Denied, WEB1).on(WEB1), "revoke terminated");
}

#[test]
fn revoke_on_sweep_does_not_defer_what_no_sweep_could_revoke() {
    assert_eq!(
        unlisted().set("RevokeOn", "sweep").event(State::Terminated).key(Accepted, ID).on(ID),
        "revoke terminated"
    );
}

#[test]
fn a_key_that_may_be_a_live_instances_is_no_orphan() {
    let nameless = Instance { private_ip: None, private_dns: None, ..instance(OTHER) };
    let starting = Instance { private_dns: None, ..instance(OTHER).in_state(State::Pending) };
    for (template, live, name, expected) in [
        ("{private_dns}", instance(OTHER), "ip-10-0-0-5.corp.example.com", "hold ambiguous"),
        ("{private_dns}", instance(OTHER), "i-0fed987cba6543210.corp.example.com", "hold ambiguous"),
        ("{private_dns}", instance(OTHER), "ip-10-0-0-55.ec2.internal", "hold orphan"),
        ("{private_dns}", instance(OTHER).in_state(State::Terminated), "ip-10-0-0-5.corp", "hold orphan"),
        ("{private_dns}", nameless, "ip-10-0-0-55.ec2.internal", "hold ambiguous"),
        ("{private_dns}", starting, "ip-10-0-0-55.ec2.internal", "hold ambiguous"),
        ("{tag:Name}-{private_ip_dashed}", web1(OTHER), "db-10-0-0-5", "hold ambiguous"),
        ("{tag:Name}-{private_ip_dashed}", web1(OTHER), "web1-10-0-0-6", "hold orphan"),
        ("{tag:Name}.{region}", web1(OTHER), "web-1.us-west-2", "hold ambiguous"),
        ("*-{instance_hex}", instance(OTHER), "web-a6543210", "hold ambiguous"),
        ("{instance_id}", instance(OTHER), "i-0fed987c", "hold ambiguous"),
        ("*-{instance_hex}", instance(OTHER), "ip-10-0-0-5-0abc123def4567890", "hold orphan"),
    ] {
        assert_eq!(swept([live]).set("MinionIdTemplates", template).key(Accepted, name).on(name), expected, "{name}");
    }
}
