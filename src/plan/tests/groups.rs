//! Groups decide who joins under which id, and never who stays.

use super::*;

const GROUPS: &str = r#"
- {name: eks, match: {tags: {Kind: eks}}, admission: never}
- {name: web, match: {tags: {Kind: web}}, ids: ["web-{instance_id}", "{tag:Name}.{region}"], admission: tag, roles: web}
- {name: ci, match: {tags: {Kind: ci}}, ids: ["ci-{instance_id}", "{public_dns}"]}
"#;
const CI: &str = "ci-i-0abc123def4567890";
const PUBLIC: &str = "ec2-203-0-113-5.compute-1.amazonaws.com";

fn of_kind(kind: &str) -> Instance {
    instance(ID).tagged("Kind", kind)
}

fn mixed(fleet: impl IntoIterator<Item = Instance>) -> Scene {
    swept(fleet).set("MinionIdTemplates", "{instance_id}").groups(GROUPS)
}

#[test]
fn each_group_has_its_own_evidence() {
    assert_eq!(mixed([of_kind("ci")]).key(Pending, CI).on(CI), "accept inventory");
    assert_eq!(mixed([of_kind("web")]).key(Pending, ALIAS).on(ALIAS), "hold no_proof");
    let proven = mixed([of_kind("web").proving(key_of(ID))]).key(Pending, ALIAS).decision(ALIAS);
    assert_eq!((in_words(&proven), proven.group), ("accept tag".into(), Some("web".into())));
}

#[test]
fn not_even_a_proof_a_receipt_or_an_operator_gives_an_instance_another_groups_name() {
    for name in [ALIAS, ID, WEB1] {
        let runner = of_kind("ci").tagged("Name", "web1").proving(key_of(ID)).joined_as(name);
        let scene = mixed([runner]).key(Pending, name);
        assert_eq!(scene.on(name), "hold policy");
        assert_eq!(scene.request(Request::Admit(admit_of(name))).on(name), "hold policy");
    }
}

#[test]
fn a_key_in_another_groups_shape_blocks_nobody() {
    assert_eq!(mixed([of_kind("ci")]).key(Pending, CI).strangers_key(Pending, ALIAS).on(CI), "accept inventory");
    let (real, other) = (web1(ID).tagged("Kind", "web").proving(key_of(ID)), web1(OTHER).tagged("Kind", "ci"));
    assert_eq!(mixed([real, other]).key(Pending, WEB1).on(WEB1), "accept tag");
}

#[test]
fn nothing_waits_for_an_instance_in_no_group_or_a_never_group_and_only_the_first_is_stuck() {
    for (kind, is_stuck) in [("eks", false), ("forgotten", true)] {
        let scene = mixed([of_kind(kind)]).event(State::Running);
        assert_eq!((scene.on(ID), scene.plan().masters[MASTER].expected.len()), ("hold policy".into(), 0));
        let held = scene.key(Pending, ID).decision(ID);
        assert_eq!((in_words(&held), held.is_stuck), ("hold policy".into(), is_stuck));
    }
    assert_eq!(mixed([of_kind("ci")]).event(State::Running).plan().masters[MASTER].expected.len(), 1);
}

#[test]
fn the_stacks_policy_holds_on_top() {
    assert_eq!(mixed([of_kind("ci")]).set("RequiredTags", "Salt").key(Pending, CI).on(CI), "hold policy");
}

#[test]
fn an_accepted_key_stays_and_is_revoked_whatever_its_instances_group() {
    for (kind, name) in ["eks", "web", "forgotten"].into_iter().flat_map(|kind| [(kind, CI), (kind, ID)]) {
        assert_eq!(mixed([of_kind(kind)]).key(Accepted, name).on(name), "keep healthy");
        assert_eq!(
            mixed([of_kind(kind).in_state(State::Terminated)]).key(Accepted, name).on(name),
            "revoke terminated"
        );
    }
}

#[test]
fn a_live_key_without_a_template_is_pointed_out_and_is_still_its_instances_one_key() {
    for (one, name) in [(of_kind("ci"), "old-i-0abc123def4567890"), (of_kind("ci").joined_as("runner7"), "runner7")] {
        let scene = mixed([one.proving(key_of("stranger"))]).key(Accepted, name).strangers_key(Pending, CI);
        assert!(scene.decision(name).is_uncovered());
        assert_eq!(scene.on(CI), "hold conflict");
    }
    assert!(!mixed([of_kind("ci")]).key(Accepted, "laptop").decision("laptop").is_uncovered());
}

#[test]
fn a_new_template_makes_no_orphan_of_a_key_that_an_old_one_named() {
    let name = "app-deadbeef";
    let on = |one| {
        swept([one])
            .set("MinionIdTemplates", "{instance_id}")
            .groups("[{name: a, ids: 'app-{instance_hex}'}]")
            .key(Accepted, name)
            .on(name)
    };
    assert_eq!(on(instance(ID).joined_as(name)), "hold ambiguous");
    assert_eq!(on(instance(ID).tagged("Name", name)), "hold ambiguous");
    assert_eq!(on(instance(ID)), "hold orphan");
}

#[test]
fn a_public_name_admits_and_makes_no_orphan() {
    assert_eq!(mixed([of_kind("ci")]).key(Pending, PUBLIC).on(PUBLIC), "accept inventory");
    let stopped = || Instance { public_dns: None, ..of_kind("ci").in_state(State::Stopped) };
    assert_eq!(mixed([stopped().joined_as(PUBLIC)]).key(Accepted, PUBLIC).on(PUBLIC), "keep stopped");
    assert_eq!(mixed([stopped()]).key(Accepted, PUBLIC).on(PUBLIC), "ignore unmanaged");
}

#[test]
fn the_master_makes_keys_only_for_a_preseed_group_and_under_its_id() {
    let groups = "[{name: a, match: {tags: {Kind: ci}}, admission: inventory}, {name: b, ids: 'web-{instance_id}'}]";
    let scene = |kind| mixed([of_kind(kind)]).set("Admission", "preseed").groups(groups);
    assert_eq!(scene("web").on(ALIAS), "accept preseed");
    assert!(scene("ci").steps().is_empty());
    assert_eq!(scene("ci").key(Pending, ID).on(ID), "accept inventory");
}

#[test]
fn explain_says_why_each_earlier_group_did_not_match() {
    let mut plan = mixed([of_kind("ci")]).key(Pending, CI).request(Request::Explain(CI.into())).plan();
    let checks = plan.masters.remove(MASTER).unwrap().checks.unwrap().into_iter().filter(|one| one.check == "group");
    let expected = [
        r#"skip not eks: its tag "Kind" is "ci", and the group takes "eks""#,
        r#"skip not web: its tag "Kind" is "ci", and the group takes "web""#,
        "pass the instance is in ci (no roles), whose admission is inventory",
    ];
    assert_eq!(Vec::from_iter(checks.map(|one| format!("{} {}", one.outcome, one.detail))), expected);
}
