//! Situations that operators of Salt and EC2 report.

use super::*;

#[tokio::test(start_paused = true)]
async fn salts_default_id_gets_a_suggestion() {
    let world = World::new(&[]);
    world.launch(instance(ID));
    world.minion_as("ip-10-0-0-5.ec2.internal", key_of(ID));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "hold no_key");
    assert!(decision_on(ID, &run.report.decisions).detail.contains("{private_dns}"), "{:?}", run.report);
    assert_eq!(run.writes(), []);
}

#[tokio::test(start_paused = true)]
async fn patterns_and_a_baked_id_beside_a_good_one_stay_pending() {
    let world = with_a_newcomer(&[]);
    for name in ["*", "a,b", "packer-1"] {
        world.minion_as(name, key_of("stranger"));
    }
    let run = world.send(ID, Running).await;
    assert_eq!([run.on("*"), run.on("a,b")], ["hold unsafe_id"; 2]);
    assert_eq!(world.master.store().accepted(), [ID]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_accepted_in_one_write() {
    let world = with_a_newcomer(&[]);
    for id in (0..200).map(nth_id) {
        world.launch(instance(&id));
        world.minion(&id);
    }
    let run = world.send(ID, Running).await;
    assert_eq!(run.writes(), [Op::Accept]);
    assert_eq!((run.report.counts.accept, world.master.store().accepted().len()), (201, 201));
}

#[tokio::test(start_paused = true)]
async fn the_same_termination_twice_deletes_once_though_the_minion_resubmits() {
    let world = with_a_dead_member(&[]);
    let first = world.send(ID, Terminated).await;
    pause(15).await;
    let second = world.send(ID, Terminated).await;
    assert_eq!([first.on(ID), second.on(ID)], ["revoke terminated", "hold deferred"]);
    assert_eq!((first.writes(), second.writes()), (vec![Op::Delete], vec![]));
    assert_eq!((first.faults(), second.faults()), (vec![], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_termination_replayed_after_ec2_forgot_the_instance_still_revokes() {
    let world = with_a_dead_member(&[]);
    pause(2 * 3600).await;
    assert_eq!(world.send(ID, ShuttingDown).await.on(ID), "hold orphan");
    assert_eq!(world.send(ID, Terminated).await.on(ID), "revoke terminated");
}

#[tokio::test(start_paused = true)]
async fn a_warm_pool_instance_keeps_its_key_throughout() {
    let world = with_a_newcomer(&[]);
    assert_eq!(world.send(ID, Running).await.on(ID), "accept inventory");
    for (state, expected) in [(Stopped, "keep stopped"), (Running, "keep healthy")] {
        world.cloud.change(ID, state);
        let run = world.send(ID, state).await;
        assert_eq!((run.on(ID), run.writes()), (expected.into(), vec![]));
        pause(2 * 24 * 3600).await;
    }
}

#[tokio::test(start_paused = true)]
async fn two_invocations_that_race_for_one_key_both_succeed() {
    let world = with_a_newcomer(&[]);
    let (first, second) = tokio::join!(world.send(ID, Running), world.send(ID, Running));
    assert_eq!([first.writes(), second.writes()], [[Op::Accept]; 2]);
    assert_eq!((first.faults(), second.faults()), (vec![], vec![]));
    assert_eq!(world.master.store().accepted(), [ID]);
}

#[tokio::test(start_paused = true)]
async fn an_event_from_another_account_makes_no_call() {
    let world = with_a_dead_member(&[]);
    let run = world.deliver(Event { account: "444455556666".parse().ok(), ..world.event(ID, Terminated) }).await;
    assert_eq!(run.on(ID), "ignore unwatched");
    assert_eq!(run.calls.len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_decides_and_writes_nothing() {
    let world = with_a_dead_member(&[("DryRun", "true")]);
    world.launch(instance(OTHER));
    world.minion(OTHER);
    let run = world.send(OTHER, Running).await;
    assert_eq!([run.on(ID), run.on(OTHER)], ["revoke terminated", "accept inventory"]);
    assert_eq!(run.writes(), []);
}
