//! Many accounts and regions, of which some hang.

use std::collections::BTreeSet;

use super::*;
use crate::sim::journal::Entry;

/// The home account and `members` others, each in two regions.
fn accounts(members: usize) -> World {
    let scopes = (0..members).flat_map(|n| ["eu-west-1", "us-east-1"].map(|region| member_scope(n, region)));
    World::of(1, scopes.chain([home()]).collect(), &[])
}

#[tokio::test(start_paused = true)]
async fn a_junk_id_and_an_account_that_hangs_keep_a_healthy_key_waiting_under_15_s() {
    for request in [|world: &World| Request::Event(world.event(ID, Running)), |_: &World| Request::Sweep] {
        let world = accounts(2);
        world.cloud.hang(member_scope(0, "us-east-1"), 3600);
        world.minion_as(OTHER, key_of("stranger"));
        world.launch(instance(ID));
        world.minion(ID);
        let run = world.run(request(&world)).await;
        assert!(run.accepted_after().as_secs() < 15, "{:?}", run.accepted_after());
        assert_eq!(world.master.store().accepted(), [ID]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_region_that_hangs_in_100_accounts_leaves_the_other_region_served() {
    let world = accounts(100);
    (0..100).for_each(|n| world.cloud.hang(member_scope(n, "eu-west-1"), 3600));
    world.launch(instance(ID).in_scope(&member_scope(99, "us-east-1")));
    world.minion(ID);
    let run = world.sweep().await;
    assert!(run.accepted_after().as_secs() < 15, "{:?}", run.accepted_after());
    assert!(run.report.errors.iter().all(|error| error.region.as_ref().unwrap().as_str() == "eu-west-1"));
    assert_eq!(run.report.errors.len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_launch_among_a_thousand_scopes_takes_three_calls_to_its_own() {
    let world = accounts(500);
    world.launch(instance(ID).in_scope(&member_scope(7, "eu-west-1")));
    world.minion(ID);
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "accept inventory");
    assert_eq!(run.calls.iter().filter_map(Entry::ec2).count() + run.tags().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn only_the_events_scope_is_asked_for_an_instance_that_ec2_does_not_list_yet() {
    let world = accounts(3);
    world.minion(ID);
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "hold no_instance");
    let asked = BTreeSet::from_iter(run.calls.iter().filter_map(Entry::ec2).map(|call| call.scope.clone()));
    assert_eq!(asked, [home()].into());
}

#[tokio::test(start_paused = true)]
async fn a_key_is_not_revoked_for_absence_while_a_scope_hangs() {
    let world = accounts(3);
    world.member(instance(ID));
    world.cloud.forget(ID);
    world.cloud.hang(member_scope(2, "eu-west-1"), 3600);
    let run = world.send(ID, Terminated).await;
    assert_eq!((run.on(ID), run.writes()), ("hold unknown".into(), vec![]));
    assert_eq!(run.faults(), [Fault::AwsFailed]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_other_keys_goes_on_after_their_lookup_fails() {
    let world = with_a_newcomer(&[]);
    world.launch(instance(OTHER));
    world.after(10, |world| world.cloud.set_down(home(), true));
    world.after(11, |world| world.minion(OTHER));
    world.after(25, |world| world.cloud.set_down(home(), false));
    let run = world.send(ID, Running).await;
    assert_eq!((run.on(OTHER), run.faults()), ("accept inventory".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn accounts_that_fill_a_regions_share_with_hung_calls_do_not_block_the_next() {
    let regions = Vec::from_iter((1..=10).map(|n| format!("us-east-{n}")));
    let world = World::of(1, (0..8).flat_map(|n| regions.iter().map(move |it| member_scope(n, it))).collect(), &[]);
    (0..7).for_each(|n| world.cloud.hang(member_scope(n, "us-east-1"), 3600));
    world.launch(instance(ID).in_scope(&member_scope(7, "us-east-1")));
    world.minion(ID);
    assert!(world.sweep().await.accepted_after().as_secs() < 15);
}

/// `OTHER` asks under `name` from the second of two accounts, and `ID`, which has started in the first, never does.
fn with_a_minion_elsewhere(template: &str, name: &str, key_wait: &str) -> (World, Scope) {
    let far = member_scope(0, "us-east-1");
    let world = World::of(1, vec![home(), far.clone()], &[("MinionIdTemplates", template), ("KeyWait", key_wait)]);
    world.launch(instance(ID));
    world.launch(instance(OTHER).in_scope(&far).tagged("Name", "web1").proving(key_of(OTHER)));
    world.minion_as(name, key_of(OTHER));
    (world, far)
}

#[tokio::test(start_paused = true)]
async fn a_pending_key_is_unknown_for_as_long_as_its_account_does_not_answer() {
    let outages: [fn(&World, Scope); 2] =
        [|world, far| world.cloud.set_down(far, true), |world, far| world.cloud.hang(far, 3600)];
    for (template, name) in [("{instance_id}", OTHER), ("{tag:Name}", "web1"), ("EC2AMAZ-*", "EC2AMAZ-Q7R2K9D")] {
        for (key_wait, outage) in ["0s", "25s", "55s", "85s"].into_iter().flat_map(|wait| outages.map(|it| (wait, it)))
        {
            let (world, far) = with_a_minion_elsewhere(template, name, key_wait);
            outage(&world, far);
            for run in [world.send(ID, Running).await, world.sweep().await] {
                let decision = decision_on(name, &run.report.decisions);
                assert_eq!(in_words(decision), "hold unknown", "{name} after {key_wait}");
                assert_eq!(decision.fix.as_deref(), Some("saltgate doctor"));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_account_that_fails_is_asked_again_after_a_minute_and_not_in_every_pass() {
    let (world, far) = with_a_minion_elsewhere("{instance_id}", OTHER, "90s");
    world.cloud.set_down(far.clone(), true);
    world.after(5, |world| world.cloud.set_down(member_scope(0, "us-east-1"), false));
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(OTHER), "accept tag");
    assert_eq!(run.calls.iter().filter_map(Entry::ec2).filter(|call| call.scope == far).count(), 2);
}
