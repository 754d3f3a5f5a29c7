//! One bad thing harms only itself. These hold only while every master answers.

use jiff::{SignedDuration, Timestamp};

use super::{
    Audit, each,
    hooks::{span, spells},
};
use crate::{
    model::{Request, State},
    sim::{
        journal::Op,
        scaling::Stay,
        storm::{
            History,
            hooks::truth::{Plight, Spell},
        },
        world::Run,
    },
};

/// More than a pass takes, with its wait for Auto Scaling, and more than Auto Scaling's answers lag.
const PROMPTLY: SignedDuration = SignedDuration::from_secs(5);
/// A sweep that has stayed for this long may leave the rest to the next one.
const SWEEP_STAYS: SignedDuration = SignedDuration::from_secs(85);

fn sweeps(history: &History) -> impl Iterator<Item = &Run> {
    history.runs.iter().filter(|run| run.request == Request::Sweep && !run.dropped)
}

fn is_free_of(history: &History, id: &str, plight: Plight, during: (Timestamp, Timestamp)) -> bool {
    spells(history, (id, plight), during).next().is_none()
}

/// A sweep accepts and revokes at once, and so does a termination's event, whatever else is wrong.
pub fn holds_up_no_key(history: &History) -> Audit {
    let due = history.spells.iter().filter(|spell| spell.plight == Plight::KeyIsDue);
    let chances = due.flat_map(|spell| {
        let is_its_end = |run: &&Run| {
            run.event().is_some_and(|event| event.instance.as_str() == spell.id && event.state == State::Terminated)
        };
        let runs = sweeps(history).chain(history.runs.iter().filter(is_its_end).filter(|run| !run.dropped));
        runs.filter(|run| (spell.from..spell.until).contains(&run.began)).map(move |run| (spell, run.began))
    });
    each(chances, |(spell, began): &(&Spell, _)| spell.until <= *began + PROMPTLY, "a key had to wait")
}

/// Every hook is completed, unless its own instance has trouble.
pub fn lets_no_sound_hook_time_out(history: &History) -> Audit {
    let sound = history.stays.iter().filter(|stay| is_free_of(history, &stay.id, Plight::Troubled, span(stay)));
    each(sound, |stay| stay.is_continued, "it was left to time out")
}

/// While Auto Scaling answers, a sweep does not leave early with such a hook still open.
pub fn drops_no_sound_hook(history: &History) -> Audit {
    let short = sweeps(history).map(|run| (run.began, run.began + run.took));
    let short = short.filter(|&(began, end)| end < began + SWEEP_STAYS);
    let chances = short.filter(|sweep| is_free_of(history, "", Plight::SlowScaling, *sweep)).flat_map(|sweep| {
        let is_due = move |stay: &&Stay| {
            (stay.began + PROMPTLY..span(stay).1).contains(&sweep.0)
                && is_free_of(history, &stay.id, Plight::Troubled, span(stay))
                && is_free_of(history, &stay.id, Plight::Keyless, sweep)
        };
        history.stays.iter().filter(is_due).map(move |stay| (stay, sweep))
    });
    each(chances, |(stay, sweep)| span(stay).1 <= sweep.1 + PROMPTLY, "a sweep left a hook open")
}

pub fn names_a_record_that_cannot_be_written(history: &History) -> Audit {
    let tries = history.spells.iter().filter(|spell| spell.plight == Plight::Unwritable).flat_map(|spell| {
        let has_tried = |run: &&Run| {
            (spell.from..spell.until).contains(&run.began)
                && run.began + run.took < spell.until
                && run.salt_calls().any(|call| call.op == Op::Run && call.is_about(&spell.id))
        };
        sweeps(history).filter(has_tried).map(|run| (&spell.id, run.began, &run.report.errors))
    });
    each(
        tries,
        |(id, _, errors)| errors.iter().any(|error| error.instance_id.as_ref().is_some_and(|it| it.as_str() == *id)),
        "a sweep did not fail with the name of the instance",
    )
}
