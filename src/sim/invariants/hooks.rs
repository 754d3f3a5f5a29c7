//! What was run on the minions, against what Auto Scaling was truly waiting for and what EC2 had truly warned of.

use jiff::{SignedDuration, Timestamp};

use super::{Audit, each};
use crate::{
    model::{Notice, SpotWarning, Transition},
    sim::{
        jobs::StateRun,
        scaling::Stay,
        storm::{
            History,
            hooks::truth::{Plight, Spell},
        },
        world::Run,
    },
};

/// So long a minion must have been asked in vain, before a drain that has not started may be given up.
const SILENCE: i64 = 60;
/// For so many seconds after a probe, its minion counts as being asked.
const ASKED_FOR: i64 = 15;
/// The longest from a decision to its CONTINUE, while Auto Scaling is slow.
const IN_FLIGHT: SignedDuration = SignedDuration::from_secs(10);

/// The instance's spells of this kind that overlap a span of time.
pub(super) fn spells<'a>(
    history: &'a History,
    (id, plight): (&'a str, Plight),
    (from, until): (Timestamp, Timestamp),
) -> impl Iterator<Item = &'a Spell> {
    let own = history.spells.iter().filter(move |spell| spell.id == id && spell.plight == plight);
    own.filter(move |spell| spell.from <= until && from <= spell.until)
}

pub(super) fn span(stay: &Stay) -> (Timestamp, Timestamp) {
    (stay.began, stay.ended.unwrap_or(Timestamp::MAX))
}

/// The same, but from the Spot warning if the wait follows one.
fn span_of_states(history: &History, stay: &Stay) -> (Timestamp, Timestamp) {
    let warning = spells(history, (&stay.id, Plight::Interrupted), span(stay)).next();
    (warning.map_or(stay.began, |warning| warning.from.min(stay.began)), span(stay).1)
}

fn runs_between<'a>(
    history: &'a History,
    (id, transition): (&'a str, Transition),
    (from, until): (Timestamp, Timestamp),
) -> impl Iterator<Item = &'a StateRun> {
    let own = history.state_runs.iter().filter(move |run| run.id == id && run.transition == transition);
    own.filter(move |run| (from..=until).contains(&run.received))
}

/// The runs that were sent for this wait, and are of its kind.
fn runs_in<'a>(history: &'a History, stay: &'a Stay) -> impl Iterator<Item = &'a StateRun> {
    runs_between(history, (&stay.id, stay.transition), span_of_states(history, stay))
}

fn continued(history: &History, transition: Transition) -> impl Iterator<Item = &Stay> {
    history.stays.iter().filter(move |stay| stay.transition == transition && stay.is_continued)
}

fn interruptions(history: &History) -> impl Iterator<Item = &Spell> {
    history.spells.iter().filter(|spell| spell.plight == Plight::Interrupted)
}

pub fn drains_nothing_in_service(history: &History) -> Audit {
    let is_leaving = |run: &&StateRun| {
        let last = history.stays.iter().rfind(|stay| stay.id == run.id && stay.began <= run.received);
        last.is_some_and(|stay| stay.transition == Transition::Terminate)
            || spells(history, (&run.id, Plight::Interrupted), (run.received, run.received)).next().is_some()
    };
    let drains = history.state_runs.iter().filter(|run| run.transition == Transition::Terminate);
    each(drains, is_leaving, "it drained an instance that was not leaving")
}

/// A termination goes on only once a drain has ended, or none can run.
pub fn cuts_no_drain_short(history: &History) -> Audit {
    let may_go_on = |stay: &&Stay| {
        let (from, end) = span_of_states(history, stay);
        let was = |plight, during| spells(history, (&stay.id, plight), during).next().is_some();
        let has_started = runs_in(history, stay).any(|run| run.received < end - IN_FLIGHT);
        runs_in(history, stay).any(|run| run.ends <= end)
            || was(Plight::Down, (end, end))
            || !has_started
                && (was(Plight::Keyless, span(stay)) || seconds_in_vain(history, &stay.id, from, end) >= SILENCE)
    };
    each(continued(history, Transition::Terminate), may_go_on, "a termination went on before its drain had ended")
}

/// In how many seconds the minion was being asked, and did not answer.
fn seconds_in_vain(history: &History, id: &str, from: Timestamp, until: Timestamp) -> i64 {
    let missed = history.probes.iter().filter(|probe| probe.id == id && probe.sent >= from && probe.answered.is_none());
    let sent = Vec::from_iter(missed.map(|probe| probe.sent.as_second()));
    let is_asked = |second: &i64| sent.iter().any(|sent| (*sent..sent + ASKED_FOR).contains(second));
    (from.as_second()..=until.as_second()).filter(is_asked).count() as i64
}

pub fn continues_a_launch_only_after_its_own_states_succeed(history: &History) -> Audit {
    let has_succeeded = |stay: &&Stay| runs_in(history, stay).any(|run| run.succeeds && Some(run.ends) <= stay.ended);
    each(
        continued(history, Transition::Launch),
        has_succeeded,
        "a launch went on although no states had succeeded for it",
    )
}

/// Only while every master answers, and no record is damaged. A Spot warning and its terminate hook share one run.
pub fn runs_states_once(history: &History) -> Audit {
    let drains =
        |spell: &Spell| runs_between(history, (&spell.id, Transition::Terminate), (spell.from, spell.until)).count();
    Ok(each(history.stays.iter(), |stay| runs_in(history, stay).count() <= 1, "the states ran twice")?
        + each(interruptions(history), |spell| drains(spell) <= 1, "one interruption was drained twice")?)
}

/// Only while every master answers. A wait for the warm pool whose event was lost has no states to go by.
pub fn continues_whatever_is_ready(history: &History) -> Audit {
    let is_ready =
        |stay: &&Stay| runs_in(history, stay).any(|run| run.succeeds || run.transition == Transition::Terminate);
    each(history.stays.iter().filter(is_ready), |stay| stay.is_continued, "it was left to time out")
}

/// Only while every master answers. Nothing but a minion's own trouble keeps a warning that arrives from draining it.
pub fn drains_on_every_true_warning(history: &History) -> Audit {
    let soon = SignedDuration::from_secs(20);
    let arrivals = interruptions(history).flat_map(|spell| {
        let is_its_warning = |run: &&Run| {
            let is_true = |warning: SpotWarning| warning.time == spell.from;
            let warning =
                run.event().filter(|event| event.instance.as_str() == spell.id).and_then(|it| it.notice.clone());
            matches!(warning, Some(Notice::Spot(warning)) if is_true(warning))
        };
        let runs =
            history.runs.iter().filter(is_its_warning).filter(|run| !run.dropped && run.began + soon < spell.until);
        runs.map(move |run| (spell, run.began + soon))
    });
    let is_sound = |(spell, by): &(&Spell, Timestamp)| {
        spells(history, (&spell.id, Plight::Troubled), (spell.from, *by)).all(|trouble| trouble.until <= spell.from)
    };
    let is_drained = |(spell, by): &(&Spell, Timestamp)| {
        runs_between(history, (&spell.id, Transition::Terminate), (spell.from, *by)).next().is_some()
    };
    each(arrivals.filter(is_sound), is_drained, "a warning arrived, and no drain began")
}
