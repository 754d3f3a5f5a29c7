//! The default admission: what a console proves, and when it is read.

use jiff::SignedDuration;

use super::*;

fn world() -> World {
    World::new(&[DEFAULT_ADMISSION])
}

/// `ID` has joined on its console, and has since printed a line for the key of "rebuilt", which the master denied.
fn with_a_second_key(member: Instance, evidence: Evidence) -> World {
    let world = world();
    world.member(member.tagged(RECEIPT_TAG, &signed_receipt(ID, ID, key_of(ID), evidence)));
    world.silence(ID);
    world.prove(ID, key_of("rebuilt"));
    world.minion_as(ID, key_of("rebuilt"));
    world
}

/// Instances that have started from an image with a key left in it.
fn copies(world: &World, ids: &[&str]) {
    for id in ids {
        world.launch(instance(id));
        world.prove(id, key_of("image"));
        world.minion_as(id, key_of("image"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_line_that_comes_after_the_key_is_read_within_seconds() {
    let world = with_a_newcomer(&[DEFAULT_ADMISSION]);
    let printer = world.clone();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_millis(1500)).await;
        printer.prove(ID, key_of(ID));
    });
    let run = world.send(ID, Running).await;
    assert_eq!(run.on(ID), "accept console");
    assert!(run.accepted_after() < Duration::from_secs(4), "{:?}", run.accepted_after());
}

#[tokio::test(start_paused = true)]
async fn a_silent_console_is_read_less_and_less_often() {
    let run = with_a_newcomer(&[DEFAULT_ADMISSION]).send(ID, Running).await;
    run.assert_took(300..305);
    assert_eq!(run.on(ID), "hold no_proof");
    assert!((12..=20).contains(&run.console_reads()), "{}", run.console_reads());
}

#[tokio::test(start_paused = true)]
async fn a_new_instances_console_outranks_the_key_that_it_joined_with() {
    let new_volume = Instance { root_attached: Some(NOW - SignedDuration::from_mins(5)), ..instance(ID).aged("72h") };
    for rebuilt in [instance(ID), new_volume] {
        let world = with_a_second_key(rebuilt, Evidence::Console);
        assert_eq!(world.sweep().await.on(ID), "revoke squatter");
        pause(10).await;
        assert_eq!(world.sweep().await.on(ID), "accept console");
        pause(1).await;
        assert_eq!(world.cloud.receipt(ID).unwrap().fingerprint, key_of("rebuilt"));
    }
}

#[tokio::test(start_paused = true)]
async fn later_or_after_an_operators_word_a_line_for_another_key_changes_nothing() {
    for (member, evidence) in [(instance(ID).aged("24h"), Evidence::Console), (instance(ID), Evidence::Operator)] {
        let world = with_a_second_key(member, evidence);
        let sweep = world.sweep().await;
        assert_eq!((sweep.on(ID), sweep.console_reads()), ("hold conflict".into(), 0));
        sweep.assert_quiet();
        world.master.edit(|store| store.delete(KeyState::Accepted, ID));
        pause(11).await;
        assert_eq!(world.sweep().await.on(ID), "hold conflict");
    }
}

#[tokio::test(start_paused = true)]
async fn an_operator_can_confirm_a_joined_key_against_the_console() {
    let world = with_a_second_key(instance(ID), Evidence::Console);
    assert_eq!(world.run(Request::Admit(admit_of(ID))).await.on(ID), "accept operator");
    pause(1).await;
    world.sweep().await.assert_quiet();
    assert_eq!(world.master.store().key(ID), Some(key_of(ID)));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_was_swapped_in_as_saltgate_died_goes_with_the_next_sweep() {
    for (template, name) in [("{instance_id}", ID), ("{tag:Name}", "web1")] {
        let world = World::new(&[DEFAULT_ADMISSION, ("MinionIdTemplates", template)]);
        world.launch(instance(ID).tagged("Name", "web1"));
        world.prove(ID, key_of(ID));
        world.master.edit(|store| store.submit(name, key_of(ID)));
        world.master.on_next(Op::Accept, Mishap::Swapped);
        let mut life = Duration::ZERO;
        while world.master.store().accepted().is_empty() {
            life += Duration::from_millis(40);
            world.run_for(life, Request::Event(world.event(ID, Running))).await;
        }
        assert_eq!(world.master.store().key(name), Some(key_of("impostor")));
        assert_eq!(world.sweep().await.on(name), "revoke squatter");
    }
}

#[tokio::test(start_paused = true)]
async fn two_instances_that_prove_one_key_together_are_both_held() {
    let world = world();
    copies(&world, &[ID, OTHER]);
    let sweep = world.sweep().await;
    assert_eq!([sweep.on(ID), sweep.on(OTHER)], ["hold shared_key"; 2]);
    assert!(sweep.report.decisions[0].fix.as_ref().unwrap().contains("left in the image"));
}

#[tokio::test(start_paused = true)]
async fn the_second_instance_with_a_key_is_held_whether_or_not_the_firsts_receipt_shows() {
    for (receipts, lag, wait) in [("true", 0, 7200), ("true", 600, 5), ("false", 0, 7200)] {
        let world = World::new(&[DEFAULT_ADMISSION, ("KeyWait", "0s"), ("Receipts", receipts)]);
        world.cloud.set_tag_lag(lag);
        copies(&world, &[ID]);
        assert_eq!(world.send(ID, Running).await.on(ID), "accept console");
        pause(wait).await;
        copies(&world, &[OTHER]);
        assert_eq!(world.send(OTHER, Running).await.on(OTHER), "hold shared_key");
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_has_joined_is_not_held_for_its_copy_nor_anyone_for_a_strangers() {
    let world = world();
    copies(&world, &[ID]);
    world.launch(instance(&nth_id(1)));
    world.minion_as(&nth_id(1), key_of("image"));
    assert_eq!(world.sweep().await.on(ID), "accept console");
    copies(&world, &[OTHER]);
    world.master.edit(|store| store.delete(KeyState::Accepted, ID));
    pause(11).await;
    let sweep = world.sweep().await;
    assert_eq!([sweep.on(ID), sweep.on(OTHER)], ["accept console", "hold shared_key"]);
}

#[tokio::test(start_paused = true)]
async fn one_event_settles_more_keys_than_a_pass_reads_consoles() {
    let world = World::new(&[DEFAULT_ADMISSION, ("KeyWait", "0s")]);
    for id in (0..80).map(nth_id) {
        world.launch(instance(&id));
        world.prove(&id, key_of(&id));
        world.minion(&id);
    }
    let run = world.send(&nth_id(0), Running).await;
    assert_eq!((run.report.counts.accept, run.console_reads()), (80, 80));
}

#[tokio::test(start_paused = true)]
async fn no_revocation_waits_for_more_than_a_few_consoles() {
    for request in [|world: &World| Request::Event(world.event(ID, Terminated)), |_: &World| Request::Sweep] {
        let world = with_a_dead_member(&[DEFAULT_ADMISSION]);
        for id in (0..100).map(nth_id) {
            world.launch(instance(&id));
            world.minion(&id);
        }
        let run = world.run(request(&world)).await;
        let before = run.calls.iter().take_while(|entry| entry.salt().is_none_or(|call| call.op != Op::Delete));
        assert_eq!(before.filter(|entry| matches!(entry.call, Call::Console(..))).count(), 6);
        assert_eq!(run.on(ID), "revoke terminated");
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_signs_an_unsigned_receipt_without_adding_evidence_and_not_while_its_key_is_in_doubt() {
    let about = || (ID.parse().unwrap(), ID.parse().unwrap(), key_of(ID));
    for unsigned in
        [unsigned_receipt(ID, ID, key_of(ID)), Receipt::new(about(), Evidence::Console, NOW, None).to_string()]
    {
        let world = world();
        world.member(instance(ID).aged("72h").tagged(RECEIPT_TAG, &unsigned));
        world.master.edit(|store| store.submit(ID, key_of("stranger")));
        world.sweep().await.assert_quiet();
        world.master.edit(|store| store.delete(KeyState::Denied, ID));
        assert_eq!(world.sweep().await.report.receipts, 1);
        pause(1).await;
        let receipt = world.cloud.receipt(ID).unwrap();
        assert_eq!((receipt.is_signed_with(&receipt_key()), receipt.evidence), (true, Evidence::Adopted));
        let quiet = world.sweep().await;
        quiet.assert_quiet();
        assert_eq!(quiet.console_reads(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_receipt_follows_each_key_that_an_instance_proves_within_one_invocation() {
    let (twice, and_back) = (&["first", "second"][..], &["first", "second", "first"][..]);
    for (holders, lag, stall) in [(twice, 0, 0), (twice, 600, 0), (twice, 0, 40), (and_back, 600, 0)] {
        let world = world();
        world.cloud.set_tag_lag(lag);
        world.cloud.stall_next_tag(ID, stall);
        // The second never asks, which keeps the invocation going.
        [ID, OTHER].into_iter().for_each(|id| world.launch(instance(id)));
        for (second, holder) in (1..).step_by(10).zip(holders) {
            world.after(second, |world| {
                world.prove(ID, key_of(holder));
                world.master.edit(|store| store.delete(KeyState::Accepted, ID));
                world.master.edit(|store| store.submit(ID, key_of(holder)));
            });
        }
        assert_eq!(world.send(OTHER, Running).await.writes().len(), holders.len());
        pause(lag + 1).await;
        let last = holders.last().map(|holder| key_of(holder));
        let found = (world.master.store().key(ID), world.cloud.receipt(ID).map(|receipt| receipt.fingerprint));
        assert_eq!(found, (last, last), "{holders:?}, with a lag of {lag} s and a stall of {stall} s");
    }
}
