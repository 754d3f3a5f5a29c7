//! Exact writes, and facts and roles, on a master with the extension.

use super::*;

const GROUPS: &str = "{name: db, match: {tags: {Role: db}}, admission: tag, roles: [db, prod]}, {name: ci, roles: ci}";

fn with_extension(settings: &[(&str, &str)]) -> World {
    let world = World::new(
        &[&[("SaltExtension", "true"), ("GroupsParameter", "/groups"), ("KeyWait", "0s")], settings].concat(),
    );
    store(&world, GROUPS);
    world
}

fn store(world: &World, groups: &str) {
    world.cloud.store_groups(&format!("version: 1\ngroups: [{groups}]"));
}

fn roles(world: &World, name: &str) -> Option<String> {
    world.master.store().facts_of(name).map(|facts| facts.roles.join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_key_comes_in_with_its_facts_and_the_next_sweep_is_quiet() {
    let world = with_extension(&[]);
    world.launch(instance(ID));
    world.minion(ID);
    let run = world.send(ID, Running).await;
    assert_eq!(Vec::from_iter(run.salt_calls().map(|call| call.op)), [Op::List, Op::Accept, Op::Print]);
    assert_eq!(roles(&world, ID).unwrap(), "ci");
    world.sweep().await.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_swapped_before_the_accept_never_gets_in() {
    let world = with_extension(&[]);
    world.launch(instance(ID).proving(key_of(ID)));
    world.minion(ID);
    world.master.on_next(Op::Accept, Mishap::Swapped);
    let run = world.send(ID, Running).await;
    assert_eq!((run.on(ID), run.faults(), run.writes()), ("hold wrong_proof".into(), vec![], vec![Op::Accept]));
    assert!(run.salt_calls().all(|call| call.after.accepted().is_empty()));
}

#[tokio::test(start_paused = true)]
async fn retagging_loses_the_old_roles_and_gains_none_without_the_proof() {
    let world = with_extension(&[]);
    world.member(instance(ID).aged("2h"));
    assert_eq!((world.sweep().await.report.facts, roles(&world, ID).unwrap()), (1, "ci".into()));
    world.cloud.tag(ID, "Role", Some("db"));
    let run = world.sweep().await;
    let Decision { detail, fix, .. } = decision_on(ID, &run.report.decisions);
    assert!(detail.contains("has not earned db"));
    assert_eq!(*fix, Some(format!("saltgate admit {ID} --fingerprint {}", key_of(ID))));
    assert_eq!(
        world.master.store().facts_of(ID).map(|facts| (facts.group.clone(), facts.roles.len())),
        Some((None, 0))
    );

    // Nor does joining again on the old receipt get round it.
    world.master.edit(|store| store.delete(KeyState::Accepted, ID));
    pause(11).await;
    assert_eq!((world.sweep().await.on(ID), roles(&world, ID).unwrap()), ("accept receipt".into(), "".into()));

    assert_eq!(world.run(Request::Admit(admit_of(ID))).await.faults(), []);
    assert_eq!(roles(&world, ID).unwrap(), "db prod");
    world.sweep().await.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn too_many_minions_lose_no_role_until_an_operator_allows_it() {
    let world = with_extension(&[("MaxRoleLoss", "2")]);
    (0..3).for_each(|n| world.member(instance(&nth_id(n)).aged("2h")));
    world.sweep().await;
    store(&world, "{name: ci}");
    let run = world.sweep().await;
    run.assert_quiet();
    assert_eq!((run.on(&nth_id(0)), roles(&world, &nth_id(0)).unwrap()), ("hold role_limit".into(), "ci".into()));
    assert_eq!(world.run(Request::SweepAllowingRoleLoss).await.report.facts, 3);
    assert_eq!(roles(&world, &nth_id(0)).unwrap(), "");
}

#[tokio::test(start_paused = true)]
async fn many_who_lose_a_role_in_one_group_keep_none_for_a_minion_of_another() {
    let world = with_extension(&[("MaxRoleLoss", "2")]);
    (0..3).for_each(|n| world.member(instance(&nth_id(n)).aged("2h")));
    world.member(instance(ID).aged("2h").tagged("Role", "db").proving(key_of(ID)));
    world.sweep().await;
    store(&world, "{name: quarantine}");
    let run = world.sweep().await;
    assert_eq!((run.on(&nth_id(0)), roles(&world, ID).unwrap()), ("hold role_limit".into(), "".into()));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_outlives_its_instance_loses_its_roles_under_the_usual_brake() {
    for (limit, left) in [("2", ""), ("1", "ci")] {
        let world = with_extension(&[("MaxRoleLoss", limit), ("MinionIdTemplates", "{instance_id}, {tag:Name}")]);
        world.member(instance(ID).aged("2h"));
        world.member_as("web1", instance(OTHER).aged("2h").tagged("Name", "web1").joined_as("web1"));
        world.sweep().await;
        [ID, OTHER].into_iter().for_each(|id| world.cloud.forget(id));
        // The name has gone to a successor, which is no reason to leave the old key its roles.
        world.launch(instance(&nth_id(1)).tagged("Name", "web1"));
        world.sweep().await;
        assert_eq!([ID, "web1"].map(|name| roles(&world, name).unwrap()), [left; 2]);
        world.sweep().await.assert_quiet();
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_with_a_denied_rival_gains_no_role_and_no_receipt_unless_its_instance_proves_it() {
    for (one, gains) in [(instance(ID), false), (instance(ID).proving(key_of(ID)), true)] {
        let world = with_extension(&[]);
        world.member(one.aged("2h"));
        world.minion_as(ID, key_of("rival"));
        let run = world.sweep().await;
        assert_eq!(run.on(ID), "hold conflict");
        assert_eq!((roles(&world, ID).unwrap() == "ci", run.tags().len() == 1), (gains, gains));
    }
}

#[tokio::test(start_paused = true)]
async fn a_receipt_earns_the_roles_only_if_it_is_signed_and_its_evidence_is_the_groups_proof() {
    let signed = |evidence| signed_receipt(ID, ID, key_of(ID), evidence);
    let unsigned = Receipt::new((ID.parse().unwrap(), ID.parse().unwrap(), key_of(ID)), Evidence::Tag, NOW, None);
    for (receipt, earned) in [
        (signed(Evidence::Tag), "db prod"),
        (signed(Evidence::Inventory), ""),
        (signed(Evidence::Adopted), ""),
        (unsigned.to_string(), ""),
    ] {
        let world = with_extension(&[]);
        world.cloud.list(instance(ID).aged("2h").tagged("Role", "db").tagged(RECEIPT_TAG, &receipt));
        world.minion(ID);
        assert_eq!(world.sweep().await.on(ID), "accept receipt");
        for _ in 0..3 {
            assert_eq!(roles(&world, ID).unwrap(), earned, "{receipt}");
            world.sweep().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_without_groups_or_without_ec2_leaves_the_roles() {
    let (before, world) = (with_extension(&[]), World::new(&[("SaltExtension", "true")]));
    before.member(instance(ID).aged("2h"));
    before.sweep().await;
    world.master.edit(|store| store.clone_from(&before.master.store()));
    world.cloud.list(instance(ID).aged("2h").tagged("New", "tag"));
    assert_eq!((world.sweep().await.report.facts, roles(&world, ID).unwrap()), (1, "ci".into()));
    store(&before, "{name: ci}");
    before.cloud.set_down(home(), true);
    assert_eq!((before.sweep().await.writes(), roles(&before, ID).unwrap()), (vec![], "ci".into()));
}

#[tokio::test(start_paused = true)]
async fn a_key_gets_no_facts_against_a_proof_or_a_receipt_nor_on_a_name_alone() {
    let other_receipt = signed_receipt(ID, ID, key_of(OTHER), Evidence::Inventory);
    for (name, one) in [
        (ID, instance(ID).proving(key_of("another"))),
        (ID, instance(ID).tagged(RECEIPT_TAG, &other_receipt)),
        ("web1", instance(ID).tagged("Name", "web1")),
    ] {
        let world = with_extension(&[("MinionIdTemplates", "{instance_id}, {tag:Name}")]);
        world.member_as(name, one);
        assert_eq!((world.sweep().await.report.facts, roles(&world, name)), (0, None), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn facts_that_the_master_does_not_show_fail_the_sweep() {
    let world = with_extension(&[]);
    world.member(instance(ID).aged("2h"));
    world.master.on_next(Op::SetFacts, Mishap::Ignored);
    let run = world.sweep().await;
    assert_eq!((run.faults(), run.report.facts), (vec![Fault::KeyMismatch], 0));
}

#[tokio::test(start_paused = true)]
async fn a_preseeded_key_is_handed_over_only_once_it_has_its_facts() {
    let world = with_extension(&[("Admission", "preseed")]);
    world.launch(instance(ID));
    world.master.on_next(Op::SetFacts, Mishap::Ignored);
    assert_eq!(world.send(ID, Running).await.faults(), [Fault::KeyMismatch]);
    pause(121).await;
    assert_eq!((world.sweep().await.on(ID), roles(&world, ID).unwrap()), ("accept preseed".into(), "ci".into()));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_came_in_on_inventory_gains_no_role_when_its_group_turns_to_preseed() {
    let world = with_extension(&[]);
    store(&world, "{name: ci, roles: ci}");
    world.member(instance(ID).aged("2h"));
    world.sweep().await;
    let preseeding = with_extension(&[("Admission", "preseed")]);
    store(&preseeding, "{name: ci, roles: [ci, prod]}, {name: rest, admission: inventory}");
    preseeding.master.edit(|store| store.clone_from(&world.master.store()));
    preseeding.cloud.list(instance(ID).aged("2h").joined_as(ID));
    preseeding.sweep().await;
    assert_eq!(roles(&preseeding, ID).unwrap(), "ci");
}

#[tokio::test(start_paused = true)]
async fn admit_waives_the_proof_for_a_key_that_joins_again_on_its_receipt() {
    let world = with_extension(&[]);
    world.cloud.list(instance(ID).aged("2h").tagged("Role", "db").joined_as(ID));
    world.minion(ID);
    assert_eq!(world.run(Request::Admit(admit_of(ID))).await.faults(), []);
    assert_eq!(roles(&world, ID).unwrap(), "db prod");
}

#[tokio::test(start_paused = true)]
async fn a_slow_scope_does_not_split_the_count_of_lost_roles() {
    let scopes = [home(), member_scope(0, "us-east-1")];
    let settings = [("SaltExtension", "true"), ("GroupsParameter", "/groups"), ("MaxRoleLoss", "1")];
    let world = World::of(1, scopes.to_vec(), &settings);
    store(&world, GROUPS);
    (0..2).for_each(|n| world.member(instance(&nth_id(n)).aged("2h").in_scope(&scopes[n])));
    world.sweep().await;
    store(&world, "{name: ci}");
    world.launch(instance(ID));
    world.minion(ID);
    world.cloud.hang(scopes[1].clone(), 30);
    world.sweep().await;
    assert_eq!([0, 1].map(|n| roles(&world, &nth_id(n)).unwrap()), ["ci", "ci"]);
}

#[tokio::test(start_paused = true)]
async fn a_renamed_group_costs_no_role_for_its_letter_case_or_for_a_console_that_cannot_be_read() {
    let world = with_extension(&[]);
    store(&world, "{name: db, admission: console, roles: [db, old]}");
    world.member(instance(ID).aged("2h"));
    world.run(Request::Admit(admit_of(ID))).await;
    store(&world, "{name: DB, admission: console, roles: [db, old]}");
    world.sweep().await;
    assert_eq!(roles(&world, ID).unwrap(), "db old");

    store(&world, "{name: database, admission: console, roles: [db, new]}");
    world.cloud.set_refusing_consoles(true);
    world.sweep().await;
    assert_eq!(roles(&world, ID).unwrap(), "db");
    world.cloud.set_refusing_consoles(false);
    world.sweep().await;
    assert_eq!(roles(&world, ID).unwrap(), "");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_outlives_its_instance_loses_its_roles() {
    let world = with_extension(&[]);
    store(&world, r#"{name: ci, ids: "ci-{instance_id}", roles: ci}"#);
    let name = format!("ci-{ID}");
    world.member_as(&name, instance(ID).aged("2h"));
    world.sweep().await;
    assert_eq!(roles(&world, &name).unwrap(), "ci");
    store(&world, "{name: ci, roles: ci}");
    world.terminate(ID);
    world.sweep().await;
    assert_eq!(roles(&world, &name).unwrap(), "");
    world.sweep().await.assert_quiet();
}
