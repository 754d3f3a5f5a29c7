//! When a `running` event waits, when it leaves, and what the wait costs.

use std::time::Duration;

use super::*;
use crate::sim::{journal::Entry, world::Run};

/// The whole wait for an instance that never sends a key.
async fn idle_wait(latency: u64) -> Run {
    let world = World::new(&[]);
    world.master.set(|master| master.latency = (latency, latency));
    world.launch(instance(ID));
    world.minion_as(OTHER, key_of("stranger"));
    world.send(ID, Running).await
}

/// The milliseconds from each of some calls to the next.
fn gaps(run: &Run, is_counted: impl Fn(&Entry) -> bool) -> Vec<i128> {
    let times = Vec::from_iter(run.calls.iter().filter(|entry| is_counted(entry)).map(|entry| entry.at));
    assert!(times.len() > 2, "only {} such calls", times.len());
    times.windows(2).map(|pair| pair[1].duration_since(pair[0]).as_millis()).collect()
}

fn asks_about(entry: &Entry, id: &str) -> bool {
    entry.ec2().is_some_and(|call| matches!(&call.query, Query::Ids(ids) if ids.iter().any(|one| one.as_str() == id)))
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_40_s_late_is_accepted_by_the_same_invocation() {
    let world = World::new(&[]);
    world.launch(instance(ID));
    world.after(40, |world| world.minion(ID));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "accept inventory");
    assert_eq!(world.master.store().accepted(), [ID]);
    run.assert_took(40..43);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_ec2_lists_late_is_waited_for() {
    let world = World::new(&[]);
    world.minion(ID);
    world.after(45, |world| world.cloud.list(instance(ID)));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "accept inventory");
    run.assert_took(45..58);
}

#[tokio::test(start_paused = true)]
async fn no_key_by_the_end_of_the_wait_is_not_a_failure() {
    let run = idle_wait(100).await;
    assert_eq!(run.on(ID), "hold no_key");
    assert_eq!((run.faults(), run.writes()), (vec![], vec![]));
    run.assert_took(299..303);
}

#[tokio::test(start_paused = true)]
async fn a_late_event_for_an_unlisted_instance_waits_only_for_the_rest_of_the_time() {
    let world = World::new(&[]);
    let event = world.event(ID, Running);
    pause(240).await;
    let run = world.deliver(event).await;
    assert_eq!(run.on(ID), "hold no_instance");
    run.assert_took(59..63);
}

#[tokio::test(start_paused = true)]
async fn a_key_wait_of_zero_makes_one_pass() {
    let world = World::new(&[("KeyWait", "0s")]);
    world.launch(instance(ID));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "hold no_key");
    assert_eq!(run.salt_calls().count(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_fails_the_policy_is_never_waited_for() {
    let world = World::new(&[("RequiredTags", "Salt=yes")]);
    for id in (0..60).map(nth_id) {
        world.launch(instance(&id));
        let run = world.send(&id, Running).await;
        assert_eq!(run.on(&id), "hold policy");
        run.assert_took(0..1);
        pause(60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_spot_instance_that_is_terminated_ends_the_wait() {
    let world = World::new(&[]);
    world.launch(instance(ID));
    world.after(20, |world| world.cloud.change(ID, Terminated));
    world.after(21, |world| world.minion(ID));
    let run = world.send(ID, Running).await;
    assert_eq!((run.faults(), run.writes()), (vec![], vec![]));
    run.assert_took(20..32);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_revokes_for_a_termination_whose_event_is_held_back() {
    let world = World::new(&[("KeyWait", "50s")]);
    world.launch(instance(ID));
    world.member(instance(OTHER).aged("2h"));
    world.after(5, |world| world.cloud.change(OTHER, Terminated));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(OTHER), "revoke terminated");
    assert_eq!(run.writes(), [Op::Delete]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_stays_for_a_launch_whose_event_is_held_back() {
    let world = with_a_newcomer(&[]);
    world.launch(instance(OTHER));
    world.after(30, |world| world.minion(OTHER));
    let run = world.send(ID, Running).await;
    assert_eq!(world.master.store().accepted(), [ID, OTHER]);
    run.assert_took(30..45);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gives_up_on_others_a_minute_after_its_last_accept() {
    let world = with_a_newcomer(&[]);
    world.launch(instance(OTHER));
    world.send(ID, Running).await.assert_took(59..64);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_does_not_stay_for_others_that_fail_the_policy() {
    let world = World::new(&[("RequiredTags", "Salt")]);
    world.launch(instance(ID).tagged("Salt", "yes"));
    world.launch(instance(OTHER));
    world.minion(ID);
    world.send(ID, Running).await.assert_took(0..4);
}

/// So many pending keys that their receipts take half a minute.
fn with_a_crowd() -> World {
    let world = with_a_newcomer(&[]);
    for id in (0..1500).map(nth_id) {
        world.launch(instance(&id));
        world.master.edit(|store| store.submit(&id, key_of(&id)));
    }
    world
}

#[tokio::test(start_paused = true)]
async fn receipts_never_hold_up_the_passes_for_a_straggler() {
    let world = with_a_crowd();
    world.launch(instance(OTHER));
    let gaps = gaps(&world.send(ID, Running).await, |entry| entry.salt().is_some_and(|call| call.op == Op::List));
    assert!(gaps[1..].iter().all(|gap| *gap < 1500), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_third_stale_pass_does_not_make_a_waiter_leave_the_others() {
    let world = World::new(&[]);
    world.launch(instance(ID));
    world.launch(instance(OTHER));
    for n in 0..3 {
        world.after(5 + n as u64 * 10, move |world| {
            // Its key is deleted just before the accept, which makes the pass stale.
            world.launch(instance(&nth_id(n)));
            world.master.edit(|store| store.submit(&nth_id(n), key_of("fleeting")));
            world.master.on_next(Op::Accept, Mishap::Deleted);
            if n == 2 {
                world.minion(ID);
            }
        });
    }
    world.after(50, |world| world.minion(OTHER));
    assert_eq!(world.send(ID, Running).await.on(OTHER), "accept inventory");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_stays_for_its_receipts_lists_less_often_but_still_lists() {
    let run = with_a_crowd().send(ID, Running).await;
    assert_eq!(run.report.receipts, 1501);
    let gaps = gaps(&run, |entry| entry.salt().is_some_and(|call| call.op == Op::List));
    assert!(gaps[2..].iter().all(|gap| (5000..5500).contains(gap)), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn a_waiter_leaves_before_its_time_limit() {
    let world = World::new(&[]);
    for n in 0..40 {
        world.after(n as u64 * 20, move |world| world.launch(instance(&nth_id(n))));
        world.after(n as u64 * 20 + 30, move |world| world.minion(&nth_id(n)));
    }
    let run = world.send(&nth_id(0), Running).await;
    assert_eq!(run.faults(), []);
    run.assert_took(450..590);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_lists_at_most_once_a_second() {
    let gaps = gaps(&idle_wait(10).await, |entry| entry.salt().is_some_and(|call| call.op == Op::List));
    assert!(gaps.iter().all(|gap| *gap >= 1000), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn an_idle_waiter_spends_at_most_a_fifth_of_its_time_on_the_master() {
    for latency in [100, 420, 3900] {
        let run = idle_wait(latency).await;
        let on_master: Duration = run.salt_calls().map(|call| call.took).sum();
        assert!(on_master <= run.took / 5, "{on_master:?} of {:?}, at {latency} ms a call", run.took);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_waiter_asks_ec2_at_most_every_10_s() {
    let shows_it =
        |entry: &Entry| entry.ec2().is_some_and(|call| call.answer.iter().flatten().any(|one| one.id.as_str() == ID));
    let gaps = gaps(&idle_wait(100).await, shows_it);
    assert!(gaps.iter().all(|gap| *gap >= 10_000), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn an_id_that_ec2_does_not_know_is_asked_about_at_most_every_30_s() {
    let gaps = gaps(&idle_wait(100).await, |entry| asks_about(entry, OTHER));
    assert!(gaps.iter().all(|gap| *gap >= 30_000), "{gaps:?}");
}
