//! Making keys while SSM or the master fails.

use super::*;

fn with_newcomers(count: usize) -> World {
    let world = World::new(&[("Admission", "preseed"), ("KeyWait", "60s")]);
    (0..count).for_each(|n| world.launch(instance(&nth_id(n))));
    world
}

#[track_caller]
fn assert_delivered(world: &World, count: usize) {
    let store = world.master.store();
    let accepted = store.accepted().into_iter().map(|name| (name.to_owned(), store.key(name)));
    assert_eq!((store.accepted().len(), world.cloud.parameters.keys()), (count, accepted.collect()));
}

#[tokio::test(start_paused = true)]
async fn every_key_is_delivered_while_ssm_throttles_its_reads() {
    for share in [0.8, 1.0] {
        let world = with_newcomers(20);
        world.cloud.parameters.throttle_reads(share, 1);
        for id in (0..10).map(nth_id) {
            let run = world.send(&id, Running).await;
            assert_eq!((run.on(&id), run.faults()), ("accept preseed".into(), vec![]));
        }
        assert_eq!(world.sweep().await.report.counts.accept, 10);
        assert_delivered(&world, 20);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_is_delivered_although_its_first_writes_are_throttled() {
    let world = with_newcomers(2);
    world.cloud.parameters.fail_next_stores(3);
    assert_eq!(world.sweep().await.faults(), []);
    assert_delivered(&world, 2);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_cannot_be_stored_harms_no_other_and_a_sweep_makes_it_again() {
    let world = with_newcomers(2);
    world.cloud.parameters.fail_next_stores(6);
    let sweep = world.sweep().await;
    assert_eq!([0, 1].map(|n| sweep.on(&nth_id(n))), ["hold unknown", "accept preseed"]);
    pause(121).await;
    world.sweep().await;
    assert_delivered(&world, 2);
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_of_the_master_is_sat_out_under_the_same_lock() {
    let (world, id) = (with_newcomers(1), nth_id(0));
    (0..3).for_each(|_| world.master.on_next(Op::Print, Mishap::Unreachable));
    let run = world.send(&id, Running).await;
    assert_eq!((run.on(&id), run.faults()), ("accept preseed".into(), vec![]));
    assert_delivered(&world, 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_of_the_master_leaves_one_lock_which_is_not_deleted() {
    let world = with_newcomers(5);
    (0..100).for_each(|_| world.master.on_next(Op::Print, Mishap::Unreachable));
    let sweep = world.sweep().await;
    assert_eq!((sweep.faults(), sweep.report.counts.hold), (vec![Fault::SaltUnreachable], 5));
    assert_eq!(world.cloud.parameters.keys(), [(nth_id(0), None)].into());
    world.master.clear_script();
    pause(121).await;
    world.sweep().await;
    assert_delivered(&world, 5);
}
