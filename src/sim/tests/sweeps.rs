//! Sweeps, and the receipts and expiry that they see to.

use super::*;

#[tokio::test(start_paused = true)]
async fn with_every_event_lost_one_sweep_settles_and_the_next_is_quiet() {
    let world = with_a_newcomer(&[]);
    world.member(instance(OTHER).aged("2h"));
    world.terminate(OTHER);
    let sweep = world.sweep().await;
    assert_eq!([sweep.on(ID), sweep.on(OTHER)], ["accept inventory", "revoke terminated"]);
    world.sweep().await.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn every_sweep_lists_a_baked_id_and_salts_default_id() {
    let (world, names) = (World::new(&[]), ["packer-1", "ip-10-0-0-5.ec2.internal"]);
    world.launch(instance(ID));
    names.iter().for_each(|name| world.minion_as(name, key_of(ID)));
    for sweep in [world.sweep().await, world.sweep().await] {
        assert_eq!(names.map(|name| sweep.on(name)), ["ignore unmanaged"; 2]);
        sweep.assert_quiet();
    }
}

#[tokio::test(start_paused = true)]
async fn list_points_out_a_key_that_was_baked_into_an_image() {
    let world = World::new(&[]);
    for id in (0..3).map(nth_id) {
        world.launch(instance(&id));
        world.minion_as(&id, key_of("image"));
    }
    world.sweep().await;
    let list = world.run(Request::List(Filter::default())).await;
    assert_eq!(Vec::from_iter(list.report.warnings.iter().map(|warning| warning.fault)), [Fault::SharedKey]);
    list.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn a_three_day_old_minion_gets_into_an_empty_master_on_its_receipt() {
    let world = World::new(&[]);
    world.cloud.list(instance(ID).aged("72h").joined_as(ID));
    world.minion(ID);
    let sweep = world.sweep().await;
    assert_eq!((sweep.on(ID), sweep.tags().len()), ("accept receipt".into(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_restart_opens_no_window_for_another_key() {
    let world = World::new(&[]);
    world.cloud.list(instance(ID).aged("72h").joined_as(ID));
    world.cloud.change(ID, Running);
    world.minion_as(ID, key_of("stranger"));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "hold conflict");
    run.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn a_receipt_that_fails_after_an_accept_is_a_warning_and_a_sweep_repairs_it() {
    let world = with_a_newcomer(&[]);
    world.cloud.set_refusing_tags(true);
    let run = world.send(ID, Running).await;
    assert_eq!((run.on(ID), run.faults(), run.report.warnings.len()), ("accept inventory".into(), vec![], 1));
    world.cloud.set_refusing_tags(false);
    assert_eq!(world.sweep().await.report.receipts, 1);
    assert_eq!(world.cloud.joined_as(ID).as_deref(), Some(ID));
}

#[tokio::test(start_paused = true)]
async fn a_large_fleet_is_adopted_200_a_sweep() {
    let world = World::new(&[]);
    (0..250).for_each(|n| world.member(instance(&nth_id(n)).aged("2h")));
    let plan = world.run(Request::Plan).await;
    assert_eq!((plan.report.receipts, plan.tags().len()), (200, 0));
    assert_eq!([world.sweep().await.tags().len(), world.sweep().await.tags().len()], [200, 50]);
    world.sweep().await.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn an_expired_minion_that_resubmits_costs_one_delete_ever() {
    for (template, name) in [("{instance_id}", ID), ("{tag:Name}", "web1")] {
        let world = World::new(&[("MinionIdTemplates", template)]);
        world.member_as(name, instance(ID).tagged("Name", "web1").joined_as(name).expiring(0));
        assert_eq!(world.sweep().await.on(name), "revoke expired");
        pause(15).await;
        for run in [world.sweep().await, world.send(ID, Running).await, world.sweep().await] {
            assert_eq!(run.on(name), "hold expired");
            run.assert_quiet();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn extending_an_expiry_lets_the_same_key_back_in() {
    let world = World::new(&[]);
    world.member(instance(ID).aged("72h").joined_as(ID).expiring(0));
    world.sweep().await;
    world.cloud.tag(ID, EXPIRES_TAG, Some("2099-01-01"));
    pause(15).await;
    assert_eq!(world.sweep().await.on(ID), "accept receipt");
}

#[tokio::test(start_paused = true)]
async fn an_orphan_that_the_second_query_finds_is_not_pruned() {
    let world = World::new(&[("PruneOrphans", "true")]);
    world.member(instance(ID).joined_as(ID));
    world.member(instance(OTHER));
    world.cloud.forget(OTHER);
    let (sweep, ()) = tokio::join!(world.sweep(), async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        world.cloud.list(instance(OTHER).joined_as(OTHER));
    });
    let answers = sweep.calls.iter().filter_map(|entry| entry.ec2()?.answer.as_ref());
    assert_eq!(Vec::from_iter(answers.flatten().map(|one| one.id.as_str())), [ID, OTHER]);
    sweep.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn a_sweep_fails_and_deletes_nothing_while_ec2_is_down() {
    let world = with_a_dead_member(&[("PruneOrphans", "true")]);
    world.cloud.set_down(home(), true);
    let sweep = world.sweep().await;
    assert_eq!((sweep.on(ID), sweep.faults(), sweep.writes()), ("hold unknown".into(), vec![Fault::AwsFailed], vec![]));
}

/// A master with the extension, whose minions were accepted by hand under their Name tags.
fn taken_over(admission: &str, count: usize) -> World {
    let world = World::new(&[("SaltExtension", "true"), ("MinionIdTemplates", "{tag:Name}"), ("Admission", admission)]);
    for (n, name) in (0..count).map(|n| (n, format!("web{n}"))) {
        world.member_as(&name, instance(&nth_id(n)).aged("72h").tagged("Name", &name));
    }
    world
}

#[tokio::test(start_paused = true)]
async fn a_name_only_key_gets_its_facts_in_the_sweep_that_adopts_it() {
    for admission in ["inventory", "console"] {
        let world = taken_over(admission, 250);
        assert_eq!(world.run(Request::Plan).await.report.facts, 200);
        for due in [200, 50] {
            let Report { receipts, facts, .. } = world.sweep().await.report;
            assert_eq!((receipts, facts), (due, due), "{admission}");
            let (store, has_receipt) = (world.master.store(), |n| world.cloud.receipt(&nth_id(n)).is_some());
            assert!((0..250).all(|n| store.facts_of(&format!("web{n}")).is_some() == has_receipt(n)));
        }
        world.sweep().await.assert_quiet();
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_only_key_that_is_not_adopted_gets_no_facts() {
    let world = taken_over("inventory", 2);
    world.minion_as("web0", key_of("rival"));
    world.cloud.change(&nth_id(1), Running);
    world.sweep().await.assert_quiet();
}
