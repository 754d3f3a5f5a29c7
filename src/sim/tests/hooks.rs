//! Lifecycle hooks, where they take minutes.

use super::{
    super::{
        fixtures::*,
        journal::Call,
        scaling::HOOKS,
        world::{Run, World, pause},
    },
    Duration,
};
use crate::model::{HookOutcome::*, Transition::*, *};

pub const SETTINGS: &[(&str, &str)] = &[HOOKS, ("SaltExtension", "true")];

/// A world in which `ID` has joined, and its states take this long.
pub fn with_a_minion(masters: usize, seconds: i64) -> World {
    let world = World::of(masters, vec![home()], SETTINGS);
    world.member(instance(ID).joined_as(ID));
    world.minions.set(ID, |minion| minion.takes = seconds);
    world
}

pub fn outcomes(run: &Run) -> Vec<HookOutcome> {
    run.report.hooks.iter().map(|hook| hook.outcome).collect()
}

#[tokio::test(start_paused = true)]
async fn a_sweep_finishes_a_highstate_that_outlasts_its_event() {
    let world = with_a_minion(1, 900);
    assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Waiting]);
    pause(400).await;
    assert_eq!(outcomes(&world.sweep().await), [Continued]);
    assert_eq!((world.minions.runs().len(), world.master.jobs().records.len()), (1, 0));
    world.sweep().await.assert_quiet();
}

#[tokio::test(start_paused = true)]
async fn a_launch_whose_minion_never_connects_is_left_to_the_hook() {
    let world = with_a_minion(1, 0);
    world.minions.set(ID, |minion| minion.is_offline = true);
    let run = world.deliver(world.begin(ID, Launch, false)).await;
    assert_eq!((outcomes(&run), run.faults()), (vec![Waiting], vec![]));
    assert!(run.report.hooks[0].detail.contains("silent"), "{:?}", run.report.hooks);
    run.assert_took(300..330);

    world.minions.set(ID, |minion| minion.is_offline = false);
    pause(300).await;
    assert_eq!(outcomes(&world.sweep().await), [Continued]);
}

#[tokio::test(start_paused = true)]
async fn states_that_did_not_reach_the_minion_are_sent_again() {
    let world = with_a_minion(1, 5);
    world.minions.set(ID, |minion| minion.jobs_to_miss = 1);
    assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Continued]);
    assert_eq!(world.minions.runs().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_termination_goes_on_after_a_minute_of_silence() {
    let world = with_a_minion(1, 0);
    world.minions.set(ID, |minion| minion.is_offline = true);
    let run = world.deliver(world.begin(ID, Terminate, false)).await;
    assert_eq!(outcomes(&run), [Continued]);
    run.assert_took(60..80);
}

#[tokio::test(start_paused = true)]
async fn a_slow_drain_is_not_silence_and_a_failed_one_has_ended() {
    let world = with_a_minion(1, 200);
    world.minions.set(ID, |minion| minion.runs_to_fail = 1);
    let run = world.deliver(world.begin(ID, Terminate, false)).await;
    assert_eq!(outcomes(&run), [Continued]);
    run.assert_took(200..215);
}

#[tokio::test(start_paused = true)]
async fn a_master_that_is_down_is_not_a_silent_minion() {
    let world = with_a_minion(1, 0);
    world.master.set(|master| master.down = true);
    let run = world.deliver(world.begin(ID, Terminate, false)).await;
    assert_eq!((outcomes(&run), run.faults()), (vec![Waiting], vec![Fault::SaltUnreachable]));
}

#[tokio::test(start_paused = true)]
async fn the_states_run_on_the_first_master_alone() {
    let world = with_a_minion(3, 5);
    let run = world.deliver(world.begin(ID, Launch, false)).await;
    assert_eq!(outcomes(&run), [Continued]);
    assert_eq!(run.report.hooks[0].master.as_deref(), Some("https://salt.example.com:8000"));
    assert_eq!(world.minions.runs().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_second_master_takes_over_from_one_that_is_down() {
    let world = with_a_minion(2, 5);
    world.master.set(|master| master.down = true);
    let run = world.deliver(world.begin(ID, Launch, false)).await;
    assert_eq!((outcomes(&run), run.faults()), (vec![Continued], vec![]));
    assert_eq!(run.report.hooks[0].master.as_deref(), Some("https://salt-2.example.com:8000"));
}

#[tokio::test(start_paused = true)]
async fn a_reused_instances_old_result_does_not_count_though_nobody_saw_its_wait_end() {
    let world = with_a_minion(1, 30);
    world.run_for(Duration::from_secs(10), Request::Event(world.begin(ID, Launch, false))).await;
    world.time_out(ID, 40).await;
    world.minions.set(ID, |minion| minion.runs_to_fail = 1);
    assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Failed]);
}

/// Retries failed launch states that take 30 s, and has something happen while they run.
async fn retry_while(happen: fn(&World)) -> Run {
    let world = with_a_minion(1, 30);
    world.minions.set(ID, |minion| minion.runs_to_fail = 1);
    assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Failed]);
    world.after(10, happen);
    world.run(Request::Retry(ID.parse().unwrap())).await
}

#[tokio::test(start_paused = true)]
async fn retry_says_so_when_another_invocation_continues_the_hook_first() {
    let run = retry_while(|world| world.put_in_service(ID)).await;
    assert_eq!((outcomes(&run), run.faults()), (vec![Continued], vec![]));
    assert!(run.report.hooks[0].detail.contains("another invocation"), "{:?}", run.report.hooks);
    assert!(!run.report.hooks[0].is_change(), "it would be counted twice, and its note would not be logged");
}

#[tokio::test(start_paused = true)]
async fn retry_fails_when_auto_scaling_gives_up_on_the_launch() {
    let run = retry_while(|world| _ = world.begin(ID, Terminate, false)).await;
    assert_eq!(run.faults(), [Fault::Refused]);
    assert!(run.report.errors[0].message.contains("is not in service"), "{:?}", run.report.errors);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_comes_before_auto_scaling_shows_the_wait_is_not_lost() {
    let world = with_a_minion(1, 5);
    world.put_in_service(ID);
    world.cloud.groups.set_lag(5);
    pause(10).await;
    assert_eq!(outcomes(&world.deliver(world.begin(ID, Terminate, false)).await), [Continued]);
}

#[tokio::test(start_paused = true)]
async fn keys_are_admitted_while_auto_scaling_is_down() {
    let world = super::with_a_newcomer(SETTINGS);
    world.cloud.groups.set_down(true);
    let run = world.send(ID, State::Running).await;
    assert_eq!((run.on(ID), run.faults()), ("accept inventory".into(), vec![]));
    assert_eq!(world.sweep().await.faults(), [Fault::AwsFailed]);
}

#[tokio::test(start_paused = true)]
async fn one_invocation_serves_a_whole_scale_out_and_asks_in_batches() {
    let world = World::new(SETTINGS);
    let mut events = (0..200).map(nth_id).map(|id| {
        world.launch(instance(&id));
        world.minion(&id);
        world.minions.set(&id, |minion| minion.takes = 20);
        world.begin(&id, Launch, false)
    });
    let first = events.next().unwrap();
    assert_eq!(events.count(), 199);
    let run = world.deliver(first).await;
    assert_eq!(outcomes(&run), [Continued; 200]);
    let calls = run.calls.iter().filter(|entry| matches!(entry.call, Call::AutoScaling)).count();
    assert!(calls < 200 + 40, "{calls} calls, of which 200 complete an action");
}

#[tokio::test(start_paused = true)]
async fn a_result_that_was_used_does_not_count_for_a_wait_that_no_pass_saw_begin() {
    let world = with_a_minion(1, 5);
    // As with someone else's hook, the instance still shows as waiting when the event's invocation ends.
    let event = world.begin(ID, Launch, false);
    pause(30).await;
    world.cloud.groups.set_lag(25);
    assert_eq!(outcomes(&world.deliver(event).await), [Continued]);
    world.cloud.groups.set_lag(0);
    let event = world.begin(ID, Launch, false);
    assert_eq!(outcomes(&world.sweep().await), [Waiting]);
    assert_eq!((outcomes(&world.deliver(event).await), world.minions.runs().len()), (vec![Continued], 2));
}

#[tokio::test(start_paused = true)]
async fn the_running_event_leaves_the_wait_for_the_states_to_the_hooks_event() {
    let world = super::with_a_newcomer(SETTINGS);
    world.minions.set(ID, |minion| minion.takes = 200);
    world.begin(ID, Launch, false);
    world.send(ID, State::Running).await.assert_took(0..10);
}

#[tokio::test(start_paused = true)]
async fn a_warm_pool_fills_through_one_slot_in_about_the_time_of_one_highstate() {
    let world = World::new(SETTINGS);
    let events = Vec::from_iter((0..5).map(nth_id).map(|id| {
        world.member(instance(&id).joined_as(&id));
        world.minions.set(&id, |minion| minion.takes = 200);
        world.begin(&id, Launch, true)
    }));
    for event in events {
        world.deliver(event).await;
    }
    assert!(world.cloud.groups.stays().iter().all(|stay| stay.is_continued));
    assert!(world.clock.now().duration_since(NOW).as_secs() < 260, "{}", world.clock.now());
}
