//! When a waiter looks. The master is the scarce part.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use tokio::time::Instant;

use super::Look;
use crate::clock;

/// The least time from the start of one look to the next.
const BEAT: Duration = Duration::from_secs(1);
/// The same after a look that wrote, which takes four calls and not one.
const BUSY_BEAT: Duration = Duration::from_secs(2);
/// An idle waiter rests this many times as long as its look took.
const REST: u32 = 5;
/// The longest rest of a waiter whose own instance is settled, so that it leaves soon after it may.
pub const CALM_REST: Duration = Duration::from_secs(5);
/// How long a pass bears with a master or a scope that has stopped answering.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// The most time kept in hand for a last look before the deadline.
const RESERVE: Duration = Duration::from_secs(90);

/// How the last look went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// It wrote nothing.
    Idle,
    /// It wrote, or failed.
    Busy,
    /// A key changed under it.
    Stale,
}

impl Pace {
    pub(super) fn after(look: &Look) -> Self {
        match look.decisions.iter().any(|decision| decision.verdict.is_change()) {
            _ if look.stale => Self::Stale,
            true => Self::Busy,
            false => Self::Idle,
        }
    }

    pub fn next_look(self, began: Instant, stagger: Duration, wait_left: Option<Duration>) -> Instant {
        let now = Instant::now();
        let next = match self {
            Self::Idle => now + (now - began) * REST,
            Self::Busy => (began + BUSY_BEAT).max(now) + stagger,
            Self::Stale => now,
        };
        // One last look as the wait ends.
        wait_left.map_or(next, |left| next.min(now + left)).max(began + BEAT)
    }
}

/// Up to a beat, as if at random, but so that the simulation can be repeated.
pub fn stagger(seed: impl Hash) -> Duration {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    BEAT.mul_f64(fastrand::Rng::with_seed(hasher.finish()).f64())
}

/// The end of a rest that is as long as the keys have stayed the same, since `changed`.
pub fn after_calm(changed: Instant) -> Instant {
    Instant::now() + changed.elapsed().min(CALM_REST)
}

/// The time after which no look may begin.
pub fn leave_by() -> Option<Instant> {
    clock::time_left().map(|left| Instant::now() + left - RESERVE.min(left / 4))
}

/// The time since something last happened. What never happened is long over.
#[derive(Default)]
pub struct Timer(Option<Instant>);

impl Timer {
    pub fn start(&mut self) {
        self.0 = Some(Instant::now());
    }

    pub fn is_over(&self, period: Duration) -> bool {
        self.0.is_none_or(|start| start.elapsed() >= period)
    }

    pub fn restart_after(&mut self, period: Duration) -> bool {
        let is_over = self.is_over(period);
        if is_over {
            self.start();
        }
        is_over
    }
}
