//! Lifecycle hooks on a bad day: no drain is cut short or skipped, and one bad thing harms only itself.

use jiff::SignedDuration;

use super::{
    super::scaling::HOOKS,
    hooks::{SETTINGS, outcomes, with_a_minion},
    *,
};
use crate::model::{HookOutcome::*, Transition::*};

const ON_CONSOLES: &[(&str, &str)] = &[HOOKS, ("SaltExtension", "true"), DEFAULT_ADMISSION];

/// Whether the hook was completed, and only after the minion's one run of states had ended.
fn waited_for_its_states(world: &World) -> bool {
    let (runs, stays) = (world.minions.runs(), world.cloud.groups.stays());
    matches!((&runs[..], &stays[..]), ([run], [stay]) if stay.is_continued && Some(run.ends) <= stay.ended)
}

fn with_evidence(member: Instance, evidence: Evidence) -> Instance {
    member.tagged(RECEIPT_TAG, &signed_receipt(ID, ID, key_of(ID), evidence))
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_has_started_is_waited_for_however_silent_its_minion() {
    let silences: [fn(&World); 2] = [
        |world| world.minions.set(ID, |minion| minion.is_single_process = true),
        |world| world.after(10, |world| world.minions.set(ID, |minion| minion.is_offline = true)),
    ];
    for silence in silences {
        let world = with_a_minion(1, 120);
        silence(&world);
        world.deliver(world.begin(ID, Terminate, false)).await;
        assert!(waited_for_its_states(&world));
    }
}

#[tokio::test(start_paused = true)]
async fn time_in_which_nobody_asked_is_not_silence() {
    let world = with_a_minion(1, 5);
    world.minions.set(ID, |minion| minion.is_offline = true);
    let event = world.begin(ID, Terminate, false);
    world.run_for(Duration::from_secs(4), Request::Event(event.clone())).await;
    pause(90).await;
    world.after(10, |world| world.minions.set(ID, |minion| minion.is_offline = false));
    world.deliver(event).await;
    assert!(waited_for_its_states(&world));
}

#[tokio::test(start_paused = true)]
async fn a_drain_waits_for_the_only_master_that_has_the_key_or_that_the_minion_hears() {
    for is_on_both in [false, true] {
        let world = with_a_minion(2, 5);
        world.silence(ID);
        world.masters[1].edit(|store| store.held.retain(|_, _| is_on_both));
        let set_down = |world: &World, down| {
            world.master.set(|master| master.down = down);
            world.minions.set(ID, |minion| minion.is_offline = down);
        };
        set_down(&world, true);
        world.after(150, move |world| set_down(world, false));
        world.deliver(world.begin(ID, Terminate, false)).await;
        assert!(waited_for_its_states(&world), "{is_on_both}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_outlasts_its_masters_outage_even_without_a_receipt_or_a_group_that_admits_it() {
    for group in ["{name: web}", "{name: web, admission: never}"] {
        let world = World::of(2, vec![home()], &[SETTINGS, &[("GroupsParameter", "/saltgate/groups")]].concat());
        world.cloud.store_groups(&format!("{{version: 1, groups: [{group}]}}"));
        world.member(instance(ID).aged("2h"));
        world.silence(ID);
        world.masters[1].edit(|store| store.held.clear());
        world.minions.set(ID, |minion| minion.takes = 120);
        world.after(20, |world| world.master.set(|master| master.down = true));
        world.after(100, |world| world.master.set(|master| master.down = false));
        world.deliver(world.begin(ID, Terminate, false)).await;
        assert!(waited_for_its_states(&world), "{group}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hooks_event_stays_when_another_invocation_opens_its_record_while_auto_scaling_is_slow() {
    let world = with_a_minion(1, 30);
    let event = world.begin(ID, Launch, false);
    world.cloud.groups.set_delay(3);
    let other = world.run_for(Duration::from_secs(12), Request::Event(event.clone()));
    futures::join!(other, async {
        pause(4).await;
        world.deliver(event).await
    });
    assert!(waited_for_its_states(&world));
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_never_joined_does_not_wait_long_for_a_master_that_is_down() {
    let world = World::of(2, vec![home()], SETTINGS);
    world.launch(instance(ID));
    world.master.set(|master| master.down = true);
    let run = world.deliver(world.begin(ID, Terminate, false)).await;
    assert_eq!(outcomes(&run), [Continued]);
    run.assert_took(30..45);
}

#[tokio::test(start_paused = true)]
async fn a_strangers_denied_key_stalls_no_launch_whose_key_is_proven() {
    for (member, is_printed) in [
        (instance(ID), true),
        (instance(ID).aged("2h"), true),
        (with_evidence(instance(ID).aged("2h"), Evidence::Console), false),
    ] {
        let world = World::new(ON_CONSOLES);
        world.member(member);
        is_printed.then(|| world.prove(ID, key_of(ID)));
        world.minion_as(ID, key_of("stranger"));
        assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Continued]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_only_came_first_cannot_continue_a_launch_past_a_rival() {
    let world = World::new(SETTINGS);
    world.member(with_evidence(instance(ID).aged("2h"), Evidence::Inventory));
    world.minion_as(ID, key_of("stranger"));
    assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Waiting]);
    assert_eq!(world.minions.runs().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_odd_fingerprint_tag_skips_no_drain() {
    for tag in ["d4:1d:8c:d9:8f:00:b2:04:e9:80:09:98:ec:f8:42:7e", &key_of("another").to_string()] {
        let world = with_a_minion(1, 5);
        world.cloud.tag(ID, FINGERPRINT_TAG, Some(tag));
        world.deliver(world.begin(ID, Terminate, false)).await;
        assert!(waited_for_its_states(&world), "{tag}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_junk_fingerprint_tag_stalls_no_launch_and_one_for_another_key_does() {
    let another = key_of("another").to_string();
    for (tag, outcome) in [("d4:1d:8c:d9:8f:00:b2:04", Continued), ("None", Continued), (&another, Waiting)] {
        let world = with_a_minion(1, 5);
        world.cloud.tag(ID, FINGERPRINT_TAG, Some(tag));
        assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [outcome], "{tag}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_strangers_denied_key_does_not_hide_the_key_of_a_new_root_volume() {
    for admission in ["console", "tag"] {
        let world = World::new(&[HOOKS, ("SaltExtension", "true"), ("Admission", admission)]);
        world.member(with_evidence(instance(ID).aged("72h"), Evidence::Console));
        world.master.edit(|store| store.submit(ID, key_of("stranger")));
        world.silence(ID);
        world.cloud.replace_root(ID);
        world.prove(ID, key_of("rebuilt"));
        world.cloud.tag(ID, FINGERPRINT_TAG, Some(&key_of("rebuilt").to_string()));
        world.minion_as(ID, key_of("rebuilt"));
        assert_eq!(outcomes(&world.deliver(world.begin(ID, Launch, false)).await), [Continued], "{admission}");
        assert_eq!(world.master.store().key(ID), Some(key_of("rebuilt")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_keeps_roles_for_max_role_loss_serves_those_minions_hooks() {
    for transition in [Launch, Terminate] {
        let world = World::new(&[SETTINGS, &[("GroupsParameter", "/saltgate/groups"), ("MaxRoleLoss", "0")]].concat());
        world.cloud.store_groups("{version: 1, groups: [{name: web, roles: [web]}]}");
        world.launch(instance(ID));
        world.minion(ID);
        world.send(ID, Running).await;
        world.cloud.store_groups("{version: 1, groups: [{name: web}]}");
        world.begin(ID, transition, false);
        let run = world.sweep().await;
        assert_eq!((run.on(ID), outcomes(&run)), ("hold role_limit".into(), vec![Continued]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_root_volume_is_drained_once_and_its_new_key_is_served_by_the_launch_event() {
    for (settings, states) in [(ON_CONSOLES, vec![Terminate, Launch]), (&[HOOKS, DEFAULT_ADMISSION], vec![])] {
        let (world, member) = (World::new(settings), with_evidence(instance(ID).aged("72h"), Evidence::Console));
        world.member(member.clone());
        world.prove(ID, key_of(ID));
        let event = world.begin_replacing_root(ID);
        assert_eq!(outcomes(&world.deliver(event.clone()).await), [Continued]);
        world.deliver(event).await;

        world.silence(ID);
        world.minions.set(ID, |minion| minion.is_offline = true);
        world.cloud.list(Instance { root_attached: Some(world.clock.now()), ..member });
        world.after(40, |world| {
            world.prove(ID, key_of("rebuilt"));
            world.minion_as(ID, key_of("rebuilt"));
        });
        world.after(48, |world| world.minions.set(ID, |minion| minion.is_offline = false));
        let run = world.deliver(world.begin(ID, Launch, false)).await;
        assert_eq!((run.on(ID), outcomes(&run)), ("accept console".into(), vec![Continued]));
        assert_eq!(Vec::from_iter(world.minions.runs().iter().map(|run| run.transition)), states);
    }
}

#[tokio::test(start_paused = true)]
async fn a_terminate_hook_is_completed_at_once_for_an_instance_that_no_longer_runs() {
    for state in [Terminated, ShuttingDown, Stopped] {
        let world = with_a_minion(1, 60);
        let event = world.begin(ID, Terminate, false);
        world.cloud.change(ID, state);
        let run = world.deliver(event).await;
        assert_eq!((outcomes(&run), world.minions.runs().len()), (vec![Continued], 0));
        run.assert_took(0..10);
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_has_never_had_a_key_is_launched_into_the_warm_pool_without_its_event() {
    for settings in [SETTINGS, &[HOOKS]] {
        for has_its_running_event in [false, true] {
            let world = with_a_newcomer(settings);
            world.begin(ID, Launch, true);
            if has_its_running_event {
                world.send(ID, Running).await;
            }
            world.sweep().await;
            assert_eq!(world.cloud.groups.state(ID), "Warmed:Running", "{settings:?} {has_its_running_event}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn any_other_wait_for_the_warm_pool_shows_the_command_that_ends_it() {
    let world = with_a_minion(1, 0);
    world.begin(ID, Terminate, true);
    let hooks = world.sweep().await.report.hooks;
    let fix = hooks.iter().find(|hook| hook.transition == Terminate).and_then(|hook| hook.fix.as_deref());
    assert!(fix.is_some_and(|fix| fix.contains(&format!("name=salt-drain --instance-id {ID}"))), "{hooks:?}");
    assert_eq!(world.minions.runs().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_launch_is_stuck_once_its_minion_is_overdue_to_ask_or_to_answer() {
    let never_asks = World::new(SETTINGS);
    never_asks.launch(instance(ID));
    let never_answers = with_a_minion(1, 0);
    never_answers.minions.set(ID, |minion| minion.is_offline = true);
    for (world, fix) in [(never_asks, "saltgate explain"), (never_answers, "test.ping")] {
        let event = world.begin(ID, Launch, false);
        assert!(!world.run(Request::Plan).await.report.hooks[0].is_stuck);
        world.deliver(event).await;
        pause(300).await;
        for request in [Request::Status, Request::Sweep] {
            let hook = world.run(request).await.report.hooks.remove(0);
            assert!(hook.is_stuck && hook.fix.as_ref().is_some_and(|it| it.contains(fix)), "{hook:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_shows_the_hooks_that_a_sweep_would_complete() {
    for world in [with_a_minion(1, 0), with_a_newcomer(SETTINGS), with_a_newcomer(&[HOOKS])] {
        world.master.set_records(|records| records.stateless = vec![Launch]);
        world.begin(ID, Launch, false);
        assert_eq!(outcomes(&world.run(Request::Plan).await), [Continued]);
        assert_eq!(outcomes(&world.sweep().await), [Continued]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_written_fails_the_run_after_the_other_hooks() {
    for is_an_event in [false, true] {
        let world = with_a_minion(1, 20);
        world.member(instance(OTHER).joined_as(OTHER));
        world.master.set_records(|records| records.unwritable = vec![OTHER.into()]);
        let (event, _) = (world.begin(ID, Launch, false), world.begin(OTHER, Launch, false));
        let run = world.run(if is_an_event { Request::Event(event) } else { Request::Sweep }).await;
        assert_eq!((outcomes(&run), run.faults()), (vec![Waiting, Continued], vec![Fault::SaltFailed]));
        assert_eq!(run.report.errors[0].instance_id.as_ref().map(InstanceId::as_str), Some(OTHER));
        run.assert_took(20..40);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_fails_on_the_standby_master_is_reported_however_late_and_stalls_nothing() {
    for latency in [100, 2_900, 8_000] {
        let world = with_a_minion(2, 5);
        world.masters[1].set(|master| master.latency = (latency, latency));
        world.masters[1].set_records(|records| records.unwritable = vec![ID.into()]);
        world.begin(ID, Launch, false);
        world.after(1, |world| world.masters[1].hang(4));
        let run = world.sweep().await;
        let tried = run.salt_calls().any(|call| call.master == 1 && call.op == Op::Run);
        assert_eq!(run.faults(), Vec::from_iter(tried.then_some(Fault::SaltFailed)), "{latency}");
        assert!(waited_for_its_states(&world) && (tried || latency > 3_000), "{latency}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_key_waits_for_auto_scaling_and_its_hooks_are_still_served() {
    for (delay, outcome) in [(5, vec![Continued]), (3_600, vec![])] {
        for is_an_event in [false, true] {
            let world = with_a_newcomer(SETTINGS);
            world.member(instance(OTHER).aged("2h"));
            world.cloud.change(OTHER, Terminated);
            world.cloud.groups.set_delay(delay);
            let (began, event) = (world.clock.now(), world.begin(ID, Launch, false));
            let run = world.run(if is_an_event { Request::Event(event) } else { Request::Sweep }).await;
            let last_write = run.calls.iter().find(|entry| entry.salt().is_some_and(|call| call.op == Op::Delete));
            assert!(last_write.is_some_and(|entry| entry.at < began + SignedDuration::from_secs(5)), "{last_write:?}");
            assert_eq!((run.on(ID), &outcomes(&run)), ("accept inventory".into(), &outcome));
            assert_eq!(run.faults(), Vec::from_iter(outcome.is_empty().then_some(Fault::AwsFailed)));
        }
    }
}
