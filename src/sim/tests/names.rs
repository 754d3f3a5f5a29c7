//! Ids that are only names, which get reused. `ID` is the old `web1`, and `OTHER` the new.

use super::*;

fn web1(id: &str) -> Instance {
    instance(id).tagged("Name", "web1")
}

fn by_tag() -> World {
    World::new(&[("MinionIdTemplates", "{tag:Name}")])
}

fn with_an_old_web1() -> World {
    let world = by_tag();
    world.member_as("web1", web1(ID).aged("72h").joined_as("web1"));
    world
}

fn start_the_new_web1(world: &World) {
    world.launch(web1(OTHER));
    world.minion_as("web1", key_of(OTHER));
}

#[track_caller]
fn assert_web1_is(world: &World, id: &str) {
    let store = world.master.store();
    assert_eq!((store.accepted(), store.key("web1")), (vec!["web1"], Some(key_of(id))));
}

#[tokio::test(start_paused = true)]
async fn a_new_web1_gets_in_once_the_old_one_that_it_overlapped_dies() {
    let world = with_an_old_web1();
    start_the_new_web1(&world);
    let sweep = world.sweep().await;
    assert_eq!(sweep.on("web1"), "hold conflict");
    sweep.assert_quiet();
    world.after(30, |world| world.terminate(ID));
    world.send(OTHER, Running).await;
    assert_web1_is(&world, OTHER);
    assert_eq!(world.cloud.joined_as(OTHER).as_deref(), Some("web1"));
}

#[tokio::test(start_paused = true)]
async fn the_old_web1s_late_termination_leaves_the_new_one_alone() {
    let world = with_an_old_web1();
    world.cloud.set_tag_lag(600);
    world.terminate(ID);
    start_the_new_web1(&world);
    world.send(OTHER, Running).await;
    world.send(ID, Terminated).await.assert_quiet();
    assert_web1_is(&world, OTHER);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_the_old_web1_resubmitted_as_it_died_does_not_pass_to_the_new_one() {
    let world = with_an_old_web1();
    world.cloud.change(ID, ShuttingDown);
    world.send(ID, ShuttingDown).await;
    pause(15).await;
    world.terminate(ID);
    world.launch(web1(OTHER));
    world.after(40, |world| world.minion_as("web1", key_of(OTHER)));
    world.send(OTHER, Running).await.assert_quiet();
    assert_eq!(world.sweep().await.on("web1"), "revoke terminated");
    pause(15).await;
    world.sweep().await;
    assert_web1_is(&world, OTHER);
}

#[tokio::test(start_paused = true)]
async fn the_old_web1_being_denied_as_it_dies_does_not_lock_the_new_one_out() {
    let world = with_an_old_web1();
    world.cloud.change(ID, ShuttingDown);
    world.send(ID, ShuttingDown).await;
    start_the_new_web1(&world);
    pause(15).await;
    assert_eq!(world.master.store().denied["web1"], key_of(ID));
    assert_eq!(world.send(OTHER, Running).await.on("web1"), "accept inventory");
    assert_web1_is(&world, OTHER);
}

#[tokio::test(start_paused = true)]
async fn a_dead_web1s_key_whose_receipt_was_stripped_is_never_adopted() {
    let world = with_an_old_web1();
    world.cloud.tag(ID, RECEIPT_TAG, None);
    world.terminate(ID);
    start_the_new_web1(&world);
    for _ in 0..4 {
        let sweep = world.sweep().await;
        assert_eq!(sweep.on("web1"), "hold conflict");
        sweep.assert_quiet();
        pause(25 * 60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_is_not_accepted_until_its_receipt_is_written() {
    let world = by_tag();
    start_the_new_web1(&world);
    world.cloud.set_refusing_tags(true);
    let sweep = world.sweep().await;
    assert_eq!((sweep.faults(), sweep.writes()), (vec![Fault::AwsFailed], vec![]));
    world.cloud.set_refusing_tags(false);
    assert_eq!(world.sweep().await.on("web1"), "accept inventory");
}

#[tokio::test(start_paused = true)]
async fn a_renamed_instance_keeps_its_key_until_it_dies() {
    let world = with_an_old_web1();
    world.cloud.tag(ID, "Name", Some("retired"));
    world.sweep().await.assert_quiet();
    world.terminate(ID);
    assert_eq!(world.send(ID, Terminated).await.on("web1"), "revoke terminated");
}

#[tokio::test(start_paused = true)]
async fn an_address_that_ec2_took_back_is_revoked_on_its_receipt() {
    let (world, name) = (World::new(&[("MinionIdTemplates", "{private_dns}")]), "ip-10-0-0-5.ec2.internal");
    world.launch(instance(ID));
    world.minion_as(name, key_of(ID));
    assert_eq!(world.send(ID, Running).await.on(name), "accept inventory");
    world.terminate(ID);
    assert_eq!(world.send(ID, Terminated).await.on(name), "revoke terminated");
}

#[tokio::test(start_paused = true)]
async fn a_launch_that_is_killed_at_any_moment_is_finished_by_a_sweep() {
    for life in (0..1000).step_by(20).map(Duration::from_millis) {
        let world = by_tag();
        start_the_new_web1(&world);
        world.run_for(life, Request::Event(world.event(OTHER, Running))).await;
        pause(1).await;
        world.sweep().await;
        assert_web1_is(&world, OTHER);
        assert_eq!(world.cloud.joined_as(OTHER).as_deref(), Some("web1"), "after {life:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_receipt_that_stalls_holds_up_no_revocation_and_no_other_name_for_long() {
    for count in [3, 30] {
        let world = with_an_old_web1();
        world.terminate(ID);
        for (n, id) in (0..count).map(nth_id).enumerate() {
            world.launch(instance(&id).tagged("Name", &format!("app{n}")));
            world.minion_as(&format!("app{n}"), key_of(&id));
        }
        world.cloud.stall_next_tag(&nth_id(0), 55);
        let (sweep, early) = tokio::join!(world.sweep(), async {
            pause(1).await;
            assert_eq!(world.master.store().state("web1"), None);
            pause(14).await;
            world.master.store().accepted().len()
        });
        assert_eq!((early, sweep.report.counts.accept, sweep.faults()), (count - 1, count, vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_instances_key_is_revoked_by_its_event_although_its_id_also_fits_a_name() {
    for templates in ["{instance_id}, {private_host}", "{instance_id}, {tag:Name}"] {
        let world = World::new(&[("MinionIdTemplates", templates)]);
        world.member(instance(ID).aged("2h"));
        world.silence(ID);
        world.cloud.forget(ID);
        assert_eq!(world.send(ID, Terminated).await.on(ID), "revoke terminated", "{templates}");
    }
}
