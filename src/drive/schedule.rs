//! When an event's next pass runs, and what it asks. These are pure functions. The master is the scarce part.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{
    plan::Trigger,
    reconcile::{Due, Grace, Patience, Young},
};

const fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

/// The least time from the start of one pass to the next.
const INTERVAL: SignedDuration = seconds(1);
/// The same after a pass that wrote, which takes four calls and not one, or that failed.
const BUSY_INTERVAL: SignedDuration = seconds(2);
/// The pause while nobody is expected. The invocation holds a slot, so it must still serve newcomers.
const CALM_INTERVAL: SignedDuration = seconds(5);
/// How often EC2 is asked while the keys stay as they are. No minion asks again when its proof appears.
const REFRESH: SignedDuration = seconds(10);
/// How often the dead instances are listed, in case their events are lost.
const DEAD_REFRESH: SignedDuration = seconds(30);
/// How long the other masters wait for a minion that one has. A minion with several masters asks
/// them all within seconds, and one with a standby never asks that.
const STANDBY: SignedDuration = seconds(30);
/// How long after its last accept an invocation stays for other instances, whose events Lambda holds back.
const LINGER: SignedDuration = seconds(60);
/// How long it bears with an outage. After that, Lambda's retry is the better wait.
const OUTAGE: SignedDuration = seconds(60);
/// How long one master may keep the others waiting.
const GRACE: SignedDuration = seconds(3);
/// The most time kept in hand for a last pass before the deadline.
const RESERVE: SignedDuration = seconds(90);

/// How often AWS is asked while hooks are under way, and the keys and the jobs stay as they are.
const HOOK_REFRESH: SignedDuration = seconds(2);
/// How long Auto Scaling may take to show the wait that an event tells of.
const HOOK_LAG: SignedDuration = seconds(10);
/// How long the passes go on after a hook was due to be completed, to close its record or to try again.
pub const AFTER_HOOK: SignedDuration = seconds(3);
/// The longest that an event stays for hooks, and that a command does, which is enough for a silent minion's drain.
const HOOK_STAYS: (SignedDuration, SignedDuration) = (seconds(600), seconds(90));

/// After a pass that wrote nothing, the pause is this many times as long as its reads took.
const REST: i32 = 5;
/// How often a pass is repeated just because a key changed during it.
const REPEATS: u32 = 2;

/// What the passes so far have shown.
pub struct Progress {
    pub last: LastPass,
    pub expected: Expectations,
    pub asked: LastAsked,
    /// Since when no pass has been able to tell anything.
    pub failing_since: Option<Timestamp>,
    pub stale_passes: u32,
    /// Receipts or Salt events will keep the invocation for a while.
    pub has_backlog: bool,
    /// Since when the invocation has run, if lifecycle hooks are under way.
    pub follows_hooks: Option<Timestamp>,
}

pub struct LastPass {
    pub began: Timestamp,
    /// Of each master that answered in time.
    pub read_times: Vec<SignedDuration>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Idle,
    Wrote,
    Failed,
    /// A key changed during it.
    Stale,
}

/// All of these are `None` for an event that does not wait.
#[derive(Default)]
pub struct Expectations {
    /// Until when some master expects the key of the event's instance.
    pub own: Option<Timestamp>,
    /// When some master was first seen to have it.
    pub joined: Option<Timestamp>,
    /// Until when keys from other young instances are expected.
    pub others: Option<Timestamp>,
    pub last_accept: Option<Timestamp>,
}

/// When EC2 last answered each question.
#[derive(Clone, Copy, Default)]
pub struct LastAsked {
    pub inventory: Option<Timestamp>,
    pub dead: Option<Timestamp>,
    /// `None` also when that answer cannot be relied on.
    pub young: Option<Timestamp>,
    /// When a silent console is worth reading again. No minion asks again when its proof appears.
    pub next_console: Option<Timestamp>,
    pub has_unread_consoles: bool,
}

/// `None` is "stop". `jitter` runs from 0 to 1, and keeps two invocations from sending the same writes.
pub fn next(progress: &Progress, now: Timestamp, leave_by: Option<Timestamp>, jitter: f64) -> Option<Timestamp> {
    let Progress { last, expected, asked, .. } = progress;
    let own = expected.own_until(now);
    let is_repeated = last.kind == Kind::Stale && progress.stale_passes <= REPEATS;
    let follows_hooks = progress.follows_hooks.is_some_and(|since| now < since + HOOK_STAYS.0);
    let soonest = match last.kind {
        Kind::Idle => now + rest(&last.read_times),
        Kind::Wrote | Kind::Failed => now.max(last.began + BUSY_INTERVAL) + INTERVAL.mul_f64(jitter),
        Kind::Stale => now,
    };
    let earliest = match own {
        _ if progress.failing_since.is_some_and(|since| now >= since + OUTAGE) => return None,
        // One last pass as the wait ends.
        Some(until) => soonest.min(until),
        None if is_repeated || follows_hooks || asked.has_unread_consoles || stays_for_others(progress, now) => soonest,
        None if progress.has_backlog => soonest.max(now + CALM_INTERVAL),
        None => return None,
    };
    Some(earliest.max(last.began + INTERVAL)).filter(|next| leave_by.is_none_or(|leave_by| *next < leave_by))
}

/// The masters rest together, so a slower one adds at most `GRACE`.
fn rest(read_times: &[SignedDuration]) -> SignedDuration {
    let rests = || read_times.iter().map(|time| *time * REST);
    rests().max().zip(rests().min()).map_or(SignedDuration::ZERO, |(most, least)| most.min(least + GRACE))
}

/// An operator's word can replace a receipt, so `admit` hears every master out.
pub fn grace(trigger: &Trigger) -> Grace {
    let wait = if matches!(trigger, Trigger::Admit(..)) { SignedDuration::from_hours(1) } else { GRACE };
    Grace { wait: wait.unsigned_abs(), rest: (GRACE * REST).unsigned_abs() }
}

/// What the next pass asks EC2. Only an event that may stay for others needs to know of the young.
pub fn due(progress: &Progress, now: Timestamp, may_stay: bool) -> Due {
    let is_over = |last: Option<Timestamp>, period| last.is_none_or(|last| now >= last + period);
    let Progress { asked, expected, .. } = progress;
    let young = match may_stay && (is_over(asked.young, REFRESH) || expected.others.is_none()) {
        false => Young::No,
        true if stays_for_others(progress, now) => Young::Yes,
        true => Young::IfAKeyIsPending,
    };
    let refresh = if progress.follows_hooks.is_some() { HOOK_REFRESH } else { REFRESH };
    let has_consoles = asked.has_unread_consoles || asked.next_console.is_some_and(|next| next <= now);
    let inventory = is_over(asked.inventory, refresh) || has_consoles || young == Young::Yes && asked.young.is_none();
    Due { inventory, dead: is_over(asked.dead, DEAD_REFRESH), young, patience: Patience::Full }
}

/// The time after which no pass may begin.
pub fn leave_by(now: Timestamp, deadline: Timestamp) -> Timestamp {
    deadline - RESERVE.min(deadline.duration_since(now) / 4)
}

/// The same for a command that stays for hooks.
pub fn leave_hooks_by(now: Timestamp, deadline: Option<Timestamp>) -> Timestamp {
    deadline.map_or(Timestamp::MAX, |deadline| leave_by(now, deadline)).min(now + HOOK_STAYS.1)
}

/// The pause before each of its passes.
pub fn hook_pause(read_times: impl Iterator<Item = Duration>) -> Duration {
    INTERVAL.max(rest(&Vec::from_iter(read_times.filter_map(|time| time.try_into().ok())))).unsigned_abs()
}

/// When to ask Auto Scaling again about a lifecycle event's instance that it does not show waiting.
pub fn ask_again(event: Timestamp, now: Timestamp) -> Option<Timestamp> {
    (now < event + HOOK_LAG).then_some(now + HOOK_REFRESH)
}

/// Whether keys are arriving, and the scope has young instances that still lack one, or may have.
fn stays_for_others(Progress { expected, asked, .. }: &Progress, now: Timestamp) -> bool {
    expected.last_accept.is_some_and(|accept| now < accept + LINGER)
        && (asked.young.is_none() || expected.others.is_some_and(|until| now < until))
}

impl Expectations {
    pub fn own_until(&self, now: Timestamp) -> Option<Timestamp> {
        let until = self.own?.min(self.joined.map_or(Timestamp::MAX, |joined| joined + STANDBY));
        (now < until).then_some(until)
    }
}
