//! Two masters, of which one may be slow or down.

use super::*;

fn two_masters() -> World {
    let world = World::of(2, vec![home()], &[]);
    world.launch(instance(ID));
    world
}

#[tokio::test(start_paused = true)]
async fn a_stranger_on_the_standby_is_held_before_the_real_key_has_a_receipt() {
    let world = two_masters();
    world.minion_on(0, ID, key_of(ID));
    world.master.edit(|store| store.accept(ID));
    world.minion_on(1, ID, key_of("stranger"));
    let run = world.send(ID, Running).await;
    assert_eq!((run.on_master(1).on(ID), run.writes()), ("hold conflict".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_master_that_hangs_delays_the_other_by_seconds_and_is_settled_when_it_answers() {
    for request in [|world: &World| Request::Event(world.event(ID, Running)), |_: &World| Request::Sweep] {
        let world = two_masters();
        world.minion(ID);
        world.masters[0].hang(40);
        let run = world.run(request(&world)).await;
        assert!(run.on_master(1).accepted_after().as_secs() < 5);
        assert!((40..45).contains(&run.on_master(0).accepted_after().as_secs()));
        assert_eq!(run.faults(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_hurries_to_revoke_comes_back_for_the_keys_of_a_master_that_is_slow_to_write() {
    let world = World::of(2, vec![home()], &[DEFAULT_ADMISSION]);
    world.member(instance(ID).aged("2h"));
    world.terminate(ID);
    // More consoles than are read before a delete.
    for id in (0..10).map(nth_id) {
        world.launch(instance(&id));
        world.prove(&id, key_of(&id));
        world.minion(&id);
    }
    // Each read is waited for, but the three calls of a delete are not.
    world.masters[1].set(|master| master.latency = (1500, 1500));
    let run = world.sweep().await;
    assert_eq!((run.report.counts.revoke, run.report.counts.accept, run.faults()), (2, 20, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_master_that_never_answers_fails_the_invocation_after_the_others_work() {
    let world = two_masters();
    world.minion(ID);
    world.masters[0].hang(3600);
    let run = world.send(ID, Running).await;
    assert_eq!([0, 1].map(|master| run.on_master(master).on(ID)), ["hold unknown", "accept inventory"]);
    assert_eq!(run.faults(), [Fault::SaltUnreachable]);
}

#[tokio::test(start_paused = true)]
async fn a_stranger_on_a_master_that_answers_late_is_held() {
    let world = two_masters();
    world.cloud.set_refusing_tags(true);
    world.minion_on(0, ID, key_of(ID));
    world.minion_on(1, ID, key_of("stranger"));
    world.masters[1].hang(20);
    let run = world.sweep().await;
    assert_eq!([0, 1].map(|master| run.on_master(master).on(ID)), ["accept inventory", "hold conflict"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_reaches_the_healthy_master_while_the_other_hangs_counts_against_a_stranger_there() {
    let world = two_masters();
    world.minion_on(1, ID, key_of("stranger"));
    world.masters[1].hang(20);
    world.after(10, |world| world.minion_on(0, ID, key_of(ID)));
    let run = world.sweep().await;
    assert_eq!((run.on_master(1).on(ID), run.writes()), ("hold conflict".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn admit_does_not_replace_the_receipt_of_a_key_on_a_slow_or_silent_master() {
    for (hang, verdict) in [(5, "hold conflict"), (3600, "hold unknown")] {
        let world = two_masters();
        world.launch(instance(ID).joined_as(ID));
        world.minion_on(0, ID, key_of(ID));
        world.master.edit(|store| store.accept(ID));
        world.minion_on(1, ID, key_of("stranger"));
        world.master.hang(hang);
        let run = world.run(Request::Admit(admit_of(ID))).await;
        assert_eq!((run.on_master(1).on(ID), run.writes(), run.tags().len()), (verdict.into(), vec![], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_not_forgotten_when_one_master_turns_slow() {
    let world = two_masters();
    world.minion_on(0, ID, key_of(ID));
    world.minion_on(1, ID, key_of("stranger"));
    world.after(3, |world| world.master.set(|master| master.latency = (4500, 4500)));
    let run = world.send(ID, Running).await;
    assert_eq!((run.on_master(1).on(ID), run.writes()), ("hold conflict".into(), vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_revocation_that_ec2_held_up_on_one_master_fails_the_event_though_a_slower_one_succeeds() {
    let world = two_masters();
    world.member(instance(ID));
    world.terminate(ID);
    world.masters[1].hang(7);
    world.cloud.set_down(home(), true);
    world.after(6, |world| world.cloud.set_down(home(), false));
    let run = world.send(ID, Terminated).await;
    assert_eq!([0, 1].map(|master| run.on_master(master).on(ID)), ["hold unknown", "revoke terminated"]);
    assert_eq!(run.faults(), [Fault::AwsFailed]);
}

#[tokio::test(start_paused = true)]
async fn a_master_that_is_slow_or_slow_to_fail_does_not_make_the_other_rest() {
    for (latency, down) in [(2500, false), (10_000, false), (2000, true), (14_000, true)] {
        let world = two_masters();
        world.masters[1].set(|master| (master.latency, master.down) = ((latency, latency), down));
        let run = world.send(ID, Running).await.on_master(0);
        let times = Vec::from_iter(run.calls.iter().filter(|entry| entry.salt().is_some()).map(|entry| entry.at));
        let longest = times.windows(2).map(|pair| pair[1].duration_since(pair[0])).max().unwrap();
        assert!(longest.as_secs() < 8, "{longest:#} between listings, beside {latency} ms");
    }
}
